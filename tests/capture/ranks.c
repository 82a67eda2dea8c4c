/* What can be seen of collectives without a second rank at work. tests/ranks has the rest. */
#include "reprise/reprise.h"
#include "tests/support/devices.h"

#include <stdio.h>

TestSuite(ranks, .timeout = 300);

static rp_graph *summing_graph(void) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_scalar(capture, "x", RP_F32);
    rp_capture_output(capture, "y",
                      rp_all_reduce(x, rp_capture_communicator(capture, "ranks"), RP_SUM));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

#define CHECK_MISTAKE(cause, ...)                                                                  \
    do {                                                                                           \
        rp_capture *capture = rp_capture_begin();                                                  \
        rp_tensor *ranks = rp_capture_communicator(capture, "ranks");                              \
        rp_tensor *x = rp_capture_state(capture, "x", RP_F32, RP_SHAPE());                         \
        (void)ranks, (void)x, __VA_ARGS__;                                                         \
        CHECK_FAILS(rp_capture_end(capture, &(rp_graph *){NULL}), RP_INVALID_ARGUMENT, cause);     \
    } while (0)

Test(ranks, mistakes_are_named) {
    const rp_compressor half = rp_compressor_half();
    CHECK_MISTAKE("rp_capture_communicator", rp_all_gather(x, x));
    CHECK_MISTAKE("no such reduction", rp_all_reduce(x, ranks, 9));
    CHECK_MISTAKE("bool", rp_all_reduce(rp_eq(x, x), ranks, RP_SUM));
    CHECK_MISTAKE("no axis for the ranks", rp_reduce_scatter(x, ranks, RP_SUM));
    CHECK_MISTAKE("broadcast_from", rp_broadcast_from(x, ranks, -1));
    CHECK_MISTAKE("must be a state", rp_all_reduce_compressed(x, rp_neg(x), ranks, RP_SUM, &half));
    CHECK_MISTAKE("sum or a mean", rp_all_reduce_compressed(x, x, ranks, RP_MAX, &half));
    CHECK_MISTAKE("NULL", rp_all_reduce_compressed(x, x, ranks, RP_SUM, NULL));
    CHECK_MISTAKE("ranks.size", rp_capture_communicator(capture, "ranks"));
}

Test(ranks, a_transport_must_fit_the_device) {
    const char *const names[] = {"cpu", "cpu"};
    rp_communicator *ranks[2];
    rp_communicator_options options = {.size = sizeof options, .transport = RP_TRANSPORT_NCCL};
    CHECK_FAILS(rp_group_open(names, 2, NULL, &options, ranks), RP_UNSUPPORTED,
                "NCCL needs a CUDA device");
    options.transport = RP_TRANSPORT_MPI;
    CHECK_FAILS(rp_group_open(names, 2, NULL, &options, ranks), RP_UNSUPPORTED, "mpirun");
    CHECK_FAILS(rp_group_open(names, 0, NULL, NULL, ranks), RP_INVALID_ARGUMENT, "1 to 4096");
}

Test(ranks, one_thread_replays_a_group) {
    hosted_device *hosted[] = {host_device("cpu", NULL), host_device("cpu", NULL)};
    const char *const names[][2] = {{"reference", "reference"},
                                    {hosted_url(hosted[0]), hosted_url(hosted[1])}};
    for (int form = 0; form < 2; form++) {
        rp_communicator *ranks[2];
        rp_replay *replays[2];
        CHECK_OK(rp_group_open(names[form], 2, NULL, NULL, ranks));
        for (int rank = 0; rank < 2; rank++) {
            replays[rank] = replay_of(rp_communicator_device(ranks[rank]), summing_graph());
            CHECK_OK(rp_replay_set(replays[rank], "x", 10 + rank));
        }
        CHECK_OK(rp_replay_bind_communicator(replays[0], "ranks", ranks[0]));
        CHECK_FAILS(rp_group_replay(replays, 2), RP_NOT_FOUND, "replay 1",
                    "\"ranks\" is not bound");
        CHECK_FAILS(rp_replay_bind_communicator(replays[1], "ranks", ranks[0]), RP_INVALID_ARGUMENT,
                    "another session");
        CHECK_FAILS(rp_replay_set(replays[1], "ranks", 1), RP_INVALID_ARGUMENT, "communicator");
        CHECK_OK(rp_replay_bind_communicator(replays[1], "ranks", ranks[1]));
        CHECK_OK(rp_group_replay(replays, 2));
        for (int rank = 0; rank < 2; rank++) {
            CHECK_READS(replays[rank], "y", 21);
        }
        CHECK_OK(rp_replay_set(replays[0], "ranks.size", 3));
        CHECK_FAILS(rp_replay_run(replays[0]), RP_INVALID_ARGUMENT, "but 2 in communicator");
        for (int rank = 0; rank < 2; rank++) {
            rp_replay_release(replays[rank]);
            rp_communicator_release(ranks[rank]);
        }
    }
    stop_hosting(hosted[0]);
    stop_hosting(hosted[1]);
}

static rp_status fail_on_rank_1(rp_communicator *rank, void *context) {
    (void)context;
    const rp_payload none = {0};
    return rp_communicator_rank(rank) == 1
               ? rp_fail(RP_IO_ERROR, "no data")
               : rp_exchange(rank, (rp_collective){.kind = RP_BARRIER}, none, none, NULL);
}

Test(ranks, nobody_waits_for_a_body_that_has_failed) {
    rp_communicator *ranks[2];
    CHECK_OK(rp_group_open((const char *[]){"cpu", "cpu"}, 2, NULL, NULL, ranks));
    CHECK_FAILS(rp_group_run(ranks, 2, fail_on_rank_1, NULL), RP_IO_ERROR, "no data");
    rp_communicator_release(ranks[0]);
    rp_communicator_release(ranks[1]);
}

Test(ranks, buckets_start_while_the_backward_pass_goes_on) {
    enum {
        LAYERS = 4
    };
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(8, 512));
    rp_tensor *parameters[2 * LAYERS];
    rp_tensor *gradients[2 * LAYERS];
    for (int i = 0; i < 2 * LAYERS; i++) {
        char name[16];
        snprintf(name, sizeof name, "p%d", i);
        parameters[i] =
            rp_capture_state(capture, name, RP_F32, i % 2 ? RP_SHAPE(512) : RP_SHAPE(512, 512));
        x = i % 2 ? rp_tanh(rp_linear(x, parameters[i - 1], parameters[i])) : x;
    }
    rp_grads(rp_sum(x, RP_ALL_AXES, false), parameters, 2 * LAYERS, gradients);
    rp_all_reduce_many(gradients, 2 * LAYERS, rp_capture_communicator(capture, "ranks"), RP_MEAN);
    rp_sgd_apply(gradients, parameters, 2 * LAYERS, rp_constant(capture, RP_F32, 0.1), NULL);
    rp_graph *graph = NULL;
    char *plan = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    CHECK_OK(rp_graph_explain(graph, NULL, (int64_t[]){2}, RP_EXPLAIN_PLAN, &plan));
    int buckets = 0;
    for (const char *at = plan; (at = strstr(at + 1, "start all_reduce"));) {
        buckets++;
    }
    cr_assert(buckets > 1 && buckets <= LAYERS + 1, "%s", plan);
    cr_assert(strstr(plan, " bytes, in b"), "no gradient lies in a bucket: %s", plan);
    const char *product = strstr(strstr(plan, "start all_reduce"), "contraction");
    cr_assert(product && product < strstr(plan, "wait for all_reduce"), "%s", plan);
    rp_free(plan);
    rp_graph_release(graph);
}
