/* What the entries of the remote client are written with. */
#ifndef RP_SERVER_REMOTE_REQUESTS_H
#define RP_SERVER_REMOTE_REQUESTS_H

#include "server/channel.h"

#include <string.h>

typedef struct remote_client {
    rp_client client;
    rp_channel *channel;
} remote_client;

static inline rp_channel *channel_of(rp_client *client) {
    return ((remote_client *)client)->channel;
}

static inline rp_status hold_request(rp_client *client, rp_message request) {
    RP_REQUIRE(client);
    return rp_channel_hold(channel_of(client), &request);
}

static inline rp_status send_request(rp_client *client, rp_message request) {
    RP_REQUIRE(client);
    return rp_channel_send(channel_of(client), &request);
}

static inline rp_status ask(rp_client *client, rp_message query, rp_message_type expected,
                            rp_reply *out_reply) {
    return rp_channel_ask(client ? channel_of(client) : NULL, &query, expected, out_reply);
}

static inline rp_status ask_number(rp_client *client, rp_message query, uint64_t *out_number) {
    rp_reply reply;
    RP_TRY(ask(client, query, RP_REPLY_COUNTER, &reply));
    *out_number = reply.message.value;
    rp_reply_release(&reply);
    return RP_OK;
}

static inline rp_status ask_whether(rp_client *client, rp_message query, bool *out_answer) {
    RP_REQUIRE(out_answer);
    uint64_t number = 0;
    RP_TRY(ask_number(client, query, &number));
    *out_answer = number != 0;
    return RP_OK;
}

static inline rp_bytes bytes_of_text(const char *text) {
    return (rp_bytes){(const uint8_t *)text, strlen(text)};
}

static inline rp_status ask_done(rp_client *client, rp_message query) {
    rp_reply reply;
    RP_TRY(ask(client, query, RP_REPLY_DONE, &reply));
    rp_reply_release(&reply);
    return RP_OK;
}

/* The elements move to the start of the reply's buffer, which becomes the array's own. */
static inline rp_status take_array(rp_reply *reply, rp_array *out_array) {
    RP_TRY(rp_message_array(&reply->message, out_array));
    if (out_array->data != reply->bytes.data) {
        out_array->data = memmove(reply->bytes.data, out_array->data, reply->message.payload.size);
    }
    reply->bytes = (rp_writer){0};
    return RP_OK;
}

static inline rp_status ask_array(rp_client *client, rp_message query, rp_array *out_array) {
    RP_REQUIRE(out_array);
    rp_reply reply;
    RP_TRY(ask(client, query, RP_REPLY_ARRAY, &reply));
    rp_status status = take_array(&reply, out_array);
    rp_reply_release(&reply);
    return status ? rp_channel_break(channel_of(client), status) : RP_OK;
}

#endif
