/* The larger expansions of rp_expand_ops. Results are f32 or f64, or integers of 32 bits or more,
 * and so are the operands of attention. A product widens its operands last, so that a target which
 * multiplies narrow types still sees them. */
#ifndef RP_COMPILER_EXPAND_H
#define RP_COMPILER_EXPAND_H

#include "compiler/rewrite.h"
#include "compiler/target.h"

/* An operand of that op, in the dtype that it is summed in. */
rp_value rp_expand_operand(rp_rewriter *r, rp_value x, rp_op op);

rp_value rp_expand_matmul(rp_rewriter *r, rp_value a, rp_value b);

/* Any of the three convolution ops, with a guess at the density of each operand. */
rp_value rp_expand_convolution(rp_rewriter *r, const rp_node *node, const rp_target *target,
                               const double densities[2]);

/* Fill one value for each result. `is_own` says that the gradient's log-sum-exp is the one that
 * attention gave for the same operands. */
void rp_expand_attention(rp_rewriter *r, const rp_node *node, rp_value *out_results);
void rp_expand_attention_gradient(rp_rewriter *r, const rp_node *node, bool is_own,
                                  rp_value *out_results);

/* What becomes of an attention or a gradient of it (keep_attention.c). */
typedef struct rp_attention_choice {
    bool is_kept; /* for a kernel of its own */
    bool is_own;
    const int64_t *orders[3]; /* by result: the axes of a permutation that uses it, or NULL */
} rp_attention_choice;

/* By value. */
const rp_attention_choice *rp_choose_attention(const rp_ir *ir, const rp_target *target);

/* Unlike the expansions, gives results in the dtypes that those of `value` have. */
void rp_keep_attention(rp_rewriter *r, rp_value value, const rp_node *node,
                       const rp_attention_choice *choice, rp_value *out_results);

#endif
