/* Ranks on MPI. Every operation is a non-blocking one that is polled, which gives it a deadline.
 *
 * A rank that leaves tells the others how many transfers it has finished, so that they can finish
 * those too and know not to wait for later ones. MPI would hand such a farewell to whichever
 * communicator came next in the place of a freed one, so a communicator is only buried at first,
 * and freed when all its farewells are in. */
#include "engine/collective/mpi_world.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

enum {
    LETTER,
    FAREWELL, /* a letter whose `turn` is that count */
    PARTING_NS = 2000000000,
};

typedef struct parcel {
    LIST_ENTRY(parcel) link;
    rp_mpi_handle request;
    int tag;
    rp_letter *letter;
} parcel;

typedef struct mpi {
    rp_fabric base;
    uint8_t name[RP_MPI_NAME_BYTES];
    bool is_connected;
    rp_mpi_handle ranks;
    LIST_HEAD(, parcel) outgoing;
    parcel incoming; /* without a letter if nothing is on its way */
    uint64_t transfers;
    int farewells;
    LIST_ENTRY(mpi) link;
    uint64_t limits[]; /* by rank: the transfers that it takes part in */
} mpi;

static pthread_mutex_t graveyard_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, mpi) graveyard;

static rp_status allocate(rp_seat seat, mpi **out_mpi) {
    mpi *m = *out_mpi = calloc(1, sizeof *m + (size_t)seat.size * sizeof(uint64_t));
    if (!m) {
        return rp_out_of_memory();
    }
    m->base = (rp_fabric){.api = &rp_mpi_fabric, .seat = seat};
    memset(m->limits, 0xff, (size_t)seat.size * sizeof(uint64_t));
    return RP_OK;
}

static rp_status invite(struct rp_backend *backend, rp_invitation *invitation) {
    (void)backend;
    RP_TRY(rp_mpi_world(&(int){0}, &(int){0}));
    return rp_invitation_randomise(invitation->bytes, RP_MPI_NAME_BYTES);
}

static rp_status create(struct rp_backend *backend, const rp_invitation *invitation, rp_seat seat,
                        rp_fabric **out_fabric) {
    (void)backend;
    int rank = 0;
    int size = 0;
    RP_TRY(rp_mpi_world(&rank, &size));
    if (rank != seat.rank || size != seat.size) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "its process is rank %d of %d in its MPI job, and cannot be rank %d of %d",
                       rank, size, seat.rank, seat.size);
    }
    mpi *m = NULL;
    RP_TRY(allocate(seat, &m));
    memcpy(m->name, invitation->bytes, sizeof m->name);
    *out_fabric = &m->base;
    return RP_OK;
}

static rp_status split(rp_fabric *fabric, int colour, rp_seat seat, rp_fabric **out_fabric) {
    rp_mpi_handle ranks;
    RP_TRY(RP_MPI(split, ((mpi *)fabric)->ranks, colour, seat.rank, &ranks));
    if (colour != RP_NO_COLOUR) {
        mpi *m = NULL;
        RP_TRY(allocate(seat, &m));
        m->ranks = ranks;
        m->is_connected = true;
        *out_fabric = &m->base;
    }
    return RP_OK;
}

static rp_status connect_ranks(rp_fabric *fabric) {
    mpi *m = (mpi *)fabric;
    if (!m->is_connected) {
        rp_patience patience = rp_patience_begin(fabric->mailbox);
        RP_TRY(rp_mpi_note_silence(rp_mpi_copy_world(m->name, &patience, &m->ranks)));
        m->is_connected = true;
    }
    return RP_OK;
}

/* Letters */

/* Consumes the letter. */
static rp_status send_off(mpi *m, rp_letter *letter, int tag) {
    parcel *p = malloc(sizeof *p);
    rp_status status = !p ? rp_out_of_memory()
                          : RP_MPI(send, m->ranks, letter->peer, tag, &letter->head,
                                   (int)rp_letter_wire_size(letter), &p->request);
    if (status) {
        free(letter);
        free(p);
        return status;
    }
    p->letter = letter;
    LIST_INSERT_HEAD(&m->outgoing, p, link);
    return RP_OK;
}

static rp_status finish_sends(mpi *m) {
    for (parcel *p = LIST_FIRST(&m->outgoing), *next = NULL; p; p = next) {
        int done = 0;
        next = LIST_NEXT(p, link);
        RP_TRY(RP_MPI(test, &p->request, &done));
        if (done) {
            LIST_REMOVE(p, link);
            free(p->letter);
            free(p);
        }
    }
    return RP_OK;
}

/* A buried communicator has no mailbox. */
static void open_parcel(mpi *m) {
    rp_letter *letter = m->incoming.letter;
    m->incoming.letter = NULL;
    if (m->incoming.tag == FAREWELL) {
        m->limits[letter->peer] = letter->head.turn;
        m->farewells++;
    }
    if (m->base.mailbox && m->incoming.tag == LETTER) {
        rp_mailbox_deliver(m->base.mailbox, letter);
        return;
    }
    if (m->base.mailbox) {
        rp_mailbox_note_departure(m->base.mailbox, letter->peer);
    }
    free(letter);
}

/* One at a time, which keeps them in order. */
static rp_status receive_letters(mpi *m) {
    for (int done = 0;; open_parcel(m)) {
        parcel *in = &m->incoming;
        if (!in->letter) {
            rp_mpi_arrival arrival = {0};
            RP_TRY(RP_MPI(probe, m->ranks, &arrival));
            if (!arrival.found) {
                return RP_OK;
            }
            RP_TRY(rp_letter_create_incoming(arrival.source, (size_t)arrival.size, &in->letter));
            in->tag = arrival.tag;
            RP_TRY(RP_MPI(receive, &arrival, &in->letter->head, &in->request));
        }
        RP_TRY(RP_MPI(test, &in->request, &done));
        if (!done) {
            return RP_OK;
        }
    }
}

static rp_status carry_letters(rp_fabric *fabric) {
    mpi *m = (mpi *)fabric;
    for (rp_letter *letter = NULL;
         fabric->mailbox && (letter = rp_mailbox_take(fabric->mailbox));) {
        RP_TRY(send_off(m, letter, LETTER));
    }
    RP_TRY(finish_sends(m));
    return receive_letters(m);
}

/* Transfers */

static rp_status require_all_ranks(const mpi *m) {
    for (int rank = 0; m->farewells > 0 && rank < m->base.seat.size; rank++) {
        if (m->limits[rank] <= m->transfers) {
            return rp_rank_has_left(rank);
        }
    }
    return RP_OK;
}

/* MPI cannot cancel a collective. */
static rp_status transfer(rp_fabric *fabric, const rp_transfer *t) {
    mpi *m = (mpi *)fabric;
    rp_patience patience = rp_patience_begin(fabric->mailbox);
    rp_mpi_handle request;
    RP_TRY(require_all_ranks(m));
    fabric->holds_buffers = true;
    RP_TRY(RP_MPI(transfer, m->ranks, fabric->seat.rank, t, &request));
    for (int done = 0;;) {
        RP_TRY(RP_MPI(test, &request, &done));
        if (done) {
            fabric->holds_buffers = false;
            m->transfers++;
            return RP_OK;
        }
        RP_TRY(carry_letters(fabric));
        RP_TRY(require_all_ranks(m));
        RP_TRY(rp_mpi_note_silence(rp_patience_pause(&patience, -1)));
    }
}

/* Open MPI's sums of narrow integers saturate, and its maximum drops NaN. */
static bool can_reduce(const rp_transfer *t) {
    return t->reduction == RP_SUM && (t->dtype == RP_F32 || t->dtype == RP_F64);
}

/* Leaving */

static bool owes_letters(const mpi *m) {
    const parcel *p = LIST_FIRST(&m->outgoing);
    while (p && m->limits[p->letter->peer] != UINT64_MAX) {
        p = LIST_NEXT(p, link);
    }
    return p;
}

static rp_status say_farewell(mpi *m) {
    rp_fabric *fabric = &m->base;
    RP_TRY(carry_letters(fabric));
    for (int rank = 0; rank < fabric->seat.size; rank++) {
        rp_letter *letter = NULL;
        if (rank != fabric->seat.rank) {
            RP_TRY(rp_letter_create(rank, (rp_letter_head){.turn = m->transfers}, 0, &letter));
            RP_TRY(send_off(m, letter, FAREWELL));
        }
    }
    rp_patience patience = rp_patience_begin(fabric->mailbox);
    patience.grace_ns = PARTING_NS;
    for (;;) {
        RP_TRY(carry_letters(fabric));
        if (!owes_letters(m)) {
            return RP_OK;
        }
        RP_TRY(rp_patience_pause(&patience, -1));
    }
}

static void disconnect(rp_fabric *fabric) {
    mpi *m = (mpi *)fabric;
    if (m->is_connected) {
        rp_status_free(say_farewell(m));
        /* Not only a transfer can time out. */
        rp_status_free(rp_mpi_note_silence(rp_mailbox_status(fabric->mailbox)));
    }
}

static bool is_at_rest(mpi *m) {
    rp_status status = carry_letters(&m->base);
    rp_status_free(status);
    return !status && !m->base.holds_buffers && LIST_EMPTY(&m->outgoing) &&
           m->farewells + 1 == m->base.seat.size;
}

static void release(rp_fabric *fabric) {
    mpi *m = (mpi *)fabric;
    if (!m->is_connected) {
        free(m);
        return;
    }
    fabric->mailbox = NULL;
    pthread_mutex_lock(&graveyard_lock);
    LIST_INSERT_HEAD(&graveyard, m, link);
    for (mpi *next = NULL; m; m = next) {
        next = LIST_NEXT(m, link);
        if (is_at_rest(m)) {
            rp_status_free(RP_MPI(release, &m->ranks));
            LIST_REMOVE(m, link);
            free(m);
        }
    }
    pthread_mutex_unlock(&graveyard_lock);
}

const rp_fabric_api rp_mpi_fabric = {
    .most_elements = INT_MAX,
    .needs_polling = true,
    .invite = invite,
    .create = create,
    .split = split,
    .release = release,
    .connect = connect_ranks,
    .disconnect = disconnect,
    .carry_letters = carry_letters,
    .can_reduce = can_reduce,
    .transfer = transfer,
};
