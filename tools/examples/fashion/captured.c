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

/* Every rank gets the mean gradient, so their weights stay the same. */
static void average_over_ranks(const learner *l, rp_capture *capture, rp_tensor **gradients) {
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    size_t count = 2 * l->model->layers;
    if (l->top_k == 0) {
        rp_all_reduce_many(gradients, count, ranks, RP_MEAN);
        return;
    }
    const rp_compressor compressor = rp_compressor_top_k(l->top_k);
    for (size_t i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "residual%zu", i);
        rp_tensor *residual =
            rp_capture_state_filled(capture, name, RP_F32, rp_tensor_shape(gradients[i]), 0);
        gradients[i] =
            rp_all_reduce_compressed(gradients[i], residual, ranks, RP_MEAN, &compressor);
    }
}

/* A training step gives its loss and updates the weights. A test step counts right answers. */
static rp_status capture_step(const learner *l, bool training, rp_graph **out_graph) {
    const model *m = l->model;
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_U8, RP_SHAPE(batch, PIXELS));
    rp_tensor *y = rp_capture_input(capture, "y", RP_I64, RP_SHAPE(batch));
    rp_tensor *parameters[2 * MOST_LAYERS];
    declare_parameters(capture, m, parameters);
    if (training) {
        rp_tensor *loss = model_loss(m, parameters, x, y);
        rp_tensor *rate = rp_capture_scalar(capture, "lr", RP_F32);
        rp_tensor *gradients[2 * MOST_LAYERS];
        rp_grads(loss, parameters, 2 * m->layers, gradients);
        if (l->ranks) {
            average_over_ranks(l, capture, gradients);
        }
        rp_adam_apply(gradients, parameters, 2 * m->layers, rate, NULL);
        rp_capture_output(capture, "loss", loss);
    } else {
        rp_capture_output(capture, "correct", model_right_answers(m, parameters, x, y));
    }
    return rp_capture_end(capture, out_graph);
}

/* The second graph reads the weights where they are, on the device. */
static rp_status start(learner *l, uint64_t *seed) {
    RP_TRY(capture_step(l, true, &l->graph));
    RP_TRY(rp_replay_create(l->device, l->graph, &l->train));
    RP_TRY(l->ranks ? rp_replay_bind_communicator(l->train, "ranks", l->ranks) : RP_OK);
    RP_TRY(write_random_weights(l->train, l->graph, seed));
    rp_graph *test_graph = NULL;
    RP_TRY(capture_step(l, false, &test_graph));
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
