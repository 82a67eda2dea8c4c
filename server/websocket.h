/* A blocking WebSocket client (RFC 6455) for binary messages, for one thread at a time. Whenever it
 * waits, even to send, it also receives, so it cannot deadlock with a server that is waiting to be
 * read. After an error, only rp_websocket_close may be called. */
#ifndef RP_SERVER_WEBSOCKET_H
#define RP_SERVER_WEBSOCKET_H

#include "server/protocol.h"
#include "server/transport.h"

typedef struct rp_websocket rp_websocket;

typedef struct rp_websocket_listener {
    /* Called with each whole message, whose memory it may take or swap. An error ends the call
     * during which the message arrived. */
    rp_status (*take)(void *context, rp_writer *message);
    /* Unless NULL, called with the first bytes of one that comes in parts, which it may change. */
    void (*begin)(void *context, rp_writer *message);
    void *context;
} rp_websocket_listener;

/* Leaves the transport's deadline running. */
RP_MUST_USE rp_status rp_websocket_connect(const rp_address *address, const rp_tls_settings *tls,
                                           int timeout_ms, rp_websocket_listener listener,
                                           rp_websocket **out_websocket);
/* The first says goodbye if that takes no waiting. Messages that are held back are dropped. */
void rp_websocket_close(rp_websocket *websocket);
void rp_websocket_drop(rp_websocket *websocket);

/* Of those that it receives. */
void rp_websocket_limit_messages(rp_websocket *websocket, uint64_t bytes);
bool rp_websocket_is_mid_message(const rp_websocket *websocket);

rp_transport *rp_websocket_transport(rp_websocket *websocket);
/* Framing included, and what is held back too. */
uint64_t rp_websocket_bytes_sent(const rp_websocket *websocket);

/* Sends `head` and `tail` as one message, which is held back until a flush or a full buffer. */
RP_MUST_USE rp_status rp_websocket_send(rp_websocket *websocket, rp_bytes head, rp_bytes tail);
RP_MUST_USE rp_status rp_websocket_send_message(rp_websocket *websocket, const rp_message *message);
RP_MUST_USE rp_status rp_websocket_flush(rp_websocket *websocket);

/* Waits for bytes, and passes on the messages that they complete. Nothing may be held back. */
RP_MUST_USE rp_status rp_websocket_receive(rp_websocket *websocket);
/* The same without waiting. Tells whether any bytes had come. */
RP_MUST_USE rp_status rp_websocket_poll(rp_websocket *websocket, bool *out_heard);

#endif
