/* Blocks are neither split nor merged. A request is rounded up to its size class, by at most an
 * eighth, and any pooled block of that class serves it. */
#include "engine/memory.h"

#include "base/arithmetic.h"
#include "base/pages.h"
#include "base/poison.h"

#include <inttypes.h>
#include <stdlib.h>

enum {
    STEP_BITS = 3 /* there are 2^STEP_BITS classes between two powers of two */
};

static size_t capacity_for(size_t size) {
    if (size <= RP_TENSOR_ALIGNMENT) {
        return RP_TENSOR_ALIGNMENT;
    }
    int64_t step = INT64_C(1) << (rp_highest_bit(size) - STEP_BITS);
    return (size_t)rp_round_up((int64_t)size, rp_max_i64(step, RP_TENSOR_ALIGNMENT));
}

static size_t class_of(size_t capacity) {
    int shift = rp_highest_bit(capacity) - STEP_BITS;
    return ((size_t)shift << STEP_BITS) + (capacity >> shift);
}

void rp_memory_initialize(rp_memory *memory, rp_medium *medium, uint64_t limit) {
    uint64_t total = medium->total_bytes(medium);
    *memory = (rp_memory){.medium = medium,
                          .limit = limit && limit < total ? limit : total,
                          .lock = PTHREAD_MUTEX_INITIALIZER};
    TAILQ_INIT(&memory->pooled);
}

static void take_from_pool(rp_memory *memory, rp_block *block) {
    LIST_REMOVE(block, class_link);
    TAILQ_REMOVE(&memory->pooled, block, age_link);
    memory->pooled_bytes -= block->capacity;
}

static void shrink_pool(rp_memory *memory, uint64_t bytes) {
    rp_block *next = TAILQ_FIRST(&memory->pooled);
    while (next && memory->pooled_bytes > bytes) {
        rp_block *oldest = next;
        next = TAILQ_NEXT(oldest, age_link);
        take_from_pool(memory, oldest);
        memory->medium->free(memory->medium, oldest->data, oldest->capacity);
        free(oldest);
    }
}

void rp_memory_trim(rp_memory *memory) {
    pthread_mutex_lock(&memory->lock);
    shrink_pool(memory, 0);
    pthread_mutex_unlock(&memory->lock);
}

void rp_memory_release(rp_memory *memory) {
    rp_memory_trim(memory);
    pthread_mutex_destroy(&memory->lock);
}

/* How many of the bytes AddressSanitizer can be told about. */
static size_t watched(const rp_memory *memory, size_t size) {
    return memory->medium->is_host ? size : 0;
}

static rp_status allocate(rp_memory *memory, size_t size, rp_block **out_block) {
    size_t capacity = capacity_for(size);
    rp_block *block = malloc(sizeof *block);
    char *data = NULL;
    rp_status status =
        block ? memory->medium->allocate(memory->medium, capacity, &data) : rp_out_of_memory();
    if (status) {
        free(block);
        return status;
    }
    if (memory->medium->is_host) {
        rp_pages_expect_use(data, capacity, size);
    }
    *block = (rp_block){.data = data, .capacity = capacity, .memory = memory};
    RP_POISON(data, watched(memory, capacity));
    memory->allocations++;
    *out_block = block;
    return RP_OK;
}

/* Under the lock, for a size that the limit allows. */
static rp_status reuse_or_allocate(rp_memory *memory, size_t size, rp_block **out_block) {
    *out_block = LIST_FIRST(&memory->classes[class_of(capacity_for(size))]);
    if (*out_block) {
        take_from_pool(memory, *out_block);
        memory->reuses++;
        return RP_OK;
    }
    shrink_pool(memory, memory->limit - memory->live_bytes - size);
    rp_status status = allocate(memory, size, out_block);
    if (!status) {
        return RP_OK;
    }
    rp_status_free(status);
    shrink_pool(memory, 0);
    return allocate(memory, size, out_block);
}

static rp_status create_locked(rp_memory *memory, size_t size, rp_block **out_block) {
    uint64_t live = memory->live_bytes;
    /* The kernel would promise more than it has, and kill the process that touches it. */
    if (size > memory->limit - live) {
        return rp_fail(RP_OUT_OF_MEMORY,
                       "out of memory: %zu bytes are needed, and %" PRIu64
                       " of the device's %" PRIu64 " are in use",
                       size, live, memory->limit);
    }
    rp_block *block = NULL;
    RP_TRY(reuse_or_allocate(memory, size, &block));
    block->size = size;
    RP_UNPOISON(block->data, watched(memory, size));
    memory->live_bytes = live + size;
    if (live + size > memory->peak_bytes) {
        memory->peak_bytes = live + size;
    }
    *out_block = block;
    return RP_OK;
}

rp_status rp_block_create(rp_memory *memory, size_t size, rp_block **out_block) {
    pthread_mutex_lock(&memory->lock);
    rp_status status = create_locked(memory, size, out_block);
    pthread_mutex_unlock(&memory->lock);
    return status;
}

/* The peak counts sizes, and the same blocks may take an eighth more in the pool. */
static uint64_t pool_bound(const rp_memory *memory) {
    uint64_t peak = memory->peak_bytes + (memory->peak_bytes >> STEP_BITS);
    uint64_t bound = peak > RP_LEAST_POOL_BYTES ? peak : RP_LEAST_POOL_BYTES;
    uint64_t room = memory->limit - memory->live_bytes;
    return bound < room ? bound : room;
}

void rp_block_release(rp_block *block) {
    if (!block) {
        return;
    }
    if (block->quota) {
        rp_quota_give(block->quota, block->size);
        block->quota = NULL;
    }
    rp_memory *memory = block->memory;
    RP_POISON(block->data, watched(memory, block->size));
    pthread_mutex_lock(&memory->lock);
    memory->live_bytes -= block->size;
    memory->pooled_bytes += block->capacity;
    LIST_INSERT_HEAD(&memory->classes[class_of(block->capacity)], block, class_link);
    TAILQ_INSERT_TAIL(&memory->pooled, block, age_link);
    shrink_pool(memory, pool_bound(memory));
    pthread_mutex_unlock(&memory->lock);
}
