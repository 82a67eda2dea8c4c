/* Captures a training step once, then replays it with each new batch and learning rate. */
#include "examples/fashion/learner.h"

#include "common/random.h"

#include <reprise/reprise.h>

#include <stdio.h>

static void declare_parameters(rp_capture *capture, const model *m, rp_tensor **out_parameters) {
    for (size_t layer = 0; layer < m->layers; layer++) {
        char name[24];
        snprintf(name, sizeof name, "w%zu", layer);
        out_parameters[2 * layer] = rp_capture_state(capture, name, RP_F32, m->weights[layer]);
        name[0] = 'b';
        out_parameters[2 * layer + 1] = rp_capture_state_filled(
            capture, name, RP_F32, RP_SHAPE(m->weights[layer].extents[0]), 0);
    }
}

/* A training step gives its loss and updates the weights. A test step counts right answers. */
static rp_status capture_step(const model *m, bool training, rp_graph **out_graph) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_U8, RP_SHAPE(batch, PIXELS));
    rp_tensor *y = rp_capture_input(capture, "y", RP_I64, RP_SHAPE(batch));
    rp_tensor *parameters[2 * MOST_LAYERS];
    declare_parameters(capture, m, parameters);
    if (training) {
        rp_tensor *loss = model_loss(m, parameters, x, y);
        rp_adam(loss, parameters, 2 * m->layers, rp_capture_scalar(capture, "lr", RP_F32), NULL);
        rp_capture_output(capture, "loss", loss);
    } else {
        rp_capture_output(capture, "correct", model_right_answers(m, parameters, x, y));
    }
    return rp_capture_end(capture, out_graph);
}

/* The second graph reads the weights where they are, on the device. */
static rp_status start(learner *l, uint64_t *seed) {
    RP_TRY(capture_step(l->model, true, &l->graph));
    RP_TRY(rp_replay_create(l->device, l->graph, &l->train));
    RP_TRY(write_random_weights(l->train, l->graph, seed));
    rp_graph *test_graph = NULL;
    RP_TRY(capture_step(l->model, false, &test_graph));
    rp_status status = rp_replay_create(l->device, test_graph, &l->test);
    rp_graph_release(test_graph);
    return status ? status : rp_replay_share_state(l->test, l->train);
}

/* The batch's size binds the dim, so a smaller last batch needs nothing special. */
static rp_status bind_batch(rp_replay *replay, dataset batch) {
    RP_TRY(rp_replay_write(replay, "x", &batch.images));
    return rp_replay_write(replay, "y", &batch.labels);
}

static rp_status train(learner *l, dataset batch, double rate, double *out_loss) {
    RP_TRY(bind_batch(l->train, batch));
    RP_TRY(rp_replay_set(l->train, "lr", rate));
    RP_TRY(rp_replay_run(l->train));
    return out_loss ? rp_replay_item(l->train, "loss", out_loss) : RP_OK;
}

static rp_status test(learner *l, dataset batch, double *out_right_answers) {
    RP_TRY(bind_batch(l->test, batch));
    RP_TRY(rp_replay_run(l->test));
    return rp_replay_item(l->test, "correct", out_right_answers);
}

const form captured_form = {start, train, test};

rp_status save_step(learner *l, dataset batch, double rate, const char *path) {
    RP_TRY(bind_batch(l->train, batch));
    RP_TRY(rp_replay_set(l->train, "lr", rate));
    return rp_replay_save(l->train, path);
}
