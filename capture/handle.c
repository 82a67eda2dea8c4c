#include "capture/handle.h"

#include "base/status.h"
#include "capture/streams.h"
#include "reprise/optim.h"

#include <stdlib.h>
#include <string.h>

typedef struct rp_companion {
    struct rp_companion *next;
    rp_tensor *tensor;
    char name[];
} rp_companion;

rp_handle *rp_handle_create(rp_device *device, rp_dtype dtype, const rp_shape *shape) {
    rp_handle *handle = malloc(sizeof *handle);
    if (handle) {
        *handle = (rp_handle){.tensor = {.dtype = dtype,
                                         .shape = rp_shape_of(shape->rank, shape->extents),
                                         .device = rp_device_retain(device),
                                         .id = rp_device_take_id(device),
                                         .references = 1}};
    }
    return handle;
}

rp_tensor *rp_tensor_retain(rp_tensor *tensor) {
    atomic_fetch_add(&tensor->references, 1);
    return tensor;
}

/* A device that cannot be reached frees the id when the session ends. */
static void release_id(rp_device *device, rp_tensor_id id) {
    rp_status_free(device->client->api->release(device->client, id));
}

void rp_tensor_release(rp_tensor *tensor) {
    if (!tensor || !rp_is_handle(tensor) || atomic_fetch_sub(&tensor->references, 1) > 1) {
        return;
    }
    rp_handle *handle = rp_handle_of(tensor);
    while (handle->companions) {
        rp_companion *first = handle->companions;
        handle->companions = first->next;
        rp_tensor_release(first->tensor);
        free(first);
    }
    if (handle->has_content) {
        release_id(tensor->device, tensor->id);
    }
    rp_status_free(handle->failure);
    rp_device_release(tensor->device);
    free(handle);
}

rp_status rp_handle_require_content(const rp_handle *handle) {
    if (handle->has_content) {
        return RP_OK;
    }
    return handle->failure
               ? rp_status_copy(handle->failure)
               : rp_fail(RP_INVALID_ARGUMENT, "a tensor is still queued in a scope of another "
                                              "thread, which must flush or end it first");
}

void rp_handle_settle(rp_handle *handle, rp_status failure) {
    rp_status_free(handle->failure);
    handle->failure = failure;
    handle->has_content = !failure;
}

void rp_handle_lend(rp_handle *handle, rp_loan *loan) {
    loan->id = handle->tensor.id;
    loan->lender = handle;
    LIST_INSERT_HEAD(&handle->loans, loan, link);
}

/* If an alias cannot be sent, nothing that would use it can. */
void rp_handle_recall_loans(rp_handle *handle) {
    rp_device *device = handle->tensor.device;
    for (rp_loan *loan = LIST_FIRST(&handle->loans); loan; loan = LIST_NEXT(loan, link)) {
        loan->id = rp_device_take_id(device);
        rp_status_free(device->client->api->alias(device->client, loan->id, handle->tensor.id));
        loan->recalled = true;
    }
    LIST_INIT(&handle->loans);
    handle->nest = 0;
}

void rp_loan_end(rp_loan *loan, rp_device *device) {
    if (loan->lender && !loan->recalled) {
        LIST_REMOVE(loan, link);
    } else if (loan->id) {
        release_id(device, loan->id);
    }
    loan->lender = NULL;
    loan->id = 0;
}

static rp_status find_or_add_companion(rp_handle *handle, const char *name,
                                       const rp_tensor_type *type, rp_tensor **out_tensor) {
    for (const rp_companion *known = handle->companions; known; known = known->next) {
        if (strcmp(known->name, name) == 0) {
            *out_tensor = known->tensor;
            return RP_OK;
        }
    }
    if (!type) {
        return rp_fail(RP_NOT_FOUND, "no optimizer has kept a \"%s\" for this tensor", name);
    }
    size_t size = strlen(name) + 1;
    rp_companion *added = malloc(sizeof *added + size);
    rp_status status =
        added ? rp_tensor_fill(handle->tensor.device, type, 0, &added->tensor) : rp_out_of_memory();
    if (status) {
        free(added);
        return status;
    }
    memcpy(added->name, name, size);
    added->next = handle->companions;
    handle->companions = added;
    *out_tensor = added->tensor;
    return RP_OK;
}

rp_status rp_handle_companion(rp_handle *handle, const char *name, const rp_tensor_type *type,
                              rp_tensor **out_tensor) {
    rp_streams_lock(handle->tensor.device);
    rp_status status = find_or_add_companion(handle, name, type, out_tensor);
    rp_streams_unlock(handle->tensor.device);
    return status;
}

rp_status rp_optimizer_state(rp_tensor *parameter, const char *name, const rp_array *content,
                             rp_tensor **out_tensor) {
    RP_REQUIRE(parameter);
    RP_REQUIRE(name);
    RP_REQUIRE(out_tensor);
    RP_TRY(rp_tensor_require_handle(parameter));
    size_t bytes = 0;
    RP_TRY(content ? rp_array_measure(content->dtype, content->shape, &bytes) : RP_OK);
    rp_tensor *state = NULL;
    RP_TRY(rp_handle_companion(rp_handle_of(parameter), name,
                               content ? &(rp_tensor_type){content->dtype, content->shape} : NULL,
                               &state));
    RP_TRY(content ? rp_tensor_write(state, content) : RP_OK);
    *out_tensor = rp_tensor_retain(state);
    return RP_OK;
}
