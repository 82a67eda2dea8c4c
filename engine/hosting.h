/* What a server needs of a local session, beyond the client interface. */
#ifndef RP_ENGINE_HOSTING_H
#define RP_ENGINE_HOSTING_H

#include "engine/engine.h"
#include "engine/memory.h"
#include "reprise/server.h"

/* Puts a session that holds nothing yet under the limits on memory, handles and time. */
void rp_engine_limit(rp_client *session, const rp_server_limits *limits);

/* Leaves the graph in the device's cache, for sessions that have only its id. */
void rp_engine_keep_graph(rp_client *session, const rp_graph *graph);

/* How many runs the session has started. `out_graph` is all zero if there is no such replay. */
uint64_t rp_engine_count_runs(rp_client *session, rp_replay_id replay, rp_graph_id *out_graph);

/* From any thread: host memory of the device, for elements that are about to arrive. NULL if the
 * device's memory is not the host's, or is scarce. */
rp_block *rp_engine_reserve(rp_engine *engine, size_t size);
/* An upload without a copy: takes over a block that holds exactly the array's elements. */
void rp_engine_upload_block(rp_client *session, rp_tensor_id id, const rp_array *array,
                            rp_block *block);

/* Whether the client's `expose` works. */
bool rp_engine_can_expose(rp_client *session);

#endif
