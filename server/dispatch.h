/* Turns a request into a call of a local client, and the call's result into a reply. */
#ifndef RP_SERVER_DISPATCH_H
#define RP_SERVER_DISPATCH_H

#include "server/host.h"
#include "server/packet.h"

/* For any message but close, which is the session's own business. It may take the block of
 * `packet`, which the request came in. `out_reply` is NULL unless the request is a query, and may
 * borrow from a tensor until the next call. An error means that the session cannot go on. */
RP_MUST_USE rp_status rp_dispatch(rp_tenant *tenant, const rp_message *request, rp_packet *packet,
                                  rp_packet **out_reply);

#endif
