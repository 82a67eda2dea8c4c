#include "engine/collective/mailbox.h"

#include "base/arithmetic.h"
#include "base/clock.h"

#include <inttypes.h>
#include <sched.h>
#include <stdlib.h>

enum {
    GLANCE_NS = 50000000, /* between two looks at whether a session is abandoned */
    SHORTEST_NAP_NS = 100000,
    LONGEST_NAP_NS = 4000000,
    SPIN_NS = 5000000,
    BUSY_POLL_NS = 100000, /* a poll that takes longer has moved data, and more may be waiting */
};

rp_status rp_letter_create(int peer, rp_letter_head head, size_t size, rp_letter **out_letter) {
    if (size > RP_MAX_LETTER_BYTES) {
        return rp_fail(RP_LIMIT_EXCEEDED, "%zu bytes are too many: a message has at most %" PRIu64,
                       size, RP_MAX_LETTER_BYTES);
    }
    rp_letter *letter = malloc(sizeof *letter + size);
    if (!letter) {
        return rp_out_of_memory();
    }
    *letter = (rp_letter){.peer = peer, .size = size, .head = head};
    *out_letter = letter;
    return RP_OK;
}

rp_status rp_letter_create_incoming(int peer, size_t wire_size, rp_letter **out_letter) {
    return wire_size < sizeof(rp_letter_head)
               ? rp_fail(RP_PROTOCOL_ERROR, "rank %d sent a letter of %zu bytes", peer, wire_size)
               : rp_letter_create(peer, (rp_letter_head){0}, wire_size - sizeof(rp_letter_head),
                                  out_letter);
}

rp_status rp_rank_has_left(int rank) {
    return rp_fail(RP_UNAVAILABLE, "rank %d has left the communicator", rank);
}

rp_status rp_rank_is_silent(const rp_mailbox *mailbox, int rank) {
    int ms = mailbox->seat.timeout_ms;
    return rank < 0 ? rp_fail(RP_TIMED_OUT, "another rank did not answer within %d ms", ms)
                    : rp_fail(RP_TIMED_OUT, "rank %d did not answer within %d ms", rank, ms);
}

void rp_mailbox_initialize(rp_mailbox *m, rp_seat seat, rp_mail_room room) {
    *m = (rp_mailbox){.seat = seat,
                      .room = room,
                      .lock = PTHREAD_MUTEX_INITIALIZER,
                      .news = PTHREAD_COND_INITIALIZER,
                      .doorbell = PTHREAD_COND_INITIALIZER,
                      .called = PTHREAD_COND_INITIALIZER};
    TAILQ_INIT(&m->outbox);
    TAILQ_INIT(&m->unexpected);
    TAILQ_INIT(&m->calls);
    TAILQ_INIT(&m->receipts);
}

static uint64_t weight_of(const rp_letter *letter) {
    return sizeof *letter + letter->size;
}

/* These two accept NULL. */
static rp_letter *discharge(rp_mailbox *m, rp_letter *letter) {
    *m->room.used -= letter ? weight_of(letter) : 0;
    return letter;
}

static rp_letter *take_out(rp_mailbox *m, rp_letters *list, rp_letter *letter) {
    if (letter) {
        TAILQ_REMOVE(list, letter, link);
    }
    return discharge(m, letter);
}

void rp_mailbox_release(rp_mailbox *m) {
    rp_letters *lists[] = {&m->outbox, &m->unexpected, &m->calls};
    for (size_t i = 0; i < RP_COUNT_OF(lists); i++) {
        for (rp_letter *letter = TAILQ_FIRST(lists[i]), *next = NULL; letter; letter = next) {
            next = TAILQ_NEXT(letter, link);
            free(discharge(m, letter));
        }
    }
    rp_status_free(m->broken);
}

void rp_mailbox_ring_locked(rp_mailbox *m) {
    m->rung = true;
    pthread_cond_signal(&m->doorbell);
}

void rp_mailbox_ring(rp_mailbox *m) {
    pthread_mutex_lock(&m->lock);
    rp_mailbox_ring_locked(m);
    pthread_mutex_unlock(&m->lock);
}

static void break_locked(rp_mailbox *m, rp_status cause) {
    if (m->broken) {
        rp_status_free(cause);
        return;
    }
    m->broken = cause;
    m->broken_ns = rp_now_ns();
    rp_mailbox_ring_locked(m);
    pthread_cond_broadcast(&m->news);
    pthread_cond_broadcast(&m->called);
}

void rp_mailbox_break(rp_mailbox *m, rp_status cause) {
    pthread_mutex_lock(&m->lock);
    break_locked(m, cause);
    pthread_mutex_unlock(&m->lock);
}

rp_status rp_mailbox_status(rp_mailbox *m) {
    pthread_mutex_lock(&m->lock);
    rp_status status = rp_status_copy(m->broken);
    pthread_mutex_unlock(&m->lock);
    return status;
}

/* Letters */

/* NULL, with the letter freed, if there is no room for it. */
static rp_letter *admit(rp_mailbox *m, rp_letter *letter) {
    if (atomic_fetch_add(m->room.used, weight_of(letter)) + weight_of(letter) <= m->room.limit) {
        return letter;
    }
    break_locked(m, rp_fail(RP_LIMIT_EXCEEDED,
                            "more than %" PRIu64 " bytes of messages wait at rank %d",
                            m->room.limit, m->seat.rank));
    free(discharge(m, letter));
    return NULL;
}

static void put_in(rp_mailbox *m, rp_letters *list, rp_letter *letter) {
    if (admit(m, letter)) {
        TAILQ_INSERT_TAIL(list, letter, link);
    }
}

static bool fits(const rp_receipt *receipt, const rp_letter *letter) {
    return !receipt->letter && receipt->peer == letter->peer &&
           receipt->wanted.kind == letter->head.kind && receipt->wanted.turn == letter->head.turn &&
           receipt->wanted.tag == letter->head.tag;
}

static bool is_of_failed_turn(const rp_mailbox *m, const rp_letter_head *head) {
    return head->turn != 0 && head->turn <= m->failed_turn;
}

static void fail_turn_locked(rp_mailbox *m, uint64_t turn) {
    m->failed_turn = turn > m->failed_turn ? turn : m->failed_turn;
    for (rp_letter *letter = TAILQ_FIRST(&m->unexpected), *next = NULL; letter; letter = next) {
        next = TAILQ_NEXT(letter, link);
        if (is_of_failed_turn(m, &letter->head)) {
            free(take_out(m, &m->unexpected, letter));
        }
    }
    pthread_cond_broadcast(&m->news);
}

void rp_mailbox_fail_turn(rp_mailbox *m, uint64_t turn) {
    pthread_mutex_lock(&m->lock);
    fail_turn_locked(m, turn);
    pthread_mutex_unlock(&m->lock);
}

static void deliver_locked(rp_mailbox *m, rp_letter *letter) {
    rp_receipt *receipt = TAILQ_FIRST(&m->receipts);
    while (receipt && !fits(receipt, letter)) {
        receipt = TAILQ_NEXT(receipt, link);
    }
    if (receipt) {
        receipt->letter = admit(m, letter);
        pthread_cond_broadcast(&m->news);
    } else if (letter->head.kind == RP_LETTER_CALL) {
        put_in(m, &m->calls, letter);
        pthread_cond_signal(&m->called);
    } else if (letter->head.kind == RP_LETTER_MESSAGE && !is_of_failed_turn(m, &letter->head)) {
        put_in(m, &m->unexpected, letter);
    } else {
        if (letter->head.kind == RP_LETTER_REGRETS) {
            fail_turn_locked(m, letter->head.turn);
        }
        free(letter);
    }
}

void rp_mailbox_deliver(rp_mailbox *m, rp_letter *letter) {
    pthread_mutex_lock(&m->lock);
    deliver_locked(m, letter);
    pthread_mutex_unlock(&m->lock);
}

rp_status rp_mailbox_post(rp_mailbox *m, rp_letter *letter) {
    pthread_mutex_lock(&m->lock);
    rp_status status = RP_OK;
    if (m->broken || m->departed[letter->peer]) {
        status = m->broken ? RP_OK : rp_rank_has_left(letter->peer);
        free(letter);
    } else if (letter->peer == m->seat.rank) {
        deliver_locked(m, letter);
    } else {
        put_in(m, &m->outbox, letter);
        rp_mailbox_ring_locked(m);
    }
    status = status ? status : rp_status_copy(m->broken);
    pthread_mutex_unlock(&m->lock);
    return status;
}

rp_letter *rp_mailbox_take(rp_mailbox *m) {
    pthread_mutex_lock(&m->lock);
    rp_letter *letter = take_out(m, &m->outbox, TAILQ_FIRST(&m->outbox));
    pthread_mutex_unlock(&m->lock);
    return letter;
}

void rp_mailbox_note_departure(rp_mailbox *m, int rank) {
    pthread_mutex_lock(&m->lock);
    m->departed[rank] = true;
    rp_mailbox_ring_locked(m);
    pthread_cond_broadcast(&m->news);
    pthread_mutex_unlock(&m->lock);
}

rp_letter *rp_mailbox_next_call(rp_mailbox *m) {
    pthread_mutex_lock(&m->lock);
    while (!m->broken && TAILQ_EMPTY(&m->calls)) {
        pthread_cond_wait(&m->called, &m->lock);
    }
    rp_letter *letter = m->broken ? NULL : take_out(m, &m->calls, TAILQ_FIRST(&m->calls));
    pthread_mutex_unlock(&m->lock);
    return letter;
}

/* Waiting */

static void wait_until(rp_mailbox *m, pthread_cond_t *condition, int64_t ns) {
    const struct timespec until = {ns / 1000000000, ns % 1000000000};
    pthread_cond_clockwait(condition, &m->lock, CLOCK_MONOTONIC, &until);
}

void rp_mailbox_await(rp_mailbox *m, bool (*holds)(const rp_mailbox *, const void *),
                      const void *subject, int64_t deadline_ns, const atomic_bool *abandoned) {
    m->waiters++;
    if (!holds(m, subject)) {
        rp_mailbox_ring_locked(m);
    }
    for (int64_t now = 0; !holds(m, subject) && (now = rp_now_ns()) < deadline_ns;) {
        if (*abandoned) {
            break_locked(m, rp_fail(RP_UNAVAILABLE, "the session was abandoned"));
        }
        wait_until(m, &m->news, rp_min_i64(deadline_ns, now + GLANCE_NS));
    }
    m->waiters--;
}

void rp_mailbox_expect(rp_mailbox *m, rp_receipt *receipt) {
    pthread_mutex_lock(&m->lock);
    receipt->letter = NULL;
    rp_letter *letter = TAILQ_FIRST(&m->unexpected);
    while (letter && !fits(receipt, letter)) {
        letter = TAILQ_NEXT(letter, link);
    }
    if (letter) {
        TAILQ_REMOVE(&m->unexpected, letter, link);
    }
    receipt->letter = letter;
    TAILQ_INSERT_TAIL(&m->receipts, receipt, link);
    pthread_mutex_unlock(&m->lock);
}

void rp_mailbox_withdraw(rp_mailbox *m, rp_receipt *receipt) {
    pthread_mutex_lock(&m->lock);
    TAILQ_REMOVE(&m->receipts, receipt, link);
    pthread_mutex_unlock(&m->lock);
    free(discharge(m, receipt->letter));
}

static bool is_settled(const rp_mailbox *m, const void *subject) {
    const rp_receipt *receipt = subject;
    return receipt->letter || m->broken || m->departed[receipt->peer] ||
           is_of_failed_turn(m, &receipt->wanted);
}

bool rp_mailbox_is_settled(rp_mailbox *m, const rp_receipt *receipt) {
    pthread_mutex_lock(&m->lock);
    bool settled = is_settled(m, receipt);
    rp_mailbox_ring_locked(m);
    pthread_mutex_unlock(&m->lock);
    return settled;
}

static int64_t deadline_from_now(const rp_mailbox *m) {
    return rp_now_ns() + m->seat.timeout_ms * INT64_C(1000000);
}

rp_status rp_mailbox_collect(rp_mailbox *m, rp_receipt *receipt, const atomic_bool *abandoned,
                             rp_letter **out_letter) {
    pthread_mutex_lock(&m->lock);
    rp_mailbox_await(m, is_settled, receipt, deadline_from_now(m), abandoned);
    TAILQ_REMOVE(&m->receipts, receipt, link);
    *out_letter = discharge(m, receipt->letter);
    rp_status status = RP_OK;
    if (!receipt->letter && !is_of_failed_turn(m, &receipt->wanted)) {
        status = m->broken                    ? rp_status_copy(m->broken)
                 : m->departed[receipt->peer] ? rp_rank_has_left(receipt->peer)
                                              : rp_rank_is_silent(m, receipt->peer);
    }
    /* A message that came late would be taken for the next one. */
    if (rp_status_code(status) == RP_TIMED_OUT && receipt->wanted.kind == RP_LETTER_MESSAGE) {
        break_locked(m, rp_status_copy(status));
    }
    pthread_mutex_unlock(&m->lock);
    return status;
}

rp_patience rp_patience_begin(rp_mailbox *m) {
    int64_t now = rp_now_ns();
    return (rp_patience){m, deadline_from_now(m), .polled_ns = now, .busy_ns = now};
}

/* While nobody waits, the cores belong to the step that goes on beside this thread. So it naps
 * between any two polls, and the longer the less has been happening. */
rp_status rp_patience_pause(rp_patience *p, int awaited) {
    rp_mailbox *m = p->mailbox;
    int64_t now = rp_now_ns();
    pthread_mutex_lock(&m->lock);
    p->busy_ns = m->rung || now - p->polled_ns > BUSY_POLL_NS ? now : p->busy_ns;
    int64_t quiet_ns = now - p->busy_ns;
    bool spins = !p->needs_no_polls && m->waiters > 0 && quiet_ns < SPIN_NS;
    rp_status status = m->broken && now - m->broken_ns >= p->grace_ns ? rp_status_copy(m->broken)
                       : now > p->deadline_ns ? rp_rank_is_silent(m, awaited)
                                              : RP_OK;
    if (!status && !spins && !m->rung) {
        int64_t nap_ns = rp_clamp_i64(m->waiters > 0 ? quiet_ns / 64 : 2 * quiet_ns,
                                      SHORTEST_NAP_NS, LONGEST_NAP_NS);
        wait_until(m, &m->doorbell, now + (p->needs_no_polls ? 1000000000 : nap_ns));
        p->busy_ns = m->rung ? rp_now_ns() : p->busy_ns;
    }
    m->rung = false;
    pthread_mutex_unlock(&m->lock);
    if (spins) {
        sched_yield();
    }
    p->polled_ns = rp_now_ns();
    return status;
}
