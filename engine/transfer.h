/* Moving bytes into, out of and between a session's tensors. Only bytes with content ever leave. */
#ifndef RP_ENGINE_TRANSFER_H
#define RP_ENGINE_TRANSFER_H

#include "engine/tensor_table.h"

/* A reference to the claim that keeps work from using the tensor, or NULL. Bytes that nothing has
 * written make a new root. */
rp_claim *rp_tensor_find_claim(const rp_stored_tensor *tensor, rp_failure_log *log);

/* Fails unless all the tensors have content. The error tells of each root once. */
RP_MUST_USE rp_status rp_tensors_require_content(const rp_tensor_table *table,
                                                 const rp_tensor_id *ids, size_t count);

/* The caller releases the arrays, of which there are none after an error. */
RP_MUST_USE rp_status rp_tensors_read(const rp_tensor_table *table, const rp_tensor_id *ids,
                                      size_t count, rp_array *out_arrays);

/* A region may be anything, and counts from the tensor's first byte. */
RP_MUST_USE rp_status rp_tensor_read_region(const rp_stored_tensor *tensor, const rp_region *region,
                                            void *out_data);

/* These change bytes in place. Whatever goes wrong claims the bytes that they were to write. */
void rp_tensor_write_region(rp_stored_tensor *tensor, const rp_region *region, const void *data,
                            rp_failure_log *log);
void rp_tensor_copy_bytes(rp_stored_tensor *tensor, const rp_stored_tensor *source,
                          rp_failure_log *log);

/* Consumes `error`, the reason why the region was not written, and claims it. A region that is NULL
 * or makes no sense stands for the whole tensor. */
void rp_tensor_fail_write(rp_stored_tensor *tensor, const rp_region *region, rp_status error,
                          rp_failure_log *log);

#endif
