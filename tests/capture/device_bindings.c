/* Binding by name: what is refused at once, where dims come from, and who sees a write. */
#include "tests/capture/device_support.h"

#include <math.h>

TestSuite(device_bindings, .timeout = 300);

/* Inputs x and y of f32[n], state w, scalar s. w gains s, and "z" is (x + y) * w. */
static rp_replay *mixing_replay(rp_device *device) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(n));
    rp_tensor *y = rp_capture_input(capture, "y", RP_F32, RP_SHAPE(n));
    rp_tensor *w = rp_capture_state(capture, "w", RP_F32, RP_SHAPE());
    rp_capture_update(capture, w, rp_add(w, rp_capture_scalar(capture, "s", RP_F32)));
    rp_capture_output(capture, "z", rp_mul(rp_add(x, y), w));
    return replay_captured(device, capture);
}

static rp_replay *bound_mixing_replay(rp_device *device) {
    rp_replay *replay = mixing_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
    WRITE(replay, "y", RP_F32, RP_SHAPE(2), 10);
    WRITE(replay, "w", RP_F32, RP_SHAPE(), 1);
    CHECK_OK(rp_replay_set(replay, "s", 1));
    return replay;
}

DEVICE_TEST(device_bindings, each_missing_binding_is_named_and_nothing_runs) {
    rp_replay *replay = mixing_replay(device);
    double value = 0;
    CHECK_FAILS(rp_replay_item(replay, "w", &value), RP_NOT_FOUND, "state \"w\" is not bound");
    CHECK_FAILS(rp_replay_run(replay), RP_NOT_FOUND, "input \"x\" is not bound", "f32[n]");
    WRITE(replay, "x", RP_F32, RP_SHAPE(1), 1);
    WRITE(replay, "y", RP_F32, RP_SHAPE(1), 2);
    CHECK_FAILS(rp_replay_run(replay), RP_NOT_FOUND, "state \"w\" is not bound");
    WRITE(replay, "w", RP_F32, RP_SHAPE(), 5);
    CHECK_FAILS(rp_replay_run(replay), RP_NOT_FOUND, "scalar \"s\" is not set");
    CHECK_FAILS(rp_replay_item(replay, "z", &value), RP_NOT_FOUND, "output \"z\"", "before a run");
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 0);
    CHECK_OK(rp_replay_set(replay, "s", 0));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_item(replay, "z", &value));
    cr_assert_eq(value, 15);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, a_wrong_name_or_type_is_refused_and_changes_nothing) {
    rp_replay *replay = bound_mixing_replay(device);
    rp_tensor *wrong = TENSOR(device, RP_I32, RP_SHAPE(2), 0);
    const rp_code code = RP_INVALID_ARGUMENT;
    double value = 0;
    CHECK_FAILS(rp_replay_bind(replay, "nope", wrong), RP_NOT_FOUND, "input or state", "\"nope\"");
    CHECK_FAILS(rp_replay_set(replay, "nope", 1), RP_NOT_FOUND, "scalar", "\"nope\"");
    CHECK_FAILS(rp_replay_item(replay, "nope", &value), RP_NOT_FOUND, "output", "\"nope\"");
    CHECK_FAILS(rp_replay_bind(replay, "s", wrong), code, "scalar \"s\"", "input or state");
    CHECK_FAILS(rp_replay_bind(replay, "z", wrong), code, "output \"z\"");
    CHECK_FAILS(rp_replay_set(replay, "w", 1), code, "state \"w\"");
    CHECK_FAILS(rp_replay_item(replay, "x", &value), code, "one element", "f32[2]");
    CHECK_FAILS(rp_replay_bind(replay, "x", wrong), code, "input \"x\"", "f32[n]", "i32[2]");
    CHECK_FAILS(write_numbers(replay, "w", RP_F32, RP_SHAPE(1), NUMBERS(9)), code, "state \"w\"",
                "f32[]", "f32[1]");
    CHECK_FAILS(rp_replay_write(replay, "x", &(rp_array){RP_F32, RP_SHAPE(-1), &value}), code,
                "input \"x\"", "negative");
    CHECK_FAILS(rp_replay_write(replay, "w", &(rp_array){.dtype = RP_F32}), code, "NULL");
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "z", 11, 12);
    CHECK_READS(replay, "w", 2);
    rp_tensor_release(wrong);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, written_data_is_converted_if_it_fits) {
    rp_replay *replay = bound_mixing_replay(device);
    const rp_code code = RP_INVALID_ARGUMENT;
    WRITE(replay, "x", RP_F64, RP_SHAPE(2), 0.5, 1.5);
    WRITE(replay, "w", RP_F64, RP_SHAPE(), 2);
    CHECK_FAILS(write_numbers(replay, "x", RP_F64, RP_SHAPE(2), NUMBERS(1, 1e300)), code,
                "input \"x\": expected f32[n], got f64[2]: element [1] is 1e+300");
    CHECK_FAILS(write_numbers(replay, "x", RP_I32, RP_SHAPE(2), NUMBERS(1)), code,
                "input \"x\": expected f32[n], got i32[2]: i32 is not converted to f32");
    CHECK_FAILS(write_numbers(replay, "w", RP_F64, RP_SHAPE(1), NUMBERS(1)), code,
                "state \"w\": expected f32[], got f64[1]");
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "z", 21, 23);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, a_conflict_over_a_dim_names_both_sides) {
    rp_replay *replay = bound_mixing_replay(device);
    CHECK_OK(rp_replay_run(replay));
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 1);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "dim \"n\"", "3 in input \"x\"",
                "2 in input \"y\"");
    CHECK_READS(replay, "z", 11, 12);
    WRITE(replay, "y", RP_F32, RP_SHAPE(3), 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "z", 4, 4, 4);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, a_dim_that_was_set_never_yields_silently_to_a_tensor) {
    rp_replay *replay = summing_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_set(replay, "n", 2));
    CHECK_OK(rp_replay_run(replay));
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 1);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "2 as it was set", "3 in input \"x\"");
    CHECK_OK(rp_replay_set(replay, "n", 3));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", 3);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, a_dim_inside_an_expression_must_be_set_and_must_fit) {
    rp_capture *capture = rp_capture_begin();
    rp_dim pairs = rp_capture_dim(capture, "pairs");
    rp_dim count = rp_dim_mul(capture, pairs, 2);
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(count));
    rp_capture_output(capture, "sums",
                      rp_sum(rp_reshape(x, RP_SHAPE(pairs, 2)), RP_AXES(1), false));
    rp_replay *replay = replay_captured(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(4), 1, 2, 3, 4);
    CHECK_FAILS(rp_replay_run(replay), RP_NOT_FOUND, "dim \"pairs\" is not set");
    CHECK_OK(rp_replay_set(replay, "pairs", 2));
    CHECK_OK(rp_replay_run(replay));
    WRITE(replay, "x", RP_F32, RP_SHAPE(6), 1);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "pairs = 2", "f32[6]");

    CHECK_OK(rp_replay_set(replay, "pairs", 3));
    CHECK_OK(rp_replay_repeat(replay, 0));
    rp_tensor *sums = NULL;
    CHECK_OK(rp_replay_get(replay, "sums", &sums));
    cr_assert_eq(rp_tensor_shape(sums).extents[0], 2);
    CHECK_HOLDS(sums, 3, 7);
    rp_tensor_release(sums);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_get(replay, "sums", &sums));
    cr_assert_eq(rp_tensor_shape(sums).extents[0], 3);
    CHECK_HOLDS(sums, 2, 2, 2);
    rp_tensor_release(sums);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, an_integer_slot_takes_only_what_it_can_hold) {
    rp_capture *capture = rp_capture_begin();
    rp_capture_output(capture, "byte", rp_capture_scalar(capture, "u8", RP_U8));
    rp_capture_output(capture, "flag", rp_capture_scalar(capture, "bool", RP_BOOL));
    rp_capture_output(capture, "long", rp_capture_scalar(capture, "i64", RP_I64));
    rp_capture_output(capture, "word", rp_capture_scalar(capture, "u64", RP_U64));
    rp_capture_output(capture, "half", rp_capture_scalar(capture, "f16", RP_F16));
    rp_capture_output(capture, "size", rp_dim_value(capture, RP_I64, rp_capture_dim(capture, "n")));
    rp_replay *replay = replay_captured(device, capture);
    const struct {
        const char *name;
        double value;
    } refused[] = {{"u8", 256},     {"u8", -1},   {"u8", 0.5},       {"bool", 2},
                   {"i64", 0x1p63}, {"i64", NAN}, {"i64", INFINITY}, {"u64", 0x1p64},
                   {"u64", -1},     {"n", -1},    {"n", 1.5}};
    for (size_t index = 0; index < sizeof refused / sizeof *refused; index++) {
        CHECK_FAILS(rp_replay_set(replay, refused[index].name, refused[index].value),
                    RP_INVALID_ARGUMENT, refused[index].name, "whole number");
    }
    CHECK_FAILS(rp_replay_set_integer(replay, "u64", -1), RP_INVALID_ARGUMENT, "-1 is not");

    CHECK_OK(rp_replay_set(replay, "u8", 255));
    CHECK_OK(rp_replay_set_integer(replay, "bool", 1));
    CHECK_OK(rp_replay_set_integer(replay, "i64", INT64_MIN + 1));
    CHECK_OK(rp_replay_set(replay, "u64", 0x1p63));
    CHECK_OK(rp_replay_set_integer(replay, "f16", -3));
    CHECK_OK(rp_replay_set(replay, "n", 0));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "byte", 255);
    CHECK_READS(replay, "flag", 1);
    CHECK_READS(replay, "word", 0x1p63);
    CHECK_READS(replay, "half", -3);
    CHECK_READS(replay, "size", 0);
    rp_array exact = {0};
    CHECK_OK(rp_replay_read(replay, "long", &exact));
    cr_assert_eq(*(const int64_t *)exact.data, INT64_MIN + 1);
    rp_array_release(&exact);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, a_replay_sees_writes_to_a_bound_tensor_of_any_type) {
    rp_replay *replay = summing_replay(device);
    rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(2), 1);
    CHECK_OK(rp_replay_bind(replay, "x", x));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_tensor_write(x, &(rp_array){RP_F32, RP_SHAPE(3), (float[]){1, 2, 3}}));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", 6);
    CHECK_FAILS(rp_tensor_write(x, &(rp_array){.dtype = 99}), RP_INVALID_ARGUMENT, "dtype");
    CHECK_HOLDS(x, 1, 2, 3);
    CHECK_OK(rp_tensor_write(x, &(rp_array){RP_U8, RP_SHAPE(1), (uint8_t[]){1}}));
    cr_assert_eq(rp_tensor_dtype(x), RP_U8);
    rp_tensor_release(x);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "input \"x\"", "u8[1]");
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, a_write_replaces_a_callers_input_but_overwrites_its_state) {
    rp_replay *replay = bound_mixing_replay(device);
    rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(2), 3);
    rp_tensor *w = TENSOR(device, RP_F32, RP_SHAPE(), 4);
    rp_tensor *old_w = NULL;
    CHECK_OK(rp_replay_bind(replay, "x", x));
    CHECK_OK(rp_replay_bind(replay, "w", w));
    CHECK_OK(rp_replay_get(replay, "w", &old_w));
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 0);
    WRITE(replay, "w", RP_F32, RP_SHAPE(), 7);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "z", 70, 70);
    CHECK_HOLDS(x, 3, 3);
    CHECK_HOLDS(w, 8);
    CHECK_HOLDS(old_w, 4);
    rp_tensor_release(x);
    rp_tensor_release(w);
    rp_tensor_release(old_w);
    rp_replay_release(replay);
}

DEVICE_TEST(device_bindings, state_of_a_varying_shape_is_filled_once) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(n));
    rp_tensor *total = rp_capture_state_filled(capture, "total", RP_F32, RP_SHAPE(n), 0.5);
    rp_capture_update(capture, total, rp_add(total, x));
    rp_replay *replay = replay_captured(device, capture);
    double value = 0;
    CHECK_FAILS(rp_replay_item(replay, "total", &value), RP_NOT_FOUND, "\"total\"", "dim \"n\"");
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 1, 2);
    CHECK_READS(replay, "total", 0.5, 0.5);
    CHECK_OK(rp_replay_repeat(replay, 2));
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 1);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "input \"x\"", "state \"total\"");
    CHECK_READS(replay, "total", 2.5, 4.5);
    rp_replay_release(replay);
}

/* "twice" is 2 * the state of that name, which it only reads. */
static rp_replay *doubling_replay(rp_device *device, const char *name, rp_dtype dtype) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *state = rp_capture_state_filled(capture, name, dtype, RP_SHAPE(), 100);
    rp_capture_output(capture, "twice", rp_add(state, state));
    return replay_captured(device, capture);
}

DEVICE_TEST(device_bindings, replays_that_share_state_see_each_others_updates) {
    rp_replay *training = bound_mixing_replay(device);
    rp_replay *evaluation = doubling_replay(device, "w", RP_F32);
    CHECK_OK(rp_replay_share_state(evaluation, training));
    CHECK_OK(rp_replay_repeat(training, 4));
    rp_replay_release(training);
    CHECK_OK(rp_replay_run(evaluation));
    CHECK_READS(evaluation, "twice", 10);
    rp_replay_release(evaluation);
}

DEVICE_TEST(device_bindings, sharing_needs_state_that_exists_and_fits) {
    rp_replay *unbound = mixing_replay(device);
    rp_replay *filled = doubling_replay(device, "w", RP_F32);
    rp_replay *mistyped = doubling_replay(device, "w", RP_I32);
    rp_replay *unrelated = doubling_replay(device, "v", RP_F32);
    CHECK_FAILS(rp_replay_share_state(filled, unbound), RP_NOT_FOUND, "state \"w\" is not bound");
    CHECK_FAILS(rp_replay_share_state(unbound, mistyped), RP_INVALID_ARGUMENT, "\"w\"", "i32[]");
    CHECK_FAILS(rp_replay_share_state(unbound, unrelated), RP_NOT_FOUND, "no state in common");
    CHECK_OK(rp_replay_share_state(filled, filled));
    CHECK_OK(rp_replay_share_state(unbound, filled));
    CHECK_READS(unbound, "w", 100);
    WRITE(unbound, "w", RP_F32, RP_SHAPE(), 3);
    CHECK_READS(filled, "w", 3);
    rp_replay_release(unbound);
    rp_replay_release(filled);
    rp_replay_release(mistyped);
    rp_replay_release(unrelated);
}

DEVICE_TEST(device_bindings, a_tensor_of_another_device_or_of_a_capture_is_refused) {
    rp_device *other = NULL;
    const rp_device_options separate = {.size = sizeof separate, .separate = true};
    CHECK_OK(rp_device_open("reference", &separate, &other));
    rp_tensor *foreign = TENSOR(other, RP_F32, RP_SHAPE(2), 1);
    rp_device_release(other);
    rp_replay *replay = summing_replay(device);
    CHECK_FAILS(rp_replay_bind(replay, "x", foreign), RP_INVALID_ARGUMENT, "input \"x\"",
                "another device (reference)");
    CHECK_HOLDS(foreign, 1, 1);
    rp_tensor_release(foreign);

    rp_capture *capture = rp_capture_begin();
    rp_tensor *recorded = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(1));
    double value = 0;
    CHECK_FAILS(rp_replay_bind(replay, "x", recorded), RP_INVALID_ARGUMENT, "capture");
    CHECK_FAILS(rp_tensor_item(recorded, &value), RP_INVALID_ARGUMENT, "capture");
    rp_tensor_release(recorded);
    rp_capture_output(capture, "y", recorded);
    rp_replay_release(replay_captured(device, capture));
    rp_replay_release(replay);
}
