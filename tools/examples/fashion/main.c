/* Trains a classifier on Fashion-MNIST, on this machine or on a server. captured.c and streamed.c
 * show the two ways to write its steps. */
#include "common/folder.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/report.h"
#include "common/timing.h"
#include "examples/fashion/learner.h"

#include <reprise/reprise.h>

#include <inttypes.h>
#include <stdio.h>

enum {
    BATCH = 128,
    TEST_BATCH = 500
};

/* The learning rate falls in a straight line from the one to the other. */
static const double first_rate = 2e-3;
static const double last_rate = 1e-4;

/* What has gone to the device. */
typedef struct traffic {
    double ms;
    uint64_t bytes;
    uint64_t graphs;
} traffic;

typedef struct trainer {
    dataset train_data;
    dataset test_data;
    const form *form;
    learner learner;
    uint64_t seed;

    int64_t steps;
    double rate;           /* of the latest */
    double step_ms;        /* these three are means over the steps after the first, */
    double sent_bytes;     /* which also sends the graph and compiles it */
    double overhead_bytes; /* sent beyond the batch */
    uint64_t later_graphs; /* registered by those steps */
    double accuracy;
} trainer;

static rp_status wait_for_device(rp_device *device, traffic *out_so_far) {
    RP_TRY(rp_device_sync(device));
    out_so_far->ms = now_ms();
    RP_TRY(rp_device_counter(device, RP_COUNTER_GRAPHS_REGISTERED, &out_so_far->graphs));
    return rp_device_counter(device, RP_COUNTER_BYTES_SENT, &out_so_far->bytes);
}

/* Nothing in the loop waits for a step but the progress bar, so steps queue up on the device. */
static rp_status train(trainer *t, int64_t epochs) {
    int64_t batches = (t->train_data.count + BATCH - 1) / BATCH;
    t->steps = epochs * batches;
    traffic start = {0};
    int64_t examples = 0;
    for (int64_t step = 0; step < t->steps; step++) {
        if (step % batches == 0) {
            dataset_shuffle(&t->train_data, &t->seed);
        }
        dataset batch = dataset_slice(&t->train_data, step % batches * BATCH, BATCH);
        t->rate = first_rate + (last_rate - first_rate) * (double)step / (double)t->steps;
        bool draws = progress_due();
        double loss = 0;
        RP_TRY(t->form->train(&t->learner, batch, t->rate, draws ? &loss : NULL));
        RP_TRY(step == 0 ? wait_for_device(t->learner.device, &start) : RP_OK);
        examples += step == 0 ? 0 : batch.count;
        if (draws) {
            progress_draw(step + 1, t->steps, "loss %.3f", loss);
        }
    }
    traffic end = {0};
    RP_TRY(wait_for_device(t->learner.device, &end));
    if (t->steps > 1) {
        double timed_steps = (double)(t->steps - 1);
        double batch_bytes = (double)examples * (PIXELS + sizeof(int64_t)) / timed_steps;
        t->step_ms = (end.ms - start.ms) / timed_steps;
        t->sent_bytes = (double)(end.bytes - start.bytes) / timed_steps;
        t->overhead_bytes = t->sent_bytes > 0 ? t->sent_bytes - batch_bytes : 0;
        t->later_graphs = end.graphs - start.graphs;
    }
    return RP_OK;
}

static rp_status test(trainer *t) {
    double total = 0;
    for (int64_t first = 0; first < t->test_data.count; first += TEST_BATCH) {
        double right = 0;
        RP_TRY(t->form->test(&t->learner, dataset_slice(&t->test_data, first, TEST_BATCH), &right));
        total += right;
    }
    t->accuracy = total / (double)t->test_data.count;
    return RP_OK;
}

typedef struct settings {
    const char *device;
    const char *data;
    const char *save;
    const char *export;
    const model *model;
    int64_t epochs;
    bool stream;
    bool json;
} settings;

static rp_status report(trainer *t, bool json) {
    uint64_t compiled = 0;
    RP_TRY(rp_device_counter(t->learner.device, RP_COUNTER_KERNELS_COMPILED, &compiled));
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(t->learner.graph));
    if (json) {
        return print_json(
            json_pack("{s:f, s:I, s:i, s:s, s:I, s:f, s:f, s:f, s:I}", "test_accuracy", t->accuracy,
                      "steps", (json_int_t)t->steps, "ranks", 1, "graph_id", id.text,
                      "kernels_compiled", (json_int_t)compiled, "overhead_bytes_per_step",
                      t->overhead_bytes, "bytes_per_step", t->sent_bytes, "mean_step_ms",
                      t->step_ms, "graphs_after_first_step", (json_int_t)t->later_graphs));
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
    RP_TRY(rp_device_open(chosen->device, NULL, &t->learner.device));
    RP_TRY(dataset_load(chosen->data, "train", &t->train_data));
    RP_TRY(dataset_load(chosen->data, "t10k", &t->test_data));
    RP_TRY(chosen->export ? export_data(t, chosen->export) : RP_OK);

    RP_TRY(t->form->start(&t->learner, &t->seed));
    rp_status status = train(t, chosen->epochs);
    progress_clear();
    RP_TRY(status);
    if (chosen->save) {
        RP_TRY(
            save_step(&t->learner, dataset_slice(&t->train_data, 0, BATCH), t->rate, chosen->save));
    }
    RP_TRY(test(t));
    return report(t, chosen->json);
}

static settings parse(const char *command, int argc, char **argv) {
    settings chosen = {.device = "cpu", .data = FASHION_FOLDER, .epochs = 5};
    const char *name = "mlp";
    const option options[] = {
        {"--device", "D", "cpu (the default), cuda:N, reference or ws://HOST:PORT",
         .text = &chosen.device},
        {"--model", "mlp|cnn", "the network (mlp)", .text = &name},
        {"--epochs", "N", "passes over the training set (5)", .number = &chosen.epochs},
        {"--stream", NULL, "call the ops in a plain loop instead of capturing a step",
         .flag = &chosen.stream},
        {"--data", "DIR", "the IDX files (" FASHION_FOLDER ")", .text = &chosen.data},
        {"--save", "F.rpg", "save the training step, its state and a batch", .text = &chosen.save},
        {"--export", "DIR", "save the data as {train,test}-{x,y}.npy", .text = &chosen.export},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Trains a classifier on Fashion-MNIST by replaying one graph.",
        .example = "train-fashion --device ws://127.0.0.1:7411 --epochs 1 --save step.rpg",
        .options = options,
    };
    parse_options(command, &syntax, argc, argv);
    chosen.model = find_model(name);
    if (!chosen.model) {
        usage_error(command, "--model is mlp or cnn, not \"%s\"", name);
    }
    if (chosen.epochs > INT32_MAX) {
        usage_error(command, "--epochs is at most %d", INT32_MAX);
    }
    if (chosen.stream && chosen.save) {
        usage_error(command,
                    "--save needs a captured step, whose slots have names: leave out --stream");
    }
    return chosen;
}

int main(int argc, char **argv) {
    settings chosen = parse("train-fashion", argc, argv);
    trainer t = {.form = chosen.stream ? &streamed_form : &captured_form,
                 .learner.model = chosen.model,
                 .seed = 1,
                 .rate = first_rate};
    rp_status status = run(&chosen, &t);
    for (size_t i = 0; i < COUNT_OF(t.learner.parameters); i++) {
        rp_tensor_release(t.learner.parameters[i]);
    }
    rp_replay_release(t.learner.test);
    rp_replay_release(t.learner.train);
    rp_graph_release(t.learner.graph);
    rp_device_release(t.learner.device);
    dataset_release(&t.test_data);
    dataset_release(&t.train_data);
    return finish("train-fashion", status);
}
