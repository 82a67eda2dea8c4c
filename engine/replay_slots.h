/* The inside of a replay, for the files that run one: replay.c binds and runs, attach.c turns ids
 * into addresses, replay_ranks.c keeps it in step with other ranks, and damage.c works out what a
 * failure spoils. */
#ifndef RP_ENGINE_REPLAY_SLOTS_H
#define RP_ENGINE_REPLAY_SLOTS_H

#include "engine/replay.h"
#include "engine/variant.h"

/* Inputs and state: the kinds of slot that a run reads, which come first. */
#define RP_OPERAND_SLOT_KINDS (RP_SLOT_STATE + 1)

/* An input or a state during one run. */
typedef struct rp_operand {
    rp_stored_tensor *tensor; /* NULL if the id names nothing */
    rp_claim *claim;          /* what its dependants inherit, if it is claimed */
    rp_allocation *held;      /* what is only read, or the zeros that stand in for a claim */
    rp_block *saved;          /* the content of a state whose update is to be undone */
} rp_operand;

struct rp_session_replay {
    rp_session *session;
    rp_known_graph *known;
    rp_graph *graph;
    const rp_ir *ir;
    uint32_t first_donated; /* of the states */
    rp_arena arena;

    /* By kind and slot number. */
    uint64_t *values[RP_SLOT_KINDS];
    bool *bound[RP_SLOT_KINDS];
    rp_operand *operands[RP_OPERAND_SLOT_KINDS];
    void **addresses[RP_TENSOR_SLOT_KINDS];
    size_t unbound_count;

    struct rp_joint_run *joint; /* NULL unless the graph has communicators */
    rp_variants variants;
    bool sizes_settled; /* the first variant has the bound dims and starts, and they hold */
};

/* What a run does to a state. */
typedef enum rp_state_role {
    RP_STATE_CONSTANT,
    RP_STATE_UPDATED, /* all of these change together, or none does */
    RP_STATE_DONATED, /* a result, which fares as an output does */
} rp_state_role;

static inline uint32_t rp_slot_count(const rp_session_replay *replay, rp_slot_kind kind) {
    return replay->ir->slots[kind].count;
}

static inline const rp_slot *rp_slot_at(const rp_session_replay *replay, rp_slot_kind kind,
                                        uint32_t index) {
    return &replay->ir->slots[kind].items[index];
}

static inline rp_state_role rp_role_of(const rp_session_replay *replay, uint32_t state) {
    if (rp_slot_at(replay, RP_SLOT_STATE, state)->update == RP_NONE) {
        return RP_STATE_CONSTANT;
    }
    return state < replay->first_donated ? RP_STATE_UPDATED : RP_STATE_DONATED;
}

/* The sizes are settled. */
static inline const rp_layout *rp_slot_layout(const rp_session_replay *replay, rp_slot_kind kind,
                                              uint32_t index) {
    return &replay->variants.items[0]->layouts[kind][index];
}

static inline rp_stored_tensor *rp_slot_tensor(const rp_session_replay *replay, rp_slot_kind kind,
                                               uint32_t index) {
    return rp_tensor_table_find(&replay->session->tensors, replay->values[kind][index]);
}

#endif
