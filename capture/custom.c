/* Recording a custom op, and its gradient. */
#include "engine/custom.h"

#include "capture/record.h"
#include "graph/custom.h"

#include <stdlib.h>
#include <string.h>

/* What the gradient of one result keeps. The op's results follow its inputs in the list that
 * rp_custom_gradient is given, so that no tensor has to be saved. */
typedef struct saved_op {
    rp_custom_id id;
    size_t input_count;
    size_t index;
} saved_op;

/* The function is looked up each time, since it may have been unregistered in the meantime. */
static void differentiate(const rp_backward *call, rp_tensor **out_gradients) {
    const saved_op *op = call->saved;
    rp_capture *capture = rp_capture_of(call->gradient);
    const rp_custom_definition *definition = rp_custom_borrow(op->id.text);
    if (definition && definition->gradient) {
        const rp_custom_backward backward = {
            .capture = capture,
            .context = definition->context,
            .inputs = call->inputs,
            .input_count = op->input_count,
            .results = call->inputs + op->input_count,
            .result_count = call->count - op->input_count,
            .index = op->index,
            .gradient = call->gradient,
        };
        definition->gradient(&backward, out_gradients);
    } else {
        rp_capture_fail(capture, "grad",
                        rp_fail(RP_UNSUPPORTED,
                                "no gradient is registered for the custom op \"%s\"", op->id.text));
    }
    rp_custom_give_back(definition);
}

typedef struct request {
    rp_capture *capture;
    const char *id;
    size_t input_count;
    const rp_custom_result *types;
    size_t result_count;
} request;

/* `tensors` starts with the inputs. The templates follow them, and then give way to the results. */
static rp_tensor *record_node(const request *op, rp_tensor **tensors) {
    rp_tensor **results = tensors + op->input_count;
    for (size_t k = 0; k < op->result_count; k++) {
        results[k] = rp_zeros(op->capture, op->types[k].dtype, op->types[k].shape);
    }
    rp_attributes attributes = RP_ATTRIBUTES((int64_t)op->input_count);
    attributes.count += rp_custom_id_pack(op->id, attributes.items + RP_CUSTOM_ID);
    size_t count = op->input_count + op->result_count;
    rp_tensor *node =
        count > 0 ? rp_record(RP_OP_CUSTOM, tensors, count, attributes)
                  : rp_record_source(op->capture, RP_OP_CUSTOM, attributes.items, attributes.count);
    for (size_t k = 0; k < op->result_count; k++) {
        results[k] = k == 0 ? node : rp_record(RP_OP_RESULT, &node, 1, RP_ATTRIBUTES((int64_t)k));
    }
    return node;
}

static rp_tensor *record_with_gradients(const request *op, rp_tensor **tensors,
                                        rp_tensor **out_results) {
    rp_tensor *first = record_node(op, tensors);
    saved_op saved = {.input_count = op->input_count};
    memcpy(saved.id.text, op->id, strlen(op->id));
    for (; saved.index < op->result_count; saved.index++) {
        rp_tensor *result = tensors[op->input_count + saved.index];
        if (op->input_count > 0) {
            result = rp_custom_gradient(result, tensors, op->input_count + op->result_count,
                                        differentiate, &saved, sizeof saved);
        }
        first = saved.index == 0 ? result : first;
        if (out_results) {
            out_results[saved.index] = result;
        }
    }
    return first;
}

static rp_tensor *record(const request *op, rp_tensor *const *inputs, rp_tensor **out_results) {
    enum {
        MOST_TENSORS = 1 << 12
    };
    RP_RETURN_FAILED(rp_check_capture("custom", op->capture));
    rp_status status = rp_custom_id_check(op->id);
    if (status) {
        return rp_capture_fail(op->capture, "custom", status);
    }
    if (op->input_count > MOST_TENSORS || op->result_count > MOST_TENSORS) {
        return rp_mistake(op->capture, "custom", "the limit is %d inputs and as many results",
                          MOST_TENSORS);
    }
    if (op->result_count > 0 && !op->types) {
        return rp_mistake(op->capture, "custom", "the list of types is NULL");
    }
    /* The inputs must belong with this capture even if no template ties them to it. */
    if (op->input_count > 0) {
        rp_tensor *known = rp_constant(op->capture, RP_BOOL, 0);
        RP_RETURN_FAILED(rp_check_list("custom", known, inputs, op->input_count));
    }
    rp_tensor **tensors = calloc(op->input_count + op->result_count + 1, sizeof(rp_tensor *));
    if (!tensors) {
        return rp_capture_fail(op->capture, "custom", rp_out_of_memory());
    }
    for (size_t i = 0; i < op->input_count; i++) {
        tensors[i] = inputs[i];
    }
    rp_tensor *first = record_with_gradients(op, tensors, out_results);
    free((void *)tensors);
    return first;
}

rp_tensor *rp_custom(rp_capture *capture, const char *id, rp_tensor *const *inputs,
                     size_t input_count, const rp_custom_result *types, size_t result_count,
                     rp_tensor **out_results) {
    request op = {capture, id, input_count, types, result_count};
    return rp_spread_failure(record(&op, inputs, out_results), out_results, result_count);
}
