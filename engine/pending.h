/* Runs that were submitted without waiting for their checks. The device guards the state itself, so
 * only the outputs are in doubt. Whatever needs one settles its run first, and then finds the
 * claims that the run would have left at once. Everything here belongs to one session. */
#ifndef RP_ENGINE_PENDING_H
#define RP_ENGINE_PENDING_H

#include "engine/allocation.h"
#include "engine/backend.h"

/* How many runs with checks a session may be ahead of its device. */
#define RP_MAX_PENDING_RUNS 32

typedef struct rp_pending_run {
    struct rp_pending_runs *queue;
    rp_ticket *ticket;
    rp_graph *graph;
    uint64_t turn; /* in the log of failures */
    LIST_HEAD(, rp_allocation) outputs;
} rp_pending_run;

/* A ring. With `backend` and `log` set, and the rest zero, it is empty. */
typedef struct rp_pending_runs {
    rp_backend *backend;
    rp_failure_log *log;
    rp_pending_run ring[RP_MAX_PENDING_RUNS];
    uint64_t settled;
    uint64_t added;
} rp_pending_runs;

/* Settles the runs that the device has finished, and the oldest if no other could be added. */
void rp_pending_make_room(rp_pending_runs *queue);

/* Takes over the ticket. */
rp_pending_run *rp_pending_add(rp_pending_runs *queue, rp_ticket *ticket, rp_graph *graph);
/* All of the allocation is `value` of the run's graph. */
void rp_pending_add_output(rp_pending_run *run, rp_allocation *allocation, rp_value value);

/* Afterwards the allocation's gaps are known. Accepts NULL. */
void rp_pending_settle(const rp_allocation *allocation);
void rp_pending_settle_all(rp_pending_runs *queue);

#endif
