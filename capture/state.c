/* State and its updates, as optimizers and norms use them in captures and in streams alike. */
#include "capture/scope.h"
#include "reprise/stream.h"

#include <stdio.h>
#include <stdlib.h>

/* NULL unless `x` is a capture's state. */
static rp_slot *state_slot(const rp_tensor *x) {
    if (!x->capture || x->value == RP_NONE) {
        return NULL;
    }
    rp_ir *ir = x->capture->ir;
    const rp_node *node = rp_ir_node(ir, x->value);
    return node->op == RP_OP_STATE ? &ir->slots[RP_SLOT_STATE].items[node->slot] : NULL;
}

const char *rp_state_name(const rp_tensor *x) {
    const rp_slot *slot = state_slot(x);
    return slot ? slot->name : rp_is_handle(x) ? "a tensor" : NULL;
}

static rp_tensor *declare_companion(rp_tensor *owner, const char *name, bool shared, rp_dtype dtype,
                                    rp_shape shape) {
    rp_capture *capture = owner->capture;
    uint32_t index = shared ? rp_ir_find_slot(capture->ir, RP_SLOT_STATE, name) : RP_NONE;
    if (index != RP_NONE) {
        return capture->values.items[capture->ir->slots[RP_SLOT_STATE].items[index].value].tensor;
    }
    char *whole = NULL;
    if (!shared && asprintf(&whole, "%s.%s", rp_state_name(owner), name) < 0) {
        return rp_capture_fail(capture, "optimizer", rp_out_of_memory());
    }
    rp_tensor *state = rp_capture_state_filled(capture, shared ? name : whole, dtype, shape, 0);
    free(whole);
    return state;
}

rp_tensor *rp_state_companion(rp_tensor *owner, const char *name, bool shared, rp_dtype dtype,
                              rp_shape shape) {
    RP_RETURN_FAILED(rp_check_operands("optimizer", &owner, 1));
    if (!rp_is_handle(owner)) {
        return declare_companion(owner, name, shared, dtype, shape);
    }
    rp_tensor *companion = NULL;
    rp_status status =
        rp_handle_companion(rp_handle_of(owner), name, &(rp_tensor_type){dtype, shape}, &companion);
    return status ? rp_capture_fail(rp_capture_of(owner), "optimizer", status) : companion;
}

rp_tensor *rp_state_latest(rp_tensor *state) {
    const rp_slot *slot = state_slot(state);
    bool updated = slot && slot->update != RP_NONE;
    return updated ? state->capture->values.items[slot->update].tensor : state;
}

typedef struct update {
    rp_capture *capture;
    rp_tensor *state;
    rp_tensor *value;
    bool replaces;
} update;

static rp_status set_update(void *context) {
    const update *pair = context;
    RP_TRY(rp_capture_admit(pair->capture, pair->state));
    RP_TRY(rp_capture_admit(pair->capture, pair->value));
    rp_slot *slot = state_slot(pair->state);
    if (!slot) {
        return rp_fail(RP_INVALID_ARGUMENT, "only state can be updated, and this %s is not state",
                       RP_TYPE_OF(pair->state));
    }
    if (pair->replaces) {
        slot->update = RP_NONE;
    }
    rp_ir *ir = pair->capture->ir;
    return rp_ir_set_update(ir, rp_ir_node(ir, slot->value)->slot, pair->value->value);
}

void rp_capture_update(rp_capture *capture, rp_tensor *state, rp_tensor *value) {
    rp_capture_try_statement(capture, __func__, set_update,
                             &(update){capture, state, value, false});
}

rp_tensor *rp_state_replace(rp_tensor *state, rp_tensor *value) {
    RP_OPERANDS(state, value);
    if (rp_is_handle(state)) {
        return rp_assign(state, value);
    }
    rp_capture *capture = rp_capture_of(state);
    bool set =
        rp_capture_try(capture, "update", set_update, &(update){capture, state, value, true});
    return set ? value : &capture->failed;
}
