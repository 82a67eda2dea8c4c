/* Pooling: a view that gives each window axes of its own, and a reduction over those. */
#include "capture/compose.h"

#include <math.h>

typedef struct windows {
    rp_tensor *elements;
    unsigned mask; /* the axes that run over a window */
} windows;

rp_tensor *rp_max_pool_backward(rp_tensor *gradient, rp_tensor *winners, rp_shape window) {
    RP_OPERANDS(gradient, winners);
    rp_tensor *positions = rp_positions(rp_capture_of(winners), winners->dtype, window, ~0U);
    return rp_keep_where(rp_eq(positions, winners), gradient);
}

typedef struct saved_winners {
    rp_tensor *winners;
    uint64_t mask;
} saved_winners;

static void max_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    const saved_winners *saved = call->saved;
    rp_shape window = call->inputs[0]->shape;
    for (int axis = 0; axis < window.rank; axis++) {
        window.extents[axis] = rp_has_bit(saved->mask, axis) ? window.extents[axis] : 1;
    }
    out_gradients[0] = rp_max_pool_backward(call->gradient, saved->winners, window);
}

/* The winners are found beside the maximum, so that only they, and not the whole input, have to be
 * kept for the backward pass. */
static rp_tensor *max_of(windows of) {
    rp_tensor *x = of.elements;
    RP_OPERANDS(x);
    rp_tensor *maximum = rp_reduce_kept(x, RP_OP_MAX, of.mask);
    rp_dim count = rp_shape_count(rp_capture_of(x), x->shape, of.mask);
    rp_dtype narrow = rp_dim_is_number(count) && count <= UINT8_MAX ? RP_U8 : RP_I64;
    saved_winners saved = {rp_first_winner(x, maximum, of.mask, narrow), of.mask};
    maximum = rp_pure_gradient(maximum, &x, 1, max_gradient, &saved, sizeof saved);
    return rp_drop_axes(maximum, of.mask);
}

static rp_tensor *sum_of(windows of) {
    return rp_drop_axes(rp_reduce_kept(of.elements, RP_OP_ADD, of.mask), of.mask);
}

typedef struct pooling {
    rp_shape window;
    rp_pool_options options; /* with the defaults filled in; a stride of 0 is still the window */
    rp_shape counts;         /* of windows, along each pooled axis */
    bool tiles;              /* the windows neither overlap nor leave gaps */
} pooling;

static rp_dim stride_of(const pooling *pool, int i) {
    return pool->options.stride[i] ? pool->options.stride[i] : pool->window.extents[i];
}

/* How far the last window may stick out beyond the padding. */
static rp_dim overhang_of(rp_capture *capture, const pooling *pool, int i) {
    return pool->options.ceil_mode ? rp_dim_sub(capture, stride_of(pool, i), 1) : 0;
}

static rp_dim count_windows(rp_capture *capture, const pooling *pool, int i, rp_dim extent) {
    rp_dim stride = stride_of(pool, i);
    int64_t padding = pool->options.padding[i];
    rp_dim reach = rp_dim_mul(capture, rp_dim_sub(capture, pool->window.extents[i], 1),
                              pool->options.dilation[i]);
    rp_dim last = rp_dim_sub(capture, rp_dim_add(capture, extent, 2 * padding - 1), reach);
    if (pool->options.ceil_mode) { /* but no window starts in the padding at the end */
        last = rp_dim_min(capture, rp_dim_add(capture, last, overhang_of(capture, pool, i)),
                          rp_dim_add(capture, extent, padding - 1));
    }
    return rp_dim_div(capture, rp_dim_add(capture, last, stride), stride);
}

static rp_tensor *plan_axes(const char *function, rp_tensor *x, pooling *pool) {
    rp_capture *capture = rp_capture_of(x);
    bool numbers = true;
    for (int i = 0; i < pool->window.rank; i++) {
        rp_dim size = pool->window.extents[i];
        rp_dim count = count_windows(capture, pool, i, rp_size(x, i - pool->window.rank));
        if (rp_dim_is_number(size) && pool->options.padding[i] > size / 2) {
            return rp_mistake(capture, function,
                              "a padding of %lld is over half the window of %lld",
                              (long long)pool->options.padding[i], (long long)size);
        }
        if (rp_dim_is_number(count) && count < 1) {
            return rp_mistake(capture, function, "a window of %s does not fit axis %d of %s",
                              rp_dim_phrase(capture, size).text, i - pool->window.rank,
                              RP_TYPE_OF(x));
        }
        pool->counts.extents[i] = count;
        pool->tiles &= stride_of(pool, i) == size && pool->options.dilation[i] == 1;
        numbers &= rp_dim_is_number(stride_of(pool, i));
    }
    return pool->tiles || numbers
               ? NULL
               : rp_mistake(capture, function, "a window that is a dim needs a stride here");
}

static rp_tensor *plan_pooling(const char *function, rp_tensor *x, rp_shape window,
                               const rp_pool_options *given, pooling *out_pool) {
    RP_RETURN_FAILED(rp_check_floats(function, &x, 1));
    RP_RETURN_FAILED(rp_check_space(function, x, window));
    rp_capture *capture = rp_capture_of(x);
    *out_pool = (pooling){window, .counts.rank = window.rank, .tiles = true};
    rp_pool_options *options = &out_pool->options;
    int rank = window.rank;
    RP_RETURN_FAILED(rp_check_options(function, capture, given, options, sizeof *options));
    RP_RETURN_FAILED(rp_check_spacing(function, capture, "stride", options->stride, rank, 0));
    RP_RETURN_FAILED(rp_check_spacing(function, capture, "padding", options->padding, rank, 0));
    RP_RETURN_FAILED(rp_check_spacing(function, capture, "dilation", options->dilation, rank, 1));
    return plan_axes(function, x, out_pool);
}

/* `padding` and `overhang` are the values that windows find beyond `x`. */
static windows windows_of(rp_tensor *x, const pooling *pool, double padding, double overhang) {
    rp_capture *capture = rp_capture_of(x);
    int count = pool->window.rank;
    if (x->shape.rank + count > RP_MAX_RANK) {
        x = rp_flatten(x, 0, -count - 1);
    }
    int first = (int)rp_max_i64(x->shape.rank - count, 0);
    /* All padding comes first, so that a corner beyond it on any axis counts as overhang. */
    for (int i = 0; i < count; i++) {
        x = rp_pad(x, first + i, pool->options.padding[i], pool->options.padding[i], padding);
    }
    unsigned mask = 0;
    for (int i = 0; i < count; i++) {
        int axis = first + (pool->tiles ? 2 * i : i);
        rp_dim size = pool->window.extents[i];
        rp_dim places = pool->counts.extents[i];
        x = rp_pad(x, axis, 0, overhang_of(capture, pool, i), overhang);
        if (pool->tiles) {
            x = rp_fixed_narrow(x, axis, 0, rp_dim_mul(capture, places, size));
            x = rp_reshape(x, rp_shape_splice(x->shape, axis, 1, RP_SHAPE(places, size)));
        } else {
            x = rp_record(RP_OP_WINDOW, &x, 1,
                          RP_ATTRIBUTES(axis, stride_of(pool, i), pool->options.dilation[i], size));
            x = rp_fixed_narrow(x, axis, 0, places);
        }
        mask |= 1U << (pool->tiles ? axis + 1 : first + count + i);
    }
    return (windows){x, mask};
}

static rp_shape with_space(const rp_tensor *x, rp_shape space) {
    return rp_shape_splice(x->shape, x->shape.rank - space.rank, space.rank, space);
}

rp_tensor *rp_max_pool(rp_tensor *x, rp_shape window, const rp_pool_options *options) {
    pooling pool = {0};
    RP_RETURN_FAILED(plan_pooling(__func__, x, window, options, &pool));
    rp_tensor *maxima = max_of(windows_of(x, &pool, -INFINITY, -INFINITY));
    return rp_reshape(maxima, with_space(x, pool.counts));
}

/* How many elements each average is over. */
static rp_tensor *divisors_of(rp_tensor *x, const pooling *pool) {
    rp_capture *capture = rp_capture_of(x);
    if (!pool->options.ceil_mode && !pool->options.exclude_padding) {
        return rp_dim_value(capture, x->dtype, rp_shape_count(capture, pool->window, ~0U));
    }
    rp_shape space = rp_shape_part(x->shape, x->shape.rank - pool->window.rank, x->shape.rank);
    rp_tensor *ones = rp_ones(capture, x->dtype, space);
    return sum_of(windows_of(ones, pool, pool->options.exclude_padding ? 0 : 1, 0));
}

rp_tensor *rp_avg_pool(rp_tensor *x, rp_shape window, const rp_pool_options *options) {
    pooling pool = {0};
    RP_RETURN_FAILED(plan_pooling(__func__, x, window, options, &pool));
    rp_tensor *wide = rp_widen(x);
    rp_tensor *sums = sum_of(windows_of(wide, &pool, 0, 0));
    rp_tensor *means = rp_div(sums, divisors_of(wide, &pool));
    return rp_cast(rp_reshape(means, with_space(x, pool.counts)), x->dtype);
}

/* Window i of `count` covers floor(i n / count) up to ceil((i + 1) n / count). All are gathered at
 * the length of the longest, the shorter ones repeating their last element. */
static rp_tensor *adapt_axis(rp_tensor *x, int axis, rp_dim count, bool average) {
    rp_capture *capture = rp_capture_of(x);
    rp_dim extent = rp_size(x, axis);
    rp_tensor *numerator = rp_dim_value(capture, RP_I64, extent);
    rp_tensor *denominator = rp_dim_value(capture, RP_I64, count);
    rp_tensor *scaled = rp_mul(rp_unsqueeze(rp_arange(capture, RP_I64, 0, count, 1), 1), numerator);
    rp_tensor *first = rp_floor_divide(scaled, denominator);
    rp_tensor *last = rp_floor_divide(rp_plus(rp_add(scaled, numerator), -1), denominator);
    rp_dim longest = rp_dim_add(capture, rp_dim_div(capture, extent, count), 2);
    rp_tensor *wanted = rp_add(first, rp_arange(capture, RP_I64, 0, longest, 1));
    windows of = {rp_index_select(x, axis, rp_minimum(wanted, last)), 1U << (axis + 1)};
    if (!average) {
        return max_of(of);
    }
    int rank = x->shape.rank;
    of.elements = rp_keep_where(rp_along(rp_le(wanted, last), axis, rank), of.elements);
    rp_tensor *lengths = rp_cast(rp_squeeze(rp_plus(rp_sub(last, first), 1), 1), x->dtype);
    rp_tensor *sums = sum_of(of);
    return rp_div(sums, rp_along(lengths, axis, rank));
}

/* Whether ordinary pooling, with `out_window`, does the job. */
static bool divides_evenly(rp_tensor *x, rp_shape size, rp_shape *out_window) {
    *out_window = size;
    for (int i = 0; i < size.rank; i++) {
        rp_dim extent = rp_size(x, i - size.rank);
        rp_dim count = size.extents[i];
        bool numbers = rp_dim_is_number(extent) && rp_dim_is_number(count);
        if (count != 1 && !(numbers && extent % count == 0)) {
            return false;
        }
        out_window->extents[i] = numbers ? extent / count : extent;
    }
    return true;
}

static rp_tensor *adapt(const char *function, rp_tensor *x, rp_shape size, bool average) {
    RP_RETURN_FAILED(rp_check_floats(function, &x, 1));
    RP_RETURN_FAILED(rp_check_space(function, x, size));
    int first = x->shape.rank - size.rank;
    RP_RETURN_FAILED(rp_check_space(function, x, rp_shape_part(x->shape, first, x->shape.rank)));
    rp_shape window;
    if (divides_evenly(x, size, &window)) {
        return rp_reshape((average ? rp_avg_pool : rp_max_pool)(x, window, NULL),
                          with_space(x, size));
    }
    /* The last axis first, so that the first of equal maxima in row-major order wins. */
    rp_tensor *y = average ? rp_widen(x) : x;
    for (int i = size.rank - 1; i >= 0; i--) {
        y = adapt_axis(y, first + i, size.extents[i], average);
    }
    return rp_cast(y, x->dtype);
}

rp_tensor *rp_adaptive_max_pool(rp_tensor *x, rp_shape size) {
    return adapt(__func__, x, size, false);
}

rp_tensor *rp_adaptive_avg_pool(rp_tensor *x, rp_shape size) {
    return adapt(__func__, x, size, true);
}
