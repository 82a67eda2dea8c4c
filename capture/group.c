/* All the ranks of a communicator in the hands of one program. */
#include "capture/communicator.h"

#include "base/arithmetic.h"
#include "base/thread.h"
#include "capture/replay.h"
#include "engine/options.h"
#include "engine/threads.h"

#include <stdlib.h>
#include <string.h>

static rp_status check_count(size_t count) {
    return count >= 1 && count <= RP_MAX_RANKS
               ? RP_OK
               : rp_fail(RP_INVALID_ARGUMENT, "a group has 1 to %d ranks, not %zu", RP_MAX_RANKS,
                         count);
}

static rp_status check_devices(rp_device *const *devices, size_t count) {
    for (size_t rank = 0; rank < count; rank++) {
        RP_REQUIRE(devices[rank]);
        for (size_t other = 0; other < rank; other++) {
            if (devices[other] == devices[rank]) {
                return rp_fail(RP_INVALID_ARGUMENT,
                               "ranks %zu and %zu are one session of %s; open separate ones", other,
                               rank, devices[rank]->name);
            }
        }
    }
    return RP_OK;
}

/* One barrier, which ends when all have connected. */
static rp_status meet(rp_communicator **ranks, size_t count) {
    rp_request **requests = calloc(count, sizeof(rp_request *));
    rp_status status = requests ? RP_OK : rp_out_of_memory();
    for (size_t rank = 0; rank < count && !status; rank++) {
        status = rp_exchange(ranks[rank], (rp_collective){.kind = RP_BARRIER}, (rp_payload){0},
                             (rp_payload){0}, &requests[rank]);
    }
    /* Those that have come would wait for the others until their deadline. */
    for (size_t rank = 0; status && requests && rank < count; rank++) {
        if (!requests[rank]) {
            rp_communicator_leave(ranks[rank]);
        }
    }
    for (size_t rank = 0; requests && rank < count && requests[rank]; rank++) {
        status = rp_status_first(status, rp_request_wait(requests[rank]));
    }
    free((void *)requests);
    return status;
}

static rp_status join_all(rp_device *const *devices, size_t count, rp_communicator_options options,
                          rp_communicator **ranks) {
    rp_device *first = devices[0];
    /* Under mpirun too, these ranks are in one process. */
    if (options.transport == RP_TRANSPORT_ANY && first->kind == RP_DEVICE_LOCAL &&
        strncmp(first->name, "cuda:", strlen("cuda:")) != 0) {
        options.transport = RP_TRANSPORT_SHARED;
    }
    rp_invitation invitation;
    RP_TRY(
        rp_status_prefix(first->client->api->invite(first->client, options.transport, &invitation),
                         "%s", first->name));
    for (size_t rank = 0; rank < count; rank++) {
        const rp_seat seat = {(int32_t)rank, (int32_t)count, options.timeout_ms};
        RP_TRY(rp_communicator_join(devices[rank], &invitation, seat, &ranks[rank]));
    }
    return meet(ranks, count);
}

rp_status rp_group_join(rp_device *const *devices, size_t count,
                        const rp_communicator_options *options, rp_communicator **out_ranks) {
    RP_REQUIRE(devices);
    RP_REQUIRE(out_ranks);
    rp_communicator_options whole;
    RP_TRY(rp_communicator_options_read(options, &whole));
    RP_TRY(check_count(count));
    RP_TRY(check_devices(devices, count));
    memset((void *)out_ranks, 0, count * sizeof(rp_communicator *));
    rp_status status = join_all(devices, count, whole, out_ranks);
    for (size_t rank = 0; status && rank < count; rank++) {
        rp_communicator_release(out_ranks[rank]);
        out_ranks[rank] = NULL;
    }
    return status;
}

static rp_status open_all(const char *const *names, size_t count, rp_device_options options,
                          rp_device **devices) {
    int cpu_ranks = 0;
    int cores = 0;
    for (size_t rank = 0; rank < count; rank++) {
        RP_REQUIRE(names[rank]);
        cpu_ranks += strcmp(names[rank], "cpu") == 0;
    }
    RP_TRY(rp_choose_thread_count(0, &cores));
    options.separate = true;
    for (size_t rank = 0; rank < count; rank++) {
        rp_device_options own = options;
        if (own.threads == 0 && strcmp(names[rank], "cpu") == 0) {
            own.threads = (int)rp_max_i64(cores / rp_max_i64(cpu_ranks, 1), 1);
        }
        RP_TRY(rp_device_open(names[rank], &own, &devices[rank]));
    }
    return RP_OK;
}

rp_status rp_group_open(const char *const *names, size_t count,
                        const rp_device_options *device_options,
                        const rp_communicator_options *options, rp_communicator **out_ranks) {
    RP_REQUIRE(names);
    RP_TRY(check_count(count));
    rp_device_options whole;
    RP_TRY(rp_device_options_read(device_options, &whole));
    whole.size = sizeof whole;
    rp_device **devices = calloc(count, sizeof(rp_device *));
    if (!devices) {
        return rp_out_of_memory();
    }
    rp_status status = open_all(names, count, whole, devices);
    status = status ? status : rp_group_join(devices, count, options, out_ranks);
    for (size_t rank = 0; rank < count; rank++) {
        rp_device_release(devices[rank]);
    }
    free((void *)devices);
    return status;
}

/* Running all ranks at once */

typedef struct crew {
    rp_communicator *const *ranks; /* for a body; else there are replays */
    rp_status (*body)(rp_communicator *rank, void *context);
    void *context;
    rp_replay *const *replays;

    /* Held until every thread has started, since one that had begun would wait for the rest. */
    pthread_mutex_t lock;
    bool is_complete;
    rp_status earliest;
} crew;

typedef struct hand {
    crew *crew;
    size_t rank;
    pthread_t thread;
} hand;

static void *work(void *context) {
    const hand *h = context;
    crew *c = h->crew;
    pthread_mutex_lock(&c->lock);
    pthread_mutex_unlock(&c->lock);
    rp_status status = !c->is_complete ? RP_OK
                       : c->ranks      ? c->body(c->ranks[h->rank], c->context)
                                       : rp_replay_run(c->replays[h->rank]);
    if (status) {
        pthread_mutex_lock(&c->lock);
        c->earliest = rp_status_first(c->earliest, status);
        pthread_mutex_unlock(&c->lock);
        rp_communicator_leave(c->ranks ? c->ranks[h->rank] : NULL);
    }
    return NULL;
}

/* Rank 0 is the calling thread. */
static rp_status run_crew(crew *c, size_t count) {
    hand *hands = calloc(count, sizeof *hands);
    if (!hands) {
        return rp_out_of_memory();
    }
    int error = 0;
    size_t started = 1;
    pthread_mutex_lock(&c->lock);
    for (; started < count && error == 0; started += error == 0) {
        hands[started] = (hand){.crew = c, .rank = started};
        error = rp_thread_start(&hands[started].thread, work, &hands[started]);
    }
    c->is_complete = error == 0;
    pthread_mutex_unlock(&c->lock);
    work(&(hand){.crew = c});
    for (size_t rank = 1; rank < started; rank++) {
        pthread_join(hands[rank].thread, NULL);
    }
    free(hands);
    return error == 0 ? c->earliest
                      : rp_fail(RP_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
}

rp_status rp_group_run(rp_communicator *const *ranks, size_t count,
                       rp_status (*body)(rp_communicator *rank, void *context), void *context) {
    RP_REQUIRE(ranks);
    RP_REQUIRE(body);
    RP_TRY(check_count(count));
    for (size_t rank = 0; rank < count; rank++) {
        RP_REQUIRE(ranks[rank]);
    }
    return run_crew(&(crew){ranks, body, context, .lock = PTHREAD_MUTEX_INITIALIZER}, count);
}

rp_status rp_group_replay(rp_replay *const *replays, size_t count) {
    RP_REQUIRE(replays);
    RP_TRY(check_count(count));
    bool any_is_local = false;
    for (size_t rank = 0; rank < count; rank++) {
        RP_REQUIRE(replays[rank]);
        RP_TRY(rp_status_prefix(rp_replay_repeat(replays[rank], 0), "replay %zu", rank));
        for (size_t other = 0; other < rank; other++) {
            if (replays[other]->device == replays[rank]->device) {
                return rp_fail(RP_INVALID_ARGUMENT, "replays %zu and %zu are of one session", other,
                               rank);
            }
        }
        any_is_local |= replays[rank]->device->kind != RP_DEVICE_REMOTE;
    }
    if (any_is_local) {
        return run_crew(&(crew){.replays = replays, .lock = PTHREAD_MUTEX_INITIALIZER}, count);
    }
    rp_status status = RP_OK;
    for (size_t rank = 0; rank < count; rank++) {
        status = rp_status_first(status, rp_replay_run(replays[rank]));
    }
    return status;
}
