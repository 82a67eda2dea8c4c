#include "base/arithmetic.h"
#include "tests/engine/reference_support.h"

TestSuite(reference_elementwise, .timeout = 300);

#define MAP(op, ...) APPLY(RP_OP_##op, LIST(), __VA_ARGS__)
#define CAST(dtype, x) APPLY(RP_OP_CAST, LIST(dtype), x)

static const rp_dtype signed_dtypes[] = {RP_I8, RP_I16, RP_I32, RP_I64};
static const rp_dtype float_dtypes[] = {RP_F16, RP_BF16, RP_F32, RP_F64};

Test(reference_elementwise, division_has_the_stated_signs) {
    for (size_t i = 0; i < RP_COUNT_OF(signed_dtypes); i++) {
        rp_dtype t = signed_dtypes[i];
        rp_array a = ROW(t, -7, 7, -7, 7, -6);
        rp_array b = ROW(t, 2, 2, -2, -2, 2);
        CHECK_ARRAY(MAP(FLOOR_DIV, a, b), ROW(t, -4, 3, 3, -4, -3));
        CHECK_ARRAY(MAP(FLOOR_MOD, a, b), ROW(t, 1, 1, -1, -1, 0));
        CHECK_ARRAY(MAP(TRUNC_DIV, a, b), ROW(t, -3, 3, 3, -3, -3));
        CHECK_ARRAY(MAP(TRUNC_MOD, a, b), ROW(t, -1, 1, -1, 1, 0));
    }
    CHECK_ARRAY(MAP(FLOOR_DIV, BITS(RP_U64, -1), ROW(RP_U64, 2)), BITS(RP_U64, INT64_MAX));
    CHECK_ARRAY(MAP(TRUNC_MOD, ROW(RP_F32, -7.5, 1), ROW(RP_F32, 2, 0)), ROW(RP_F32, -1.5, NAN));
}

Test(reference_elementwise, integers_wrap) {
    for (size_t i = 0; i < RP_COUNT_OF(signed_dtypes); i++) {
        rp_dtype t = signed_dtypes[i];
        rp_array least = ROW(t, -INFINITY);
        CHECK_ARRAY(MAP(TRUNC_DIV, least, ROW(t, -1)), least);
        CHECK_ARRAY(MAP(FLOOR_DIV, least, ROW(t, -1)), least);
        CHECK_ARRAY(MAP(FLOOR_MOD, least, ROW(t, -1)), ROW(t, 0));
        CHECK_ARRAY(MAP(ADD, ROW(t, INFINITY), ROW(t, 1)), least);
        CHECK_ARRAY(MAP(NEG, least), least);
        CHECK_ARRAY(MAP(ABS, least), least);
    }
    CHECK_ARRAY(MAP(SUB, ROW(RP_U8, 1), ROW(RP_U8, 2)), ROW(RP_U8, 255));
    CHECK_ARRAY(MAP(MUL, ROW(RP_U16, 300), ROW(RP_U16, 300)), ROW(RP_U16, 90000 - 65536));
    CHECK_ARRAY(MAP(ABS, BITS(RP_U64, -1)), BITS(RP_U64, -1));
}

Test(reference_elementwise, a_zero_divisor_is_one_fault_and_gives_zero) {
    for (rp_op op = RP_OP_TRUNC_DIV; op <= RP_OP_FLOOR_MOD; op++) {
        reference_run run = RUN_OP(op, LIST(), ROW(RP_I32, 5, 8, 5), ROW(RP_I32, 0, 3, 0));
        cr_assert_eq(run.fault_count, 1);
        cr_assert_eq(run.faults[0].node, 2);
        CHECK_ARRAY(run.outputs[0], ROW(RP_I32, 0, 2, 0));
    }
}

Test(reference_elementwise, integer_powers) {
    CHECK_ARRAY(
        MAP(POW, ROW(RP_I8, 0, 3, 3, 2, 1, -1, -1, 0), ROW(RP_I8, 0, 4, 5, -1, -3, -3, -128, -1)),
        ROW(RP_I8, 1, 81, 243 - 256, 0, 1, -1, 1, 0));
    CHECK_ARRAY(MAP(POW, ROW(RP_U8, 255, 2), ROW(RP_U8, 255, 200)), ROW(RP_U8, 255, 0));
}

Test(reference_elementwise, long_shifts_move_every_bit_out) {
    rp_array counts = ROW(RP_I8, 1, 7, 8, 64, -1);
    CHECK_ARRAY(MAP(SHIFT_LEFT, ARRAY(RP_I8, RP_SHAPE(5), 3), counts),
                ROW(RP_I8, 6, -128, 0, 0, 0));
    CHECK_ARRAY(MAP(SHIFT_RIGHT, ARRAY(RP_I8, RP_SHAPE(5), -5), counts),
                ROW(RP_I8, -3, -1, -1, -1, -1));
    CHECK_ARRAY(MAP(SHIFT_RIGHT, BITS(RP_U64, -1, -1), ROW(RP_U64, 63, 64)), ROW(RP_U64, 1, 0));
}

Test(reference_elementwise, any_byte_but_zero_is_true) {
    rp_array a = BITS(RP_BOOL, 0, 0, 2, 2);
    rp_array b = BITS(RP_BOOL, 0, 1, 0, 1);
    CHECK_ARRAY(MAP(AND, a, b), ROW(RP_BOOL, 0, 0, 0, 1));
    CHECK_ARRAY(MAP(OR, a, b), ROW(RP_BOOL, 0, 1, 1, 1));
    CHECK_ARRAY(MAP(XOR, a, b), ROW(RP_BOOL, 0, 1, 1, 0));
    CHECK_ARRAY(MAP(NOT, a), ROW(RP_BOOL, 1, 1, 0, 0));
    CHECK_ARRAY(CAST(RP_F32, a), ROW(RP_F32, 0, 0, 1, 1));
    CHECK_ARRAY(MAP(WHERE, a, ROW(RP_I8, 1, 2, 3, 4), ROW(RP_I8, 5, 6, 7, 8)),
                ROW(RP_I8, 5, 6, 3, 4));
    CHECK_ARRAY(MAP(NOT, ROW(RP_U8, 1)), ROW(RP_U8, 254));
}

Test(reference_elementwise, nan_and_negative_zero_survive) {
    for (size_t i = 0; i < RP_COUNT_OF(float_dtypes); i++) {
        rp_dtype t = float_dtypes[i];
        rp_array a = ROW(t, NAN, 1, -0.0, 0, 2);
        rp_array b = ROW(t, 1, NAN, 0, -0.0, 3);
        CHECK_ARRAY(MAP(MAX, a, b), ROW(t, NAN, NAN, -0.0, 0, 3));
        CHECK_ARRAY(MAP(MIN, a, b), ROW(t, NAN, NAN, -0.0, 0, 2));
        CHECK_ARRAY(MAP(EQUAL, a, b), ROW(RP_BOOL, 0, 0, 1, 1, 0));
        CHECK_ARRAY(MAP(NOT_EQUAL, a, b), ROW(RP_BOOL, 1, 1, 0, 0, 1));
        CHECK_ARRAY(MAP(LESS, a, b), ROW(RP_BOOL, 0, 0, 0, 0, 1));
        CHECK_ARRAY(MAP(LESS_EQUAL, a, b), ROW(RP_BOOL, 0, 0, 1, 1, 1));
        CHECK_ARRAY(MAP(MUL, ROW(t, 0, 0), ROW(t, INFINITY, -1)), ROW(t, NAN, -0.0));
        CHECK_ARRAY(MAP(DIV, ROW(t, 1, 1), ROW(t, -0.0, 4)), ROW(t, -INFINITY, 0.25));
    }
}

Test(reference_elementwise, integers_compare_by_their_own_sign) {
    CHECK_ARRAY(MAP(LESS, BITS(RP_U64, 1, -1), BITS(RP_U64, -1, 1)), ROW(RP_BOOL, 1, 0));
    CHECK_ARRAY(MAP(LESS_EQUAL, ROW(RP_I8, 1, -1, 4), ROW(RP_I8, -1, 1, 4)), ROW(RP_BOOL, 0, 1, 1));
    CHECK_ARRAY(MAP(MAX, ROW(RP_U8, 200), ROW(RP_U8, 3)), ROW(RP_U8, 200));
    CHECK_ARRAY(MAP(MIN, ROW(RP_I16, -200), ROW(RP_I16, 3)), ROW(RP_I16, -200));
}

Test(reference_elementwise, rounding_to_whole_numbers) {
    rp_array x = ROW(RP_F32, 0.5, 1.5, 2.5, -0.5, -1.75);
    CHECK_ARRAY(MAP(ROUND, x), ROW(RP_F32, 0, 2, 2, -0.0, -2));
    CHECK_ARRAY(MAP(FLOOR, x), ROW(RP_F32, 0, 1, 2, -1, -2));
    CHECK_ARRAY(MAP(CEIL, x), ROW(RP_F32, 1, 2, 3, -0.0, -1));
    CHECK_ARRAY(MAP(TRUNC, x), ROW(RP_F32, 0, 1, 2, -0.0, -1));
}

Test(reference_elementwise, f32_arithmetic_is_that_of_the_hardware) {
    enum {
        COUNT = 20000
    };
    rp_array a = ARRAY(RP_F32, RP_SHAPE(COUNT), 0);
    rp_array b = ARRAY(RP_F32, RP_SHAPE(COUNT), 0);
    rp_array expected[4];
    for (int k = 0; k < 4; k++) {
        expected[k] = ARRAY(RP_F32, RP_SHAPE(COUNT), 0);
    }
    for (uint32_t i = 0; i < COUNT; i++) {
        rp_bits_store(RP_F32, a.data, i, i * 2654435761U);
        rp_bits_store(RP_F32, b.data, i, (i * 2654435761U) ^ (i * i * 40503U >> (i % 8)));
        float x = ((float *)a.data)[i];
        float y = ((float *)b.data)[i];
        float results[4] = {x + y, x * y, x / y, sqrtf(x)};
        for (int k = 0; k < 4; k++) {
            rp_array_set(&expected[k], i, results[k]);
        }
    }
    CHECK_ARRAY(MAP(ADD, a, b), expected[0]);
    CHECK_ARRAY(MAP(MUL, a, b), expected[1]);
    CHECK_ARRAY(MAP(DIV, a, b), expected[2]);
    CHECK_ARRAY(MAP(SQRT, a), expected[3]);
}

Test(reference_elementwise, half_results_are_rounded) {
    CHECK_ARRAY(MAP(ADD, ROW(RP_F16, 2048, 2048, 65504), ROW(RP_F16, 1, 3, 16)),
                ROW(RP_F16, 2048, 2052, INFINITY));
    CHECK_ARRAY(MAP(ADD, ROW(RP_BF16, 256, 256), ROW(RP_BF16, 1, 3)), ROW(RP_BF16, 256, 260));
}

Test(reference_elementwise, functions_take_their_known_values) {
    const struct {
        rp_op op;
        double x;
        double y;
    } rows[] = {
        {RP_OP_EXP, 1, M_E},
        {RP_OP_LOG, 2, M_LN2},
        {RP_OP_TANH, M_LN2, 0.6},
        {RP_OP_ERF, 1, 0.8427007929497149},
        {RP_OP_SIGMOID, M_LN2, 2. / 3},
        {RP_OP_SIGMOID, -M_LN2, 1. / 3},
        {RP_OP_SIGMOID, -INFINITY, 0},
        {RP_OP_SIGMOID, INFINITY, 1},
        {RP_OP_EXPM1, M_LN2, 1},
        {RP_OP_LOG1P, 1, M_LN2},
        {RP_OP_SIN, M_PI / 6, 0.5},
        {RP_OP_COS, M_PI / 3, 0.5},
        {RP_OP_TAN, M_PI_4, 1},
        {RP_OP_ASIN, 0.5, M_PI / 6},
        {RP_OP_ACOS, 0.5, M_PI / 3},
        {RP_OP_ATAN, 1, M_PI_4},
        {RP_OP_SINH, M_LN2, 0.75},
        {RP_OP_COSH, M_LN2, 1.25},
        {RP_OP_ASINH, 0.75, M_LN2},
        {RP_OP_ACOSH, 1.25, M_LN2},
        {RP_OP_ATANH, 0.6, M_LN2},
    };
    for (size_t i = 0; i < RP_COUNT_OF(rows); i++) {
        CHECK_NEAR(APPLY(rows[i].op, LIST(), ROW(RP_F64, rows[i].x)), ROW(RP_F64, rows[i].y),
                   1e-15);
    }
    CHECK_ARRAY(MAP(ATAN2, ROW(RP_F32, 1), ROW(RP_F32, -1)), ROW(RP_F32, 3 * M_PI_4));
    CHECK_ARRAY(MAP(POW, ROW(RP_F32, 9, -8, NAN), ROW(RP_F32, 0.5, 0.5, 0)),
                ROW(RP_F32, 3, NAN, 1));
}

Test(reference_elementwise, casts_saturate_floats_and_wrap_integers) {
    rp_array x = ROW(RP_F32, NAN, -1.9, 1.9, 300, -1e30, -0.0);
    CHECK_ARRAY(CAST(RP_I8, x), ROW(RP_I8, 0, -1, 1, 127, -128, 0));
    CHECK_ARRAY(CAST(RP_U8, x), ROW(RP_U8, 0, 0, 1, 255, 0, 0));
    CHECK_ARRAY(CAST(RP_BOOL, x), ROW(RP_BOOL, 1, 1, 1, 1, 1, 0));
    CHECK_ARRAY(CAST(RP_I64, ROW(RP_F64, 0x1p63)), BITS(RP_I64, INT64_MAX));
    CHECK_ARRAY(CAST(RP_U16, ROW(RP_I8, -1)), ROW(RP_U16, 65535));
    CHECK_ARRAY(CAST(RP_I8, ROW(RP_I32, 384)), ROW(RP_I8, -128));
    CHECK_ARRAY(CAST(RP_BOOL, ROW(RP_I32, 256, 0)), ROW(RP_BOOL, 1, 0));
}

Test(reference_elementwise, long_integers_round_once_on_the_way_to_f32) {
    /* Just above a tie in f32; by way of double it would become the tie, and round down. */
    int64_t x = (INT64_C(1) << 60) + (INT64_C(1) << 36) + 1;
    CHECK_ARRAY(CAST(RP_F32, BITS(RP_I64, x, -x)), ROW(RP_F32, 0x1p60 + 0x1p37, -0x1p60 - 0x1p37));
    CHECK_ARRAY(CAST(RP_F32, BITS(RP_U64, x, -1)), ROW(RP_F32, 0x1p60 + 0x1p37, 0x1p64));
    CHECK_ARRAY(CAST(RP_F64, BITS(RP_I64, x)), ROW(RP_F64, 0x1p60 + 0x1p36));
}

Test(reference_elementwise, casts_to_halves_go_by_way_of_f32) {
    CHECK_ARRAY(CAST(RP_F16, ROW(RP_F64, 1 + 0x1p-11 + 0x1p-40)), ROW(RP_F16, 1));
    CHECK_ARRAY(CAST(RP_BF16, ROW(RP_I32, 0x1p30 + 0x1p22 + 1)), ROW(RP_BF16, 0x1p30));
}
