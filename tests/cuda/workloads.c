/* Whole training steps. The reference takes minutes over the larger ones, so unless
 * REPRISE_TEST_THOROUGH is set they are compared with `cpu`, which other tests compare with it. */
#include "tests/cuda/support.h"

#include "bench/workloads.h"

#include <stdlib.h>

TestSuite(gpu_workloads, .timeout = 900);

static rp_replay *start(const char *device_name, const workload *chosen, rp_graph *graph) {
    rp_device *device = open_named(device_name, NULL);
    rp_replay *replay = replay_of(device, rp_graph_retain(graph));
    CHECK_OK(workload_bind_random(chosen, graph, replay));
    rp_device_release(device);
    return replay;
}

/* Each loss after the first also tells whether the steps before it changed the weights rightly.
 * Later ones get more room: once a rounding has put one ReLU on the other side of 0, two runs drift
 * apart. */
static void check_steps(const char *name, const char *quick_oracle) {
    const workload *chosen = find_workload(name);
    bool thorough = getenv("REPRISE_TEST_THOROUGH");
    rp_graph *graph = NULL;
    CHECK_OK(workload_capture(chosen, &graph));
    rp_replay *replay = start("cuda:0", chosen, graph);
    rp_replay *oracle = start(thorough ? "reference" : quick_oracle, chosen, graph);
    for (int step = 0; step < (thorough ? 6 : 3); step++) {
        if (simulator_if_any()) {
            simulator()->set_reverse(step % 2);
        }
        CHECK_OK(rp_replay_run(replay));
        CHECK_OK(rp_replay_run(oracle));
        double distance = distance_between(replay, oracle, "result");
        cr_assert_lt(distance, step < 2 ? 1e-5 : 2e-4, "the loss of step %d is off by %g of itself",
                     step, distance);
    }
    rp_replay_release(oracle);
    rp_replay_release(replay);
    rp_graph_release(graph);
}

Test(gpu_workloads, mlp_trains_alike) {
    check_steps("mlp", "reference");
}

Test(gpu_workloads, cnn_trains_alike) {
    check_steps("cnn", "cpu");
}

Test(gpu_workloads, gpt_trains_alike) {
    check_steps("gpt", "cpu");
}

Test(gpu_workloads, lstm_trains_alike) {
    check_steps("lstm", "cpu");
}
