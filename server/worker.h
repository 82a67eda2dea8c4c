/* The thread that does one session's work, between a queue of requests and an outbox of replies.
 * These functions are for the service thread, and none but rp_worker_join waits for the worker,
 * which rings the host's doorbell when it has news. */
#ifndef RP_SERVER_WORKER_H
#define RP_SERVER_WORKER_H

#include "server/host.h"
#include "server/outbox.h"

typedef struct rp_worker rp_worker;

typedef struct rp_worker_state {
    bool busy;        /* a request is waiting or under way */
    bool full;        /* the service thread should stop receiving */
    bool has_replies; /* rp_worker_take_reply will give something */
    bool mid_reply;   /* a part of one has been taken */
    bool finished;    /* the session is closed and no more replies will be added */
} rp_worker_state;

/* It reports the opening of the session, and its end. */
RP_MUST_USE rp_status rp_worker_start(rp_host *host, const rp_guest *guest, bool resumable,
                                      rp_worker **out_worker);

rp_worker_state rp_worker_get_state(rp_worker *worker);

/* Takes over `request`, and returns whether the queue is now full. */
bool rp_worker_give_request(rp_worker *worker, rp_packet *request);

/* As the outbox's functions. */
rp_fragment rp_worker_take_reply(rp_worker *worker, uint8_t *buffer, size_t capacity);
RP_MUST_USE rp_status rp_worker_acknowledge(rp_worker *worker, uint64_t received);
RP_MUST_USE rp_status rp_worker_rewind(rp_worker *worker, uint64_t received);

/* Makes the worker finish as soon as the run or compile that is under way can be stopped. */
void rp_worker_abandon(rp_worker *worker);
/* Waits until a worker has finished, and frees it. */
void rp_worker_join(rp_worker *worker);

#endif
