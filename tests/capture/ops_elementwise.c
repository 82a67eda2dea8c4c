/* The elementwise ops, and tensors made from numbers. */
#include "tests/capture/op_case.h"

TestSuite(elementwise_ops, .timeout = 300);

OP_CASE(elementwise_ops, neg, rp_neg(a), F32(RP_SHAPE(3), 1.25, -0.375, -2.25),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, abs, rp_abs(a), F32(RP_SHAPE(3), 1.25, 0.375, 2.25),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, sign, rp_sign(a), F32(RP_SHAPE(3), -1, 1, 1),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, square, rp_square(a), F32(RP_SHAPE(3), 1.5625, 0.140625, 5.0625),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, floor, rp_floor(a), F32(RP_SHAPE(3), -2, 0, 2),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, ceil, rp_ceil(a), F32(RP_SHAPE(3), -1, 1, 3),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, trunc, rp_trunc(a), F32(RP_SHAPE(3), -1, 0, 2),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, round, rp_round(a), F32(RP_SHAPE(3), -1, 0, 2),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, reciprocal, rp_reciprocal(a), F32(RP_SHAPE(3), -0.8, 2.66667, 0.444444),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, exp, rp_exp(a), F32(RP_SHAPE(3), 0.286505, 1.45499, 9.48774),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, expm1, rp_expm1(a), F32(RP_SHAPE(3), -0.713495, 0.454991, 8.48774),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, erf, rp_erf(a), F32(RP_SHAPE(3), -0.9229, 0.404117, 0.998537),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, sigmoid, rp_sigmoid(a), F32(RP_SHAPE(3), 0.2227, 0.592667, 0.904651),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, sin, rp_sin(a), F32(RP_SHAPE(3), -0.948985, 0.366273, 0.778073),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, cos, rp_cos(a), F32(RP_SHAPE(3), 0.315322, 0.930508, -0.628174),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, tan, rp_tan(a), F32(RP_SHAPE(3), -3.00957, 0.393627, -1.23863),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, atan, rp_atan(a), F32(RP_SHAPE(3), -0.896055, 0.358771, 1.15257),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, sinh, rp_sinh(a), F32(RP_SHAPE(3), -1.60192, 0.383851, 4.69117),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, cosh, rp_cosh(a), F32(RP_SHAPE(3), 1.88842, 1.07114, 4.79657),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, tanh, rp_tanh(a), F32(RP_SHAPE(3), -0.848284, 0.358357, 0.978026),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, asinh, rp_asinh(a), F32(RP_SHAPE(3), -1.04759, 0.366725, 1.55016),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, sqrt, rp_sqrt(a), F32(RP_SHAPE(3), 0.5, 1.22474, 1.73205),
        {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, rsqrt, rp_rsqrt(a), F32(RP_SHAPE(3), 2, 0.816497, 0.57735),
        {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, log, rp_log(a), F32(RP_SHAPE(3), -1.38629, 0.405465, 1.09861),
        {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, log1p, rp_log1p(a), F32(RP_SHAPE(3), 0.223144, 0.916291, 1.38629),
        {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, asin, rp_asin(a), F32(RP_SHAPE(3), -0.848062, 0.125328, 0.523599),
        {F32(RP_SHAPE(N(3)), -0.75, 0.125, 0.5)});
OP_CASE(elementwise_ops, acos, rp_acos(a), F32(RP_SHAPE(3), 2.41886, 1.44547, 1.0472),
        {F32(RP_SHAPE(N(3)), -0.75, 0.125, 0.5)});
OP_CASE(elementwise_ops, atanh, rp_atanh(a), F32(RP_SHAPE(3), -0.972955, 0.125657, 0.549306),
        {F32(RP_SHAPE(N(3)), -0.75, 0.125, 0.5)});
OP_CASE(elementwise_ops, acosh, rp_acosh(a), F32(RP_SHAPE(3), 0.693147, 1.31696, 2.29243),
        {F32(RP_SHAPE(N(3)), 1.25, 2, 5)});
OP_CASE(elementwise_ops, round_takes_halves_to_even, rp_round(a), F32(RP_SHAPE(5), -2, 0, 0, 2, 2),
        {F32(RP_SHAPE(N(5)), -2.5, -0.5, 0.5, 1.5, 2.5)}, .rough = true);
OP_CASE(elementwise_ops, integers_are_round_already, rp_floor(rp_ceil(rp_trunc(rp_round(a)))),
        OF(RP_I32, RP_SHAPE(2), -3, 4), {OF(RP_I32, RP_SHAPE(N(2)), -3, 4)});
OP_CASE(elementwise_ops, sign_of_nan_is_zero, rp_sign(a), F32(RP_SHAPE(3), 0, 0, -1),
        {F32(RP_SHAPE(N(3)), NAN, 0, -INFINITY)}, .rough = true);
OP_CASE(elementwise_ops, detach_stops_the_gradient, slope(rp_mul(a, rp_detach(a)), a),
        F32(RP_SHAPE(3), -1.25, 0.375, 2.25), {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)},
        .rough = true);
OP_CASE(elementwise_ops, cast_truncates, rp_cast(a, RP_I32), OF(RP_I32, RP_SHAPE(3), -1, 0, 2),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});

OP_CASE(elementwise_ops, add, rp_add(a, b),
        F32(RP_SHAPE(2, 3), -2.8125, -1.65625, -0.5, -1.65625, -0.5, 0.65625),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, sub, rp_sub(a, b),
        F32(RP_SHAPE(2, 3), -0.34375, -1.5, -2.65625, 0.8125, -0.34375, -1.5),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, mul, rp_mul(a, b),
        F32(RP_SHAPE(2, 3), 1.948, 0.123291, -1.70142, 0.520752, 0.032959, -0.454834),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, div, rp_div(a, b),
        F32(RP_SHAPE(2, 3), 1.27848, 20.2, -1.46377, 0.341772, 5.4, -0.391304),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, atan2, rp_atan2(a, b),
        F32(RP_SHAPE(2, 3), -2.23458, -1.62026, -0.971456, -2.81227, -1.75391, -0.372988),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, maximum, rp_maximum(a, b),
        F32(RP_SHAPE(2, 3), -1.23438, -0.078125, 1.07812, -0.421875, -0.078125, 1.07812),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, minimum, rp_minimum(a, b),
        F32(RP_SHAPE(2, 3), -1.57812, -1.57812, -1.57812, -1.23438, -0.421875, -0.421875),
        {VARIED(N(2), 1), VARIED(3)});
OP_CASE(elementwise_ops, pow, rp_pow(a, b), F32(RP_SHAPE(3), 5.65685, 1.16422, 11.8447),
        {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3), F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, pow_of_integers, rp_pow(a, b), OF(RP_I32, RP_SHAPE(4), 1024, -27, 1, 1),
        {OF(RP_I32, RP_SHAPE(N(4)), 2, -3, 5, 0), OF(RP_I32, RP_SHAPE(N(4)), 10, 3, 0, 0)});
OP_CASE(elementwise_ops, pow_slope_at_zero, rp_add(slope(rp_pow(a, b), a), slope(rp_pow(a, b), b)),
        F32(RP_SHAPE(3), 0, 0, 1.09861),
        {F32(RP_SHAPE(N(3)), 0, 0, 3), F32(RP_SHAPE(N(3)), 0, 2, 0)}, .rough = true);
OP_CASE(elementwise_ops, maximum_splits_the_slope_of_a_tie, slope(rp_maximum(a, b), a),
        F32(RP_SHAPE(3), 0, 0.5, 1), {F32(RP_SHAPE(N(3)), 1, 2, 3), F32(RP_SHAPE(N(3)), 2, 2, 2)},
        .rough = true);
OP_CASE(elementwise_ops, floor_divide, rp_floor_divide(a, b), F32(RP_SHAPE(4), -4, 3, 3, -4),
        {F32(RP_SHAPE(N(4)), -7.5, 7.5, -7.5, 7.5), F32(RP_SHAPE(N(4)), 2, 2, -2, -2)});
OP_CASE(elementwise_ops, remainder, rp_remainder(a, b), F32(RP_SHAPE(4), 0.5, 1.5, -1.5, -0.5),
        {F32(RP_SHAPE(N(4)), -7.5, 7.5, -7.5, 7.5), F32(RP_SHAPE(N(4)), 2, 2, -2, -2)});
OP_CASE(elementwise_ops, trunc_divide, rp_trunc_divide(a, b), F32(RP_SHAPE(4), -3, 3, 3, -3),
        {F32(RP_SHAPE(N(4)), -7.5, 7.5, -7.5, 7.5), F32(RP_SHAPE(N(4)), 2, 2, -2, -2)});
OP_CASE(elementwise_ops, fmod, rp_fmod(a, b), F32(RP_SHAPE(4), -1.5, 1.5, -1.5, 1.5),
        {F32(RP_SHAPE(N(4)), -7.5, 7.5, -7.5, 7.5), F32(RP_SHAPE(N(4)), 2, 2, -2, -2)});
OP_CASE(elementwise_ops, floor_divide_at_the_edges, rp_floor_divide(a, b),
        F32(RP_SHAPE(5), 9, INFINITY, -INFINITY, NAN, -1),
        {F32(RP_SHAPE(N(5)), 1, 1, -1, 0, -1), F32(RP_SHAPE(N(5)), 0.1, 0, 0, 0, INFINITY)},
        .rough = true);
OP_CASE(elementwise_ops, clamp, rp_clamp(a, b, c), F32(RP_SHAPE(3), -1, 0.375, 2),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25), F32(RP_SHAPE(), -1),
         F32(RP_SHAPE(N(3)), 1, 1, 2)});
OP_CASE(elementwise_ops, clamp_scalar, rp_clamp_scalar(a, 0, INFINITY),
        F32(RP_SHAPE(3), 0, 0.375, 2.25), {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, clamp_keeps_nan, rp_clamp(a, b, NULL), F32(RP_SHAPE(3), NAN, NAN, 1),
        {F32(RP_SHAPE(N(3)), NAN, 1, 1), F32(RP_SHAPE(N(3)), 0, NAN, 0)}, .rough = true);
OP_CASE(elementwise_ops, clamp_passes_the_slope_on_its_bounds, slope(rp_clamp_scalar(a, 0, 1), a),
        F32(RP_SHAPE(4), 0, 1, 1, 0), {F32(RP_SHAPE(N(4)), -1, 0, 1, 2)}, .rough = true);
OP_CASE(elementwise_ops, scalar_forms,
        rp_div_scalar(rp_mul_scalar(rp_sub_scalar(rp_add_scalar(a, 3), 1), 5), 4),
        F32(RP_SHAPE(3), 0.9375, 2.96875, 5.3125), {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(elementwise_ops, pow_scalar_square, rp_pow_scalar(a, 2), F32(RP_SHAPE(3), 0.0625, 2.25, 9),
        {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, pow_scalar_cube, rp_pow_scalar(a, 3),
        F32(RP_SHAPE(3), 0.015625, 3.375, 27), {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, pow_scalar_root, rp_pow_scalar(a, 0.5),
        F32(RP_SHAPE(3), 0.5, 1.22474, 1.73205), {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, pow_scalar_reciprocal_root, rp_pow_scalar(a, -0.5),
        F32(RP_SHAPE(3), 2, 0.816497, 0.57735), {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, pow_scalar_reciprocal, rp_pow_scalar(a, -1),
        F32(RP_SHAPE(3), 4, 0.666667, 0.333333), {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, pow_scalar_reciprocal_square, rp_pow_scalar(a, -2),
        F32(RP_SHAPE(3), 16, 0.444444, 0.111111), {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});
OP_CASE(elementwise_ops, pow_scalar_other, rp_pow_scalar(a, 1.5),
        F32(RP_SHAPE(3), 0.125, 1.83712, 5.19615), {F32(RP_SHAPE(N(3)), 0.25, 1.5, 3)});

OP_CASE(elementwise_ops, eq, rp_eq(a, b), OF(RP_BOOL, RP_SHAPE(4), 0, 1, 0, 0),
        {F32(RP_SHAPE(N(4)), 1, 2, 3, NAN), F32(RP_SHAPE(), 2)});
OP_CASE(elementwise_ops, ne, rp_ne(a, b), OF(RP_BOOL, RP_SHAPE(4), 1, 0, 1, 1),
        {F32(RP_SHAPE(N(4)), 1, 2, 3, NAN), F32(RP_SHAPE(), 2)});
OP_CASE(elementwise_ops, lt, rp_lt(a, b), OF(RP_BOOL, RP_SHAPE(4), 1, 0, 0, 0),
        {F32(RP_SHAPE(N(4)), 1, 2, 3, NAN), F32(RP_SHAPE(), 2)});
OP_CASE(elementwise_ops, le, rp_le(a, b), OF(RP_BOOL, RP_SHAPE(4), 1, 1, 0, 0),
        {F32(RP_SHAPE(N(4)), 1, 2, 3, NAN), F32(RP_SHAPE(), 2)});
OP_CASE(elementwise_ops, gt, rp_gt(a, b), OF(RP_BOOL, RP_SHAPE(4), 0, 0, 1, 0),
        {F32(RP_SHAPE(N(4)), 1, 2, 3, NAN), F32(RP_SHAPE(), 2)});
OP_CASE(elementwise_ops, ge, rp_ge(a, b), OF(RP_BOOL, RP_SHAPE(4), 0, 1, 1, 0),
        {F32(RP_SHAPE(N(4)), 1, 2, 3, NAN), F32(RP_SHAPE(), 2)});
OP_CASE(elementwise_ops, isnan, rp_isnan(a), OF(RP_BOOL, RP_SHAPE(4), 0, 1, 0, 0),
        {F32(RP_SHAPE(N(4)), 1, NAN, INFINITY, -INFINITY)});
OP_CASE(elementwise_ops, isinf, rp_isinf(a), OF(RP_BOOL, RP_SHAPE(4), 0, 0, 1, 1),
        {F32(RP_SHAPE(N(4)), 1, NAN, INFINITY, -INFINITY)});
OP_CASE(elementwise_ops, isfinite, rp_isfinite(a), OF(RP_BOOL, RP_SHAPE(4), 1, 0, 0, 0),
        {F32(RP_SHAPE(N(4)), 1, NAN, INFINITY, -INFINITY)});
OP_CASE(elementwise_ops, integers_are_finite,
        rp_logical_and(rp_isfinite(a), rp_logical_not(rp_isinf(a))), OF(RP_BOOL, RP_SHAPE(2), 1, 1),
        {I64(RP_SHAPE(N(2)), 0, -5)});
OP_CASE(elementwise_ops, logical_not, rp_logical_not(a), OF(RP_BOOL, RP_SHAPE(3), 1, 0, 0),
        {F32(RP_SHAPE(N(3)), 0, 2, NAN)});
OP_CASE(elementwise_ops, logical_and, rp_logical_and(a, b), OF(RP_BOOL, RP_SHAPE(4), 0, 0, 0, 1),
        {I64(RP_SHAPE(N(4)), 0, 0, 2, -1), OF(RP_BOOL, RP_SHAPE(N(4)), 0, 1, 0, 1)});
OP_CASE(elementwise_ops, logical_or, rp_logical_or(a, b), OF(RP_BOOL, RP_SHAPE(4), 0, 1, 1, 1),
        {I64(RP_SHAPE(N(4)), 0, 0, 2, -1), OF(RP_BOOL, RP_SHAPE(N(4)), 0, 1, 0, 1)});
OP_CASE(elementwise_ops, logical_xor, rp_logical_xor(a, b), OF(RP_BOOL, RP_SHAPE(4), 0, 1, 1, 0),
        {I64(RP_SHAPE(N(4)), 0, 0, 2, -1), OF(RP_BOOL, RP_SHAPE(N(4)), 0, 1, 0, 1)});
OP_CASE(elementwise_ops, bitwise_not, rp_bitwise_not(a), OF(RP_U8, RP_SHAPE(3), 255, 250, 0),
        {OF(RP_U8, RP_SHAPE(N(3)), 0, 5, 255)});
OP_CASE(elementwise_ops, bitwise_and, rp_bitwise_and(a, b), OF(RP_I32, RP_SHAPE(3), 8, 7, 0),
        {OF(RP_I32, RP_SHAPE(N(3)), 12, -1, 5), OF(RP_I32, RP_SHAPE(N(3)), 10, 7, -8)});
OP_CASE(elementwise_ops, bitwise_or, rp_bitwise_or(a, b), OF(RP_I32, RP_SHAPE(3), 14, -1, -3),
        {OF(RP_I32, RP_SHAPE(N(3)), 12, -1, 5), OF(RP_I32, RP_SHAPE(N(3)), 10, 7, -8)});
OP_CASE(elementwise_ops, bitwise_xor, rp_bitwise_xor(a, b), OF(RP_I32, RP_SHAPE(3), 6, -8, -3),
        {OF(RP_I32, RP_SHAPE(N(3)), 12, -1, 5), OF(RP_I32, RP_SHAPE(N(3)), 10, 7, -8)});
OP_CASE(elementwise_ops, left_shift, rp_bitwise_left_shift(a, b),
        OF(RP_I32, RP_SHAPE(4), 48, -24, 0, 0),
        {OF(RP_I32, RP_SHAPE(N(4)), 12, -12, -12, 12), OF(RP_I32, RP_SHAPE(N(4)), 2, 1, 32, 40)});
OP_CASE(elementwise_ops, right_shift, rp_bitwise_right_shift(a, b),
        OF(RP_I32, RP_SHAPE(4), 3, -6, -1, 0),
        {OF(RP_I32, RP_SHAPE(N(4)), 12, -12, -12, 12), OF(RP_I32, RP_SHAPE(N(4)), 2, 1, 32, 40)});
OP_CASE(elementwise_ops, where, rp_where(a, b, c),
        F32(RP_SHAPE(2, 2), -1.23438, -0.078125, -0.890625, -0.890625),
        {OF(RP_BOOL, RP_SHAPE(N(2), 1), 1, 0), VARIED(2), VARIED()});
OP_CASE(elementwise_ops, masked_fill, rp_masked_fill(a, b, 9),
        F32(RP_SHAPE(2, 2), -1.57812, 9, 0.734375, 9),
        {VARIED(N(2), 2), OF(RP_BOOL, RP_SHAPE(2), 0, 1)});

OP_CASE(elementwise_ops, full_like,
        rp_add(rp_full_like(a, 5), rp_sub(rp_zeros_like(a), rp_ones_like(a))),
        F32(RP_SHAPE(2), 4, 4), {VARIED(N(2))});
OP_CASE(elementwise_ops, full,
        rp_add(rp_full(capture, RP_I32, RP_SHAPE(n, 1), 7), rp_ones(capture, RP_I32, RP_SHAPE(2))),
        OF(RP_I32, RP_SHAPE(2, 2), 8, 8, 8, 8), {VARIED(N(2))});
OP_CASE(elementwise_ops, dim_value,
        rp_dim_value(capture, RP_I32, rp_dim_mul(capture, n, rp_dim_add(capture, n, 1))),
        OF(RP_I32, RP_SHAPE(), 12), {VARIED(N(3))});
OP_CASE(elementwise_ops, dim_arithmetic,
        rp_dim_value(capture, RP_I64,
                     rp_dim_max(capture, rp_dim_div(capture, rp_dim_sub(capture, 2, n), 2),
                                rp_dim_min(capture, n, -9))),
        I64(RP_SHAPE(), -2), {VARIED(N(5))});
OP_CASE(elementwise_ops, arange, rp_arange(capture, RP_I32, -2, n, 3),
        OF(RP_I32, RP_SHAPE(3), -2, 1, 4), {VARIED(N(5))});
OP_CASE(elementwise_ops, arange_down, rp_arange(capture, RP_I64, n, 0, -2),
        I64(RP_SHAPE(3), 5, 3, 1), {VARIED(N(5))});
OP_CASE(elementwise_ops, arange_of_nothing, rp_arange(capture, RP_I64, n, 1, 1),
        I64(RP_SHAPE(0), 0), {VARIED(N(5))});
