/* Which collectives travel together, and in what order.
 *
 * All-reduces that follow each other, and need none of each other's results, are a run. A run is
 * sorted by how deep its operands lie, which for gradients is the order of the backward pass, and
 * cut into buckets. Every other collective is a bucket by itself. All ranks must choose alike, so
 * the choice depends on the graph as it was recorded, and on no dim. */
#ifndef RP_COMPILER_BUCKET_H
#define RP_COMPILER_BUCKET_H

#include "compiler/guard.h"
#include "compiler/target.h"

typedef struct rp_bucket {
    rp_indices members;   /* as they lie side by side; the first stands for them all */
    uint32_t fingerprint; /* of the members' places among their communicator's collectives */
} rp_bucket;

/* All zero for a graph without collectives. */
typedef struct rp_buckets {
    const rp_bucket **of; /* by value; NULL for any but a collective */
    rp_value *order;      /* of all values: a bucket's members adjoin, after all their operands */
} rp_buckets;

rp_buckets rp_choose_buckets(const rp_ir *ir, const rp_target *target, rp_arena *arena);

static inline const rp_bucket *rp_bucket_of(const rp_buckets *buckets, rp_value source) {
    return buckets->of ? buckets->of[source] : NULL;
}

/* What the collective `value` becomes, for a pass that goes in `order`. A bucket is emitted as one
 * guarded custom op, whose source is its first member. `extents` has what each expression of the
 * source has become. */
rp_value rp_emit_collective(rp_rewriter *r, rp_guards *guards, const rp_bucket *bucket,
                            const rp_extent *extents, rp_value value);

#endif
