/* Judging a CUDA back end, whose memory the host cannot reach. */
#ifndef RP_TESTS_FUZZ_GPU_H
#define RP_TESTS_FUZZ_GPU_H

#include "engine/backend.h"
#include "tests/fuzz/buffer.h"

/* Opens the device that `options->target` names. It packs the operands of a product in pieces so
 * small that random graphs have several. */
rp_backend_opener open_gpu;

/* A buffer and its twin on the device. */
typedef struct twin {
    const buffer *host;
    char *allocation;
    size_t size;
    size_t before; /* of those bytes, how many precede the data */
    size_t skew;
} twin;

/* Without bands, a simulated GPU sees any access beyond the data. With them, the data is moved
 * `skew` bytes off its alignment. Returns the data's address. */
char *twin_create(rp_medium *medium, const buffer *host, bool has_bands, size_t skew,
                  twin *out_twin);
/* Brings the content and the bands back, or checks that they are as they were, and frees it. */
RP_MUST_USE rp_status twin_collect(rp_medium *medium, const twin *t, bool is_read_only);

/* Of the warps of a simulated GPU. Does nothing to a real one. */
void set_warp_order(bool reverse);

#endif
