/* Trains a classifier on Fashion-MNIST: captures a training step once, then replays it with each
 * new batch and learning rate, on this machine or on a server. */
#include "common/folder.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/random.h"
#include "common/report.h"
#include "common/timing.h"
#include "examples/fashion_data.h"

#include <reprise/reprise.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    BATCH = 128,
    TEST_BATCH = 500
};

/* The learning rate falls in a straight line from the one to the other. */
static const double first_rate = 2e-3;
static const double last_rate = 1e-4;

/* The models */

typedef struct network {
    rp_capture *capture;
    rp_tensor *parameters[8];
    size_t count;
} network;

/* Declares a layer's weight and bias, and returns the two. */
static rp_tensor **add_layer(network *net, rp_shape shape) {
    char weight[16];
    char bias[16];
    snprintf(weight, sizeof weight, "w%d", (uint8_t)(net->count / 2));
    snprintf(bias, sizeof bias, "b%d", (uint8_t)(net->count / 2));
    rp_tensor **layer = &net->parameters[net->count];
    layer[0] = rp_capture_state(net->capture, weight, RP_F32, shape);
    layer[1] = rp_capture_state_filled(net->capture, bias, RP_F32, RP_SHAPE(shape.extents[0]), 0);
    net->count += 2;
    return layer;
}

static rp_tensor *dense(network *net, rp_tensor *x, int64_t outputs) {
    rp_tensor **layer = add_layer(net, RP_SHAPE(outputs, rp_size(x, 1)));
    return rp_linear(x, layer[0], layer[1]);
}

static rp_tensor *convolve_and_pool(network *net, rp_tensor *x, int64_t filters) {
    rp_tensor **layer = add_layer(net, RP_SHAPE(filters, rp_size(x, 1), 3, 3));
    return rp_max_pool(rp_relu(rp_conv2d(x, layer[0], layer[1], 1, 1)), RP_SHAPE(2, 2), NULL);
}

static rp_tensor *mlp(network *net, rp_tensor *x) {
    x = rp_relu(dense(net, x, 256));
    x = rp_relu(dense(net, x, 128));
    return dense(net, x, CLASSES);
}

static rp_tensor *cnn(network *net, rp_tensor *x) {
    x = rp_reshape(x, RP_SHAPE(rp_size(x, 0), 1, SIDE, SIDE));
    x = convolve_and_pool(net, x, 32);
    x = convolve_and_pool(net, x, 64);
    x = rp_relu(dense(net, rp_flatten(x, 1, 3), 128));
    return dense(net, x, CLASSES);
}

typedef rp_tensor *model(network *net, rp_tensor *x);

/* A training step gives its loss and updates the weights. A test step counts right answers. */
static rp_status capture_step(model *forward, bool training, rp_graph **out_graph) {
    network net = {.capture = rp_capture_begin()};
    rp_dim batch = rp_capture_dim(net.capture, "batch");
    rp_tensor *x = rp_capture_input(net.capture, "x", RP_U8, RP_SHAPE(batch, PIXELS));
    rp_tensor *y = rp_capture_input(net.capture, "y", RP_I64, RP_SHAPE(batch));
    /* Pixels travel as bytes and become floats on the device. */
    rp_tensor *logits = forward(&net, rp_mul_scalar(rp_cast(x, RP_F32), 1.0 / 255));
    if (training) {
        rp_tensor *loss = rp_cross_entropy(logits, y);
        rp_tensor *rate = rp_capture_scalar(net.capture, "lr", RP_F32);
        rp_adam(loss, net.parameters, net.count, rate, NULL);
        rp_capture_output(net.capture, "loss", loss);
    } else {
        rp_tensor *is_right = rp_eq(rp_argmax(logits, RP_AXES(1), false), y);
        rp_capture_output(net.capture, "correct", rp_sum(is_right, RP_ALL_AXES, false));
    }
    return rp_capture_end(net.capture, out_graph);
}

/* Training and testing */

typedef struct trainer {
    dataset train_data;
    dataset test_data;
    rp_device *device;
    rp_graph *train_graph;
    rp_graph *test_graph;
    rp_replay *train;
    rp_replay *test;
    uint64_t seed;

    int64_t steps;
    double step_ms;        /* these three are means over the steps after the first, */
    double sent_bytes;     /* which also sends the graph and compiles it */
    double overhead_bytes; /* sent beyond the batch */
    double accuracy;
} trainer;

/* The batch's size binds the dim, so a smaller last batch needs nothing special. */
static rp_status bind_batch(rp_replay *replay, dataset batch) {
    RP_TRY(rp_replay_write(replay, "x", &batch.images));
    return rp_replay_write(replay, "y", &batch.labels);
}

static rp_status wait_for_device(trainer *t, uint64_t *out_bytes_sent) {
    RP_TRY(rp_device_sync(t->device));
    return rp_device_counter(t->device, RP_COUNTER_BYTES_SENT, out_bytes_sent);
}

/* Nothing in the loop waits for a step but the progress bar, so steps queue up on the device. */
static rp_status train(trainer *t, int64_t epochs) {
    int64_t batches = (t->train_data.count + BATCH - 1) / BATCH;
    t->steps = epochs * batches;
    double start_ms = 0;
    uint64_t start_bytes = 0;
    int64_t examples = 0;
    for (int64_t step = 0; step < t->steps; step++) {
        if (step % batches == 0) {
            dataset_shuffle(&t->train_data, &t->seed);
        }
        dataset batch = dataset_slice(&t->train_data, step % batches * BATCH, BATCH);
        double done = (double)step / (double)t->steps;
        RP_TRY(bind_batch(t->train, batch));
        RP_TRY(rp_replay_set(t->train, "lr", first_rate + (last_rate - first_rate) * done));
        RP_TRY(rp_replay_run(t->train));
        examples += batch.count;
        if (step == 0) {
            RP_TRY(wait_for_device(t, &start_bytes));
            start_ms = now_ms();
            examples = 0;
        }
        if (progress_due()) {
            double loss = 0;
            RP_TRY(rp_replay_item(t->train, "loss", &loss));
            progress_draw(step + 1, t->steps, "loss %.3f", loss);
        }
    }
    uint64_t end_bytes = 0;
    RP_TRY(wait_for_device(t, &end_bytes));
    if (t->steps > 1) {
        double timed_steps = (double)(t->steps - 1);
        double batch_bytes = (double)examples * (PIXELS + sizeof(int64_t)) / timed_steps;
        t->step_ms = (now_ms() - start_ms) / timed_steps;
        t->sent_bytes = (double)(end_bytes - start_bytes) / timed_steps;
        t->overhead_bytes = t->sent_bytes > 0 ? t->sent_bytes - batch_bytes : 0;
    }
    return RP_OK;
}

/* The second graph reads the weights where they are, on the device. */
static rp_status test(trainer *t) {
    RP_TRY(rp_replay_create(t->device, t->test_graph, &t->test));
    RP_TRY(rp_replay_share_state(t->test, t->train));
    double total = 0;
    for (int64_t first = 0; first < t->test_data.count; first += TEST_BATCH) {
        double correct = 0;
        RP_TRY(bind_batch(t->test, dataset_slice(&t->test_data, first, TEST_BATCH)));
        RP_TRY(rp_replay_run(t->test));
        RP_TRY(rp_replay_item(t->test, "correct", &correct));
        total += correct;
    }
    t->accuracy = total / (double)t->test_data.count;
    return RP_OK;
}

/* The program */

typedef struct settings {
    const char *device;
    const char *data;
    const char *save;
    const char *export;
    model *forward;
    int64_t epochs;
    bool json;
} settings;

static rp_status report(trainer *t, bool json) {
    uint64_t compiled = 0;
    RP_TRY(rp_device_counter(t->device, RP_COUNTER_KERNELS_COMPILED, &compiled));
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(t->train_graph));
    if (json) {
        return print_json(json_pack("{s:f, s:I, s:i, s:s, s:I, s:f, s:f, s:f}", "test_accuracy",
                                    t->accuracy, "steps", (json_int_t)t->steps, "ranks", 1,
                                    "graph_id", id.text, "kernels_compiled", (json_int_t)compiled,
                                    "overhead_bytes_per_step", t->overhead_bytes, "bytes_per_step",
                                    t->sent_bytes, "mean_step_ms", t->step_ms));
    }
    printf("graph             %s\n", id.text);
    printf("test accuracy     %.2f%% after %" PRId64 " steps\n", 100 * t->accuracy, t->steps);
    printf("time per step     %.3f ms\n", t->step_ms);
    printf("bytes per step    %.0f sent, %.0f beyond the batch\n", t->sent_bytes,
           t->overhead_bytes);
    printf("kernels compiled  %" PRIu64 "\n", compiled);
    return RP_OK;
}

static rp_status export_data(const trainer *t, const char *folder) {
    RP_TRY(save_in_folder(folder, "train-x", &t->train_data.images));
    RP_TRY(save_in_folder(folder, "train-y", &t->train_data.labels));
    RP_TRY(save_in_folder(folder, "test-x", &t->test_data.images));
    return save_in_folder(folder, "test-y", &t->test_data.labels);
}

static rp_status run(const settings *chosen, trainer *t) {
    RP_TRY(check_can_save(chosen->save));
    RP_TRY(rp_device_open(chosen->device, NULL, &t->device));
    RP_TRY(dataset_load(chosen->data, "train", &t->train_data));
    RP_TRY(dataset_load(chosen->data, "t10k", &t->test_data));
    RP_TRY(chosen->export ? export_data(t, chosen->export) : RP_OK);

    RP_TRY(capture_step(chosen->forward, true, &t->train_graph));
    RP_TRY(capture_step(chosen->forward, false, &t->test_graph));
    RP_TRY(rp_replay_create(t->device, t->train_graph, &t->train));
    RP_TRY(write_random_weights(t->train, t->train_graph, &t->seed));
    RP_TRY(rp_replay_set(t->train, "lr", first_rate));

    rp_status status = train(t, chosen->epochs);
    progress_clear();
    RP_TRY(status);
    if (chosen->save) {
        /* What is bound becomes the example, which gives `reprise run` its batch size. */
        RP_TRY(bind_batch(t->train, dataset_slice(&t->train_data, 0, BATCH)));
        RP_TRY(rp_replay_save(t->train, chosen->save));
    }
    RP_TRY(test(t));
    return report(t, chosen->json);
}

static settings parse(const char *command, int argc, char **argv) {
    settings chosen = {.device = "cpu", .data = FASHION_FOLDER, .epochs = 5};
    const char *name = "mlp";
    const option options[] = {
        {"--device", "D", "cpu (the default), reference or ws://HOST:PORT", .text = &chosen.device},
        {"--model", "mlp|cnn", "the network (mlp)", .text = &name},
        {"--epochs", "N", "passes over the training set (5)", .number = &chosen.epochs},
        {"--data", "DIR", "the IDX files (" FASHION_FOLDER ")", .text = &chosen.data},
        {"--save", "F.rpg", "save the training step, its state and a batch", .text = &chosen.save},
        {"--export", "DIR", "save the data as {train,test}-{x,y}.npy", .text = &chosen.export},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Trains a classifier on Fashion-MNIST by replaying one captured step.",
        .example = "train-fashion --device ws://127.0.0.1:7411 --epochs 1 --save step.rpg",
        .options = options,
    };
    parse_options(command, &syntax, argc, argv);
    if (strcmp(name, "mlp") != 0 && strcmp(name, "cnn") != 0) {
        usage_error(command, "--model is mlp or cnn, not \"%s\"", name);
    }
    if (chosen.epochs > INT32_MAX) {
        usage_error(command, "--epochs is at most %d", INT32_MAX);
    }
    chosen.forward = strcmp(name, "mlp") == 0 ? mlp : cnn;
    return chosen;
}

int main(int argc, char **argv) {
    settings chosen = parse("train-fashion", argc, argv);
    trainer t = {.seed = 1};
    rp_status status = run(&chosen, &t);
    rp_replay_release(t.test);
    rp_replay_release(t.train);
    rp_graph_release(t.test_graph);
    rp_graph_release(t.train_graph);
    rp_device_release(t.device);
    dataset_release(&t.test_data);
    dataset_release(&t.train_data);
    return finish("train-fashion", status);
}
