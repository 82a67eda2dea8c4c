#include "engine/weak_table.h"

#include <inttypes.h>

typedef struct weak_reference {
    rp_anchor *anchor; /* NULL if there never were any bytes */
    size_t offset;
    rp_layout layout;
} weak_reference;

static void free_reference(void *item) {
    weak_reference *reference = item;
    if (reference) {
        rp_anchor_release(reference->anchor);
        free(reference);
    }
}

static rp_status missing_reference(rp_weak_id id) {
    return rp_fail(RP_NOT_FOUND, "this session has no weak reference %" PRIu64, id);
}

void rp_weak_table_release(rp_weak_table *table) {
    rp_map_release(&table->references, free_reference);
}

static rp_status insert(rp_weak_table *table, rp_weak_id id, const rp_stored_tensor *tensor) {
    weak_reference *reference = malloc(sizeof *reference);
    if (!reference) {
        return rp_out_of_memory();
    }
    rp_anchor *anchor = tensor->allocation ? rp_allocation_anchor(tensor->allocation) : NULL;
    *reference = (weak_reference){anchor, tensor->offset, tensor->layout};
    if (tensor->allocation && !anchor) {
        free(reference);
        return rp_out_of_memory();
    }
    rp_status status = rp_map_insert(&table->references, id, reference);
    if (status) {
        free_reference(reference);
    }
    return status;
}

static bool forget(rp_weak_table *table, rp_weak_id id) {
    weak_reference *reference = rp_map_remove(&table->references, id);
    bool existed = reference != NULL;
    rp_quota_give(table->handles, existed);
    free_reference(reference);
    return existed;
}

rp_status rp_weak_table_add(rp_weak_table *table, rp_weak_id id, const rp_stored_tensor *tensor) {
    if (id == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "0 is not the id of a weak reference");
    }
    forget(table, id);
    RP_TRY(rp_quota_take(table->handles, 1));
    rp_status status = insert(table, id, tensor);
    rp_quota_give(table->handles, status != RP_OK);
    return status;
}

rp_status rp_weak_table_remove(rp_weak_table *table, rp_weak_id id) {
    return forget(table, id) ? RP_OK : missing_reference(id);
}

rp_status rp_weak_table_upgrade(const rp_weak_table *table, rp_weak_id id, rp_tensor_table *tensors,
                                rp_tensor_id tensor, bool *out_alive) {
    const weak_reference *reference = rp_map_find(&table->references, id);
    if (!reference) {
        return missing_reference(id);
    }
    rp_allocation *allocation = reference->anchor ? reference->anchor->allocation : NULL;
    *out_alive = allocation != NULL;
    return allocation ? rp_tensor_table_put(tensors, tensor, allocation, reference->offset,
                                            &reference->layout)
                      : RP_OK;
}
