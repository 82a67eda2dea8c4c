/* Handles on a device's bytes (docs/memory.md). Any thread may call these functions.
 *
 * Buffers and tensors are both counted views of an allocation. A write through a buffer is seen by
 * every handle on those bytes; a replay never changes bytes that another handle holds. What the
 * caller can check fails at once. The rest, such as running out of memory, is a failure that claims
 * the bytes concerned, and comes back from a read of them or else from the next sync. */
#ifndef REPRISE_BUFFER_H
#define REPRISE_BUFFER_H

#include "reprise/device.h"

typedef struct rp_buffer rp_buffer;
typedef struct rp_weak_buffer rp_weak_buffer;

/* Reading a byte before it is written is an error. */
RP_API RP_MUST_USE rp_status rp_buffer_allocate(rp_device *device, uint64_t size,
                                                rp_buffer **out_buffer);
/* A handle of its own, released on its own, on a range that lies within `buffer`. */
RP_API RP_MUST_USE rp_status rp_buffer_view(rp_buffer *buffer, uint64_t offset, uint64_t size,
                                            rp_buffer **out_view);
RP_API void rp_buffer_release(rp_buffer *buffer);

RP_API uint64_t rp_buffer_size(const rp_buffer *buffer);
RP_API rp_device *rp_buffer_device(const rp_buffer *buffer);

/* The data is copied before the call returns. */
RP_API RP_MUST_USE rp_status rp_buffer_write(rp_buffer *buffer, uint64_t offset, const void *data,
                                             uint64_t size);
RP_API RP_MUST_USE rp_status rp_buffer_read(rp_buffer *buffer, uint64_t offset, void *out_data,
                                            uint64_t size);
/* The same for strided bytes. */
RP_API RP_MUST_USE rp_status rp_buffer_write_region(rp_buffer *buffer, const rp_region *region,
                                                    const void *data);
RP_API RP_MUST_USE rp_status rp_buffer_read_region(rp_buffer *buffer, const rp_region *region,
                                                   void *out_data);
/* Writes all of `source` to `buffer`, which has the same size and device. They may overlap. */
RP_API RP_MUST_USE rp_status rp_buffer_copy(rp_buffer *buffer, rp_buffer *source);

/* Whether it may be changed in place without anyone else noticing: no other buffer or tensor is on
 * its allocation, and that is not read-only. Queued work and weak references do not count. */
RP_API RP_MUST_USE rp_status rp_buffer_is_exclusive(rp_buffer *buffer, bool *out_exclusive);

/* A weak reference keeps no bytes alive. Upgrading gives a new handle on the same range, or NULL
 * once the allocation has lost its last handle. */
RP_API RP_MUST_USE rp_status rp_buffer_weaken(rp_buffer *buffer, rp_weak_buffer **out_weak);
RP_API RP_MUST_USE rp_status rp_weak_buffer_upgrade(rp_weak_buffer *weak, rp_buffer **out_buffer);
RP_API void rp_weak_buffer_release(rp_weak_buffer *weak);

/* A tensor over all of the buffer, which must have its size, without a copy. The tensor is claimed
 * if the buffer does not start at a multiple of the element's size within its allocation. */
RP_API RP_MUST_USE rp_status rp_tensor_from_buffer(rp_buffer *buffer, rp_dtype dtype,
                                                   rp_shape shape, rp_tensor **out_tensor);
/* A buffer over the tensor's present bytes, without a copy. */
RP_API RP_MUST_USE rp_status rp_buffer_from_tensor(rp_tensor *tensor, rp_buffer **out_buffer);

#endif
