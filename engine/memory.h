/* A device's memory: counted buffers, and the total of their sizes. */
#ifndef RP_ENGINE_MEMORY_H
#define RP_ENGINE_MEMORY_H

#include "base/status.h"

#include <stdatomic.h>
#include <stdint.h>

/* Shared by all sessions of a device. */
typedef struct rp_memory {
    _Atomic uint64_t live_bytes;
    uint64_t limit;
} rp_memory;

/* Belongs to one session. It may be changed in place only while it has a single reference. */
typedef struct rp_buffer {
    size_t references;
    void *data; /* a multiple of RP_TENSOR_ALIGNMENT, and never NULL */
    size_t size;
    rp_memory *memory;
} rp_buffer;

/* Takes the least of `limit`, unless that is 0, and the machine's and the container's memory. */
void rp_memory_initialize(rp_memory *memory, uint64_t limit);

/* The content is undefined. */
RP_MUST_USE rp_status rp_buffer_create(rp_memory *memory, size_t size, rp_buffer **out_buffer);

static inline rp_buffer *rp_buffer_retain(rp_buffer *buffer) {
    buffer->references++;
    return buffer;
}

void rp_buffer_release(rp_buffer *buffer);

#endif
