/* The entries of the local client's table that deal with other ranks. */
#ifndef RP_ENGINE_SESSION_RANKS_H
#define RP_ENGINE_SESSION_RANKS_H

#include "engine/collective/rank.h"
#include "engine/session.h"
#include "engine/session_memory.h"

RP_SESSION_ENTRY(invite);
RP_SESSION_ENTRY(join);
RP_SESSION_ENTRY(split);
RP_SESSION_ENTRY(leave);
RP_SESSION_ENTRY(call_rank);

/* session_exchange.c */
RP_SESSION_ENTRY(start_exchange);
RP_SESSION_ENTRY(poll_exchange);
RP_SESSION_ENTRY(finish_exchange);

/* Under the lock. The rank stays the session's. */
RP_MUST_USE rp_status rp_session_find_rank(const rp_session *session, rp_communicator_id id,
                                           rp_rank **out_rank);
/* Fails unless the number is that of one of the communicator's ranks. */
RP_MUST_USE rp_status rp_rank_check_peer(const rp_rank *rank, int64_t peer);

/* When the session closes. */
void rp_session_drop_exchanges(rp_session *session);
void rp_session_leave_all(rp_session *session);

#endif
