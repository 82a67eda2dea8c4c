/* Opening devices, losing them, and what they load. */
#include "tests/cuda/support.h"

#include <cuda.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(devices, .timeout = 900);

#define OPEN_FAILS(name, options, ...)                                                             \
    CHECK_FAILS(rp_device_open(name, options, &(rp_device *){NULL}), __VA_ARGS__)
#define OPTIONS(...) (&(rp_device_options){sizeof(rp_device_options), __VA_ARGS__})

static size_t count_devices(void) {
    rp_device_info *devices = NULL;
    size_t count = 0;
    CHECK_OK(rp_device_list(NULL, NULL, &devices, &count));
    rp_free(devices);
    return count;
}

static double first_loss(rp_device *device) {
    rp_replay *replay = replay_of(device, classifier_step());
    double loss = 0;
    bind_classifier(replay, 3);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_item(replay, "loss", &loss));
    rp_replay_release(replay);
    return loss;
}

#define LOG_4 1.3862943611

Test(devices, each_is_listed_runs_its_own_architecture_and_leaves_nothing_behind) {
    cr_assert_eq(count_devices(), 2 + 3);
    rp_device *devices[] = {open_named("cuda:0", NULL), open_named("cuda:1", NULL),
                            open_named("cuda:2", NULL)};
    rp_tensor *tensor = TENSOR(devices[0], RP_I16, RP_SHAPE(3), 1, 2, 3);
    for (int i = 0; i < 3; i++) {
        cr_assert_float_eq(first_loss(devices[i]), LOG_4, 1e-6);
        rp_tensor *moved = NULL;
        CHECK_OK(rp_tensor_to(tensor, devices[(i + 1) % 3], &moved));
        rp_tensor_release(tensor);
        tensor = moved;
    }
    CHECK_HOLDS(tensor, 1, 2, 3);
    rp_tensor_release(tensor);
    for (int i = 0; i < 3; i++) {
        rp_device_release(devices[i]);
    }
    cr_assert_eq(simulator()->counters().live_allocations, 0);
    cr_assert_eq(simulator()->counters().live_objects, 0);
}

Test(devices, a_name_or_a_target_that_does_not_fit_is_an_error) {
    OPEN_FAILS("cuda:3", NULL, RP_NOT_FOUND, "cuda:3", "3 CUDA devices");
    static const char *const names[] = {"cuda", "cuda:", "cuda:-1", "cuda:00", "cuda:4294967296"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        OPEN_FAILS(names[i], NULL, RP_NOT_FOUND, "cuda:N");
    }
    OPEN_FAILS("cuda:0", OPTIONS(.target = "sm_80"), RP_UNSUPPORTED, "sm_90", "sm_80");
    OPEN_FAILS("cuda:0", OPTIONS(.target = "x86-64-v3"), RP_UNSUPPORTED, "x86-64-v3");
    OPEN_FAILS("cpu", OPTIONS(.target = "sm_90"), RP_UNSUPPORTED, "sm_90");
    rp_device_release(open_named("cuda:1", OPTIONS(.target = "sm_80")));
}

Test(devices, a_machine_without_any_says_so) {
    setenv("REPRISE_SIMULATOR_DEVICES", "0", 1);
    OPEN_FAILS("cuda:0", NULL, RP_NOT_FOUND, "cuda:0", "CUDA_ERROR_NO_DEVICE");
    cr_assert_eq(count_devices(), 2);
}

Test(devices, an_old_driver_is_named) {
    setenv("REPRISE_SIMULATOR_DRIVER_VERSION", "11080", 1);
    OPEN_FAILS("cuda:0", NULL, RP_UNSUPPORTED, "too old", "CUDA 11.8");
}

Test(devices, running_out_of_memory_is_a_failure_and_the_device_goes_on) {
    setenv("REPRISE_SIMULATOR_MEMORY", "200000000", 1);
    rp_device *device = open_named("cuda:1", NULL);
    /* The first is beyond the device's size, and the second beyond what is left of it. */
    static const uint64_t sizes[] = {300000000, 190000000};
    for (int i = 0; i < 2; i++) {
        rp_buffer *buffer = NULL;
        CHECK_OK(rp_buffer_allocate(device, sizes[i], &buffer));
        CHECK_FAILS(rp_device_sync(device), RP_OUT_OF_MEMORY, i ? "GPU has no room" : "are in use");
        rp_buffer_release(buffer);
    }
    cr_assert_float_eq(first_loss(device), LOG_4, 1e-6);
    rp_device_release(device);
}

Test(devices, one_that_cannot_be_opened_for_want_of_memory_leaves_nothing_behind) {
    setenv("REPRISE_SIMULATOR_MEMORY", "1000000", 1);
    OPEN_FAILS("cuda:0", NULL, RP_OUT_OF_MEMORY, "cuda:0");
    cr_assert_eq(simulator()->counters().live_allocations + simulator()->counters().live_objects,
                 0);
}

Test(devices, a_sticky_error_fails_all_that_follows_on_that_device_alone) {
    rp_device *device = open_named("cuda:0", NULL);
    rp_device *other = open_named("cuda:1", NULL);
    rp_replay *replay = replay_of(device, classifier_step());
    bind_classifier(replay, 3);
    CHECK_OK(rp_replay_run(replay));
    simulator()->inject_error(0, CUDA_ERROR_ILLEGAL_ADDRESS);
    for (int i = 0; i < 2; i++) {
        CHECK_FAILS(rp_replay_item(replay, "loss", &(double){0}), RP_UNAVAILABLE, "lost",
                    "CUDA_ERROR_ILLEGAL_ADDRESS");
        CHECK_FAILS(rp_replay_read(replay, "w", &(rp_array){0}), RP_UNAVAILABLE, "lost");
        CHECK_FAILS(rp_device_sync(device), RP_UNAVAILABLE, "checkpoint");
        CHECK_OK(rp_replay_run(replay));
    }
    rp_replay_release(replay);
    rp_device_release(device);
    OPEN_FAILS("cuda:0", NULL, RP_UNAVAILABLE, "lost");
    cr_assert_float_eq(first_loss(other), LOG_4, 1e-6);
    rp_device_release(other);
}

/* Gives how many kernels that compiled, up to 100. */
static int compile_in_child(const char *name, const char *cache) {
    pid_t child = fork();
    if (child == 0) {
        rp_device *device = open_named(name, OPTIONS(.cache = cache));
        first_loss(device);
        uint64_t compiled = counter_of(device, RP_COUNTER_KERNELS_COMPILED);
        rp_device_release(device);
        _exit((int)compiled);
    }
    int status = 0;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert(WIFEXITED(status));
    return WEXITSTATUS(status);
}

Test(devices, a_warm_start_loads_no_compiler_and_another_architecture_is_a_miss) {
    const char *cache = scratch_path("cache.db");
    int kernels = compile_in_child("cuda:0", cache);
    cr_assert_gt(kernels, 0);
    cr_assert_eq(compile_in_child("cuda:2", cache), kernels);
    rp_device *device = open_named("cuda:0", OPTIONS(.cache = cache));
    cr_assert_not(has_mapped("libcublas"));
    cr_assert_float_eq(first_loss(device), LOG_4, 1e-6);
    cr_assert_eq(counter_of(device, RP_COUNTER_KERNELS_COMPILED), 0);
    cr_assert(has_mapped("libcublas"));
    cr_assert_not(has_mapped("libnvrtc") || has_mapped("libLLVM"));
    rp_device_release(device);
}
