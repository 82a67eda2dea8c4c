#include "tests/cuda/simulator/tests/fixture.h"

#include <pthread.h>

TestSuite(graphs, .init = set_up, .timeout = 60);

static void begin(void) {
    OK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
}

static CUgraphExec finish(void) {
    CUgraph graph;
    CUgraphExec executable;
    OK(cuStreamEndCapture(stream, &graph));
    OK(cuGraphInstantiate(&executable, graph, 0));
    OK(cuGraphDestroy(graph));
    return executable;
}

static void fails_with(CUresult error) {
    CUgraph graph;
    GIVES(cuStreamEndCapture(stream, &graph), error);
    cr_assert_null(graph);
}

static void order(CUstream before, CUstream after) {
    OK(cuEventRecord(event, before));
    OK(cuStreamWaitEvent(after, event, 0));
}

static void set_cell(int index, int value, CUstream in) {
    OK(cuMemsetD8Async((uintptr_t)&pinned[index], value, 1, in));
}

Test(graphs, each_launch_replays_the_captured_arguments) {
    CUmodule module = module_of("if (t == 0) p[0] += first;");
    begin();
    OK(launch(module, 1, 32, 5, stream));
    OK(cuMemcpyHtoDAsync(device, pinned, 4, stream));
    CUgraphExec executable = finish();
    sim_counters before = reprise_simulator.counters();
    OK(cuGraphLaunch(executable, stream));
    OK(cuGraphLaunch(executable, side));
    OK(cuGraphExecDestroy(executable));
    sim_counters after = reprise_simulator.counters();
    GIVES(after.instantiations, 1);
    GIVES(after.graph_launches, 2);
    GIVES(after.graph_kernels, 2);
    GIVES(after.kernel_launches, 0);
    GIVES(after.copies[SIM_TO_DEVICE], before.copies[SIM_TO_DEVICE] + 2);
    GIVES(after.allocations, before.allocations);
    GIVES(pinned[0], 0);
    OK(cuStreamSynchronize(side));
    GIVES(device_cell(0), 10);
}

Test(graphs, independent_branches_follow_the_order) {
    begin();
    set_cell(0, 9, stream);
    order(stream, side);
    set_cell(0, 1, side);
    set_cell(0, 2, stream);
    order(side, stream);
    CUgraphExec executable = finish();
    int last[2];
    for (int reverse = 0; reverse < 2; reverse++) {
        reprise_simulator.set_reverse(reverse);
        OK(cuGraphLaunch(executable, stream));
        OK(cuStreamSynchronize(stream));
        last[reverse] = pinned[0];
    }
    cr_assert_arr_eq(last, ((int[]){2, 1}), sizeof last);
}

Test(graphs, an_external_event_is_recorded_by_each_launch) {
    GIVES(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL),
          CUDA_ERROR_INVALID_VALUE);
    begin();
    set_cell(0, 1, stream);
    OK(cuEventRecordWithFlags(event, stream, CU_EVENT_RECORD_EXTERNAL));
    set_cell(1, 1, stream);
    CUgraphExec executable = finish();
    OK(cuGraphLaunch(executable, stream));
    OK(cuEventSynchronize(event));
    cr_assert_arr_eq(pinned, ((int[]){1, 0}), 2 * sizeof(int));
    OK(cuGraphLaunch(executable, stream));
    GIVES(cuEventQuery(event), CUDA_ERROR_NOT_READY);
}

Test(graphs, a_fork_must_be_joined) {
    begin();
    order(stream, side);
    set_cell(0, 1, side);
    fails_with(CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
    OK(cuStreamSynchronize(side));
    GIVES(pinned[0], 0);
}

#define INVALIDATES(call, error)                                                                   \
    do {                                                                                           \
        begin();                                                                                   \
        GIVES(call, error);                                                                        \
        GIVES(cuMemsetD8Async(device, 0, 4, stream), CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);       \
        fails_with(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);                                         \
    } while (0)

Test(graphs, illegal_calls_invalidate_a_capture) {
    const CUresult unsupported = CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
    int pageable = 0;
    OK(cuEventRecord(other_event, side));
    INVALIDATES(cuStreamSynchronize(stream), unsupported);
    INVALIDATES(cuStreamSynchronize(side), unsupported);
    INVALIDATES(cuEventQuery(other_event), unsupported);
    INVALIDATES(cuMemAlloc(&device, 4), unsupported);
    INVALIDATES(cuMemFreeHost(pinned), unsupported);
    INVALIDATES(cuMemcpyHtoDAsync(device, &pageable, 4, stream), unsupported);
    INVALIDATES(cuMemcpyDtoHAsync(&pageable, device, 4, stream), unsupported);
    INVALIDATES(cuStreamWaitEvent(stream, other_event, 0), CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    INVALIDATES((cuEventRecord(event, stream), cuEventSynchronize(event)),
                CUDA_ERROR_CAPTURED_EVENT);
    INVALIDATES((order(stream, side), cuStreamEndCapture(side, &(CUgraph){0})),
                CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
}

static void *allocate_and_wait(void *unused) {
    push_device(0);
    OK(cuMemAlloc(&device, 4));
    OK(cuStreamSynchronize(side));
    return unused;
}

Test(graphs, a_capture_leaves_other_threads_free) {
    begin();
    pthread_t thread;
    OK(pthread_create(&thread, NULL, allocate_and_wait, NULL));
    OK(pthread_join(thread, NULL));
    OK(cuGraphLaunch(finish(), stream));
}

Test(graphs, what_a_graph_uses_must_stay) {
    begin();
    OK(cuMemsetD8Async(device, 0, 4, stream));
    CUgraphExec executable = finish();
    OK(cuMemFree(device));
    VIOLATES(cuGraphLaunch(executable, stream), "a graph uses memory that was destroyed");
}
