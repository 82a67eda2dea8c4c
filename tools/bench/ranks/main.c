/* What collectives cost, under mpirun. The cases take turns, and each one's median counts. */
#include "bench/workloads.h"
#include "common/heap.h"
#include "common/options.h"
#include "common/report.h"
#include "common/timing.h"
#include "examples/gpt/model.h"

#include <reprise/reprise.h>

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGE = 4 << 20, /* elements: 16 MiB */
    ROUNDS = 7,
};

typedef enum bench_case {
    BARE_LARGE,
    GRAPH_LARGE,
    BARE_SMALL,
    GRAPH_SMALL,
    GPT_ALONE, /* on rank 0, while the others rest */
    GPT_APART, /* the same on every rank at once */
    GPT_JOINT,
    CASES
} bench_case;

static const struct {
    const char *key;
    const char *label;
    int steps; /* of a round */
} cases[CASES] = {
    {"bare_16mib_ms", "16 MiB, polled MPI_Iallreduce", 15},
    {"graph_16mib_ms", "16 MiB, all-reduce in a graph", 15},
    {"bare_4b_ms", "4 bytes, polled MPI_Iallreduce", 500},
    {"graph_4b_ms", "4 bytes, all-reduce in a graph", 500},
    {"gpt_alone_ms", "gpt, one rank", 8},
    {"gpt_apart_ms", "gpt, every rank by itself", 8},
    {"gpt_joint_ms", "gpt, data-parallel", 8},
};

typedef struct bench {
    rp_device *device;
    rp_communicator *world;
    rp_replay *replays[CASES];
    float *sent;
    float *received;
    samples times[CASES];
} bench;

static rp_tensor *data_parallel_gpt(recording *r) {
    rp_shape shape = RP_SHAPE(GPT_DEFAULT_BATCH, gpt_default_size.context);
    rp_tensor *logits = gpt_logits(r, &gpt_default_size, add_input(r, "x", RP_I64, shape), NULL);
    rp_tensor *loss = rp_cross_entropy(logits, rp_flatten(add_input(r, "y", RP_I64, shape), 0, 1));
    rp_tensor *gradients[MAX_PARAMETERS];
    rp_grads(loss, r->parameters, r->count, gradients);
    rp_all_reduce_many(gradients, r->count, rp_capture_communicator(r->capture, "ranks"), RP_MEAN);
    rp_adamw_apply(gradients, r->parameters, r->count, add_rate(r), NULL);
    return loss;
}

static rp_tensor *sum_of(recording *r, rp_dim count) {
    rp_tensor *x = add_input(r, "x", RP_F32, RP_SHAPE(count));
    return rp_all_reduce(x, rp_capture_communicator(r->capture, "ranks"), RP_SUM);
}

static rp_tensor *large_sum(recording *r) {
    return sum_of(r, LARGE);
}

static rp_tensor *small_sum(recording *r) {
    return sum_of(r, 1);
}

static rp_status prepare(bench *b, bench_case which, workload work) {
    rp_graph *graph = NULL;
    RP_TRY(workload_capture(&work, &graph));
    bool is_joint = rp_graph_slot_count(graph, RP_SLOT_COMMUNICATOR) > 0;
    rp_status status = rp_replay_create(b->device, graph, &b->replays[which]);
    status = status ? status : workload_bind_random(&work, graph, b->replays[which]);
    rp_graph_release(graph);
    return status || !is_joint ? status
                               : rp_replay_bind_communicator(b->replays[which], "ranks", b->world);
}

static rp_status step(bench *b, bench_case which) {
    if (b->replays[which]) {
        RP_TRY(rp_replay_run(b->replays[which]));
        return rp_device_sync(b->device);
    }
    MPI_Request request;
    MPI_Iallreduce(b->sent, b->received, which == BARE_LARGE ? LARGE : 1, MPI_FLOAT, MPI_SUM,
                   MPI_COMM_WORLD, &request);
    for (int done = 0; !done;) {
        MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    }
    return RP_OK; /* NOLINT(clang-analyzer-optin.mpi.MPI-Checker): it knows no MPI_Test */
}

/* The first step of a round is not timed. */
static rp_status run_round(bench *b, bench_case which) {
    const rp_payload none = {0};
    bool rests = which == GPT_ALONE && rp_communicator_rank(b->world) > 0;
    for (int i = 0; !rests && i <= cases[which].steps; i++) {
        double start = now_ms();
        RP_TRY(step(b, which));
        if (i > 0) {
            samples_add(&b->times[which], now_ms() - start);
        }
    }
    return rp_exchange(b->world, (rp_collective){.kind = RP_BARRIER}, none, none, NULL);
}

static rp_status report(bench *b, bool json) {
    double ms[CASES];
    int ranks = rp_communicator_size(b->world);
    json_t *result = json_pack("{s:s, s:i}", "workload", "ranks", "ranks", ranks);
    for (bench_case which = 0; which < CASES; which++) {
        ms[which] = samples_median(&b->times[which]);
        json_object_set_new(result, cases[which].key, json_real(ms[which]));
        if (!json) {
            printf("%-34s %9.4g ms\n", cases[which].label, ms[which]);
        }
    }
    if (json) {
        return print_json(result);
    }
    json_decref(result);
    printf("16 MiB, graph over bare            %9.2f\n", ms[GRAPH_LARGE] / ms[BARE_LARGE]);
    printf("samples a second, %d ranks over one %9.2f\n", ranks,
           ranks * ms[GPT_ALONE] / ms[GPT_JOINT]);
    return RP_OK;
}

static rp_status run(bench *b, bool json) {
    int rank = 0;
    int size = 0;
    use_huge_pages_for_heap();
    RP_TRY(rp_world_rank(&rank, &size));
    if (size < 2) {
        return rp_fail(RP_INVALID_ARGUMENT, "it needs mpirun, with at least two ranks");
    }
    RP_TRY(rp_device_open(
        "cpu", &(rp_device_options){.size = sizeof(rp_device_options), .threads = 1}, &b->device));
    RP_TRY(rp_communicator_join_world(b->device, NULL, &b->world));
    workload gpt = *find_workload("gpt");
    RP_TRY(prepare(b, GPT_ALONE, gpt));
    RP_TRY(prepare(b, GPT_APART, gpt));
    gpt.record = data_parallel_gpt;
    RP_TRY(prepare(b, GPT_JOINT, gpt));
    RP_TRY(prepare(b, GRAPH_LARGE, (workload){.record = large_sum}));
    RP_TRY(prepare(b, GRAPH_SMALL, (workload){.record = small_sum}));
    b->sent = malloc(LARGE * sizeof(float));
    b->received = malloc(LARGE * sizeof(float));
    if (!b->sent || !b->received) {
        return out_of_memory();
    }
    memset(b->sent, 0x3f, LARGE * sizeof(float));
    for (int round = 0; round < ROUNDS * CASES; round++) {
        RP_TRY(run_round(b, round % CASES));
    }
    return rank == 0 ? report(b, json) : RP_OK;
}

int main(int argc, char **argv) {
    static bench b;
    bool json = false;
    const option options[] = {{"--json", NULL, "print the result as JSON", .flag = &json}, {0}};
    const usage syntax = {
        .summary = "Times all-reduces in a graph against bare MPI, and gpt on single-threaded "
                   "ranks against one.",
        .example = "mpirun -n 2 reprise-bench-ranks",
        .options = options,
    };
    parse_options("reprise-bench-ranks", &syntax, argc, argv);
    rp_status status = run(&b, json);
    for (bench_case which = 0; which < CASES; which++) {
        rp_replay_release(b.replays[which]);
    }
    rp_communicator_release(b.world);
    rp_device_release(b.device);
    free(b.sent);
    free(b.received);
    return finish("reprise-bench-ranks", status);
}
