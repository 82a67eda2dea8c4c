/* Handlers that work on the device. Those that take host copies are in the device suite. */
#include "tests/cuda/support.h"

#include "engine/cuda/driver.h"

#include <string.h>

TestSuite(gpu_custom, .timeout = 900);

static int host_calls;

static rp_status on_host(const rp_custom_call *call) {
    host_calls++;
    memcpy(call->outputs[0].data, call->inputs[0].data, 2 * sizeof(float));
    return call->stream ? rp_fail(RP_INTERNAL_ERROR, "it has a stream") : RP_OK;
}

/* Copies the first two elements, and leaves the third as it finds it. */
static rp_status on_device(const rp_custom_call *call) {
    if (strcmp(call->device, "cuda:0") != 0) {
        return rp_fail(RP_INTERNAL_ERROR, "it was called for %s", call->device);
    }
    return RP_CU(cuMemcpyDtoDAsync, rp_device_pointer(call->outputs[0].data),
                 rp_device_pointer(call->inputs[0].data), 2 * sizeof(float), call->stream);
}

static rp_replay *replay_with_call(const char *device_name) {
    rp_device *device = open_named(device_name, NULL);
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(3));
    rp_tensor *copied = rp_custom(capture, "copy", (rp_tensor *[]){rp_neg(x)}, 1,
                                  &(rp_custom_result){RP_F32, RP_SHAPE(3)}, 1, NULL);
    rp_replay *replay = replay_of(device, graph_of(capture, rp_mul(copied, x)));
    rp_device_release(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 2, 3, 4);
    CHECK_OK(rp_replay_run(replay));
    return replay;
}

Test(gpu_custom, each_device_calls_its_own_handler_and_the_gpu_is_not_waited_for) {
    CHECK_OK(
        rp_custom_register("copy", &(rp_custom_definition){sizeof(rp_custom_definition), on_host,
                                                           .cuda_handler = on_device}));
    rp_replay *replay = replay_with_call("cuda:0");
    if (simulator_if_any()) {
        sim_counters before = simulator()->counters();
        CHECK_OK(rp_replay_run(replay));
        cr_assert_eq(simulator()->counters().graph_launches - before.graph_launches, 2);
        cr_assert_eq(simulator()->counters().synchronizations, before.synchronizations);
    }
    CHECK_READS(replay, "y", -4, -9, 0);
    rp_replay_release(replay);
    cr_assert_eq(host_calls, 0);
    replay = replay_with_call("reference");
    CHECK_READS(replay, "y", -4, -9, 0);
    rp_replay_release(replay);
    cr_assert_eq(host_calls, 1);
}

Test(gpu_custom, a_handler_for_cuda_alone_is_never_given_host_memory) {
    CHECK_OK(rp_custom_register(
        "copy", &(rp_custom_definition){sizeof(rp_custom_definition), .cuda_handler = on_device}));
    rp_replay *replay = replay_with_call("reference");
    CHECK_FAILS(rp_replay_read(replay, "y", &(rp_array){0}), RP_NOT_FOUND, "copy", "CUDA");
    rp_replay_release(replay);
}
