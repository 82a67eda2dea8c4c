/* Tensors made from numbers and extents. Part of ops.h.
 *
 * Here and in every op, a number that meets an integer or bool dtype must fit it exactly. */
#ifndef REPRISE_OPS_CREATE_H
#define REPRISE_OPS_CREATE_H

#include "reprise/capture.h"

/* One element, of rank 0, fixed in the graph. For one that varies, see rp_capture_scalar. */
RP_API rp_tensor *rp_constant(rp_capture *capture, rp_dtype dtype, double value);
/* For integers that a double cannot hold. A u64 takes the bits of `value`. */
RP_API rp_tensor *rp_constant_integer(rp_capture *capture, rp_dtype dtype, int64_t value);
/* One element of the dtype of `x`, as in rp_lt(x, rp_constant_like(x, 0)). */
RP_API rp_tensor *rp_constant_like(rp_tensor *x, double value);

RP_API rp_tensor *rp_full(rp_capture *capture, rp_dtype dtype, rp_shape shape, double value);
RP_API rp_tensor *rp_zeros(rp_capture *capture, rp_dtype dtype, rp_shape shape);
RP_API rp_tensor *rp_ones(rp_capture *capture, rp_dtype dtype, rp_shape shape);
RP_API rp_tensor *rp_full_like(rp_tensor *x, double value);
RP_API rp_tensor *rp_zeros_like(rp_tensor *x);
RP_API rp_tensor *rp_ones_like(rp_tensor *x);

/* What a dim, or the start of a range, is at each replay: one element, of rank 0. */
RP_API rp_tensor *rp_dim_value(rp_capture *capture, rp_dtype dtype, rp_dim dim);

/* start, start + step and so on, up to but without `end`. */
RP_API rp_tensor *rp_arange(rp_capture *capture, rp_dtype dtype, rp_dim start, rp_dim end,
                            int64_t step);

#endif
