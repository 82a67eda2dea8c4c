#include "server/channel.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "server/websocket.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define DEFAULT_TIMEOUT_MS 10000
#define HEARTBEATS_PER_TIMEOUT 4
#define RECEIVES_PER_POLL 64

struct rp_channel {
    pthread_mutex_t lock; /* held for a whole call */
    char *url;
    rp_websocket *websocket; /* NULL once the channel is broken */
    rp_status broken;
    uint64_t max_message_bytes;
    uint64_t messages_sent;
    rp_writer head;
    STAILQ_HEAD(, rp_question) open; /* oldest first, as the replies come; empty once broken */
    int64_t silent_since_ns;         /* as far as polling knows */
};

void rp_reply_release(rp_reply *reply) {
    rp_writer_release(&reply->bytes);
    rp_writer_release(&reply->lists);
}

static rp_status sort_reply(rp_channel *channel, rp_writer *bytes, rp_reply *reply) {
    RP_TRY(rp_message_decode((rp_bytes){bytes->data, bytes->size}, &reply->lists, &reply->message));
    if (reply->message.type == RP_REPLY_HEARTBEAT) {
        return RP_OK;
    }
    if (reply->message.type == RP_REPLY_FATAL) {
        return rp_message_status(&reply->message);
    }
    rp_question *question = STAILQ_FIRST(&channel->open);
    if (!question) {
        return rp_fail(RP_PROTOCOL_ERROR, "the server sent \"%s\" unasked",
                       rp_message_name(reply->message.type));
    }
    if (reply->message.type != question->expected && reply->message.type != RP_REPLY_ERROR) {
        return rp_fail(RP_PROTOCOL_ERROR, "the server answered \"%s\" with \"%s\"",
                       rp_message_name(question->query), rp_message_name(reply->message.type));
    }
    STAILQ_REMOVE_HEAD(&channel->open, link);
    question->reply = (rp_reply){reply->message, *bytes, reply->lists};
    *bytes = reply->lists = (rp_writer){0};
    atomic_store(&question->answered, true);
    return RP_OK;
}

static rp_status on_message(void *channel, rp_writer *bytes) {
    rp_reply reply = {0};
    rp_status status = sort_reply(channel, bytes, &reply);
    rp_reply_release(&reply);
    return status;
}

/* Hanging up at once lets the server free the session. */
static rp_status break_on(rp_channel *channel, rp_status fault) {
    if (fault && !channel->broken) {
        channel->broken = rp_status_prefix(fault, "%s", channel->url);
        rp_websocket_close(channel->websocket);
        channel->websocket = NULL;
        STAILQ_INIT(&channel->open);
    } else {
        rp_status_free(fault);
    }
    return rp_status_copy(channel->broken);
}

/* A request that is refused here has sent nothing, and leaves the channel whole. */
static rp_status encode(rp_channel *channel, const rp_message *request) {
    const char *name = rp_message_name(request->type);
    if (request->binding_count > RP_MAX_LIST_LENGTH) {
        return rp_fail(RP_LIMIT_EXCEEDED, "%s: %s has %zu bindings, and the limit is %d",
                       channel->url, name, request->binding_count, RP_MAX_LIST_LENGTH);
    }
    channel->head.size = 0;
    channel->head.failed = false;
    rp_message_encode_head(request, &channel->head);
    RP_TRY(rp_writer_status(&channel->head));
    size_t size = 0;
    size = rp_checked_add(channel->head.size, request->payload.size, &size) ? size : SIZE_MAX;
    if (size > channel->max_message_bytes) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "%s: %s needs a message of %zu bytes, and the limit is %" PRIu64,
                       channel->url, name, size, channel->max_message_bytes);
    }
    return RP_OK;
}

static rp_status hold(rp_channel *channel, const rp_message *request) {
    RP_TRY(rp_status_copy(channel->broken));
    RP_TRY(encode(channel, request));
    channel->messages_sent++;
    rp_bytes head = {channel->head.data, channel->head.size};
    return break_on(channel, rp_websocket_send(channel->websocket, head, request->payload));
}

static rp_status start(rp_channel *channel, const rp_message *query, rp_question *question) {
    RP_TRY(hold(channel, query));
    if (STAILQ_EMPTY(&channel->open)) {
        channel->silent_since_ns = rp_now_ns();
    }
    STAILQ_INSERT_TAIL(&channel->open, question, link);
    rp_status status = break_on(channel, rp_websocket_flush(channel->websocket));
    if (status) {
        rp_reply_release(&question->reply);
    }
    return status;
}

static rp_status await_reply(rp_channel *channel, const rp_question *question) {
    while (!question->answered) {
        RP_TRY(rp_status_copy(channel->broken));
        RP_TRY(break_on(channel, rp_websocket_receive(channel->websocket)));
        channel->silent_since_ns = rp_now_ns();
    }
    return RP_OK;
}

/* A caller that only ever polls must also learn of a dead server. */
static rp_status receive_without_waiting(rp_channel *channel, const rp_question *question) {
    bool heard = true;
    for (int round = 0; round < RECEIVES_PER_POLL && heard && !question->answered; round++) {
        RP_TRY(rp_websocket_poll(channel->websocket, &heard));
        if (heard) {
            channel->silent_since_ns = rp_now_ns();
        }
    }
    const rp_transport *transport = rp_websocket_transport(channel->websocket);
    bool dead = (rp_now_ns() - channel->silent_since_ns) / 1000000 >= transport->timeout_ms;
    return dead && !question->answered ? rp_transport_timed_out(transport) : RP_OK;
}

rp_status rp_channel_hold(rp_channel *channel, const rp_message *request) {
    pthread_mutex_lock(&channel->lock);
    rp_status status = hold(channel, request);
    pthread_mutex_unlock(&channel->lock);
    return status;
}

rp_status rp_channel_send(rp_channel *channel, const rp_message *request) {
    pthread_mutex_lock(&channel->lock);
    rp_status status = hold(channel, request);
    status = status ? status : break_on(channel, rp_websocket_flush(channel->websocket));
    pthread_mutex_unlock(&channel->lock);
    return status;
}

rp_status rp_channel_start(rp_channel *channel, const rp_message *query, rp_message_type expected,
                           rp_question *out_question) {
    *out_question = (rp_question){.query = query->type, .expected = expected};
    pthread_mutex_lock(&channel->lock);
    rp_status status = start(channel, query, out_question);
    pthread_mutex_unlock(&channel->lock);
    return status;
}

/* A thread that holds the lock for long is waiting for the server, and receives for everyone. */
bool rp_channel_poll(rp_channel *channel, const rp_question *question) {
    if (question->answered || pthread_mutex_trylock(&channel->lock) != 0) {
        return question->answered;
    }
    if (!channel->broken) {
        rp_status_free(break_on(channel, receive_without_waiting(channel, question)));
    }
    bool done = question->answered || channel->broken;
    pthread_mutex_unlock(&channel->lock);
    return done;
}

rp_status rp_channel_finish(rp_channel *channel, rp_question *question, rp_reply *out_reply) {
    rp_status status = RP_OK;
    if (!question->answered) {
        pthread_mutex_lock(&channel->lock);
        status = await_reply(channel, question);
        pthread_mutex_unlock(&channel->lock);
    }
    *out_reply = question->reply;
    if (!status && out_reply->message.type == RP_REPLY_ERROR) {
        status = rp_message_status(&out_reply->message);
    }
    if (status) {
        rp_reply_release(out_reply);
    }
    return status;
}

rp_status rp_channel_ask(rp_channel *channel, const rp_message *query, rp_message_type expected,
                         rp_reply *out_reply) {
    *out_reply = (rp_reply){0};
    RP_REQUIRE(channel);
    rp_question question;
    RP_TRY(rp_channel_start(channel, query, expected, &question));
    return rp_channel_finish(channel, &question, out_reply);
}

rp_status rp_channel_break(rp_channel *channel, rp_status cause) {
    rp_status fault = rp_fail(RP_PROTOCOL_ERROR, "bad reply: %s", rp_status_message(cause));
    rp_status_free(cause);
    pthread_mutex_lock(&channel->lock);
    rp_status status = break_on(channel, fault);
    pthread_mutex_unlock(&channel->lock);
    return status;
}

rp_status rp_channel_count_sent(rp_channel *channel, uint64_t *out_bytes, uint64_t *out_messages) {
    pthread_mutex_lock(&channel->lock);
    rp_status status = rp_status_copy(channel->broken);
    if (!status) {
        *out_bytes = rp_websocket_bytes_sent(channel->websocket);
        *out_messages = channel->messages_sent;
    }
    pthread_mutex_unlock(&channel->lock);
    return status;
}

static rp_status say_hello(rp_channel *channel, uint32_t device, int timeout_ms) {
    rp_message hello = {.type = RP_REQUEST_HELLO,
                        .version = RP_PROTOCOL_VERSION,
                        .device = device,
                        .heartbeat_ms = (uint32_t)timeout_ms / HEARTBEATS_PER_TIMEOUT};
    rp_reply welcome;
    RP_TRY(break_on(channel, rp_channel_ask(channel, &hello, RP_REPLY_WELCOME, &welcome)));
    uint32_t version = welcome.message.version;
    channel->max_message_bytes = welcome.message.max_message_bytes;
    rp_reply_release(&welcome);
    if (version != RP_PROTOCOL_VERSION) {
        return rp_fail(RP_UNSUPPORTED, "%s: the server speaks protocol version %u, not %d",
                       channel->url, version, RP_PROTOCOL_VERSION);
    }
    rp_transport_end_deadline(rp_websocket_transport(channel->websocket));
    return RP_OK;
}

static rp_status start_session(rp_channel *channel, int timeout_ms) {
    rp_address address;
    uint32_t device = 0;
    RP_TRY(break_on(channel, rp_url_parse(channel->url, &address, &device)));
    RP_TRY(break_on(channel, rp_websocket_connect(&address, timeout_ms, on_message, channel,
                                                  &channel->websocket)));
    return say_hello(channel, device, timeout_ms);
}

static void destroy(rp_channel *channel) {
    rp_websocket_close(channel->websocket);
    rp_status_free(channel->broken);
    rp_writer_release(&channel->head);
    pthread_mutex_destroy(&channel->lock);
    free(channel->url);
    free(channel);
}

rp_status rp_channel_open(const char *url, int timeout_ms, rp_channel **out_channel) {
    if (timeout_ms < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s: timeout_ms is %d, but must not be negative", url,
                       timeout_ms);
    }
    rp_channel *channel = malloc(sizeof *channel);
    if (!channel) {
        return rp_out_of_memory();
    }
    *channel = (rp_channel){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .url = strdup(url),
                            .max_message_bytes = RP_MAX_MESSAGE_BYTES};
    STAILQ_INIT(&channel->open);
    rp_status status = channel->url
                           ? start_session(channel, timeout_ms ? timeout_ms : DEFAULT_TIMEOUT_MS)
                           : rp_out_of_memory();
    if (status) {
        destroy(channel);
        return status;
    }
    *out_channel = channel;
    return RP_OK;
}

bool rp_channel_is_lost(rp_channel *channel) {
    if (pthread_mutex_trylock(&channel->lock) != 0) {
        return false;
    }
    bool lost =
        channel->broken || rp_transport_has_hung_up(rp_websocket_transport(channel->websocket));
    pthread_mutex_unlock(&channel->lock);
    return lost;
}

void rp_channel_close(rp_channel *channel) {
    if (!channel->broken) {
        rp_transport_start_deadline(rp_websocket_transport(channel->websocket));
        rp_reply reply;
        rp_status_free(rp_channel_ask(channel, &(rp_message){.type = RP_REQUEST_CLOSE},
                                      RP_REPLY_DONE, &reply));
        rp_reply_release(&reply);
    }
    destroy(channel);
}
