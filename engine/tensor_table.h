/* A session's handles, by id. Each is a tensor; a buffer is one of u8. */
#ifndef RP_ENGINE_TENSOR_TABLE_H
#define RP_ENGINE_TENSOR_TABLE_H

#include "base/map.h"
#include "engine/allocation.h"

/* A type that rp_array_measure accepts, and what it measured. */
typedef struct rp_layout {
    rp_dtype dtype;
    rp_shape shape;
    size_t bytes;
} rp_layout;

/* The slot that a tensor was last marked with. */
typedef struct rp_tensor_use {
    uint64_t stamp; /* of the pass over the slots */
    rp_slot_kind kind;
    uint32_t index;
} rp_tensor_use;

/* A view of an allocation, or else only a claim, from a failure that left no bytes to claim. */
typedef struct rp_stored_tensor {
    rp_allocation *allocation;
    size_t offset;
    rp_claim *claim;
    rp_tensor_use use;
    rp_layout layout;
} rp_stored_tensor;

typedef struct rp_tensor_table {
    rp_map tensors;
    rp_spares spares;
    rp_heap heap;
    rp_quota handles; /* which weak references and replays count against too */
    uint64_t stamp;   /* the latest that was given out */
} rp_tensor_table;

void rp_tensor_table_release(rp_tensor_table *table);

/* NULL if there is none. The address is good until the id is removed. */
static inline rp_stored_tensor *rp_tensor_table_find(const rp_tensor_table *table,
                                                     rp_tensor_id id) {
    return rp_map_find(&table->tensors, id);
}

/* Marks let a pass over the slots of a run tell when two of them share an id. */
static inline void rp_tensor_table_clear_marks(rp_tensor_table *table) {
    table->stamp++;
}

static inline void rp_tensor_table_mark(const rp_tensor_table *table, rp_stored_tensor *tensor,
                                        rp_slot_kind kind, uint32_t index) {
    tensor->use = (rp_tensor_use){table->stamp, kind, index};
}

/* `tensor` may be NULL. */
static inline bool rp_tensor_table_is_marked(const rp_tensor_table *table,
                                             const rp_stored_tensor *tensor) {
    return tensor && tensor->use.stamp == table->stamp;
}

/* The tensor has content. */
static inline char *rp_stored_tensor_data(const rp_stored_tensor *tensor) {
    return tensor->allocation->data + tensor->offset;
}

/* Makes the tensor a view of the allocation, which it retains. */
void rp_stored_tensor_replace(rp_stored_tensor *tensor, rp_allocation *allocation, size_t offset,
                              const rp_layout *layout);
/* The same for an id, which need not exist. */
RP_MUST_USE rp_status rp_tensor_table_put(rp_tensor_table *table, rp_tensor_id id,
                                          rp_allocation *allocation, size_t offset,
                                          const rp_layout *layout);

/* The error for an id that the table lacks. */
RP_MUST_USE rp_status rp_tensor_missing(rp_tensor_id id);

/* Gives `id` an allocation of its own, all of which the caller must write or cover. After an error
 * the id does not exist. */
RP_MUST_USE rp_status rp_tensor_table_renew(rp_tensor_table *table, rp_tensor_id id,
                                            const rp_layout *layout, rp_stored_tensor **out_tensor);

/* Lets a tensor that has content be changed in place. The content stays, whatever happens. A
 * donated tensor never keeps memory that the host has lent: nobody asked for that to change. */
RP_MUST_USE rp_status rp_tensor_table_unshare(rp_tensor_table *table, rp_stored_tensor *tensor,
                                              bool is_donated);

/* Checks that the view lies within `source` and is aligned. A NULL layout is that of `source`. */
RP_MUST_USE rp_status rp_tensor_table_view(rp_tensor_table *table, rp_tensor_id id,
                                           rp_tensor_id source, uint64_t offset,
                                           const rp_layout *layout);

/* Gives `id` claimed bytes of its own, or only the claim if `layout` is NULL. If the id cannot
 * exist, a read of it still fails. */
void rp_tensor_table_claim(rp_tensor_table *table, rp_tensor_id id, const rp_layout *layout,
                           rp_claim *claim);

RP_MUST_USE rp_status rp_tensor_table_remove(rp_tensor_table *table, rp_tensor_id id);

#endif
