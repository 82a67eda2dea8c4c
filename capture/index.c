/* Gathers, scatters and sorts. */
#include "capture/compose.h"

rp_tensor *rp_as_indices(const char *function, rp_tensor *indices) {
    RP_RETURN_FAILED(rp_check_operands(function, &indices, 1));
    if (!rp_dtype_in(indices->dtype, RP_CLASS_INTEGER)) {
        return rp_mistake(rp_capture_of(indices), function, "indices must be integers, not %s",
                          RP_TYPE_OF(indices));
    }
    return rp_cast(indices, RP_I64);
}

static rp_tensor *check_index_shape(const char *function, rp_tensor *x, int *axis,
                                    rp_tensor *indices) {
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(x, indices)));
    RP_RETURN_FAILED(rp_check_axis(function, x, axis));
    bool fits = indices->shape.rank == x->shape.rank;
    for (int i = 0; fits && i < x->shape.rank; i++) {
        rp_dim used = indices->shape.extents[i];
        fits =
            i == *axis || !rp_dims_clash(used, x->shape.extents[i]) || used < x->shape.extents[i];
    }
    return fits ? NULL
                : rp_mistake(rp_capture_of(x), function, "cannot index axis %d of %s with %s",
                             *axis, RP_TYPE_OF(x), RP_TYPE_OF(indices));
}

rp_tensor *rp_gather(rp_tensor *x, int axis, rp_tensor *indices) {
    RP_RETURN_FAILED(check_index_shape(__func__, x, &axis, indices));
    for (int i = 0; i < indices->shape.rank; i++) {
        x = i == axis ? x : rp_fixed_narrow(x, i, 0, indices->shape.extents[i]);
    }
    return rp_record(RP_OP_GATHER, RP_TENSORS(x, rp_as_indices(__func__, indices)),
                     RP_ATTRIBUTES(axis));
}

rp_tensor *rp_scatter_reduce(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates,
                             rp_combine combine) {
    static const rp_op combiners[] = {
        [RP_COMBINE_SET] = RP_OP_COPY, [RP_COMBINE_ADD] = RP_OP_ADD, [RP_COMBINE_MUL] = RP_OP_MUL,
        [RP_COMBINE_MAX] = RP_OP_MAX,  [RP_COMBINE_MIN] = RP_OP_MIN,
    };
    RP_OPERANDS(x, indices, updates);
    RP_RETURN_FAILED(check_index_shape("scatter", x, &axis, indices));
    RP_EXPECT(rp_capture_of(x), (size_t)combine < RP_COUNT_OF(combiners), "%d is not an rp_combine",
              (int)combine);

    /* Indices that are shorter on other axes work on a corner of `x`: corners[i + 1] is corners[i]
     * narrowed along axis i. */
    rp_shape shape = indices->shape;
    rp_tensor *corners[RP_MAX_RANK + 1] = {rp_present(x)};
    for (int i = 0; i < shape.rank; i++) {
        corners[i + 1] =
            i == axis ? corners[i] : rp_fixed_narrow(corners[i], i, 0, shape.extents[i]);
    }
    indices = rp_as_indices("scatter", indices);
    updates = rp_expand(updates, shape);
    x = rp_record(RP_OP_SCATTER, RP_TENSORS(corners[shape.rank], indices, updates),
                  RP_ATTRIBUTES(combiners[combine], axis));
    for (int i = shape.rank - 1; i >= 0; i--) {
        if (corners[i] != corners[i + 1]) {
            x = rp_fixed_slice_assign(corners[i], i, RP_RANGE(0, shape.extents[i]), 1, x);
        }
    }
    return x;
}

rp_tensor *rp_scatter(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates) {
    return rp_scatter_reduce(x, axis, indices, updates, RP_COMBINE_SET);
}

rp_tensor *rp_scatter_add(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates) {
    return rp_scatter_reduce(x, axis, indices, updates, RP_COMBINE_ADD);
}

/* The indices in one row along `axis`, repeated over the other axes of `x`. */
static rp_tensor *for_whole_slices(rp_tensor *x, int axis, rp_tensor *indices) {
    rp_tensor *row = rp_flatten(rp_as_indices("index_select", indices), 0, -1);
    return rp_expand(rp_along(row, axis, x->shape.rank),
                     rp_shape_splice(x->shape, axis, 1, row->shape));
}

rp_tensor *rp_index_select(rp_tensor *x, int axis, rp_tensor *indices) {
    RP_OPERANDS(x, indices);
    RP_CHECK(axis, x, &axis);
    rp_tensor *slices = rp_gather(x, axis, for_whole_slices(x, axis, indices));
    return rp_reshape(slices, rp_shape_splice(x->shape, axis, 1, indices->shape));
}

rp_tensor *rp_index_reduce(rp_tensor *x, int axis, rp_tensor *indices, rp_tensor *updates,
                           rp_combine combine) {
    RP_OPERANDS(x, indices, updates);
    RP_CHECK(axis, x, &axis);
    updates = rp_expand(updates, rp_shape_splice(x->shape, axis, 1, indices->shape));
    indices = for_whole_slices(x, axis, indices);
    return rp_scatter_reduce(x, axis, indices, rp_reshape(updates, indices->shape), combine);
}

/* The same indices, by way of a gather that fails the replay if one is not below `extent`. */
static rp_tensor *checked(rp_tensor *indices, rp_dim extent) {
    return rp_index_select(rp_arange(rp_capture_of(indices), RP_I64, 0, extent, 1), 0, indices);
}

/* Merges the axes of `*x` that the coordinates run along, and gives the positions in that axis. */
static rp_tensor *merge_coordinates(const char *function, rp_tensor **x, rp_tensor *coordinates) {
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(*x, coordinates)));
    rp_capture *capture = rp_capture_of(coordinates);
    rp_shape shape = (*x)->shape;
    rp_dim count = coordinates->shape.rank > 0 ? rp_size(coordinates, -1) : 0;
    if (count < 1 || count > shape.rank) {
        return rp_mistake(capture, function,
                          "the last axis of %s must hold 1 to %d coordinates in %s",
                          RP_TYPE_OF(coordinates), shape.rank, RP_TYPE_OF(*x));
    }
    rp_tensor *positions = checked(rp_fixed_select(coordinates, -1, 0), shape.extents[0]);
    for (int axis = 1; axis < count; axis++) {
        positions = rp_mul(positions, rp_dim_value(capture, RP_I64, shape.extents[axis]));
        positions =
            rp_add(positions, checked(rp_fixed_select(coordinates, -1, axis), shape.extents[axis]));
    }
    *x = rp_flatten(*x, 0, (int)count - 1);
    return positions;
}

rp_tensor *rp_gather_nd(rp_tensor *x, rp_tensor *indices) {
    RP_OPERANDS(x, indices);
    rp_tensor *positions = merge_coordinates(__func__, &x, indices);
    return rp_index_select(x, 0, positions);
}

rp_tensor *rp_scatter_nd(rp_tensor *x, rp_tensor *indices, rp_tensor *updates, rp_combine combine) {
    RP_OPERANDS(x, indices, updates);
    rp_shape shape = x->shape;
    rp_tensor *positions = merge_coordinates(__func__, &x, indices);
    return rp_reshape(rp_index_reduce(x, 0, positions, updates, combine), shape);
}

rp_tensor *rp_embedding(rp_tensor *indices, rp_tensor *table) {
    RP_OPERANDS(indices, table);
    RP_EXPECT(rp_capture_of(table), table->shape.rank == 2,
              "the table must have two axes, and is %s", RP_TYPE_OF(table));
    return rp_index_select(table, 0, indices);
}

rp_tensor *rp_one_hot(rp_tensor *indices, rp_dim classes, rp_dtype dtype) {
    RP_OPERANDS(indices);
    RP_CHECK(shape, rp_capture_of(indices), RP_SHAPE(classes), 0);
    rp_tensor *column = rp_unsqueeze(checked(indices, classes), -1);
    return rp_cast(rp_eq(column, rp_arange(rp_capture_of(indices), RP_I64, 0, classes, 1)), dtype);
}

rp_tensor *rp_argsort(rp_tensor *x, int axis, bool descending) {
    RP_CHECK(axis, x, &axis);
    return rp_record(RP_OP_ARGSORT, &x, 1, RP_ATTRIBUTES(axis, descending));
}

static rp_tensor *in_order(rp_tensor *x, int axis, rp_tensor *order, rp_tensor **out_indices) {
    if (out_indices) {
        *out_indices = order;
    }
    return order->value == RP_NONE ? order : rp_gather(x, axis, order);
}

rp_tensor *rp_sort(rp_tensor *x, int axis, bool descending, rp_tensor **out_indices) {
    return in_order(x, axis, rp_argsort(x, axis, descending), out_indices);
}

rp_tensor *rp_topk(rp_tensor *x, rp_dim k, int axis, bool largest, rp_tensor **out_indices) {
    return in_order(x, axis, rp_fixed_narrow(rp_argsort(x, axis, largest), axis, 0, k),
                    out_indices);
}
