/* How the outcome of a run's checks reaches the host: the verdict kernel writes it straight into
 * pinned memory that belongs to the run's ticket. Any thread may call these functions. */
#ifndef RP_ENGINE_CUDA_TICKETS_H
#define RP_ENGINE_CUDA_TICKETS_H

#include "engine/cuda/context.h"
#include "engine/frame.h"

#include <pthread.h>

/* With `context` set and the lock initialised, the rest all zero, it is empty. */
typedef struct rp_ticket_pool {
    const rp_cuda_context *context;
    pthread_mutex_t lock;
    struct rp_ticket_batch *batches;
    rp_ticket *spare;
} rp_ticket_pool;

/* All tickets are back. The context is current, for this function and the next three. */
void rp_ticket_pool_release(rp_ticket_pool *pool);

/* A ticket for the frame's checks. It needs nothing of the frame afterwards. */
RP_MUST_USE rp_status rp_ticket_take(rp_ticket_pool *pool, const rp_frame *frame,
                                     rp_ticket **out_ticket);
/* The address of its RP_PLACE_REPORT. */
char *rp_ticket_report(const rp_ticket *ticket);
/* Once the verdict is in the stream. */
RP_MUST_USE rp_status rp_ticket_stamp(rp_ticket *ticket);

/* Without redeeming it. Accepts NULL. */
void rp_ticket_give_back(rp_ticket *ticket);

/* These are the back end's `is_done` and `redeem`. */
bool rp_ticket_is_done(rp_ticket *ticket);
RP_MUST_USE rp_status rp_ticket_redeem(rp_ticket *ticket, rp_fault_reporter *report, void *context);

#endif
