/* The server's end of a WebSocket: it assembles requests for its session, sends the replies, and
 * keeps the deadlines. Everything here runs on the service thread. */
#ifndef RP_SERVER_CONNECTION_H
#define RP_SERVER_CONNECTION_H

#include "server/visit.h"

#include <libwebsockets.h>

/* libwebsockets is fastest with reads of this size, and writes of half of it. */
#define RP_SERVICE_BUFFER_BYTES (256 << 10)
#define RP_FRAGMENT_BYTES (RP_SERVICE_BUFFER_BYTES / 2)

/* What libwebsockets' callbacks return. */
enum {
    RP_GO_ON = 0,
    RP_HANG_UP = -1,
};

typedef enum rp_connection_phase {
    RP_AWAITING_HELLO,
    RP_SERVING,
    RP_FINISHING, /* the worker has finished, and its last replies are on their way */
    RP_DISMISSED, /* the worker's replies no longer count; the last of the notices says why */
} rp_connection_phase;

/* libwebsockets owns the memory. All zero is one that has not been opened. */
typedef struct rp_connection {
    struct lws *socket;
    rp_visits *visits;
    rp_visit *visit; /* NULL before hello, and once it has let go */
    rp_connection_phase phase;

    rp_packet *arriving;
    bool paused;

    rp_outbox notices; /* its own messages, which go between the session's replies */
    bool said_all;

    int heartbeat_ms;
    bool beating; /* the timer is set for a heartbeat */
    bool heartbeat_due;
    int64_t heard_ns;
    int64_t pinged_ns;
    bool ping_due;
} rp_connection;

/* Who is at the other end, as far as the socket tells. */
rp_guest rp_guest_of(struct lws *socket);

/* For libwebsockets' events. `buffer` has LWS_PRE + RP_FRAGMENT_BYTES. */
void rp_connection_open(rp_connection *connection, struct lws *socket, rp_visits *visits);
void rp_connection_receive(rp_connection *connection, rp_bytes bytes);
void rp_connection_note_pong(rp_connection *connection);
int rp_connection_write(rp_connection *connection, uint8_t *buffer);
void rp_connection_keep_time(rp_connection *connection);
void rp_connection_close(rp_connection *connection);

/* Acts on the state of its session's worker. */
void rp_connection_attend(rp_connection *connection, rp_worker_state state);

/* Ends the session, and tells the client `cause`, which it consumes. */
void rp_connection_dismiss(rp_connection *connection, rp_status cause);
/* Hangs up without a word, and leaves the session detached. */
void rp_connection_drop(rp_connection *connection);

#endif
