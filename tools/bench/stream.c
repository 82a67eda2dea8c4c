#include "bench/stream.h"

#include "bench/measure.h"
#include "common/recording.h"
#include "common/report.h"

#include <reprise/reprise.h>

#include <math.h>
#include <stdio.h>

typedef struct loop {
    const workload *workload;
    rp_device *device;
    recording model;
    rp_tensor *result;
} loop;

static rp_status step(void *context) {
    loop *l = context;
    rp_tensor_release(l->result);
    l->model.capture = rp_scope_begin(l->device);
    l->model.count = 0;
    l->result = rp_keep(l->workload->record(&l->model));
    return rp_scope_end(l->model.capture);
}

static void end_loop(loop *l) {
    rp_tensor_release(l->result);
    recording_release_stream(&l->model);
}

static rp_status check_first_results(loop *l, rp_replay *captured) {
    for (int i = 0; i < 3; i++) {
        rp_array results[2] = {0};
        RP_TRY(step(l));
        RP_TRY(rp_replay_run(captured));
        RP_TRY(rp_tensor_read(l->result, &results[0]));
        rp_status status = rp_replay_read(captured, "result", &results[1]);
        for (int64_t j = 0; !status && j < rp_array_count(&results[0]); j++) {
            double streamed = rp_array_get(&results[0], j);
            double expected = rp_array_get(&results[1], j);
            if (!(fabs(streamed - expected) <= 1e-4 * (1 + fabs(expected)))) {
                status = rp_fail(RP_INTERNAL_ERROR,
                                 "the stream gives %g where the captured step gives %g", streamed,
                                 expected);
            }
        }
        rp_array_release(&results[0]);
        rp_array_release(&results[1]);
        RP_TRY(status);
    }
    return RP_OK;
}

rp_status measure_stream(const workload *chosen, rp_device *device, rp_replay *captured,
                         double duration_ms, double *out_step_ms) {
    loop l = {.workload = chosen, .device = device};
    rp_status status = recording_stream_from(captured, chosen->learning_rate, &l.model);
    status = status ? status : check_first_results(&l, captured);
    status = status ? status : measure_calls(device, step, &l, duration_ms, out_step_ms);
    end_loop(&l);
    return status;
}

enum {
    ROUNDS = 250,
    CALLS = 4 * ROUNDS
};

static rp_tensor *elementwise_calls(recording *r) {
    rp_tensor *x = add_input(r, "x", RP_F32, RP_SHAPE(4, 4));
    rp_tensor *y = x;
    for (int round = 0; round < ROUNDS; round++) {
        rp_tensor *product = rp_mul(y, x);
        y = rp_sub(rp_abs(product), rp_add(x, y));
    }
    return y;
}

/* Gives the time of a step, and the number of primitive ops in it. */
static rp_status time_recording(const workload *chosen, rp_device *device, double duration_ms,
                                double *out_ns, size_t *out_ops) {
    rp_graph *graph = NULL;
    rp_replay *captured = NULL;
    double step_ms = 0;
    RP_TRY(workload_capture(chosen, &graph));
    rp_status status = rp_replay_create(device, graph, &captured);
    status = status ? status : workload_bind_random(chosen, graph, captured);
    status = status ? status : measure_stream(chosen, device, captured, duration_ms, &step_ms);
    *out_ns = 1e6 * step_ms;
    *out_ops = rp_graph_op_count(graph);
    rp_replay_release(captured);
    rp_graph_release(graph);
    return status;
}

rp_status bench_recording(rp_device *device, double duration_ms, bool json) {
    double calls_ns = 0;
    double step_ns = 0;
    size_t ops = 0;
    RP_TRY(time_recording(&(workload){"calls", elementwise_calls, 0, 0}, device, duration_ms,
                          &calls_ns, &ops));
    RP_TRY(time_recording(find_workload("tiny"), device, duration_ms, &step_ns, &ops));
    if (json) {
        return print_json(json_pack("{s:s, s:f, s:f}", "workload", "recording", "ns_per_op",
                                    calls_ns / CALLS, "ns_per_op_of_tiny", step_ns / (double)ops));
    }
    printf("%.0f ns an op for %d elementwise ops\n", calls_ns / CALLS, CALLS);
    printf("%.0f ns an op for the %zu ops of tiny, with its gradients and optimizer\n",
           step_ns / (double)ops, ops);
    return RP_OK;
}
