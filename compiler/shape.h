/* Reasoning about shapes that several passes share. */
#ifndef RP_COMPILER_SHAPE_H
#define RP_COMPILER_SHAPE_H

#include "graph/ir.h"

/* A shape without a dtype. */
#define RP_EXTENTS(...)                                                                            \
    ((rp_type){.rank = sizeof((rp_extent[]){__VA_ARGS__}) / sizeof(rp_extent),                     \
               .shape = {__VA_ARGS__}})

bool rp_type_is_empty(const rp_type *type);

/* What heuristics take an extent to be: itself if it is constant. */
static inline double rp_nominal(rp_extent extent) {
    return rp_extent_is_constant(extent) ? (double)extent : 128;
}
double rp_nominal_count(const rp_type *type);

/* `type`, with an extent of 1 on the axes in the mask. */
rp_type rp_type_collapse(rp_type type, unsigned axes);

/* Whether each of its elements comes from those at the same row-major position. */
static inline bool rp_keeps_order(const rp_node *node) {
    return node->op == RP_OP_RESHAPE ||
           rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
}

/* The axes that a broadcast from `from` to `to` repeats. */
unsigned rp_repeated_axes(const rp_type *from, const rp_type *to);

/* A reshape, cut into the smallest pieces that are reshapes themselves: piece i turns the axes from
 * from[i] up to from[i + 1] into those from to[i] up to to[i + 1]. An axis of extent 1 is a piece
 * of its own unless it lies inside another. */
typedef struct rp_reshape_pieces {
    int count;
    int from[2 * RP_MAX_RANK + 1];
    int to[2 * RP_MAX_RANK + 1];
} rp_reshape_pieces;

rp_reshape_pieces rp_cut_reshape(rp_extents *table, const rp_type *from, const rp_type *to);

/* The elements that a kernel walks, and the axes along which it walks them in order. */
typedef struct rp_space {
    rp_type shape;
    unsigned reduced;
} rp_space;

/* Without axes of extent 1, and with like neighbours merged: what a reshape cannot change. */
rp_space rp_canonical_space(rp_extents *table, rp_space space);
bool rp_spaces_match(rp_extents *table, rp_space a, rp_space b);

/* The bits of the element that leaves every other unchanged under the combiner. */
uint64_t rp_combiner_identity(rp_op combiner, rp_dtype dtype);

#endif
