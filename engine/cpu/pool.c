/* Each thread has a share of the job: a range of items in one atomic word. The owner takes from its
 * front and the others from its back, so neighbouring items tend to stay on one core, and no one
 * ever waits for a thread that is asleep or not scheduled. A job lasts until each item that was
 * taken is reported done, so whoever holds an item may read the job. */
#include "engine/cpu/pool.h"

#include "base/clock.h"
#include "base/thread.h"
#include "engine/cpu/machine.h"

#include <sched.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

enum {
    APART = 128, /* bytes between words that different cores write */
    SPINS = 1024,
    YIELD_NS = 500000,
};

typedef struct member {
    alignas(APART) _Atomic uint64_t share; /* the first item, and above it the end */
    rp_pool *pool;
    pthread_t thread;
} member;

struct rp_pool {
    int threads;
    atomic_bool closing;
    atomic_int sleepers;
    pthread_mutex_t lock;
    pthread_cond_t alarm;
    alignas(APART) atomic_flag borrowed;
    alignas(APART) rp_job job;
    atomic_uint unfinished;
    member members[];
};

static bool is_empty(uint64_t share) {
    return (uint32_t)share == share >> 32;
}

static bool take(member *from, bool front, uint32_t *out_item) {
    uint64_t share = atomic_load_explicit(&from->share, memory_order_relaxed);
    while (!is_empty(share)) {
        if (atomic_compare_exchange_weak(&from->share, &share,
                                         front ? share + 1 : share - (UINT64_C(1) << 32))) {
            *out_item = front ? (uint32_t)share : (uint32_t)(share >> 32) - 1;
            return true;
        }
    }
    return false;
}

static void take_part(rp_pool *pool, int thread) {
    unsigned done = 0;
    for (int i = 0; i < pool->threads; i++) {
        member *from = &pool->members[(thread + i) % pool->threads];
        for (uint32_t item = 0; take(from, i == 0, &item); done++) {
            pool->job.run(pool->job.context, item, thread);
        }
    }
    if (done > 0) {
        pool->unfinished -= done;
    }
}

static bool is_wanted(const member *self) {
    return !is_empty(self->share) || self->pool->closing;
}

/* Spins for the next stage of a replay, yields for the next replay of a loop, and then sleeps.
 * Having been woken it spins again, even if the others have done its share: more stages will
 * follow. */
static void wait_until_wanted(member *self) {
    rp_pool *pool = self->pool;
    for (;;) {
        for (int spin = 0; spin < SPINS; spin++) {
            if (is_wanted(self)) {
                return;
            }
            rp_machine_pause();
        }
        for (int64_t end = rp_now_ns() + YIELD_NS; rp_now_ns() < end && !is_wanted(self);) {
            sched_yield();
        }
        if (is_wanted(self)) {
            return;
        }
        pthread_mutex_lock(&pool->lock);
        pool->sleepers++;
        if (!is_wanted(self)) {
            pthread_cond_wait(&pool->alarm, &pool->lock);
        }
        pthread_mutex_unlock(&pool->lock);
    }
}

static void wake(rp_pool *pool) {
    if (pool->sleepers > 0) {
        pthread_mutex_lock(&pool->lock);
        pool->sleepers = 0;
        pthread_cond_broadcast(&pool->alarm);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void *work(void *context) {
    member *self = context;
    rp_float_mode_reset();
    while (!self->pool->closing) {
        take_part(self->pool, (int)(self - self->pool->members));
        wait_until_wanted(self);
    }
    return NULL;
}

static void stop(rp_pool *pool, int started) {
    pool->closing = true;
    wake(pool);
    for (int i = 1; i < started; i++) {
        pthread_join(pool->members[i].thread, NULL);
    }
    pthread_cond_destroy(&pool->alarm);
    pthread_mutex_destroy(&pool->lock);
    free(pool);
}

rp_status rp_pool_create(int threads, rp_pool **out_pool) {
    size_t size = sizeof(rp_pool) + (size_t)threads * sizeof(member);
    rp_pool *pool = aligned_alloc(APART, size);
    if (!pool) {
        return rp_out_of_memory();
    }
    memset(pool, 0, size);
    pool->threads = threads;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->alarm, NULL);
    for (int i = 1; i < threads; i++) {
        pool->members[i].pool = pool;
        int error = rp_thread_start(&pool->members[i].thread, work, &pool->members[i]);
        if (error) {
            stop(pool, i);
            return rp_fail(RP_OUT_OF_MEMORY, "cannot start %d threads: %s", threads,
                           strerror(error));
        }
    }
    *out_pool = pool;
    return RP_OK;
}

void rp_pool_release(rp_pool *pool) {
    if (pool) {
        stop(pool, pool->threads);
    }
}

bool rp_pool_try_borrow(rp_pool *pool) {
    return !atomic_flag_test_and_set(&pool->borrowed);
}

void rp_pool_give_back(rp_pool *pool) {
    atomic_flag_clear(&pool->borrowed);
}

void rp_pool_run(rp_pool *pool, rp_job job) {
    pool->job = job;
    atomic_store_explicit(&pool->unfinished, job.shares[pool->threads] - job.shares[0],
                          memory_order_relaxed);
    for (int i = pool->threads; i-- > 0;) {
        atomic_store_explicit(&pool->members[i].share,
                              (uint64_t)job.shares[i + 1] << 32 | job.shares[i],
                              memory_order_release);
    }
    atomic_thread_fence(memory_order_seq_cst);
    wake(pool);
    take_part(pool, 0);
    for (int spin = 0; pool->unfinished > 0; spin += spin < SPINS) {
        if (spin < SPINS) {
            rp_machine_pause();
        } else {
            sched_yield();
        }
    }
}
