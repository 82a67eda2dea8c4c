#include "engine/session.h"

#include "base/arithmetic.h"
#include "engine/replay.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static rp_session *enter(rp_client *client) {
    rp_session *session = (rp_session *)client;
    pthread_mutex_lock(&session->lock);
    return session;
}

/* Ends a query. */
static rp_status answer(rp_session *session, rp_status status) {
    pthread_mutex_unlock(&session->lock);
    return status;
}

/* Ends any other request, which was to write the tensor `written`, or none if that is 0. An error
 * becomes a failure. */
static rp_status conclude(rp_session *session, rp_tensor_id written, rp_status status) {
    if (status) {
        rp_claim *claim = rp_claim_create(&session->failures, status);
        rp_tensor_table_claim(&session->tensors, written, claim);
        rp_claim_release(claim);
    }
    return answer(session, RP_OK);
}

/* Tensors */

static rp_status session_upload(rp_client *client, rp_tensor_id id, const rp_array *array) {
    RP_REQUIRE(client);
    RP_REQUIRE(array);
    rp_layout layout = {array->dtype, array->shape, 0};
    rp_status status = rp_array_measure(layout.dtype, layout.shape, &layout.bytes);
    if (layout.bytes > 0) {
        RP_REQUIRE(array->data);
    }
    rp_session *session = enter(client);
    rp_stored_tensor *tensor = NULL;
    status = status ? status : rp_tensor_table_renew(&session->tensors, id, &layout, &tensor);
    if (!status && layout.bytes > 0) {
        memcpy(tensor->buffer->data, array->data, layout.bytes);
    }
    return conclude(session, id, status);
}

static rp_status fill_tensor(rp_session *session, rp_tensor_id id, rp_layout layout,
                             uint64_t element) {
    rp_stored_tensor *tensor = NULL;
    RP_TRY(rp_array_measure(layout.dtype, layout.shape, &layout.bytes));
    RP_TRY(rp_tensor_table_renew(&session->tensors, id, &layout, &tensor));
    if (layout.bytes > 0) {
        char *data = tensor->buffer->data;
        rp_bits_store(layout.dtype, data, 0, element);
        for (size_t done = rp_dtype_size(layout.dtype); done < layout.bytes; done *= 2) {
            memcpy(data + done, data, done < layout.bytes - done ? done : layout.bytes - done);
        }
    }
    return RP_OK;
}

static rp_status session_fill(rp_client *client, rp_tensor_id id, rp_dtype dtype,
                              const rp_shape *shape, uint64_t element) {
    RP_REQUIRE(client);
    RP_REQUIRE(shape);
    rp_session *session = enter(client);
    return conclude(session, id, fill_tensor(session, id, (rp_layout){dtype, *shape, 0}, element));
}

static rp_status session_alias(rp_client *client, rp_tensor_id id, rp_tensor_id source) {
    RP_REQUIRE(client);
    rp_session *session = enter(client);
    return conclude(session, id, rp_tensor_table_alias(&session->tensors, id, source));
}

static rp_status session_release(rp_client *client, rp_tensor_id id) {
    RP_REQUIRE(client);
    rp_session *session = enter(client);
    return conclude(session, 0, rp_tensor_table_remove(&session->tensors, id));
}

static rp_status session_read(rp_client *client, rp_tensor_id id, rp_array *out_array) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_array);
    rp_session *session = enter(client);
    return answer(session, rp_tensor_table_read(&session->tensors, id, out_array));
}

/* Graphs */

static rp_status session_register_graph(rp_client *client, rp_graph *graph) {
    RP_REQUIRE(client);
    RP_REQUIRE(graph);
    rp_session *session = enter(client);
    return conclude(session, 0, rp_graph_table_register(&session->graphs, graph));
}

static rp_status session_release_graph(rp_client *client, rp_graph_id id) {
    RP_REQUIRE(client);
    rp_session *session = enter(client);
    return conclude(session, 0, rp_graph_table_unregister(&session->graphs, id));
}

static rp_status session_describe_graph(rp_client *client, rp_graph_id id, rp_graph **out_graph) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_graph);
    rp_session *session = enter(client);
    const rp_known_graph *known = rp_graph_table_find(&session->graphs, id);
    if (!known) {
        return answer(session, rp_program_table_recall_graph(session->programs, id, out_graph));
    }
    *out_graph = rp_graph_retain(known->graph);
    return answer(session, RP_OK);
}

/* Replays */

static rp_status missing_replay(rp_replay_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no replay %" PRIu64, id);
}

/* The request's id names no replay. */
static rp_status start_replay(rp_session *session, const rp_execution *execution,
                              rp_graph_id graph) {
    if (execution->replay == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "0 is not a replay id");
    }
    rp_known_graph *known = rp_graph_table_find(&session->graphs, graph);
    if (!known) {
        return rp_graph_missing(graph);
    }
    rp_session_replay *replay = NULL;
    RP_TRY(rp_session_replay_create(session, known, execution->donated_states, &replay));
    rp_status status = rp_map_insert(&session->replays, execution->replay, replay);
    if (status) {
        rp_session_replay_release(replay);
    }
    return status;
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
            rp_tensor_table_claim(tensors, binding->value, claim);
        }
    }
    rp_claim_release(claim);
}

static void drop_idle_workspace(rp_session *session) {
    if (session->replays.count == 0) {
        rp_buffer_release(session->workspace);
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
    rp_session *session = enter(client);
    execute(session, execution->graph, execution, RP_OK);
    return conclude(session, 0, RP_OK);
}

static rp_status session_register_and_execute(rp_client *client, rp_graph *graph,
                                              const rp_execution *execution) {
    RP_REQUIRE(client);
    RP_REQUIRE(graph);
    RP_TRY(check_execution(execution));
    rp_session *session = enter(client);
    execute(session, &graph->id, execution, rp_graph_table_register(&session->graphs, graph));
    return conclude(session, 0, RP_OK);
}

static rp_status session_release_replay(rp_client *client, rp_replay_id id) {
    RP_REQUIRE(client);
    rp_session *session = enter(client);
    rp_session_replay *replay = rp_map_remove(&session->replays, id);
    rp_status status = replay ? RP_OK : missing_replay(id);
    rp_session_replay_release(replay);
    drop_idle_workspace(session);
    return conclude(session, 0, status);
}

/* The session as a whole */

static rp_status session_seed(rp_client *client, rp_random_state state) {
    RP_REQUIRE(client);
    rp_session *session = enter(client);
    session->random = state;
    return conclude(session, 0, RP_OK);
}

static rp_status session_random_state(rp_client *client, rp_random_state *out_state) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_state);
    rp_session *session = enter(client);
    *out_state = session->random;
    return answer(session, RP_OK);
}

static rp_status session_flush(rp_client *client) {
    RP_REQUIRE(client);
    return RP_OK;
}

static rp_status session_sync(rp_client *client) {
    RP_REQUIRE(client);
    rp_session *session = enter(client);
    return answer(session, rp_failure_log_report(&session->failures));
}

static rp_status session_counter(rp_client *client, rp_counter counter, uint64_t *out_value) {
    RP_REQUIRE(client);
    RP_REQUIRE(out_value);
    rp_session *session = enter(client);
    const uint64_t values[] = {
        [RP_COUNTER_LIVE_BYTES] = rp_engine_live_bytes(session->engine),
        [RP_COUNTER_KERNELS_COMPILED] = session->built.kernels_compiled,
        [RP_COUNTER_PLANS_BUILT] = session->built.plans_built,
        [RP_COUNTER_RUNS] = session->runs,
        [RP_COUNTER_BYTES_SENT] = 0,
        [RP_COUNTER_MESSAGES_SENT] = 0,
        [RP_COUNTER_GRAPHS_REGISTERED] = session->graphs.registrations_made,
        [RP_COUNTER_GRAPHS_HELD] = session->graphs.held_count,
    };
    if ((unsigned)counter >= RP_COUNT_OF(values)) {
        return answer(session,
                      rp_fail(RP_INVALID_ARGUMENT, "%u is not a counter", (unsigned)counter));
    }
    *out_value = values[counter];
    return answer(session, RP_OK);
}

static void release_replay(void *replay) {
    rp_session_replay_release(replay);
}

static void session_close(rp_client *client) {
    rp_session *session = (rp_session *)client;
    if (!session) {
        return;
    }
    rp_map_release(&session->replays, release_replay);
    rp_graph_table_release(&session->graphs);
    rp_tensor_table_release(&session->tensors);
    rp_failure_log_release(&session->failures);
    rp_buffer_release(session->workspace);
    pthread_mutex_destroy(&session->lock);
    rp_engine_release(session->engine);
    free(session);
}

static const rp_client_api session_api = {
    .size = sizeof(rp_client_api),
    .close = session_close,
    .upload = session_upload,
    .fill = session_fill,
    .alias = session_alias,
    .release = session_release,
    .register_graph = session_register_graph,
    .release_graph = session_release_graph,
    .execute = session_execute,
    .register_and_execute = session_register_and_execute,
    .release_replay = session_release_replay,
    .seed = session_seed,
    .flush = session_flush,
    .sync = session_sync,
    .read = session_read,
    .describe_graph = session_describe_graph,
    .random_state = session_random_state,
    .counter = session_counter,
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
                            .tensors = {.memory = memory}};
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

void rp_engine_refuse_upload(rp_client *session, rp_tensor_id id, rp_status cause) {
    conclude(enter(session), id, cause);
}

void rp_engine_refuse_graph(rp_client *session, const rp_execution *execution, rp_status cause) {
    rp_session *entered = enter(session);
    if (execution) {
        execute(entered, &(rp_graph_id){0}, execution, cause);
    }
    conclude(entered, 0, execution ? RP_OK : cause);
}
