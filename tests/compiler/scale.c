/* Large tensors and long graphs. */
#include "tests/compiler/support.h"

#include <pthread.h>

TestSuite(scale, .timeout = 900);

static void run_once(rp_graph *graph, void (*check)(rp_replay *replay)) {
    rp_device *device = device_for_target(0);
    rp_replay *replay = replay_of(device, graph);
    check(replay);
    rp_replay_release(replay);
    rp_device_release(device);
}

#define PAST_INT32 ((INT64_C(1) << 31) + 1000)
enum {
    ROWS = 8,
    MARKED = 77
};

static void check_large_tensor(rp_replay *replay) {
    WRITE(replay, "at", RP_I64, RP_SHAPE(3), 5, 0x1p31, PAST_INT32 - 2);
    CHECK_OK(rp_replay_repeat(replay, 2));
    CHECK_READS(replay, "picked", MARKED, MARKED, MARKED);
    CHECK_READS(replay, "tail", 1, MARKED, 1);
    CHECK_READS(replay, "last_column", 1, 1, 1, 1, 1, 1, 1, 1);
    CHECK_READS(replay, "y", PAST_INT32 + 3 * (MARKED - 1));
}

/* The first run marks three bytes of the state, and the second looks for them. */
Test(scale, a_tensor_of_more_than_2_to_the_31_elements_is_indexed_correctly) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *big = rp_capture_state_filled(capture, "big", RP_U8, RP_SHAPE(PAST_INT32), 1);
    rp_tensor *at = rp_capture_input(capture, "at", RP_I64, RP_SHAPE(3));
    rp_capture_update(capture, big,
                      rp_scatter(big, 0, at, rp_full(capture, RP_U8, RP_SHAPE(3), MARKED)));
    rp_capture_output(capture, "picked", rp_gather(big, 0, at));
    rp_capture_output(capture, "tail", rp_slice(big, 0, RP_RANGE(PAST_INT32 - 3, 3), 1));
    rp_capture_output(capture, "last_column",
                      rp_select(rp_reshape(big, RP_SHAPE(ROWS, PAST_INT32 / ROWS)), 1, -1));
    run_once(graph_giving(capture, rp_sum(rp_cast(big, RP_I64), RP_AXES(0), false)),
             check_large_tensor);
}

enum {
    LINKS = 25000,
    SMALL_STACK = 1 << 20
};

static void check_long_chain(rp_replay *replay) {
    WRITE(replay, "x", RP_I32, RP_SHAPE(2, 2), 1, 2, 3, 4);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "y", 1 + 2 * LINKS, 2 + 2 * LINKS, 3 + 2 * LINKS, 4 + 2 * LINKS);
}

static void *run_long_chain(void *unused) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_I32, RP_SHAPE(2, 2));
    rp_tensor *two = rp_full(capture, RP_I32, RP_SHAPE(2, 2), 2);
    for (int link = 0; link < LINKS; link++) {
        x = rp_neg(rp_flip(rp_sub(rp_neg(x), two), RP_AXES(0)));
    }
    run_once(graph_giving(capture, x), check_long_chain);
    return unused;
}

static void check_long_view(rp_replay *replay) {
    WRITE(replay, "x", RP_I32, RP_SHAPE(3), 1, 2, 3);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "y", 1, 2, 3);
}

static void *run_long_view(void *unused) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_I32, RP_SHAPE(3));
    for (int link = 0; link < 4 * LINKS; link++) {
        x = rp_flip(x, RP_AXES(0));
    }
    run_once(graph_giving(capture, x), check_long_view);
    return unused;
}

static void on_a_small_stack(void *(*body)(void *)) {
    pthread_attr_t attributes;
    pthread_t thread;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, SMALL_STACK);
    cr_assert_eq(pthread_create(&thread, &attributes, body, NULL), 0);
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
}

Test(scale, a_chain_of_100000_ops_compiles_on_a_small_stack) {
    on_a_small_stack(run_long_chain);
}

Test(scale, a_chain_of_100000_views_compiles_on_a_small_stack) {
    on_a_small_stack(run_long_view);
}
