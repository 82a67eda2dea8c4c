/* Building one graph from another: what the passes before fusion are written with.
 *
 * Every node goes through rp_emit, which merges it with an equal node and simplifies it, so a pass
 * may build the plain form of what it means and leave the clean-up to that. */
#ifndef RP_COMPILER_REWRITE_H
#define RP_COMPILER_REWRITE_H

#include "graph/ir.h"

typedef struct rp_rewriter {
    rp_arena *arena;
    rp_extents *extents;
    const rp_ir *from;
    rp_ir *to;
    rp_value *mapped; /* what each live value of `from` has become */
    uint32_t source;  /* given to the nodes that are emitted */
    rp_interner known;
    void *context; /* the pass's own */
} rp_rewriter;

/* Gives what `value` becomes. `node` is its node, with the operands already mapped. */
typedef rp_value rp_rewrite_rule(rp_rewriter *r, rp_value value, const rp_node *node);

/* Applies `rule` to each live value in order. The result shares `extents`, and has the same slots
 * but for communicators, followed by any outputs that the rule adds. */
rp_ir *rp_rewrite(const rp_ir *from, rp_extents *extents, rp_rewrite_rule *rule, void *context);
/* The same in another order, unless that is NULL. It has operands first, and slots in their own. */
rp_ir *rp_rewrite_in_order(const rp_ir *from, const rp_value *order, rp_extents *extents,
                           rp_rewrite_rule *rule, void *context);

/* For each value, how many operands, outputs and updates of the live graph it is. Having effects
 * counts as one more. */
uint32_t *rp_count_uses(const rp_ir *ir, rp_arena *arena);

/* A node that does not verify throws: the graph's dims do not fit it, or a view is too large. */
rp_value rp_emit(rp_rewriter *r, const rp_node *node);

/* A simpler value that equals `node`, or RP_NONE (simplify.c). */
rp_value rp_simplify_node(rp_rewriter *r, const rp_node *node);

/* By value, since emitting moves the nodes. */
rp_node rp_node_of(const rp_rewriter *r, rp_value value);
rp_type rp_type_of(const rp_rewriter *r, rp_value value);

/* The op of `node` with its attributes, on other operands. */
rp_value rp_emit_like(rp_rewriter *r, const rp_node *node, const rp_value *operands);

#define RP_LIST(type, ...)                                                                         \
    (const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}) / sizeof(type)
#define RP_OPERANDS(...) RP_LIST(rp_value, __VA_ARGS__)
#define RP_ATTRIBUTES(...) RP_LIST(int64_t, __VA_ARGS__)
rp_value rp_emit_op(rp_rewriter *r, rp_op op, const rp_value *operands, size_t operand_count,
                    const int64_t *attributes, size_t attribute_count);
#define RP_APPLY(r, op, ...) rp_emit_op(r, RP_OP_##op, RP_OPERANDS(__VA_ARGS__), NULL, 0)

rp_value rp_emit_cast(rp_rewriter *r, rp_value x, rp_dtype dtype);
rp_value rp_emit_filled(rp_rewriter *r, rp_type type, uint64_t bits);
/* `number` at the type of `x`. */
rp_value rp_emit_number_like(rp_rewriter *r, rp_value x, double number);

/* The dtype of `shape` is ignored. */
rp_value rp_emit_reshape(rp_rewriter *r, rp_value x, rp_type shape);
rp_value rp_emit_broadcast(rp_rewriter *r, rp_value x, rp_type shape);
rp_value rp_emit_permute(rp_rewriter *r, rp_value x, const int64_t *axes);
/* With an axis of constant extent cut into [parts, the rest]. */
rp_value rp_emit_cut(rp_rewriter *r, rp_value x, int axis, int64_t parts);
/* Swaps the axis with the next. */
rp_value rp_emit_swap(rp_rewriter *r, rp_value x, int axis);
/* Swaps the last two axes. */
rp_value rp_emit_transpose(rp_rewriter *r, rp_value x);
/* Zeros of extent `whole` on the axis, with x at every step-th place from `start`. */
rp_value rp_emit_pad(rp_rewriter *r, rp_value x, int axis, rp_extent whole, int64_t step,
                     rp_extent start);
rp_value rp_emit_slice(rp_rewriter *r, rp_value x, int axis, int64_t step, rp_extent start,
                       rp_extent length);
/* Unlike the op, gives the combiner's identity for an empty axis, whatever the combiner. */
rp_value rp_emit_reduce(rp_rewriter *r, rp_value x, rp_op combiner, unsigned axes);

/* Whether every element of `value` is one constant. */
bool rp_is_uniform_constant(const rp_rewriter *r, rp_value value, uint64_t *out_bits);

#endif
