/* Where a rank's threads meet: its letters, the reason why it is broken, and all waiting. Letters
 * are host bytes, and those from one rank to another arrive in order. Any thread may call these
 * functions. */
#ifndef RP_ENGINE_COLLECTIVE_MAILBOX_H
#define RP_ENGINE_COLLECTIVE_MAILBOX_H

#include "base/status.h"
#include "reprise/ranks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>

#define RP_MAX_LETTER_BYTES (UINT64_C(1) << 30)
#define RP_MAX_MAIL_BYTES (UINT64_C(4) << 30)

/* The room for letters, which the mailboxes of a session share. */
typedef struct rp_mail_room {
    _Atomic uint64_t *used;
    uint64_t limit;
} rp_mail_room;

typedef enum rp_letter_kind {
    RP_LETTER_MESSAGE, /* of a send: `code` is its dtype, and `turn` its step's or 0 */
    RP_LETTER_CALL,    /* `code` is the handler's number, and `tag` tells calls apart */
    RP_LETTER_REPLY,   /* `code` is an rp_code, and the body of an error is its text */
    RP_LETTER_REGRETS, /* the step `turn` has failed, so its messages may never come */
} rp_letter_kind;

typedef struct rp_letter_head {
    uint32_t kind;
    uint32_t code;
    uint64_t turn;
    int64_t tag;
} rp_letter_head;

/* From malloc. Its head and body travel as they lie. */
typedef struct rp_letter {
    TAILQ_ENTRY(rp_letter) link;
    int peer;
    size_t size; /* of the body */
    rp_letter_head head;
    char body[];
} rp_letter;

RP_MUST_USE rp_status rp_letter_create(int peer, rp_letter_head head, size_t size,
                                       rp_letter **out_letter);
/* One for so many bytes from a peer to be written into, starting at its head. */
RP_MUST_USE rp_status rp_letter_create_incoming(int peer, size_t wire_size, rp_letter **out_letter);

static inline size_t rp_letter_wire_size(const rp_letter *letter) {
    return sizeof letter->head + letter->size;
}

/* Takes the first letter from its peer with its kind, turn and tag that no earlier one takes. */
typedef struct rp_receipt {
    TAILQ_ENTRY(rp_receipt) link;
    int peer;
    rp_letter_head wanted;
    rp_letter *letter;
} rp_receipt;

typedef TAILQ_HEAD(rp_letters, rp_letter) rp_letters;

typedef struct rp_mailbox {
    rp_seat seat;
    pthread_mutex_t lock;
    pthread_cond_t news;     /* for those who wait */
    pthread_cond_t doorbell; /* for the rank's own thread */
    pthread_cond_t called;   /* for the one that runs handlers */
    bool rung;
    int waiters;

    rp_letters outbox;
    rp_letters unexpected;
    rp_letters calls;
    rp_mail_room room;
    TAILQ_HEAD(, rp_receipt) receipts;

    uint64_t failed_turn;
    bool departed[RP_MAX_RANKS];
    rp_status broken;
    int64_t broken_ns;
} rp_mailbox;

void rp_mailbox_initialize(rp_mailbox *mailbox, rp_seat seat, rp_mail_room room);
void rp_mailbox_release(rp_mailbox *mailbox);

/* Consumes `cause`. From now on everything fails with the first such. */
void rp_mailbox_break(rp_mailbox *mailbox, rp_status cause);
/* A copy of that, or RP_OK. */
RP_MUST_USE rp_status rp_mailbox_status(rp_mailbox *mailbox);

/* Consumes the letter, and does not wait for it to leave. */
RP_MUST_USE rp_status rp_mailbox_post(rp_mailbox *mailbox, rp_letter *letter);

/* Every receipt that is expected is collected, or else withdrawn. */
void rp_mailbox_expect(rp_mailbox *mailbox, rp_receipt *receipt);
void rp_mailbox_withdraw(rp_mailbox *mailbox, rp_receipt *receipt);
/* Whether collecting it would not wait. */
bool rp_mailbox_is_settled(rp_mailbox *mailbox, const rp_receipt *receipt);
/* Gives the letter for the caller to free, or NULL if its step has failed. `abandoned` is as below.
 */
RP_MUST_USE rp_status rp_mailbox_collect(rp_mailbox *mailbox, rp_receipt *receipt,
                                         const atomic_bool *abandoned, rp_letter **out_letter);

/* Settles the receipts of that step, and drops what is left of the messages of those up to it. */
void rp_mailbox_fail_turn(rp_mailbox *mailbox, uint64_t turn);

/* Waits for the next call. NULL once the mailbox is broken. */
rp_letter *rp_mailbox_next_call(rp_mailbox *mailbox);

/* Under the lock: waits until `holds` does, or the deadline has come. If `abandoned` gets set
 * meanwhile, that breaks the mailbox. */
void rp_mailbox_await(rp_mailbox *mailbox, bool (*holds)(const rp_mailbox *, const void *),
                      const void *subject, int64_t deadline_ns, const atomic_bool *abandoned);
/* Under the lock: ends the pause of the rank's own thread. */
void rp_mailbox_ring_locked(rp_mailbox *mailbox);

/* For transports. */

void rp_mailbox_ring(rp_mailbox *mailbox);
/* The next letter to leave, or NULL. */
rp_letter *rp_mailbox_take(rp_mailbox *mailbox);
/* Consumes a letter whose `peer` is its sender. */
void rp_mailbox_deliver(rp_mailbox *mailbox, rp_letter *letter);
/* After that rank's last letter. */
void rp_mailbox_note_departure(rp_mailbox *mailbox, int rank);

RP_MUST_USE rp_status rp_rank_has_left(int rank);
/* `rank` is -1 if it is not known which one was silent. */
RP_MUST_USE rp_status rp_rank_is_silent(const rp_mailbox *mailbox, int rank);

/* One wait of the rank's own thread, which polls. */
typedef struct rp_patience {
    rp_mailbox *mailbox;
    int64_t deadline_ns;
    int64_t grace_ns;    /* for which it goes on once the mailbox is broken */
    bool needs_no_polls; /* the doorbell tells of all that it waits for */
    int64_t polled_ns;
    int64_t busy_ns;
} rp_patience;

/* With the seat's timeout. */
rp_patience rp_patience_begin(rp_mailbox *mailbox);
/* Between two polls. It fails once the deadline has come, or the mailbox is broken. `awaited` is as
 * for rp_rank_is_silent. */
RP_MUST_USE rp_status rp_patience_pause(rp_patience *patience, int awaited);

#endif
