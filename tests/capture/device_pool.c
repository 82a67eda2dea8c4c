/* The pool and its limit, as a program sees them. */
#include "tests/capture/buffer_support.h"

TestSuite(device_pool, .timeout = 300);

DEVICE_TEST(device_pool, a_loop_with_new_outputs_takes_nothing_from_the_system) {
    rp_replay *replay = adding_replay(device);
    WRITE(replay, "w", RP_F32, RP_SHAPE(1000), 0);
    WRITE(replay, "x", RP_F32, RP_SHAPE(1000), 1);
    rp_tensor *kept = NULL;
    uint64_t allocations = 0;
    for (int step = 0; step < 100; step++) {
        allocations = step == 3 ? counter_of(device, RP_COUNTER_ALLOCATIONS) : allocations;
        CHECK_OK(rp_replay_run(replay));
        rp_tensor_release(kept);
        CHECK_OK(rp_replay_get(replay, "y", &kept));
    }
    cr_assert_eq(counter_of(device, RP_COUNTER_ALLOCATIONS), allocations);
    cr_assert_geq(counter_of(device, RP_COUNTER_REUSES), 97);
    rp_tensor_release(kept);
    rp_replay_release(replay);
    cr_assert_geq(counter_of(device, RP_COUNTER_PEAK_BYTES), 4 * 4000);
    cr_assert_geq(counter_of(device, RP_COUNTER_POOLED_BYTES), 4 * 4000);
    CHECK_OK(rp_device_trim(device));
    cr_assert_eq(counter_of(device, RP_COUNTER_POOLED_BYTES), 0);
}

static const rp_device_options limited = {.size = sizeof limited, .memory_limit = 10000};

/* Releases the device. */
static void check_limit(rp_device *device) {
    cr_assert_eq(counter_of(device, RP_COUNTER_LIMIT_BYTES), 10000);
    rp_buffer *first = allocated(device, 6000);
    rp_buffer *second = allocated(device, 5000);
    CHECK_FAILS(try_bytes(second, 0, 1), RP_OUT_OF_MEMORY, "5000", "6000", "10000");
    CHECK_OK(rp_buffer_write(second, 0, "ok", 2));
    CHECK_FAILS(rp_device_sync(device), RP_OUT_OF_MEMORY, "5000");
    rp_buffer_release(first);
    CHECK_OK(rp_buffer_write(second, 0, "ok", 2));
    CHECK_BYTES(second, 0, "ok");
    CHECK_FAILS(try_bytes(second, 2, 1), RP_OUT_OF_MEMORY, "5000");
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 5000);
    cr_assert_eq(counter_of(device, RP_COUNTER_POOLED_BYTES), 0);
    rp_buffer_release(second);
    CHECK_OK(rp_device_sync(device));
    rp_device_release(device);
}

Test(device_pool, past_the_limit_work_fails_and_succeeds_once_there_is_room) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", &limited, &device));
    check_limit(device);
}

Test(device_pool, only_the_server_sets_its_limit) {
    hosted_device *hosted = host_device("cpu", &limited);
    const rp_device_options more = {.size = sizeof more, .memory_limit = 20000};
    rp_device *device = NULL;
    CHECK_FAILS(rp_device_open(hosted_url(hosted), &more, &device), RP_INVALID_ARGUMENT,
                "memory_limit");
    CHECK_OK(rp_device_open(hosted_url(hosted), NULL, &device));
    check_limit(device);
    stop_hosting(hosted);
}
