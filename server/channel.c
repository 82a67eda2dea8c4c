#include "server/channel.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/thread.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

struct rp_channel {
    char *url;
    rp_link_terms terms;

    /* A thread that answers pings, and resumes the session, while the application is elsewhere. */
    bool has_keeper;
    pthread_t keeper;
    pthread_mutex_t keeper_lock;
    pthread_cond_t dismissal;
    bool keeper_dismissed;

    pthread_mutex_t lock; /* held for a whole call */
    rp_link *link;        /* NULL once the channel is broken */
    rp_status broken;
    uint64_t messages_sent;
    rp_writer head;
    STAILQ_HEAD(, rp_question) open; /* oldest first, as the replies come; empty once broken */
};

static rp_status on_reply(void *context, rp_reply *reply) {
    rp_channel *channel = context;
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
    question->reply = *reply;
    *reply = (rp_reply){0};
    /* The connection's end, which follows at once, is then no loss to recover from. */
    bool is_last = question->query == RP_REQUEST_CLOSE;
    atomic_store(&question->answered, true);
    return is_last ? rp_fail(RP_UNAVAILABLE, "the session is closed") : RP_OK;
}

/* Hanging up at once lets the server free the session. */
static rp_status break_on(rp_channel *channel, rp_status fault) {
    if (fault && !channel->broken) {
        channel->broken = rp_status_prefix(fault, "%s", channel->url);
        rp_link_close(channel->link);
        channel->link = NULL;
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
    if (size > channel->terms.max_message_bytes) {
        return rp_fail(
            RP_LIMIT_EXCEEDED,
            "%s: %s needs a message of %zu bytes, but the limit message_bytes is %" PRIu64,
            channel->url, name, size, channel->terms.max_message_bytes);
    }
    return RP_OK;
}

/* `question` is NULL unless the request is a query. */
static rp_status hold(rp_channel *channel, const rp_message *request, rp_question *question) {
    RP_TRY(rp_status_copy(channel->broken));
    RP_TRY(encode(channel, request));
    if (question) {
        if (STAILQ_EMPTY(&channel->open)) {
            rp_link_begin_expecting(channel->link);
        }
        STAILQ_INSERT_TAIL(&channel->open, question, link);
    }
    channel->messages_sent++;
    rp_bytes head = {channel->head.data, channel->head.size};
    return break_on(channel, rp_link_send(channel->link, head, request->payload));
}

static rp_status send_now(rp_channel *channel, const rp_message *request, rp_question *question) {
    RP_TRY(hold(channel, request, question));
    return break_on(channel, rp_link_flush(channel->link));
}

static rp_status await_reply(rp_channel *channel, const rp_question *question) {
    while (!question->answered) {
        RP_TRY(rp_status_copy(channel->broken));
        RP_TRY(break_on(channel, rp_link_receive(channel->link)));
    }
    return RP_OK;
}

/* A thread that holds the lock for long is waiting for the server, and receives for everyone. Gives
 * whether the channel is known to be broken. */
static bool try_to_poll(rp_channel *channel, bool expecting) {
    if (pthread_mutex_trylock(&channel->lock) != 0) {
        return false;
    }
    if (!channel->broken) {
        expecting &= !STAILQ_EMPTY(&channel->open);
        rp_status_free(break_on(channel, rp_link_poll(channel->link, expecting)));
    }
    bool broken = channel->broken != RP_OK;
    pthread_mutex_unlock(&channel->lock);
    return broken;
}

static void *keep(void *context) {
    rp_channel *channel = context;
    pthread_mutex_lock(&channel->keeper_lock);
    for (bool broken = false; !broken && !channel->keeper_dismissed;) {
        struct timespec next = rp_timespec_of(rp_after_ms(channel->terms.poll_ms));
        pthread_cond_clockwait(&channel->dismissal, &channel->keeper_lock, CLOCK_MONOTONIC, &next);
        broken = !channel->keeper_dismissed && try_to_poll(channel, false);
    }
    pthread_mutex_unlock(&channel->keeper_lock);
    return NULL;
}

rp_status rp_channel_hold(rp_channel *channel, const rp_message *request) {
    pthread_mutex_lock(&channel->lock);
    rp_status status = hold(channel, request, NULL);
    pthread_mutex_unlock(&channel->lock);
    return status;
}

rp_status rp_channel_send(rp_channel *channel, const rp_message *request) {
    pthread_mutex_lock(&channel->lock);
    rp_status status = send_now(channel, request, NULL);
    pthread_mutex_unlock(&channel->lock);
    return status;
}

rp_status rp_channel_start(rp_channel *channel, const rp_message *query, rp_message_type expected,
                           rp_question *out_question) {
    *out_question = (rp_question){.query = query->type, .expected = expected};
    pthread_mutex_lock(&channel->lock);
    rp_status status = send_now(channel, query, out_question);
    pthread_mutex_unlock(&channel->lock);
    if (status) {
        rp_reply_release(&out_question->reply);
    }
    return status;
}

bool rp_channel_poll(rp_channel *channel, const rp_question *question) {
    bool broken = !question->answered && try_to_poll(channel, true);
    return broken || question->answered;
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
        *out_bytes = rp_link_bytes_sent(channel->link);
        *out_messages = channel->messages_sent;
    }
    pthread_mutex_unlock(&channel->lock);
    return status;
}

static rp_status start_session(rp_channel *channel, const rp_device_options *options) {
    RP_TRY(
        break_on(channel, rp_link_open(channel->url, options, on_reply, channel, &channel->link)));
    channel->terms = *rp_link_get_terms(channel->link);
    int error = channel->terms.poll_ms ? rp_thread_start(&channel->keeper, keep, channel) : 0;
    channel->has_keeper = channel->terms.poll_ms && !error;
    return error ? rp_fail(RP_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error)) : RP_OK;
}

static void destroy(rp_channel *channel) {
    rp_link_close(channel->link);
    rp_status_free(channel->broken);
    rp_writer_release(&channel->head);
    pthread_cond_destroy(&channel->dismissal);
    pthread_mutex_destroy(&channel->keeper_lock);
    pthread_mutex_destroy(&channel->lock);
    free(channel->url);
    free(channel);
}

rp_status rp_channel_open(const char *url, const rp_device_options *options,
                          rp_channel **out_channel) {
    rp_channel *channel = malloc(sizeof *channel);
    if (!channel) {
        return rp_out_of_memory();
    }
    *channel = (rp_channel){.lock = PTHREAD_MUTEX_INITIALIZER,
                            .url = strdup(url),
                            .keeper_lock = PTHREAD_MUTEX_INITIALIZER,
                            .dismissal = PTHREAD_COND_INITIALIZER};
    STAILQ_INIT(&channel->open);
    rp_status status = channel->url ? start_session(channel, options) : rp_out_of_memory();
    if (status) {
        destroy(channel);
        return status;
    }
    *out_channel = channel;
    return RP_OK;
}

const rp_address *rp_channel_address(const rp_channel *channel) {
    return &channel->terms.address;
}

bool rp_channel_is_lost(rp_channel *channel) {
    if (pthread_mutex_trylock(&channel->lock) != 0) {
        return false;
    }
    bool lost = channel->broken != RP_OK;
    pthread_mutex_unlock(&channel->lock);
    return lost;
}

bool rp_channel_revive(rp_channel *channel) {
    if (pthread_mutex_trylock(&channel->lock) != 0) {
        return true;
    }
    if (!channel->broken && rp_link_has_hung_up(channel->link)) {
        rp_status_free(break_on(channel, rp_link_poll(channel->link, false)));
    }
    bool alive = !channel->broken;
    pthread_mutex_unlock(&channel->lock);
    return alive;
}

void rp_channel_close(rp_channel *channel) {
    if (channel->has_keeper) {
        pthread_mutex_lock(&channel->keeper_lock);
        channel->keeper_dismissed = true;
        pthread_cond_signal(&channel->dismissal);
        pthread_mutex_unlock(&channel->keeper_lock);
        pthread_join(channel->keeper, NULL);
    }
    if (!channel->broken) {
        rp_link_begin_closing(channel->link);
        rp_reply reply;
        rp_status_free(rp_channel_ask(channel, &(rp_message){.type = RP_REQUEST_CLOSE},
                                      RP_REPLY_DONE, &reply));
        rp_reply_release(&reply);
    }
    destroy(channel);
}
