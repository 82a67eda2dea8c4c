/* What the two halves of a contraction's tiling share: the choice of blocks, and their places in
 * the scratch. */
#ifndef RP_COMPILER_TILING_CONTRACTION_H
#define RP_COMPILER_TILING_CONTRACTION_H

#include "compiler/tiling.h"

typedef struct rp_contraction {
    const rp_kernel *kernel;
    const rp_target *target;
    rp_siblings siblings;
    uint32_t axes[RP_AXIS_REDUCED + 1]; /* by role */
    int64_t rows;                       /* these three are nominal */
    int64_t columns;
    int64_t depth;
    int64_t size; /* of an element */
    int lanes;
    int64_t room;  /* in elements, for a block of each second operand */
    bool may_pair; /* it multiplies bf16, on a target that may have dot products */
} rp_contraction;

/* For a tiling whose blocks are chosen. */
void rp_lay_out_contraction(const rp_contraction *p, rp_tiling *tiling);

#endif
