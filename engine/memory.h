/* A device's memory: a pool of blocks under one limit, shared by all its sessions. Any thread may
 * call these functions. */
#ifndef RP_ENGINE_MEMORY_H
#define RP_ENGINE_MEMORY_H

#include "engine/medium.h"
#include "engine/quota.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/queue.h>

/* Eight for each power of two that a size can have. */
#define RP_SIZE_CLASSES (8 * 64)

/* The pool may keep this much, or as much as has been live at once if that is more. */
#define RP_LEAST_POOL_BYTES (UINT64_C(64) << 20)

typedef struct rp_block {
    char *data; /* a multiple of RP_TENSOR_ALIGNMENT, and never NULL */
    size_t size;
    size_t capacity; /* of its size class */
    struct rp_memory *memory;
    rp_quota *quota; /* that it counts against, or NULL */
    LIST_ENTRY(rp_block) class_link;
    TAILQ_ENTRY(rp_block) age_link;
} rp_block;

/* Live blocks count with their size, pooled ones with their capacity. Their sum stays within the
 * limit. The statistics may be read without the lock. */
typedef struct rp_memory {
    rp_medium *medium;
    uint64_t limit;
    _Atomic uint64_t live_bytes;
    _Atomic uint64_t pooled_bytes;
    _Atomic uint64_t peak_bytes;
    _Atomic uint64_t allocations; /* blocks that came from the system */
    _Atomic uint64_t reuses;      /* blocks that came from the pool */

    pthread_mutex_t lock;
    LIST_HEAD(, rp_block) classes[RP_SIZE_CLASSES]; /* the latest first, which is still in cache */
    TAILQ_HEAD(, rp_block) pooled;                  /* the oldest first */
} rp_memory;

/* Takes the least of `limit`, unless that is 0, and all that the medium has. */
void rp_memory_initialize(rp_memory *memory, rp_medium *medium, uint64_t limit);
/* All blocks have been released. */
void rp_memory_release(rp_memory *memory);

/* Gives all pooled blocks back to the system. */
void rp_memory_trim(rp_memory *memory);

/* The content is undefined, and may be another session's. */
RP_MUST_USE rp_status rp_block_create(rp_memory *memory, size_t size, rp_block **out_block);
void rp_block_release(rp_block *block);

#endif
