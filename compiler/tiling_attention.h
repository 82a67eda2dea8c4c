/* How attention is laid on a CPU. A block of queries meets each block of keys in turn, and their
 * scores live only that long. They are held with a query in each lane, so that a softmax combines
 * whole vectors and never the lanes of one. */
#ifndef RP_COMPILER_TILING_ATTENTION_H
#define RP_COMPILER_TILING_ATTENTION_H

#include "compiler/attention.h"

/* The matrices in the scratch. One that is turned has a column for each query. */
typedef enum rp_area {
    RP_AREA_QUERIES,
    RP_AREA_TURNED_QUERIES,
    RP_AREA_OUTPUTS,
    RP_AREA_LOG_SUMS, /* until the last block of keys, the greatest score so far */
    RP_AREA_TOTALS,   /* of the weights; for the gradient, of each weight times its gradient */
    RP_AREA_FACTORS,  /* by which the outputs so far are to be multiplied */
    RP_AREA_SCORES,   /* turned; and then the weights */
    RP_AREA_BIASES,
    RP_AREA_TURNED_BIASES,
    RP_AREA_D_QUERIES,
    RP_AREA_D_OUTPUTS,
    RP_AREA_TURNED_D_OUTPUTS,
    RP_AREA_D_SCORES, /* turned */
    RP_AREA_KEYS,     /* from here on, there is one for each block of keys */
    RP_AREA_VALUES,
    RP_AREA_D_KEYS,
    RP_AREA_D_VALUES,
    RP_AREAS
} rp_area;

/* In f32 elements. */
typedef struct rp_area_layout {
    int64_t offset;
    int64_t rows;
    int64_t columns;
} rp_area_layout;

typedef struct rp_attention_blocking {
    int tile_rows; /* of accumulators, each of the tiling's wide lanes */
    int64_t queries;
    int64_t keys;
    rp_area_layout areas[RP_AREAS];
    int64_t key_block_size; /* from the areas of one block of keys to those of the next */
} rp_attention_blocking;

#endif
