#include "server/connection.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "engine/hosting.h"
#include "server/listener.h"
#include "server/tls.h"
#include "server/transfer.h"

#include <inttypes.h>
#include <stdlib.h>

#define LONGEST_HELLO (64 << 10)
#define SHORTEST_HEARTBEAT_MS 10
/* A connection that is not being read learns that its client has gone only by writing to it. */
#define LONGEST_HEARTBEAT_MS 1000
#define PINGS_PER_SILENCE 4

static rp_host *host_of(const rp_connection *connection) {
    return connection->visits->host;
}

static const rp_server_limits *limits_of(const rp_connection *connection) {
    return &host_of(connection)->limits;
}

static void start_timer(rp_connection *connection, uint64_t ms) {
    lws_set_timer_usecs(connection->socket, (lws_usec_t)ms * 1000);
}

static uint64_t ping_interval_ms(const rp_connection *connection) {
    return (uint64_t)rp_ceil_div((int64_t)limits_of(connection)->silence_ms, PINGS_PER_SILENCE);
}

static void set_beating(rp_connection *connection, bool beating) {
    connection->beating = beating;
    start_timer(connection,
                beating ? (uint64_t)connection->heartbeat_ms : ping_interval_ms(connection));
}

static void set_paused(rp_connection *connection, bool paused) {
    if (connection->paused != paused) {
        connection->paused = paused;
        connection->heard_ns = rp_now_ns();
        lws_rx_flow_control(connection->socket, (paused ? LWS_RXFLOW_REASON_APPLIES_DISABLE
                                                        : LWS_RXFLOW_REASON_APPLIES_ENABLE) |
                                                    LWS_RXFLOW_REASON_USER_BOOL |
                                                    LWS_RXFLOW_REASON_FLAG_PROCESS_NOW);
    }
}

rp_guest rp_guest_of(struct lws *socket) {
    return (rp_guest){.address = rp_socket_peer(lws_get_socket_fd(socket)),
                      .key = rp_tls_peer(lws_get_ssl(socket)),
                      .name = ""};
}

/* Ending. */

static void let_go(rp_connection *connection) {
    rp_packet_free(connection->arriving);
    connection->arriving = NULL;
    connection->phase = RP_DISMISSED;
    if (connection->visit) {
        rp_visit_detach(connection->visit);
        connection->visit = NULL;
    }
}

void rp_connection_drop(rp_connection *connection) {
    let_go(connection);
    connection->said_all = true;
    lws_set_timeout(connection->socket, PENDING_TIMEOUT_KILLED_BY_PARENT, LWS_TO_KILL_ASYNC);
}

/* Takes over the packet, which is NULL if there was no memory for it. */
static void add_notice(rp_connection *connection, rp_packet *notice) {
    if (!notice) {
        rp_connection_drop(connection);
        return;
    }
    rp_outbox_add(&connection->notices, notice);
    lws_callback_on_writable(connection->socket);
}

/* From now on input is read and dropped: unread input would turn the close into a reset, which
 * could overtake the last reply. */
static void begin_ending(rp_connection *connection, rp_connection_phase phase) {
    connection->phase = phase;
    rp_packet_free(connection->arriving);
    connection->arriving = NULL;
    set_paused(connection, false);
    start_timer(connection, limits_of(connection)->handshake_ms);
    lws_callback_on_writable(connection->socket);
}

static void turn_away(rp_connection *connection, const rp_guest *guest, rp_status cause) {
    rp_telemetry_report_error(&host_of(connection)->telemetry, guest, cause);
    if (connection->visit) {
        rp_visit_end(connection->visit);
    }
    begin_ending(connection, RP_DISMISSED);
    add_notice(connection, rp_packet_of_status(RP_REPLY_FATAL, cause));
}

void rp_connection_dismiss(rp_connection *connection, rp_status cause) {
    rp_guest guest = connection->visit ? connection->visit->guest : rp_guest_of(connection->socket);
    turn_away(connection, &guest, cause);
}

/* The first message. */

static rp_status accept_hello(rp_connection *connection, const rp_message *hello, rp_guest *guest) {
    rp_visit *visit = NULL;
    RP_TRY(rp_visits_admit(connection->visits, hello, guest, &visit));
    if (visit->connection) {
        visit->connection->visit = NULL;
        rp_connection_drop(visit->connection);
    }
    visit->connection = connection;
    connection->visit = visit;
    connection->phase = RP_SERVING;
    int64_t longest = rp_min_i64(LONGEST_HEARTBEAT_MS, (int64_t)ping_interval_ms(connection));
    connection->heartbeat_ms =
        (int)rp_max_i64(rp_min_i64(hello->heartbeat_ms, longest), SHORTEST_HEARTBEAT_MS);
    set_beating(connection, true);
    add_notice(connection, rp_visit_welcome(visit));
    rp_host_ring(host_of(connection));
    return RP_OK;
}

static rp_status accept_redeem(rp_connection *connection, const rp_message *redeem) {
    rp_packet *reply = NULL;
    RP_TRY(rp_transfer_redeem(host_of(connection), redeem->payload, &reply));
    reply->last = true;
    begin_ending(connection, RP_DISMISSED);
    add_notice(connection, reply);
    return RP_OK;
}

static rp_status accept_first(rp_connection *connection, const rp_message *first, rp_guest *guest) {
    if (first->type != RP_REQUEST_HELLO && first->type != RP_REQUEST_REDEEM) {
        return rp_fail(RP_PROTOCOL_ERROR, "the first message must be \"hello\", not \"%s\"",
                       rp_message_name(first->type));
    }
    if (first->version < RP_PROTOCOL_VERSION) {
        return rp_fail(RP_UNSUPPORTED, "the server speaks protocol version %d, not %u",
                       RP_PROTOCOL_VERSION, first->version);
    }
    return first->type == RP_REQUEST_HELLO ? accept_hello(connection, first, guest)
                                           : accept_redeem(connection, first);
}

/* Consumes the packet. */
static void greet(rp_connection *connection, rp_packet *packet) {
    rp_guest guest = rp_guest_of(connection->socket);
    rp_writer lists = {0};
    rp_message first;
    rp_status status = rp_packet_decode(packet, &lists, &first);
    status = status ? status : accept_first(connection, &first, &guest);
    rp_writer_release(&lists);
    OPENSSL_cleanse(packet->head.data, packet->head.size);
    rp_packet_free(packet);
    if (status) {
        turn_away(connection, &guest, status);
    }
}

/* Receiving. */

/* The elements of a large upload go straight to the memory that their tensor is to have. */
static rp_packet *start_packet(const rp_connection *connection, rp_bytes *start) {
    rp_packet *packet = calloc(1, sizeof *packet);
    const rp_server_limits *limits = limits_of(connection);
    size_t head = 0;
    size_t elements = 0;
    if (!packet || !connection->visit || lws_is_final_fragment(connection->socket) ||
        !rp_message_measure_large(*start, RP_REQUEST_UPLOAD, &head, &elements) ||
        elements > limits->message_bytes || elements > limits->session_bytes) {
        return packet;
    }
    rp_engine *engine = host_of(connection)->devices[connection->visit->guest.device].engine;
    rp_write(&packet->head, start->data, head);
    *start = (rp_bytes){start->data + head, start->size - head};
    packet->block = rp_engine_reserve(engine, elements);
    rp_writer_reserve(&packet->head, packet->block ? 0 : elements);
    return packet;
}

static rp_status check_size(const rp_connection *connection, size_t added) {
    bool greeted = connection->phase == RP_SERVING;
    uint64_t limit = greeted ? limits_of(connection)->message_bytes : LONGEST_HELLO;
    uint64_t room = limit - (connection->arriving ? rp_packet_size(connection->arriving) : 0);
    if (added > room || lws_remaining_packet_payload(connection->socket) > room - added) {
        return rp_fail(RP_LIMIT_EXCEEDED, "%s %" PRIu64 " bytes",
                       greeted ? "a message exceeds the limit message_bytes,"
                               : "the first message exceeds the limit of",
                       limit);
    }
    return RP_OK;
}

/* Consumes the packet. */
static rp_status pass_request(rp_connection *connection, rp_packet *request) {
    request->arrival_ns = connection->heard_ns;
    bool full = false;
    RP_TRY(rp_visit_receive(connection->visit, request, &full));
    set_paused(connection, full);
    if (rp_visit_owes_receipt(connection->visit)) {
        lws_callback_on_writable(connection->socket);
    }
    return RP_OK;
}

static rp_status take_bytes(rp_connection *connection, rp_bytes bytes) {
    if (!lws_frame_is_binary(connection->socket)) {
        return rp_fail(RP_PROTOCOL_ERROR, "messages must be binary, not text");
    }
    RP_TRY(check_size(connection, bytes.size));
    rp_packet *packet =
        connection->arriving ? connection->arriving : start_packet(connection, &bytes);
    connection->arriving = packet;
    RP_TRY(packet ? rp_packet_append(packet, bytes) : rp_out_of_memory());
    if (connection->visit && !connection->beating) {
        set_beating(connection, true);
    }
    if (!lws_is_final_fragment(connection->socket)) {
        return RP_OK;
    }
    connection->arriving = NULL;
    if (connection->visit) {
        return pass_request(connection, packet);
    }
    greet(connection, packet);
    return RP_OK;
}

void rp_connection_receive(rp_connection *connection, rp_bytes bytes) {
    connection->heard_ns = rp_now_ns();
    rp_status status = connection->phase <= RP_SERVING ? take_bytes(connection, bytes) : RP_OK;
    if (status) {
        rp_connection_dismiss(connection, status);
    }
}

void rp_connection_note_pong(rp_connection *connection) {
    connection->heard_ns = rp_now_ns();
}

/* Sending. */

static rp_worker_state state_of(const rp_connection *connection) {
    return connection->visit ? rp_worker_get_state(connection->visit->worker)
                             : (rp_worker_state){0};
}

static void add_due_notice(rp_connection *connection, rp_worker_state state) {
    if (connection->visit && rp_visit_owes_receipt(connection->visit)) {
        add_notice(connection, rp_visit_receipt(connection->visit));
    } else if (connection->heartbeat_due && !state.has_replies) {
        add_notice(connection, rp_packet_encode(&(rp_message){.type = RP_REPLY_HEARTBEAT}));
    }
    connection->heartbeat_due = false;
}

static rp_fragment next_fragment(rp_connection *connection, uint8_t *buffer) {
    rp_worker_state state = state_of(connection);
    if (!state.mid_reply && rp_outbox_is_empty(&connection->notices) &&
        connection->phase == RP_SERVING) {
        add_due_notice(connection, state);
    }
    bool replies = state.mid_reply ||
                   (rp_outbox_is_empty(&connection->notices) && connection->phase != RP_DISMISSED);
    return connection->visit && replies
               ? rp_worker_take_reply(connection->visit->worker, buffer, RP_FRAGMENT_BYTES)
               : rp_outbox_take(&connection->notices, buffer, RP_FRAGMENT_BYTES);
}

static bool has_more_to_send(const rp_connection *connection) {
    return connection->phase != RP_SERVING || !rp_outbox_is_empty(&connection->notices) ||
           rp_visit_owes_receipt(connection->visit) || state_of(connection).has_replies;
}

static int send_fragment(rp_connection *connection, uint8_t *bytes, rp_fragment fragment) {
    int flags =
        lws_write_ws_flags(LWS_WRITE_BINARY, fragment.starts_message, fragment.ends_message);
    if (lws_write(connection->socket, bytes, fragment.size, (enum lws_write_protocol)flags) < 0) {
        return RP_HANG_UP;
    }
    /* A ping may be stuck behind a long reply, but room for more of it is a sign of life too. */
    if (!fragment.ends_message) {
        connection->heard_ns = rp_now_ns();
    }
    if (fragment.ends_connection) {
        connection->said_all = true;
        let_go(connection);
    }
    if (connection->phase != RP_SERVING) {
        start_timer(connection, limits_of(connection)->handshake_ms);
    }
    if (has_more_to_send(connection)) {
        lws_callback_on_writable(connection->socket);
    }
    return RP_GO_ON;
}

int rp_connection_write(rp_connection *connection, uint8_t *buffer) {
    uint8_t *bytes = buffer + LWS_PRE;
    if (connection->said_all) {
        lws_close_reason(connection->socket, LWS_CLOSE_STATUS_NORMAL, NULL, 0);
        return RP_HANG_UP;
    }
    if (connection->ping_due) {
        connection->ping_due = false;
        lws_callback_on_writable(connection->socket);
        return lws_write(connection->socket, bytes, 0, LWS_WRITE_PING) < 0 ? RP_HANG_UP : RP_GO_ON;
    }
    rp_fragment fragment = next_fragment(connection, bytes);
    if (fragment.size == 0) {
        return fragment.ends_connection ? RP_HANG_UP : RP_GO_ON;
    }
    return send_fragment(connection, bytes, fragment);
}

/* Time. */

/* A client cannot be heard while it is not being read. */
static void keep_time_of_session(rp_connection *connection) {
    int64_t now = rp_now_ns();
    int64_t silent_ms = connection->paused ? 0 : (now - connection->heard_ns) / 1000000;
    if (silent_ms >= (int64_t)limits_of(connection)->silence_ms) {
        rp_connection_drop(connection);
        return;
    }
    int64_t interval_ms = (int64_t)ping_interval_ms(connection);
    if (silent_ms >= interval_ms && (now - connection->pinged_ns) / 1000000 >= interval_ms) {
        connection->pinged_ns = now;
        connection->ping_due = true;
    }
    connection->heartbeat_due = connection->arriving || state_of(connection).busy;
    set_beating(connection, connection->heartbeat_due);
    if (connection->heartbeat_due || connection->ping_due) {
        lws_callback_on_writable(connection->socket);
    }
}

void rp_connection_keep_time(rp_connection *connection) {
    if (connection->phase == RP_AWAITING_HELLO) {
        rp_connection_dismiss(connection,
                              rp_fail(RP_TIMED_OUT,
                                      "no hello came within the limit handshake_ms, %" PRIu64 " ms",
                                      limits_of(connection)->handshake_ms));
    } else if (connection->phase == RP_SERVING) {
        keep_time_of_session(connection);
    } else {
        rp_connection_drop(connection);
    }
}

/* Coming and going. */

void rp_connection_open(rp_connection *connection, struct lws *socket, rp_visits *visits) {
    *connection = (rp_connection){.socket = socket, .visits = visits};
    start_timer(connection, limits_of(connection)->handshake_ms);
}

void rp_connection_close(rp_connection *connection) {
    let_go(connection);
    rp_outbox_release(&connection->notices);
}

void rp_connection_attend(rp_connection *connection, rp_worker_state state) {
    if (connection->phase == RP_SERVING && state.finished) {
        begin_ending(connection, RP_FINISHING);
    } else if (connection->phase == RP_SERVING) {
        set_paused(connection, state.full);
        if (state.has_replies) {
            lws_callback_on_writable(connection->socket);
        }
    }
}
