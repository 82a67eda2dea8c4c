/* The same training as plain calls on tensors. Reprise finds the graph by itself. */
#include "examples/fashion/learner.h"

#include "common/random.h"

#include <reprise/reprise.h>

static rp_status upload_uniform(learner *l, rp_shape shape, double bound, uint64_t *seed,
                                rp_tensor **out_tensor) {
    rp_array array = {0};
    RP_TRY(uniform_array(shape, bound, seed, &array));
    rp_status status = rp_tensor_upload(l->device, &array, out_tensor);
    rp_array_release(&array);
    return status;
}

static rp_status start(learner *l, uint64_t *seed) {
    const model *m = l->model;
    for (size_t layer = 0; layer < m->layers; layer++) {
        RP_TRY(upload_uniform(l, m->weights[layer], weight_bound(m->weights[layer]), seed,
                              &l->parameters[2 * layer]));
    }
    rp_capture *scope = rp_scope_begin(l->device);
    for (size_t layer = 0; layer < m->layers; layer++) {
        l->parameters[2 * layer + 1] =
            rp_keep(rp_zeros(scope, RP_F32, RP_SHAPE(m->weights[layer].extents[0])));
    }
    return rp_scope_end(scope);
}

static rp_status average_over_ranks(learner *l, rp_tensor *const *gradients, size_t count) {
    rp_payload payloads[2 * MOST_LAYERS] = {0};
    rp_status status = RP_OK;
    for (size_t i = 0; i < count && !status; i++) {
        rp_buffer *buffer = NULL;
        status = rp_buffer_from_tensor(gradients[i], &buffer);
        payloads[i] = rp_on_device(RP_F32, buffer);
    }
    status = status ? status : rp_exchange_many(l->ranks, RP_MEAN, payloads, count, NULL);
    for (size_t i = 0; i < count; i++) {
        rp_buffer_release(payloads[i].buffer);
    }
    return status;
}

static rp_status apply(learner *l, rp_tensor *const *gradients, size_t count, double rate) {
    rp_capture *update = rp_scope_begin(l->device);
    rp_adam_apply(gradients, l->parameters, count, rp_constant(update, RP_F32, rate), NULL);
    return rp_scope_end(update);
}

/* A stream's collectives are direct calls, between its scopes. */
static rp_status train_with_ranks(learner *l, rp_tensor *x, rp_tensor *y, double rate,
                                  rp_tensor **out_loss) {
    size_t count = 2 * l->model->layers;
    rp_tensor *gradients[2 * MOST_LAYERS];
    rp_capture *step = rp_scope_begin(l->device);
    *out_loss = rp_keep(
        rp_grads(model_loss(l->model, l->parameters, x, y), l->parameters, count, gradients));
    for (size_t i = 0; i < count; i++) {
        gradients[i] = rp_keep(gradients[i]);
    }
    rp_status status = rp_scope_end(step);
    status = status || l->graph ? status : rp_stream_last_graph(l->device, &l->graph);
    status = status ? status : average_over_ranks(l, gradients, count);
    status = status ? status : apply(l, gradients, count, rate);
    for (size_t i = 0; i < count; i++) {
        rp_tensor_release(gradients[i]);
    }
    return status;
}

static rp_status train_alone(learner *l, rp_tensor *x, rp_tensor *y, double rate,
                             rp_tensor **out_loss) {
    rp_capture *step = rp_scope_begin(l->device);
    rp_tensor *loss = model_loss(l->model, l->parameters, x, y);
    rp_adam(loss, l->parameters, 2 * l->model->layers, rp_constant(step, RP_F32, rate), NULL);
    *out_loss = rp_keep(loss);
    RP_TRY(rp_scope_end(step));
    return l->graph ? RP_OK : rp_stream_last_graph(l->device, &l->graph);
}

static rp_status test_on(learner *l, rp_tensor *x, rp_tensor *y, rp_tensor **out_right_answers) {
    rp_capture *step = rp_scope_begin(l->device);
    *out_right_answers = rp_keep(model_right_answers(l->model, l->parameters, x, y));
    return rp_scope_end(step);
}

/* Trains at `*rate`, or tests if that is NULL. */
static rp_status run_batch(learner *l, dataset batch, const double *rate, double *out_result) {
    rp_tensor *x = NULL;
    rp_tensor *y = NULL;
    rp_tensor *result = NULL;
    rp_status status = rp_tensor_upload(l->device, &batch.images, &x);
    status = status ? status : rp_tensor_upload(l->device, &batch.labels, &y);
    if (!status) {
        status = rate ? (l->ranks ? train_with_ranks : train_alone)(l, x, y, *rate, &result)
                      : test_on(l, x, y, &result);
    }
    status = status || !out_result ? status : rp_tensor_item(result, out_result);
    rp_tensor_release(result);
    rp_tensor_release(y);
    rp_tensor_release(x);
    return status;
}

static rp_status train(learner *l, dataset batch, double rate, double *out_loss) {
    return run_batch(l, batch, &rate, out_loss);
}

static rp_status test(learner *l, dataset batch, double *out_right_answers) {
    return run_batch(l, batch, NULL, out_right_answers);
}

const form streamed_form = {start, train, test};
