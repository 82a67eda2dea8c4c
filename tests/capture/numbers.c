/* Numbers that record/replay systems and compilers have got wrong, and the rules for each dtype. */
#include "base/dtype.h"
#include "tests/capture/steps.h"

TestSuite(numbers, .timeout = 300);

/* Long enough to fill vectors of any width and leave a tail. */
enum {
    LONG_ROW = 67,
};

static rp_tensor *f32_input(rp_capture *capture, const char *name, rp_shape shape) {
    return rp_capture_input(capture, name, RP_F32, shape);
}

DEVICE_TEST(numbers, a_fused_matmul_handles_an_extent_of_one) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *a = f32_input(capture, "a", RP_SHAPE(3, 2));
    rp_tensor *b = f32_input(capture, "b", RP_SHAPE(2, 1));
    rp_capture_output(capture, "y", rp_add_scalar(rp_matmul(a, b), 10));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "a", RP_F32, RP_SHAPE(3, 2), 1, 2, 3, 4, 5, 6);
    WRITE(replay, "b", RP_F32, RP_SHAPE(2, 1), 1, 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "y", 13, 17, 21);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, nan_and_negative_zero_survive) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *a = f32_input(capture, "a", RP_SHAPE(2));
    rp_tensor *b = f32_input(capture, "b", RP_SHAPE(2));
    rp_capture_output(capture, "maximum", rp_maximum(a, b));
    rp_capture_output(capture, "minimum", rp_minimum(a, b));
    rp_capture_output(capture, "relu", rp_relu(a));
    rp_capture_output(capture, "times_zero", rp_mul_scalar(a, 0));
    rp_capture_output(capture, "signed", rp_reciprocal(rp_mul_scalar(rp_neg(a), 0)));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "a", RP_F32, RP_SHAPE(2), NAN, 1);
    WRITE(replay, "b", RP_F32, RP_SHAPE(2), 1, NAN);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "maximum", NAN, NAN);
    CHECK_READS(replay, "minimum", NAN, NAN);
    CHECK_READS(replay, "relu", NAN, 1);
    CHECK_READS(replay, "times_zero", NAN, 0);
    CHECK_READS(replay, "signed", NAN, -INFINITY);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, nan_wins_a_reduction_from_any_place) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = f32_input(capture, "x", RP_SHAPE(LONG_ROW));
    rp_capture_output(capture, "max", rp_amax(x, RP_ALL_AXES, false));
    rp_capture_output(capture, "min", rp_amin(x, RP_ALL_AXES, false));
    rp_capture_output(capture, "place", rp_argmax(x, RP_ALL_AXES, false));
    rp_replay *replay = replay_of(device, finished(capture));
    for (int place = 0; place < LONG_ROW; place++) {
        rp_array array = array_from(RP_F32, RP_SHAPE(LONG_ROW), NUMBERS(1));
        rp_array_set(&array, place, NAN);
        CHECK_OK(rp_replay_write(replay, "x", &array));
        rp_array_release(&array);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "max", NAN);
        CHECK_READS(replay, "min", NAN);
        CHECK_READS(replay, "place", place);
    }
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, an_empty_sum_is_zero) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = f32_input(capture, "x", RP_SHAPE(2, 0));
    rp_capture_output(capture, "sum", rp_sum(x, RP_AXES(1), false));
    rp_capture_output(capture, "product", rp_prod(x, RP_AXES(1), false));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 0), 0);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", 0, 0);
    CHECK_READS(replay, "product", 1, 1);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, a_max_over_a_dim_of_zero_is_an_error) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = f32_input(capture, "x", RP_SHAPE(rp_capture_dim(capture, "n")));
    rp_capture_output(capture, "max", rp_amax(x, RP_ALL_AXES, false));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(0), 0);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "amax at numbers.c");
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, a_dim_of_one_does_not_broadcast) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *a = f32_input(capture, "a", RP_SHAPE(rp_capture_dim(capture, "n")));
    rp_capture_output(capture, "sum", rp_add(a, f32_input(capture, "b", RP_SHAPE(3))));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "a", RP_F32, RP_SHAPE(1), 1);
    WRITE(replay, "b", RP_F32, RP_SHAPE(3), 1, 2, 3);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "add at numbers.c");
    WRITE(replay, "a", RP_F32, RP_SHAPE(3), 10);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", 11, 12, 13);
    rp_replay_release(replay);
}

static rp_replay *divisions(rp_device *device, rp_dtype dtype) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *a = rp_capture_input(capture, "a", dtype, RP_SHAPE(4));
    rp_tensor *b = rp_capture_input(capture, "b", dtype, RP_SHAPE(4));
    rp_capture_output(capture, "floor", rp_floor_divide(a, b));
    rp_capture_output(capture, "remainder", rp_remainder(a, b));
    rp_capture_output(capture, "truncated", rp_trunc_divide(a, b));
    rp_capture_output(capture, "fmod", rp_fmod(a, b));
    return replay_of(device, finished(capture));
}

DEVICE_TEST(numbers, division_gets_its_signs_right) {
    for (rp_dtype dtype = RP_I8; dtype <= RP_F64; dtype++) {
        rp_replay *replay = divisions(device, dtype);
        WRITE(replay, "a", dtype, RP_SHAPE(4), -7, 7, -7, 7);
        WRITE(replay, "b", dtype, RP_SHAPE(4), 2, 2, -2, -2);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "floor", -4, 3, 3, -4);
        CHECK_READS(replay, "remainder", 1, 1, -1, -1);
        CHECK_READS(replay, "truncated", -3, 3, 3, -3);
        CHECK_READS(replay, "fmod", -1, 1, -1, 1);
        rp_replay_release(replay);
    }
}

DEVICE_TEST(numbers, integer_division_never_kills_the_process) {
    for (rp_dtype dtype = RP_I32; dtype <= RP_I64; dtype++) {
        double least = rp_bits_to_double(dtype, rp_bits_lowest(dtype));
        rp_replay *replay = divisions(device, dtype);
        WRITE(replay, "a", dtype, RP_SHAPE(4), least);
        WRITE(replay, "b", dtype, RP_SHAPE(4), -1);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "floor", least, least, least, least);
        CHECK_READS(replay, "truncated", least, least, least, least);
        CHECK_READS(replay, "remainder", 0, 0, 0, 0);
        CHECK_READS(replay, "fmod", 0, 0, 0, 0);

        WRITE(replay, "b", dtype, RP_SHAPE(4), 1, 1, 0, 1);
        CHECK_OK(rp_replay_run(replay));
        rp_array array = {0};
        CHECK_FAILS(rp_replay_read(replay, "floor", &array), RP_DIVISION_BY_ZERO,
                    "floor_divide at");
        CHECK_FAILS(rp_replay_read(replay, "fmod", &array), RP_DIVISION_BY_ZERO, "fmod at");
        CHECK_FAILS(rp_replay_read(replay, "remainder", &array), RP_DIVISION_BY_ZERO,
                    "remainder at");
        CHECK_FAILS(rp_replay_read(replay, "truncated", &array), RP_DIVISION_BY_ZERO,
                    "trunc_divide at");
        rp_replay_release(replay);
    }
}

DEVICE_TEST(numbers, half_precision_sums_do_not_stall) {
    for (rp_dtype dtype = RP_F16; dtype <= RP_BF16; dtype++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *x = rp_capture_input(capture, "x", dtype, RP_SHAPE(4096));
        rp_tensor *table = rp_capture_state_filled(capture, "table", dtype, RP_SHAPE(1, 1), 0);
        rp_tensor *rows = rp_embedding(rp_cast(rp_sub_scalar(x, 1), RP_I64), table);
        rp_capture_output(capture, "sum", total(x));
        rp_capture_output(capture, "dot", rp_matmul(x, x));
        rp_capture_output(capture, "running", rp_select(rp_cumsum(x, 0), 0, -1));
        rp_capture_output(capture, "mean", rp_mean(rp_mul_scalar(x, 1024), RP_ALL_AXES, false));
        rp_capture_output(capture, "uses", rp_grad(total(rows), table));
        rp_replay *replay = replay_of(device, finished(capture));
        WRITE(replay, "x", dtype, RP_SHAPE(4096), 1);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "sum", 4096);
        CHECK_READS(replay, "dot", 4096);
        CHECK_READS(replay, "running", 4096);
        CHECK_READS(replay, "mean", 1024);
        CHECK_READS(replay, "uses", 4096);
        rp_replay_release(replay);
    }
}

DEVICE_TEST(numbers, each_half_precision_op_rounds_but_its_scalar_does_not) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F16, RP_SHAPE(2));
    rp_capture_output(capture, "round_trip", rp_sub_scalar(rp_add_scalar(x, 2048), 2048));
    rp_capture_output(capture, "scaled", rp_mul_scalar(x, 65536));
    rp_capture_output(capture, "norm", rp_layer_norm(rp_mul_scalar(x, 32768), NULL, NULL, 0));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F16, RP_SHAPE(2), 0.25, 0.5);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "round_trip", 0, 0);
    CHECK_READS(replay, "scaled", 16384, 32768);
    CHECK_READS(replay, "norm", -1, 1);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, a_masked_softmax_is_finite) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = f32_input(capture, "x", RP_SHAPE(3));
    rp_tensor *padded = rp_softmax(rp_pad(x, 0, 5000, 0, -INFINITY), 0);
    rp_capture_output(capture, "short", rp_softmax(x, 0));
    rp_capture_output(capture, "end", rp_narrow(padded, 0, -3, 3));
    rp_capture_output(capture, "sum", total(padded));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), -INFINITY, 0, 0);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "short", 0, 0.5, 0.5);
    CHECK_READS(replay, "end", 0, 0.5, 0.5);
    CHECK_READS(replay, "sum", 1);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, gelu_does_not_overflow_in_any_lane) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = f32_input(capture, "x", RP_SHAPE(LONG_ROW, 3));
    rp_capture_output(capture, "exact", rp_gelu(x));
    rp_capture_output(capture, "tanh", rp_gelu_tanh(x));
    rp_capture_output(capture, "slope", rp_grad(total(rp_gelu_tanh(x)), x));
    rp_replay *replay = replay_of(device, finished(capture));
    double inputs[3 * LONG_ROW];
    double values[3 * LONG_ROW];
    double slopes[3 * LONG_ROW];
    for (int i = 0; i < 3 * LONG_ROW; i++) {
        inputs[i] = (double[]){11, 100, -14}[i % 3];
        values[i] = fmax(inputs[i], 0);
        slopes[i] = inputs[i] > 0;
    }
    const int64_t count = 3L * LONG_ROW;
    CHECK_OK(
        write_numbers(replay, "x", RP_F32, RP_SHAPE(LONG_ROW, 3), (number_list){count, inputs}));
    CHECK_OK(rp_replay_run(replay));
    check_near(replay, "exact", 1e-30, (number_list){count, values}, __LINE__);
    check_near(replay, "tanh", 1e-30, (number_list){count, values}, __LINE__);
    check_near(replay, "slope", 1e-30, (number_list){count, slopes}, __LINE__);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, every_dtype_casts_to_every_other) {
    for (rp_dtype from = RP_BOOL; from <= RP_F64; from++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *x = rp_capture_input(capture, "x", from, RP_SHAPE(3));
        for (rp_dtype to = RP_BOOL; to <= RP_F64; to++) {
            rp_capture_output(capture, rp_dtype_name(to), rp_cast(x, to));
        }
        rp_replay *replay = replay_of(device, finished(capture));
        WRITE(replay, "x", from, RP_SHAPE(3), 0, 1, 100);
        CHECK_OK(rp_replay_run(replay));
        for (rp_dtype to = RP_BOOL; to <= RP_F64; to++) {
            CHECK_READS(replay, rp_dtype_name(to), 0, 1,
                        from == RP_BOOL || to == RP_BOOL ? 1 : 100);
        }
        rp_replay_release(replay);
    }
}

DEVICE_TEST(numbers, floats_saturate_and_integers_wrap) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = f32_input(capture, "x", RP_SHAPE(5));
    rp_tensor *bytes = rp_cast(x, RP_I8);
    rp_capture_output(capture, "i8", bytes);
    rp_capture_output(capture, "u16", rp_cast(x, RP_U16));
    rp_capture_output(capture, "bool", rp_cast(x, RP_BOOL));
    rp_capture_output(capture, "wrapped", rp_cast(bytes, RP_U8));
    rp_capture_output(capture, "next", rp_add_scalar(bytes, 1));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(5), 1e9, -INFINITY, NAN, -1.75, 0);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "i8", 127, -128, 0, -1, 0);
    CHECK_READS(replay, "u16", 65535, 0, 0, 0, 0);
    CHECK_READS(replay, "bool", 1, 1, 1, 1, 0);
    CHECK_READS(replay, "wrapped", 127, 128, 0, 255, 0);
    CHECK_READS(replay, "next", -128, -127, 1, 0, 1);
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, every_numeric_dtype_computes) {
    for (rp_dtype dtype = RP_U8; dtype <= RP_F64; dtype++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *x = rp_capture_input(capture, "x", dtype, RP_SHAPE(2, 2));
        rp_tensor *y = rp_sub(rp_matmul(x, x), rp_square(x));
        rp_capture_output(capture, "y", y);
        rp_capture_output(capture, "place", rp_argmax(y, RP_ALL_AXES, false));
        rp_replay *replay = replay_of(device, finished(capture));
        WRITE(replay, "x", dtype, RP_SHAPE(2, 2), 1, 1, 3, 4);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "y", 3, 4, 6, 3);
        CHECK_READS(replay, "place", 2);
        rp_replay_release(replay);
    }
}

DEVICE_TEST(numbers, each_indexing_op_names_itself_for_a_bad_index) {
    static const char *const names[] = {"embedding", "one_hot", "gather_nd", "scatter_nd",
                                        "gather"};
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_state_filled(capture, "x", RP_F32, RP_SHAPE(2, 2), 1);
    rp_tensor *pair = rp_capture_input(capture, "pair", RP_I32, RP_SHAPE(1, 2));
    rp_capture_output(capture, names[0], rp_embedding(pair, x));
    rp_capture_output(capture, names[1], rp_one_hot(pair, 2, RP_F32));
    rp_capture_output(capture, names[2], rp_gather_nd(x, pair));
    rp_capture_output(capture, names[3],
                      rp_scatter_nd(x, pair, rp_constant_like(x, 5), RP_COMBINE_SET));
    rp_capture_output(capture, names[4], rp_gather(x, 0, pair));
    rp_replay *replay = replay_of(device, finished(capture));

    /* As a position in the flattened tensor, each of these pairs would pass. */
    const double pairs[][2] = {{0, 2}, {1, -1}};
    for (int i = 0; i < 2; i++) {
        WRITE(replay, "pair", RP_I32, RP_SHAPE(1, 2), pairs[i][0], pairs[i][1]);
        CHECK_OK(rp_replay_run(replay));
        for (int k = 0; k < 5; k++) {
            rp_array array = {0};
            CHECK_FAILS(rp_replay_read(replay, names[k], &array), RP_OUT_OF_RANGE, names[k]);
        }
    }
    rp_replay_release(replay);
}

DEVICE_TEST(numbers, a_cache_of_keys_is_written_and_masked_at_a_bound_position) {
    rp_capture *capture = rp_capture_begin();
    rp_range position = rp_capture_range(capture, "position", 1);
    rp_tensor *cache = rp_capture_state_filled(capture, "cache", RP_F32, RP_SHAPE(3, 1), 0);
    rp_tensor *keys = rp_slice_assign(cache, 0, position, 1, f32_input(capture, "key", RP_SHAPE()));
    rp_tensor *seen = rp_tril(rp_ones(capture, RP_BOOL, RP_SHAPE(1, 3)), position.start);
    rp_tensor *query = rp_zeros(capture, RP_F32, RP_SHAPE(1, 1));
    rp_capture_update(capture, cache, keys);
    rp_capture_output(capture, "mean", rp_attention(query, keys, keys, seen, false));
    rp_replay *replay = replay_of(device, finished(capture));
    for (int i = 0; i < 3; i++) {
        CHECK_OK(rp_replay_set(replay, "position", i));
        WRITE(replay, "key", RP_F32, RP_SHAPE(), 2 * i + 1);
        CHECK_OK(rp_replay_run(replay));
        CHECK_NEAR(replay, "mean", 1e-6, i + 1);
    }
    CHECK_READS(replay, "cache", 1, 3, 5);
    rp_replay_release(replay);
}
