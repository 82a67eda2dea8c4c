/* Collectives as ops of an explicit capture. See docs/distributed.md, and ranks.h for what each
 * kind does. A stack is a tensor whose first axis has the communicator's size.
 *
 * A replay of a graph that declares a communicator is one step of all its ranks: it changes state
 * on every rank or on none. Collectives run whether or not their results are used. Their gradients
 * are those of the sum of all ranks' losses, and are collectives too. */
#ifndef REPRISE_COLLECTIVE_H
#define REPRISE_COLLECTIVE_H

#include "reprise/capture.h"
#include "reprise/ranks.h"

/* A slot for rp_replay_bind_communicator, which is what the ops below take as `ranks`. It comes
 * with the dim "NAME.size" and the range "NAME.rank", so one graph serves any number of ranks. */
RP_API rp_tensor *rp_capture_communicator(rp_capture *capture, const char *name);
RP_API rp_dim rp_ranks_size(rp_tensor *ranks);
/* As the start of a range does, it may go into a root, a peer or a slice, but not into a shape. */
RP_API rp_dim rp_ranks_own(rp_tensor *ranks);

RP_API rp_tensor *rp_all_reduce(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction);
RP_API rp_tensor *rp_all_reduce_in_parts(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction);
/* Replaces each of `xs` by its all-reduce, and returns `ranks`. The compiler gathers all-reduces
 * that follow each other into buckets, however they were recorded. */
RP_API rp_tensor *rp_all_reduce_many(rp_tensor **xs, size_t count, rp_tensor *ranks,
                                     rp_reduction reduction);

/* These two give zeros on the other ranks. */
RP_API rp_tensor *rp_reduce_to(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction, rp_dim root);
RP_API rp_tensor *rp_gather_to(rp_tensor *x, rp_tensor *ranks, rp_dim root);
/* These two take only the type of the other ranks' operand. */
RP_API rp_tensor *rp_broadcast_from(rp_tensor *x, rp_tensor *ranks, rp_dim root);
RP_API rp_tensor *rp_scatter_from(rp_tensor *stack, rp_tensor *ranks, rp_dim root);

RP_API rp_tensor *rp_all_gather(rp_tensor *x, rp_tensor *ranks);
RP_API rp_tensor *rp_reduce_scatter(rp_tensor *stack, rp_tensor *ranks, rp_reduction reduction);
RP_API rp_tensor *rp_all_to_all(rp_tensor *stack, rp_tensor *ranks);
RP_API rp_tensor *rp_scan_ranks(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction);
RP_API rp_tensor *rp_exclusive_scan_ranks(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction);

/* A send does not wait. Its message must be received in the same step, and no gradient follows it.
 * A send and a barrier give an empty tensor. */
RP_API rp_tensor *rp_send(rp_tensor *x, rp_tensor *ranks, rp_dim peer, int64_t tag);
RP_API rp_tensor *rp_receive(rp_tensor *ranks, rp_dim peer, int64_t tag, rp_dtype dtype,
                             rp_shape shape);
RP_API rp_tensor *rp_barrier(rp_tensor *ranks);

#define RP_MAX_COMPRESSED_PARTS 4

/* How a vector of floats travels in fewer bytes. Both functions record ops. `size` is
 * sizeof(rp_compressor). */
typedef struct rp_compressor {
    size_t size;
    /* Gives the tensors that travel, and returns how many they are. */
    size_t (*compress)(const struct rp_compressor *self, rp_tensor *vector,
                       rp_tensor *out_parts[RP_MAX_COMPRESSED_PARTS]);
    /* Each part has gained a first axis, over some ranks. Gives the sum of the vectors that they
     * stand for, with the type of `like`. */
    rp_tensor *(*expand)(const struct rp_compressor *self, rp_tensor *const *parts,
                         rp_tensor *like);
    bool is_linear; /* it has one part, of floats, which may be averaged instead of gathered */

    /* For the two functions. */
    double ratio;
    void *context;
} rp_compressor;

/* The share `ratio` of the elements, and at least one: the largest, or one at random from each of
 * as many equal stretches. */
RP_API rp_compressor rp_compressor_top_k(double ratio);
RP_API rp_compressor rp_compressor_random_k(double ratio);
/* Every element as an f16, and no greater than the greatest f16. */
RP_API rp_compressor rp_compressor_half(void);

/* The sum or mean over all ranks of what the compressor keeps of `x + residual`. The rest becomes
 * the update of `residual`, a state of the type of `x` that starts as zeros. No gradient passes. */
RP_API rp_tensor *rp_all_reduce_compressed(rp_tensor *x, rp_tensor *residual, rp_tensor *ranks,
                                           rp_reduction reduction, const rp_compressor *compressor);

#endif
