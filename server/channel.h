/* A client's end of a session: it sends requests and matches replies to queries. Any thread may use
 * it. The first fault that resuming cannot mend breaks it for good: that call and all later ones
 * give the same error, which names the URL. */
#ifndef RP_SERVER_CHANNEL_H
#define RP_SERVER_CHANNEL_H

#include "server/link.h"

#include <stdatomic.h>
#include <sys/queue.h>

typedef struct rp_channel rp_channel;

/* A query whose reply may be yet to come. The channel owns it from start to finish. */
typedef struct rp_question {
    STAILQ_ENTRY(rp_question) link;
    rp_message_type query;
    rp_message_type expected;
    atomic_bool answered;
    rp_reply reply;
} rp_question;

/* Connects and says hello. `options` is whole. */
RP_MUST_USE rp_status rp_channel_open(const char *url, const rp_device_options *options,
                                      rp_channel **out_channel);

const rp_address *rp_channel_address(const rp_channel *channel);

/* Sends what is held back, and gives the server one timeout to finish the session's work. */
void rp_channel_close(rp_channel *channel);

/* Whether it is broken. False while another call is using it. */
bool rp_channel_is_lost(rp_channel *channel);
/* The opposite, after an attempt to resume if the connection has ended. */
bool rp_channel_revive(rp_channel *channel);

/* Holding back gathers small requests, until one is sent or they fill a buffer. */
RP_MUST_USE rp_status rp_channel_hold(rp_channel *channel, const rp_message *request);
RP_MUST_USE rp_status rp_channel_send(rp_channel *channel, const rp_message *request);

/* Waits for a reply of the `expected` type, which the caller releases, or for the server's error.
 */
RP_MUST_USE rp_status rp_channel_ask(rp_channel *channel, const rp_message *query,
                                     rp_message_type expected, rp_reply *out_reply);

/* The same in steps. A question that has started must be finished. Polling never waits for the
 * reply, and tells whether finishing would not either. */
RP_MUST_USE rp_status rp_channel_start(rp_channel *channel, const rp_message *query,
                                       rp_message_type expected, rp_question *out_question);
bool rp_channel_poll(rp_channel *channel, const rp_question *question);
RP_MUST_USE rp_status rp_channel_finish(rp_channel *channel, rp_question *question,
                                        rp_reply *out_reply);

/* Consumes `cause`, which says why a reply cannot be true, and returns the channel's error. */
RP_MUST_USE rp_status rp_channel_break(rp_channel *channel, rp_status cause);

RP_MUST_USE rp_status rp_channel_count_sent(rp_channel *channel, uint64_t *out_bytes,
                                            uint64_t *out_messages);

#endif
