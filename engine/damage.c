/* A back end writes either all state or none. Where donated state is to change and the rest is to
 * stay, it writes all, and the rest is put back from a copy. */
#include "engine/damage.h"

#include "engine/collective/joint_run.h"

#include <stdlib.h>

static uint32_t cause_of(const uint32_t *causes, rp_value value) {
    return causes ? causes[value] : RP_NONE;
}

static bool is_spoiled(const rp_damage *damage, rp_value value) {
    return cause_of(damage->by_claim, value) != RP_NONE ||
           cause_of(damage->by_fault, value) != RP_NONE;
}

static rp_value update_of(const rp_damage *damage, uint32_t state) {
    return rp_slot_at(damage->replay, RP_SLOT_STATE, state)->update;
}

/* What the dependants of the operand at that position in `claims` inherit. */
static rp_claim *inherited_claim(const rp_damage *damage, uint32_t position) {
    const rp_node *node = rp_ir_node(damage->replay->ir, damage->claims.items[position].node);
    return damage->replay->operands[rp_op_slot_kind(node->op)][node->slot].claim;
}

static bool is_update_wanted(const rp_damage *damage, uint32_t state) {
    rp_state_role role = rp_role_of(damage->replay, state);
    return role == RP_STATE_DONATED ? !is_spoiled(damage, update_of(damage, state))
                                    : role == RP_STATE_UPDATED && !damage->state_stays;
}

static bool is_any_update_wanted(const rp_damage *damage) {
    bool wanted = false;
    for (uint32_t index = 0; index < rp_slot_count(damage->replay, RP_SLOT_STATE); index++) {
        wanted |= is_update_wanted(damage, index);
    }
    return wanted;
}

/* Before the run */

static void list_claimed_operands(rp_damage *damage) {
    const rp_session_replay *replay = damage->replay;
    for (rp_slot_kind kind = 0; kind < RP_OPERAND_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_slot_count(replay, kind); index++) {
            if (replay->operands[kind][index].claim) {
                rp_faults_add(&damage->claims,
                              (rp_fault){.node = rp_slot_at(replay, kind, index)->value});
            }
        }
    }
}

/* Neither state nor an effect can carry a claim, so only the root can tell that one was skipped. */
static void reopen_root(const rp_damage *damage, rp_value skipped) {
    rp_claim_reopen(inherited_claim(damage, damage->by_claim[skipped]));
}

/* An op with effects must never see the zeros that stand in for a claim. */
static bool is_worth_running(const rp_damage *damage) {
    const rp_ir *ir = damage->replay->ir;
    bool worth = is_any_update_wanted(damage);
    for (uint32_t index = 0; index < ir->slots[RP_SLOT_OUTPUT].count; index++) {
        worth |= !is_spoiled(damage, ir->slots[RP_SLOT_OUTPUT].items[index].value);
    }
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        bool has_effects = rp_op_has_effects(rp_ir_node(ir, value)->op);
        if (has_effects && is_spoiled(damage, value)) {
            reopen_root(damage, value);
            return false;
        }
        worth |= has_effects;
    }
    return worth;
}

rp_status rp_damage_foresee(rp_damage *damage) {
    list_claimed_operands(damage);
    damage->by_claim = rp_faults_spread(&damage->claims, damage->replay->ir);
    if (!damage->by_claim) {
        return rp_out_of_memory();
    }
    for (uint32_t index = 0; index < damage->replay->first_donated; index++) {
        rp_value update = update_of(damage, index);
        if (update != RP_NONE && is_spoiled(damage, update)) {
            damage->state_stays = true;
            reopen_root(damage, update);
        }
    }
    damage->skipped = !is_worth_running(damage);
    return RP_OK;
}

/* During the run */

static rp_status save_state(const rp_damage *damage) {
    rp_session_replay *replay = damage->replay;
    for (uint32_t index = 0; index < replay->first_donated; index++) {
        rp_operand *state = &replay->operands[RP_SLOT_STATE][index];
        if (rp_role_of(replay, index) == RP_STATE_UPDATED && !state->claim && !state->saved) {
            size_t size = state->tensor->layout.bytes;
            RP_TRY(rp_heap_copy_block(&replay->session->tensors.heap,
                                      replay->addresses[RP_SLOT_STATE][index], size,
                                      &state->saved));
        }
    }
    return RP_OK;
}

/* A zero that stands in for a claim may well be a bad divisor or index, which is nobody's fault. */
static void note_fault(void *context, rp_fault fault) {
    rp_damage *damage = context;
    if (cause_of(damage->by_claim, fault.node) == RP_NONE) {
        rp_faults_add(&damage->faults, fault);
    } else {
        rp_status_free(fault.error);
    }
}

/* A fault in what was computed from a collective that gave no result is not this rank's. */
static rp_status describe_own_fault(const rp_damage *damage) {
    const rp_ir *ir = damage->replay->ir;
    rp_faults missed = {0};
    for (rp_value value = rp_joint_run_first_missed(damage->replay->joint); value < ir->nodes.count;
         value++) {
        if (rp_ir_node(ir, value)->op == RP_OP_COLLECTIVE) {
            rp_faults_add(&missed, (rp_fault){.node = value});
        }
    }
    uint32_t *causes = rp_faults_spread(&missed, ir);
    rp_status status = causes && !damage->faults.incomplete ? RP_OK : rp_out_of_memory();
    for (uint32_t i = 0; i < damage->faults.count && !status; i++) {
        rp_fault fault = damage->faults.items[i];
        status = cause_of(causes, fault.node) == RP_NONE ? rp_fault_describe(ir, fault) : RP_OK;
    }
    free(causes);
    rp_faults_release(&missed);
    return status;
}

/* Whatever has failed on any rank spoils all of a joint run. */
static bool ranks_agree(void *context) {
    rp_damage *damage = context;
    bool has_faults = damage->faults.count > 0 || damage->faults.incomplete;
    damage->error = rp_joint_run_conclude(damage->replay->joint,
                                          has_faults ? describe_own_fault(damage) : RP_OK);
    return !damage->error;
}

static bool commit_anyway(void *context) {
    rp_damage *damage = context;
    if (damage->faults.count > 0 || damage->faults.incomplete) {
        damage->state_stays = true;
        damage->by_fault = rp_faults_spread(&damage->faults, damage->replay->ir);
        damage->error = damage->by_fault ? RP_OK : rp_out_of_memory();
    }
    if (damage->error || !is_any_update_wanted(damage)) {
        return false;
    }
    damage->error = damage->state_stays ? save_state(damage) : RP_OK;
    return !damage->error;
}

rp_status rp_damage_watch(rp_damage *damage, rp_run *run) {
    run->report = note_fault;
    run->commit_anyway = run->joint ? ranks_agree : commit_anyway;
    run->context = damage;
    return damage->state_stays ? save_state(damage) : RP_OK;
}

/* After the run */

/* Undoes the updates that are not wanted. One that replaces a claim without reading it heals it. */
static void settle_state(const rp_damage *damage, bool finished) {
    rp_session_replay *replay = damage->replay;
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_STATE); index++) {
        const rp_operand *state = &replay->operands[RP_SLOT_STATE][index];
        if (state->saved) {
            rp_medium *medium = state->saved->memory->medium;
            /* A copy fails only on a device that is lost, and every later read says so. */
            rp_status_free(medium->copy(medium, replay->addresses[RP_SLOT_STATE][index],
                                        state->saved->data, state->saved->size));
        } else if (finished && state->claim && is_update_wanted(damage, index)) {
            rp_stored_tensor_replace(state->tensor, state->held, 0,
                                     rp_slot_layout(replay, RP_SLOT_STATE, index));
        }
    }
}

/* The new root, if the run has one. Consumes `error`. */
static rp_claim *create_root(const rp_damage *damage, rp_status error) {
    if (!error && damage->by_fault) {
        error = rp_fault_describe(damage->replay->ir, damage->faults.items[0]);
    }
    return error ? rp_claim_create(&damage->replay->session->failures, error) : NULL;
}

/* What befalls the results that depend on no claim. */
typedef struct verdict {
    rp_claim *root;
    bool finished; /* they were computed */
} verdict;

/* NULL if the value is good. */
static rp_claim *claim_for(const rp_damage *damage, verdict run, rp_value value) {
    uint32_t claim = cause_of(damage->by_claim, value);
    if (claim != RP_NONE) {
        return rp_claim_retain(inherited_claim(damage, claim));
    }
    if (!run.finished) {
        return rp_claim_retain(run.root ? run.root : inherited_claim(damage, 0));
    }
    return rp_faults_claim(&damage->faults, damage->replay->ir, cause_of(damage->by_fault, value),
                           run.root);
}

/* Spares a marked tensor. Returns whether the result is good. */
static bool settle_result(const rp_damage *damage, verdict run, rp_slot_kind kind, uint32_t index) {
    rp_session_replay *replay = damage->replay;
    rp_tensor_table *tensors = &replay->session->tensors;
    const rp_slot *slot = rp_slot_at(replay, kind, index);
    rp_claim *claim = claim_for(damage, run, kind == RP_SLOT_STATE ? slot->update : slot->value);
    bool good = !claim;
    if (claim && !rp_tensor_table_is_marked(tensors, rp_slot_tensor(replay, kind, index))) {
        const rp_layout *layout =
            replay->sizes_settled ? rp_slot_layout(replay, kind, index) : NULL;
        rp_tensor_table_claim(tensors, replay->values[kind][index], layout, claim);
    }
    rp_claim_release(claim);
    return good;
}

static void spare_state(const rp_session_replay *replay, rp_state_role role) {
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_STATE); index++) {
        rp_stored_tensor *tensor = rp_slot_tensor(replay, RP_SLOT_STATE, index);
        if (tensor && rp_role_of(replay, index) == role) {
            rp_tensor_table_mark(&replay->session->tensors, tensor, RP_SLOT_STATE, index);
        }
    }
}

/* An id that is bound to a result by mistake, and to state too, keeps its content. */
static bool settle_results(const rp_damage *damage, verdict run) {
    const rp_session_replay *replay = damage->replay;
    bool good = true;
    rp_tensor_table_clear_marks(&replay->session->tensors);
    spare_state(replay, RP_STATE_UPDATED);
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_STATE); index++) {
        if (rp_role_of(replay, index) == RP_STATE_DONATED) {
            good &= settle_result(damage, run, RP_SLOT_STATE, index);
        }
    }
    spare_state(replay, RP_STATE_CONSTANT);
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        good &= settle_result(damage, run, RP_SLOT_OUTPUT, index);
    }
    return good;
}

bool rp_damage_settle(rp_damage *damage, rp_status error) {
    error = rp_status_first(error, damage->error);
    if (!error && !damage->by_claim && !damage->by_fault) {
        return true;
    }
    verdict run = {.finished = !error && !damage->skipped};
    run.root = create_root(damage, error);
    settle_state(damage, run.finished);
    bool good = settle_results(damage, run) && run.finished && !damage->state_stays;
    rp_claim_release(run.root);
    rp_faults_release(&damage->claims);
    rp_faults_release(&damage->faults);
    free(damage->by_claim);
    free(damage->by_fault);
    return good;
}
