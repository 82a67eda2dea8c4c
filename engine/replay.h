/* A replay as its session sees it: a graph, the bindings so far, and running the two. */
#ifndef RP_ENGINE_REPLAY_H
#define RP_ENGINE_REPLAY_H

#include "engine/session.h"

typedef struct rp_session_replay rp_session_replay;

/* `known` is registered. Nothing is bound at first. */
RP_MUST_USE rp_status rp_session_replay_create(rp_session *session, rp_known_graph *known,
                                               uint32_t donated_states,
                                               rp_session_replay **out_replay);
void rp_session_replay_release(rp_session_replay *replay);

/* Binds and runs as the request says. Whatever goes wrong becomes a failure of the session. */
void rp_session_replay_execute(rp_session_replay *replay, const rp_execution *execution);

#endif
