/* What ranks ask of NCCL, and what its errors do. tests/ranks checks their results. */
#ifdef RP_NCCL_LIBRARIES

#include "tests/cuda/support.h"

#include <nccl.h>
#include <stdlib.h>

static void let_polls_end(void) {
    setenv("REPRISE_SIMULATOR_QUERY_RUNS", "1", 1);
}

TestSuite(nccl, .init = let_polls_end, .timeout = 900);

enum {
    COUNT = 1000
};

typedef struct pair {
    rp_communicator *ranks[2];
    rp_replay *replays[2];
} pair;

/* Its step adds the sum of all ranks' state to each. */
static pair open_pair(int timeout_ms) {
    pair p;
    const rp_communicator_options options = {.size = sizeof options, .timeout_ms = timeout_ms};
    CHECK_OK(rp_group_open((const char *[]){"cuda:0", "cuda:1"}, 2, NULL, &options, p.ranks));
    for (int rank = 0; rank < 2; rank++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *x = rp_capture_state_filled(capture, "x", RP_F32, RP_SHAPE(COUNT), 1);
        rp_tensor *sum = rp_all_reduce(x, rp_capture_communicator(capture, "ranks"), RP_SUM);
        rp_capture_update(capture, x, rp_add(x, sum));
        p.replays[rank] = replay_of(rp_communicator_device(p.ranks[rank]), graph_of(capture, sum));
        CHECK_OK(rp_replay_bind_communicator(p.replays[rank], "ranks", p.ranks[rank]));
    }
    return p;
}

static void check_state(rp_replay *replay, double value) {
    rp_array x;
    CHECK_OK(rp_replay_read(replay, "x", &x));
    for (int i = 0; i < COUNT; i++) {
        cr_assert_eq(rp_array_get(&x, i), value);
    }
    rp_array_release(&x);
}

static void close_pair(pair *p) {
    for (int rank = 0; rank < 2; rank++) {
        rp_replay_release(p->replays[rank]);
        rp_communicator_release(p->ranks[rank]);
    }
    cr_assert_eq(simulator()->counters().live_allocations, 0);
    cr_assert_eq(simulator()->counters().live_objects, 0);
}

Test(nccl, a_sum_is_one_call_on_device_memory) {
    pair p = open_pair(0);
    CHECK_OK(rp_group_replay(p.replays, 2));
    sim_counters before = simulator()->counters();
    CHECK_OK(rp_group_replay(p.replays, 2));
    sim_counters after = simulator()->counters();
    cr_assert_eq(after.nccl_calls[SIM_NCCL_ALL_REDUCE] - before.nccl_calls[SIM_NCCL_ALL_REDUCE], 2);
    cr_assert_eq(after.nccl_sent_bytes[SIM_NCCL_ALL_REDUCE], 4 * sizeof(float[COUNT]));
    cr_assert_eq(after.instantiations, before.instantiations);
    check_state(p.replays[1], 9);
    close_pair(&p);
    cr_assert_eq(simulator()->counters().nccl_aborts, 0);
}

static void check_that_the_step_fails(pair *p, rp_code code, const char *cause) {
    CHECK_OK(rp_group_replay(p->replays, 2));
    CHECK_FAILS(rp_device_sync(rp_communicator_device(p->ranks[0])), RP_TIMED_OUT, "2000 ms");
    CHECK_FAILS(rp_device_sync(rp_communicator_device(p->ranks[1])), code, cause);
    check_state(p->replays[0], 1);
    check_state(p->replays[1], 1);
    close_pair(p);
    cr_assert_eq(simulator()->counters().nccl_aborts, 2);
}

Test(nccl, a_frozen_peer_is_aborted) {
    pair p = open_pair(2000);
    simulator()->freeze_nccl(1, true);
    check_that_the_step_fails(&p, RP_TIMED_OUT, "did not answer");
}

Test(nccl, an_asynchronous_error_is_reported) {
    pair p = open_pair(2000);
    simulator()->inject_nccl_error(1, ncclSystemError);
    check_that_the_step_fails(&p, RP_UNAVAILABLE, "unhandled system error");
}

Test(nccl, a_server_needs_its_operators_leave) {
    hosted_device *hosted = host_device("cuda:0", NULL);
    rp_communicator *rank = NULL;
    CHECK_FAILS(rp_group_open((const char *[]){hosted_url(hosted)}, 1, NULL, NULL, &rank),
                RP_ACCESS_DENIED, "--nccl");
    stop_hosting(hosted);
}

#endif
