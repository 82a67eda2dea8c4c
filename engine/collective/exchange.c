#include "engine/collective/exchange.h"

#include "base/text.h"
#include "graph/collective.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct note {
    uint8_t has_failed;
    uint8_t role;
    uint8_t kind;
    uint8_t reduction;
    uint32_t dtype;
    int32_t root;
    uint32_t fingerprint;
    int64_t count;
    int64_t balance;
    int32_t colour;
    int32_t key;
} note;

typedef struct reason {
    uint32_t code; /* 0 if the rank has none of its own */
    char text[508];
} reason;

_Static_assert(sizeof(note) <= sizeof(reason) && sizeof(rp_invitation) <= sizeof(reason),
               "all are gathered in one place");

rp_turn rp_turn_begin(rp_rank *rank) {
    return (rp_turn){.number = ++rank->turns};
}

rp_status rp_turn_end(rp_turn *turn, rp_status broken) {
    rp_status outcome = turn->outcome;
    turn->outcome = RP_OK;
    return rp_status_first(broken, outcome);
}

rp_status rp_rank_check_count(const rp_rank *rank, int64_t count) {
    int64_t most = rank->fabric->api->most_elements;
    return count <= most ? RP_OK
                         : rp_fail(RP_LIMIT_EXCEEDED,
                                   "a piece has %" PRId64
                                   " elements, and this transport takes at most %" PRId64,
                                   count, most);
}

/* Afterwards the rank's `notes` have a record of each rank. */
static rp_status gather(rp_rank *rank, const void *own, size_t size) {
    rp_seat seat = rank->fabric->seat;
    rank->notes = rank->notes ? rank->notes : calloc((size_t)seat.size, sizeof(reason));
    if (!rank->notes) {
        return rp_out_of_memory();
    }
    const rp_transfer transfer = {
        .kind = RP_ALL_GATHER,
        .dtype = RP_U8,
        .count = (int64_t)size,
        .sent = memcpy((char *)rank->notes + size * (size_t)seat.rank, own, size),
        .received = rank->notes,
        .may_be_late = true};
    return rp_fabric_run(rank->fabric, &transfer);
}

/* Comparing notes */

typedef struct field {
    const char *name;
    char text[64];
} field;

enum {
    FIELDS = 5
};

static field field_of(const note *n, int index) {
    static const char *const names[FIELDS] = {"op", "dtype", "count", "root", "order"};
    field f = {names[index], ""};
    if (index == 0 && n->role >= RP_EXCHANGE_ENDS_STEP) {
        snprintf(f.text, sizeof f.text, "%s",
                 n->role == RP_EXCHANGE_SPLITS ? "a split" : "the end of its step");
    } else if (index == 0) {
        snprintf(f.text, sizeof f.text, "%s %s", rp_collective_name_of(n->kind, n->reduction).text,
                 n->role == RP_EXCHANGE_DIRECT ? "as a call" : "in a graph");
    } else if (index == 1) {
        snprintf(f.text, sizeof f.text, "%s", rp_dtype_name(n->dtype));
    } else if (index < 4) {
        snprintf(f.text, sizeof f.text, "%" PRId64, index == 2 ? n->count : n->root);
    } else {
        snprintf(f.text, sizeof f.text, "the bucket %08" PRIx32, n->fingerprint);
    }
    return f;
}

static rp_status describe_mismatch(const note *notes, int rank) {
    int index = 0;
    while (index + 1 < FIELDS &&
           strcmp(field_of(&notes[rank], index).text, field_of(notes, index).text) == 0) {
        index++;
    }
    return rp_fail(RP_INVALID_ARGUMENT,
                   "ranks disagree on the %s: rank %d has %s, and rank 0 has %s",
                   field_of(notes, index).name, rank, field_of(&notes[rank], index).text,
                   field_of(notes, index).text);
}

static void judge(const note *notes, int size, rp_turn *turn) {
    uint64_t balance = 0;
    for (int rank = 0; rank < size; rank++) {
        turn->needs_reason |= notes[rank].has_failed;
        balance += (uint64_t)notes[rank].balance;
    }
    for (int rank = 1; rank < size && !turn->needs_reason && !turn->outcome; rank++) {
        if (memcmp(&notes[rank], notes, offsetof(note, balance)) != 0) {
            turn->outcome = describe_mismatch(notes, rank);
        }
    }
    if (balance != 0 && !turn->needs_reason && !turn->outcome) {
        turn->outcome = rp_fail(RP_INVALID_ARGUMENT,
                                "no rank receives %" PRIu64 " of the step's messages", balance);
    }
    turn->has_ended = turn->needs_reason || turn->outcome;
}

static rp_status compare_notes(rp_rank *rank, const rp_rank_exchange *e) {
    rp_fabric *fabric = rank->fabric;
    const rp_transfer *t = &e->transfer;
    char spoiled = 0;
    RP_TRY(e->mark ? fabric->api->await_mark(fabric, e->mark) : RP_OK);
    if (e->spoiled && t->on_device) {
        RP_TRY(fabric->api->read(fabric, &spoiled, e->spoiled, 1));
    } else if (e->spoiled) {
        spoiled = *e->spoiled;
    }
    const note own = {spoiled || e->failure, e->role,  t->kind,    t->reduction, t->dtype, t->root,
                      e->fingerprint,        t->count, e->balance, e->colour,    e->key};
    RP_TRY(gather(rank, &own, sizeof own));
    judge(rank->notes, fabric->seat.size, e->turn);
    if (e->turn->has_ended && e->role != RP_EXCHANGE_DIRECT) {
        rp_mailbox_fail_turn(&rank->mailbox, e->turn->number);
    }
    return RP_OK;
}

static rp_status share_reasons(rp_rank *rank, const rp_rank_exchange *e) {
    reason own = {rp_status_code(e->failure), ""};
    snprintf(own.text, sizeof own.text, "%s", rp_status_message(e->failure));
    RP_TRY(gather(rank, &own, sizeof own));
    for (int other = 0; other < rank->fabric->seat.size; other++) {
        const reason *r = (const reason *)rank->notes + other;
        if (r->code != RP_CODE_OK) {
            int length = (int)rp_printable_length(r->text, strnlen(r->text, sizeof r->text));
            e->turn->outcome = rp_fail(r->code, "rank %d: %.*s", other, length, r->text);
            return RP_OK;
        }
    }
    e->turn->outcome = rp_fail(RP_UNAVAILABLE, "the step has failed on another communicator");
    return RP_OK;
}

/* Splitting */

static bool precedes(const note *notes, int one, int other) {
    return notes[one].key != notes[other].key ? notes[one].key < notes[other].key : one < other;
}

/* The first rank of each part invites the others. */
static rp_status split(rp_rank *rank, rp_rank_exchange *e) {
    rp_fabric *fabric = rank->fabric;
    const note *notes = rank->notes;
    rp_seat seat = {.timeout_ms = fabric->seat.timeout_ms};
    int first = fabric->seat.rank;
    for (int other = 0; other < fabric->seat.size; other++) {
        if (notes[other].colour == e->colour) {
            seat.size++;
            seat.rank += precedes(notes, other, fabric->seat.rank);
            first = precedes(notes, other, first) ? other : first;
        }
    }
    if (fabric->api->split) {
        return fabric->api->split(fabric, e->colour, seat, &e->part);
    }
    bool joins = e->colour != RP_NO_COLOUR;
    rp_invitation own = {0};
    RP_TRY(joins && seat.rank == 0 ? fabric->api->invite(rank->backend, &own) : RP_OK);
    RP_TRY(gather(rank, &own, sizeof own));
    return joins ? fabric->api->create(rank->backend, (const rp_invitation *)rank->notes + first,
                                       seat, &e->part)
                 : RP_OK;
}

static rp_status follow_notes(rp_rank *rank, rp_rank_exchange *e) {
    if (e->turn->has_ended) {
        return e->turn->needs_reason && e->role != RP_EXCHANGE_IN_STEP ? share_reasons(rank, e)
                                                                       : RP_OK;
    }
    if (e->role == RP_EXCHANGE_SPLITS) {
        return split(rank, e);
    }
    rp_status status = rp_fabric_run(rank->fabric, &e->transfer);
    e->has_run = !status;
    e->lends_buffers = rank->fabric->holds_buffers;
    return status;
}

static rp_status run(rp_rank *rank, rp_errand *errand) {
    rp_rank_exchange *e = (rp_rank_exchange *)errand;
    RP_TRY(e->turn->has_ended ? RP_OK : compare_notes(rank, e));
    rp_status status = follow_notes(rank, e);
    rank->fabric->is_midway = status != RP_OK;
    return status;
}

void rp_rank_exchange_start(rp_rank *rank, rp_rank_exchange *exchange) {
    rp_fabric *fabric = rank->fabric;
    rp_status status =
        exchange->transfer.on_device ? fabric->api->mark(fabric, &exchange->mark) : RP_OK;
    if (status) {
        rp_mailbox_break(&rank->mailbox, status);
    }
    exchange->errand.run = run;
    rp_rank_submit(rank, &exchange->errand);
}

rp_status rp_rank_exchange_wait(rp_rank *rank, rp_rank_exchange *exchange,
                                const atomic_bool *abandoned) {
    rp_status status = rp_rank_wait(rank, &exchange->errand, abandoned);
    if (exchange->mark) {
        rank->fabric->api->drop_mark(rank->fabric, exchange->mark);
    }
    return status;
}
