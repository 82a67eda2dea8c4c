#include "server/worker.h"

#include "base/clock.h"
#include "base/log.h"
#include "engine/session.h"
#include "server/dispatch.h"

#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct rp_worker {
    const rp_host *host;
    rp_engine *engine;
    pthread_t thread;

    pthread_mutex_t lock; /* guards all that follows, and is never held during work */
    pthread_cond_t changed;
    rp_client *client; /* only the worker's thread writes it */
    rp_packet_queue requests;
    rp_packet_queue replies;
    bool idle;
    bool full; /* from the limit until half of it, so that receiving does not stop and go */
    bool abandoned;
    bool finished;
};

/* Gives NULL once the session is abandoned. */
static rp_packet *next_request(rp_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->idle = true;
    while (!worker->requests.first && !worker->abandoned) {
        pthread_cond_wait(&worker->changed, &worker->lock);
    }
    worker->idle = false;
    rp_packet *request = worker->abandoned ? NULL : rp_packet_queue_pop(&worker->requests);
    bool has_room = worker->full && worker->requests.bytes <= worker->host->limits.queue_bytes / 2;
    worker->full &= !has_room;
    pthread_mutex_unlock(&worker->lock);
    if (has_room) {
        rp_host_ring(worker->host);
    }
    return request;
}

/* Under the lock. Each reply that leaves the queue starts the deadline anew. */
static rp_status await_room_for_reply(rp_worker *worker) {
    const rp_server_limits *limits = &worker->host->limits;
    while (worker->replies.bytes >= limits->queue_bytes && !worker->abandoned) {
        size_t queued = worker->replies.bytes;
        int64_t end = rp_now_ns() + limits->unread_ms * INT64_C(1000000);
        struct timespec deadline = {end / 1000000000, end % 1000000000};
        while (worker->replies.bytes == queued && !worker->abandoned) {
            if (pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC,
                                       &deadline) == ETIMEDOUT) {
                return rp_fail(RP_TIMED_OUT, "the client has left its replies unread for %d ms",
                               limits->unread_ms);
            }
        }
    }
    return RP_OK;
}

/* Consumes `reply`, which is NULL if there was no memory for it. */
static rp_status post_reply(rp_worker *worker, rp_packet *reply) {
    if (!reply) {
        return rp_out_of_memory();
    }
    pthread_mutex_lock(&worker->lock);
    rp_status status = await_room_for_reply(worker);
    bool is_news = !worker->replies.first;
    if (!status) {
        rp_packet_queue_push(&worker->replies, reply);
    }
    pthread_mutex_unlock(&worker->lock);
    if (status) {
        rp_packet_free(reply);
    } else if (is_news) {
        rp_host_ring(worker->host);
    }
    return status;
}

static rp_status serve_request(rp_worker *worker, const rp_packet *packet, rp_writer *lists,
                               bool *out_closing) {
    rp_message request;
    RP_TRY(rp_message_decode((rp_bytes){packet->head.data, packet->head.size}, lists, &request));
    *out_closing = request.type == RP_REQUEST_CLOSE;
    if (*out_closing) {
        return RP_OK;
    }
    rp_session_note_arrival(worker->client, packet->arrival_ns);
    rp_packet *reply = NULL;
    RP_TRY(rp_dispatch(worker->host, worker->client, &request, &reply));
    return reply ? post_reply(worker, reply) : RP_OK;
}

static void set_client(rp_worker *worker, rp_client *client) {
    pthread_mutex_lock(&worker->lock);
    worker->client = client;
    pthread_mutex_unlock(&worker->lock);
}

static rp_status serve_session(rp_worker *worker) {
    rp_client *client = NULL;
    RP_TRY(rp_engine_connect(worker->engine, &client));
    set_client(worker, client);
    rp_message welcome = {.type = RP_REPLY_WELCOME,
                          .version = RP_PROTOCOL_VERSION,
                          .max_message_bytes = worker->host->limits.message_bytes};
    rp_status status = post_reply(worker, rp_packet_encode(&welcome));
    rp_writer lists = {0};
    for (bool closing = false; !status && !closing;) {
        rp_packet *request = next_request(worker);
        if (!request) {
            break;
        }
        status = serve_request(worker, request, &lists, &closing);
        rp_packet_free(request);
    }
    rp_writer_release(&lists);
    set_client(worker, NULL);
    client->api->close(client);
    return status;
}

/* The last reply follows the end of the session, so a client that has it knows its memory free. */
static void *run_worker(void *argument) {
    rp_worker *worker = argument;
    rp_status status = serve_session(worker);
    if (status) {
        rp_log_line(RP_LOG_INFO, "ending a session: %s", rp_status_message(status));
    }
    rp_packet *farewell = status ? rp_packet_of_status(RP_REPLY_FATAL, status)
                                 : rp_packet_encode(&(rp_message){.type = RP_REPLY_DONE});
    pthread_mutex_lock(&worker->lock);
    if (farewell) {
        farewell->last = true;
        rp_packet_queue_push(&worker->replies, farewell);
    }
    worker->full = false;
    worker->finished = true;
    pthread_mutex_unlock(&worker->lock);
    rp_host_ring(worker->host);
    return NULL;
}

rp_status rp_worker_start(const rp_host *host, rp_engine *engine, rp_worker **out_worker) {
    rp_worker *worker = malloc(sizeof *worker);
    if (!worker) {
        return rp_out_of_memory();
    }
    *worker = (rp_worker){.host = host,
                          .engine = engine,
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER};
    int error = pthread_create(&worker->thread, NULL, run_worker, worker);
    if (error) {
        free(worker);
        return rp_fail(RP_LIMIT_EXCEEDED, "the server cannot start a thread: %s", strerror(error));
    }
    *out_worker = worker;
    return RP_OK;
}

rp_worker_state rp_worker_get_state(rp_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    rp_worker_state state = {.busy = !worker->finished && (!worker->idle || worker->requests.first),
                             .full = worker->full,
                             .has_replies = worker->replies.first != NULL,
                             .finished = worker->finished};
    pthread_mutex_unlock(&worker->lock);
    return state;
}

bool rp_worker_give_request(rp_worker *worker, rp_packet *request) {
    request->arrival_ns = rp_now_ns();
    pthread_mutex_lock(&worker->lock);
    bool asleep = worker->idle && !worker->requests.first;
    if (worker->finished) {
        rp_packet_free(request);
    } else {
        rp_packet_queue_push(&worker->requests, request);
        worker->full |= worker->requests.bytes >= worker->host->limits.queue_bytes;
    }
    bool full = worker->full;
    pthread_mutex_unlock(&worker->lock);
    if (asleep) {
        pthread_cond_signal(&worker->changed);
    }
    return full;
}

rp_packet *rp_worker_take_reply(rp_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    bool was_full = worker->replies.bytes >= worker->host->limits.queue_bytes;
    rp_packet *reply = rp_packet_queue_pop(&worker->replies);
    pthread_mutex_unlock(&worker->lock);
    if (was_full) {
        pthread_cond_signal(&worker->changed);
    }
    return reply;
}

void rp_worker_abandon(rp_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->abandoned = true;
    if (worker->client) {
        rp_engine_abandon(worker->client);
    }
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void rp_worker_join(rp_worker *worker) {
    pthread_join(worker->thread, NULL);
    rp_packet_queue_clear(&worker->requests);
    rp_packet_queue_clear(&worker->replies);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
