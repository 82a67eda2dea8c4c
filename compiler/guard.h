/* What keeps custom ops in order and away from spoiled operands, as plain values of the graph.
 *
 * Inside the compiler a custom op has two more inputs, after its own, and one more result, the
 * last. All three are bool scalars. The result says whether it failed or was skipped. The first
 * input says whether any operand depends on a failed check or on such an op, and so whether to skip
 * it. The second is the result of the custom op before it, and only orders the two. So the later
 * passes order custom ops without knowing why. Collectives become custom ops too (bucket.h). */
#ifndef RP_COMPILER_GUARD_H
#define RP_COMPILER_GUARD_H

#include "compiler/rewrite.h"

#define RP_GUARD_INPUTS 2

/* All zero guards a graph without custom ops, and emits nothing. */
typedef struct rp_guards {
    rp_value *spoiled; /* for each value of the source: its flag, or RP_NONE if it cannot be */
    rp_value previous; /* the last custom op's flag, or RP_NONE */
} rp_guards;

rp_guards rp_guards_for(const rp_ir *ir, rp_arena *arena);

/* Gives values that become one node the flags of all their operands. Every value of the source gets
 * its flags so, in order. */
void rp_guard_inherit(rp_rewriter *r, rp_guards *guards, const rp_value *values, uint32_t count);

/* `value` is also spoiled unless `witness`, one u64, is below the limit. */
void rp_guard_check(rp_rewriter *r, rp_guards *guards, rp_value value, rp_value witness,
                    rp_extent limit);

/* Emits `node`, the custom op that the values become, in its guarded form. */
rp_value rp_emit_guarded(rp_rewriter *r, rp_guards *guards, const rp_value *values,
                         uint32_t value_count, const rp_node *node);

#endif
