#include "engine/collective/joint_run.h"

#include "engine/collective/exchange.h"
#include "engine/collective/message.h"
#include "graph/collective.h"
#include "graph/print.h"

#include <inttypes.h>

typedef struct party {
    rp_rank *rank; /* NULL unless it has been joined, and not concluded */
    rp_turn turn;
    int64_t balance;
    rp_rank_exchange ending;
} party;

typedef struct operation {
    rp_joint_step step;
    party *party; /* NULL unless it is under way */
    rp_rank_exchange exchange;
    rp_receipt receipt;
} operation;

struct rp_joint_run {
    const rp_ir *ir;
    rp_medium *medium;
    const atomic_bool *abandoned;
    party *parties; /* by slot */
    uint32_t party_count;
    operation *operations;
    uint32_t operation_count;

    rp_status failure; /* the first of this rank's own in a collective */
    bool is_broken;    /* one of its ranks is */
    bool lends_buffers;
    rp_value first_missed;
};

rp_joint_run *rp_joint_run_create(const rp_ir *ir, rp_medium *medium, const atomic_bool *abandoned,
                                  rp_arena *arena) {
    rp_joint_run *joint = RP_NEW(arena, rp_joint_run, 1);
    *joint =
        (rp_joint_run){ir, medium, abandoned, .party_count = ir->slots[RP_SLOT_COMMUNICATOR].count,
                       .operation_count = rp_ir_count_collectives(ir)};
    joint->parties = RP_NEW(arena, party, joint->party_count);
    joint->operations = RP_NEW(arena, operation, joint->operation_count);
    return joint;
}

static const rp_slot *slot_of(const rp_joint_run *joint, uint32_t index) {
    return &joint->ir->slots[RP_SLOT_COMMUNICATOR].items[index];
}

rp_status rp_joint_run_join(rp_joint_run *joint, uint32_t slot, rp_rank *rank) {
    for (uint32_t other = 0; other < slot; other++) {
        if (joint->parties[other].rank == rank) {
            return rp_fail(RP_INVALID_ARGUMENT, "\"%s\" and \"%s\" are bound to one communicator",
                           slot_of(joint, other)->name, slot_of(joint, slot)->name);
        }
    }
    joint->parties[slot] = (party){.rank = rank, .turn = rp_turn_begin(rank)};
    joint->is_broken = joint->lends_buffers = false;
    joint->first_missed = RP_NONE;
    return RP_OK;
}

rp_status rp_joint_run_check(const rp_joint_run *joint, const rp_sizes *sizes) {
    for (uint32_t slot = 0; slot < joint->party_count; slot++) {
        const int64_t *extents = rp_ir_node(joint->ir, slot_of(joint, slot)->value)->attributes;
        int64_t size = rp_extent_value(sizes->values, extents[RP_RANKS_SIZE]);
        int64_t own = rp_extent_value(sizes->values, extents[RP_RANKS_OWN]);
        rp_seat seat = joint->parties[slot].rank->fabric->seat;
        if (size != seat.size || own != seat.rank) {
            return rp_fail(RP_INVALID_ARGUMENT,
                           "communicator \"%s\" is rank %d of %d, but the dims and ranges make it "
                           "%" PRId64 " of %" PRId64,
                           slot_of(joint, slot)->name, seat.rank, seat.size, own, size);
        }
    }
    return RP_OK;
}

uint64_t rp_joint_run_salt(const rp_joint_run *joint) {
    return (uint64_t)joint->parties[0].rank->world_rank * UINT64_C(0x9E3779B97F4A7C15);
}

bool rp_joint_run_lends_buffers(const rp_joint_run *joint) {
    return joint->lends_buffers;
}

/* Consumes `status`, and returns whether it is RP_OK. */
static bool note(rp_joint_run *joint, const operation *op, rp_status status) {
    bool is_ok = !status;
    if (status && !joint->failure) {
        joint->failure =
            rp_status_prefix(status, "%s", rp_node_phrase(joint->ir, op->step.node).text);
    } else {
        rp_status_free(status);
    }
    return is_ok;
}

static bool send_message(rp_joint_run *joint, const operation *op, int64_t tag) {
    party *p = op->party;
    const rp_transfer *t = &op->exchange.transfer;
    char spoiled = 0;
    bool sent =
        note(joint, op, joint->medium->read(joint->medium, &spoiled, op->step.spoiled, 1)) &&
        !spoiled &&
        note(joint, op, rp_message_send(p->rank, joint->medium, t, tag, p->turn.number));
    if (!sent) {
        rp_message_send_regrets(p->rank, t->root, p->turn.number);
    }
    p->balance += sent;
    return sent;
}

static rp_transfer transfer_of(const rp_joint_run *joint, const operation *op,
                               const rp_sizes *sizes) {
    const rp_node *node = rp_ir_node(joint->ir, op->step.node);
    rp_collective_kind kind = rp_node_collective(node);
    if (kind == RP_BARRIER) {
        return (rp_transfer){.kind = kind, .on_device = !joint->medium->is_host};
    }
    rp_dtype dtype = rp_ir_type(joint->ir, node->operands[0])->dtype;
    bool gives_stack = rp_collective_describe(kind)->given.amount == RP_STACK;
    size_t pieces = gives_stack ? (size_t)op->party->rank->fabric->seat.size : 1;
    return (rp_transfer){
        .kind = kind,
        .reduction = (rp_reduction)node->attributes[RP_COLLECTIVE_REDUCTION],
        .dtype = dtype,
        .root = (int)rp_extent_value(sizes->values, node->attributes[RP_COLLECTIVE_RANK]),
        .count = (int64_t)(op->step.sent_bytes / rp_dtype_size(dtype) / pieces),
        .sent = op->step.sent,
        .received = op->step.received,
        .on_device = !joint->medium->is_host,
    };
}

void rp_joint_run_start(rp_joint_run *joint, uint32_t number, const rp_sizes *sizes,
                        rp_joint_step step) {
    const rp_node *node = rp_ir_node(joint->ir, step.node);
    party *p = &joint->parties[rp_node_ranks(joint->ir, node)->slot];
    operation *op = &joint->operations[number];
    *op = (operation){.step = step, .party = p};
    rp_rank_exchange *e = &op->exchange;
    *e = (rp_rank_exchange){.turn = &p->turn,
                            .role = RP_EXCHANGE_IN_STEP,
                            .transfer = transfer_of(joint, op, sizes),
                            .fingerprint = step.fingerprint,
                            .spoiled = step.spoiled};
    int64_t tag = node->attributes[RP_COLLECTIVE_TAG];
    if (e->transfer.kind == RP_SEND) {
        e->has_run = send_message(joint, op, tag);
    } else if (e->transfer.kind == RP_RECEIVE) {
        rp_message_expect(p->rank, &e->transfer, tag, p->turn.number, &op->receipt);
    } else {
        note(joint, op, rp_rank_check_count(p->rank, e->transfer.count));
        e->failure = joint->failure;
        rp_rank_exchange_start(p->rank, e);
    }
}

static bool receive_message(rp_joint_run *joint, operation *op) {
    rp_rank *rank = op->party->rank;
    rp_letter *letter = NULL;
    note(joint, op, rp_mailbox_collect(&rank->mailbox, &op->receipt, joint->abandoned, &letter));
    op->party->balance -= letter != NULL;
    return letter &&
           note(joint, op, rp_message_open(rank, joint->medium, &op->exchange.transfer, letter));
}

static bool finish(rp_joint_run *joint, operation *op) {
    rp_rank_exchange *e = &op->exchange;
    if (rp_collective_is_message(e->transfer.kind)) {
        return e->transfer.kind == RP_SEND ? e->has_run : receive_message(joint, op);
    }
    note(joint, op, rp_rank_exchange_wait(op->party->rank, e, joint->abandoned));
    joint->lends_buffers |= e->lends_buffers;
    bool gets_zeros = rp_collective_describe(e->transfer.kind)->gotten.only_at_root &&
                      op->party->rank->fabric->seat.rank != e->transfer.root;
    return e->has_run && (!gets_zeros || note(joint, op,
                                              joint->medium->clear(joint->medium, op->step.received,
                                                                   op->step.received_bytes)));
}

bool rp_joint_run_wait(rp_joint_run *joint, uint32_t number) {
    operation *op = &joint->operations[number];
    bool is_good = finish(joint, op);
    op->party = NULL;
    if (!is_good && op->step.node < joint->first_missed) {
        joint->first_missed = op->step.node;
    }
    return is_good;
}

rp_value rp_joint_run_first_missed(const rp_joint_run *joint) {
    return joint->first_missed;
}

/* Concluding */

static void start_ending(party *p, rp_status failure) {
    for (int peer = 0; failure && peer < p->rank->fabric->seat.size; peer++) {
        rp_message_send_regrets(p->rank, peer, p->turn.number);
    }
    p->ending = (rp_rank_exchange){
        .turn = &p->turn, .role = RP_EXCHANGE_ENDS_STEP, .balance = p->balance, .failure = failure};
    rp_rank_exchange_start(p->rank, &p->ending);
}

static rp_status finish_ending(rp_joint_run *joint, party *p) {
    rp_status broken = rp_rank_exchange_wait(p->rank, &p->ending, joint->abandoned);
    joint->is_broken |= broken != RP_OK;
    return rp_turn_end(&p->turn, broken);
}

/* After an error of the back end, which leaves no run to receive for. */
static void drop_receives(rp_joint_run *joint) {
    for (operation *op = joint->operations; op < joint->operations + joint->operation_count; op++) {
        if (op->party && op->exchange.transfer.kind == RP_RECEIVE) {
            rp_mailbox_withdraw(&op->party->rank->mailbox, &op->receipt);
            op->party = NULL;
        }
    }
}

static bool is_open(const rp_joint_run *joint) {
    bool any = false;
    for (uint32_t slot = 0; slot < joint->party_count; slot++) {
        any |= joint->parties[slot].rank != NULL;
    }
    return any;
}

/* A rank that has failed tells all its communicators at once, since ranks on each may be waiting
 * for it. Otherwise it ends one after the other, and passes on what it learns. */
static rp_status end_turns(rp_joint_run *joint, rp_status failure) {
    party *const end = joint->parties + joint->party_count;
    for (party *p = joint->parties; failure && p < end; p++) {
        if (p->rank) {
            start_ending(p, failure);
        }
    }
    rp_status first = RP_OK;
    for (party *p = joint->parties; p < end; p++) {
        if (p->rank && !failure) {
            start_ending(p, first);
        }
        first = p->rank ? rp_status_first(first, finish_ending(joint, p)) : first;
    }
    return first;
}

/* The exchanges that nobody has waited for came before the endings, and so are over. */
static void close_parties(rp_joint_run *joint) {
    for (operation *op = joint->operations; op < joint->operations + joint->operation_count; op++) {
        if (op->party && op->exchange.transfer.kind != RP_SEND) {
            rp_status_free(rp_rank_exchange_wait(op->party->rank, &op->exchange, joint->abandoned));
            joint->lends_buffers |= op->exchange.lends_buffers;
        }
        op->party = NULL;
    }
    for (uint32_t slot = 0; slot < joint->party_count; slot++) {
        joint->parties[slot].rank = NULL;
    }
}

rp_status rp_joint_run_conclude(rp_joint_run *joint, rp_status failure) {
    if (!is_open(joint)) {
        return failure;
    }
    drop_receives(joint);
    rp_status own = failure ? failure : joint->failure;
    rp_status outcome = end_turns(joint, own);
    close_parties(joint);
    /* A broken rank learns nothing from the others, but may know at which op it broke. */
    if (own && (!outcome || joint->is_broken)) {
        rp_status_free(outcome);
        outcome = rp_status_copy(own);
    }
    rp_status_free(failure);
    rp_status_free(joint->failure);
    joint->failure = RP_OK;
    return outcome;
}
