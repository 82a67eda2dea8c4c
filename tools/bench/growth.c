#include "bench/study.h"
#include "common/options.h"
#include "common/report.h"
#include "common/timing.h"

#include <reprise/reprise.h>

#include <stdio.h>
#include <stdlib.h>

/* Each records `count` units on x, and may use `list`, which has room for a tensor each. */
typedef rp_tensor *family(rp_capture *capture, rp_tensor *x, rp_tensor **list, size_t count);

/* No two links are alike, so no two kernels are. */
static rp_tensor *chain(rp_capture *capture, rp_tensor *x, rp_tensor **list, size_t count) {
    (void)capture, (void)list;
    for (size_t i = 0; i < count; i++) {
        x = rp_tanh(rp_add(rp_mul_scalar(x, 1 / (double)(i + 2)), x));
    }
    return x;
}

static rp_tensor *training(rp_capture *capture, rp_tensor *x, rp_tensor **list, size_t count) {
    rp_tensor *y = x;
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "w%zu", i);
        list[i] = rp_capture_state_filled(capture, name, RP_F32, RP_SHAPE(16, 16), 0.01);
        y = rp_add(y, rp_tanh(rp_matmul(rp_layer_norm(y, NULL, NULL, 1e-5), list[i])));
    }
    rp_tensor *loss = rp_mse_loss(y, x);
    rp_adam(loss, list, count, rp_full(capture, RP_F32, RP_SHAPE(), 1e-3), NULL);
    return loss;
}

static rp_tensor *branches(rp_capture *capture, rp_tensor *x, rp_tensor **list, size_t count) {
    rp_tensor *rows =
        rp_capture_state_filled(capture, "rows", RP_I64, RP_SHAPE((rp_dim)count, 8, 16), 0);
    for (size_t i = 0; i < count; i++) {
        list[i] = rp_softmax(rp_gather(x, 0, rp_select(rows, 0, (rp_dim)i)), -1);
    }
    return rp_concat(list, count, 0);
}

static rp_status record(family *units, size_t count, rp_graph **out_graph) {
    rp_tensor **list = calloc(count, sizeof(rp_tensor *));
    if (!list) {
        return rp_fail(RP_OUT_OF_MEMORY, "out of memory");
    }
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_state_filled(capture, "x", RP_F32, RP_SHAPE(8, 16), 0.5);
    rp_capture_output(capture, "result", units(capture, x, list, count));
    free(list);
    return rp_capture_end(capture, out_graph);
}

static rp_status time_first_step(rp_device *device, family *units, size_t count, size_t *out_ops,
                                 double *out_ms) {
    rp_graph *graph = NULL;
    rp_replay *replay = NULL;
    RP_TRY(record(units, count, &graph));
    *out_ops = rp_graph_op_count(graph);
    double start = now_ms();
    rp_status status = rp_replay_create(device, graph, &replay);
    status = status ? status : rp_replay_run(replay);
    status = status ? status : rp_device_sync(device);
    *out_ms = now_ms() - start;
    rp_replay_release(replay);
    rp_graph_release(graph);
    return status;
}

static rp_status measure(rp_device *device, json_t *rows, bool prints) {
    enum {
        SAMPLE = 7
    };
    static const struct {
        const char *name;
        family *units;
    } families[] = {{"chain", chain}, {"training", training}, {"branches", branches}};
    for (size_t i = 0; i < COUNT_OF(families); i++) {
        size_t sample_ops = 0;
        double ms = 0;
        RP_TRY(time_first_step(device, families[i].units, SAMPLE, &sample_ops, &ms));
        for (size_t wanted = 1000; wanted <= 100000; wanted *= 10) {
            size_t ops = 0;
            RP_TRY(time_first_step(device, families[i].units, wanted * SAMPLE / sample_ops, &ops,
                                   &ms));
            json_array_append_new(rows, json_pack("{s:s, s:I, s:f}", "graph", families[i].name,
                                                  "ops", (json_int_t)ops, "first_step_ms", ms));
            if (prints) {
                printf("%-9s %6zu ops %8.0f ms %6.1f us an op\n", families[i].name, ops, ms,
                       1000 * ms / (double)ops);
            }
        }
    }
    return RP_OK;
}

rp_status bench_growth(const study_setup *setup) {
    json_t *rows = json_array();
    rp_status status = measure(setup->device, rows, !setup->json);
    if (!status && setup->json) {
        return print_json(json_pack("{s:s, s:o}", "workload", "growth", "graphs", rows));
    }
    json_decref(rows);
    return status;
}
