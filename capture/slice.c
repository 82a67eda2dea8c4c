/* Taking tensors apart along an axis, and putting them together. */
#include "capture/compose.h"

#include <stdlib.h>

static bool is_negative(rp_dim dim) {
    return rp_dim_is_number(dim) && dim < 0;
}

static rp_dim from_front(rp_tensor *x, int axis, rp_dim start) {
    return is_negative(start) ? rp_dim_add(rp_capture_of(x), x->shape.extents[axis], start) : start;
}

static rp_shape with_extent(rp_shape shape, int axis, rp_dim extent) {
    shape.extents[axis] = extent;
    return shape;
}

static rp_tensor *overwrite(rp_tensor *base, int axis, rp_dim start, int64_t step,
                            rp_tensor *patch) {
    return rp_record(RP_OP_OVERWRITE, RP_TENSORS(base, patch), RP_ATTRIBUTES(axis, step, start));
}

/* A start that is a slot must not be left out for being 0. */
static rp_tensor *slice(rp_tensor *x, int axis, rp_range range, int64_t step, bool varies) {
    RP_RETURN_FAILED(rp_check_axis("slice", x, &axis));
    rp_dim start = from_front(x, axis, range.start);
    if (start == 0 && step == 1 && range.length == x->shape.extents[axis] &&
        !(varies && x->device)) {
        return rp_present(x);
    }
    rp_tensor *part = rp_record(RP_OP_SLICE, &x, 1, RP_ATTRIBUTES(axis, step, start, range.length));
    return varies ? rp_varying(part) : part;
}

rp_tensor *rp_fixed_slice(rp_tensor *x, int axis, rp_range range, int64_t step) {
    return slice(x, axis, range, step, false);
}

rp_tensor *rp_slice(rp_tensor *x, int axis, rp_range range, int64_t step) {
    return slice(x, axis, range, step, true);
}

rp_tensor *rp_fixed_slice_assign(rp_tensor *x, int axis, rp_range range, int64_t step,
                                 rp_tensor *values) {
    RP_RETURN_FAILED(rp_check_operands("slice_assign", RP_TENSORS(x, values)));
    RP_RETURN_FAILED(rp_check_axis("slice_assign", x, &axis));
    rp_shape shape = with_extent(x->shape, axis, range.length);
    RP_RETURN_FAILED(rp_check_shape("slice_assign", rp_capture_of(x), shape, 0));
    return overwrite(x, axis, from_front(x, axis, range.start), step, rp_expand(values, shape));
}

rp_tensor *rp_slice_assign(rp_tensor *x, int axis, rp_range range, int64_t step,
                           rp_tensor *values) {
    return rp_varying(rp_fixed_slice_assign(x, axis, range, step, values));
}

rp_tensor *rp_fixed_narrow(rp_tensor *x, int axis, rp_dim start, rp_dim length) {
    return rp_fixed_slice(x, axis, RP_RANGE(start, length), 1);
}

rp_tensor *rp_narrow(rp_tensor *x, int axis, rp_dim start, rp_dim length) {
    return rp_slice(x, axis, RP_RANGE(start, length), 1);
}

rp_tensor *rp_fixed_select(rp_tensor *x, int axis, rp_dim index) {
    RP_CHECK(axis, x, &axis);
    return rp_drop_axes(rp_fixed_narrow(x, axis, index, 1), 1U << axis);
}

rp_tensor *rp_select(rp_tensor *x, int axis, rp_dim index) {
    RP_CHECK(axis, x, &axis);
    return rp_drop_axes(rp_narrow(x, axis, index, 1), 1U << axis);
}

rp_tensor *rp_pad(rp_tensor *x, int axis, rp_dim before, rp_dim after, double value) {
    RP_CHECK(axis, x, &axis);
    rp_capture *capture = rp_capture_of(x);
    int64_t cut_before = is_negative(before) ? -before : 0;
    int64_t cut_after = is_negative(after) ? -after : 0;
    before += cut_before;
    after += cut_after;
    rp_dim extent = rp_dim_add(capture, x->shape.extents[axis], rp_dim_add(capture, before, after));
    if (before != 0 || after != 0) {
        rp_tensor *filled = rp_full(capture, x->dtype, with_extent(x->shape, axis, extent), value);
        x = overwrite(filled, axis, before, 1, x);
    }
    rp_dim kept = rp_dim_sub(capture, rp_dim_sub(capture, extent, cut_before), cut_after);
    return rp_fixed_narrow(x, axis, cut_before, kept);
}

static void concat_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    int axis = *(const int *)call->saved;
    rp_dim start = 0;
    for (size_t i = 0; i < call->count; i++) {
        rp_shape shape = call->inputs[i]->shape;
        out_gradients[i] =
            rp_expand(rp_fixed_narrow(call->gradient, axis, start, shape.extents[axis]), shape);
        start = rp_dim_add(rp_capture_of(call->result), start, shape.extents[axis]);
    }
}

static bool can_join(const rp_tensor *a, const rp_tensor *b, int axis) {
    bool fits = a->dtype == b->dtype && a->shape.rank == b->shape.rank;
    for (int i = 0; fits && i < a->shape.rank; i++) {
        fits = i == axis || !rp_dims_clash(a->shape.extents[i], b->shape.extents[i]);
    }
    return fits;
}

rp_tensor *rp_concat(rp_tensor *const *parts, size_t count, int axis) {
    RP_CHECK(operands, parts, count);
    RP_CHECK(axis, parts[0], &axis);
    rp_capture *capture = rp_capture_of(parts[0]);
    rp_dim extent = 0;
    for (size_t i = 0; i < count; i++) {
        RP_EXPECT(capture, can_join(parts[0], parts[i], axis),
                  "cannot join %s and %s (part %zu) along axis %d", RP_TYPE_OF(parts[0]),
                  RP_TYPE_OF(parts[i]), i, axis);
        extent = rp_dim_add(capture, extent, parts[i]->shape.extents[axis]);
    }
    if (count == 1) {
        return rp_present(parts[0]);
    }
    rp_tensor *whole =
        rp_zeros(capture, parts[0]->dtype, with_extent(parts[0]->shape, axis, extent));
    rp_dim start = 0;
    for (size_t i = 0; i < count; i++) {
        whole = overwrite(whole, axis, start, 1, parts[i]);
        start = rp_dim_add(capture, start, parts[i]->shape.extents[axis]);
    }
    /* Through the overwrites, each part's gradient would pass the masks of all later parts. */
    return rp_pure_gradient(whole, parts, count, concat_gradient, &axis, sizeof axis);
}

rp_tensor *rp_stack(rp_tensor *const *parts, size_t count, int axis) {
    RP_CHECK(operands, parts, count);
    rp_tensor **layers = calloc(count, sizeof(rp_tensor *));
    if (!layers) {
        return rp_capture_fail(rp_capture_of(parts[0]), __func__, rp_out_of_memory());
    }
    for (size_t i = 0; i < count; i++) {
        layers[i] = rp_unsqueeze(parts[i], axis);
    }
    rp_tensor *whole = rp_concat(layers, count, axis);
    free(layers);
    return whole;
}

/* Without `lengths` the parts are equal. Gives `x`, or a failed tensor. */
static rp_tensor *divide(const char *function, rp_tensor *x, int axis, const rp_dim *lengths,
                         size_t count, rp_tensor **out_parts) {
    RP_RETURN_FAILED(rp_check_axis(function, x, &axis));
    rp_capture *capture = rp_capture_of(x);
    if (!out_parts || count == 0) {
        return rp_mistake(capture, function, "out_parts is NULL, or the count is 0");
    }
    rp_dim extent = x->shape.extents[axis];
    rp_dim equal = lengths ? 0 : rp_dim_exact_div(capture, extent, (rp_dim)count);
    rp_dim total = 0;
    for (size_t i = 0; i < count; i++) {
        total = rp_dim_add(capture, total, lengths ? lengths[i] : equal);
    }
    RP_RETURN_FAILED(rp_check_capture(function, capture));
    if (rp_dims_clash(total, extent) || (extent == 1 && total != 1)) {
        return rp_mistake(capture, function, "the %zu parts cover %s of axis %d of %s", count,
                          rp_dim_phrase(capture, total).text, axis, RP_TYPE_OF(x));
    }
    x = rp_expand(x, with_extent(x->shape, axis, total)); /* requires the two to be equal */
    rp_dim start = 0;
    for (size_t i = 0; i < count; i++) {
        rp_dim length = lengths ? lengths[i] : equal;
        out_parts[i] = rp_fixed_narrow(x, axis, start, length);
        start = rp_dim_add(capture, start, length);
    }
    RP_OPERANDS(x);
    return out_parts[0];
}

rp_tensor *rp_split(rp_tensor *x, int axis, const rp_dim *lengths, size_t count,
                    rp_tensor **out_parts) {
    if (!lengths && !rp_check_operands(__func__, &x, 1)) {
        x = rp_mistake(rp_capture_of(x), __func__, "lengths is NULL");
    }
    return rp_spread_failure(divide(__func__, x, axis, lengths, count, out_parts), out_parts,
                             count);
}

rp_tensor *rp_chunk(rp_tensor *x, int axis, size_t count, rp_tensor **out_parts) {
    return rp_spread_failure(divide(__func__, x, axis, NULL, count, out_parts), out_parts, count);
}
