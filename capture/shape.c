/* Views of whole tensors: reshaping, permuting, broadcasting, repeating. */
#include "capture/compose.h"

/* Replaces the one extent of -1, if there is one. */
static rp_tensor *infer_extent(rp_tensor *x, rp_shape *shape) {
    rp_capture *capture = rp_capture_of(x);
    int open = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (shape->extents[axis] == -1) {
            if (open >= 0) {
                return rp_mistake(capture, "reshape", "only one extent may be -1");
            }
            open = axis;
        }
    }
    if (open < 0) {
        return NULL;
    }
    rp_dim count = rp_numel(x);
    rp_dim known = rp_shape_count(capture, *shape, ~(1U << open));
    RP_RETURN_FAILED(rp_check_capture("reshape", capture));
    if (known == 0 || (rp_dim_is_number(count) && rp_dim_is_number(known) && count % known != 0)) {
        return rp_mistake(capture, "reshape", "no single extent for the -1 turns %s into %s",
                          RP_TYPE_OF(x), rp_shape_phrase(capture, x->dtype, *shape).text);
    }
    shape->extents[open] = rp_dim_exact_div(capture, count, known);
    return NULL;
}

rp_tensor *rp_reshape(rp_tensor *x, rp_shape shape) {
    RP_OPERANDS(x);
    RP_CHECK(shape, rp_capture_of(x), shape, -1);
    RP_RETURN_FAILED(infer_extent(x, &shape));
    if (rp_shapes_match(&x->shape, &shape)) {
        return rp_present(x);
    }
    return rp_record_with(RP_OP_RESHAPE, &x, 1, shape.extents, (size_t)shape.rank);
}

rp_tensor *rp_flatten(rp_tensor *x, int first, int last) {
    RP_OPERANDS(x);
    x = x->shape.rank == 0 ? rp_unsqueeze(x, 0) : x;
    RP_CHECK(axis, x, &first);
    RP_CHECK(axis, x, &last);
    RP_EXPECT(rp_capture_of(x), first <= last, "axis %d comes after axis %d", first, last);
    rp_dim merged = rp_shape_count(rp_capture_of(x), x->shape, rp_axes_between(first, last + 1));
    return rp_reshape(x, rp_shape_splice(x->shape, first, last + 1 - first, RP_SHAPE(merged)));
}

rp_tensor *rp_squeeze(rp_tensor *x, int axis) {
    RP_CHECK(axis, x, &axis);
    RP_EXPECT(rp_capture_of(x), x->shape.extents[axis] == 1,
              "axis %d of %s does not have the extent 1", axis, RP_TYPE_OF(x));
    return rp_drop_axes(x, 1U << axis);
}

rp_tensor *rp_unsqueeze(rp_tensor *x, int axis) {
    RP_OPERANDS(x);
    int rank = x->shape.rank + 1;
    RP_EXPECT(rp_capture_of(x), axis >= -rank && axis < rank, "cannot add an axis %d to %s", axis,
              RP_TYPE_OF(x));
    return rp_reshape(x, rp_shape_splice(x->shape, axis < 0 ? axis + rank : axis, 0, RP_SHAPE(1)));
}

rp_tensor *rp_drop_axes(rp_tensor *x, unsigned mask) {
    rp_shape shape = {0};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (!rp_has_bit(mask, axis)) {
            shape.extents[shape.rank++] = x->shape.extents[axis];
        }
    }
    return rp_reshape(x, shape);
}

static rp_shape ones_of_rank(int rank) {
    rp_shape shape = {.rank = rank};
    for (int axis = 0; axis < rank && axis < RP_MAX_RANK; axis++) {
        shape.extents[axis] = 1;
    }
    return shape;
}

rp_tensor *rp_along(rp_tensor *x, int axis, int rank) {
    return rp_reshape(x, rp_shape_splice(ones_of_rank(rank), axis, 1, x->shape));
}

/* Adds leading axes of extent 1. */
static rp_tensor *with_rank(rp_tensor *x, int rank) {
    int added = rank - x->shape.rank;
    if (added == 0) {
        return x;
    }
    rp_dim extents[RP_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        extents[axis] = axis < added ? 1 : x->shape.extents[axis - added];
    }
    return rp_record_with(RP_OP_RESHAPE, &x, 1, extents, (size_t)rank);
}

rp_tensor *rp_permute(rp_tensor *x, rp_axes order) {
    unsigned mask = 0;
    RP_CHECK(axes, x, order, &mask);
    RP_EXPECT(rp_capture_of(x), order.count == x->shape.rank,
              "the order must list the %d axes of %s", x->shape.rank, RP_TYPE_OF(x));
    int64_t axes[RP_MAX_RANK];
    bool moves = false;
    for (int i = 0; i < order.count; i++) {
        axes[i] = order.items[i] < 0 ? order.items[i] + order.count : order.items[i];
        moves |= axes[i] != i;
    }
    return moves ? rp_record_with(RP_OP_PERMUTE, &x, 1, axes, (size_t)order.count) : rp_present(x);
}

rp_tensor *rp_transpose(rp_tensor *x, int axis, int other_axis) {
    RP_CHECK(axis, x, &axis);
    RP_CHECK(axis, x, &other_axis);
    rp_axes order = rp_axes_in(rp_axes_between(0, x->shape.rank));
    order.items[axis] = other_axis;
    order.items[other_axis] = axis;
    return rp_permute(x, order);
}

rp_tensor *rp_stretch(rp_tensor *x, const rp_shape *shape) {
    x = with_rank(x, shape->rank);
    return rp_shapes_match(&x->shape, shape)
               ? x
               : rp_record_with(RP_OP_BROADCAST, &x, 1, shape->extents, (size_t)shape->rank);
}

rp_tensor *rp_expand(rp_tensor *x, rp_shape shape) {
    RP_OPERANDS(x);
    if (rp_shapes_match(&x->shape, &shape)) {
        return rp_present(x);
    }
    RP_CHECK(shape, rp_capture_of(x), shape, -1);
    int added = shape.rank - x->shape.rank;
    bool fits = added >= 0;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        rp_dim from = axis < added ? 1 : x->shape.extents[axis - added];
        rp_dim *to = &shape.extents[axis];
        *to = *to == -1 && axis >= added ? from : *to;
        fits = *to != -1 && (from == 1 || !rp_dims_clash(from, *to));
    }
    RP_EXPECT(rp_capture_of(x), fits, "cannot broadcast %s to %s", RP_TYPE_OF(x),
              rp_shape_phrase(rp_capture_of(x), x->dtype, shape).text);
    return rp_present(rp_stretch(x, &shape));
}

rp_tensor *rp_conform(const char *function, rp_tensor *x, const char *role, rp_dtype dtype,
                      rp_shape shape) {
    RP_RETURN_FAILED(rp_check_operands(function, &x, 1));
    bool fits = x->dtype == dtype && x->shape.rank == shape.rank;
    for (int axis = 0; fits && axis < shape.rank; axis++) {
        rp_dim has = x->shape.extents[axis];
        rp_dim wanted = shape.extents[axis];
        fits = !rp_dims_clash(has, wanted) && (has != 1 || wanted == 1);
    }
    if (!fits) {
        return rp_mistake(rp_capture_of(x), function, "%s must be %s, not %s", role,
                          rp_shape_phrase(rp_capture_of(x), dtype, shape).text, RP_TYPE_OF(x));
    }
    return rp_expand(x, shape);
}

rp_tensor *rp_flip(rp_tensor *x, rp_axes axes) {
    unsigned mask = 0;
    RP_CHECK(axes, x, axes, &mask);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        if (rp_has_bit(mask, axis)) {
            x = rp_fixed_slice(x, axis, RP_RANGE(-1, x->shape.extents[axis]), -1);
        }
    }
    return rp_present(x);
}

/* By way of three axes, so that it works at any rank. */
static rp_tensor *repeat_axis(rp_tensor *x, int axis, rp_dim count) {
    rp_capture *capture = rp_capture_of(x);
    rp_shape shape = x->shape;
    rp_dim outer = rp_shape_count(capture, shape, rp_axes_between(0, axis));
    rp_dim inner = rp_shape_count(capture, shape, rp_axes_between(axis, shape.rank));
    x = rp_expand(rp_reshape(x, RP_SHAPE(outer, 1, inner)), RP_SHAPE(outer, count, inner));
    shape.extents[axis] = rp_dim_mul(capture, shape.extents[axis], count);
    return rp_reshape(x, shape);
}

rp_tensor *rp_repeat(rp_tensor *x, rp_shape counts) {
    RP_OPERANDS(x);
    RP_CHECK(shape, rp_capture_of(x), counts, 0);
    RP_EXPECT(rp_capture_of(x), counts.rank >= x->shape.rank, "%s needs at least %d counts, not %d",
              RP_TYPE_OF(x), x->shape.rank, counts.rank);
    x = with_rank(x, counts.rank);
    for (int axis = 0; axis < x->shape.rank; axis++) {
        x = counts.extents[axis] == 1 ? x : repeat_axis(x, axis, counts.extents[axis]);
    }
    return rp_present(x);
}

rp_tensor *rp_unfold(rp_tensor *x, int axis, rp_dim size, int64_t step) {
    RP_CHECK(axis, x, &axis);
    return rp_record(RP_OP_WINDOW, &x, 1, RP_ATTRIBUTES(axis, step, 1, size));
}

static rp_tensor *triangle(rp_tensor *x, rp_dim diagonal,
                           rp_tensor *(*keeps)(rp_tensor *, rp_tensor *)) {
    RP_OPERANDS(x);
    rp_capture *capture = rp_capture_of(x);
    RP_EXPECT(capture, x->shape.rank >= 2, "needs two axes, and %s has fewer", RP_TYPE_OF(x));
    rp_shape matrix = rp_shape_part(x->shape, x->shape.rank - 2, x->shape.rank);
    rp_tensor *rows = rp_positions(capture, RP_I64, matrix, 1U << 0);
    rp_tensor *edge = rp_add(rows, rp_dim_value(capture, RP_I64, diagonal));
    return rp_keep_where(keeps(rp_positions(capture, RP_I64, matrix, 1U << 1), edge), x);
}

rp_tensor *rp_tril(rp_tensor *x, rp_dim diagonal) {
    return triangle(x, diagonal, rp_le);
}

rp_tensor *rp_triu(rp_tensor *x, rp_dim diagonal) {
    return triangle(x, diagonal, rp_ge);
}
