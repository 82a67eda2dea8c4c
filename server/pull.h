/* Fetching a tensor that another server has on offer. A client's URL only selects among the peers
 * that the operator has listed, so no client can make a server connect anywhere else. */
#ifndef RP_SERVER_PULL_H
#define RP_SERVER_PULL_H

#include "reprise/server.h"
#include "server/address.h"
#include "server/reply.h"

#include <stdatomic.h>

typedef struct rp_peer {
    rp_address address;
    rp_fingerprint pin; /* empty if its certificate is to be verified */
} rp_peer;

/* "URL" or "URL#FINGERPRINT". */
RP_MUST_USE rp_status rp_peer_parse(const char *text, rp_peer *out_peer);

/* NULL unless one of them has the URL's scheme, host and port. */
const rp_peer *rp_peer_find(const rp_peer *peers, size_t count, rp_bytes url);

/* Gives an array reply, which the caller releases whatever happens. It ends early once `abandoned`
 * is set. */
RP_MUST_USE rp_status rp_peer_pull(const rp_peer *peer, rp_bytes capability,
                                   const rp_server_limits *limits, const atomic_bool *abandoned,
                                   rp_reply *out_reply);

#endif
