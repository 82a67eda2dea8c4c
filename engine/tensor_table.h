/* A session's tensors, by id. */
#ifndef RP_ENGINE_TENSOR_TABLE_H
#define RP_ENGINE_TENSOR_TABLE_H

#include "base/map.h"
#include "engine/failure.h"
#include "engine/memory.h"
#include "reprise/client.h"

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

/* Has a buffer and its layout, or else a claim. */
typedef struct rp_stored_tensor {
    rp_buffer *buffer;
    rp_claim *claim;
    rp_tensor_use use;
    rp_layout layout;
} rp_stored_tensor;

typedef struct rp_tensor_table {
    rp_map tensors;
    rp_memory *memory;
    uint64_t stamp; /* the latest that was given out */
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

/* Makes all of `buffer`, which it retains, the tensor's content. */
void rp_stored_tensor_replace(rp_stored_tensor *tensor, rp_buffer *buffer, const rp_layout *layout);

/* The error for an id that the table lacks. */
RP_MUST_USE rp_status rp_tensor_missing(rp_tensor_id id);

/* Gives `id` a buffer of its own, with undefined content, for the caller to fill. After an error
 * the id does not exist. */
RP_MUST_USE rp_status rp_tensor_table_renew(rp_tensor_table *table, rp_tensor_id id,
                                            const rp_layout *layout, rp_stored_tensor **out_tensor);

/* Makes sure that nobody else holds the tensor's buffer. Its content stays, whatever happens. */
RP_MUST_USE rp_status rp_tensor_table_unshare(rp_tensor_table *table, rp_stored_tensor *tensor);

RP_MUST_USE rp_status rp_tensor_table_alias(rp_tensor_table *table, rp_tensor_id id,
                                            rp_tensor_id source);

/* Replaces the content of `id` with the claim. If the id cannot exist, a read of it still fails. */
void rp_tensor_table_claim(rp_tensor_table *table, rp_tensor_id id, rp_claim *claim);

RP_MUST_USE rp_status rp_tensor_table_remove(rp_tensor_table *table, rp_tensor_id id);

RP_MUST_USE rp_status rp_tensor_table_read(const rp_tensor_table *table, rp_tensor_id id,
                                           rp_array *out_array);

#endif
