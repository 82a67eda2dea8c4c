/* Each end counts the other's messages that have come whole, and keeps its own until the other has
 * confirmed them. Hello and welcome exchange the counts, and both send the rest again.
 *
 * A very large request is not copied: the call that sends it waits for its receipt instead. */
#include "server/link.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "server/credentials.h"
#include "server/packet.h"
#include "server/secret.h"
#include "server/websocket.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFAULT_TIMEOUT_MS = 10000,
    HEARTBEATS_PER_TIMEOUT = 4,
    POLLS_PER_LIMIT = 4,
    RECEIVES_PER_POLL = 64,
    LARGEST_COPIED = 4 << 20,
    COPY_STEP = 256 << 10,
    MOST_KEPT_BYTES = 64 << 20,
    LONGEST_PAUSE_MS = 500,
    /* Connections in a row that may be lost before they have moved one message. */
    MOST_FRUITLESS = 32,
};

struct rp_link {
    rp_link_terms terms;
    uint32_t device;
    int timeout_ms;
    rp_credentials credentials;
    rp_link_listener *listener;
    void *context;

    rp_websocket *websocket;
    rp_reply_assembly assembly;
    bool welcomed; /* on this connection */
    bool doomed;   /* by a message, so that another connection would not help */
    bool closing;
    int64_t heard_ns;
    uint64_t earlier_bytes_sent;

    uint32_t resume_ms; /* 0 unless the session can be resumed */
    rp_secret session;
    uint64_t progress; /* at the latest loss */
    int fruitless;

    uint64_t requests;
    uint64_t receipted; /* how many of them the server has confirmed */
    uint64_t forgotten; /* and how many are no longer in `kept` */
    rp_packet_queue kept;
    uint64_t unpolled_weight;

    uint64_t replies;
    uint64_t unacknowledged_weight;
};

/* Receiving. */

static rp_status take_receipt(rp_link *link, uint64_t received) {
    if (received < link->receipted || received > link->requests) {
        return rp_fail(RP_PROTOCOL_ERROR, "the server's count of requests cannot be true");
    }
    link->receipted = received;
    return RP_OK;
}

static void take_terms(rp_link *link, const rp_message *welcome) {
    link->terms.max_message_bytes = welcome->max_message_bytes;
    if (welcome->session.size == sizeof link->session.bytes) {
        memcpy(link->session.bytes, welcome->session.data, welcome->session.size);
        link->resume_ms = welcome->resume_ms;
    }
    int64_t shortest = rp_min_i64(link->resume_ms ? link->resume_ms : INT64_MAX,
                                  welcome->silence_ms ? welcome->silence_ms : INT64_MAX);
    link->terms.poll_ms = shortest < INT64_MAX ? (uint32_t)(shortest / POLLS_PER_LIMIT + 1) : 0;
}

static rp_status take_welcome(rp_link *link, const rp_message *welcome) {
    if (welcome->type != RP_REPLY_WELCOME) {
        return welcome->type == RP_REPLY_ERROR
                   ? rp_message_status(welcome)
                   : rp_fail(RP_PROTOCOL_ERROR, "the server answered \"hello\" with \"%s\"",
                             rp_message_name(welcome->type));
    }
    if (welcome->version != RP_PROTOCOL_VERSION) {
        return rp_fail(RP_UNSUPPORTED, "the server speaks protocol version %u, not %d",
                       welcome->version, RP_PROTOCOL_VERSION);
    }
    if (!link->resume_ms) {
        take_terms(link, welcome);
    } else if (!rp_secret_matches(&link->session, welcome->session)) {
        return rp_fail(RP_PROTOCOL_ERROR, "the server has resumed another session");
    }
    link->welcomed = true;
    return take_receipt(link, welcome->received);
}

static rp_status sort_reply(rp_link *link, rp_reply *reply, size_t size) {
    const rp_message *message = &reply->message;
    if (message->type == RP_REPLY_HEARTBEAT) {
        return RP_OK;
    }
    if (message->type == RP_REPLY_FATAL) {
        return rp_message_status(message);
    }
    if (!link->welcomed) {
        return take_welcome(link, message);
    }
    if (message->type == RP_REPLY_RECEIPT) {
        return take_receipt(link, message->received);
    }
    link->replies++;
    link->unacknowledged_weight += rp_weight_of(size);
    return link->listener(link->context, reply);
}

static void on_beginning(void *link, rp_writer *bytes) {
    rp_reply_begin(&((rp_link *)link)->assembly, bytes);
}

static rp_status on_message(void *context, rp_writer *bytes) {
    rp_link *link = context;
    size_t size = link->assembly.head_size + bytes->size;
    rp_reply reply;
    rp_status status = rp_reply_finish(&link->assembly, bytes, &reply);
    status = status ? status : sort_reply(link, &reply, size);
    rp_reply_release(&reply);
    link->doomed |= status != RP_OK;
    return status;
}

/* Connecting. */

static rp_status greet(rp_link *link) {
    const char *token = link->credentials.token ? link->credentials.token : "";
    const rp_message hello = {
        .type = RP_REQUEST_HELLO,
        .version = RP_PROTOCOL_VERSION,
        .device = link->device,
        .heartbeat_ms = (uint32_t)link->timeout_ms / HEARTBEATS_PER_TIMEOUT,
        .token = {(const uint8_t *)token, strlen(token)},
        .resumable = true,
        .session = link->resume_ms ? rp_secret_bytes(&link->session) : (rp_bytes){0},
        .received = link->replies,
    };
    RP_TRY(rp_websocket_send_message(link->websocket, &hello));
    RP_TRY(rp_websocket_flush(link->websocket));
    while (!link->welcomed) {
        RP_TRY(rp_websocket_receive(link->websocket));
    }
    link->unacknowledged_weight = 0;
    link->heard_ns = rp_now_ns();
    return RP_OK;
}

/* Leaves the transport's deadline running. */
static rp_status connect_once(rp_link *link, int timeout_ms) {
    link->welcomed = false;
    link->assembly.head_size = 0;
    const rp_tls_settings tls = rp_credentials_for_tls(&link->credentials);
    const rp_websocket_listener listener = {on_message, on_beginning, link};
    RP_TRY(
        rp_websocket_connect(&link->terms.address, &tls, timeout_ms, listener, &link->websocket));
    RP_TRY(greet(link));
    rp_websocket_transport(link->websocket)->timeout_ms = link->timeout_ms;
    return RP_OK;
}

static void hang_up(rp_link *link) {
    if (link->websocket) {
        link->earlier_bytes_sent += rp_websocket_bytes_sent(link->websocket);
        rp_websocket_drop(link->websocket);
        link->websocket = NULL;
    }
}

static void forget_receipted(rp_link *link) {
    for (; link->forgotten < link->receipted; link->forgotten++) {
        rp_packet_free(rp_packet_queue_pop(&link->kept));
    }
}

static rp_status send_kept(rp_link *link) {
    forget_receipted(link);
    for (const rp_packet *packet = link->kept.first; packet; packet = packet->next) {
        RP_TRY(rp_websocket_send(link->websocket, (rp_bytes){packet->head.data, packet->head.size},
                                 (rp_bytes){packet->tail, packet->tail_size}));
    }
    return rp_websocket_flush(link->websocket);
}

static bool is_loss(const rp_link *link, rp_status fault) {
    rp_code code = rp_status_code(fault);
    return !link->doomed && (code == RP_UNAVAILABLE || code == RP_TIMED_OUT);
}

/* Tries for one timeout, with ever longer pauses. */
static rp_status reconnect(rp_link *link) {
    int64_t end_ns = rp_after_ms((uint64_t)link->timeout_ms);
    for (int64_t pause_ms = 0;; pause_ms = rp_min_i64(2 * pause_ms + 1, LONGEST_PAUSE_MS)) {
        hang_up(link);
        usleep((useconds_t)pause_ms * 1000);
        int64_t left_ms = rp_max_i64(rp_ceil_div(end_ns - rp_now_ns(), 1000000), 1);
        rp_status status = connect_once(link, (int)left_ms);
        if (!status || !is_loss(link, status) || link->closing || rp_now_ns() >= end_ns) {
            return status;
        }
        rp_status_free(status);
    }
}

/* Something on the way may cut off every message of some size. */
static bool is_hopeless(rp_link *link) {
    uint64_t progress = link->receipted + link->replies;
    bool was_moving =
        link->receipted < link->requests || rp_websocket_is_mid_message(link->websocket);
    link->fruitless = was_moving && progress == link->progress ? link->fruitless + 1 : 0;
    link->progress = progress;
    return link->fruitless > MOST_FRUITLESS;
}

/* Consumes `fault`, the outcome of a use of the connection. If all is then well, every request has
 * been sent. */
static rp_status recover(rp_link *link, rp_status fault) {
    while (fault && link->resume_ms && is_loss(link, fault)) {
        if (link->closing && rp_status_code(fault) == RP_TIMED_OUT) {
            return fault;
        }
        rp_status failure =
            is_hopeless(link)
                ? rp_fail(RP_UNAVAILABLE, "%d connections in a row have moved no message",
                          MOST_FRUITLESS)
                : reconnect(link);
        if (failure) {
            rp_code code = is_loss(link, failure) ? rp_status_code(fault) : rp_status_code(failure);
            rp_status both = rp_fail(code, "%s; cannot resume: %s", rp_status_message(fault),
                                     rp_status_message(failure));
            rp_status_free(fault);
            rp_status_free(failure);
            return both;
        }
        rp_status_free(fault);
        link->doomed |= link->closing;
        if (!link->closing) {
            rp_transport_end_deadline(rp_websocket_transport(link->websocket));
        }
        fault = send_kept(link);
    }
    forget_receipted(link);
    return fault;
}

rp_status rp_link_flush(rp_link *link) {
    return recover(link, rp_websocket_flush(link->websocket));
}

rp_status rp_link_receive(rp_link *link) {
    RP_TRY(recover(link, rp_websocket_receive(link->websocket)));
    link->heard_ns = rp_now_ns();
    return RP_OK;
}

static rp_status receive_without_waiting(rp_link *link, bool expecting) {
    bool heard = true;
    for (int round = 0; round < RECEIVES_PER_POLL && heard; round++) {
        RP_TRY(rp_websocket_poll(link->websocket, &heard));
        link->heard_ns = heard ? rp_now_ns() : link->heard_ns;
    }
    bool dead = expecting && (rp_now_ns() - link->heard_ns) / 1000000 >= link->timeout_ms;
    return dead ? rp_transport_timed_out(rp_websocket_transport(link->websocket)) : RP_OK;
}

rp_status rp_link_poll(rp_link *link, bool expecting) {
    link->unpolled_weight = 0;
    return recover(link, receive_without_waiting(link, expecting));
}

void rp_link_begin_expecting(rp_link *link) {
    link->heard_ns = rp_now_ns();
}

/* Sending. */

static rp_status transmit(rp_link *link, rp_bytes head, rp_bytes tail) {
    if (link->resume_ms && link->unacknowledged_weight >= RP_RECEIPT_WEIGHT) {
        link->unacknowledged_weight = 0;
        RP_TRY(
            rp_websocket_send_message(link->websocket, &(rp_message){.type = RP_REQUEST_ACKNOWLEDGE,
                                                                     .received = link->replies}));
    }
    return rp_websocket_send(link->websocket, head, tail);
}

/* A large tail is only borrowed for now. */
static rp_status keep(rp_link *link, rp_bytes head, rp_bytes tail) {
    rp_packet *packet = calloc(1, sizeof *packet);
    if (!packet) {
        return rp_out_of_memory();
    }
    packet->borrowed = tail.size >= RP_LARGE_BYTES;
    rp_writer_reserve(&packet->head, head.size + (packet->borrowed ? 0 : tail.size));
    rp_write(&packet->head, head.data, head.size);
    rp_write(&packet->head, tail.data, packet->borrowed ? 0 : tail.size);
    packet->tail = packet->borrowed ? (void *)tail.data : NULL;
    packet->tail_size = packet->borrowed ? tail.size : 0;
    rp_packet_queue_push(&link->kept, packet);
    link->unpolled_weight += rp_weight_of(head.size + tail.size);
    return rp_writer_status(&packet->head);
}

static bool is_worth_copying(const rp_link *link) {
    const rp_packet *latest = link->kept.first ? link->kept.last : NULL;
    return latest && latest->borrowed && latest->tail_size <= LARGEST_COPIED;
}

/* The copy is made while the server is receiving, and given up if the receipt comes first. Without
 * memory for it, the receipt must be waited for. */
static rp_status copy_unless_receipted(rp_link *link) {
    const rp_bytes tail = {link->kept.last->tail, link->kept.last->tail_size};
    uint8_t *copy = malloc(tail.size);
    rp_status status = RP_OK;
    for (size_t done = 0; copy && done < tail.size && link->kept.first && !status;
         done += COPY_STEP) {
        memcpy(copy + done, tail.data + done,
               tail.size - done < COPY_STEP ? tail.size - done : COPY_STEP);
        status = rp_link_poll(link, false);
    }
    if (status || !copy || !link->kept.first) {
        free(copy);
        return status;
    }
    link->kept.last->tail = copy;
    link->kept.last->borrowed = false;
    return RP_OK;
}

static bool must_await_receipt(const rp_link *link) {
    return link->kept.first && (link->kept.last->borrowed || link->kept.bytes > MOST_KEPT_BYTES);
}

rp_status rp_link_send(rp_link *link, rp_bytes head, rp_bytes tail) {
    /* A caller that only ever sends must also get to see its receipts. */
    RP_TRY(link->unpolled_weight >= RP_RECEIPT_WEIGHT ? rp_link_poll(link, false) : RP_OK);
    RP_TRY(link->resume_ms ? keep(link, head, tail) : RP_OK);
    link->requests++;
    RP_TRY(recover(link, transmit(link, head, tail)));
    RP_TRY(is_worth_copying(link) ? copy_unless_receipted(link) : RP_OK);
    RP_TRY(must_await_receipt(link) ? rp_link_flush(link) : RP_OK);
    while (must_await_receipt(link)) {
        RP_TRY(rp_link_receive(link));
    }
    return RP_OK;
}

/* Opening and closing. */

static rp_status start(rp_link *link, const char *url, const rp_device_options *options) {
    RP_TRY(rp_url_parse(url, &link->terms.address, &link->device));
    RP_TRY(rp_credentials_gather(options, link->terms.address.tls, &link->credentials));
    RP_TRY(connect_once(link, link->timeout_ms));
    rp_transport_end_deadline(rp_websocket_transport(link->websocket));
    return RP_OK;
}

rp_status rp_link_open(const char *url, const rp_device_options *options,
                       rp_link_listener *listener, void *context, rp_link **out_link) {
    rp_link *link = malloc(sizeof *link);
    if (!link) {
        return rp_out_of_memory();
    }
    *link = (rp_link){.timeout_ms = options->timeout_ms ? options->timeout_ms : DEFAULT_TIMEOUT_MS,
                      .listener = listener,
                      .context = context};
    rp_status status = start(link, url, options);
    if (status) {
        rp_link_close(link);
        return status;
    }
    *out_link = link;
    return RP_OK;
}

void rp_link_begin_closing(rp_link *link) {
    link->closing = true;
    rp_transport_start_deadline(rp_websocket_transport(link->websocket));
}

void rp_link_close(rp_link *link) {
    if (link) {
        rp_websocket_close(link->websocket);
        rp_packet_queue_clear(&link->kept);
        rp_credentials_release(&link->credentials);
        OPENSSL_cleanse(link, sizeof *link);
        free(link);
    }
}

const rp_link_terms *rp_link_get_terms(const rp_link *link) {
    return &link->terms;
}

uint64_t rp_link_bytes_sent(const rp_link *link) {
    return link->earlier_bytes_sent + rp_websocket_bytes_sent(link->websocket);
}

bool rp_link_has_hung_up(const rp_link *link) {
    return rp_transport_has_hung_up(rp_websocket_transport(link->websocket));
}
