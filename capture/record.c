/* Appending primitives to a capture, and failing it. */
#include "capture/precedent.h"
#include "capture/scope.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    FEW_OPERANDS = 8,
    BAD_RANK = RP_MAX_ATTRIBUTES + 1, /* as a count of attributes */
};

rp_tensor *rp_capture_fail(rp_capture *capture, const char *function, rp_status status) {
    if (rp_capture_has_failed(capture)) {
        rp_status_free(status);
        return &capture->failed;
    }
    capture->head.serves = 0;
    rp_label label = capture->ir->labels.items[capture->label];
    if (!*label.function) {
        label.function = strncmp(function, "rp_", 3) == 0 ? function + 3 : function;
    }
    capture->mistake = (rp_first_mistake){
        .status = status,
        .function = label.function,
        .scope = label.scope,
        .placed = label.line != 0, /* in a gradient, whose place is that of the forward op */
        .place = rp_label_phrase(&label),
    };
    return &capture->failed;
}

rp_tensor *rp_mistake(rp_capture *capture, const char *function, const char *format, ...) {
    char message[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(message, sizeof message, format, values);
    va_end(values);
    return rp_capture_fail(capture, function, rp_fail(RP_INVALID_ARGUMENT, "%s", message));
}

bool rp_capture_try(rp_capture *capture, const char *function, rp_status (*body)(void *),
                    void *context) {
    if (!capture || rp_capture_has_failed(capture)) {
        return false;
    }
    rp_status status = rp_arena_guard(&capture->arena, body, context);
    if (status) {
        rp_capture_fail(capture, function, status);
    }
    return !rp_capture_has_failed(capture);
}

bool rp_capture_try_statement(rp_capture *capture, const char *function, rp_status (*body)(void *),
                              void *context) {
    if (!capture || rp_capture_has_failed(capture)) {
        return false;
    }
    bool succeeded = rp_capture_try(capture, function, body, context);
    capture->mistake.in_statement = !succeeded;
    return succeeded;
}

/* For a tensor on which no op can be recorded. NULL if it is failed. */
static const char *problem_with(const rp_tensor *x) {
    if (!x) {
        return "a tensor is NULL";
    }
    return x->device ? "an op on a device's tensor needs a scope; begin one with rp_scope_begin"
                     : NULL;
}

static const char *objection_to(const rp_capture *capture, const rp_tensor *x) {
    if (!x->device) {
        return "a tensor belongs to another capture";
    }
    if (!capture->device) {
        return "a tensor is on a device; declare an input or state, and bind it to that";
    }
    if (x->device != capture->device) {
        return "a tensor is on another device; move it with rp_tensor_to";
    }
    return rp_is_handle(x) || rp_scope_is_open(x->capture)
               ? NULL
               : "a tensor is a temporary of another thread; that thread can share it with rp_keep";
}

rp_status rp_capture_admit(const rp_capture *capture, const rp_tensor *x) {
    if (x && x->capture == capture) {
        return RP_OK;
    }
    if (x && !x->capture && !x->device) {
        return rp_stray_status();
    }
    const char *problem = x ? objection_to(capture, x) : problem_with(x);
    return problem ? rp_fail(RP_INVALID_ARGUMENT, "%s", problem) : RP_OK;
}

rp_status rp_capture_resolve(rp_capture *capture, rp_tensor *x, rp_value *out_value) {
    *out_value = x->value;
    return x->capture == capture ? RP_OK : rp_scope_import(rp_scope_of(capture), x, out_value);
}

rp_tensor *rp_check_capture(const char *function, rp_capture *capture) {
    if (!capture) {
        return rp_stray_mistake(function, "the capture is NULL");
    }
    return rp_capture_has_failed(capture) ? &capture->failed : NULL;
}

static rp_tensor *admit_all(const char *function, rp_capture *capture, rp_tensor *const *tensors,
                            size_t count) {
    RP_RETURN_FAILED(rp_check_capture(function, capture));
    for (size_t i = 0; i < count; i++) {
        rp_status status = rp_capture_admit(capture, tensors[i]);
        if (status) {
            return rp_capture_fail(capture, function, status);
        }
    }
    return NULL;
}

rp_tensor *rp_check_any_operands(const char *function, rp_tensor *const *operands, size_t count) {
    if (!operands || count == 0) {
        return rp_stray_mistake(function, "the list of tensors is NULL or empty");
    }
    /* An explicit capture must hear of a mistake, even while a scope is open. */
    rp_capture *capture = NULL;
    for (size_t i = 0; i < count && (!capture || capture->device); i++) {
        bool decides = operands[i] && (!capture || (operands[i]->capture && !operands[i]->device));
        capture = decides ? rp_capture_of(operands[i]) : capture;
    }
    if (capture) {
        return admit_all(function, capture, operands, count);
    }
    const char *problem = problem_with(operands[0]);
    return problem ? rp_stray_mistake(function, problem) : operands[0];
}

rp_tensor *rp_check_list(const char *function, rp_tensor *known, rp_tensor *const *list,
                         size_t count) {
    /* If `known` has no capture to fail, that of the list has to hear of it. */
    rp_tensor *first = list && count ? list[0] : known;
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(known, first)));
    if (!list && count) {
        return rp_mistake(rp_capture_of(known), function, "a list of tensors is NULL");
    }
    return admit_all(function, rp_capture_of(known), list, count);
}

rp_attributes rp_with_shape(rp_attributes leading, rp_shape shape) {
    if (shape.rank < 0 || shape.rank > RP_MAX_RANK) {
        leading.count = BAD_RANK;
        return leading;
    }
    for (int axis = 0; axis < shape.rank; axis++) {
        leading.items[leading.count++] = shape.extents[axis];
    }
    return leading;
}

static rp_tensor *tensor_of(rp_capture *capture, rp_value value) {
    const rp_type *type = rp_ir_type(capture->ir, value);
    rp_tensor *tensor = RP_NEW(&capture->arena, rp_tensor, 1);
    tensor->value = value;
    tensor->dtype = type->dtype;
    tensor->shape.rank = type->rank;
    for (int axis = 0; axis < type->rank; axis++) {
        rp_extent extent = type->shape[axis];
        tensor->shape.extents[axis] =
            rp_extent_is_constant(extent) ? extent : rp_dim_of_extent(capture, extent);
    }
    return tensor;
}

/* What a value starts as, whether its node is new or the leader's. */
static inline rp_tensor *enlist(rp_capture *capture, rp_node *node, rp_value value) {
    rp_recorded *values = capture->values.items;
    rp_recorded *recorded = &values[value];
    bool differentiable = node->op == RP_OP_INPUT;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        differentiable |= values[node->operands[i]].differentiable;
    }
    recorded->differentiable = differentiable && recorded->passes_gradients;
    recorded->varies = false;
    recorded->custom = NULL;
    recorded->tensor->capture = capture;
    recorded->tensor->device = capture->device;
    node->source = capture->label;
    rp_trace(capture, RP_EVENT_NODE, capture->label);
    return recorded->tensor;
}

static inline rp_tensor *follow(rp_capture *capture, rp_node *node) {
    rp_value value = capture->values.count;
    capture->ir->nodes.count = capture->values.count = value + 1;
    if (node->op == RP_OP_RANDOM) {
        capture->ir->draws = (uint64_t)node->attributes[0] + 1;
    }
    return enlist(capture, node, value);
}

/* The leader's next node, if it is this but perhaps for which values its operands are. */
static inline rp_node *expected(const rp_capture *capture, rp_op op, size_t count,
                                const int64_t *attributes, size_t attribute_count) {
    rp_node *node = rp_precedent_next(capture);
    if (!node || node->op != op || node->operand_count != count ||
        node->attribute_count != attribute_count) {
        return NULL;
    }
    for (size_t i = 0; i < attribute_count; i++) {
        if (node->attributes[i] != attributes[i]) {
            return NULL;
        }
    }
    return node;
}

static rp_status add_node(rp_capture *capture, const rp_node *node, rp_tensor **out_tensor) {
    rp_node *next = rp_precedent_next(capture);
    if (next && rp_precedent_rebind(capture, next, node)) {
        *out_tensor = follow(capture, next);
        return RP_OK;
    }
    rp_precedent_depart(capture);
    rp_value value = RP_NONE;
    RP_TRY(rp_ir_add(capture->ir, node, &value));
    rp_tensor *tensor = tensor_of(capture, value);
    RP_PUSH(&capture->arena, &capture->values,
            {.tensor = tensor,
             .passes_gradients = node->op != RP_OP_COPY && rp_dtype_is_float(tensor->dtype)});
    *out_tensor = enlist(capture, &capture->ir->nodes.items[value], value);
    return RP_OK;
}

rp_status rp_capture_append(rp_capture *capture, rp_op op, const rp_value *operands, uint32_t count,
                            const int64_t *attributes, size_t attribute_count,
                            rp_tensor **out_tensor) {
    rp_node *next = expected(capture, op, count, attributes, attribute_count);
    for (uint32_t i = 0; next && i < count; i++) {
        next = next->operands[i] == operands[i] ? next : NULL;
    }
    if (next) {
        *out_tensor = follow(capture, next);
        return RP_OK;
    }
    if (attribute_count == BAD_RANK) {
        return rp_fail(RP_INVALID_ARGUMENT, "this needs a tensor of more than %d axes",
                       RP_MAX_RANK);
    }
    int64_t items[RP_MAX_ATTRIBUTES];
    for (uint32_t i = 0; i < attribute_count; i++) {
        items[i] = attributes[i];
        if (!rp_dim_is_number(items[i]) && rp_op_attribute_is_extent(op, i)) {
            RP_TRY(rp_extent_of_dim(capture, attributes[i], &items[i]));
        }
    }
    rp_node node;
    node.op = op;
    node.operands = operands;
    node.operand_count = count;
    node.attributes = items;
    node.attribute_count = (uint32_t)attribute_count;
    node.source = capture->label;
    return add_node(capture, &node, out_tensor);
}

typedef struct request {
    rp_capture *capture;
    rp_op op;
    rp_tensor *const *operands;
    uint32_t count;
    const int64_t *attributes;
    size_t attribute_count;
    rp_tensor *result;
} request;

static rp_status append(void *context) {
    request *call = context;
    rp_value few[FEW_OPERANDS];
    rp_value *values =
        call->count <= FEW_OPERANDS ? few : RP_NEW(&call->capture->arena, rp_value, call->count);
    for (uint32_t i = 0; i < call->count; i++) {
        RP_TRY(rp_capture_resolve(call->capture, call->operands[i], &values[i]));
    }
    return rp_capture_append(call->capture, call->op, values, call->count, call->attributes,
                             call->attribute_count, &call->result);
}

static inline rp_tensor *record_node(request *call) {
    rp_capture *capture = call->capture;
    if (capture->device) {
        rp_scope_pace(rp_scope_of(capture), call->op);
    }
    return rp_capture_try(capture, rp_op_table[call->op].name, append, call) ? call->result
                                                                             : &capture->failed;
}

/* The way of nearly every op of a loop. What the leader has done needs no check and no guard, and
 * fills no queue. NULL if this is not that, or if an operand has yet to be resolved. */
static inline rp_tensor *repeat(rp_capture *capture, rp_op op, rp_tensor *const *operands,
                                size_t count, const int64_t *attributes, size_t attribute_count) {
    rp_node *node = rp_is_current_scope(capture)
                        ? expected(capture, op, count, attributes, attribute_count)
                        : NULL;
    for (size_t i = 0; node && i < count; i++) {
        const rp_tensor *x = operands[i];
        node = x && x->capture == capture && x->value == node->operands[i] ? node : NULL;
    }
    return node ? follow(capture, node) : NULL;
}

rp_tensor *rp_record_with(rp_op op, rp_tensor *const *operands, size_t count,
                          const int64_t *attributes, size_t attribute_count) {
    rp_capture *first = operands[0] ? operands[0]->capture : NULL;
    rp_tensor *repeated = repeat(first, op, operands, count, attributes, attribute_count);
    if (repeated) {
        return repeated;
    }
    RP_RETURN_FAILED(rp_check_operands(rp_op_table[op].name, operands, count));
    return record_node(&(request){rp_capture_of(operands[0]), op, operands, (uint32_t)count,
                                  attributes, attribute_count, NULL});
}

rp_tensor *rp_record_source(rp_capture *capture, rp_op op, const int64_t *attributes,
                            size_t attribute_count) {
    rp_tensor *repeated = repeat(capture, op, NULL, 0, attributes, attribute_count);
    if (repeated) {
        return repeated;
    }
    RP_RETURN_FAILED(rp_check_capture(rp_op_table[op].name, capture));
    if (capture->device && !rp_is_current_scope(capture) && !rp_scope_is_open(capture)) {
        return rp_stray_mistake(rp_op_table[op].name, "the scope is not open on this thread");
    }
    return record_node(&(request){capture, op, NULL, 0, attributes, attribute_count, NULL});
}

static rp_status resolve(void *context) {
    request *call = context;
    rp_value value = RP_NONE;
    RP_TRY(rp_capture_resolve(call->capture, call->result, &value));
    call->result = call->capture->values.items[value].tensor;
    return RP_OK;
}

rp_tensor *rp_present(rp_tensor *x) {
    if (!x) {
        return rp_stray_mistake("operand", problem_with(x));
    }
    if (x->capture && x->capture == rp_capture_of(x)) {
        return rp_capture_has_failed(x->capture) ? &x->capture->failed : x;
    }
    RP_RETURN_FAILED(rp_check_operands("operand", &x, 1));
    request call = {.capture = rp_capture_of(x), .result = x};
    return rp_capture_try(call.capture, "operand", resolve, &call) ? call.result
                                                                   : &call.capture->failed;
}

rp_tensor *rp_varying(rp_tensor *x) {
    if (x->device) {
        const rp_node *node = rp_ir_node(x->capture->ir, x->value);
        /* Only an empty slice can start below 0, where no range can. */
        if (node->op == RP_OP_CONSTANT || node->attributes[RP_SLICE_START] >= 0) {
            x->capture->values.items[x->value].varies = true;
            rp_trace(x->capture, RP_EVENT_VARIES, x->value);
        }
    }
    return x;
}

int64_t rp_next_draw(const rp_capture *capture) {
    return (int64_t)capture->ir->draws;
}
