/* Trains a classifier on Fashion-MNIST, on this machine or on a server, alone or on several ranks.
 * captured.c and streamed.c show the two ways to write its steps. */
#include "common/folder.h"
#include "common/options.h"
#include "common/progress.h"
#include "common/report.h"
#include "common/timing.h"
#include "examples/fashion/learner.h"

#include <reprise/reprise.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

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
    int rank;
    int ranks;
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

/* All ranks shuffle alike, and each takes its share of a batch. */
static dataset share_of(const trainer *t, dataset batch) {
    int64_t first = batch.count * t->rank / t->ranks;
    return dataset_slice(&batch, first, batch.count * (t->rank + 1) / t->ranks - first);
}

/* Nothing in the loop waits for a step but the progress bar, so steps queue up on the device. */
static rp_status train(trainer *t, int64_t epochs) {
    int64_t batches =
        (t->train_data.count + BATCH - t->ranks) / BATCH; /* none with an empty share */
    t->steps = epochs * batches;
    traffic start = {0};
    int64_t examples = 0;
    for (int64_t step = 0; step < t->steps; step++) {
        if (step % batches == 0) {
            dataset_shuffle(&t->train_data, &t->seed);
        }
        dataset batch = share_of(t, dataset_slice(&t->train_data, step % batches * BATCH, BATCH));
        t->rate = first_rate + (last_rate - first_rate) * (double)step / (double)t->steps;
        bool draws = t->rank == 0 && progress_due();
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
    text_list devices;
    const char *data;
    const char *save;
    const char *export;
    const model *model;
    int64_t epochs;
    double top_k;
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
                      "steps", (json_int_t)t->steps, "ranks", t->ranks, "graph_id", id.text,
                      "kernels_compiled", (json_int_t)compiled, "overhead_bytes_per_step",
                      t->overhead_bytes, "bytes_per_step", t->sent_bytes, "mean_step_ms",
                      t->step_ms, "graphs_after_first_step", (json_int_t)t->later_graphs));
    }
    printf("graph             %s\n", id.text);
    printf("test accuracy     %.2f%% after %" PRId64 " steps\n", 100 * t->accuracy, t->steps);
    if (t->ranks > 1) {
        printf("ranks             %d\n", t->ranks);
    }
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
    if (t->ranks > BATCH) {
        return rp_fail(RP_INVALID_ARGUMENT, "a batch of %d is too small for %d ranks", BATCH,
                       t->ranks);
    }
    RP_TRY(dataset_load(chosen->data, "train", &t->train_data));
    RP_TRY(t->rank == 0 ? dataset_load(chosen->data, "t10k", &t->test_data) : RP_OK);
    RP_TRY(chosen->export && t->rank == 0 ? export_data(t, chosen->export) : RP_OK);

    RP_TRY(t->form->start(&t->learner, &t->seed));
    rp_status status = train(t, chosen->epochs);
    if (t->rank > 0) {
        return status;
    }
    progress_clear();
    RP_TRY(status);
    if (chosen->save) {
        dataset example = share_of(t, dataset_slice(&t->train_data, 0, BATCH));
        RP_TRY(save_step(&t->learner, example, t->rate, chosen->save));
    }
    RP_TRY(test(t));
    return report(t, chosen->json);
}

/* `ranks` may be NULL. */
static rp_status run_on(const settings *chosen, rp_device *device, rp_communicator *ranks) {
    trainer t = {.form = chosen->stream ? &streamed_form : &captured_form,
                 .learner = {chosen->model, device, ranks, .top_k = chosen->top_k},
                 .rank = rp_communicator_rank(ranks),
                 .ranks = ranks ? rp_communicator_size(ranks) : 1,
                 .seed = 1,
                 .rate = first_rate};
    rp_status status = run(chosen, &t);
    for (size_t i = 0; i < COUNT_OF(t.learner.parameters); i++) {
        rp_tensor_release(t.learner.parameters[i]);
    }
    rp_replay_release(t.learner.test);
    rp_replay_release(t.learner.train);
    rp_graph_release(t.learner.graph);
    dataset_release(&t.test_data);
    dataset_release(&t.train_data);
    return status;
}

static rp_status run_rank(rp_communicator *rank, void *chosen) {
    return run_on(chosen, rp_communicator_device(rank), rank);
}

/* This process drives all the ranks. */
static rp_status run_group(settings *chosen) {
    rp_communicator *ranks[BATCH] = {0};
    size_t count = chosen->devices.count;
    RP_TRY(rp_group_open(chosen->devices.items, count, NULL, NULL, ranks));
    rp_status status = rp_group_run(ranks, count, run_rank, chosen);
    for (size_t rank = 0; rank < count; rank++) {
        rp_communicator_release(ranks[rank]);
    }
    return status;
}

/* Under mpirun, the devices are handed out to the processes in turn. */
static rp_status launch(settings *chosen) {
    int rank = 0;
    int size = 0;
    const text_list *names = &chosen->devices;
    RP_TRY(rp_world_rank(&rank, &size));
    RP_TRY(rank == 0 ? check_can_save(chosen->save) : RP_OK);
    if (size == 1 && names->count > 1) {
        return run_group(chosen);
    }
    rp_device *device = NULL;
    rp_communicator *world = NULL;
    RP_TRY(rp_device_open(names->count ? names->items[(size_t)rank % names->count] : "cpu", NULL,
                          &device));
    rp_status status =
        size > 1 || chosen->top_k > 0 ? rp_communicator_join_world(device, NULL, &world) : RP_OK;
    status = status ? status : run_on(chosen, device, world);
    rp_communicator_release(world);
    rp_device_release(device);
    return status;
}

static settings parse(const char *command, int argc, char **argv) {
    settings chosen = {.data = FASHION_FOLDER, .epochs = 5};
    const char *name = "mlp";
    const char *ratio = NULL;
    const option options[] = {
        {"--device", "D",
         "cpu (the default), cuda:N, reference or ws://HOST:PORT; several are ranks",
         .list = &chosen.devices},
        {"--model", "mlp|cnn", "the network (mlp)", .text = &name},
        {"--epochs", "N", "passes over the training set (5)", .number = &chosen.epochs},
        {"--stream", NULL, "call the ops in a plain loop instead of capturing a step",
         .flag = &chosen.stream},
        {"--top-k", "RATIO", "ranks exchange only that share of each gradient", .text = &ratio},
        {"--data", "DIR", "the IDX files (" FASHION_FOLDER ")", .text = &chosen.data},
        {"--save", "F.rpg", "save the training step, its state and a batch", .text = &chosen.save},
        {"--export", "DIR", "save the data as {train,test}-{x,y}.npy", .text = &chosen.export},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Trains a classifier on Fashion-MNIST by replaying one graph.\nUnder mpirun, or "
                   "with several devices, each rank takes a share of every batch.",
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
    if (chosen.devices.count > BATCH) {
        usage_error(command, "there are at most %d devices", BATCH);
    }
    if (ratio && !(parse_real(ratio, &chosen.top_k) && chosen.top_k > 0 && chosen.top_k <= 1)) {
        usage_error(command, "--top-k is above 0 and at most 1, not \"%s\"", ratio);
    }
    if (chosen.stream && ratio) {
        usage_error(command, "--top-k needs a captured step: leave out --stream");
    }
    if (chosen.stream && chosen.save) {
        usage_error(command,
                    "--save needs a captured step, whose slots have names: leave out --stream");
    }
    return chosen;
}

int main(int argc, char **argv) {
    settings chosen = parse("train-fashion", argc, argv);
    rp_status status = launch(&chosen);
    free((void *)chosen.devices.items);
    return finish("train-fashion", status);
}
