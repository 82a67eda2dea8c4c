/* A session's weak references, by id. */
#ifndef RP_ENGINE_WEAK_TABLE_H
#define RP_ENGINE_WEAK_TABLE_H

#include "engine/tensor_table.h"

typedef struct rp_weak_table {
    rp_map references;
    rp_quota *handles;
} rp_weak_table;

void rp_weak_table_release(rp_weak_table *table);

/* Replaces what the id referred to. A tensor without bytes gives a reference that has ended. */
RP_MUST_USE rp_status rp_weak_table_add(rp_weak_table *table, rp_weak_id id,
                                        const rp_stored_tensor *tensor);
RP_MUST_USE rp_status rp_weak_table_remove(rp_weak_table *table, rp_weak_id id);

/* Makes `tensor` a handle on the bytes if they are alive, and else leaves it as it is. */
RP_MUST_USE rp_status rp_weak_table_upgrade(const rp_weak_table *table, rp_weak_id id,
                                            rp_tensor_table *tensors, rp_tensor_id tensor,
                                            bool *out_alive);

#endif
