/* Appending primitives to a capture, and failing it. */
#include "capture/recording.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    MAX_OPERANDS = 8,
    BAD_RANK = RP_MAX_ATTRIBUTES + 1, /* as a count of attributes */
};

static bool has_failed(const rp_capture *capture) {
    return capture->mistake.status || !capture->ir;
}

rp_tensor *rp_capture_fail(rp_capture *capture, const char *function, rp_status status) {
    if (has_failed(capture)) {
        rp_status_free(status);
        return &capture->failed;
    }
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
    if (!capture || has_failed(capture)) {
        return false;
    }
    rp_status status = rp_arena_guard(&capture->arena, body, context);
    if (status) {
        rp_capture_fail(capture, function, status);
    }
    return !has_failed(capture);
}

bool rp_capture_try_statement(rp_capture *capture, const char *function, rp_status (*body)(void *),
                              void *context) {
    if (!capture || has_failed(capture)) {
        return false;
    }
    bool succeeded = rp_capture_try(capture, function, body, context);
    capture->mistake.in_statement = !succeeded;
    return succeeded;
}

/* For a tensor that belongs to no capture. NULL if it is failed. */
static const char *problem_with(const rp_tensor *x) {
    if (!x) {
        return "a tensor is NULL";
    }
    return x->device ? "a tensor is on a device; declare an input or state, and bind it to that"
                     : NULL;
}

rp_status rp_capture_admit(const rp_capture *capture, const rp_tensor *x) {
    if (x && x->capture == capture) {
        return RP_OK;
    }
    if (x && x->capture) {
        return rp_fail(RP_INVALID_ARGUMENT, "a tensor belongs to another capture");
    }
    const char *problem = problem_with(x);
    return problem ? rp_fail(RP_INVALID_ARGUMENT, "%s", problem) : rp_stray_status();
}

rp_tensor *rp_check_capture(const char *function, rp_capture *capture) {
    if (!capture) {
        return rp_stray_mistake(function, "the capture is NULL");
    }
    return has_failed(capture) ? &capture->failed : NULL;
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

rp_tensor *rp_check_operands(const char *function, rp_tensor *const *operands, size_t count) {
    if (!operands || count == 0) {
        return rp_stray_mistake(function, "the list of tensors is NULL or empty");
    }
    for (size_t i = 0; i < count; i++) {
        if (operands[i] && operands[i]->capture) {
            return admit_all(function, operands[i]->capture, operands, count);
        }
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
        return rp_mistake(known->capture, function, "a list of tensors is NULL");
    }
    return admit_all(function, known->capture, list, count);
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
    tensor->capture = capture;
    tensor->value = value;
    tensor->dtype = type->dtype;
    tensor->shape.rank = type->rank;
    for (int axis = 0; axis < type->rank; axis++) {
        tensor->shape.extents[axis] = rp_dim_of_extent(capture, type->shape[axis]);
    }
    return tensor;
}

rp_status rp_capture_append(rp_capture *capture, rp_node node, const rp_attributes *attributes,
                            rp_tensor **out_tensor) {
    if (attributes->count == BAD_RANK) {
        return rp_fail(RP_INVALID_ARGUMENT, "this needs a tensor of more than %d axes",
                       RP_MAX_RANK);
    }
    int64_t items[RP_MAX_ATTRIBUTES];
    for (uint32_t i = 0; i < attributes->count; i++) {
        items[i] = attributes->items[i];
        if (rp_op_attribute_is_extent(node.op, i)) {
            RP_TRY(rp_extent_of_dim(capture, attributes->items[i], &items[i]));
        }
    }
    node.attributes = items;
    node.attribute_count = (uint32_t)attributes->count;
    node.source = capture->label;
    rp_value value = RP_NONE;
    RP_TRY(rp_ir_add(capture->ir, &node, &value));
    *out_tensor = tensor_of(capture, value);
    RP_PUSH(&capture->arena, &capture->values, {.tensor = *out_tensor});
    return RP_OK;
}

typedef struct request {
    rp_capture *capture;
    rp_node node;
    const rp_attributes *attributes;
    rp_tensor *result;
} request;

static rp_status append(void *context) {
    request *call = context;
    return rp_capture_append(call->capture, call->node, call->attributes, &call->result);
}

static rp_tensor *record_node(rp_capture *capture, rp_node node, const rp_attributes *attributes) {
    request call = {capture, node, attributes, &capture->failed};
    bool appended = rp_capture_try(capture, rp_op_describe(node.op)->name, append, &call);
    return appended ? call.result : &capture->failed;
}

rp_tensor *rp_record(rp_op op, rp_tensor *const *operands, size_t count, rp_attributes attributes) {
    RP_RETURN_FAILED(rp_check_operands(rp_op_describe(op)->name, operands, count));
    assert(count <= MAX_OPERANDS);
    rp_value values[MAX_OPERANDS];
    for (size_t i = 0; i < count; i++) {
        values[i] = operands[i]->value;
    }
    rp_node node = {.op = op, .operands = values, .operand_count = (uint32_t)count};
    return record_node(operands[0]->capture, node, &attributes);
}

rp_tensor *rp_record_source(rp_capture *capture, rp_op op, rp_attributes attributes) {
    RP_RETURN_FAILED(rp_check_capture(rp_op_describe(op)->name, capture));
    return record_node(capture, (rp_node){.op = op}, &attributes);
}

int64_t rp_next_draw(const rp_capture *capture) {
    return (int64_t)capture->ir->draws;
}
