#include "server/connection.h"

#include "base/arithmetic.h"
#include "base/log.h"
#include "server/http.h"
#include "server/worker.h"

#include <inttypes.h>
#include <stdlib.h>

#define LONGEST_HELLO (64 << 10)
#define SHORTEST_HEARTBEAT_MS 10
/* A connection that is not being read learns that its client has gone only by writing to it. */
#define LONGEST_HEARTBEAT_MS 1000

/* What libwebsockets' callbacks return. */
enum {
    GO_ON = 0,
    HANG_UP = -1,
};

typedef enum connection_phase {
    AWAITING_HELLO,
    SERVING,
    DRAINING,  /* the worker has finished, and its last replies are on their way */
    DISMISSED, /* the worker's replies no longer count; `farewell` says why */
} connection_phase;

/* Lasts until both its socket and its worker are gone. */
typedef struct rp_connection {
    struct rp_connection *next;
    rp_connections *all;
    struct lws *socket;
    rp_worker *worker;
    connection_phase phase;

    rp_writer arriving;
    bool paused;

    rp_packet *sending;
    size_t sent;
    rp_packet *farewell;
    bool said_all;

    int heartbeat_ms;
    bool timer_running;
    bool heartbeat_due;
} rp_connection;

static const rp_server_limits *limits_of(const rp_connection *connection) {
    return &connection->all->host->limits;
}

static void start_timer(rp_connection *connection, int ms) {
    lws_set_timer_usecs(connection->socket, (lws_usec_t)ms * 1000);
    connection->timer_running = true;
}

static void set_paused(rp_connection *connection, bool paused) {
    if (connection->paused != paused) {
        connection->paused = paused;
        lws_rx_flow_control(connection->socket, (paused ? LWS_RXFLOW_REASON_APPLIES_DISABLE
                                                        : LWS_RXFLOW_REASON_APPLIES_ENABLE) |
                                                    LWS_RXFLOW_REASON_USER_BOOL |
                                                    LWS_RXFLOW_REASON_FLAG_PROCESS_NOW);
    }
}

/* From now on input is read and dropped: unread input would turn the close into a reset, which
 * could overtake the last reply. */
static void begin_ending(rp_connection *connection, connection_phase phase) {
    connection->phase = phase;
    rp_writer_release(&connection->arriving);
    set_paused(connection, false);
    start_timer(connection, limits_of(connection)->handshake_ms);
    lws_callback_on_writable(connection->socket);
}

/* Consumes `cause`. */
static void dismiss(rp_connection *connection, rp_status cause) {
    rp_log_line(RP_LOG_INFO, "ending a session: %s", rp_status_message(cause));
    connection->farewell = rp_packet_of_status(RP_REPLY_FATAL, cause);
    if (connection->worker) {
        rp_worker_abandon(connection->worker);
    }
    begin_ending(connection, DISMISSED);
}

/* Receiving. */

/* A session whose client has gone still counts until its last run or compile has ended. */
static size_t count_sessions(const rp_connections *all) {
    size_t count = 0;
    for (rp_connection *connection = all->first; connection; connection = connection->next) {
        count += connection->worker && !rp_worker_get_state(connection->worker).finished;
    }
    return count;
}

static rp_status check_hello(const rp_connections *all, const rp_message *hello) {
    if (hello->type != RP_REQUEST_HELLO) {
        return rp_fail(RP_PROTOCOL_ERROR, "the first message must be \"hello\", not \"%s\"",
                       rp_message_name(hello->type));
    }
    if (hello->version < RP_PROTOCOL_VERSION) {
        return rp_fail(RP_UNSUPPORTED, "the server speaks protocol version %d, not %u",
                       RP_PROTOCOL_VERSION, hello->version);
    }
    if (hello->device >= all->host->device_count) {
        return rp_fail(RP_NOT_FOUND, "the server has no device %u; it has %zu, numbered from 0",
                       hello->device, all->host->device_count);
    }
    if (count_sessions(all) >= all->host->limits.sessions) {
        return rp_fail(RP_LIMIT_EXCEEDED, "the server has reached its limit of %zu sessions",
                       all->host->limits.sessions);
    }
    return RP_OK;
}

static rp_status accept_hello(rp_connection *connection) {
    rp_connections *all = connection->all;
    rp_bytes bytes = {connection->arriving.data, connection->arriving.size};
    rp_writer lists = {0};
    rp_message hello;
    rp_status status = rp_message_decode(bytes, &lists, &hello);
    rp_writer_release(&lists);
    rp_writer_release(&connection->arriving);
    RP_TRY(status);
    RP_TRY(check_hello(all, &hello));
    RP_TRY(
        rp_worker_start(all->host, all->host->devices[hello.device].engine, &connection->worker));
    connection->phase = SERVING;
    connection->heartbeat_ms =
        (int)rp_clamp_i64(hello.heartbeat_ms, SHORTEST_HEARTBEAT_MS, LONGEST_HEARTBEAT_MS);
    start_timer(connection, connection->heartbeat_ms);
    return RP_OK;
}

static rp_status pass_request(rp_connection *connection) {
    rp_packet *request = malloc(sizeof *request);
    if (!request) {
        return rp_out_of_memory();
    }
    *request = (rp_packet){.head = connection->arriving};
    connection->arriving = (rp_writer){0};
    set_paused(connection, rp_worker_give_request(connection->worker, request));
    return RP_OK;
}

static rp_status take_bytes(rp_connection *connection, rp_bytes bytes) {
    if (!lws_frame_is_binary(connection->socket)) {
        return rp_fail(RP_PROTOCOL_ERROR, "messages must be binary, not text");
    }
    bool greeted = connection->phase == SERVING;
    uint64_t limit = greeted ? limits_of(connection)->message_bytes : LONGEST_HELLO;
    uint64_t room = limit - connection->arriving.size;
    if (bytes.size > room || lws_remaining_packet_payload(connection->socket) > room - bytes.size) {
        return rp_fail(RP_LIMIT_EXCEEDED, "%s exceeds the limit of %" PRIu64 " bytes",
                       greeted ? "a message" : "the first message", limit);
    }
    rp_write(&connection->arriving, bytes.data, bytes.size);
    RP_TRY(rp_writer_status(&connection->arriving));
    if (!connection->timer_running) {
        start_timer(connection, connection->heartbeat_ms);
    }
    if (!lws_is_final_fragment(connection->socket)) {
        return RP_OK;
    }
    return greeted ? pass_request(connection) : accept_hello(connection);
}

static int on_receive(rp_connection *connection, rp_bytes bytes) {
    if (connection->phase == AWAITING_HELLO || connection->phase == SERVING) {
        rp_status status = take_bytes(connection, bytes);
        if (status) {
            dismiss(connection, status);
        }
    }
    return GO_ON;
}

/* Sending. */

static rp_packet *next_packet(rp_connection *connection) {
    rp_packet *packet = connection->farewell;
    connection->farewell = NULL;
    if (connection->phase == SERVING || connection->phase == DRAINING) {
        packet = rp_worker_take_reply(connection->worker);
    }
    if (!packet && connection->phase == SERVING && connection->heartbeat_due) {
        packet = rp_packet_encode(&(rp_message){.type = RP_REPLY_HEARTBEAT});
    }
    connection->heartbeat_due = false;
    return packet;
}

static bool send_fragment(rp_connection *connection) {
    uint8_t *fragment = connection->all->fragment + LWS_PRE;
    size_t left = rp_packet_size(connection->sending) - connection->sent;
    size_t size = (size_t)rp_min_i64((int64_t)left, sizeof connection->all->fragment - LWS_PRE);
    rp_packet_copy(connection->sending, connection->sent, size, fragment);
    int flags = lws_write_ws_flags(LWS_WRITE_BINARY, connection->sent == 0, size == left);
    connection->sent += size;
    if (size == left) {
        connection->said_all = connection->sending->last;
        rp_packet_free(connection->sending);
        connection->sending = NULL;
        connection->sent = 0;
    }
    return lws_write(connection->socket, fragment, size, (enum lws_write_protocol)flags) >= 0;
}

static int on_writable(rp_connection *connection) {
    if (connection->said_all) {
        lws_close_reason(connection->socket, LWS_CLOSE_STATUS_NORMAL, NULL, 0);
        return HANG_UP;
    }
    if (!connection->sending) {
        connection->sending = next_packet(connection);
    }
    if (!connection->sending) {
        return GO_ON;
    }
    if (!send_fragment(connection)) {
        return HANG_UP;
    }
    if (connection->phase != SERVING) {
        start_timer(connection, limits_of(connection)->handshake_ms);
    }
    if (connection->sending || connection->said_all || connection->phase != SERVING ||
        rp_worker_get_state(connection->worker).has_replies) {
        lws_callback_on_writable(connection->socket);
    }
    return GO_ON;
}

/* An idle session has no timer running, and costs no wake-ups. */
static int on_timer(rp_connection *connection) {
    connection->timer_running = false;
    if (connection->phase == AWAITING_HELLO) {
        dismiss(connection, rp_fail(RP_TIMED_OUT, "no hello came within %d ms",
                                    limits_of(connection)->handshake_ms));
    } else if (connection->phase != SERVING) {
        return HANG_UP;
    } else if (connection->arriving.size > 0 || rp_worker_get_state(connection->worker).busy) {
        connection->heartbeat_due = true;
        lws_callback_on_writable(connection->socket);
        start_timer(connection, connection->heartbeat_ms);
    }
    return GO_ON;
}

/* Coming and going. */

static int on_open(rp_connections *all, struct lws *socket, rp_connection **out_connection) {
    rp_connection *connection = malloc(sizeof *connection);
    if (!connection) {
        return HANG_UP;
    }
    *connection = (rp_connection){.next = all->first, .all = all, .socket = socket};
    all->first = *out_connection = connection;
    start_timer(connection, all->host->limits.handshake_ms);
    return GO_ON;
}

static int on_closed(rp_connection *connection) {
    connection->socket = NULL;
    if (connection->worker) {
        rp_worker_abandon(connection->worker);
    }
    rp_writer_release(&connection->arriving);
    rp_host_ring(connection->all->host);
    return GO_ON;
}

static void destroy(rp_connection *connection) {
    if (connection->worker) {
        rp_worker_join(connection->worker);
    }
    rp_packet_free(connection->sending);
    rp_packet_free(connection->farewell);
    free(connection);
}

/* Returns whether the connection is still needed. */
static bool attend(rp_connection *connection) {
    if (!connection->worker) {
        return connection->socket;
    }
    rp_worker_state state = rp_worker_get_state(connection->worker);
    if (!connection->socket) {
        return !state.finished;
    }
    if (connection->phase == SERVING && state.finished) {
        begin_ending(connection, DRAINING);
    } else if (connection->phase == SERVING) {
        set_paused(connection, state.full);
        if (state.has_replies) {
            lws_callback_on_writable(connection->socket);
        }
    }
    return true;
}

void rp_connections_attend(rp_connections *connections) {
    for (rp_connection **link = &connections->first; *link;) {
        rp_connection *connection = *link;
        if (attend(connection)) {
            link = &connection->next;
        } else {
            *link = connection->next;
            destroy(connection);
        }
    }
}

void rp_connections_finish(rp_connections *connections) {
    while (connections->first) {
        rp_connection *connection = connections->first;
        connections->first = connection->next;
        destroy(connection);
    }
}

static int on_event(struct lws *socket, enum lws_callback_reasons reason, void *user, void *data,
                    size_t size) {
    rp_connection **slot = user;
    switch (reason) {
    case LWS_CALLBACK_HTTP:
        return rp_http_answer(socket, data);
    case LWS_CALLBACK_HTTP_CONFIRM_UPGRADE:
        return rp_http_confirm_upgrade(socket, data);
    case LWS_CALLBACK_ESTABLISHED:
        return on_open(lws_get_protocol(socket)->user, socket, slot);
    case LWS_CALLBACK_RECEIVE:
        return on_receive(*slot, (rp_bytes){data, size});
    case LWS_CALLBACK_SERVER_WRITEABLE:
        return on_writable(*slot);
    case LWS_CALLBACK_TIMER:
        return on_timer(*slot);
    case LWS_CALLBACK_CLOSED:
        return slot && *slot ? on_closed(*slot) : GO_ON;
    case LWS_CALLBACK_RAW_ADOPT: /* what CONNECT makes of a socket, with no deadline */
        return HANG_UP;
    default:
        return GO_ON;
    }
}

struct lws_protocols rp_connections_protocol(rp_connections *connections) {
    return (struct lws_protocols){.name = RP_SUBPROTOCOL,
                                  .callback = on_event,
                                  .per_session_data_size = sizeof(rp_connection *),
                                  .rx_buffer_size = RP_SERVICE_BUFFER_BYTES,
                                  .user = connections};
}
