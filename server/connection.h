/* The server's end of each WebSocket: it assembles requests for the session's worker, sends the
 * worker's replies, and keeps the deadlines. Everything here runs on the service thread. */
#ifndef RP_SERVER_CONNECTION_H
#define RP_SERVER_CONNECTION_H

#include "server/host.h"

#include <libwebsockets.h>

/* libwebsockets is fastest with reads of this size, and writes of half of it. */
#define RP_SERVICE_BUFFER_BYTES (256 << 10)

typedef struct rp_connections {
    const rp_host *host;
    struct rp_connection *first;
    uint8_t fragment[LWS_PRE + RP_SERVICE_BUFFER_BYTES / 2];
} rp_connections;

/* The protocol that also receives plain HTTP requests, if it is its virtual host's first. */
struct lws_protocols rp_connections_protocol(rp_connections *connections);

/* Acts on the workers' news, after the doorbell has rung. */
void rp_connections_attend(rp_connections *connections);

/* Waits for the workers, once all sockets are closed. */
void rp_connections_finish(rp_connections *connections);

#endif
