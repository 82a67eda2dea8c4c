/* Reverse-mode differentiation.
 *
 * The first gradient of a loss lists every float value that the loss depends on, with its uses.
 * Each request then walks from its values up to those that earlier requests have reached, and
 * differentiates the uses that it met, the latest op first. So every use is differentiated at most
 * once, only if it lies between a requested value and the loss, and the terms of a gradient are
 * added in an order that does not depend on the requests. */
#include "capture/derivatives.h"
#include "capture/precedent.h"
#include "capture/scope.h"

#include <stdlib.h>

typedef struct rp_custom {
    rp_backward call;
    rp_backward_function function;
    bool is_pure;
} rp_custom;

/* Slices of one value that do not overlap have their gradients written into one tensor of zeros,
 * which saves adding up padded tensors. The limit keeps the search for an overlap short. */
enum {
    MAX_PATCHES = 64,
};

typedef struct patch {
    int64_t axis;
    rp_extent start;
    rp_extent end;
} patch;

/* A value that the loss depends on. */
typedef struct ancestor {
    rp_value value;
    uint32_t last_use;
    bool reached;
    rp_tensor *gradient; /* the sum so far, without the patches; NULL is zero */
    rp_tensor *patched;
    RP_VECTOR(patch) patches;
    rp_tensor *shared;            /* see rp_edge */
    rp_tensor **custom_gradients; /* once its hand-written gradient has run */
} ancestor;

typedef struct use {
    rp_value position; /* the user's value */
    uint32_t user;     /* these two are ancestors */
    uint32_t used;
    uint32_t index;    /* among the user's operands */
    uint32_t previous; /* use of the same value */
} use;

typedef struct rp_backward_pass {
    rp_capture *capture;
    RP_VECTOR(ancestor) ancestors; /* the loss is the first */
    RP_VECTOR(use) uses;
    rp_interner by_value;
    bool running;
    bool has_shortcuts; /* see `serve` */

    /* Of the present request. */
    rp_indices unexplored;
    RP_VECTOR(use) pending;
} rp_backward_pass;

static rp_tensor *tensor_of(const rp_capture *capture, rp_value value) {
    return capture->values.items[value].tensor;
}

static uint32_t ancestor_of(rp_backward_pass *pass, rp_value value) {
    rp_arena *arena = &pass->capture->arena;
    uint32_t index = rp_intern(arena, &pass->by_value, &value, sizeof value, pass->ancestors.count);
    if (index == pass->ancestors.count) {
        RP_PUSH(arena, &pass->ancestors, {.value = value, .last_use = RP_NONE});
    }
    return index;
}

static void add_use(rp_backward_pass *pass, uint32_t user, uint32_t index, rp_value operand) {
    if (!rp_dtype_is_float(tensor_of(pass->capture, operand)->dtype)) {
        return;
    }
    uint32_t used = ancestor_of(pass, operand);
    ancestor *ancestors = pass->ancestors.items;
    RP_PUSH(&pass->capture->arena, &pass->uses,
            {ancestors[user].value, user, used, index, ancestors[used].last_use});
    ancestors[used].last_use = pass->uses.count - 1;
}

static void list_ancestors(rp_backward_pass *pass, rp_value loss) {
    const rp_capture *capture = pass->capture;
    for (uint32_t user = ancestor_of(pass, loss); user < pass->ancestors.count; user++) {
        rp_value value = pass->ancestors.items[user].value;
        const rp_custom *custom = capture->values.items[value].custom;
        const rp_node *node = rp_ir_node(capture->ir, value);
        pass->has_shortcuts &=
            (!custom || custom->is_pure) && !capture->values.items[value].severed;
        for (uint32_t i = 0; custom && i < custom->call.count; i++) {
            add_use(pass, user, i, custom->call.inputs[i]->value);
        }
        for (uint32_t i = 0; !rp_op_stops_gradient(node->op) && i < node->operand_count; i++) {
            add_use(pass, user, i, node->operands[i]);
        }
    }
}

/* New nodes belong to the gradient of the op that made `value`. */
static void label_as_gradient_of(rp_capture *capture, rp_value value) {
    capture->label = rp_capture_gradient_label(capture, rp_ir_node(capture->ir, value)->source);
}

static rp_backward_pass *pass_of(rp_tensor *loss) {
    rp_capture *capture = rp_capture_of(loss);
    rp_backward_pass *pass = capture->values.items[loss->value].pass;
    if (!pass) {
        pass = RP_NEW(&capture->arena, rp_backward_pass, 1);
        pass->capture = capture;
        pass->has_shortcuts = true;
        capture->values.items[loss->value].pass = pass;
        list_ancestors(pass, loss->value);
        label_as_gradient_of(capture, loss->value);
        pass->ancestors.items[0].gradient = rp_ones_like(loss);
    }
    return pass;
}

static void reach(rp_backward_pass *pass, uint32_t index) {
    if (index != RP_NONE && !pass->ancestors.items[index].reached) {
        pass->ancestors.items[index].reached = true;
        RP_PUSH(&pass->capture->arena, &pass->unexplored, index);
    }
}

static int latest_first(const void *left, const void *right) {
    const use *a = left;
    const use *b = right;
    if (a->position != b->position) {
        return a->position > b->position ? -1 : 1;
    }
    return (a->index > b->index) - (a->index < b->index);
}

static void find_pending_uses(rp_backward_pass *pass) {
    pass->pending.count = 0;
    while (pass->unexplored.count) {
        uint32_t index = pass->unexplored.items[--pass->unexplored.count];
        uint32_t next = pass->ancestors.items[index].last_use;
        for (; next != RP_NONE; next = pass->uses.items[next].previous) {
            RP_PUSH(&pass->capture->arena, &pass->pending, pass->uses.items[next]);
            reach(pass, pass->uses.items[next].user);
        }
    }
    if (pass->pending.count) {
        qsort(pass->pending.items, pass->pending.count, sizeof(use), latest_first);
    }
}

static void accumulate(ancestor *target, rp_tensor *term) {
    if (term) {
        target->gradient = target->gradient ? rp_add(target->gradient, term) : term;
    }
}

/* The gradient so far, with the patches. */
static rp_tensor *settle(ancestor *target) {
    accumulate(target, target->patched);
    target->patched = NULL;
    target->patches.count = 0;
    return target->gradient;
}

static bool has_room_for(rp_extents *table, const ancestor *target, patch next) {
    for (uint32_t i = 0; i < target->patches.count; i++) {
        patch other = target->patches.items[i];
        if (other.axis != next.axis || !(rp_extent_at_most(table, other.end, next.start) ||
                                         rp_extent_at_most(table, next.end, other.start))) {
            return false;
        }
    }
    return target->patches.count < MAX_PATCHES;
}

static void add_patch(rp_capture *capture, ancestor *target, const rp_node *slice,
                      rp_tensor *gradient) {
    rp_extents *table = capture->ir->extents;
    const int64_t *attributes = slice->attributes;
    patch next = {attributes[RP_SLICE_AXIS], attributes[RP_SLICE_START], 0};
    next.end = rp_extent_add(table, next.start, attributes[RP_SLICE_LENGTH]);
    if (!has_room_for(table, target, next)) {
        settle(target);
    }
    RP_PUSH(&capture->arena, &target->patches, next);
    rp_tensor *base =
        target->patched ? target->patched : rp_zeros_like(tensor_of(capture, target->value));
    target->patched = rp_record(RP_OP_OVERWRITE, RP_TENSORS(base, gradient),
                                RP_ATTRIBUTES(next.axis, 1, rp_dim_of_extent(capture, next.start)));
}

static rp_tensor *no_gradient(rp_capture *capture, rp_value value) {
    bool is_gradient = capture->ir->labels.items[rp_ir_node(capture->ir, value)->source].backward;
    rp_status status = rp_fail(RP_UNSUPPORTED, "%s",
                               is_gradient ? "this gradient has no gradient of its own"
                                           : "this function has no gradient");
    return rp_capture_fail(capture, "grad", status);
}

static rp_tensor *custom_term(rp_capture *capture, ancestor *user, uint32_t index) {
    const rp_custom *custom = capture->values.items[user->value].custom;
    if (!custom->function) {
        return no_gradient(capture, user->value);
    }
    if (!user->custom_gradients) {
        user->custom_gradients = RP_NEW(&capture->arena, rp_tensor *, custom->call.count);
        rp_backward call = custom->call;
        call.gradient = user->gradient;
        custom->function(&call, user->custom_gradients);
    }
    rp_tensor *term = user->custom_gradients[index];
    rp_tensor *input = custom->call.inputs[index];
    if (!term) {
        return NULL;
    }
    RP_RETURN_FAILED(rp_check_operands("grad", RP_TENSORS(input, term)));
    return rp_conform("grad", term, "a hand-written gradient", input->dtype, input->shape);
}

static rp_tensor *primitive_term(rp_capture *capture, ancestor *user, uint32_t index) {
    const rp_node *node = rp_ir_node(capture->ir, user->value);
    rp_derivative derivative = rp_derivative_of(node->op);
    if (!derivative) {
        return no_gradient(capture, user->value);
    }
    rp_edge edge = {
        .op = node->op,
        .attributes.count = node->attribute_count,
        .index = index,
        .result = tensor_of(capture, user->value),
        .gradient = user->gradient,
        .shared = &user->shared,
    };
    for (uint32_t i = 0; i < node->operand_count; i++) {
        edge.operands[i] = tensor_of(capture, node->operands[i]);
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        int64_t attribute = node->attributes[i];
        bool is_extent = rp_op_attribute_is_extent(node->op, i);
        edge.attributes.items[i] = is_extent ? rp_dim_of_extent(capture, attribute) : attribute;
    }
    /* The term may spell its extents with other dims, which the op has required to be equal. */
    return rp_expand(derivative(&edge), edge.operands[index]->shape);
}

/* The gradient of a slice whose start is a slot starts at one too. */
static void vary_starts(rp_capture *capture, rp_value first) {
    for (rp_value value = first; value < capture->values.count; value++) {
        rp_op op = rp_ir_node(capture->ir, value)->op;
        if (op == RP_OP_SLICE || op == RP_OP_OVERWRITE) {
            rp_varying(tensor_of(capture, value));
        }
    }
}

static void differentiate(rp_backward_pass *pass, use next) {
    rp_capture *capture = pass->capture;
    ancestor *user = &pass->ancestors.items[next.user];
    ancestor *used = &pass->ancestors.items[next.used];
    label_as_gradient_of(capture, user->value);
    if (!settle(user)) {
        return;
    }
    const rp_node *node = rp_ir_node(capture->ir, user->value);
    rp_value first_new = capture->ir->nodes.count;
    if (capture->values.items[user->value].custom) {
        accumulate(used, custom_term(capture, user, next.index));
    } else if (node->op == RP_OP_SLICE && node->attributes[RP_SLICE_STEP] == 1) {
        add_patch(capture, used, node, user->gradient);
    } else {
        accumulate(used, primitive_term(capture, user, next.index));
    }
    if (capture->values.items[user->value].varies) {
        capture->values.items[user->value].pinned = true;
        vary_starts(capture, first_new);
    }
}

typedef struct request {
    rp_tensor *loss;
    rp_tensor *const *xs;
    size_t count;
    rp_tensor **out_gradients;
} request;

static uint32_t find_ancestor(const rp_backward_pass *pass, const rp_tensor *x) {
    return rp_interner_find(&pass->by_value, &x->value, sizeof x->value);
}

/* In a stream, an answer of zero could hide that the caller meant another value. */
static rp_status resolve_all(const request *call, rp_tensor **out_values) {
    rp_capture *capture = call->loss->capture;
    for (size_t i = 0; i < call->count; i++) {
        rp_value value = RP_NONE;
        RP_TRY(rp_capture_resolve(capture, call->xs[i], &value));
        out_values[i] = tensor_of(capture, value);
        rp_trace(capture, RP_EVENT_DETAIL, value);
        if (rp_is_handle(call->xs[i]) && value > call->loss->value &&
            rp_scope_find_tie(rp_scope_of(capture), call->xs[i])->changed) {
            return rp_fail(RP_INVALID_ARGUMENT,
                           "this %s has been changed since the loss was computed",
                           RP_TYPE_OF(call->xs[i]));
        }
    }
    return RP_OK;
}

static rp_status check_reach(const rp_backward_pass *pass) {
    const rp_capture *capture = pass->capture;
    for (uint32_t i = 0; capture->has_severed && i < pass->ancestors.count; i++) {
        const ancestor *input = &pass->ancestors.items[i];
        if (capture->values.items[input->value].severed && !input->reached) {
            return rp_fail(RP_INVALID_ARGUMENT,
                           "the loss depends on %s from another scope, and no gradient crosses "
                           "scopes; use rp_detach if none is wanted",
                           RP_TYPE_OF(tensor_of(capture, input->value)));
        }
    }
    return RP_OK;
}

static rp_status answer(const request *call, rp_backward_pass *pass, rp_tensor *const *xs) {
    rp_capture *capture = pass->capture;
    if (pass->running) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "a hand-written gradient asks for a gradient of the loss that it serves");
    }
    pass->running = true;
    for (size_t i = 0; i < call->count; i++) {
        reach(pass, find_ancestor(pass, xs[i]));
    }
    RP_TRY(check_reach(pass));
    find_pending_uses(pass);
    for (uint32_t i = 0; i < pass->pending.count && !capture->mistake.status; i++) {
        differentiate(pass, pass->pending.items[i]);
    }
    for (size_t i = 0; i < call->count; i++) {
        rp_tensor *x = xs[i];
        uint32_t index = find_ancestor(pass, x);
        label_as_gradient_of(capture, x->value);
        rp_tensor *gradient = index == RP_NONE ? NULL : settle(&pass->ancestors.items[index]);
        call->out_gradients[i] = gradient ? gradient : rp_zeros_like(x);
    }
    pass->running = false;
    return RP_OK;
}

/* A shortcut leaves no pass, so a later request for which there is none starts its own. That shows
 * only if it calls a user's function, or meets an input from another scope, for a second time. */
static rp_status serve(void *context) {
    const request *call = context;
    rp_capture *capture = call->loss->capture;
    size_t size = call->count * sizeof(rp_tensor *);
    rp_tensor **xs = RP_NEW(&capture->arena, rp_tensor *, call->count);
    rp_trace(capture, RP_EVENT_GRADIENT, call->loss->value);
    RP_TRY(resolve_all(call, xs));
    rp_tensor *const *known = rp_shortcut_take(capture);
    for (size_t i = 0; known && i < call->count; i++) {
        call->out_gradients[i] = known[i];
    }
    if (known) {
        return RP_OK;
    }
    rp_milestone start = rp_milestone_of(capture);
    rp_backward_pass *pass = pass_of(call->loss);
    RP_TRY(answer(call, pass, xs));
    if (pass->has_shortcuts) {
        rp_shortcut_leave(capture, start, call->out_gradients, size);
    }
    return RP_OK;
}

static rp_tensor *gradients(request call) {
    RP_RETURN_FAILED(rp_check_list("grad", call.loss, call.xs, call.count));
    rp_capture *capture = rp_capture_of(call.loss);
    if (!call.out_gradients && call.count) {
        return rp_mistake(capture, "grad", "out_gradients is NULL");
    }
    if (!rp_dtype_is_float(call.loss->dtype) || rp_numel(call.loss) != 1) {
        return rp_mistake(capture, "grad", "the loss must be a float of one element, not %s",
                          RP_TYPE_OF(call.loss));
    }
    for (size_t i = 0; i < call.count; i++) {
        if (!rp_dtype_is_float(call.xs[i]->dtype)) {
            return rp_mistake(capture, "grad", "only floats have gradients, and this is %s",
                              RP_TYPE_OF(call.xs[i]));
        }
    }
    call.loss = rp_present(call.loss);
    uint32_t label = capture->label;
    bool served = rp_capture_try(capture, "grad", serve, &call);
    capture->label = label;
    return served ? call.loss : &capture->failed;
}

rp_tensor *rp_grads(rp_tensor *loss, rp_tensor *const *xs, size_t count,
                    rp_tensor **out_gradients) {
    return rp_spread_failure(gradients((request){loss, xs, count, out_gradients}), out_gradients,
                             count);
}

rp_tensor *rp_grad(rp_tensor *loss, rp_tensor *x) {
    rp_tensor *gradient = NULL;
    rp_grads(loss, &x, 1, &gradient);
    return gradient;
}

typedef struct attachment {
    rp_custom custom;
    size_t saved_size;
} attachment;

static rp_status attach(void *context) {
    attachment *given = context;
    rp_backward *call = &given->custom.call;
    rp_capture *capture = rp_capture_of(call->result);
    rp_arena *arena = &capture->arena;
    rp_tensor **inputs = RP_NEW(arena, rp_tensor *, call->count);
    rp_trace(capture, RP_EVENT_CUSTOM_GRADIENT, given->custom.is_pure);
    if (given->custom.is_pure) {
        rp_trace_bytes(capture, &given->custom.function, sizeof given->custom.function);
        rp_trace_bytes(capture, call->saved, given->saved_size);
    }
    for (size_t i = 0; i < call->count; i++) {
        rp_value value = RP_NONE;
        RP_TRY(rp_capture_resolve(capture, call->inputs[i], &value));
        inputs[i] = tensor_of(capture, value);
        rp_trace(capture, RP_EVENT_DETAIL, value);
        capture->values.items[call->result->value].differentiable |=
            capture->values.items[value].differentiable;
    }
    call->inputs = inputs;
    call->saved = call->saved ? rp_arena_copy(arena, call->saved, given->saved_size, 1) : NULL;
    capture->values.items[call->result->value].custom =
        rp_arena_copy(arena, &given->custom, 1, sizeof given->custom);
    return RP_OK;
}

static rp_tensor *with_gradient(attachment given) {
    static const char function[] = "rp_custom_gradient";
    rp_backward *call = &given.custom.call;
    RP_RETURN_FAILED(rp_check_list(function, call->result, call->inputs, call->count));
    rp_capture *capture = rp_capture_of(call->result);
    if (!call->saved && given.saved_size) {
        return rp_mistake(capture, function, "`saved` is NULL, but has a size");
    }
    if (!rp_dtype_is_float(call->result->dtype)) {
        return rp_present(call->result);
    }
    /* The copy stops the gradient of the primitives, and leaves `result` as it is for others. */
    call->result = rp_detach(call->result);
    return rp_capture_try(capture, function, attach, &given) ? call->result : &capture->failed;
}

rp_tensor *rp_custom_gradient(rp_tensor *result, rp_tensor *const *inputs, size_t count,
                              rp_backward_function function, const void *saved, size_t saved_size) {
    return with_gradient(
        (attachment){{{NULL, result, inputs, count, saved}, function, false}, saved_size});
}

rp_tensor *rp_pure_gradient(rp_tensor *result, rp_tensor *const *inputs, size_t count,
                            rp_backward_function function, const void *saved, size_t saved_size) {
    return with_gradient(
        (attachment){{{NULL, result, inputs, count, saved}, function, true}, saved_size});
}
