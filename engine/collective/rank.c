#include "engine/collective/rank.h"

#include "base/clock.h"
#include "base/thread.h"
#include "engine/collective/calls.h"

#include <stdlib.h>
#include <string.h>

/* NULL if there is none yet. */
static rp_errand *next_errand(rp_rank *rank, bool *out_is_leaving) {
    pthread_mutex_lock(&rank->mailbox.lock);
    rank->is_connected = true;
    rp_errand *errand = TAILQ_FIRST(&rank->errands);
    *out_is_leaving = rank->is_leaving;
    pthread_mutex_unlock(&rank->mailbox.lock);
    return errand;
}

static void finish_locked(rp_rank *rank, rp_errand *errand, bool has_failed) {
    TAILQ_REMOVE(&rank->errands, errand, link);
    errand->is_done = true;
    errand->has_failed = has_failed;
    pthread_cond_broadcast(&rank->mailbox.news);
}

static rp_status run_errands(rp_rank *rank) {
    rp_fabric *fabric = rank->fabric;
    RP_TRY(fabric->api->connect(fabric));
    rp_patience idle = {.mailbox = &rank->mailbox,
                        .deadline_ns = INT64_MAX,
                        .needs_no_polls = !fabric->api->needs_polling};
    for (bool is_leaving = false; !is_leaving;) {
        rp_errand *errand = next_errand(rank, &is_leaving);
        if (errand) {
            RP_TRY(rp_mailbox_status(&rank->mailbox));
            RP_TRY(errand->run(rank, errand));
            pthread_mutex_lock(&rank->mailbox.lock);
            finish_locked(rank, errand, false);
            pthread_mutex_unlock(&rank->mailbox.lock);
        } else if (!is_leaving) {
            RP_TRY(fabric->api->carry_letters(fabric));
            idle.polled_ns = rp_now_ns(); /* carrying nothing is no work, however long it takes */
            /* Carrying may have used up the ring that came with an errand. */
            bool has_work = next_errand(rank, &is_leaving) || is_leaving;
            RP_TRY(has_work ? RP_OK : rp_patience_pause(&idle, -1));
        }
    }
    return RP_OK;
}

/* Errands fail only once the fabric has let go of their buffers, as far as it can. */
static void *serve(void *context) {
    rp_rank *rank = context;
    rp_status status = run_errands(rank);
    if (status) {
        rp_mailbox_break(&rank->mailbox, status);
    }
    rank->fabric->api->disconnect(rank->fabric);
    rp_mailbox_break(&rank->mailbox, rp_rank_has_left(rank->fabric->seat.rank));
    pthread_mutex_lock(&rank->mailbox.lock);
    rank->has_stopped = true;
    while (!TAILQ_EMPTY(&rank->errands)) {
        finish_locked(rank, TAILQ_FIRST(&rank->errands), true);
    }
    pthread_mutex_unlock(&rank->mailbox.lock);
    return NULL;
}

static void destroy(rp_rank *rank) {
    rp_fabric_free(rank->fabric, rank->notes);
    rank->fabric->api->release(rank->fabric);
    rp_mailbox_release(&rank->mailbox);
    free(rank);
}

rp_status rp_rank_start(struct rp_backend *backend, rp_fabric *fabric, int world_rank,
                        rp_mail_room room, rp_rank **out_rank) {
    rp_rank *rank = malloc(sizeof *rank);
    if (!rank) {
        fabric->api->release(fabric);
        return rp_out_of_memory();
    }
    *rank =
        (rp_rank){.references = 1, .backend = backend, .fabric = fabric, .world_rank = world_rank};
    TAILQ_INIT(&rank->errands);
    rp_mailbox_initialize(&rank->mailbox, fabric->seat, room);
    fabric->mailbox = &rank->mailbox;
    int error = rp_thread_start(&rank->clerk, rp_answer_calls, &rank->mailbox);
    if (error == 0 && (error = rp_thread_start(&rank->thread, serve, rank)) != 0) {
        rp_mailbox_break(&rank->mailbox, rp_out_of_memory());
        pthread_join(rank->clerk, NULL);
    }
    if (error != 0) {
        destroy(rank);
        return rp_fail(RP_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    }
    *out_rank = rank;
    return RP_OK;
}

rp_rank *rp_rank_retain(rp_rank *rank) {
    rank->references++;
    return rank;
}

void rp_rank_release(rp_rank *rank) {
    if (!rank || --rank->references > 0) {
        return;
    }
    pthread_mutex_lock(&rank->mailbox.lock);
    rank->is_leaving = true;
    bool is_connected = rank->is_connected;
    rp_mailbox_ring_locked(&rank->mailbox);
    pthread_mutex_unlock(&rank->mailbox.lock);
    if (!is_connected) {
        rp_mailbox_break(&rank->mailbox, rp_rank_has_left(rank->fabric->seat.rank));
    }
    pthread_join(rank->thread, NULL);
    pthread_join(rank->clerk, NULL);
    destroy(rank);
}

void rp_rank_submit(rp_rank *rank, rp_errand *errand) {
    pthread_mutex_lock(&rank->mailbox.lock);
    errand->is_done = errand->has_failed = rank->has_stopped;
    if (!errand->is_done) {
        TAILQ_INSERT_TAIL(&rank->errands, errand, link);
        rp_mailbox_ring_locked(&rank->mailbox);
    }
    pthread_mutex_unlock(&rank->mailbox.lock);
}

bool rp_rank_poll(rp_rank *rank, const rp_errand *errand) {
    pthread_mutex_lock(&rank->mailbox.lock);
    bool is_done = errand->is_done;
    rp_mailbox_ring_locked(&rank->mailbox);
    pthread_mutex_unlock(&rank->mailbox.lock);
    return is_done;
}

static bool is_done(const rp_mailbox *mailbox, const void *errand) {
    (void)mailbox;
    return ((const rp_errand *)errand)->is_done;
}

rp_status rp_rank_wait(rp_rank *rank, const rp_errand *errand, const atomic_bool *abandoned) {
    pthread_mutex_lock(&rank->mailbox.lock);
    rp_mailbox_await(&rank->mailbox, is_done, errand, INT64_MAX, abandoned);
    pthread_mutex_unlock(&rank->mailbox.lock);
    return errand->has_failed ? rp_mailbox_status(&rank->mailbox) : RP_OK;
}
