/* Threads that last as long as a device, and share the items of one job after another. */
#ifndef RP_ENGINE_CPU_POOL_H
#define RP_ENGINE_CPU_POOL_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

typedef struct rp_pool rp_pool;

/* Thread t starts on the items from shares[t] up to shares[t + 1], and then helps the others. */
typedef struct rp_job {
    void (*run)(void *context, uint32_t item, int thread);
    void *context;
    const uint32_t *shares;
} rp_job;

/* `threads` counts the one that calls rp_pool_run, which is thread 0. */
RP_MUST_USE rp_status rp_pool_create(int threads, rp_pool **out_pool);
void rp_pool_release(rp_pool *pool);

/* One caller at a time has the pool. Whoever is refused does the work alone. */
bool rp_pool_try_borrow(rp_pool *pool);
void rp_pool_give_back(rp_pool *pool);

/* Returns when every item is done. */
void rp_pool_run(rp_pool *pool, rp_job job);

#endif
