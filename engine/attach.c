/* Overlapping bindings need no search. A run first takes a reference to every allocation that it
 * only reads, and it writes only to allocations that have a single reference. So state that shares
 * one with an input is copied, and such an output gets new memory, just as if an alias held them.
 */
#include "engine/attach.h"

#include "engine/transfer.h"
#include "graph/print.h"

#include <assert.h>

static rp_status blame_slot(rp_status status, const rp_session_replay *replay, rp_slot_kind kind,
                            uint32_t index) {
    return status ? rp_status_prefix(status, "%s \"%s\"", rp_slot_kind_name(kind),
                                     rp_slot_at(replay, kind, index)->name)
                  : RP_OK;
}

/* NULL if the tensor has content. */
static rp_claim *inherit_claim(const rp_session_replay *replay, const rp_stored_tensor *tensor,
                               rp_slot_kind kind, uint32_t index) {
    rp_claim *claim = rp_tensor_find_claim(tensor, &replay->session->failures);
    if (!claim) {
        return NULL;
    }
    rp_claim *heir = rp_claim_pass_on(
        claim, "graph %.8s (%s \"%.48s\")", rp_graph_id_format(replay->graph->id).text,
        rp_slot_kind_name(kind), rp_slot_at(replay, kind, index)->name);
    rp_claim_release(claim);
    return heir;
}

bool rp_operands_find(rp_session_replay *replay) {
    bool claimed = false;
    for (rp_slot_kind kind = 0; kind < RP_OPERAND_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_slot_count(replay, kind); index++) {
            rp_operand *operand = &replay->operands[kind][index];
            operand->tensor = rp_slot_tensor(replay, kind, index);
            if (operand->tensor) {
                operand->claim = inherit_claim(replay, operand->tensor, kind, index);
                claimed |= operand->claim != NULL;
            }
        }
    }
    return claimed;
}

void rp_operands_release(rp_session_replay *replay) {
    for (rp_slot_kind kind = 0; kind < RP_OPERAND_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_slot_count(replay, kind); index++) {
            rp_operand *operand = &replay->operands[kind][index];
            rp_claim_release(operand->claim);
            rp_allocation_release(operand->held);
            rp_block_release(operand->saved);
            *operand = (rp_operand){0};
        }
    }
}

static bool has_layout(const rp_stored_tensor *tensor, const rp_layout *layout) {
    bool same =
        tensor->layout.dtype == layout->dtype && tensor->layout.shape.rank == layout->shape.rank;
    for (int axis = 0; same && axis < layout->shape.rank; axis++) {
        same = tensor->layout.shape.extents[axis] == layout->shape.extents[axis];
    }
    return same;
}

static rp_status check_operand(const rp_session_replay *replay, rp_slot_kind kind, uint32_t index) {
    const rp_operand *operand = &replay->operands[kind][index];
    const rp_stored_tensor *tensor = operand->tensor;
    if (!tensor) {
        return blame_slot(rp_tensor_missing(replay->values[kind][index]), replay, kind, index);
    }
    if (operand->claim || has_layout(tensor, rp_slot_layout(replay, kind, index))) {
        return RP_OK;
    }
    rp_status status = rp_ir_check_tensor(replay->ir, &replay->variants.items[0]->sizes, kind,
                                          index, tensor->layout.dtype, &tensor->layout.shape);
    assert(status);
    return status;
}

static rp_status explain_conflict(const rp_session_replay *replay, rp_tensor_use earlier,
                                  rp_slot_kind kind, uint32_t index) {
    return rp_fail(RP_INVALID_ARGUMENT,
                   "%s \"%s\" and %s \"%s\" are bound to one tensor, which cannot hold both",
                   rp_slot_kind_name(earlier.kind),
                   rp_slot_at(replay, earlier.kind, earlier.index)->name, rp_slot_kind_name(kind),
                   rp_slot_at(replay, kind, index)->name);
}

static rp_status attach_zeros(rp_session_replay *replay, rp_slot_kind kind, uint32_t index) {
    rp_operand *operand = &replay->operands[kind][index];
    size_t size = rp_slot_layout(replay, kind, index)->bytes;
    rp_status status = rp_allocation_create(&replay->session->tensors.heap, size, &operand->held);
    RP_TRY(blame_slot(status, replay, kind, index));
    replay->addresses[kind][index] = operand->held->data;
    rp_medium *medium = rp_allocation_medium(operand->held);
    return medium->clear(medium, operand->held->data, size);
}

static rp_status attach_for_reading(rp_session_replay *replay, rp_slot_kind kind, uint32_t index) {
    rp_operand *operand = &replay->operands[kind][index];
    RP_TRY(check_operand(replay, kind, index));
    if (kind == RP_SLOT_STATE) {
        rp_tensor_table_mark(&replay->session->tensors, operand->tensor, kind, index);
    }
    if (operand->claim) {
        return attach_zeros(replay, kind, index);
    }
    operand->held = rp_allocation_retain(operand->tensor->allocation);
    replay->addresses[kind][index] = rp_stored_tensor_data(operand->tensor);
    return RP_OK;
}

static rp_status attach_for_update(rp_session_replay *replay, uint32_t index) {
    const rp_slot_kind kind = RP_SLOT_STATE;
    rp_tensor_table *tensors = &replay->session->tensors;
    rp_stored_tensor *tensor = replay->operands[kind][index].tensor;
    RP_TRY(check_operand(replay, kind, index));
    if (rp_tensor_table_is_marked(tensors, tensor) &&
        rp_role_of(replay, tensor->use.index) != RP_STATE_CONSTANT) {
        return explain_conflict(replay, tensor->use, kind, index);
    }
    rp_tensor_table_mark(tensors, tensor, kind, index);
    if (replay->operands[kind][index].claim) {
        return attach_zeros(replay, kind, index);
    }
    bool is_donated = rp_role_of(replay, index) == RP_STATE_DONATED;
    RP_TRY(blame_slot(rp_tensor_table_unshare(tensors, tensor, is_donated), replay, kind, index));
    replay->addresses[kind][index] = rp_stored_tensor_data(tensor);
    return RP_OK;
}

static rp_status attach_output(rp_session_replay *replay, uint32_t index) {
    const rp_slot_kind kind = RP_SLOT_OUTPUT;
    rp_tensor_table *tensors = &replay->session->tensors;
    rp_stored_tensor *tensor = rp_slot_tensor(replay, kind, index);
    if (rp_tensor_table_is_marked(tensors, tensor)) {
        return explain_conflict(replay, tensor->use, kind, index);
    }
    rp_status status = rp_tensor_table_renew(tensors, replay->values[kind][index],
                                             rp_slot_layout(replay, kind, index), &tensor);
    RP_TRY(blame_slot(status, replay, kind, index));
    rp_tensor_table_mark(tensors, tensor, kind, index);
    replay->addresses[kind][index] = rp_stored_tensor_data(tensor);
    return RP_OK;
}

rp_status rp_tensors_attach(rp_session_replay *replay) {
    rp_tensor_table_clear_marks(&replay->session->tensors);
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_INPUT); index++) {
        RP_TRY(attach_for_reading(replay, RP_SLOT_INPUT, index));
    }
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_STATE); index++) {
        if (rp_role_of(replay, index) == RP_STATE_CONSTANT) {
            RP_TRY(attach_for_reading(replay, RP_SLOT_STATE, index));
        }
    }
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_STATE); index++) {
        if (rp_role_of(replay, index) != RP_STATE_CONSTANT) {
            RP_TRY(attach_for_update(replay, index));
        }
    }
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        RP_TRY(attach_output(replay, index));
    }
    return RP_OK;
}
