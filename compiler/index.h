/* Building a kernel's body, and the algebra of its indices. While it is built, its extents are
 * those of the graph. An index is the number of an affine instruction. */
#ifndef RP_COMPILER_INDEX_H
#define RP_COMPILER_INDEX_H

#include "compiler/kernel.h"
#include "graph/ir.h"

typedef struct rp_body_builder {
    rp_arena *arena;
    rp_extents *extents;
    rp_kernel kernel;
    rp_interner known;

    /* A division would vanish if this axis were two, the inner of this extent. -1 if none would. */
    int split_axis;
    rp_extent split_inner;
    int64_t shortest_run; /* that a reduced axis may be split into */
} rp_body_builder;

/* An index for each axis of a value. */
typedef struct rp_point {
    uint32_t at[RP_MAX_RANK];
} rp_point;

/* The number of the instruction, or of an equal one. Unused operands must be 0. */
uint32_t rp_body_add(rp_body_builder *b, rp_instruction instruction);

uint32_t rp_index_constant(rp_body_builder *b, rp_extent value);
/* Any i64 instruction as an index. */
uint32_t rp_index_of(rp_body_builder *b, uint32_t instruction);
/* x + scale * y */
uint32_t rp_index_add(rp_body_builder *b, uint32_t x, uint32_t y, rp_extent scale);
/* Right wherever x >= 0 and divisor > 0. */
void rp_index_divide(rp_body_builder *b, uint32_t x, rp_extent divisor, uint32_t *out_quotient,
                     uint32_t *out_remainder);

/* Whether 0 <= x < limit follows from the ranges of x's terms. */
bool rp_index_is_below(rp_body_builder *b, uint32_t x, rp_extent limit);

/* The position in row-major order, and the same element's point in another shape. */
uint32_t rp_point_flatten(rp_body_builder *b, const rp_point *point, const rp_type *type);
rp_point rp_point_reshape(rp_body_builder *b, const rp_point *point, const rp_type *from,
                          const rp_type *to);

#endif
