#include "server/worker.h"

#include "base/clock.h"
#include "base/thread.h"
#include "engine/hosting.h"
#include "engine/session.h"
#include "server/dispatch.h"

#include <errno.h>
#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define LINGER_NS 50000

struct rp_worker {
    rp_tenant tenant; /* only the worker's thread writes its client, and under the lock */
    pthread_t thread;
    uint64_t request_bytes;
    bool has_lent; /* the latest reply borrows from a tensor */

    pthread_mutex_t lock; /* guards all that follows, and is never held during work */
    pthread_cond_t changed;
    rp_packet_queue requests;
    rp_outbox replies;
    bool idle;
    bool full; /* from the limit until half of it, so that receiving does not stop and go */
    bool finished;
};

static const rp_server_limits *limits_of(const rp_worker *worker) {
    return &worker->tenant.host->limits;
}

/* Under the lock. In a loop of short steps the next request is near, and waking a thread that has
 * gone to sleep would take longer than the step. */
static void linger(rp_worker *worker) {
    for (int64_t end = rp_now_ns() + LINGER_NS; !worker->requests.first && rp_now_ns() < end;) {
        pthread_mutex_unlock(&worker->lock);
        sched_yield();
        pthread_mutex_lock(&worker->lock);
    }
}

/* Gives NULL once the session is abandoned. A server that is stopping waits for idle sessions. */
static rp_packet *next_request(rp_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->idle = true;
    if (!worker->requests.first) {
        linger(worker);
    }
    while (!worker->requests.first && !worker->tenant.abandoned) {
        if (worker->tenant.host->stopping) {
            rp_host_ring(worker->tenant.host);
        }
        pthread_cond_wait(&worker->changed, &worker->lock);
    }
    worker->idle = false;
    rp_packet *request = worker->tenant.abandoned ? NULL : rp_packet_queue_pop(&worker->requests);
    bool has_room = worker->full && worker->requests.bytes <= limits_of(worker)->queue_bytes / 2;
    worker->full &= !has_room;
    pthread_mutex_unlock(&worker->lock);
    if (has_room) {
        rp_host_ring(worker->tenant.host);
    }
    return request;
}

/* Under the lock. Each reply that leaves the queue starts the deadline anew. */
static rp_status await_room_for_reply(rp_worker *worker) {
    const rp_server_limits *limits = limits_of(worker);
    const rp_packet_queue *queue = &worker->replies.waiting;
    while (queue->bytes >= limits->queue_bytes && !worker->tenant.abandoned) {
        size_t queued = queue->bytes;
        struct timespec deadline = rp_timespec_of(rp_after_ms(limits->unread_ms));
        while (queue->bytes == queued && !worker->tenant.abandoned) {
            if (pthread_cond_clockwait(&worker->changed, &worker->lock, CLOCK_MONOTONIC,
                                       &deadline) == ETIMEDOUT) {
                return rp_fail(RP_TIMED_OUT,
                               "the client has left its replies unread for longer than the limit "
                               "unread_ms, %" PRIu64 " ms",
                               limits->unread_ms);
            }
        }
    }
    return RP_OK;
}

/* Consumes `reply`. */
static rp_status post_reply(rp_worker *worker, rp_packet *reply) {
    worker->has_lent = reply->borrowed;
    pthread_mutex_lock(&worker->lock);
    rp_status status = await_room_for_reply(worker);
    bool is_news = rp_outbox_is_empty(&worker->replies);
    if (!status) {
        rp_outbox_add(&worker->replies, reply);
    }
    pthread_mutex_unlock(&worker->lock);
    if (status) {
        rp_packet_free(reply);
    } else if (is_news) {
        rp_host_ring(worker->tenant.host);
    }
    return status;
}

/* Comes before anything that could change a tensor. A client that has waited for its reply has
 * acknowledged it by now, and then nothing is copied. */
static void end_loan(rp_worker *worker) {
    if (!worker->has_lent) {
        return;
    }
    worker->has_lent = false;
    pthread_mutex_lock(&worker->lock);
    const rp_packet *borrower = worker->replies.borrower;
    rp_bytes lent = borrower ? (rp_bytes){borrower->tail, borrower->tail_size} : (rp_bytes){0};
    pthread_mutex_unlock(&worker->lock);
    void *copy = lent.size && !worker->tenant.abandoned ? malloc(lent.size) : NULL;
    if (copy) {
        memcpy(copy, lent.data, lent.size);
    }
    pthread_mutex_lock(&worker->lock);
    rp_outbox_end_loan(&worker->replies, copy);
    pthread_mutex_unlock(&worker->lock);
}

static rp_status serve_request(rp_worker *worker, rp_packet *packet, rp_writer *lists,
                               bool *out_closing) {
    worker->request_bytes += rp_packet_size(packet);
    rp_message request;
    RP_TRY(rp_packet_decode(packet, lists, &request));
    *out_closing = request.type == RP_REQUEST_CLOSE;
    if (*out_closing) {
        return RP_OK;
    }
    rp_session_note_arrival(worker->tenant.client, packet->arrival_ns);
    rp_packet *reply = NULL;
    RP_TRY(rp_dispatch(&worker->tenant, &request, packet, &reply));
    return reply ? post_reply(worker, reply) : RP_OK;
}

static void set_client(rp_worker *worker, rp_client *client) {
    pthread_mutex_lock(&worker->lock);
    worker->tenant.client = client;
    pthread_mutex_unlock(&worker->lock);
}

static rp_status serve_session(rp_worker *worker) {
    rp_host *host = worker->tenant.host;
    rp_client *client = NULL;
    RP_TRY(rp_engine_connect(host->devices[worker->tenant.guest.device].engine, &client));
    rp_engine_limit(client, &host->limits);
    set_client(worker, client);
    rp_status status = RP_OK;
    rp_writer lists = {0};
    for (bool closing = false; !status && !closing;) {
        rp_packet *request = next_request(worker);
        end_loan(worker);
        if (!request) {
            break;
        }
        status = serve_request(worker, request, &lists, &closing);
        rp_packet_free(request);
    }
    rp_writer_release(&lists);
    set_client(worker, NULL);
    client->api->close(client);
    rp_offers_withdraw(&host->offers, worker->tenant.guest.session);
    return status;
}

static rp_status serve_and_report(rp_worker *worker) {
    rp_telemetry *telemetry = &worker->tenant.host->telemetry;
    const rp_guest *guest = &worker->tenant.guest;
    int64_t start_ns = rp_now_ns();
    rp_status status = serve_session(worker);
    if (status) {
        rp_telemetry_report_error(telemetry, guest, status);
    }
    rp_telemetry_report(telemetry, guest,
                        (rp_server_event){.kind = RP_SERVER_SESSION_CLOSED,
                                          .bytes = worker->request_bytes,
                                          .duration_ns = rp_now_ns() - start_ns});
    return status;
}

/* The last reply follows the end of the session, so a client that has it knows its memory free. */
static void *run_worker(void *argument) {
    rp_worker *worker = argument;
    pthread_mutex_lock(&worker->lock); /* until the opening has been reported */
    pthread_mutex_unlock(&worker->lock);
    rp_status status = serve_and_report(worker);
    rp_packet *farewell = status ? rp_packet_of_status(RP_REPLY_FATAL, status)
                                 : rp_packet_encode(&(rp_message){.type = RP_REPLY_DONE});
    pthread_mutex_lock(&worker->lock);
    if (farewell) {
        farewell->last = true;
        rp_outbox_add(&worker->replies, farewell);
    }
    worker->full = false;
    worker->finished = true;
    pthread_mutex_unlock(&worker->lock);
    rp_host_ring(worker->tenant.host);
    return NULL;
}

rp_status rp_worker_start(rp_host *host, const rp_guest *guest, bool resumable,
                          rp_worker **out_worker) {
    rp_worker *worker = malloc(sizeof *worker);
    if (!worker) {
        return rp_out_of_memory();
    }
    *worker = (rp_worker){.tenant = {.host = host, .guest = *guest},
                          .lock = PTHREAD_MUTEX_INITIALIZER,
                          .changed = PTHREAD_COND_INITIALIZER,
                          .replies.keeps = resumable};
    pthread_mutex_lock(&worker->lock);
    int error = rp_thread_start(&worker->thread, run_worker, worker);
    if (!error) {
        rp_telemetry_report(&host->telemetry, guest,
                            (rp_server_event){.kind = RP_SERVER_SESSION_OPENED});
    }
    pthread_mutex_unlock(&worker->lock);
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
                             .has_replies = !rp_outbox_is_empty(&worker->replies),
                             .mid_reply = worker->replies.offset > 0,
                             .finished = worker->finished};
    pthread_mutex_unlock(&worker->lock);
    return state;
}

bool rp_worker_give_request(rp_worker *worker, rp_packet *request) {
    pthread_mutex_lock(&worker->lock);
    bool asleep = worker->idle && !worker->requests.first;
    if (worker->finished) {
        rp_packet_free(request);
    } else {
        rp_packet_queue_push(&worker->requests, request);
        worker->full |= worker->requests.bytes >= limits_of(worker)->queue_bytes;
    }
    bool full = worker->full;
    pthread_mutex_unlock(&worker->lock);
    if (asleep) {
        pthread_cond_signal(&worker->changed);
    }
    return full;
}

rp_fragment rp_worker_take_reply(rp_worker *worker, uint8_t *buffer, size_t capacity) {
    pthread_mutex_lock(&worker->lock);
    bool was_full = worker->replies.waiting.bytes >= limits_of(worker)->queue_bytes;
    rp_fragment fragment = rp_outbox_take(&worker->replies, buffer, capacity);
    pthread_mutex_unlock(&worker->lock);
    if (was_full && fragment.starts_message) {
        pthread_cond_signal(&worker->changed);
    }
    return fragment;
}

rp_status rp_worker_acknowledge(rp_worker *worker, uint64_t received) {
    pthread_mutex_lock(&worker->lock);
    rp_status status = rp_outbox_acknowledge(&worker->replies, received);
    pthread_mutex_unlock(&worker->lock);
    return status;
}

rp_status rp_worker_rewind(rp_worker *worker, uint64_t received) {
    pthread_mutex_lock(&worker->lock);
    rp_status status = rp_outbox_rewind(&worker->replies, received);
    pthread_mutex_unlock(&worker->lock);
    return status;
}

void rp_worker_abandon(rp_worker *worker) {
    pthread_mutex_lock(&worker->lock);
    worker->tenant.abandoned = true;
    rp_engine_abandon(worker->tenant.client);
    pthread_mutex_unlock(&worker->lock);
    pthread_cond_signal(&worker->changed);
}

void rp_worker_join(rp_worker *worker) {
    pthread_join(worker->thread, NULL);
    rp_packet_queue_clear(&worker->requests);
    rp_outbox_release(&worker->replies);
    pthread_cond_destroy(&worker->changed);
    pthread_mutex_destroy(&worker->lock);
    free(worker);
}
