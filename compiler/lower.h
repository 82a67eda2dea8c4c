/* Turning a group of roots into a kernel description and a launch of it. */
#ifndef RP_COMPILER_LOWER_H
#define RP_COMPILER_LOWER_H

#include "compiler/fusion.h"
#include "compiler/index.h"

/* What an argument of a kernel points to. */
typedef struct rp_access {
    rp_value value; /* RP_NONE for a buffer that holds no value of the graph */
    uint32_t buffer;
    rp_extent byte_offset;
    bool written;
} rp_access;

typedef RP_VECTOR(rp_access) rp_accesses;

typedef struct rp_lowered {
    rp_kernel kernel;
    rp_accesses accesses;
    rp_extent_list parameters;
    rp_indices sources;
} rp_lowered;

/* The result lives in `arena`, whose guard must be in force. */
rp_lowered rp_lower_group(const rp_fusion *fusion, uint32_t number, rp_arena *arena);

/* How an operand of a matmul is to be stored: densely, with the batch between its two axes. */
typedef struct rp_packing {
    int side;           /* 0 or 1 */
    rp_axis_role outer; /* its other axis is the inner one */
    bool has_batch;     /* or else all its matrices are equal, and only one is stored */
    rp_dtype dtype;     /* which must hold it exactly */
    uint32_t buffer;
} rp_packing;

/* The map that does so, for the group of that matmul. */
rp_lowered rp_lower_operand(const rp_fusion *fusion, uint32_t group, const rp_packing *packing,
                            rp_arena *arena);

/* What an extent of the kernel is in the graph. */
static inline rp_extent rp_lowered_extent(const rp_lowered *lowered, rp_extent extent) {
    return rp_extent_value(lowered->parameters.items, extent);
}

/* Makes a built body stand alone: drops what no store needs, merges axes that are walked as one,
 * and turns extents that vary into parameters (finish.c). */
void rp_finish_kernel(rp_body_builder *b, const rp_accesses *accesses, rp_lowered *out_lowered);

#endif
