/* Beginning and ending a capture, and declaring its slots. */
#include "capture/recording.h"
#include "graph/graph.h"
#include "reprise/collective.h"

#include <stdio.h>
#include <stdlib.h>

/* Stands in for a capture that could not be allocated. Being failed, it is never written to. */
static rp_capture exhausted = {
    .failed = {.capture = &exhausted, .value = RP_NONE},
    .mistake = {.placed = true},
};

/* A loop that makes up names would add labels for ever. */
enum {
    MOST_KEPT_LABELS = 1 << 14
};

static rp_status create_graph(void *context) {
    rp_capture *capture = context;
    uint32_t room = capture->values.count; /* the next scope is likely to be as long */
    capture->values.count = 0;
    capture->ir = rp_ir_create(&capture->arena);
    RP_RESERVE(&capture->arena, &capture->ir->nodes, room);
    RP_RESERVE(&capture->arena, &capture->values, room);
    capture->label = rp_capture_label(capture, (rp_label){"", "", "", 0, false});
    return RP_OK;
}

/* The nodes stay in their places, for the scope to follow. It never looks at the slots. */
static void rewind_graph(rp_capture *capture, rp_ir *ir) {
    capture->ir = ir;
    capture->values.count = ir->nodes.count = 0;
    ir->draws = 0;
}

bool rp_capture_restart(rp_capture *capture) {
    static atomic_uint serial;
    if (capture->labels.list.count > MOST_KEPT_LABELS) {
        rp_arena_release(&capture->labels.arena);
        capture->labels = (rp_labels){0};
        capture->precedent.length = 0;
        rp_arena_reset(&capture->arena);
    }
    rp_status_free(capture->mistake.status);
    rp_ir *ir = capture->ir;
    *capture = (rp_capture){.arena = capture->arena,
                            .values = capture->values,
                            .serial = ++serial,
                            .failed = {.capture = capture, .value = RP_NONE},
                            .labels = capture->labels,
                            .precedent = capture->precedent};
    if (capture->precedent.length > 0) {
        rewind_graph(capture, ir);
        return true;
    }
    capture->precedent = (rp_precedent){.leads = true};
    rp_status status = rp_arena_guard(&capture->arena, create_graph, capture);
    rp_status_free(status);
    return !status;
}

void rp_capture_clear(rp_capture *capture) {
    rp_status_free(capture->mistake.status);
    rp_arena_release(&capture->arena);
    rp_arena_release(&capture->labels.arena);
}

rp_capture *rp_capture_begin(void) {
    rp_capture *capture = calloc(1, sizeof *capture);
    if (capture && !rp_capture_restart(capture)) {
        rp_capture_clear(capture);
        free(capture);
        return &exhausted;
    }
    return capture ? capture : &exhausted;
}

rp_status rp_capture_status(const rp_capture *capture) {
    const rp_first_mistake *mistake = &capture->mistake;
    return mistake->status
               ? rp_status_prefix(rp_status_copy(mistake->status), "%s", mistake->place.text)
               : rp_out_of_memory();
}

static rp_status finish(rp_capture *capture, rp_graph **out_graph) {
    if (rp_capture_has_failed(capture)) {
        return rp_capture_status(capture);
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
    if (capture->device) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "rp_capture_end: this is a scope, which rp_scope_end ends");
    }
    rp_status status = finish(capture, out_graph);
    rp_capture_clear(capture);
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
    if (slot->capture->device) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "a scope declares nothing: it finds its slots by itself");
    }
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
        [RP_SLOT_COMMUNICATOR] = RP_OP_COMMUNICATOR,
    };
    declaration *slot = context;
    RP_TRY(rp_capture_append(slot->capture, ops[slot->kind], NULL, 0, slot->type.items,
                             slot->type.count, &slot->tensor));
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

static rp_dim declare_seat(rp_capture *capture, rp_slot_kind kind, const char *name,
                           const char *part) {
    char *whole = NULL;
    declaration slot = {capture, kind, .dim = RP_FAILED_DIM};
    if (name && asprintf(&whole, "%s.%s", name, part) < 0) {
        rp_capture_fail(capture, "capture_communicator", rp_out_of_memory());
        return slot.dim;
    }
    slot.name = whole;
    rp_capture_try(capture, "capture_communicator", declare_extent, &slot);
    free(whole);
    return slot.dim;
}

rp_tensor *rp_capture_communicator(rp_capture *capture, const char *name) {
    RP_CHECK(capture, capture);
    rp_dim size = declare_seat(capture, RP_SLOT_DIM, name, "size");
    rp_dim own = declare_seat(capture, RP_SLOT_RANGE, name, "rank");
    declaration slot = {capture, RP_SLOT_COMMUNICATOR, name, .type = RP_ATTRIBUTES(size, own)};
    return rp_capture_try(capture, __func__, declare_value, &slot) ? slot.tensor : &capture->failed;
}

static rp_status declare_output(void *context) {
    declaration *slot = context;
    RP_TRY(rp_capture_admit(slot->capture, slot->tensor));
    RP_TRY(slot->capture->device ? RP_OK
                                 : rp_ir_add_output(slot->capture->ir, slot->tensor->value));
    return name_slot(slot);
}

void rp_capture_output(rp_capture *capture, const char *name, rp_tensor *value) {
    declaration slot = {capture, RP_SLOT_OUTPUT, name, .tensor = value};
    rp_capture_try_statement(capture, __func__, declare_output, &slot);
}
