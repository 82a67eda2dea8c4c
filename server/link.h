/* A client's stream of requests and replies, over as many connections as it takes. When one is lost
 * the link resumes the session on another, and no message is lost or repeated. It is for one thread
 * at a time. After an error, only rp_link_close may be called. */
#ifndef RP_SERVER_LINK_H
#define RP_SERVER_LINK_H

#include "server/address.h"
#include "server/reply.h"

typedef struct rp_link rp_link;

/* Called with each reply to a query, whose memory it may take. An error ends the call during which
 * the reply arrived. */
typedef rp_status rp_link_listener(void *context, rp_reply *reply);

/* Connects and says hello. `options` is whole. */
RP_MUST_USE rp_status rp_link_open(const char *url, const rp_device_options *options,
                                   rp_link_listener *listener, void *context, rp_link **out_link);
void rp_link_close(rp_link *link);

/* What stays the same for the whole session. */
typedef struct rp_link_terms {
    rp_address address;
    uint64_t max_message_bytes;
    uint32_t poll_ms; /* how often to poll an idle link, for the session to last; 0 for never */
} rp_link_terms;

const rp_link_terms *rp_link_get_terms(const rp_link *link);
/* Framing included, and what is held back too. */
uint64_t rp_link_bytes_sent(const rp_link *link);
bool rp_link_has_hung_up(const rp_link *link);

/* From now on one timeout bounds all calls together, and a lost connection gets one more try. */
void rp_link_begin_closing(rp_link *link);

/* As the WebSocket's functions. Polling waits only to resume. If `expecting`, it takes a server
 * that has been silent for the timeout as lost. */
RP_MUST_USE rp_status rp_link_send(rp_link *link, rp_bytes head, rp_bytes tail);
RP_MUST_USE rp_status rp_link_flush(rp_link *link);
RP_MUST_USE rp_status rp_link_receive(rp_link *link);
RP_MUST_USE rp_status rp_link_poll(rp_link *link, bool expecting);

/* Silence counts from now. */
void rp_link_begin_expecting(rp_link *link);

#endif
