/* Several threads make random moves on one device, and compare what they read with a model. It is a
 * program of its own, because Criterion does not start under ThreadSanitizer.
 *
 *     test-model [FIRST_SEED [SEEDS [DEVICE]]]
 *
 * Without a device, it takes `reference` and `cpu`.
 */
#include "tests/model/model.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    THREADS = 3,
    STEPS = 600
};

static rp_status let_act(world *w, uint64_t seed) {
    actor actors[THREADS];
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        actors[i] = (actor){.world = w, .seed = seed * THREADS + (uint64_t)i, .steps = STEPS};
        if (pthread_create(&threads[i], NULL, act, &actors[i]) != 0) {
            abort();
        }
    }
    rp_status first = RP_OK;
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        if (!actors[i].outcome && (actors[i].good_reads == 0 || actors[i].bad_reads == 0)) {
            actors[i].outcome =
                rp_fail(RP_INTERNAL_ERROR, "it did not read both good and bad memory");
        }
        rp_status_free(first ? actors[i].outcome : RP_OK);
        first = first ? first : rp_status_prefix(actors[i].outcome, "thread %d", i);
    }
    return first;
}

static rp_status check_nothing_is_left(rp_device *device) {
    uint64_t live = 0;
    rp_status_free(rp_device_sync(device));
    RP_TRY(rp_device_trim(device));
    RP_TRY(rp_device_counter(device, RP_COUNTER_LIVE_BYTES, &live));
    return live == 0 ? RP_OK : rp_fail(RP_INTERNAL_ERROR, "%" PRIu64 " bytes are still live", live);
}

static rp_status test_device(const char *name, uint64_t first_seed, uint64_t seeds) {
    world w = {.lock = PTHREAD_MUTEX_INITIALIZER};
    RP_TRY(rp_device_open(name, NULL, &w.device));
    rp_status status = rp_tensor_upload(
        w.device, &(rp_array){RP_I32, RP_SHAPE(LENGTH), (int32_t[LENGTH]){0}}, &w.contested);
    for (uint64_t seed = first_seed; seed < first_seed + seeds && !status; seed++) {
        status = rp_status_prefix(let_act(&w, seed), "%s, seed %" PRIu64, name, seed);
    }
    drop(&w.parcel);
    rp_tensor_release(w.contested);
    status = status ? status : check_nothing_is_left(w.device);
    rp_device_release(w.device);
    return status;
}

static void *serve(void *server) {
    return rp_server_run(server);
}

static rp_status test_through_server(const char *name, uint64_t first_seed, uint64_t seeds) {
    rp_server *server = NULL;
    pthread_t thread;
    RP_TRY(rp_server_create(&(rp_server_options){sizeof(rp_server_options), .listen = "127.0.0.1:0",
                                                 .devices = &name, .device_count = 1},
                            &server));
    if (pthread_create(&thread, NULL, serve, server) != 0) {
        abort();
    }
    rp_status status = test_device(rp_server_url(server), first_seed, seeds);
    void *served = NULL;
    rp_server_stop(server);
    pthread_join(thread, &served);
    rp_server_release(server);
    rp_status_free(status ? served : RP_OK);
    return status ? status : served;
}

int main(int argc, char **argv) {
    uint64_t first_seed = argc > 1 ? strtoull(argv[1], NULL, 10) : 1;
    uint64_t seeds = argc > 2 ? strtoull(argv[2], NULL, 10) : 1;
    const char *compiled = argc > 3 ? argv[3] : "cpu";
    rp_status status = RP_OK;
    if (argc <= 3) {
        status = test_device("reference", first_seed, 10 * seeds);
        status = status ? status : test_through_server("reference", first_seed, 5 * seeds);
    }
    status = status ? status : test_device(compiled, first_seed, seeds);
    status = status ? status : test_through_server(compiled, first_seed, seeds);
    fprintf(status ? stderr : stdout, "%s\n",
            status ? rp_status_message(status) : "the devices agree with the model");
    bool failed = status;
    rp_status_free(status);
    return failed;
}
