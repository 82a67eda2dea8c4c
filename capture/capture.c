/* Beginning and ending a capture, and declaring its slots. */
#include "capture/recording.h"
#include "graph/graph.h"

#include <stdlib.h>

/* Stands in for a capture that could not be allocated. Being failed, it is never written to. */
static rp_capture exhausted = {
    .failed = {.capture = &exhausted, .value = RP_NONE},
    .mistake = {.placed = true},
};

static rp_status create_graph(void *context) {
    rp_capture *capture = context;
    capture->ir = rp_ir_create(&capture->arena);
    capture->label = rp_capture_label(capture, (rp_label){0});
    return RP_OK;
}

rp_capture *rp_capture_begin(void) {
    static atomic_uint serial;
    rp_capture *capture = calloc(1, sizeof *capture);
    if (!capture) {
        return &exhausted;
    }
    capture->serial = atomic_fetch_add(&serial, 1);
    capture->failed = (rp_tensor){.capture = capture, .value = RP_NONE};
    rp_status status = rp_arena_guard(&capture->arena, create_graph, capture);
    if (status) {
        rp_status_free(status);
        rp_arena_release(&capture->arena);
        free(capture);
        return &exhausted;
    }
    return capture;
}

static rp_status finish(rp_capture *capture, rp_graph **out_graph) {
    const rp_first_mistake *mistake = &capture->mistake;
    if (mistake->status) {
        return rp_status_prefix(mistake->status, "%s", mistake->place.text);
    }
    if (!out_graph) {
        return rp_fail(RP_INVALID_ARGUMENT, "rp_capture_end: out_graph is NULL");
    }
    return rp_graph_from_ir(capture->ir, out_graph);
}

rp_status rp_capture_end(rp_capture *capture, rp_graph **out_graph) {
    if (out_graph) {
        *out_graph = NULL;
    }
    RP_REQUIRE(capture);
    if (capture == &exhausted) {
        return rp_out_of_memory();
    }
    rp_status status = finish(capture, out_graph);
    rp_arena_release(&capture->arena);
    free(capture);
    return status;
}

typedef struct declaration {
    rp_capture *capture;
    rp_slot_kind kind;
    const char *name;
    rp_attributes type;
    const double *initial;
    rp_tensor *tensor;
    rp_dim dim;
} declaration;

/* Names the slot that was added last. */
static rp_status name_slot(const declaration *slot) {
    if (!slot->name) {
        return rp_fail(RP_INVALID_ARGUMENT, "the name is NULL");
    }
    rp_ir *ir = slot->capture->ir;
    return rp_ir_name_slot(ir, slot->kind, ir->slots[slot->kind].count - 1, slot->name);
}

static rp_status declare_extent(void *context) {
    declaration *slot = context;
    rp_ir *ir = slot->capture->ir;
    rp_extent extent = slot->kind == RP_SLOT_DIM ? rp_ir_add_dim(ir) : rp_ir_add_range(ir);
    RP_TRY(name_slot(slot));
    slot->dim = rp_dim_of_extent(slot->capture, extent);
    return RP_OK;
}

rp_dim rp_capture_dim(rp_capture *capture, const char *name) {
    declaration slot = {capture, RP_SLOT_DIM, name, .dim = RP_FAILED_DIM};
    rp_capture_try_statement(capture, __func__, declare_extent, &slot);
    return slot.dim;
}

rp_range rp_capture_range(rp_capture *capture, const char *name, rp_dim length) {
    declaration slot = {capture, RP_SLOT_RANGE, name, .dim = RP_FAILED_DIM};
    rp_capture_try_statement(capture, __func__, declare_extent, &slot);
    return RP_RANGE(slot.dim, length);
}

static rp_status set_initial(const declaration *slot) {
    rp_dtype dtype = slot->tensor->dtype;
    double initial = *slot->initial;
    if (!rp_dtype_holds(dtype, initial)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s cannot hold %.17g", rp_dtype_name(dtype), initial);
    }
    rp_ir *ir = slot->capture->ir;
    rp_slot *state = &ir->slots[RP_SLOT_STATE].items[rp_ir_node(ir, slot->tensor->value)->slot];
    state->has_initial = true;
    state->initial = initial;
    return RP_OK;
}

static rp_status declare_value(void *context) {
    static const rp_op ops[RP_SLOT_KINDS] = {
        [RP_SLOT_INPUT] = RP_OP_INPUT,
        [RP_SLOT_STATE] = RP_OP_STATE,
        [RP_SLOT_SCALAR] = RP_OP_SCALAR,
    };
    declaration *slot = context;
    rp_node node = {.op = ops[slot->kind]};
    RP_TRY(rp_capture_append(slot->capture, node, &slot->type, &slot->tensor));
    RP_TRY(name_slot(slot));
    return slot->initial ? set_initial(slot) : RP_OK;
}

static rp_tensor *declare(const char *function, declaration slot, rp_dtype dtype, rp_shape shape) {
    RP_RETURN_FAILED(rp_check_shape(function, slot.capture, shape, 0));
    slot.type = rp_with_shape(RP_ATTRIBUTES(dtype), shape);
    bool declared = rp_capture_try(slot.capture, function, declare_value, &slot);
    return declared ? slot.tensor : &slot.capture->failed;
}

rp_tensor *rp_capture_input(rp_capture *capture, const char *name, rp_dtype dtype, rp_shape shape) {
    return declare(__func__, (declaration){capture, RP_SLOT_INPUT, .name = name}, dtype, shape);
}

rp_tensor *rp_capture_scalar(rp_capture *capture, const char *name, rp_dtype dtype) {
    declaration slot = {capture, RP_SLOT_SCALAR, .name = name};
    return declare(__func__, slot, dtype, RP_SHAPE());
}

rp_tensor *rp_capture_state(rp_capture *capture, const char *name, rp_dtype dtype, rp_shape shape) {
    return declare(__func__, (declaration){capture, RP_SLOT_STATE, .name = name}, dtype, shape);
}

rp_tensor *rp_capture_state_filled(rp_capture *capture, const char *name, rp_dtype dtype,
                                   rp_shape shape, double initial) {
    declaration slot = {capture, RP_SLOT_STATE, name, .initial = &initial};
    return declare(__func__, slot, dtype, shape);
}

static rp_status declare_output(void *context) {
    declaration *slot = context;
    RP_TRY(rp_capture_admit(slot->capture, slot->tensor));
    RP_TRY(rp_ir_add_output(slot->capture->ir, slot->tensor->value));
    return name_slot(slot);
}

void rp_capture_output(rp_capture *capture, const char *name, rp_tensor *value) {
    declaration slot = {capture, RP_SLOT_OUTPUT, name, .tensor = value};
    rp_capture_try_statement(capture, __func__, declare_output, &slot);
}

/* NULL unless `x` is a state. */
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
    return slot ? slot->name : NULL;
}

rp_tensor *rp_find_state(const rp_capture *capture, const char *name) {
    uint32_t index = rp_ir_find_slot(capture->ir, RP_SLOT_STATE, name);
    if (index == RP_NONE) {
        return NULL;
    }
    return capture->values.items[capture->ir->slots[RP_SLOT_STATE].items[index].value].tensor;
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
    rp_capture *capture = state->capture;
    bool set =
        rp_capture_try(capture, "update", set_update, &(update){capture, state, value, true});
    return set ? value : &capture->failed;
}
