#include "bench/stream.h"

#include "bench/idle.h"
#include "bench/measure.h"
#include "bench/study.h"
#include "common/options.h"
#include "common/recording.h"
#include "common/report.h"

#include <reprise/reprise.h>

#include <math.h>
#include <stdio.h>

typedef enum loop_kind {
    RUN,      /* on a real device */
    IDLE,     /* on the idle one */
    RESTLESS, /* likewise, and no step starts as the one before did */
} loop_kind;

typedef struct loop {
    loop_kind kind;
    bool is_odd;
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
    if (l->kind == RESTLESS) {
        l->is_odd = !l->is_odd;
        rp_zeros(l->model.capture, l->is_odd ? RP_F32 : RP_F64, RP_SHAPE());
    }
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

static rp_status measure_loop(const workload *chosen, rp_device *device, rp_replay *captured,
                              loop_kind kind, double duration_ms, double *out_step_ms) {
    loop l = {.kind = kind, .workload = chosen, .device = device};
    rp_status status = recording_stream_from(captured, chosen->learning_rate, &l.model);
    status = status || kind != RUN ? status : check_first_results(&l, captured);
    status = status ? status : measure_calls(device, step, &l, duration_ms, out_step_ms);
    end_loop(&l);
    return status;
}

rp_status measure_stream(const workload *chosen, rp_device *device, rp_replay *captured,
                         double duration_ms, double *out_step_ms) {
    return measure_loop(chosen, device, captured, RUN, duration_ms, out_step_ms);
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

/* A whole step of a workload, divided by its ops. */
typedef struct figure {
    const char *key;
    const workload *workload;
    loop_kind kind;
    size_t ops; /* unless it is given, those of the captured graph */
    double ns;
} figure;

static rp_status measure_figure(figure *f, rp_device *device, double duration_ms) {
    rp_graph *graph = NULL;
    rp_replay *captured = NULL;
    double step_ms = 0;
    RP_TRY(workload_capture(f->workload, &graph));
    rp_status status = rp_replay_create(device, graph, &captured);
    status = status ? status : workload_bind_random(f->workload, graph, captured);
    status = status ? status
                    : measure_loop(f->workload, device, captured, f->kind, duration_ms, &step_ms);
    f->ops = f->ops ? f->ops : rp_graph_op_count(graph);
    f->ns = 1e6 * step_ms / (double)f->ops;
    rp_replay_release(captured);
    rp_graph_release(graph);
    return status;
}

static rp_status report_figures(const figure *figures, size_t count, bool json) {
    static const char *const meanings[] = {
        [RUN] = "recording, cutting and running",
        [IDLE] = "recording and cutting",
        [RESTLESS] = "recording and cutting, if no step repeats the one before",
    };
    if (json) {
        json_t *object = json_pack("{s:s}", "workload", "recording");
        for (const figure *f = figures; f < figures + count; f++) {
            json_object_set_new(object, f->key, json_real(f->ns));
        }
        return print_json(object);
    }
    for (const figure *f = figures; f < figures + count; f++) {
        printf("%4.0f ns an op for the %4zu ops of %-11s  %s\n", f->ns, f->ops, f->workload->name,
               meanings[f->kind]);
    }
    return RP_OK;
}

rp_status bench_recording(const study_setup *setup) {
    const workload calls = {"elementwise", elementwise_calls, 0, 0};
    figure figures[] = {
        {"ns_per_op", &calls, .kind = RUN, .ops = CALLS},
        {"ns_per_op_of_tiny", find_workload("tiny"), .kind = RUN},
        {"idle_ns_per_op_of_tiny", find_workload("tiny"), .kind = IDLE},
        {"idle_ns_per_op_of_mlp", find_workload("mlp"), .kind = IDLE},
        {"idle_ns_per_op_of_cnn", find_workload("cnn"), .kind = IDLE},
        {"idle_ns_per_op_of_gpt", find_workload("gpt"), .kind = IDLE},
        {"idle_ns_per_op_of_lstm", find_workload("lstm"), .kind = IDLE},
        {"unrepeated_ns_per_op_of_tiny", find_workload("tiny"), .kind = RESTLESS},
        {"unrepeated_ns_per_op_of_gpt", find_workload("gpt"), .kind = RESTLESS},
    };
    rp_device *idle = NULL;
    rp_status status = open_idle_device(&idle);
    for (figure *f = figures; !status && f < figures + COUNT_OF(figures); f++) {
        status = measure_figure(f, f->kind == RUN ? setup->device : idle, setup->duration_ms);
    }
    rp_device_release(idle);
    return status ? status : report_figures(figures, COUNT_OF(figures), setup->json);
}
