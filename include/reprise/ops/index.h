/* Ops whose positions come from a tensor. Part of ops.h.
 *
 * Indices have any integer dtype. One outside its axis, a negative one included, fails the replay
 * with RP_OUT_OF_RANGE. */
#ifndef REPRISE_OPS_INDEX_H
#define REPRISE_OPS_INDEX_H

#include "reprise/capture.h"

/* How an update meets the element that is there. Updates apply in order, so results do not vary
 * from run to run, and of several that set one element the last wins. */
typedef enum rp_combine {
    RP_COMBINE_SET = 0,
    RP_COMBINE_ADD = 1,
    RP_COMBINE_MUL = 2,
    RP_COMBINE_MAX = 3,
    RP_COMBINE_MIN = 4,
} rp_combine;

/* result[.., i, ..] = x[.., indices[.., i, ..], ..]. `indices` has the rank of `x`, and on the
 * other axes no greater extents. */
RP_API rp_tensor *rp_gather(rp_tensor *x, int axis, rp_tensor *indices);
/* The converse: `x`, with updates[.., i, ..] applied at [.., indices[.., i, ..], ..]. `updates`
 * broadcast to the shape of `indices`. */
RP_API rp_tensor *rp_scatter(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates);
RP_API rp_tensor *rp_scatter_add(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates);
RP_API rp_tensor *rp_scatter_reduce(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates,
                                    rp_combine combine);

/* Whole slices: `axis` gives way to the axes of `indices`, which have any rank. */
RP_API rp_tensor *rp_index_select(rp_tensor *x, int axis, rp_tensor *indices);
/* The converse. `updates` broadcast to the shape that rp_index_select would give. */
RP_API rp_tensor *rp_index_reduce(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates,
                                  rp_combine combine);

/* The last axis of `indices` holds coordinates along the first k axes of `x`:
 * result[a.., b..] = x[indices[a.., 0], .., indices[a.., k - 1], b..]. */
RP_API rp_tensor *rp_gather_nd(rp_tensor *x, rp_tensor *indices);
RP_API rp_tensor *rp_scatter_nd(rp_tensor *x, rp_tensor *indices, rp_tensor *updates,
                                rp_combine combine);

/* Rows of `table`, [count, width]: the shape of `indices`, then the width. */
RP_API rp_tensor *rp_embedding(rp_tensor *indices, rp_tensor *table);
/* Adds a last axis of `classes` elements. */
RP_API rp_tensor *rp_one_hot(rp_tensor *indices, rp_dim classes, rp_dtype dtype);

/* Sorts are stable, and NaN is greatest. Indices are i64; `out_indices` may be NULL. */
RP_API rp_tensor *rp_argsort(rp_tensor *x, int axis, bool descending);
RP_API rp_tensor *rp_sort(rp_tensor *x, int axis, bool descending, rp_tensor **out_indices);
/* The `k` largest or smallest, most extreme first. */
RP_API rp_tensor *rp_topk(rp_tensor *x, rp_dim k, int axis, bool largest, rp_tensor **out_indices);

#endif
