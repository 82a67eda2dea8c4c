/* Sessions as the service thread sees them: each lasts from its hello until its worker has finished
 * and it has no connection, and may have several connections in turn. */
#ifndef RP_SERVER_VISIT_H
#define RP_SERVER_VISIT_H

#include "server/worker.h"

typedef struct rp_visit {
    LIST_ENTRY(rp_visit) link;
    rp_host *host;
    rp_guest guest;
    rp_worker *worker;
    struct rp_connection *connection; /* NULL while it is detached */

    bool resumable;
    rp_secret secret;
    int64_t expiry_ns;           /* while it is detached and resumable */
    uint64_t received;           /* how many requests have come whole */
    uint64_t unreceipted_weight; /* of those that the client has not been told of */
} rp_visit;

typedef struct rp_visits {
    rp_host *host;
    LIST_HEAD(, rp_visit) all;
    uint64_t opened;
} rp_visits;

/* Judges a hello, and opens a session or finds the one to resume. That may still have a connection,
 * which the caller must drop at once. */
RP_MUST_USE rp_status rp_visits_admit(rp_visits *visits, const rp_message *hello, rp_guest *guest,
                                      rp_visit **out_visit);

/* NULL without memory. Either tells the client how many of its requests have come. */
rp_packet *rp_visit_welcome(rp_visit *visit);
rp_packet *rp_visit_receipt(rp_visit *visit);
bool rp_visit_owes_receipt(const rp_visit *visit);

/* Takes over a request, and tells whether the queue is full. */
RP_MUST_USE rp_status rp_visit_receive(rp_visit *visit, rp_packet *request, bool *out_full);

/* Its connection is gone. */
void rp_visit_detach(rp_visit *visit);
/* Drops the work that remains. It can no longer be resumed. */
void rp_visit_end(rp_visit *visit);
/* Waits for its worker. It has ended or finished, and has no connection. */
void rp_visit_destroy(rp_visit *visit);

#endif
