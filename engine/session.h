/* The local client: one session's share of a device. */
#ifndef RP_ENGINE_SESSION_H
#define RP_ENGINE_SESSION_H

#include "engine/engine.h"
#include "engine/graph_table.h"
#include "engine/pending.h"
#include "engine/profiler.h"
#include "engine/program_table.h"
#include "engine/weak_table.h"

typedef struct rp_session {
    rp_client client;
    rp_engine *engine;
    rp_program_table *programs;
    atomic_bool abandoned;
    _Atomic uint64_t mail_bytes; /* in the mailboxes of its ranks */

    pthread_mutex_t lock; /* held for the whole of a call; guards all that follows */
    rp_failure_log failures;
    rp_pending_runs pending;
    rp_tensor_table tensors;
    rp_weak_table weak;
    rp_graph_table graphs;
    rp_map replays;
    rp_map ranks;
    rp_map exchanges;
    rp_block *workspace; /* for all replays in turn; it only grows while there are any */
    rp_random_state random;
    rp_build_counts built;
    uint64_t runs;
    uint64_t compile_ms; /* limits, or 0 */
    uint64_t run_ms;
    rp_profiler *profiler; /* NULL unless a profiling window is open */
} rp_session;

/* `memory` and `programs` are those of `engine`, which the session releases when it closes. */
RP_MUST_USE rp_status rp_session_create(rp_engine *engine, rp_memory *memory,
                                        rp_program_table *programs, rp_client **out_client);

/* Starts a call, which one of the next two ends. */
rp_session *rp_session_enter(rp_client *client);
/* The same for a call that puts bytes into a tensor. */
rp_session *rp_session_enter_to_upload(rp_client *client);
/* Ends a query, and returns `status`. */
rp_status rp_session_answer(rp_session *session, rp_status status);
/* Ends any other request, and returns RP_OK. An error becomes a failure that claims nothing. */
rp_status rp_session_conclude(rp_session *session, rp_status status);

/* For a server: the request that the next call serves has been waiting since this rp_now_ns. */
void rp_session_note_arrival(rp_client *client, int64_t arrival_ns);

#endif
