#include "engine/tensor_table.h"

#include "base/dtype.h"

#include <inttypes.h>

/* Takes over a reference to one of the two, or to neither. */
static void set_content(rp_stored_tensor *tensor, rp_allocation *allocation, rp_claim *claim) {
    rp_allocation_release(tensor->allocation);
    rp_claim_release(tensor->claim);
    tensor->allocation = allocation;
    tensor->offset = 0;
    tensor->claim = claim;
}

void rp_stored_tensor_replace(rp_stored_tensor *tensor, rp_allocation *allocation, size_t offset,
                              const rp_layout *layout) {
    set_content(tensor, rp_allocation_retain(allocation), NULL);
    tensor->offset = offset;
    tensor->layout = *layout;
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
    RP_TRY(rp_quota_take(&table->handles, 1));
    rp_stored_tensor *tensor = rp_spares_take(&table->spares, sizeof *tensor);
    rp_status status = tensor ? rp_map_insert(&table->tensors, id, tensor) : rp_out_of_memory();
    if (status) {
        rp_quota_give(&table->handles, 1);
        free(tensor);
        return status;
    }
    *tensor = (rp_stored_tensor){0};
    *out_tensor = tensor;
    return RP_OK;
}

static void free_tensor(void *tensor) {
    set_content(tensor, NULL, NULL);
    free(tensor);
}

void rp_tensor_table_release(rp_tensor_table *table) {
    rp_map_release(&table->tensors, free_tensor);
    rp_spares_release(&table->spares);
    rp_spares_release(&table->heap.spares);
}

rp_status rp_tensor_missing(rp_tensor_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no tensor %" PRIu64, id);
}

rp_status rp_tensor_table_remove(rp_tensor_table *table, rp_tensor_id id) {
    rp_stored_tensor *tensor = rp_map_remove(&table->tensors, id);
    if (!tensor) {
        return rp_tensor_missing(id);
    }
    set_content(tensor, NULL, NULL);
    rp_spares_give(&table->spares, tensor, sizeof *tensor);
    rp_quota_give(&table->handles, 1);
    return RP_OK;
}

static bool can_reuse(const rp_allocation *allocation, size_t size) {
    return allocation && allocation->references == 1 && allocation->block &&
           allocation->size == size;
}

rp_status rp_tensor_table_renew(rp_tensor_table *table, rp_tensor_id id, const rp_layout *layout,
                                rp_stored_tensor **out_tensor) {
    rp_stored_tensor *tensor = NULL;
    RP_TRY(find_or_add(table, id, &tensor));
    if (can_reuse(tensor->allocation, layout->bytes)) {
        rp_allocation_cut_anchor(tensor->allocation);
        rp_allocation_drop_doubt(tensor->allocation);
        rp_gaps_clear(&tensor->allocation->gaps);
    } else {
        set_content(tensor, NULL, NULL);
        rp_status status = rp_allocation_create(&table->heap, layout->bytes, &tensor->allocation);
        if (status) {
            rp_status_free(rp_tensor_table_remove(table, id));
            return rp_status_prefix(status, "%s",
                                    rp_shape_format(layout->dtype, &layout->shape).text);
        }
    }
    tensor->offset = 0;
    tensor->layout = *layout;
    *out_tensor = tensor;
    return RP_OK;
}

rp_status rp_tensor_table_unshare(rp_tensor_table *table, rp_stored_tensor *tensor,
                                  bool is_donated) {
    if (rp_allocation_is_exclusive(tensor->allocation) &&
        !(is_donated && tensor->allocation->loan)) {
        rp_allocation_cut_anchor(tensor->allocation);
        return RP_OK;
    }
    rp_allocation *copy = NULL;
    RP_TRY(rp_allocation_create(&table->heap, tensor->layout.bytes, &copy));
    rp_medium *medium = rp_allocation_medium(copy);
    rp_status status = medium->copy(medium, copy->data, rp_stored_tensor_data(tensor), copy->size);
    if (status) {
        rp_allocation_release(copy);
        return status;
    }
    set_content(tensor, copy, NULL);
    return RP_OK;
}

rp_status rp_tensor_table_put(rp_tensor_table *table, rp_tensor_id id, rp_allocation *allocation,
                              size_t offset, const rp_layout *layout) {
    rp_stored_tensor *tensor = NULL;
    RP_TRY(find_or_add(table, id, &tensor));
    rp_stored_tensor_replace(tensor, allocation, offset, layout);
    return RP_OK;
}

static rp_status check_view(const rp_stored_tensor *source, uint64_t offset,
                            const rp_layout *layout) {
    const rp_region bytes = {.offset = offset, .size = layout->bytes};
    RP_TRY(rp_region_measure(&bytes, source->layout.bytes, &(size_t){0}));
    uintptr_t address = (uintptr_t)source->allocation->data + source->offset + offset;
    if (address % rp_dtype_size(layout->dtype) != 0) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "a view at offset %" PRIu64 " is not aligned for elements of %s", offset,
                       rp_dtype_name(layout->dtype));
    }
    return RP_OK;
}

rp_status rp_tensor_table_view(rp_tensor_table *table, rp_tensor_id id, rp_tensor_id source,
                               uint64_t offset, const rp_layout *layout) {
    const rp_stored_tensor *original = rp_tensor_table_find(table, source);
    if (!original) {
        return rp_tensor_missing(source);
    }
    if (original->claim) {
        rp_stored_tensor *tensor = NULL;
        RP_TRY(find_or_add(table, id, &tensor));
        set_content(tensor, NULL, rp_claim_retain(original->claim));
        return RP_OK;
    }
    layout = layout ? layout : &original->layout;
    RP_TRY(check_view(original, offset, layout));
    /* An empty view needs no memory, but a run still needs an address for it. */
    if (layout->bytes == 0 && !original->allocation->data) {
        return rp_tensor_table_renew(table, id, layout, &(rp_stored_tensor *){NULL});
    }
    return rp_tensor_table_put(table, id, original->allocation, original->offset + offset, layout);
}

void rp_tensor_table_claim(rp_tensor_table *table, rp_tensor_id id, const rp_layout *layout,
                           rp_claim *claim) {
    rp_stored_tensor *tensor = NULL;
    rp_status_free(find_or_add(table, id, &tensor));
    if (!tensor) {
        return;
    }
    rp_allocation *bytes = NULL;
    if (layout && layout->bytes > 0) {
        bytes = rp_allocation_create_claimed(&table->heap, layout->bytes, claim);
        tensor->layout = *layout;
    }
    set_content(tensor, bytes, bytes ? NULL : rp_claim_retain(claim));
}
