/* Ranks inside one process. In a transfer they all show their buffers, and each copies what it
 * gets.
 *
 * A rank may give up while it waits for the others to come. Once all have, each is in this code and
 * will finish, so nobody gives up, and nobody leaves before its buffers have been read. */
#include "engine/collective/fabric.h"

#include "graph/collective.h"

#include <stdlib.h>
#include <string.h>

/* An invitation names the process, and then the meeting. */
enum {
    NAME_BYTES = 16
};

typedef struct chair {
    bool taken;
    bool left;
    rp_mailbox *mailbox; /* while it is connected */
    const rp_transfer *transfer;
    uint64_t arrivals;
} chair;

typedef struct meeting {
    LIST_ENTRY(meeting) link;
    uint8_t name[NAME_BYTES];
    int size;
    int references; /* under the lock of the list */
    pthread_mutex_t lock;
    pthread_cond_t arrived;
    chair chairs[];
} meeting;

typedef struct shared {
    rp_fabric base;
    meeting *meeting;
} shared;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, meeting) meetings;
static uint8_t process_name[NAME_BYTES];
static bool has_process_name;

static rp_status invite(struct rp_backend *backend, rp_invitation *invitation) {
    (void)backend;
    pthread_mutex_lock(&list_lock);
    rp_status status = has_process_name ? RP_OK : rp_invitation_randomise(process_name, NAME_BYTES);
    has_process_name = !status;
    memcpy(invitation->bytes, process_name, NAME_BYTES);
    pthread_mutex_unlock(&list_lock);
    return status ? status : rp_invitation_randomise(invitation->bytes + NAME_BYTES, NAME_BYTES);
}

/* NULL without memory. */
static meeting *find_or_call(const uint8_t *name, int size) {
    meeting *m = LIST_FIRST(&meetings);
    while (m && memcmp(m->name, name, NAME_BYTES) != 0) {
        m = LIST_NEXT(m, link);
    }
    if (!m && (m = calloc(1, sizeof *m + (size_t)size * sizeof(chair)))) {
        *m = (meeting){
            .size = size, .lock = PTHREAD_MUTEX_INITIALIZER, .arrived = PTHREAD_COND_INITIALIZER};
        memcpy(m->name, name, NAME_BYTES);
        LIST_INSERT_HEAD(&meetings, m, link);
    }
    return m;
}

static rp_status take_chair(shared *s, const rp_invitation *invitation) {
    rp_seat seat = s->base.seat;
    if (!has_process_name || memcmp(invitation->bytes, process_name, NAME_BYTES) != 0) {
        return rp_fail(RP_UNSUPPORTED, "ranks that share memory must be in one process; start "
                                       "servers in several with mpirun");
    }
    meeting *m = s->meeting = find_or_call(invitation->bytes + NAME_BYTES, seat.size);
    if (!m) {
        return rp_out_of_memory();
    }
    if (m->size != seat.size) {
        return rp_fail(RP_INVALID_ARGUMENT, "another rank has joined as one of %d, not of %d",
                       m->size, seat.size);
    }
    if (m->chairs[seat.rank].taken) {
        return rp_fail(RP_INVALID_ARGUMENT, "another session has joined as rank %d", seat.rank);
    }
    m->chairs[seat.rank].taken = true;
    m->references++;
    return RP_OK;
}

static rp_status create(struct rp_backend *backend, const rp_invitation *invitation, rp_seat seat,
                        rp_fabric **out_fabric) {
    (void)backend;
    shared *s = malloc(sizeof *s);
    if (!s) {
        return rp_out_of_memory();
    }
    s->base = (rp_fabric){.api = &rp_shared_fabric, .seat = seat};
    pthread_mutex_lock(&list_lock);
    rp_status status = take_chair(s, invitation);
    pthread_mutex_unlock(&list_lock);
    if (status) {
        free(s);
        return status;
    }
    *out_fabric = &s->base;
    return RP_OK;
}

static meeting *meeting_of(const rp_fabric *fabric) {
    return ((const shared *)fabric)->meeting;
}

static chair *own_chair(const rp_fabric *fabric) {
    return &meeting_of(fabric)->chairs[fabric->seat.rank];
}

static void release(rp_fabric *fabric) {
    meeting *m = meeting_of(fabric);
    pthread_mutex_lock(&list_lock);
    if (--m->references == 0) {
        LIST_REMOVE(m, link);
        free(m);
    }
    pthread_mutex_unlock(&list_lock);
    free(fabric);
}

static rp_status carry_letters(rp_fabric *fabric) {
    meeting *m = meeting_of(fabric);
    for (rp_letter *letter = NULL; (letter = rp_mailbox_take(fabric->mailbox));) {
        pthread_mutex_lock(&m->lock);
        rp_mailbox *to = m->chairs[letter->peer].mailbox;
        letter->peer = fabric->seat.rank;
        if (to) {
            rp_mailbox_deliver(to, letter);
        } else {
            free(letter);
        }
        pthread_mutex_unlock(&m->lock);
    }
    return RP_OK;
}

/* Under the lock: a rank that has not come as far as this one, and one that has left if there is
 * such; or -1. */
static int find_absent(const rp_fabric *fabric) {
    const meeting *m = meeting_of(fabric);
    int absent = -1;
    for (int rank = m->size; rank-- > 0;) {
        if (m->chairs[rank].arrivals < own_chair(fabric)->arrivals &&
            (absent < 0 || !m->chairs[absent].left)) {
            absent = rank;
        }
    }
    return absent;
}

static rp_status gather_round(rp_fabric *fabric, const rp_transfer *transfer) {
    meeting *m = meeting_of(fabric);
    rp_patience patience = rp_patience_begin(fabric->mailbox);
    rp_status status = RP_OK;
    pthread_mutex_lock(&m->lock);
    chair *own = own_chair(fabric);
    own->mailbox = fabric->mailbox;
    own->transfer = transfer;
    own->arrivals++;
    int absent = find_absent(fabric);
    for (int rank = 0; absent < 0 && rank < m->size; rank++) {
        rp_mailbox_ring(m->chairs[rank].mailbox);
    }
    while (absent >= 0 && !status && !m->chairs[absent].left) {
        pthread_mutex_unlock(&m->lock);
        status = transfer ? carry_letters(fabric) : RP_OK;
        status = status ? status : rp_patience_pause(&patience, absent);
        pthread_mutex_lock(&m->lock);
        absent = find_absent(fabric);
    }
    own->arrivals -= absent >= 0;
    pthread_mutex_unlock(&m->lock);
    rp_status_free(absent < 0 ? status : RP_OK);
    return absent < 0 ? RP_OK : status ? status : rp_rank_has_left(absent);
}

static void part(rp_fabric *fabric) {
    meeting *m = meeting_of(fabric);
    pthread_mutex_lock(&m->lock);
    own_chair(fabric)->arrivals++;
    pthread_cond_broadcast(&m->arrived);
    while (find_absent(fabric) >= 0) {
        pthread_cond_wait(&m->arrived, &m->lock);
    }
    pthread_mutex_unlock(&m->lock);
}

static rp_status transfer(rp_fabric *fabric, const rp_transfer *t) {
    RP_TRY(gather_round(fabric, t));
    const rp_collective_info *info = rp_collective_describe(t->kind);
    size_t size = rp_piece_bytes(t);
    size_t own_piece = info->given.amount == RP_STACK ? size * (size_t)fabric->seat.rank : 0;
    bool gets = !info->gotten.only_at_root || fabric->seat.rank == t->root;
    for (int rank = 0; gets && rank < fabric->seat.size; rank++) {
        if (!info->given.only_at_root || rank == t->root) {
            const char *from = meeting_of(fabric)->chairs[rank].transfer->sent + own_piece;
            char *to = t->received + (info->gotten.amount == RP_STACK ? size * (size_t)rank : 0);
            if (to != from) {
                memcpy(to, from, size);
            }
        }
    }
    part(fabric);
    return RP_OK;
}

static rp_status connect_ranks(rp_fabric *fabric) {
    return gather_round(fabric, NULL);
}

static void disconnect(rp_fabric *fabric) {
    meeting *m = meeting_of(fabric);
    rp_status_free(carry_letters(fabric));
    pthread_mutex_lock(&m->lock);
    own_chair(fabric)->left = true;
    own_chair(fabric)->mailbox = NULL;
    for (int rank = 0; rank < m->size; rank++) {
        if (m->chairs[rank].mailbox) {
            rp_mailbox_note_departure(m->chairs[rank].mailbox, fabric->seat.rank);
        }
    }
    pthread_mutex_unlock(&m->lock);
}

static bool can_reduce(const rp_transfer *t) {
    (void)t;
    return false;
}

const rp_fabric_api rp_shared_fabric = {
    .most_elements = INT64_MAX,
    .invite = invite,
    .create = create,
    .release = release,
    .connect = connect_ranks,
    .disconnect = disconnect,
    .carry_letters = carry_letters,
    .can_reduce = can_reduce,
    .transfer = transfer,
};
