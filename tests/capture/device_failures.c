/* Bad data costs a step, not the model. */
#include "tests/capture/device_support.h"

#include "base/dtype.h"

#include <stdio.h>
#include <string.h>

TestSuite(device_failures, .timeout = 300);

static void check_same_tensors(const char *path, const char *other_path) {
    rp_archive *archive = NULL;
    rp_archive *other = NULL;
    CHECK_OK(rp_archive_load(path, &archive));
    CHECK_OK(rp_archive_load(other_path, &other));
    cr_assert_gt(rp_archive_count(archive), 0);
    for (size_t index = 0; index < rp_archive_count(archive); index++) {
        const char *name = rp_archive_name(archive, index);
        const rp_array *array = rp_archive_find(archive, name);
        cr_assert_arr_eq(array->data, rp_archive_find(other, name)->data, rp_array_bytes(array),
                         "%s", name);
    }
    rp_archive_release(archive);
    rp_archive_release(other);
}

DEVICE_TEST(device_failures, a_bad_label_gives_one_error_and_changes_no_state) {
    const char *before = scratch_path("before");
    const char *after = scratch_path("after");
    rp_replay *replay = classifier_replay(device);
    write_batch(replay, 0, 4);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_save_state(replay, before));

    WRITE(replay, "labels", RP_I64, RP_SHAPE(4), 0, 12, 3, 9);
    CHECK_OK(rp_replay_repeat(replay, 5));
    double loss = 0;
    CHECK_FAILS(rp_replay_item(replay, "loss", &loss), RP_OUT_OF_RANGE, "cross_entropy",
                "device_support.c:", "index 12 is out of range for an axis of 10");
    CHECK_OK(rp_device_sync(device));
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 2);
    CHECK_OK(rp_replay_save_state(replay, after));
    check_same_tensors(before, after);
    rp_replay_release(replay);
}

DEVICE_TEST(device_failures, the_run_queued_after_a_failure_goes_ahead) {
    rp_replay *replay = classifier_replay(device);
    write_batch(replay, 0, 4);
    WRITE(replay, "labels", RP_I64, RP_SHAPE(4), 0, -1, 3, 9);
    CHECK_OK(rp_replay_run(replay));
    write_batch(replay, 1, 4);
    CHECK_OK(rp_replay_run(replay));
    double loss = 0;
    CHECK_OK(rp_replay_item(replay, "loss", &loss));
    cr_assert_gt(loss, 0);
    CHECK_READS(replay, "adam.step", 1);
    rp_status status = rp_device_sync(device);
    cr_assert_null(strstr(rp_status_message(status), "also"), "%s", rp_status_message(status));
    CHECK_FAILS(status, RP_OUT_OF_RANGE, "cross_entropy", "index -1");
    rp_replay_release(replay);
}

DEVICE_TEST(device_failures, each_output_fails_for_its_own_cause_and_the_others_are_computed) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_I32, RP_SHAPE(2));
    rp_tensor *at = rp_capture_input(capture, "at", RP_I32, RP_SHAPE(2));
    rp_tensor *by = rp_capture_input(capture, "by", RP_I32, RP_SHAPE(2));
    rp_tensor *count = rp_capture_state_filled(capture, "count", RP_I32, RP_SHAPE(), 0);
    rp_capture_update(capture, count, rp_add_scalar(count, 1));
    rp_capture_output(capture, "picked", rp_gather(x, 0, at));
    rp_capture_output(capture, "quotient", rp_floor_divide(x, by));
    rp_capture_output(capture, "scattered", rp_scatter_add(x, 0, at, by));
    rp_capture_output(capture, "negated", rp_neg(x));
    rp_replay *replay = replay_captured(device, capture);
    rp_array array = {0};

    WRITE(replay, "x", RP_I32, RP_SHAPE(2), INT32_MIN, 7);
    WRITE(replay, "at", RP_I32, RP_SHAPE(2), 0, 2);
    WRITE(replay, "by", RP_I32, RP_SHAPE(2), 0, 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_replay_read(replay, "picked", &array), RP_OUT_OF_RANGE, "gather", "index 2");
    CHECK_FAILS(rp_replay_read(replay, "scattered", &array), RP_OUT_OF_RANGE, "scatter", "of 2");
    CHECK_FAILS(rp_replay_read(replay, "quotient", &array), RP_DIVISION_BY_ZERO, "floor_div",
                "division by zero");
    CHECK_READS(replay, "negated", INT32_MIN, -7);
    CHECK_READS(replay, "count", 0);

    WRITE(replay, "at", RP_I32, RP_SHAPE(2), 1, 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "picked", 7, 7);
    CHECK_FAILS(rp_device_sync(device), RP_DIVISION_BY_ZERO, "floor_div");

    WRITE(replay, "by", RP_I32, RP_SHAPE(2), -1, 2);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "quotient", INT32_MIN, 3);
    CHECK_READS(replay, "count", 1);
    rp_replay_release(replay);
}

DEVICE_TEST(device_failures, thirty_ops_and_a_replay_downstream_still_name_the_gather) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *at = rp_capture_input(capture, "at", RP_I64, RP_SHAPE(1));
    char place[64];
    snprintf(place, sizeof place, "device_failures.c:%d", __LINE__ + 1);
    rp_tensor *value = rp_gather(rp_arange(capture, RP_F32, 0, 4, 1), 0, at);
    for (int op = 0; op < 30; op++) {
        value = rp_tanh(value);
    }
    rp_capture_output(capture, "value", value);
    rp_replay *replay = replay_captured(device, capture);
    rp_replay *downstream = summing_replay(device);

    WRITE(replay, "at", RP_I64, RP_SHAPE(1), 4);
    CHECK_OK(rp_replay_run(replay));
    rp_tensor *claimed = NULL;
    CHECK_OK(rp_replay_get(replay, "value", &claimed));
    CHECK_OK(rp_replay_bind(downstream, "x", claimed));
    CHECK_OK(rp_replay_run(downstream));
    double sum = 0;
    CHECK_FAILS(rp_replay_item(downstream, "sum", &sum), RP_OUT_OF_RANGE, "gather", place,
                "index 4", "skipped", "input \"x\"");
    CHECK_OK(rp_device_sync(device));

    CHECK_OK(rp_tensor_write(claimed, &(rp_array){RP_F32, RP_SHAPE(1), (float[]){5}}));
    CHECK_OK(rp_replay_run(downstream));
    CHECK_READS(downstream, "sum", 5);
    rp_tensor_release(claimed);
    rp_replay_release(replay);
    rp_replay_release(downstream);
}

DEVICE_TEST(device_failures, running_out_of_memory_is_a_failure_like_any_other) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *count = rp_capture_state_filled(capture, "count", RP_I32, RP_SHAPE(), 0);
    rp_capture_update(capture, count, rp_add_scalar(count, 1));
    rp_capture_output(capture, "ones", rp_ones(capture, RP_F32, RP_SHAPE(n)));
    rp_replay *replay = replay_captured(device, capture);
    CHECK_OK(rp_replay_set(replay, "n", 0x1p46));
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_device_sync(device), RP_OUT_OF_MEMORY, "output \"ones\"", "70368744177664");
    CHECK_OK(rp_replay_set(replay, "n", 0x1p50));
    CHECK_FAILS(rp_replay_run(replay), RP_LIMIT_EXCEEDED, "2^48");
    CHECK_OK(rp_replay_set(replay, "n", 2));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "ones", 1, 1);
    CHECK_READS(replay, "count", 1);
    rp_replay_release(replay);
}
