/* The two halves of a compressed all-reduce, between which the parts travel. */
#ifndef RP_CAPTURE_COMPRESS_H
#define RP_CAPTURE_COMPRESS_H

#include "capture/collective.h"

typedef struct rp_compression {
    rp_compressor compressor;
    rp_reduction reduction;
    rp_tensor *parts[RP_MAX_COMPRESSED_PARTS];
    size_t part_count;
} rp_compression;

/* Fills in `out_compression`, and gives what its parts leave of `x + residual`. */
rp_tensor *rp_compress(const char *function, rp_tensor *x, rp_tensor *residual,
                       rp_reduction reduction, const rp_compressor *compressor,
                       rp_compression *out_compression);

/* The parts have been replaced by their stacks over `size` ranks, or if the compressor is linear,
 * by a stack of just their mean. Gives the reduction, with the type of `like`. */
rp_tensor *rp_decompress(const char *function, const rp_compression *compression, rp_dim size,
                         rp_tensor *like);

#endif
