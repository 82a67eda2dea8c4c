/* Resizing, one axis at a time. Source positions are computed in floats, as PyTorch computes them,
 * so that the same elements are picked where rounding decides. */
#include "capture/compose.h"

#include <math.h>

static rp_tensor *ratio(rp_capture *capture, rp_dtype dtype, rp_dim from, rp_dim to) {
    rp_tensor *numerator = rp_dim_value(capture, dtype, from);
    return rp_div(numerator, rp_dim_value(capture, dtype, to));
}

/* `indices`, or the last of the axis if that is less. */
static rp_tensor *inside(rp_tensor *x, int axis, rp_tensor *indices) {
    rp_dim last = rp_dim_sub(rp_capture_of(x), rp_size(x, axis), 1);
    return rp_minimum(indices, rp_dim_value(rp_capture_of(x), RP_I64, last));
}

static rp_tensor *nearest_axis(rp_tensor *x, int axis, rp_dim size) {
    rp_tensor *targets = rp_arange(rp_capture_of(x), RP_F32, 0, size, 1);
    rp_tensor *sources = rp_mul(targets, ratio(rp_capture_of(x), RP_F32, rp_size(x, axis), size));
    return rp_index_select(x, axis, inside(x, axis, rp_cast(sources, RP_I64)));
}

static rp_tensor *linear_sources(rp_tensor *x, int axis, rp_dim size, bool align_corners) {
    rp_capture *capture = rp_capture_of(x);
    rp_dim extent = rp_size(x, axis);
    rp_tensor *targets = rp_arange(capture, x->dtype, 0, size, 1);
    if (align_corners) {
        rp_dim gaps = rp_dim_max(capture, rp_dim_sub(capture, size, 1), 1);
        return rp_mul(targets, ratio(capture, x->dtype, rp_dim_sub(capture, extent, 1), gaps));
    }
    rp_tensor *centres = rp_plus(targets, 0.5);
    centres = rp_mul(centres, ratio(capture, x->dtype, extent, size));
    return rp_clamp_scalar(rp_plus(centres, -0.5), 0, INFINITY);
}

static rp_tensor *linear_axis(rp_tensor *x, int axis, rp_dim size, bool align_corners) {
    rp_tensor *sources = linear_sources(x, axis, size, align_corners);
    rp_tensor *before = inside(x, axis, rp_cast(sources, RP_I64));
    rp_tensor *after = inside(x, axis, rp_plus(before, 1));
    rp_tensor *share = rp_along(rp_sub(sources, rp_cast(before, x->dtype)), axis, x->shape.rank);
    rp_tensor *left = rp_index_select(x, axis, before);
    left = rp_mul(left, rp_one_minus(share));
    return rp_add(left, rp_mul(rp_index_select(x, axis, after), share));
}

static rp_tensor *check_resize(const char *function, rp_tensor *x, rp_shape size) {
    RP_RETURN_FAILED(rp_check_space(function, x, size));
    return rp_check_space(function, x,
                          rp_shape_part(x->shape, x->shape.rank - size.rank, x->shape.rank));
}

rp_tensor *rp_resize_nearest(rp_tensor *x, rp_shape size) {
    RP_RETURN_FAILED(check_resize(__func__, x, size));
    int first = x->shape.rank - size.rank;
    for (int i = size.rank - 1; i >= 0; i--) {
        if (rp_size(x, first + i) != size.extents[i]) {
            x = nearest_axis(x, first + i, size.extents[i]);
        }
    }
    return rp_present(x);
}

rp_tensor *rp_resize_linear(rp_tensor *x, rp_shape size, bool align_corners) {
    RP_FLOATS(x);
    RP_RETURN_FAILED(check_resize(__func__, x, size));
    int first = x->shape.rank - size.rank;
    rp_tensor *y = rp_widen(x);
    for (int i = size.rank - 1; i >= 0; i--) {
        if (rp_size(y, first + i) != size.extents[i]) {
            y = linear_axis(y, first + i, size.extents[i], align_corners);
        }
    }
    return rp_cast(y, x->dtype);
}
