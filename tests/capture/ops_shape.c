/* The ops that rearrange elements, and those that index with a tensor. */
#include "tests/capture/op_case.h"

TestSuite(shape_ops, .timeout = 300);

/* The parts of a split, joined in another order and with the second doubled. */
static rp_tensor *rejoined(rp_tensor *x, int axis, const rp_dim *lengths) {
    rp_tensor *parts[3];
    if (lengths) {
        rp_split(x, axis, lengths, 3, parts);
    } else {
        rp_chunk(x, axis, 3, parts);
    }
    return rp_concat((rp_tensor *[]){parts[2], parts[0], rp_mul_scalar(parts[1], 2)}, 3, axis);
}

static rp_tensor *top_indices(rp_tensor *x, rp_dim k) {
    rp_tensor *indices = NULL;
    rp_topk(x, k, -1, true, &indices);
    return indices;
}

OP_CASE(shape_ops, a_patch_may_cover_a_product,
        rp_slice_assign(rp_matmul(a, a), 1, RP_RANGE(1, 2), -1, b), F32(RP_SHAPE(2, 2), 6, 5, 8, 7),
        {F32(RP_SHAPE(2, 2), 1, 2, 3, 4), F32(RP_SHAPE(2, 2), 5, 6, 7, 8)});
OP_CASE(shape_ops, reshape, rp_reshape(a, RP_SHAPE(3, -1)), F32(RP_SHAPE(3, 2), 1, 2, 3, 4, 5, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, flatten, rp_flatten(a, 0, -2), F32(RP_SHAPE(4, 1), 1, 2, 3, 4),
        {F32(RP_SHAPE(N(2), 2, 1), 1, 2, 3, 4)});
OP_CASE(shape_ops, squeeze, rp_squeeze(rp_unsqueeze(rp_unsqueeze(a, -1), 0), 0),
        F32(RP_SHAPE(2, 3, 1), 1, 2, 3, 4, 5, 6), {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, permute, rp_permute(a, RP_AXES(-1, 0, 1)),
        F32(RP_SHAPE(2, 2, 3), 0, 2, 4, 6, 8, 10, 1, 3, 5, 7, 9, 11),
        {F32(RP_SHAPE(N(2), 3, 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)});
OP_CASE(shape_ops, transpose, rp_transpose(a, 0, -1), F32(RP_SHAPE(3, 2), 1, 4, 2, 5, 3, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, expand, rp_expand(a, RP_SHAPE(2, -1, 2)),
        F32(RP_SHAPE(2, 2, 2), 1, 1, 2, 2, 1, 1, 2, 2), {F32(RP_SHAPE(N(2), 1), 1, 2)});
OP_CASE(shape_ops, flip, rp_flip(a, RP_ALL_AXES), F32(RP_SHAPE(2, 3), 6, 5, 4, 3, 2, 1),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, repeat, rp_repeat(a, RP_SHAPE(2, 1, 2)),
        F32(RP_SHAPE(2, 2, 4), 1, 2, 1, 2, 3, 4, 3, 4, 1, 2, 1, 2, 3, 4, 3, 4),
        {F32(RP_SHAPE(N(2), 2), 1, 2, 3, 4)});
OP_CASE(shape_ops, unfold, rp_unfold(a, 0, 3, 2),
        F32(RP_SHAPE(2, 2, 3), 0, 2, 4, 1, 3, 5, 4, 6, 8, 5, 7, 9),
        {F32(RP_SHAPE(N(6), 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11)});
OP_CASE(shape_ops, unfold_by_a_dim, rp_unfold(a, 0, rp_dim_sub(capture, n, 1), 1),
        F32(RP_SHAPE(2, 2, 2), 1, 3, 2, 4, 3, 5, 4, 6), {F32(RP_SHAPE(N(3), 2), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, slice, rp_slice(a, 0, RP_RANGE(1, rp_dim_div(capture, n, 2)), 2),
        F32(RP_SHAPE(2), 2, 4), {F32(RP_SHAPE(N(5)), 1, 2, 3, 4, 5)});
OP_CASE(shape_ops, slice_backwards, rp_slice(a, 0, RP_RANGE(-1, 3), -2), F32(RP_SHAPE(3), 5, 3, 1),
        {F32(RP_SHAPE(N(5)), 1, 2, 3, 4, 5)});
OP_CASE(shape_ops, slice_assign, rp_slice_assign(a, 0, RP_RANGE(-2, 2), -2, b),
        F32(RP_SHAPE(5), 1, 9, 3, 8, 5),
        {F32(RP_SHAPE(N(5)), 1, 2, 3, 4, 5), F32(RP_SHAPE(2), 8, 9)});
OP_CASE(shape_ops, slice_assign_broadcasts, rp_slice_assign(a, 1, RP_RANGE(1, 2), 1, b),
        F32(RP_SHAPE(2, 3), 1, 9, 9, 4, 9, 9),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), F32(RP_SHAPE(), 9)});
OP_CASE(shape_ops, narrow, rp_narrow(a, -1, 1, rp_dim_sub(capture, n, 1)),
        F32(RP_SHAPE(2, 2), 2, 3, 5, 6), {F32(RP_SHAPE(2, N(3)), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, select, rp_select(a, 0, -1), F32(RP_SHAPE(3), 4, 5, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, overlapping_slices, rp_mul(rp_narrow(a, 0, 0, 3), rp_narrow(a, 0, 2, 3)),
        F32(RP_SHAPE(3), 3, 8, 15), {F32(RP_SHAPE(N(5)), 1, 2, 3, 4, 5)});
OP_CASE(shape_ops, slices_of_two_axes, rp_mul(rp_narrow(a, 0, 0, 1), rp_narrow(a, 1, 1, 1)),
        F32(RP_SHAPE(2, 3), 2, 4, 6, 5, 10, 15), {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, pad, rp_pad(a, 0, 1, n, 7), F32(RP_SHAPE(5), 7, 1, 2, 7, 7),
        {F32(RP_SHAPE(N(2)), 1, 2)});
OP_CASE(shape_ops, pad_crops, rp_pad(a, 0, -2, 1, 0), F32(RP_SHAPE(4), 3, 4, 5, 0),
        {F32(RP_SHAPE(N(5)), 1, 2, 3, 4, 5)});
OP_CASE(shape_ops, concat, rp_concat((rp_tensor *[]){a, b, a}, 3, 0),
        F32(RP_SHAPE(5), 1, 2, 3, 1, 2), {F32(RP_SHAPE(N(2)), 1, 2), F32(RP_SHAPE(1), 3)});
OP_CASE(shape_ops, stack, rp_stack((rp_tensor *[]){a, b}, 2, -1), F32(RP_SHAPE(2, 2), 1, 3, 2, 4),
        {F32(RP_SHAPE(N(2)), 1, 2), F32(RP_SHAPE(N(2)), 3, 4)});
OP_CASE(shape_ops, split, rejoined(a, 0, (rp_dim[]){1, rp_dim_sub(capture, n, 3), 2}),
        F32(RP_SHAPE(5), 4, 5, 1, 4, 6), {F32(RP_SHAPE(N(5)), 1, 2, 3, 4, 5)});
OP_CASE(shape_ops, chunk, rejoined(a, -1, NULL), F32(RP_SHAPE(2, 3), 3, 1, 4, 6, 4, 10),
        {F32(RP_SHAPE(2, N(3)), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, tril, rp_tril(a, 0), F32(RP_SHAPE(2, 3), 1, 0, 0, 4, 5, 0),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, triu, rp_triu(a, 1), F32(RP_SHAPE(2, 3), 0, 2, 3, 0, 0, 6),
        {F32(RP_SHAPE(2, N(3)), 1, 2, 3, 4, 5, 6)});

OP_CASE(shape_ops, gather, rp_gather(a, 1, b), F32(RP_SHAPE(2, 2), 3, 3, 4, 5),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 2), 2, 2, 0, 1)});
OP_CASE(shape_ops, gather_from_a_corner, rp_gather(a, 0, b), F32(RP_SHAPE(1, 2), 4, 2),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), OF(RP_U8, RP_SHAPE(1, 2), 1, 0)});
OP_CASE(shape_ops, scatter_keeps_the_last_update, rp_scatter(a, 1, b, c),
        F32(RP_SHAPE(2, 3), -2, 2, 7, 4, -3, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 3), 2, 0, 2, 1, 1, 1),
         F32(RP_SHAPE(N(2), 3), 0.5, -2, 7, 1.5, 8, -3)});
OP_CASE(shape_ops, scatter_add, rp_scatter_add(a, -1, b, c),
        F32(RP_SHAPE(2, 3), -1, 2, 10.5, 4, 11.5, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 3), 2, 0, 2, 1, 1, 1),
         F32(RP_SHAPE(N(2), 3), 0.5, -2, 7, 1.5, 8, -3)});
OP_CASE(shape_ops, scatter_mul, rp_scatter_reduce(a, 1, b, c, RP_COMBINE_MUL),
        F32(RP_SHAPE(2, 3), -2, 2, 10.5, 4, -180, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 3), 2, 0, 2, 1, 1, 1),
         F32(RP_SHAPE(N(2), 3), 0.5, -2, 7, 1.5, 8, -3)},
        .first_order = true);
OP_CASE(shape_ops, scatter_max, rp_scatter_reduce(a, 1, b, c, RP_COMBINE_MAX),
        F32(RP_SHAPE(2, 3), 1, 2, 7, 4, 8, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 3), 2, 0, 2, 1, 1, 1),
         F32(RP_SHAPE(N(2), 3), 0.5, -2, 7, 1.5, 8, -3)});
OP_CASE(shape_ops, scatter_min, rp_scatter_reduce(a, 1, b, c, RP_COMBINE_MIN),
        F32(RP_SHAPE(2, 3), -2, 2, 0.5, 4, -3, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 3), 2, 0, 2, 1, 1, 1),
         F32(RP_SHAPE(N(2), 3), 0.5, -2, 7, 1.5, 8, -3)});
OP_CASE(shape_ops, scatter_mul_with_zeros, rp_scatter_reduce(a, 0, b, c, RP_COMBINE_MUL),
        F32(RP_SHAPE(3), 0, 0, 0),
        {F32(RP_SHAPE(3), 2, 3, 0), I64(RP_SHAPE(N(5)), 0, 0, 1, 1, 2),
         F32(RP_SHAPE(N(5)), 0, 5, 0, 0, 4)},
        .first_order = true);
OP_CASE(shape_ops, scatter_max_splits_the_slope_of_a_tie,
        slope(rp_scatter_reduce(a, 0, b, c, RP_COMBINE_MAX), c), F32(RP_SHAPE(4), 0.5, 0, 0.5, 0.5),
        {F32(RP_SHAPE(2), 2, 0), I64(RP_SHAPE(N(4)), 0, 0, 1, 1), F32(RP_SHAPE(N(4)), 2, 1, 3, 3)},
        .rough = true);
OP_CASE(shape_ops, scatter_into_a_corner, rp_scatter(a, 0, b, c),
        F32(RP_SHAPE(2, 3), 1, 9, 3, 9, 5, 6),
        {F32(RP_SHAPE(N(2), 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(1, 2), 1, 0), F32(RP_SHAPE(), 9)});
OP_CASE(shape_ops, index_select, rp_index_select(a, 1, b),
        F32(RP_SHAPE(2, 2, 2), 3, 1, 3, 2, 6, 4, 6, 5),
        {F32(RP_SHAPE(2, 3), 1, 2, 3, 4, 5, 6), I64(RP_SHAPE(N(2), 2), 2, 0, 2, 1)});
OP_CASE(shape_ops, index_reduce, rp_index_reduce(a, 0, b, c, RP_COMBINE_ADD),
        F32(RP_SHAPE(2, 2), 31, 42, 63, 84),
        {F32(RP_SHAPE(2, 2), 1, 2, 3, 4), I64(RP_SHAPE(N(3)), 1, 0, 1),
         F32(RP_SHAPE(N(3), 2), 10, 20, 30, 40, 50, 60)});
OP_CASE(shape_ops, gather_nd, rp_gather_nd(a, b), F32(RP_SHAPE(3, 2), 10, 11, 2, 3, 10, 11),
        {F32(RP_SHAPE(N(2), 3, 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11),
         I64(RP_SHAPE(3, 2), 1, 2, 0, 1, 1, 2)});
OP_CASE(shape_ops, scatter_nd, rp_scatter_nd(a, b, c, RP_COMBINE_ADD),
        F32(RP_SHAPE(2, 3, 2), 0, 1, 32, 43, 4, 5, 6, 7, 8, 9, 70, 91),
        {F32(RP_SHAPE(N(2), 3, 2), 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11),
         I64(RP_SHAPE(3, 2), 1, 2, 0, 1, 1, 2), F32(RP_SHAPE(3, 2), 10, 20, 30, 40, 50, 60)});
OP_CASE(shape_ops, embedding, rp_embedding(a, b), F32(RP_SHAPE(2, 2, 2), 5, 6, 1, 2, 5, 6, 3, 4),
        {OF(RP_I32, RP_SHAPE(N(2), 2), 2, 0, 2, 1), F32(RP_SHAPE(3, 2), 1, 2, 3, 4, 5, 6)});
OP_CASE(shape_ops, one_hot, rp_one_hot(a, 3, RP_I64), I64(RP_SHAPE(2, 3), 0, 0, 1, 1, 0, 0),
        {I64(RP_SHAPE(N(2)), 2, 0)});
OP_CASE(shape_ops, sort, rp_sort(a, -1, false, NULL), F32(RP_SHAPE(2, 3), -1, 3, 4, -5, 1.5, 9),
        {F32(RP_SHAPE(2, N(3)), 3, -1, 4, 1.5, -5, 9)});
OP_CASE(shape_ops, argsort_is_stable_and_puts_nan_last, rp_argsort(a, 0, false),
        I64(RP_SHAPE(5), 2, 0, 3, 4, 1), {F32(RP_SHAPE(N(5)), 2, NAN, 1, 2, INFINITY)});
OP_CASE(shape_ops, argsort_descending, rp_argsort(a, 0, true), I64(RP_SHAPE(5), 1, 4, 0, 3, 2),
        {F32(RP_SHAPE(N(5)), 2, NAN, 1, 2, INFINITY)});
OP_CASE(shape_ops, topk_smallest, rp_topk(a, 2, 1, false, NULL),
        F32(RP_SHAPE(2, 2), -1, 3, -5, 1.5), {F32(RP_SHAPE(2, N(3)), 3, -1, 4, 1.5, -5, 9)});
OP_CASE(shape_ops, topk_indices, top_indices(a, 2), I64(RP_SHAPE(2, 2), 2, 0, 2, 0),
        {F32(RP_SHAPE(2, N(3)), 3, -1, 4, 1.5, -5, 9)});
