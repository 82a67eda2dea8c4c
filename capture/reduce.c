/* Reductions and scans. */
#include "capture/compose.h"

rp_tensor *rp_reduce_kept(rp_tensor *x, rp_op combiner, unsigned mask) {
    return mask ? rp_record(RP_OP_REDUCE, &x, 1, RP_ATTRIBUTES(combiner, mask)) : rp_present(x);
}

static rp_tensor *count_of(rp_tensor *x, unsigned mask) {
    return rp_dim_value(rp_capture_of(x), x->dtype,
                        rp_shape_count(rp_capture_of(x), x->shape, mask));
}

rp_tensor *rp_mean_kept(rp_tensor *x, unsigned mask) {
    RP_OPERANDS(x);
    rp_tensor *wide = rp_widen(x);
    rp_tensor *sum = rp_reduce_kept(wide, RP_OP_ADD, mask);
    return rp_cast(rp_div(sum, count_of(wide, mask)), x->dtype);
}

static rp_tensor *finish(rp_tensor *reduced, unsigned mask, bool keep) {
    return keep ? reduced : rp_drop_axes(reduced, mask);
}

/* The dtype that sums and products have. */
static rp_tensor *promoted(rp_tensor *x) {
    return rp_dtype_is_float(x->dtype) || x->dtype == RP_U64 ? x : rp_cast(x, RP_I64);
}

/* max and min take numbers. */
static rp_tensor *ordered(rp_tensor *x) {
    return x->dtype == RP_BOOL ? rp_cast(x, RP_U8) : x;
}

rp_tensor *rp_sum(rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_CHECK(axes, x, axes, &mask);
    return finish(rp_reduce_kept(promoted(x), RP_OP_ADD, mask), mask, keep);
}

rp_tensor *rp_prod(rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_CHECK(axes, x, axes, &mask);
    return finish(rp_reduce_kept(promoted(x), RP_OP_MUL, mask), mask, keep);
}

rp_tensor *rp_mean(rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_FLOATS(x);
    RP_CHECK(axes, x, axes, &mask);
    return finish(rp_mean_kept(x, mask), mask, keep);
}

/* In two passes, as the mean of squares less the squared mean would cancel. */
rp_tensor *rp_var(rp_tensor *x, rp_axes axes, double correction, bool keep) {
    unsigned mask = 0;
    RP_FLOATS(x);
    RP_CHECK(axes, x, axes, &mask);
    rp_tensor *wide = rp_widen(x);
    rp_tensor *centred = rp_sub(wide, rp_mean_kept(wide, mask));
    rp_tensor *squares = rp_reduce_kept(rp_square(centred), RP_OP_ADD, mask);
    rp_tensor *freedom = rp_relu(rp_plus(count_of(wide, mask), -correction));
    return finish(rp_cast(rp_div(squares, freedom), x->dtype), mask, keep);
}

rp_tensor *rp_std(rp_tensor *x, rp_axes axes, double correction, bool keep) {
    RP_FLOATS(x);
    rp_tensor *variance = rp_var(rp_widen(x), axes, correction, keep);
    /* Where all elements are equal the gradient is 0, not the square root's infinity. */
    return rp_cast(rp_sqrt(rp_zero_where(rp_is_zero(variance), variance)), x->dtype);
}

rp_tensor *rp_logsumexp(rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_FLOATS(x);
    RP_CHECK(axes, x, axes, &mask);
    rp_tensor *wide = rp_widen(x);
    rp_tensor *shift = rp_literal_like(wide, 0);
    if (rp_shape_count(rp_capture_of(x), x->shape, mask) != 0) {
        rp_tensor *maximum = rp_detach(rp_reduce_kept(wide, RP_OP_MAX, mask));
        shift = rp_zero_where(rp_isinf(maximum), maximum);
    }
    rp_tensor *sum = rp_reduce_kept(rp_exp(rp_sub(wide, shift)), RP_OP_ADD, mask);
    return finish(rp_cast(rp_add(rp_log(sum), shift), x->dtype), mask, keep);
}

static rp_tensor *extreme(const char *function, rp_op op, rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_RETURN_FAILED(rp_check_axes(function, x, axes, &mask));
    return finish(rp_cast(rp_reduce_kept(ordered(x), op, mask), x->dtype), mask, keep);
}

rp_tensor *rp_amax(rp_tensor *x, rp_axes axes, bool keep) {
    return extreme(__func__, RP_OP_MAX, x, axes, keep);
}

rp_tensor *rp_amin(rp_tensor *x, rp_axes axes, bool keep) {
    return extreme(__func__, RP_OP_MIN, x, axes, keep);
}

rp_tensor *rp_is_winner(rp_tensor *x, rp_tensor *best) {
    rp_tensor *equal = rp_eq(x, best);
    return rp_dtype_is_float(x->dtype) ? rp_logical_or(equal, rp_isnan(x)) : equal;
}

rp_tensor *rp_first_winner(rp_tensor *x, rp_tensor *best, unsigned mask, rp_dtype dtype) {
    RP_OPERANDS(x, best);
    rp_tensor *wins = rp_is_winner(x, best);
    rp_tensor *positions = rp_positions(rp_capture_of(x), dtype, x->shape, mask);
    rp_tensor *none =
        rp_dim_value(rp_capture_of(x), dtype, rp_shape_count(rp_capture_of(x), x->shape, mask));
    return rp_reduce_kept(rp_where(wins, positions, none), RP_OP_MIN, mask);
}

static rp_tensor *position_of(const char *function, rp_op op, rp_tensor *x, rp_axes axes,
                              bool keep) {
    unsigned mask = 0;
    RP_RETURN_FAILED(rp_check_axes(function, x, axes, &mask));
    x = ordered(x);
    return finish(rp_first_winner(x, rp_reduce_kept(x, op, mask), mask, RP_I64), mask, keep);
}

rp_tensor *rp_argmax(rp_tensor *x, rp_axes axes, bool keep) {
    return position_of(__func__, RP_OP_MAX, x, axes, keep);
}

rp_tensor *rp_argmin(rp_tensor *x, rp_axes axes, bool keep) {
    return position_of(__func__, RP_OP_MIN, x, axes, keep);
}

rp_tensor *rp_any(rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_CHECK(axes, x, axes, &mask);
    return finish(rp_reduce_kept(rp_cast(x, RP_BOOL), RP_OP_OR, mask), mask, keep);
}

rp_tensor *rp_all(rp_tensor *x, rp_axes axes, bool keep) {
    unsigned mask = 0;
    RP_CHECK(axes, x, axes, &mask);
    return finish(rp_reduce_kept(rp_cast(x, RP_BOOL), RP_OP_AND, mask), mask, keep);
}

static rp_tensor *scan(rp_tensor *x, rp_op combiner, int axis) {
    return rp_record(RP_OP_SCAN, &x, 1, RP_ATTRIBUTES(combiner, axis));
}

rp_tensor *rp_cumsum(rp_tensor *x, int axis) {
    RP_CHECK(axis, x, &axis);
    return scan(promoted(x), RP_OP_ADD, axis);
}

rp_tensor *rp_cumprod(rp_tensor *x, int axis) {
    RP_CHECK(axis, x, &axis);
    return scan(promoted(x), RP_OP_MUL, axis);
}

rp_tensor *rp_cummax(rp_tensor *x, int axis) {
    RP_CHECK(axis, x, &axis);
    return rp_cast(scan(ordered(x), RP_OP_MAX, axis), x->dtype);
}

rp_tensor *rp_cummin(rp_tensor *x, int axis) {
    RP_CHECK(axis, x, &axis);
    return rp_cast(scan(ordered(x), RP_OP_MIN, axis), x->dtype);
}
