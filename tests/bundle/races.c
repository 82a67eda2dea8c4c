/* Threads that need the same code at once, each with a device of its own. */
#include "tests/bundle/support.h"

#include <pthread.h>

TestSuite(races, .init = prepare_folder, .timeout = 300);

enum {
    THREADS = 6
};

typedef struct racer {
    pthread_t thread;
    pthread_barrier_t *start;
    rp_replay *replay;
    rp_device *device;
} racer;

/* The graphs of all `variant`s share the kernels of "y", and have one of their own for "z". */
static rp_replay *replay_variant(rp_device *device, int variant) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(4, 4));
    rp_tensor *own = rp_capture_input(capture, "own", RP_I32, RP_SHAPE(2 + variant));
    rp_capture_output(capture, "y", rp_softmax(rp_matmul(x, x), 1));
    rp_capture_output(capture, "z", rp_cumsum(own, 0));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    rp_replay *replay = replay_of(device, graph);
    WRITE(replay, "x", RP_F32, RP_SHAPE(4, 4), 1);
    WRITE(replay, "own", RP_I32, RP_SHAPE(2 + variant), 1);
    return replay;
}

static void *race(void *context) {
    racer *r = context;
    pthread_barrier_wait(r->start);
    return rp_replay_run(r->replay);
}

/* Runs `variants` graphs on THREADS devices, at once or in turn. Adds up a counter. */
static void run_all(const char *cache, int variants, bool at_once, uint64_t *kernels,
                    uint64_t *plans) {
    racer racers[THREADS];
    pthread_barrier_t start;
    pthread_barrier_init(&start, NULL, at_once ? THREADS : 1);
    for (int i = 0; i < THREADS; i++) {
        racers[i] = (racer){.start = &start, .device = open_cpu(NULL, cache, false)};
        racers[i].replay = replay_variant(racers[i].device, i % variants);
        cr_assert(!at_once || pthread_create(&racers[i].thread, NULL, race, &racers[i]) == 0);
    }
    for (racer *r = racers; r < racers + THREADS; r++) {
        void *status = at_once ? NULL : race(r);
        cr_assert(!at_once || pthread_join(r->thread, &status) == 0);
        CHECK_OK(status);
        rp_array y = {0};
        CHECK_OK(rp_replay_read(r->replay, "y", &y));
        cr_assert_eq(rp_array_get(&y, 15), 0.25);
        rp_array_release(&y);
        *kernels += counter_of(r->device, RP_COUNTER_KERNELS_COMPILED);
        *plans += counter_of(r->device, RP_COUNTER_PLANS_BUILT);
        rp_replay_release(r->replay);
        rp_device_release(r->device);
    }
    pthread_barrier_destroy(&start);
}

Test(races, each_plan_and_each_shared_kernel_is_compiled_once) {
    uint64_t kernels[2] = {0};
    uint64_t plans[2] = {0};
    run_all("in-turn.db", 3, false, &kernels[0], &plans[0]);
    run_all("at-once.db", 3, true, &kernels[1], &plans[1]);
    rp_cache_summary stored;
    CHECK_OK(rp_cache_summarise("at-once.db", &stored));
    cr_assert(plans[0] == 3 && plans[1] == 3 && stored.plans == 3);
    cr_assert(kernels[1] == kernels[0] && kernels[1] == stored.kernels, "%d, %d and %d kernels",
              (int)kernels[0], (int)kernels[1], (int)stored.kernels);
    cr_assert(kernels[1] > 3 && kernels[1] % 3 != 0, "the graphs share no kernel");
    check_logged(NULL);
}
