#include "tests/engine/reference_support.h"

TestSuite(reference_ops, .timeout = 300);

static rp_array six(rp_dtype dtype) {
    return ARRAY(dtype, RP_SHAPE(2, 3), 1, 2, 3, 4, 5, 6);
}

Test(reference_ops, views_move_elements_of_every_size) {
    for (rp_dtype t = RP_U8; t < RP_DTYPE_END; t++) {
        CHECK_ARRAY(APPLY(RP_OP_RESHAPE, LIST(6), six(t)), ROW(t, 1, 2, 3, 4, 5, 6));
        CHECK_ARRAY(APPLY(RP_OP_PERMUTE, LIST(1, 0), six(t)),
                    ARRAY(t, RP_SHAPE(3, 2), 1, 4, 2, 5, 3, 6));
        CHECK_ARRAY(APPLY(RP_OP_BROADCAST, LIST(2, 2), ARRAY(t, RP_SHAPE(2, 1), 1, 2)),
                    ARRAY(t, RP_SHAPE(2, 2), 1, 1, 2, 2));
        CHECK_ARRAY(APPLY(RP_OP_SLICE, LIST(1, -2, 2, 2), six(t)),
                    ARRAY(t, RP_SHAPE(2, 2), 3, 1, 6, 4));
        CHECK_ARRAY(
            APPLY(RP_OP_OVERWRITE, LIST(1, -2, 2), six(t), ARRAY(t, RP_SHAPE(2, 2), 7, 8, 9, 10)),
            ARRAY(t, RP_SHAPE(2, 3), 8, 2, 7, 10, 5, 9));
        CHECK_ARRAY(APPLY(RP_OP_WINDOW, LIST(0, 2, 3, 2), ROW(t, 0, 1, 2, 3, 4, 5, 6)),
                    ARRAY(t, RP_SHAPE(2, 2), 0, 3, 2, 5));
    }
}

Test(reference_ops, a_permutation_names_the_operand_axis_of_each_result_axis) {
    rp_array x = ARRAY(RP_I32, RP_SHAPE(2, 2, 2), 0, 1, 2, 3, 4, 5, 6, 7);
    CHECK_ARRAY(APPLY(RP_OP_PERMUTE, LIST(2, 0, 1), x),
                ARRAY(RP_I32, RP_SHAPE(2, 2, 2), 0, 2, 4, 6, 1, 3, 5, 7));
}

Test(reference_ops, empty_arrays_cost_nothing_however_long_their_other_axes) {
    int64_t huge = INT64_C(1) << 44;
    rp_array x = ARRAY(RP_F32, RP_SHAPE(huge, 0), 0);
    CHECK_ARRAY(APPLY(RP_OP_SCAN, LIST(RP_OP_ADD, 1), x), x);
    CHECK_ARRAY(APPLY(RP_OP_MATMUL, LIST(), x, ARRAY(RP_F32, RP_SHAPE(0, 0), 0)), x);
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_ADD, 3), x), ARRAY(RP_F32, RP_SHAPE(1, 1), 0));
    CHECK_ARRAY(APPLY(RP_OP_SLICE, LIST(0, 1, 99, 0), ROW(RP_U8, 1)), ARRAY(RP_U8, RP_SHAPE(0), 0));
}

Test(reference_ops, reductions_keep_their_axes) {
    rp_array x = six(RP_I16);
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_ADD, 1), x), ARRAY(RP_I16, RP_SHAPE(1, 3), 5, 7, 9));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_MUL, 2), x), ARRAY(RP_I16, RP_SHAPE(2, 1), 6, 120));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_MIN, 3), x), ARRAY(RP_I16, RP_SHAPE(1, 1), 1));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_MAX, 1), ROW(RP_I8, -5, -3)), ROW(RP_I8, -3));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_AND, 1), ROW(RP_BOOL, 1, 1)), ROW(RP_BOOL, 1));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_OR, 1), ROW(RP_BOOL, 0, 0)), ROW(RP_BOOL, 0));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_ADD, 1), ROW(RP_U8, 200, 100)), ROW(RP_U8, 44));
}

Test(reference_ops, an_empty_reduction_gives_the_identity) {
    rp_array x = ARRAY(RP_F32, RP_SHAPE(2, 0), 0);
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_ADD, 2), x), ARRAY(RP_F32, RP_SHAPE(2, 1), 0));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_MUL, 2), x), ARRAY(RP_F32, RP_SHAPE(2, 1), 1));
}

Test(reference_ops, nan_at_any_place_wins_a_maximum) {
    rp_array x = ARRAY(RP_F32, RP_SHAPE(3, 3), NAN, 1, 2, 1, NAN, 2, 1, 2, NAN);
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_MAX, 2), x), ARRAY(RP_F32, RP_SHAPE(3, 1), NAN));
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_MIN, 2), x), ARRAY(RP_F32, RP_SHAPE(3, 1), NAN));
}

Test(reference_ops, sums_round_only_at_the_end) {
    rp_array ones = ARRAY(RP_F16, RP_SHAPE(4096), 1);
    CHECK_ARRAY(APPLY(RP_OP_REDUCE, LIST(RP_OP_ADD, 1), ones), ROW(RP_F16, 4096));
    CHECK_ARRAY(APPLY(RP_OP_SCAN, LIST(RP_OP_ADD, 0), ROW(RP_F16, 2048, 1, 1)),
                ROW(RP_F16, 2048, 2048, 2050));
    CHECK_ARRAY(APPLY(RP_OP_MATMUL, LIST(), ARRAY(RP_F32, RP_SHAPE(1, 3), 0x1p30, 1, -0x1p30),
                      ARRAY(RP_F32, RP_SHAPE(3, 1), 1)),
                ARRAY(RP_F32, RP_SHAPE(1, 1), 1));
}

Test(reference_ops, scans_run_along_their_axis) {
    CHECK_ARRAY(APPLY(RP_OP_SCAN, LIST(RP_OP_MUL, 0), six(RP_I32)),
                ARRAY(RP_I32, RP_SHAPE(2, 3), 1, 2, 3, 4, 10, 18));
    CHECK_ARRAY(APPLY(RP_OP_SCAN, LIST(RP_OP_ADD, 1), six(RP_F64)),
                ARRAY(RP_F64, RP_SHAPE(2, 3), 1, 3, 6, 4, 9, 15));
    CHECK_ARRAY(APPLY(RP_OP_SCAN, LIST(RP_OP_MAX, 0), ROW(RP_F32, 2, 1, NAN, 5)),
                ROW(RP_F32, 2, 2, NAN, NAN));
}

Test(reference_ops, argsort_is_stable_in_both_directions) {
    rp_array x = ROW(RP_F32, NAN, 0, INFINITY, -0.0, -1, NAN);
    CHECK_ARRAY(APPLY(RP_OP_ARGSORT, LIST(0, 0), x), ROW(RP_I64, 4, 1, 3, 2, 0, 5));
    CHECK_ARRAY(APPLY(RP_OP_ARGSORT, LIST(0, 1), x), ROW(RP_I64, 0, 5, 2, 1, 3, 4));
    CHECK_ARRAY(APPLY(RP_OP_ARGSORT, LIST(0, 0), ARRAY(RP_I8, RP_SHAPE(2, 2), 1, -4, -1, 4)),
                ARRAY(RP_I64, RP_SHAPE(2, 2), 1, 0, 0, 1));
}

Test(reference_ops, matmul_pairs_its_batches) {
    rp_array a = ARRAY(RP_I8, RP_SHAPE(2, 1, 2), 1, 2, -3, 100);
    rp_array b = ARRAY(RP_I8, RP_SHAPE(2, 2, 2), 1, 2, 3, 4, 1, 0, 1, 2);
    CHECK_ARRAY(APPLY(RP_OP_MATMUL, LIST(), a, b), ARRAY(RP_I8, RP_SHAPE(2, 1, 2), 7, 10, 97, -56));
    CHECK_ARRAY(APPLY(RP_OP_MATMUL, LIST(), six(RP_F32), ARRAY(RP_F32, RP_SHAPE(3, 1), 1, 10, 100)),
                ARRAY(RP_F32, RP_SHAPE(2, 1), 321, 654));
    CHECK_ARRAY(APPLY(RP_OP_MATMUL, LIST(), ARRAY(RP_F32, RP_SHAPE(2, 0), 0),
                      ARRAY(RP_F32, RP_SHAPE(0, 2), 0)),
                ARRAY(RP_F32, RP_SHAPE(2, 2), 0));
}

Test(reference_ops, gather_follows_its_axis) {
    CHECK_ARRAY(
        APPLY(RP_OP_GATHER, LIST(1), six(RP_F32), ARRAY(RP_I64, RP_SHAPE(2, 2), 2, 0, 1, 1)),
        ARRAY(RP_F32, RP_SHAPE(2, 2), 3, 1, 5, 5));
    CHECK_ARRAY(APPLY(RP_OP_GATHER, LIST(0), six(RP_U8), ARRAY(RP_I64, RP_SHAPE(1, 3), 1, 0, 1)),
                ARRAY(RP_U8, RP_SHAPE(1, 3), 4, 2, 6));
}

Test(reference_ops, scatter_applies_updates_in_order_and_rounds_each) {
    rp_array base = ROW(RP_F16, 2048, 7, 1);
    rp_array indices = ROW(RP_I64, 0, 2, 0, 2);
    rp_array updates = ROW(RP_F16, 1, 5, 1, 3);
    CHECK_ARRAY(APPLY(RP_OP_SCATTER, LIST(RP_OP_COPY, 0), base, indices, updates),
                ROW(RP_F16, 1, 7, 3));
    CHECK_ARRAY(APPLY(RP_OP_SCATTER, LIST(RP_OP_ADD, 0), base, indices, updates),
                ROW(RP_F16, 2048, 7, 9));
    CHECK_ARRAY(APPLY(RP_OP_SCATTER, LIST(RP_OP_MAX, 0), base, indices, updates),
                ROW(RP_F16, 2048, 7, 5));
}

Test(reference_ops, bad_indices_are_one_fault_with_the_greatest_as_unsigned) {
    rp_array x = ROW(RP_F32, 1, 2, 3);
    reference_run run = RUN_OP(RP_OP_GATHER, LIST(0), x, ROW(RP_I64, 3, -2, 1, -5, 900));
    cr_assert_eq(run.fault_count, 1);
    cr_assert_eq(run.faults[0].index, -2);
    CHECK_ARRAY(run.outputs[0], ROW(RP_F32, 0, 0, 2, 0, 0));

    run = RUN_OP(RP_OP_SCATTER, LIST(RP_OP_ADD, 0), x, ROW(RP_I64, 7, 0, 3), x);
    cr_assert_eq(run.fault_count, 1);
    cr_assert_eq(run.faults[0].index, 7);
    CHECK_ARRAY(run.outputs[0], ROW(RP_F32, 3, 2, 3));
}

Test(reference_ops, every_index_into_an_empty_axis_is_bad) {
    rp_array empty = ARRAY(RP_F32, RP_SHAPE(0), 0);
    rp_array zero = ROW(RP_I64, 0);
    cr_assert_eq(RUN_OP(RP_OP_GATHER, LIST(0), empty, zero).fault_count, 1);
    cr_assert_eq(
        RUN_OP(RP_OP_SCATTER, LIST(RP_OP_COPY, 0), empty, zero, ROW(RP_F32, 1)).fault_count, 1);
}

static rp_array wavy(rp_shape shape, double phase) {
    rp_array array = ARRAY(RP_F64, shape, 0);
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        rp_array_set(&array, i, sin(phase + 1.7 * (double)(i * i)));
    }
    return array;
}

static double inner_product(rp_array a, rp_array b) {
    cr_assert_eq(rp_array_count(&a), rp_array_count(&b));
    double sum = 0;
    for (int64_t i = 0; i < rp_array_count(&a); i++) {
        sum += rp_array_get(&a, i) * rp_array_get(&b, i);
    }
    return sum;
}

Test(reference_ops, convolution_strides_dilates_pads_and_groups) {
    /* The padded rows are 0 1 2 3 4 5 and 0 6 7 8 9 10. */
    rp_array x = ARRAY(RP_F32, RP_SHAPE(1, 2, 5), 1, 2, 3, 4, 5, 6, 7, 8, 9, 10);
    rp_array w = ARRAY(RP_F32, RP_SHAPE(2, 1, 2), 1, 10, 100, 1);
    CHECK_ARRAY(APPLY(RP_OP_CONVOLUTION, LIST(2, 2, 1, 1, 3, 1, 1, 1, 0, 0, 0, 0, 0), x, w),
                ARRAY(RP_F32, RP_SHAPE(1, 2, 2), 30, 52, 8, 710));

    rp_array image = ARRAY(RP_F32, RP_SHAPE(1, 1, 2, 3), 1, 2, 3, 4, 5, 6);
    rp_array filter = ARRAY(RP_F32, RP_SHAPE(1, 1, 2, 2), 1000, 100, 10, 1);
    CHECK_ARRAY(
        APPLY(RP_OP_CONVOLUTION, LIST(1, 1, 1, 1, 1, 1, 1, 0, 0, 0, 0, 1, 0), image, filter),
        ARRAY(RP_F32, RP_SHAPE(1, 1, 1, 3), 1245, 2356, 3060));
}

#define SETTINGS 2, 2, 1, 3, 1, 2, 1, 1, 0, 2, 0, 1, 1

Test(reference_ops, the_gradients_of_convolution_are_its_adjoints) {
    rp_array x = wavy(RP_SHAPE(2, 4, 5, 4, 3), 0);
    rp_array w = wavy(RP_SHAPE(6, 2, 3, 2, 2), 1);
    rp_array y = APPLY(RP_OP_CONVOLUTION, LIST(SETTINGS), x, w);
    rp_array dy = wavy(y.shape, 2);
    rp_array dx = APPLY(RP_OP_CONVOLUTION_DX, LIST(SETTINGS, 5, 4, 3), dy, w);
    rp_array dw = APPLY(RP_OP_CONVOLUTION_DW, LIST(SETTINGS, 3, 2, 2), x, dy);
    cr_assert_gt(fabs(inner_product(y, dy)), 0.1);
    cr_assert_float_eq(inner_product(dx, x), inner_product(y, dy), 1e-10);
    cr_assert_float_eq(inner_product(dw, w), inner_product(y, dy), 1e-10);
}

static int64_t scale_bits(double scale) {
    return (int64_t)rp_bits_from_double(RP_F64, scale);
}

Test(reference_ops, attention_weighs_values_by_softmax) {
    /* With k = 0, 1, 2 and a scale of ln 2, the weights are 1 : 2 : 4 before the masks. */
    rp_array q = ARRAY(RP_F16, RP_SHAPE(3, 1), 1);
    rp_array k = ARRAY(RP_F16, RP_SHAPE(3, 1), 0, 1, 2);
    rp_array v = ARRAY(RP_F16, RP_SHAPE(3, 1), 3, 9, 0);
    rp_array bias = ARRAY(RP_F16, RP_SHAPE(3, 3), -INFINITY, 0, 0, 0, 0, 0, 0, 0, 0);
    reference_run run = RUN_OP(RP_OP_ATTENTION, LIST(scale_bits(M_LN2), 0), q, k, v, bias);
    CHECK_ARRAY(run.outputs[0], ARRAY(RP_F16, RP_SHAPE(3, 1), 3));
    CHECK_ARRAY(run.outputs[1], ARRAY(RP_F32, RP_SHAPE(3, 1), log(6), log(7), log(7)));

    run = RUN_OP(RP_OP_ATTENTION, LIST(scale_bits(M_LN2), 1), q, k, v, bias);
    CHECK_ARRAY(run.outputs[0], ARRAY(RP_F16, RP_SHAPE(3, 1), 0, 7, 3));
    CHECK_ARRAY(run.outputs[1], ARRAY(RP_F32, RP_SHAPE(3, 1), -INFINITY, log(3), log(7)));
}

Test(reference_ops, attention_without_keys_gives_zeros) {
    reference_run run =
        RUN_OP(RP_OP_ATTENTION, LIST(scale_bits(1), 0), wavy(RP_SHAPE(2, 3), 0),
               wavy(RP_SHAPE(0, 3), 0), wavy(RP_SHAPE(0, 4), 0), wavy(RP_SHAPE(2, 0), 0));
    CHECK_ARRAY(run.outputs[0], ARRAY(RP_F64, RP_SHAPE(2, 4), 0));
    CHECK_ARRAY(run.outputs[1], ARRAY(RP_F64, RP_SHAPE(2, 1), -INFINITY));
}

static reference_run attend(const rp_array *x) {
    return RUN_OP(RP_OP_ATTENTION, LIST(scale_bits(0.7), 1), x[0], x[1], x[2], x[3]);
}

Test(reference_ops, the_gradient_of_attention_agrees_with_finite_differences) {
    rp_array x[4] = {wavy(RP_SHAPE(2, 3, 2), 0), wavy(RP_SHAPE(2, 4, 2), 1),
                     wavy(RP_SHAPE(2, 4, 3), 2), wavy(RP_SHAPE(2, 3, 4), 3)};
    rp_array_set(&x[3], 0, -INFINITY);
    rp_array dy = wavy(RP_SHAPE(2, 3, 3), 4);
    reference_run forward = attend(x);
    reference_run backward = RUN_OP(RP_OP_ATTENTION_GRADIENT, LIST(scale_bits(0.7), 1), x[0], x[1],
                                    x[2], x[3], forward.outputs[0], forward.outputs[1], dy);
    for (int k = 0; k < 4; k++) {
        rp_array slopes = ARRAY(RP_F64, x[k].shape, 0);
        for (int64_t i = 0; i < rp_array_count(&x[k]); i++) {
            double centre = rp_array_get(&x[k], i);
            rp_array_set(&x[k], i, centre + 1e-5);
            double above = inner_product(attend(x).outputs[0], dy);
            rp_array_set(&x[k], i, centre - 1e-5);
            double below = inner_product(attend(x).outputs[0], dy);
            rp_array_set(&x[k], i, centre);
            rp_array_set(&slopes, i, (above - below) / 2e-5);
        }
        CHECK_NEAR(backward.outputs[k], slopes, 1e-8);
    }
}
