/* The passes that turn a graph into another. Each runs under the guard of the arena in which its
 * result lives, and simplifies as it goes (simplify.c). From rp_specialise on, the source of a node
 * is the number of the op that it came from. */
#ifndef RP_COMPILER_PASSES_H
#define RP_COMPILER_PASSES_H

#include "compiler/bucket.h"
#include "compiler/plan.h"

/* Replaces each dim that is not RP_VARIES with its value, and makes each check in the data an
 * output after the graph's own: a u64. Each is appended to `checks`, without its buffer. Custom ops
 * get their guards (guard.h), and each bucket of collectives becomes one. */
rp_ir *rp_specialise(const rp_ir *ir, const int64_t *dims, const rp_buckets *buckets,
                     rp_arena *arena, rp_checks *checks);

typedef rp_ir *rp_pass(const rp_ir *ir, const rp_target *target);

/* Moves work on the gradient of a max pool to before it is spread over the windows. */
rp_pass rp_follow_winners;

/* Rewrites what has no kernel in terms of what has: convolution, some attention, products with a
 * vector, and sums in narrow types. Afterwards only attention and custom ops have several results,
 * and a copy means that its value is to be stored. */
rp_pass rp_expand_ops;

/* Chooses the order in which each intermediate's axes lie in memory. */
rp_pass rp_choose_layouts;

/* Makes a sum of many thin matmuls one. */
rp_pass rp_join_products;

/* Makes two steps of a reduction or a broadcast whose innermost axis is too short for a vector. */
rp_pass rp_separate_short_axes;

/* These two cut long sums that would make few tasks into partial sums and their total. */
rp_pass rp_split_reductions;
rp_pass rp_split_products;

/* Makes several matmuls of one whose result is taken apart, if the parts then meet again. */
rp_pass rp_make_siblings;

/* Stores the second operand of many small matmuls in the order that their tiles read it. */
rp_pass rp_share_panels;

/* Decides which overwrites change their base in place, as scatters always do, and gives each chain
 * of such patches a copy to start from. */
rp_pass rp_place_patches;

#endif
