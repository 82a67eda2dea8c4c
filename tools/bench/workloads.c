#include "bench/workloads.h"

#include "common/options.h"
#include "common/random.h"
#include "common/recording.h"
#include "examples/gpt/model.h"

#include <reprise/reprise.h>

#include <string.h>

static rp_tensor *input(recording *r, const char *name, rp_shape shape) {
    return add_input(r, name, RP_F32, shape);
}

static rp_tensor *labels(recording *r, const char *name, rp_shape shape) {
    return add_input(r, name, RP_I64, shape);
}

static rp_tensor *tiny(recording *r) {
    rp_tensor *x = input(r, "x", RP_SHAPE(8, 16));
    x = rp_tanh(dense(r, x, 32));
    x = rp_tanh(dense(r, x, 32));
    x = dense(r, x, 1);
    rp_tensor *loss = rp_mse_loss(x, input(r, "y", RP_SHAPE(8, 1)));
    rp_sgd(loss, r->parameters, r->count, add_rate(r), NULL);
    return loss;
}

static rp_tensor *mlp(recording *r) {
    rp_tensor *x = input(r, "x", RP_SHAPE(128, 784));
    x = rp_relu(dense(r, x, 512));
    x = rp_relu(dense(r, x, 512));
    x = dense(r, x, 10);
    rp_tensor *loss = rp_cross_entropy(x, labels(r, "y", RP_SHAPE(128)));
    rp_adam(loss, r->parameters, r->count, add_rate(r), NULL);
    return loss;
}

static rp_tensor *convolve_and_pool(recording *r, rp_tensor *x, rp_dim filters) {
    rp_tensor *w = add_weight(r, RP_SHAPE(filters, rp_size(x, 1), 3, 3));
    x = rp_relu(rp_conv2d(x, w, add_filled(r, filters, 0), 1, 1));
    return rp_max_pool(x, RP_SHAPE(2, 2), NULL);
}

static rp_tensor *cnn(recording *r) {
    rp_tensor *x = input(r, "x", RP_SHAPE(64, 1, 28, 28));
    x = convolve_and_pool(r, x, 32);
    x = convolve_and_pool(r, x, 64);
    x = rp_relu(dense(r, rp_flatten(x, 1, 3), 128));
    x = dense(r, x, 10);
    rp_tensor *loss = rp_cross_entropy(x, labels(r, "y", RP_SHAPE(64)));
    rp_sgd_options options = RP_SGD_DEFAULTS;
    options.momentum = 0.9;
    rp_sgd(loss, r->parameters, r->count, add_rate(r), &options);
    return loss;
}

static rp_tensor *gpt(recording *r) {
    const gpt_size *size = &gpt_default_size;
    rp_tensor *x = labels(r, "x", RP_SHAPE(GPT_DEFAULT_BATCH, size->context));
    rp_tensor *logits = gpt_logits(r, size, x, NULL);
    rp_tensor *y = labels(r, "y", RP_SHAPE(GPT_DEFAULT_BATCH, size->context));
    rp_tensor *loss = rp_cross_entropy(logits, rp_flatten(y, 0, 1));
    rp_adamw(loss, r->parameters, r->count, add_rate(r), NULL);
    return loss;
}

/* The gates come in PyTorch's order: input, forget, cell, output. */
static rp_tensor *lstm(recording *r) {
    rp_tensor *x = input(r, "x", RP_SHAPE(32, 16, 64));
    rp_tensor *from_input = add_weight(r, RP_SHAPE(512, 64));
    rp_tensor *from_hidden = add_weight(r, RP_SHAPE(512, 128));
    rp_tensor *bias = add_filled(r, 512, 0);
    rp_tensor *hidden = rp_zeros(r->capture, RP_F32, RP_SHAPE(16, 128));
    rp_tensor *cell = hidden;
    for (int time = 0; time < 32; time++) {
        rp_tensor *sum = rp_linear(rp_select(x, 0, time), from_input, bias);
        rp_tensor *gates[4];
        rp_chunk(rp_add(sum, rp_linear(hidden, from_hidden, NULL)), 1, 4, gates);
        rp_tensor *kept = rp_mul(rp_sigmoid(gates[1]), cell);
        cell = rp_add(kept, rp_mul(rp_sigmoid(gates[0]), rp_tanh(gates[2])));
        hidden = rp_mul(rp_sigmoid(gates[3]), rp_tanh(cell));
    }
    rp_tensor *loss = rp_mse_loss(hidden, input(r, "y", RP_SHAPE(16, 128)));
    rp_adam(loss, r->parameters, r->count, add_rate(r), NULL);
    return loss;
}

static rp_tensor *chain(recording *r) {
    rp_tensor *x = input(r, "x", RP_SHAPE(1 << 24));
    rp_tensor *gelu = rp_gelu_tanh(rp_add_scalar(rp_mul_scalar(x, 1.5), 0.25));
    return rp_add(rp_mul(gelu, rp_sigmoid(x)), x);
}

static rp_tensor *softmax(recording *r) {
    return rp_softmax(input(r, "x", RP_SHAPE(4096, 1024)), -1);
}

static rp_tensor *layernorm(recording *r) {
    rp_tensor *x = input(r, "x", RP_SHAPE(4096, 1024));
    rp_tensor *gain = add_weight(r, RP_SHAPE(1024));
    return rp_layer_norm(x, gain, add_weight(r, RP_SHAPE(1024)), 1e-5);
}

static rp_tensor *matmul(recording *r, rp_dim rows, rp_dim depth, rp_dim columns) {
    rp_tensor *x = input(r, "x", RP_SHAPE(rows, depth));
    return rp_matmul(x, input(r, "y", RP_SHAPE(depth, columns)));
}

static rp_tensor *matmul1024(recording *r) {
    return matmul(r, 1024, 1024, 1024);
}

static rp_tensor *matmul128(recording *r) {
    return matmul(r, 128, 784, 512);
}

static const workload workloads[] = {
    {"tiny", tiny, 1e-2, 0},          {"mlp", mlp, 1e-3, 10},
    {"cnn", cnn, 1e-2, 10},           {"gpt", gpt, 1e-3, VOCABULARY},
    {"lstm", lstm, 1e-3, 0},          {"chain", chain, 0, 0},
    {"softmax", softmax, 0, 0},       {"layernorm", layernorm, 0, 0},
    {"matmul1024", matmul1024, 0, 0}, {"matmul128", matmul128, 0, 0},
};

const workload *find_workload(const char *name) {
    for (size_t i = 0; i < COUNT_OF(workloads); i++) {
        if (strcmp(name, workloads[i].name) == 0) {
            return &workloads[i];
        }
    }
    return NULL;
}

rp_status workload_capture(const workload *chosen, rp_graph **out_graph) {
    recording r = {.capture = rp_capture_begin()};
    rp_capture_output(r.capture, "result", chosen->record(&r));
    return rp_capture_end(r.capture, out_graph);
}

static rp_status write_labels(rp_replay *replay, const rp_slot_info *input, uint32_t classes,
                              uint64_t *seed) {
    rp_array array = {0};
    RP_TRY(rp_array_create(input->dtype, input->shape, &array));
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        rp_array_set(&array, i, random_below(seed, classes));
    }
    rp_status status = rp_replay_write(replay, input->name, &array);
    rp_array_release(&array);
    return status;
}

rp_status workload_bind_random(const workload *chosen, const rp_graph *graph, rp_replay *replay) {
    uint64_t seed = 1;
    RP_TRY(write_random_weights(replay, graph, &seed));
    for (size_t i = 0; i < rp_graph_slot_count(graph, RP_SLOT_INPUT); i++) {
        rp_slot_info input = rp_graph_slot(graph, RP_SLOT_INPUT, i);
        RP_TRY(input.dtype == RP_F32 ? write_uniform(replay, input.name, input.shape, 2, &seed)
                                     : write_labels(replay, &input, chosen->classes, &seed));
    }
    return chosen->learning_rate > 0 ? rp_replay_set(replay, "lr", chosen->learning_rate) : RP_OK;
}
