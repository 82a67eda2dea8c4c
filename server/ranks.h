/* The requests that deal with other ranks, at both ends. */
#ifndef RP_SERVER_RANKS_H
#define RP_SERVER_RANKS_H

#include "server/host.h"
#include "server/packet.h"

/* Serves any of them. A query's reply is in `out_reply`, or else is the error. */
RP_MUST_USE rp_status rp_serve_ranks(const rp_tenant *tenant, const rp_message *request,
                                     rp_packet **out_reply);

/* Declares rp_remote_<entry>, with the type and the contract of that entry of the client's table.
 */
#define RP_REMOTE_ENTRY(entry) __typeof__(*(rp_client_api){0}.entry) rp_remote_##entry

RP_REMOTE_ENTRY(invite);
RP_REMOTE_ENTRY(join);
RP_REMOTE_ENTRY(split);
RP_REMOTE_ENTRY(leave);
RP_REMOTE_ENTRY(start_exchange);
RP_REMOTE_ENTRY(poll_exchange);
RP_REMOTE_ENTRY(finish_exchange);
RP_REMOTE_ENTRY(call_rank);

#endif
