#include "tests/server/training.h"

#include "reprise/reprise.h"
#include "tests/support/check.h"

#include <string.h>

enum {
    BATCH = 8,
    WIDTH = 16,
    CLASSES = 4,
    STEPS_PER_READ = 3
};

static rp_graph *capture_step(void) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(BATCH, WIDTH));
    rp_tensor *y = rp_capture_input(capture, "y", RP_I64, RP_SHAPE(BATCH));
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(WIDTH, CLASSES), 0);
    rp_tensor *loss = rp_cross_entropy(rp_matmul(rp_dropout(x, 0.25), w), y);
    rp_adam(loss, &w, 1, rp_constant(capture, RP_F32, 0.01), NULL);
    rp_capture_output(capture, "loss", loss);
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

training start_training(const char *device, const rp_device_options *options, uint64_t seed) {
    training run = {.seed = seed};
    CHECK_OK(rp_device_open(device, options, &run.device));
    CHECK_OK(rp_device_seed(run.device, seed));
    rp_graph *graph = capture_step();
    CHECK_OK(rp_replay_create(run.device, graph, &run.replay));
    rp_graph_release(graph);
    return run;
}

static rp_status take_step(training *run) {
    float x[BATCH * WIDTH];
    int64_t y[BATCH];
    uint32_t bits = (uint32_t)(run->seed << 16) + (uint32_t)run->steps;
    for (int i = 0; i < BATCH * WIDTH; i++) {
        bits = bits * 1664525 + 1013904223;
        x[i] = (float)(bits >> 24) / 128 - 1;
        y[i / WIDTH] = (bits >> 24) / (256 / CLASSES);
    }
    RP_TRY(rp_replay_write(run->replay, "x", &(rp_array){RP_F32, RP_SHAPE(BATCH, WIDTH), x}));
    RP_TRY(rp_replay_write(run->replay, "y", &(rp_array){RP_I64, RP_SHAPE(BATCH), y}));
    RP_TRY(rp_replay_run(run->replay));
    double loss = 0;
    RP_TRY(++run->steps % STEPS_PER_READ ? RP_OK : rp_replay_item(run->replay, "loss", &loss));
    run->losses += loss;
    return RP_OK;
}

void train_until(training *run, int steps) {
    rp_status status = RP_OK;
    while (run->steps < steps && !status) {
        status = take_step(run);
    }
    CHECK_OK(status);
}

void end_training(training *run) {
    rp_replay_release(run->replay);
    rp_device_release(run->device);
}

void check_as_if_undisturbed(training *run) {
    training local = start_training("cpu", NULL, run->seed);
    train_until(&local, run->steps);
    rp_array expected;
    rp_array actual;
    CHECK_OK(rp_replay_read(local.replay, "w", &expected));
    CHECK_OK(rp_replay_read(run->replay, "w", &actual));
    cr_assert_neq(rp_array_get(&expected, 0), 0);
    cr_assert_arr_eq(actual.data, expected.data, sizeof(float) * WIDTH * CLASSES);
    cr_assert_eq(run->losses, local.losses);
    rp_array_release(&expected);
    rp_array_release(&actual);
    end_training(&local);
}
