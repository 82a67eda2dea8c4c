#include "engine/session.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "engine/replay.h"
#include "engine/session_ranks.h"

#include <inttypes.h>
#include <stdlib.h>

rp_session *rp_session_enter(rp_client *client) {
    rp_session *session = (rp_session *)client;
    pthread_mutex_lock(&session->lock);
    if (session->profiler) {
        rp_profiler_enter(session->profiler);
    }
    return session;
}

rp_session *rp_session_enter_to_upload(rp_client *client) {
    rp_session *session = rp_session_enter(client);
    if (session->profiler) {
        rp_profiler_note_upload(session->profiler);
    }
    return session;
}

/* A lender's callback may call the session, so it runs after the lock is gone. */
rp_status rp_session_answer(rp_session *session, rp_status status) {
    if (session->profiler) {
        rp_profiler_leave(session->profiler);
    }
    rp_host_loan *ended_loans = session->tensors.heap.ended_loans;
    session->tensors.heap.ended_loans = NULL;
    pthread_mutex_unlock(&session->lock);
    rp_loans_give_back(ended_loans);
    return status;
}

rp_status rp_session_conclude(rp_session *session, rp_status status) {
    if (status) {
        rp_claim_release(rp_claim_create(&session->failures, status));
    }
    return rp_session_answer(session, RP_OK);
}

/* Graphs */

static rp_status session_register_graph(rp_client *client, rp_graph *graph) {
    RP_REQUIRE(client);
    RP_REQUIRE(graph);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(session, rp_graph_table_register(&session->graphs, graph));
}

static rp_status session_release_graph(rp_client *client, rp_graph_id id) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(session, rp_graph_table_unregister(&session->graphs, id));
}

static rp_status session_describe_graph(rp_client *client, rp_graph_id id, rp_graph **out_graph) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_graph);
    rp_session *session = rp_session_enter(client);
    const rp_known_graph *known = rp_graph_table_find(&session->graphs, id);
    if (!known) {
        return rp_session_answer(session,
                                 rp_program_table_recall_graph(session->programs, id, out_graph));
    }
    *out_graph = rp_graph_retain(known->graph);
    return rp_session_answer(session, RP_OK);
}

/* Replays */

static rp_status missing_replay(rp_replay_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no replay %" PRIu64, id);
}

static rp_status add_replay(rp_session *session, const rp_execution *execution,
                            rp_known_graph *known) {
    rp_session_replay *replay = NULL;
    RP_TRY(rp_session_replay_create(session, known, execution->donated_states, &replay));
    rp_status status = rp_map_insert(&session->replays, execution->replay, replay);
    if (status) {
        rp_session_replay_release(replay);
    }
    return status;
}

/* The graph is registered only for as long as it takes the replay to hold it. */
static rp_status add_replay_of_stored(rp_session *session, const rp_execution *execution,
                                      rp_graph_id id) {
    rp_graph *graph = NULL;
    rp_status status = rp_program_table_recall_graph(session->programs, id, &graph);
    if (rp_status_code(status) == RP_NOT_FOUND) {
        rp_status_free(status);
        return rp_graph_missing(id);
    }
    status = status ? status : rp_graph_table_register(&session->graphs, graph);
    rp_graph_release(graph);
    RP_TRY(status);
    status = add_replay(session, execution, rp_graph_table_find(&session->graphs, id));
    rp_status_free(rp_graph_table_unregister(&session->graphs, id));
    return status;
}

/* The request's id names no replay. */
static rp_status start_replay(rp_session *session, const rp_execution *execution,
                              rp_graph_id graph) {
    if (execution->replay == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "0 is not a replay id");
    }
    rp_known_graph *known = rp_graph_table_find(&session->graphs, graph);
    return known ? add_replay(session, execution, known)
                 : add_replay_of_stored(session, execution, graph);
}

/* Takes the highest state that the request binds for the graph's last. */
static uint64_t first_donated(const rp_execution *execution, uint32_t donated_states) {
    uint64_t states = 0;
    for (size_t index = 0; index < execution->binding_count; index++) {
        const rp_binding *binding = &execution->bindings[index];
        if (binding->kind == RP_SLOT_STATE && binding->index >= states) {
            states = (uint64_t)binding->index + 1;
        }
    }
    return donated_states <= states ? states - donated_states : states;
}

/* Consumes `error`. Without a replay, only the request tells which ids are results or state. */
static void refuse_execution(rp_session *session, const rp_execution *execution,
                             uint32_t donated_states, rp_status error) {
    rp_tensor_table *tensors = &session->tensors;
    rp_claim *claim = rp_claim_create(&session->failures, error);
    size_t count = execution->repeat > 0 ? execution->binding_count : 0;
    uint64_t spared_states = first_donated(execution, donated_states);
    rp_tensor_table_clear_marks(tensors);
    for (size_t index = 0; index < count; index++) {
        const rp_binding *binding = &execution->bindings[index];
        rp_stored_tensor *tensor = rp_tensor_table_find(tensors, binding->value);
        if (tensor && binding->kind == RP_SLOT_STATE && binding->index < spared_states) {
            rp_tensor_table_mark(tensors, tensor, binding->kind, binding->index);
        }
    }
    for (size_t index = 0; index < count; index++) {
        const rp_binding *binding = &execution->bindings[index];
        bool is_result = binding->kind == RP_SLOT_OUTPUT ||
                         (binding->kind == RP_SLOT_STATE && binding->index >= spared_states);
        if (is_result &&
            !rp_tensor_table_is_marked(tensors, rp_tensor_table_find(tensors, binding->value))) {
            rp_tensor_table_claim(tensors, binding->value, NULL, claim);
        }
    }
    rp_claim_release(claim);
}

static void drop_idle_workspace(rp_session *session) {
    if (session->replays.count == 0) {
        rp_block_release(session->workspace);
        session->workspace = NULL;
    }
}

/* Consumes `status`, the outcome of what the request has done so far. If `graph` cannot start the
 * replay afresh, the old one still ends, so that later requests do not run the wrong graph. */
static void execute(rp_session *session, const rp_graph_id *graph, const rp_execution *execution,
                    rp_status status) {
    if (graph) {
        rp_session_replay_release(rp_map_remove(&session->replays, execution->replay));
        status = status ? status : start_replay(session, execution, *graph);
    }
    rp_session_replay *replay = rp_map_find(&session->replays, execution->replay);
    if (replay) {
        rp_session_replay_execute(replay, execution);
    } else {
        refuse_execution(session, execution, graph ? execution->donated_states : 0,
                         status ? status : missing_replay(execution->replay));
        drop_idle_workspace(session);
    }
}

static rp_status check_execution(const rp_execution *execution) {
    RP_REQUIRE(execution);
    if (execution->binding_count > 0) {
        RP_REQUIRE(execution->bindings);
    }
    return RP_OK;
}

static rp_status session_execute(rp_client *client, const rp_execution *execution) {
    RP_REQUIRE(client);
    RP_TRY(check_execution(execution));
    rp_session *session = rp_session_enter(client);
    execute(session, execution->graph, execution, RP_OK);
    return rp_session_conclude(session, RP_OK);
}

static rp_status session_register_and_execute(rp_client *client, rp_graph *graph,
                                              const rp_execution *execution) {
    RP_REQUIRE(client);
    RP_REQUIRE(graph);
    RP_TRY(check_execution(execution));
    rp_session *session = rp_session_enter(client);
    execute(session, &graph->id, execution, rp_graph_table_register(&session->graphs, graph));
    return rp_session_conclude(session, RP_OK);
}

static rp_status session_release_replay(rp_client *client, rp_replay_id id) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    rp_session_replay *replay = rp_map_remove(&session->replays, id);
    rp_status status = replay ? RP_OK : missing_replay(id);
    rp_session_replay_release(replay);
    drop_idle_workspace(session);
    return rp_session_conclude(session, status);
}

/* Profiling */

static rp_status session_profile_start(rp_client *client, rp_window_id window,
                                       rp_window_detail detail) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(
        session, rp_profiler_open(&session->profiler, session->programs->backend, window, detail));
}

static rp_status session_profile_end(rp_client *client, rp_window_id window,
                                     rp_timings **out_timings) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_timings);
    rp_session *session = rp_session_enter(client);
    return rp_session_answer(session, rp_profiler_close(&session->profiler, window, out_timings));
}

static rp_status session_profile_abandon(rp_client *client, rp_window_id window) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    return rp_session_conclude(session, rp_profiler_close(&session->profiler, window, NULL));
}

void rp_session_note_arrival(rp_client *client, int64_t arrival_ns) {
    rp_session *session = (rp_session *)client;
    pthread_mutex_lock(&session->lock);
    if (session->profiler) {
        rp_profiler_note_arrival(session->profiler, arrival_ns);
    }
    pthread_mutex_unlock(&session->lock);
}

/* The session as a whole */

static rp_status session_seed(rp_client *client, rp_random_state state) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    session->random = state;
    return rp_session_conclude(session, RP_OK);
}

static rp_status session_random_state(rp_client *client, rp_random_state *out_state) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_state);
    rp_session *session = rp_session_enter(client);
    *out_state = session->random;
    return rp_session_answer(session, RP_OK);
}

static rp_status session_flush(rp_client *client) {
    RP_REQUIRE(client);
    return RP_OK;
}

static rp_status session_sync(rp_client *client) {
    RP_REQUIRE(client);
    rp_session *session = rp_session_enter(client);
    rp_medium *medium = session->programs->backend->medium;
    rp_status lost = medium->wait(medium);
    rp_pending_settle_all(&session->pending);
    return rp_session_answer(session, lost ? lost : rp_failure_log_report(&session->failures));
}

static rp_status session_counter(rp_client *client, rp_counter counter, uint64_t *out_value) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_value);
    rp_session *session = rp_session_enter(client);
    const rp_memory *memory = session->tensors.heap.memory;
    const uint64_t values[] = {
        [RP_COUNTER_LIVE_BYTES] = memory->live_bytes,
        [RP_COUNTER_KERNELS_COMPILED] = session->built.kernels_compiled,
        [RP_COUNTER_PLANS_BUILT] = session->built.plans_built,
        [RP_COUNTER_RUNS] = session->runs,
        [RP_COUNTER_BYTES_SENT] = 0,
        [RP_COUNTER_MESSAGES_SENT] = 0,
        [RP_COUNTER_GRAPHS_REGISTERED] = session->graphs.registrations_made,
        [RP_COUNTER_GRAPHS_HELD] = session->graphs.held_count,
        [RP_COUNTER_POOLED_BYTES] = memory->pooled_bytes,
        [RP_COUNTER_PEAK_BYTES] = memory->peak_bytes,
        [RP_COUNTER_LIMIT_BYTES] = memory->limit,
        [RP_COUNTER_ALLOCATIONS] = memory->allocations,
        [RP_COUNTER_REUSES] = memory->reuses,
    };
    if ((unsigned)counter >= RP_COUNT_OF(values)) {
        return rp_session_answer(
            session, rp_fail(RP_INVALID_ARGUMENT, "%u is not a counter", (unsigned)counter));
    }
    *out_value = values[counter];
    return rp_session_answer(session, RP_OK);
}

static rp_status session_dtype_support(rp_client *client, rp_dtype dtype, unsigned *out_support) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_support);
    if (!rp_dtype_in(dtype, RP_CLASS_ANY)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%u is not a dtype", (unsigned)dtype);
    }
    const rp_backend *backend = ((rp_session *)client)->programs->backend;
    *out_support = backend->api->dtype_support(backend, dtype);
    return RP_OK;
}

static void release_replay(void *replay) {
    rp_session_replay_release(replay);
}

static void session_close(rp_client *client) {
    rp_session *session = (rp_session *)client;
    if (!session) {
        return;
    }
    rp_session_leave_all(session);
    rp_pending_settle_all(&session->pending);
    rp_profiler_release(session->profiler);
    rp_map_release(&session->replays, release_replay);
    rp_graph_table_release(&session->graphs);
    rp_weak_table_release(&session->weak);
    rp_tensor_table_release(&session->tensors);
    rp_loans_give_back(session->tensors.heap.ended_loans);
    rp_failure_log_release(&session->failures);
    rp_block_release(session->workspace);
    /* A server that has lost its clients should not sit on their memory. */
    rp_memory_trim(session->tensors.heap.memory);
    pthread_mutex_destroy(&session->lock);
    rp_engine_release(session->engine);
    free(session);
}

static const rp_client_api session_api = {
    .size = sizeof(rp_client_api),
    .close = session_close,
    .upload = rp_session_upload,
    .fill = rp_session_fill,
    .alias = rp_session_alias,
    .release = rp_session_release,
    .register_graph = session_register_graph,
    .release_graph = session_release_graph,
    .execute = session_execute,
    .register_and_execute = session_register_and_execute,
    .release_replay = session_release_replay,
    .seed = session_seed,
    .flush = session_flush,
    .sync = session_sync,
    .read = rp_session_read,
    .describe_graph = session_describe_graph,
    .random_state = session_random_state,
    .counter = session_counter,
    .dtype_support = session_dtype_support,
    .allocate = rp_session_allocate,
    .view = rp_session_view,
    .write_region = rp_session_write_region,
    .copy = rp_session_copy,
    .weaken = rp_session_weaken,
    .release_weak = rp_session_release_weak,
    .trim = rp_session_trim,
    .upgrade = rp_session_upgrade,
    .is_exclusive = rp_session_is_exclusive,
    .read_region = rp_session_read_region,
    .start_read = rp_session_start_read,
    .poll_read = rp_session_poll_read,
    .finish_read = rp_session_finish_read,
    .borrow = rp_session_borrow,
    .expose = rp_session_expose,
    .profile_start = session_profile_start,
    .profile_end = session_profile_end,
    .profile_abandon = session_profile_abandon,
    .invite = rp_session_invite,
    .join = rp_session_join,
    .split = rp_session_split,
    .leave = rp_session_leave,
    .start_exchange = rp_session_start_exchange,
    .poll_exchange = rp_session_poll_exchange,
    .finish_exchange = rp_session_finish_exchange,
    .call_rank = rp_session_call_rank,
};

rp_status rp_session_create(rp_engine *engine, rp_memory *memory, rp_program_table *programs,
                            rp_client **out_client) {
    rp_session *session = malloc(sizeof *session);
    if (!session) {
        return rp_out_of_memory();
    }
    *session = (rp_session){.client = {&session_api},
                            .engine = engine,
                            .programs = programs,
                            .pending = {.backend = programs->backend, .log = &session->failures},
                            .tensors.heap.memory = memory,
                            .weak.handles = &session->tensors.handles};
    pthread_mutex_init(&session->lock, NULL);
    rp_failure_log_initialize(&session->failures);
    rp_graph_table_initialize(&session->graphs);
    *out_client = &session->client;
    return RP_OK;
}

void rp_engine_abandon(rp_client *session) {
    if (session) {
        atomic_store(&((rp_session *)session)->abandoned, true);
    }
}

void rp_engine_refuse_graph(rp_client *session, const rp_execution *execution, rp_status cause) {
    rp_session *entered = rp_session_enter(session);
    if (execution) {
        execute(entered, &(rp_graph_id){0}, execution, cause);
    }
    rp_session_conclude(entered, execution ? RP_OK : cause);
}
