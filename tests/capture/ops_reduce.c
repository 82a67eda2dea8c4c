/* Reductions, scans and matrix products. */
#include "tests/capture/op_case.h"

TestSuite(reduce_ops, .timeout = 300);

OP_CASE(reduce_ops, sum, rp_sum(a, RP_AXES(0, -1), false),
        F32(RP_SHAPE(3), -2.75, 0.1875, -0.03125), {VARIED(N(2), 3, 2)});
OP_CASE(reduce_ops, sum_of_no_axes, rp_sum(a, RP_AXES(), false),
        F32(RP_SHAPE(2), -1.57812, -0.421875), {VARIED(N(2))});
OP_CASE(reduce_ops, sum_of_bytes_is_wide, rp_sum(a, RP_ALL_AXES, true), I64(RP_SHAPE(1), 400),
        {OF(RP_U8, RP_SHAPE(N(2)), 200, 200)});
OP_CASE(reduce_ops, sum_of_bools_counts, rp_sum(a, RP_ALL_AXES, false), I64(RP_SHAPE(), 2),
        {OF(RP_BOOL, RP_SHAPE(N(3)), 1, 0, 1)});
OP_CASE(reduce_ops, prod, rp_prod(a, RP_AXES(0, 2), true),
        F32(RP_SHAPE(1, 3, 1), -0.128896, 0.809405, 0.0876376), {VARIED(N(2), 3, 2)});
OP_CASE(reduce_ops, prod_with_zeros, rp_prod(a, RP_AXES(1), false), F32(RP_SHAPE(2), 0, 0),
        {F32(RP_SHAPE(N(2), 3), 2, 0, 3, 0, 0, 5)});
OP_CASE(reduce_ops, mean, rp_mean(a, RP_AXES(1), true), F32(RP_SHAPE(2, 1), -0.421875, -0.109375),
        {VARIED(2, N(3))});
OP_CASE(reduce_ops, mean_of_nothing, rp_mean(a, RP_AXES(1), false), F32(RP_SHAPE(2), NAN, NAN),
        {VARIED(N(2), 0)}, .rough = true);
OP_CASE(reduce_ops, var, rp_var(a, RP_AXES(1), 1, false), F32(RP_SHAPE(2), 1.33691, 1.33691),
        {VARIED(2, N(3))});
OP_CASE(reduce_ops, var_far_from_zero, rp_var(a, RP_ALL_AXES, 0, false), F32(RP_SHAPE(), 0.666667),
        {F32(RP_SHAPE(N(3)), 99999, 100000, 100001)}, .rough = true);
OP_CASE(reduce_ops, std, rp_std(a, RP_ALL_AXES, 0, false), F32(RP_SHAPE(), 0.956917),
        {VARIED(2, N(3))});
OP_CASE(reduce_ops, std_of_equals_is_flat, slope(rp_std(a, RP_ALL_AXES, 1, false), a),
        F32(RP_SHAPE(2), 0, 0), {F32(RP_SHAPE(N(2)), 2, 2)}, .rough = true);
OP_CASE(reduce_ops, logsumexp, rp_logsumexp(a, RP_AXES(-1), false),
        F32(RP_SHAPE(2), 1.08057, 1.39307), {VARIED(2, N(3))});
OP_CASE(reduce_ops, logsumexp_at_the_edges, rp_logsumexp(a, RP_AXES(1), false),
        F32(RP_SHAPE(3), -INFINITY, INFINITY, 1000.69),
        {F32(RP_SHAPE(N(3), 2), -INFINITY, -INFINITY, INFINITY, 0, 1000, 1000)}, .rough = true);
OP_CASE(reduce_ops, logsumexp_of_nothing, rp_logsumexp(a, RP_AXES(1), false),
        F32(RP_SHAPE(2), -INFINITY, -INFINITY), {VARIED(N(2), 0)}, .rough = true);
OP_CASE(reduce_ops, amax, rp_amax(a, RP_AXES(0, 1), false), F32(RP_SHAPE(2), 1.35938, 1.04688),
        {VARIED(N(2), 3, 2)});
OP_CASE(reduce_ops, amin, rp_amin(a, RP_AXES(1), true), F32(RP_SHAPE(2, 1), -1.57812, -1.26562),
        {VARIED(2, N(3))});
OP_CASE(reduce_ops, amax_of_bools, rp_amax(a, RP_AXES(1), false), OF(RP_BOOL, RP_SHAPE(2), 0, 1),
        {OF(RP_BOOL, RP_SHAPE(N(2), 2), 0, 0, 0, 1)});
OP_CASE(reduce_ops, amax_splits_the_slope_of_a_tie, slope(rp_amax(a, RP_ALL_AXES, false), a),
        F32(RP_SHAPE(3), 0.5, 0, 0.5), {F32(RP_SHAPE(N(3)), 3, 1, 3)}, .rough = true);
OP_CASE(reduce_ops, argmax_takes_the_first, rp_argmax(a, RP_AXES(1), false), I64(RP_SHAPE(2), 1, 1),
        {F32(RP_SHAPE(2, N(3)), 1, 3, 3, 5, NAN, NAN)});
OP_CASE(reduce_ops, argmin, rp_argmin(a, RP_AXES(0), true), I64(RP_SHAPE(1, 2), 1, 2),
        {OF(RP_I32, RP_SHAPE(N(3), 2), 4, 1, 2, 1, 2, 0)});
OP_CASE(reduce_ops, argmax_of_all, rp_argmax(a, RP_ALL_AXES, false), I64(RP_SHAPE(), 8),
        {VARIED(N(2), 3, 2)});
OP_CASE(reduce_ops, any, rp_any(a, RP_AXES(1), false), OF(RP_BOOL, RP_SHAPE(2), 0, 1),
        {F32(RP_SHAPE(2, N(2)), 0, 0, 0, 2)});
OP_CASE(reduce_ops, all, rp_all(a, RP_AXES(1), false), OF(RP_BOOL, RP_SHAPE(2), 1, 0),
        {I64(RP_SHAPE(2, N(2)), 1, 3, 0, 2)});
OP_CASE(reduce_ops, all_of_nothing, rp_all(a, RP_AXES(1), false), OF(RP_BOOL, RP_SHAPE(2), 1, 1),
        {VARIED(N(2), 0)});

OP_CASE(reduce_ops, cumsum, rp_cumsum(a, -1),
        F32(RP_SHAPE(2, 3), -1.57812, -2, -1.26562, -1.26562, -1.375, -0.328125),
        {VARIED(2, N(3))});
OP_CASE(reduce_ops, cumsum_of_bytes_is_wide, rp_cumsum(a, 0), I64(RP_SHAPE(2), 200, 400),
        {OF(RP_U8, RP_SHAPE(N(2)), 200, 200)});
OP_CASE(reduce_ops, cumprod, rp_cumprod(a, 0),
        F32(RP_SHAPE(3, 2), -1.57812, -0.421875, -1.15894, 0.533936, 0.126759, 0.558964),
        {VARIED(N(3), 2)}, .first_order = true);
OP_CASE(reduce_ops, cumprod_with_zeros, rp_cumprod(a, 1),
        F32(RP_SHAPE(2, 5), 2, 0, 0, 0, 0, 0, 0, 0, 0, 0),
        {F32(RP_SHAPE(N(2), 5), 2, 0, 3, 0, 5, 0, 2, 3, 4, 5)}, .first_order = true);
OP_CASE(reduce_ops, cummax, rp_cummax(a, 1),
        F32(RP_SHAPE(2, 4), -1.57812, -0.421875, 0.734375, 0.734375, -0.109375, 1.04688, 1.04688,
            1.04688),
        {VARIED(2, N(4))});
OP_CASE(reduce_ops, cummin, rp_cummin(a, 0), F32(RP_SHAPE(4), 3, 1, 1, 0),
        {F32(RP_SHAPE(N(4)), 3, 1, 2, 0)});
OP_CASE(reduce_ops, cummax_gives_the_slope_to_the_latest, slope(rp_cummax(a, 0), a),
        F32(RP_SHAPE(5), 1, 2, 0, 2, 0), {F32(RP_SHAPE(N(5)), 1, 3, 2, 3, 0)}, .rough = true);

OP_CASE(reduce_ops, matmul, rp_matmul(a, b), F32(RP_SHAPE(2, 2), 1.66528, 1.53345, 1.6897, 1.65552),
        {VARIED(N(2), 3), VARIED(3, 2)});
OP_CASE(reduce_ops, matmul_over_a_dim, rp_matmul(a, b),
        F32(RP_SHAPE(2, 2), 1.66528, 1.53345, 1.6897, 1.65552), {VARIED(2, N(3)), VARIED(N(3), 2)});
OP_CASE(reduce_ops, matmul_of_a_batch_by_a_matrix, rp_matmul(a, b),
        F32(RP_SHAPE(2, 2, 2), 1.66528, 1.53345, 1.6897, 1.65552, 1.71411, 1.77759, 0.998779,
            -2.4895),
        {VARIED(2, N(2), 3), VARIED(3, 2)});
OP_CASE(reduce_ops, matmul_broadcasts_batches, rp_matmul(a, b),
        F32(RP_SHAPE(2, 2, 1, 2), 1.66528, 1.53345, 2.20581, -1.57544, 1.6897, 1.65552, 1.82983,
            -1.85376),
        {VARIED(N(2), 1, 1, 3), VARIED(2, 3, 2)});
OP_CASE(reduce_ops, matmul_of_a_matrix_by_a_batch, rp_matmul(a, b),
        F32(RP_SHAPE(2, 2, 1), 2.77271, 2.69946, 2.3772, 2.59692),
        {VARIED(2, 3), VARIED(N(2), 3, 1)});
OP_CASE(reduce_ops, matmul_of_vectors, rp_matmul(a, b), F32(RP_SHAPE(), 2.77271),
        {VARIED(N(3)), VARIED(N(3))});
OP_CASE(reduce_ops, matmul_of_a_vector_by_a_batch, rp_matmul(a, b),
        F32(RP_SHAPE(2, 2), 1.66528, 1.53345, 2.20581, -1.57544), {VARIED(3), VARIED(N(2), 3, 2)});
OP_CASE(reduce_ops, matmul_of_a_batch_by_a_vector, rp_matmul(a, b),
        F32(RP_SHAPE(2, 2), 2.77271, 2.69946, 2.62622, -0.849854), {VARIED(N(2), 2, 3), VARIED(3)});
OP_CASE(reduce_ops, matmul_over_nothing, rp_matmul(a, b), F32(RP_SHAPE(2, 2), 0, 0, 0, 0),
        {VARIED(N(2), 0), VARIED(0, 2)});
OP_CASE(reduce_ops, matmul_of_integers, rp_matmul(a, b),
        OF(RP_I32, RP_SHAPE(2, 2), 19, -10, -13, 50),
        {OF(RP_I32, RP_SHAPE(N(2), 2), 1, -2, 3, 4), OF(RP_I32, RP_SHAPE(2, 2), 5, 6, -7, 8)});
OP_CASE(reduce_ops, linear, rp_linear(a, b, c),
        F32(RP_SHAPE(2, 1, 2), 1.88208, 2.64282, 1.80884, 2.86255),
        {VARIED(N(2), 1, 3), VARIED(2, 3), VARIED(2)});
