/* A session's end of a communicator.
 *
 * It has a thread that runs errands one at a time, in the order in which they were submitted, and
 * carries letters all the while. So collectives go on beside the step that started them, and a busy
 * rank still answers. The first error of the transport breaks the rank for good. */
#ifndef RP_ENGINE_COLLECTIVE_RANK_H
#define RP_ENGINE_COLLECTIVE_RANK_H

#include "engine/collective/fabric.h"

typedef struct rp_rank rp_rank;

typedef struct rp_errand {
    rp_status (*run)(rp_rank *rank, struct rp_errand *errand);
    TAILQ_ENTRY(rp_errand) link;
    bool is_done;
    bool has_failed;
} rp_errand;

struct rp_rank {
    atomic_size_t references;
    struct rp_backend *backend;
    rp_fabric *fabric;
    rp_mailbox mailbox;
    int world_rank; /* its rank before any split */
    _Atomic uint64_t turns;
    _Atomic int64_t calls;
    void *notes; /* room for what ranks compare (exchange.c), or NULL */

    pthread_t thread;
    pthread_t clerk; /* runs handlers */

    /* Under the mailbox's lock. */
    TAILQ_HEAD(, rp_errand) errands;
    bool is_connected;
    bool is_leaving;
    bool has_stopped;
};

/* Consumes the fabric, and connects in the background. */
RP_MUST_USE rp_status rp_rank_start(struct rp_backend *backend, rp_fabric *fabric, int world_rank,
                                    rp_mail_room room, rp_rank **out_rank);
rp_rank *rp_rank_retain(rp_rank *rank);
/* No errand is under way when the last reference goes. Accepts NULL. */
void rp_rank_release(rp_rank *rank);

/* Every errand that is submitted is waited for. It fails only with the rank. */
void rp_rank_submit(rp_rank *rank, rp_errand *errand);
bool rp_rank_poll(rp_rank *rank, const rp_errand *errand);
RP_MUST_USE rp_status rp_rank_wait(rp_rank *rank, const rp_errand *errand,
                                   const atomic_bool *abandoned);

#endif
