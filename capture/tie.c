/* How tensors enter a scope, and how its values leave it. */
#include "capture/scope.h"

#include "capture/precedent.h"
#include "capture/streams.h"
#include "engine/custom.h"
#include "reprise/stream.h"

#include <string.h>

rp_tie *rp_scope_find_tie(const rp_scope *scope, const rp_tensor *handle) {
    uint32_t number = rp_interner_find(&scope->tie_numbers, &handle, sizeof(rp_tensor *));
    return number == RP_NONE ? NULL : &scope->ties.items[number];
}

static rp_tie *tie_to(rp_scope *scope, rp_tensor *handle) {
    rp_arena *arena = &scope->capture.arena;
    uint32_t number =
        rp_intern(arena, &scope->tie_numbers, &handle, sizeof(rp_tensor *), scope->ties.count);
    if (number == scope->ties.count) {
        RP_PUSH(arena, &scope->ties, {.handle = rp_handle_of(handle), .value = RP_NONE});
        rp_tensor_retain(handle);
    }
    return &scope->ties.items[number];
}

rp_loan *rp_scope_new_loan(rp_scope *scope) {
    rp_loan *loan = RP_NEW(&scope->capture.arena, rp_loan, 1);
    RP_PUSH(&scope->capture.arena, &scope->loans, loan);
    return loan;
}

static rp_status add_input(rp_scope *scope, rp_loan *loan, const rp_tensor_type *type,
                           bool has_history) {
    rp_capture *capture = &scope->capture;
    int64_t attributes[1 + RP_MAX_RANK] = {type->dtype};
    memcpy(attributes + 1, type->shape.extents, sizeof type->shape.extents);
    rp_tensor *input = NULL;
    RP_TRY(rp_capture_append(capture, RP_OP_INPUT, NULL, 0, attributes,
                             1 + (size_t)type->shape.rank, &input));
    loan->value = input->value;
    capture->values.items[input->value].loan = loan;
    if (has_history) {
        capture->values.items[input->value].severed = capture->has_severed = true;
        rp_trace(capture, RP_EVENT_SEVERED, input->value);
    }
    return RP_OK;
}

static rp_status borrow(rp_scope *scope, rp_tie *tie) {
    RP_TRY(rp_refuse_handlers());
    rp_handle *handle = tie->handle;
    rp_loan *loan = rp_scope_new_loan(scope);
    rp_streams_lock(handle->tensor.device);
    rp_status status = rp_handle_require_content(handle);
    rp_tensor_type type = {handle->tensor.dtype, handle->tensor.shape};
    bool has_history = handle->nest == scope->nest;
    if (!status) {
        rp_handle_lend(handle, loan);
    }
    rp_streams_unlock(handle->tensor.device);
    RP_TRY(status);
    RP_TRY(add_input(scope, loan, &type, has_history));
    tie->changed = tie->value != RP_NONE;
    tie->value = loan->value;
    tie->loan = loan;
    return RP_OK;
}

static rp_status import_from_outer_scope(rp_scope *scope, rp_tensor *x, rp_value *out_value) {
    rp_capture *capture = &scope->capture;
    *out_value = rp_interner_find(&scope->outer_values, &x, sizeof(rp_tensor *));
    if (*out_value != RP_NONE) {
        return RP_OK;
    }
    rp_loan *loan = rp_scope_new_loan(scope);
    rp_content content;
    RP_TRY(rp_tensor_content(x, &content));
    loan->id = rp_device_take_id(capture->device);
    RP_TRY(capture->device->client->api->alias(capture->device->client, loan->id, content.id));
    RP_TRY(add_input(scope, loan, &content.type, rp_has_history(x->capture, x->value)));
    *out_value =
        rp_intern(&capture->arena, &scope->outer_values, &x, sizeof(rp_tensor *), loan->value);
    return RP_OK;
}

rp_status rp_scope_import(rp_scope *scope, rp_tensor *x, rp_value *out_value) {
    if (!rp_is_handle(x)) {
        return import_from_outer_scope(scope, x, out_value);
    }
    rp_tie *tie = tie_to(scope, x);
    if (!tie->assigned && (!tie->loan || tie->loan->recalled)) {
        RP_TRY(borrow(scope, tie));
    }
    *out_value = tie->value;
    return RP_OK;
}

static rp_status locate_temporary(rp_tensor *x, rp_tensor_id *out_id) {
    RP_TRY(rp_refuse_handlers());
    if (!rp_scope_is_open(x->capture)) {
        return rp_fail(
            RP_INVALID_ARGUMENT,
            "the tensor is a temporary of another thread; that thread can share it with rp_keep");
    }
    bool is_there = !rp_capture_has_failed(x->capture) && x->capture->values.items[x->value].loan;
    RP_TRY(is_there ? RP_OK : rp_scope_cut(rp_scope_of(x->capture), x->value));
    rp_streams_lock(x->device);
    *out_id = x->capture->values.items[x->value].loan->id;
    rp_streams_unlock(x->device);
    return RP_OK;
}

rp_status rp_tensor_submit(rp_tensor *handle) {
    RP_TRY(rp_refuse_handlers());
    rp_capture *scope = rp_scope_for(handle->device);
    const rp_tie *tie = scope ? rp_scope_find_tie(rp_scope_of(scope), handle) : NULL;
    return tie && tie->assigned ? rp_device_submit(handle->device) : RP_OK;
}

static rp_status locate_handle(rp_tensor *x, rp_tensor_id *out_id) {
    RP_TRY(rp_tensor_submit(x));
    rp_streams_lock(x->device);
    rp_status status = rp_handle_require_content(rp_handle_of(x));
    *out_id = x->id;
    rp_streams_unlock(x->device);
    return status;
}

rp_status rp_tensor_content(rp_tensor *tensor, rp_content *out_content) {
    *out_content = (rp_content){.device = tensor->device, .type = rp_tensor_get_type(tensor)};
    if (!tensor->device) {
        return rp_tensor_require_handle(tensor);
    }
    return (rp_is_handle(tensor) ? locate_handle : locate_temporary)(tensor, &out_content->id);
}

typedef struct assignment {
    rp_tensor *target;
    rp_tensor *value;
} assignment;

static rp_status queue_assignment(void *context) {
    const assignment *pair = context;
    rp_scope *scope = rp_scope_of(pair->value->capture);
    rp_tie *tie = tie_to(scope, pair->target);
    if (!tie->assigned) {
        RP_PUSH(&scope->capture.arena, &scope->assigned, (uint32_t)(tie - scope->ties.items));
    }
    tie->changed = tie->value != RP_NONE;
    tie->value = pair->value->value;
    tie->assigned = true;
    return RP_OK;
}

rp_tensor *rp_assign(rp_tensor *target, rp_tensor *value) {
    RP_OPERANDS(target, value);
    rp_capture *capture = rp_capture_of(value);
    RP_EXPECT(capture, rp_is_handle(target),
              "the target must be a tensor on a device, not a temporary or a value of a capture");
    RP_EXPECT(capture,
              target->dtype == value->dtype && rp_shapes_match(&target->shape, &value->shape),
              "cannot assign %s to %s", RP_TYPE_OF(value), RP_TYPE_OF(target));
    value = rp_present(value);
    assignment pair = {target, rp_record(RP_OP_COPY, &value, 1, RP_NO_ATTRIBUTES)};
    return rp_capture_try(capture, __func__, queue_assignment, &pair) ? value : &capture->failed;
}

rp_tensor *rp_keep(rp_tensor *x) {
    x = rp_present(x);
    rp_capture *capture = x->capture;
    if (!capture || !capture->device) {
        return capture
                   ? rp_mistake(capture, __func__, "a capture keeps a value with rp_capture_output")
                   : x;
    }
    rp_handle *handle = rp_handle_create(capture->device, x->dtype, &x->shape);
    if (!handle) {
        rp_capture_fail(capture, __func__, rp_out_of_memory());
        return rp_stray_mistake(__func__, "out of memory");
    }
    if (!rp_capture_try(capture, __func__, queue_assignment, &(assignment){&handle->tensor, x})) {
        handle->failure = rp_capture_status(capture);
    }
    return &handle->tensor;
}
