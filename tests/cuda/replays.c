/* What a replay asks of the driver. */
#include "tests/cuda/support.h"

#include "engine/pending.h"

#include <stdlib.h>

TestSuite(replays, .timeout = 900);

static sim_counters mark;

#define SINCE_MARK(counter) (simulator()->counters().counter - mark.counter)

static rp_replay *warm_classifier(rp_device *device) {
    rp_replay *replay = replay_of(device, classifier_step());
    bind_classifier(replay, 3);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_device_sync(device));
    mark = simulator()->counters();
    return replay;
}

static void check_steady(int64_t steps) {
    rp_device *device = open_named("cuda:0", NULL);
    rp_replay *replay = warm_classifier(device);
    for (int64_t step = 0; step < steps; step++) {
        CHECK_OK(rp_replay_set(replay, "lr", 0.01 / (double)(step + 1)));
        CHECK_OK(rp_replay_run(replay));
    }
    cr_assert_eq(SINCE_MARK(graph_launches), steps);
    cr_assert_eq(SINCE_MARK(copies[SIM_TO_DEVICE]), steps);
    cr_assert_lt(SINCE_MARK(copied_bytes[SIM_TO_DEVICE]), steps * 1024);
    cr_assert_eq(SINCE_MARK(copies[SIM_TO_HOST]) + SINCE_MARK(copies[SIM_ON_DEVICE]), 0);
    cr_assert_eq(SINCE_MARK(kernel_launches) + SINCE_MARK(instantiations), 0);
    cr_assert_eq(SINCE_MARK(allocations), 0);
    cr_assert_eq(SINCE_MARK(synchronizations), 0);
    CHECK_OK(rp_device_sync(device));
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(replays, a_steady_one_is_one_small_copy_and_one_launch_though_the_device_has_run_none) {
    check_steady(RP_MAX_PENDING_RUNS);
}

Test(replays, it_stays_so_for_as_long_as_the_device_keeps_up) {
    setenv("REPRISE_SIMULATOR_QUERY_RUNS", "1", 1);
    check_steady(5 * RP_MAX_PENDING_RUNS);
}

Test(replays, a_host_that_is_far_ahead_waits_and_takes_no_more_memory) {
    rp_device *device = open_named("cuda:0", NULL);
    rp_replay *replay = warm_classifier(device);
    for (int step = 0; step < RP_MAX_PENDING_RUNS + 10; step++) {
        CHECK_OK(rp_replay_run(replay));
    }
    cr_assert_eq(SINCE_MARK(synchronizations), 10);
    cr_assert_eq(SINCE_MARK(allocations), 0);
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(replays, new_inputs_outputs_scalars_and_seeds_never_rebuild_the_graph) {
    rp_device *devices[] = {open_named("cuda:0", NULL), open_named("reference", NULL)};
    rp_replay *replays[] = {warm_classifier(devices[0]), warm_classifier(devices[1])};
    rp_tensor *held[2][10][2];
    for (int step = 0; step < 10; step++) {
        for (int i = 0; i < 2; i++) {
            held[i][step][0] = TENSOR(devices[i], RP_F32, RP_SHAPE(2, 3), step, 1, 0, 2, -1, 3);
            CHECK_OK(rp_replay_bind(replays[i], "x", held[i][step][0]));
            CHECK_OK(rp_replay_set(replays[i], "lr", step * 0.01));
            CHECK_OK(rp_device_seed(devices[i], (uint64_t)step));
            CHECK_OK(rp_replay_run(replays[i]));
            CHECK_OK(rp_replay_get(replays[i], "total", &held[i][step][1]));
        }
    }
    cr_assert_lt(distance_between(replays[0], replays[1], "w"), 1e-5);
    cr_assert_eq(SINCE_MARK(instantiations), 0);
    for (int i = 0; i < 2; i++) {
        for (int step = 0; step < 10; step++) {
            CHECK_HOLDS(held[i][step][1], step + 5);
            rp_tensor_release(held[i][step][0]);
            rp_tensor_release(held[i][step][1]);
        }
        rp_replay_release(replays[i]);
        rp_device_release(devices[i]);
    }
}

Test(replays, state_that_moves_gets_new_graphs_of_which_only_a_few_are_kept) {
    rp_device *device = open_named("cuda:0", NULL);
    rp_replay *replay = warm_classifier(device);
    rp_tensor *snapshots[20];
    for (int step = 0; step < 20; step++) {
        CHECK_OK(rp_replay_get(replay, "w", &snapshots[step]));
        CHECK_OK(rp_replay_run(replay));
    }
    CHECK_OK(rp_device_sync(device));
    cr_assert_eq(SINCE_MARK(instantiations), 20);
    cr_assert_lt(SINCE_MARK(live_objects), 8);
    for (int step = 0; step < 20; step++) {
        rp_tensor_release(snapshots[step]);
    }
    rp_replay_release(replay);
    rp_device_release(device);
}

Test(replays, large_uploads_do_not_wait_for_queued_work_and_do_not_disturb_it) {
    enum {
        COUNT = 1 << 16
    };
    rp_device *device = open_named("cuda:0", NULL);
    rp_capture *capture = rp_capture_begin();
    rp_tensor *total = rp_capture_state_filled(capture, "total", RP_F32, RP_SHAPE(COUNT), 0);
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(COUNT));
    rp_capture_update(capture, total, rp_add(total, x));
    rp_replay *replay = replay_of(device, graph_of(capture, rp_amin(total, RP_AXES(0), false)));
    for (int step = 0; step < 100; step++) {
        WRITE(replay, "x", RP_F32, RP_SHAPE(COUNT), step);
        CHECK_OK(rp_replay_run(replay));
        mark = step == 0 ? simulator()->counters() : mark;
        cr_assert(step > 40 || SINCE_MARK(synchronizations) == 0);
    }
    CHECK_READS(replay, "y", 98.0 * 99 / 2);
    rp_replay_release(replay);
    rp_device_release(device);
}

static double product_with(const rp_device_options *options) {
    rp_device *device = open_named("cuda:0", options);
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(2, 2));
    rp_replay *replay =
        replay_of(device, graph_of(capture, rp_amax(rp_matmul(x, x), RP_AXES(0, 1), false)));
    double y = 0;
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), 0, 1 + 0x1p-16, 1, 0);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_item(replay, "y", &y));
    rp_replay_release(replay);
    rp_device_release(device);
    return y;
}

Test(replays, tf32_is_used_only_when_it_is_asked_for) {
    cr_assert_eq(product_with(NULL), 1 + 0x1p-16);
    cr_assert_eq(product_with(&(rp_device_options){sizeof(rp_device_options), .tf32 = true}), 1);
    setenv("REPRISE_TF32", "1", 1);
    cr_assert_eq(product_with(NULL), 1);
    setenv("REPRISE_TF32", "yes", 1);
    CHECK_FAILS(rp_device_open("cuda:0", NULL, &(rp_device *){NULL}), RP_INVALID_ARGUMENT,
                "REPRISE_TF32");
}

Test(replays, a_profile_has_each_launch_and_the_flops_of_its_products) {
    rp_device *device = open_named("cuda:0", NULL);
    rp_replay *replay = warm_classifier(device);
    rp_profile *profile = NULL;
    CHECK_OK(rp_replay_profile(
        replay,
        &(rp_profile_options){sizeof(rp_profile_options), .steps = 2, .skip_roofline = true},
        &profile));
    double calls = 0;
    double product_flops = 0;
    for (size_t i = 0; i < profile->kernel_count; i++) {
        const rp_kernel_profile *kernel = &profile->kernels[i];
        cr_assert_gt(kernel->ms, 0, "%s has no time", kernel->name);
        calls += kernel->calls;
        product_flops += kernel->flops == 2 * 2 * 3 * 4 ? kernel->flops : 0;
    }
    mark = simulator()->counters();
    CHECK_OK(rp_replay_run(replay));
    cr_assert_eq(calls, SINCE_MARK(graph_kernels) + SINCE_MARK(gemms[SIM_COMPUTE_F32]));
    cr_assert_eq(product_flops, 2 * (2 * 2 * 3 * 4));
    rp_profile_release(profile);
    rp_replay_release(replay);
    rp_device_release(device);
}
