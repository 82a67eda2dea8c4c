/* Ops that work element by element. Part of ops.h. */
#ifndef REPRISE_OPS_ELEMENTWISE_H
#define REPRISE_OPS_ELEMENTWISE_H

#include "reprise/capture.h"

/* Float to integer truncates and saturates, and NaN gives 0. Integer to integer wraps. */
RP_API rp_tensor *rp_cast(rp_tensor *x, rp_dtype dtype);
/* The same value; no gradient flows through it. */
RP_API rp_tensor *rp_detach(rp_tensor *x);

/* Floats and integers. Integers wrap. */
RP_API rp_tensor *rp_neg(rp_tensor *x);
RP_API rp_tensor *rp_abs(rp_tensor *x);
RP_API rp_tensor *rp_sign(rp_tensor *x);
RP_API rp_tensor *rp_square(rp_tensor *x);
RP_API rp_tensor *rp_floor(rp_tensor *x);
RP_API rp_tensor *rp_ceil(rp_tensor *x);
RP_API rp_tensor *rp_trunc(rp_tensor *x);
/* Halves go to the even neighbour. */
RP_API rp_tensor *rp_round(rp_tensor *x);
RP_API rp_tensor *rp_add(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_sub(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_mul(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_pow(rp_tensor *base, rp_tensor *exponent);
/* These three give NaN where an operand is NaN. */
RP_API rp_tensor *rp_maximum(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_minimum(rp_tensor *a, rp_tensor *b);
/* Either bound may be NULL. */
RP_API rp_tensor *rp_clamp(rp_tensor *x, rp_tensor *low, rp_tensor *high);

/* Division that rounds down, with a remainder of the divisor's sign, and division that rounds
 * towards zero, with a remainder of the dividend's. An integer divisor of 0 fails the replay. */
RP_API rp_tensor *rp_floor_divide(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_remainder(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_trunc_divide(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_fmod(rp_tensor *a, rp_tensor *b);

/* Floats only. */
RP_API rp_tensor *rp_div(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_reciprocal(rp_tensor *x);
RP_API rp_tensor *rp_sqrt(rp_tensor *x);
RP_API rp_tensor *rp_rsqrt(rp_tensor *x);
RP_API rp_tensor *rp_exp(rp_tensor *x);
RP_API rp_tensor *rp_expm1(rp_tensor *x);
RP_API rp_tensor *rp_log(rp_tensor *x);
RP_API rp_tensor *rp_log1p(rp_tensor *x);
RP_API rp_tensor *rp_erf(rp_tensor *x);
RP_API rp_tensor *rp_sigmoid(rp_tensor *x);
RP_API rp_tensor *rp_sin(rp_tensor *x);
RP_API rp_tensor *rp_cos(rp_tensor *x);
RP_API rp_tensor *rp_tan(rp_tensor *x);
RP_API rp_tensor *rp_asin(rp_tensor *x);
RP_API rp_tensor *rp_acos(rp_tensor *x);
RP_API rp_tensor *rp_atan(rp_tensor *x);
RP_API rp_tensor *rp_atan2(rp_tensor *y, rp_tensor *x);
RP_API rp_tensor *rp_sinh(rp_tensor *x);
RP_API rp_tensor *rp_cosh(rp_tensor *x);
RP_API rp_tensor *rp_tanh(rp_tensor *x);
RP_API rp_tensor *rp_asinh(rp_tensor *x);
RP_API rp_tensor *rp_acosh(rp_tensor *x);
RP_API rp_tensor *rp_atanh(rp_tensor *x);

/* With a number that is fixed in the graph. For f16 and bf16 it is rounded only to f32. */
RP_API rp_tensor *rp_add_scalar(rp_tensor *x, double value);
RP_API rp_tensor *rp_sub_scalar(rp_tensor *x, double value);
RP_API rp_tensor *rp_mul_scalar(rp_tensor *x, double value);
RP_API rp_tensor *rp_div_scalar(rp_tensor *x, double value);
RP_API rp_tensor *rp_pow_scalar(rp_tensor *x, double exponent);
/* -INFINITY and INFINITY leave a side open. */
RP_API rp_tensor *rp_clamp_scalar(rp_tensor *x, double low, double high);

/* Any dtype; the result is bool. */
RP_API rp_tensor *rp_eq(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_ne(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_lt(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_le(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_gt(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_ge(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_isnan(rp_tensor *x);
RP_API rp_tensor *rp_isinf(rp_tensor *x);
RP_API rp_tensor *rp_isfinite(rp_tensor *x);
/* Whatever is not 0 is true. */
RP_API rp_tensor *rp_logical_not(rp_tensor *x);
RP_API rp_tensor *rp_logical_and(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_logical_or(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_logical_xor(rp_tensor *a, rp_tensor *b);

/* Integers and bool. */
RP_API rp_tensor *rp_bitwise_not(rp_tensor *x);
RP_API rp_tensor *rp_bitwise_and(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_bitwise_or(rp_tensor *a, rp_tensor *b);
RP_API rp_tensor *rp_bitwise_xor(rp_tensor *a, rp_tensor *b);
/* Integers. A count that is negative, or the width or more, shifts every bit out. */
RP_API rp_tensor *rp_bitwise_left_shift(rp_tensor *x, rp_tensor *count);
RP_API rp_tensor *rp_bitwise_right_shift(rp_tensor *x, rp_tensor *count);

/* `condition` and `mask` are bool. */
RP_API rp_tensor *rp_where(rp_tensor *condition, rp_tensor *if_true, rp_tensor *if_false);
RP_API rp_tensor *rp_masked_fill(rp_tensor *x, rp_tensor *mask, double value);

#endif
