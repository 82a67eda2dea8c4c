#include "engine/tensor_table.h"

#include "base/dtype.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Takes over a reference to one of the two. */
static void set_content(rp_stored_tensor *tensor, rp_buffer *buffer, rp_claim *claim) {
    rp_buffer_release(tensor->buffer);
    rp_claim_release(tensor->claim);
    tensor->buffer = buffer;
    tensor->claim = claim;
}

void rp_stored_tensor_replace(rp_stored_tensor *tensor, rp_buffer *buffer,
                              const rp_layout *layout) {
    set_content(tensor, rp_buffer_retain(buffer), NULL);
    tensor->layout = *layout;
}

static void free_tensor(void *tensor) {
    set_content(tensor, NULL, NULL);
    free(tensor);
}

/* A new tensor has no content, which the caller must put right. */
static rp_status find_or_add(rp_tensor_table *table, rp_tensor_id id,
                             rp_stored_tensor **out_tensor) {
    *out_tensor = rp_tensor_table_find(table, id);
    if (*out_tensor) {
        return RP_OK;
    }
    if (id == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "0 is not a tensor id");
    }
    rp_stored_tensor *tensor = calloc(1, sizeof *tensor);
    rp_status status = tensor ? rp_map_insert(&table->tensors, id, tensor) : rp_out_of_memory();
    if (status) {
        free(tensor);
        return status;
    }
    *out_tensor = tensor;
    return RP_OK;
}

void rp_tensor_table_release(rp_tensor_table *table) {
    rp_map_release(&table->tensors, free_tensor);
}

rp_status rp_tensor_missing(rp_tensor_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no tensor %" PRIu64, id);
}

rp_status rp_tensor_table_renew(rp_tensor_table *table, rp_tensor_id id, const rp_layout *layout,
                                rp_stored_tensor **out_tensor) {
    rp_stored_tensor *tensor = NULL;
    RP_TRY(find_or_add(table, id, &tensor));
    const rp_buffer *old = tensor->buffer;
    if (!old || old->references > 1 || old->size != layout->bytes) {
        set_content(tensor, NULL, NULL);
        rp_status status = rp_buffer_create(table->memory, layout->bytes, &tensor->buffer);
        if (status) {
            free(rp_map_remove(&table->tensors, id));
            return rp_status_prefix(status, "%s",
                                    rp_shape_format(layout->dtype, &layout->shape).text);
        }
    }
    tensor->layout = *layout;
    *out_tensor = tensor;
    return RP_OK;
}

rp_status rp_tensor_table_unshare(rp_tensor_table *table, rp_stored_tensor *tensor) {
    if (tensor->buffer->references > 1) {
        rp_buffer *copy = NULL;
        RP_TRY(rp_buffer_create(table->memory, tensor->buffer->size, &copy));
        memcpy(copy->data, tensor->buffer->data, copy->size);
        set_content(tensor, copy, NULL);
    }
    return RP_OK;
}

rp_status rp_tensor_table_alias(rp_tensor_table *table, rp_tensor_id id, rp_tensor_id source) {
    const rp_stored_tensor *original = rp_tensor_table_find(table, source);
    if (!original) {
        return rp_tensor_missing(source);
    }
    rp_stored_tensor *tensor = NULL;
    RP_TRY(find_or_add(table, id, &tensor));
    if (tensor != original) {
        set_content(tensor, original->buffer ? rp_buffer_retain(original->buffer) : NULL,
                    original->claim ? rp_claim_retain(original->claim) : NULL);
        tensor->layout = original->layout;
    }
    return RP_OK;
}

void rp_tensor_table_claim(rp_tensor_table *table, rp_tensor_id id, rp_claim *claim) {
    rp_stored_tensor *tensor = NULL;
    rp_status_free(find_or_add(table, id, &tensor));
    if (tensor) {
        set_content(tensor, NULL, rp_claim_retain(claim));
    }
}

rp_status rp_tensor_table_remove(rp_tensor_table *table, rp_tensor_id id) {
    rp_stored_tensor *tensor = rp_map_remove(&table->tensors, id);
    if (!tensor) {
        return rp_tensor_missing(id);
    }
    free_tensor(tensor);
    return RP_OK;
}

rp_status rp_tensor_table_read(const rp_tensor_table *table, rp_tensor_id id, rp_array *out_array) {
    const rp_stored_tensor *tensor = rp_tensor_table_find(table, id);
    if (!tensor) {
        return rp_tensor_missing(id);
    }
    if (tensor->claim) {
        return rp_claim_report(tensor->claim);
    }
    RP_TRY(rp_array_create(tensor->layout.dtype, tensor->layout.shape, out_array));
    memcpy(out_array->data, tensor->buffer->data, tensor->layout.bytes);
    return RP_OK;
}
