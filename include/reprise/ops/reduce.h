/* Reductions, scans and matrix products. Part of ops.h.
 *
 * With `keep`, reduced axes stay with an extent of 1. f16 and bf16 accumulate in f32. */
#ifndef REPRISE_OPS_REDUCE_H
#define REPRISE_OPS_REDUCE_H

#include "reprise/ops/shape.h"

/* Sums and products, cumulative ones too, of bool and of integers narrower than 64 bits are i64. */
RP_API rp_tensor *rp_sum(rp_tensor *x, rp_axes axes, bool keep);
RP_API rp_tensor *rp_prod(rp_tensor *x, rp_axes axes, bool keep);

/* Floats only. The variance divides by the count less `correction`: 1 for a sample's, or 0. */
RP_API rp_tensor *rp_mean(rp_tensor *x, rp_axes axes, bool keep);
RP_API rp_tensor *rp_var(rp_tensor *x, rp_axes axes, double correction, bool keep);
RP_API rp_tensor *rp_std(rp_tensor *x, rp_axes axes, double correction, bool keep);
RP_API rp_tensor *rp_logsumexp(rp_tensor *x, rp_axes axes, bool keep);

/* These four need an element, and NaN wins. An index is an i64, that of the first winner. */
RP_API rp_tensor *rp_amax(rp_tensor *x, rp_axes axes, bool keep);
RP_API rp_tensor *rp_amin(rp_tensor *x, rp_axes axes, bool keep);
/* Over several axes, the index counts through them in row-major order. */
RP_API rp_tensor *rp_argmax(rp_tensor *x, rp_axes axes, bool keep);
RP_API rp_tensor *rp_argmin(rp_tensor *x, rp_axes axes, bool keep);

/* Whatever is not 0 is true. The result is bool. */
RP_API rp_tensor *rp_any(rp_tensor *x, rp_axes axes, bool keep);
RP_API rp_tensor *rp_all(rp_tensor *x, rp_axes axes, bool keep);

/* Element i combines the elements up to and including i. */
RP_API rp_tensor *rp_cumsum(rp_tensor *x, int axis);
RP_API rp_tensor *rp_cumprod(rp_tensor *x, int axis);
RP_API rp_tensor *rp_cummax(rp_tensor *x, int axis);
RP_API rp_tensor *rp_cummin(rp_tensor *x, int axis);

/* [.., m, k] by [.., k, n], floats or integers. The leading axes broadcast. An operand of rank 1
 * is a row on the left and a column on the right, and leaves no axis in the result. */
RP_API rp_tensor *rp_matmul(rp_tensor *a, rp_tensor *b);

#endif
