/* What varies between replays does vary, and what a run gave stays as it was. */
#include "tests/capture/device_support.h"

#include <string.h>

TestSuite(device_replay, .timeout = 300);

/* w becomes w - lr * 1, by way of a gradient. */
static rp_replay *descending_replay(rp_device *device) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(), 1);
    rp_sgd(rp_add_scalar(w, 3), &w, 1, rp_capture_scalar(capture, "lr", RP_F32), NULL);
    return replay_captured(device, capture);
}

DEVICE_TEST(device_replay, a_scalar_is_not_frozen_and_compiles_nothing) {
    rp_replay *replay = descending_replay(device);
    for (int step = 1; step <= 3; step++) {
        CHECK_OK(rp_replay_set(replay, "lr", 1.0 / (1 << step)));
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "w", 1.0 / (1 << step));
    }
    uint64_t plans = counter_of(device, RP_COUNTER_PLANS_BUILT);
    uint64_t kernels = counter_of(device, RP_COUNTER_KERNELS_COMPILED);
    for (int step = 0; step <= 1024; step++) {
        CHECK_OK(rp_replay_set(replay, "lr", step / 1024.0));
        CHECK_OK(rp_replay_run(replay));
    }
    CHECK_READS(replay, "w", 0.125 - 512.5);
    cr_assert_eq(counter_of(device, RP_COUNTER_PLANS_BUILT), plans);
    cr_assert_eq(counter_of(device, RP_COUNTER_KERNELS_COMPILED), kernels);
    rp_replay_release(replay);
}

DEVICE_TEST(device_replay, a_repeat_is_that_many_runs) {
    rp_replay *replay = descending_replay(device);
    CHECK_OK(rp_replay_set(replay, "lr", 1));
    CHECK_OK(rp_replay_repeat(replay, 0));
    CHECK_READS(replay, "w", 1);
    CHECK_OK(rp_replay_repeat(replay, 100));
    CHECK_READS(replay, "w", -99);
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 100);
    rp_replay_release(replay);
}

enum {
    MASK_SIZE = 1024
};

static rp_array next_mask(rp_replay *replay) {
    rp_array mask = {0};
    rp_array gradient = {0};
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_read(replay, "mask", &mask));
    CHECK_OK(rp_replay_read(replay, "gradient", &gradient));
    cr_assert_arr_eq(mask.data, gradient.data, MASK_SIZE * sizeof(float));
    rp_array_release(&gradient);
    return mask;
}

DEVICE_TEST(device_replay, each_run_draws_a_new_mask_and_the_seed_repeats_them) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_state_filled(capture, "x", RP_F32, RP_SHAPE(MASK_SIZE), 1);
    rp_tensor *mask = rp_dropout(x, 0.5);
    rp_capture_output(capture, "mask", mask);
    rp_capture_output(capture, "gradient", rp_grad(rp_sum(mask, RP_ALL_AXES, false), x));
    rp_replay *replay = replay_captured(device, capture);

    const uint64_t seeds[] = {7, 7, 8};
    rp_array masks[9];
    for (int run = 0; run < 9; run++) {
        CHECK_OK(run % 3 ? RP_OK : rp_device_seed(device, seeds[run / 3]));
        masks[run] = next_mask(replay);
        for (int earlier = 0; earlier < run; earlier++) {
            bool same = !memcmp(masks[run].data, masks[earlier].data, MASK_SIZE * sizeof(float));
            cr_assert_eq(same, run < 6 && earlier == run - 3, "runs %d and %d", earlier, run);
        }
    }
    for (int run = 0; run < 9; run++) {
        rp_array_release(&masks[run]);
    }
    rp_replay_release(replay);
}

static rp_replay *averaging_replay(rp_device *device, bool declare_dim) {
    rp_capture *capture = rp_capture_begin();
    rp_dim count = declare_dim ? rp_capture_dim(capture, "batch") : 2;
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(count));
    rp_capture_output(capture, "mean", rp_mean(x, RP_ALL_AXES, false));
    return replay_captured(device, capture);
}

DEVICE_TEST(device_replay, a_batch_size_is_not_frozen) {
    rp_replay *varying = averaging_replay(device, true);
    rp_replay *fixed = averaging_replay(device, false);
    WRITE(varying, "x", RP_F32, RP_SHAPE(2), 1, 2);
    CHECK_OK(rp_replay_run(varying));
    CHECK_READS(varying, "mean", 1.5);
    WRITE(varying, "x", RP_F32, RP_SHAPE(4), 1, 2, 3, 6);
    CHECK_OK(rp_replay_run(varying));
    CHECK_READS(varying, "mean", 3);
    CHECK_FAILS(write_numbers(fixed, "x", RP_F32, RP_SHAPE(4), NUMBERS(1, 2, 3, 6)),
                RP_INVALID_ARGUMENT, "input \"x\"", "f32[2]", "f32[4]");
    rp_replay_release(varying);
    rp_replay_release(fixed);
}

DEVICE_TEST(device_replay, a_later_run_does_not_overwrite_an_output) {
    rp_replay *replay = summing_replay(device);
    rp_tensor *sums[3];
    for (int step = 0; step < 3; step++) {
        WRITE(replay, "x", RP_F32, RP_SHAPE(2), step + 1);
        CHECK_OK(rp_replay_run(replay));
        CHECK_OK(rp_replay_get(replay, "sum", &sums[step]));
    }
    rp_replay_release(replay);
    for (int step = 0; step < 3; step++) {
        CHECK_HOLDS(sums[step], 2 * (step + 1));
        rp_tensor_release(sums[step]);
    }
}

static rp_tensor *drop_first_and_append_ten(rp_capture *capture, rp_tensor *x) {
    rp_tensor *parts[] = {rp_narrow(x, 0, 1, 2), rp_full(capture, RP_F32, RP_SHAPE(1), 10)};
    return rp_concat(parts, 2, 0);
}

DEVICE_TEST(device_replay, an_output_can_be_fed_back_as_an_input) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(3));
    rp_capture_output(capture, "next", drop_first_and_append_ten(capture, x));
    rp_replay *replay = replay_captured(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 0, 1, 2);
    CHECK_OK(rp_replay_run(replay));
    rp_tensor *next = NULL;
    CHECK_OK(rp_replay_get(replay, "next", &next));
    CHECK_OK(rp_replay_bind(replay, "x", next));
    CHECK_OK(rp_replay_run(replay));
    CHECK_HOLDS(next, 1, 2, 10);
    CHECK_READS(replay, "next", 2, 10, 10);
    rp_tensor_release(next);
    rp_replay_release(replay);
}

DEVICE_TEST(device_replay, an_update_does_not_race_with_views_of_its_state) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *queue = rp_capture_state(capture, "queue", RP_F32, RP_SHAPE(3));
    rp_tensor *x = rp_capture_state(capture, "x", RP_F32, RP_SHAPE(4));
    rp_capture_update(capture, queue, drop_first_and_append_ten(capture, queue));
    rp_capture_update(capture, x, rp_add(x, rp_flip(x, RP_AXES(0))));
    rp_capture_output(capture, "old", x);
    rp_replay *replay = replay_captured(device, capture);
    WRITE(replay, "queue", RP_F32, RP_SHAPE(3), 0, 1, 2);
    WRITE(replay, "x", RP_F32, RP_SHAPE(4), 1, 2, 3, 4);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "queue", 1, 2, 10);
    CHECK_READS(replay, "x", 5, 5, 5, 5);
    CHECK_READS(replay, "old", 1, 2, 3, 4);
    rp_replay_release(replay);
}

DEVICE_TEST(device_replay, overlapping_bindings_act_as_separate_copies_or_fail) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(4));
    rp_tensor *w = rp_capture_state(capture, "w", RP_F32, RP_SHAPE(4));
    rp_tensor *fixed = rp_capture_state(capture, "fixed", RP_F32, RP_SHAPE(4));
    rp_tensor *other = rp_capture_state_filled(capture, "other", RP_F32, RP_SHAPE(4), 0);
    rp_tensor *flipped = rp_flip(rp_add(x, rp_mul_scalar(fixed, 10)), RP_AXES(0));
    rp_capture_update(capture, w, rp_add(rp_mul_scalar(w, 100), flipped));
    rp_capture_update(capture, other, flipped);
    rp_replay *replay = replay_captured(device, capture);

    rp_tensor *shared = TENSOR(device, RP_F32, RP_SHAPE(4), 1, 2, 3, 4);
    CHECK_OK(rp_replay_bind(replay, "x", shared));
    CHECK_OK(rp_replay_bind(replay, "w", shared));
    CHECK_OK(rp_replay_bind(replay, "fixed", shared));
    CHECK_OK(rp_replay_run(replay));
    CHECK_HOLDS(shared, 144, 233, 322, 411);
    CHECK_READS(replay, "other", 44, 33, 22, 11);

    CHECK_OK(rp_replay_bind(replay, "other", shared));
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_device_sync(device), RP_INVALID_ARGUMENT, "state \"w\"", "state \"other\"");
    CHECK_HOLDS(shared, 144, 233, 322, 411);
    rp_tensor_release(shared);
    rp_replay_release(replay);
}

DEVICE_TEST(device_replay, a_dim_may_be_zero_after_a_normal_run) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2, n));
    rp_capture_output(capture, "sums", rp_sum(x, RP_AXES(1), false));
    rp_capture_output(capture, "negated", rp_neg(x));
    rp_replay *replay = replay_captured(device, capture);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), 1, 2, 3, 4);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sums", 3, 7);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 0));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sums", 0, 0);
    CHECK_READS(replay, "negated");
    rp_replay_release(replay);
}

static void check_sum_of_ones(rp_replay *replay, int count) {
    WRITE(replay, "x", RP_F32, RP_SHAPE(count), 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", count);
}

DEVICE_TEST(device_replay, endless_sizes_build_five_plans) {
    rp_replay *replay = summing_replay(device);
    for (int count = 0; count <= 512; count++) {
        check_sum_of_ones(replay, count);
        check_sum_of_ones(replay, count % 6);
    }
    cr_assert_leq(counter_of(device, RP_COUNTER_PLANS_BUILT), 5);
    rp_replay_release(replay);
}

DEVICE_TEST(device_replay, a_new_replay_for_each_size_builds_no_more) {
    for (int count = 0; count < 40; count++) {
        rp_replay *replay = summing_replay(device);
        check_sum_of_ones(replay, count);
        rp_replay_release(replay);
    }
    cr_assert_leq(counter_of(device, RP_COUNTER_PLANS_BUILT), 5);
}

DEVICE_TEST(device_replay, the_start_of_a_range_is_a_checked_binding) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *log = rp_capture_state_filled(capture, "log", RP_I32, RP_SHAPE(8), -1);
    rp_tensor *entry = rp_capture_scalar(capture, "entry", RP_I32);
    rp_range range = rp_capture_range(capture, "position", 1);
    rp_capture_update(capture, log, rp_slice_assign(log, 0, range, 1, entry));
    rp_replay *replay = replay_captured(device, capture);
    for (int position = 0; position <= 8; position++) {
        CHECK_OK(rp_replay_set_integer(replay, "position", position));
        CHECK_OK(rp_replay_set_integer(replay, "entry", INT64_C(10) * position));
        CHECK_OK(position == 2 || position == 8 ? RP_OK : rp_replay_run(replay));
    }
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "position = 8");
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "position = 8");
    CHECK_READS(replay, "log", 0, 10, -1, 30, 40, 50, 60, 70);
    cr_assert_leq(counter_of(device, RP_COUNTER_PLANS_BUILT), 1);
    rp_replay_release(replay);
}

DEVICE_TEST(device_replay, steady_steps_take_no_more_memory_and_send_little) {
    enum {
        ROWS = 16,
        BATCH_BYTES = ROWS * (CLASSIFIER_FEATURES * 4 + 8),
        STEPS = 20
    };
    rp_replay *replay = classifier_replay(device);
    write_batch(replay, 0, ROWS);
    CHECK_OK(rp_replay_run(replay));
    uint64_t live = counter_of(device, RP_COUNTER_LIVE_BYTES);
    uint64_t sent = counter_of(device, RP_COUNTER_BYTES_SENT);
    for (int step = 1; step <= STEPS; step++) {
        write_batch(replay, step, ROWS);
        CHECK_OK(rp_replay_set(replay, "lr", 0.01 / step));
        CHECK_OK(rp_replay_run(replay));
        rp_tensor *loss = NULL;
        CHECK_OK(rp_replay_get(replay, "loss", &loss));
        rp_tensor_release(loss);
    }
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), live);
    cr_assert_leq(counter_of(device, RP_COUNTER_BYTES_SENT) - sent, STEPS * (BATCH_BYTES + 256));
    rp_replay_release(replay);
}
