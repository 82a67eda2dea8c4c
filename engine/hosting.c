#include "engine/hosting.h"

#include "engine/replay_slots.h"

void rp_engine_limit(rp_client *session, const rp_server_limits *limits) {
    rp_session *entered = rp_session_enter(session);
    entered->tensors.heap.bytes = (rp_quota){"session_bytes", limits->session_bytes, 0};
    entered->tensors.handles = (rp_quota){"handles", limits->handles, 0};
    entered->graphs.bytes = (rp_quota){"graph_bytes", limits->graph_bytes, 0};
    entered->compile_ms = limits->compile_ms;
    entered->run_ms = limits->run_ms;
    rp_session_answer(entered, RP_OK);
}

void rp_engine_keep_graph(rp_client *session, const rp_graph *graph) {
    rp_program_table_store_graph(((rp_session *)session)->programs, graph);
}

uint64_t rp_engine_count_runs(rp_client *session, rp_replay_id replay, rp_graph_id *out_graph) {
    rp_session *own = (rp_session *)session;
    pthread_mutex_lock(&own->lock);
    const rp_session_replay *found = rp_map_find(&own->replays, replay);
    *out_graph = found ? found->graph->id : (rp_graph_id){0};
    uint64_t runs = own->runs;
    pthread_mutex_unlock(&own->lock);
    return runs;
}

bool rp_engine_can_expose(rp_client *session) {
    return ((rp_session *)session)->programs->backend->medium->is_host;
}
