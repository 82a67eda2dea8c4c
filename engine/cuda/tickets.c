#include "engine/cuda/tickets.h"

#include "engine/pending.h"

#include <stdlib.h>

/* Pinning memory is slow, so it is done once for all the runs that a session may have pending. */
enum {
    BATCH = RP_MAX_PENDING_RUNS,
    LEAST_CAPACITY = 16
};

struct rp_ticket {
    rp_ticket_pool *pool;
    rp_ticket *next_spare;
    CUevent event;
    uint32_t capacity;
    uint32_t count;
    uint64_t *witnesses; /* pinned */
    rp_fault *faults;    /* what each check would be */
};

typedef struct rp_ticket_batch {
    struct rp_ticket_batch *next;
    uint64_t *witnesses;
    rp_ticket tickets[BATCH];
    rp_fault faults[];
} rp_ticket_batch;

static void free_batch(rp_ticket_batch *batch) {
    for (int i = 0; i < BATCH; i++) {
        rp_cuda_destroy_event(batch->tickets[i].event);
    }
    if (batch->witnesses) {
        rp_driver.cuMemFreeHost(batch->witnesses);
    }
    free(batch);
}

void rp_ticket_pool_release(rp_ticket_pool *pool) {
    while (pool->batches) {
        rp_ticket_batch *batch = pool->batches;
        pool->batches = batch->next;
        free_batch(batch);
    }
}

static rp_status fill_batch(rp_ticket_pool *pool, rp_ticket_batch *batch, size_t capacity) {
    RP_TRY(RP_CU(cuMemHostAlloc, (void **)&batch->witnesses, BATCH * capacity * sizeof(uint64_t),
                 CU_MEMHOSTALLOC_DEVICEMAP));
    for (size_t i = 0; i < BATCH; i++) {
        batch->tickets[i] =
            (rp_ticket){.pool = pool,
                        .next_spare = i + 1 < BATCH ? &batch->tickets[i + 1] : pool->spare,
                        .capacity = (uint32_t)capacity,
                        .witnesses = batch->witnesses + i * capacity,
                        .faults = batch->faults + i * capacity};
        RP_TRY(RP_CU(cuEventCreate, &batch->tickets[i].event, CU_EVENT_DISABLE_TIMING));
    }
    return RP_OK;
}

static rp_status add_batch(rp_ticket_pool *pool, uint32_t count) {
    size_t capacity = LEAST_CAPACITY;
    while (capacity < count) {
        capacity *= 2;
    }
    rp_ticket_batch *batch = calloc(1, sizeof *batch + BATCH * capacity * sizeof(rp_fault));
    if (!batch) {
        return rp_out_of_memory();
    }
    rp_status status = fill_batch(pool, batch, capacity);
    if (status) {
        free_batch(batch);
        return status;
    }
    batch->next = pool->batches;
    pool->batches = batch;
    pool->spare = batch->tickets;
    return RP_OK;
}

static rp_status take_spare(rp_ticket_pool *pool, uint32_t count, rp_ticket **out_ticket) {
    rp_ticket **link = &pool->spare;
    while (*link && (*link)->capacity < count) {
        link = &(*link)->next_spare;
    }
    if (!*link) {
        RP_TRY(add_batch(pool, count));
        link = &pool->spare;
    }
    *out_ticket = *link;
    *link = (*link)->next_spare;
    return RP_OK;
}

rp_status rp_ticket_take(rp_ticket_pool *pool, const rp_frame *frame, rp_ticket **out_ticket) {
    const rp_checks *checks = &frame->plan->checks;
    pthread_mutex_lock(&pool->lock);
    rp_status status = take_spare(pool, checks->count, out_ticket);
    pthread_mutex_unlock(&pool->lock);
    RP_TRY(status);
    (*out_ticket)->count = checks->count;
    for (uint32_t i = 0; i < checks->count; i++) {
        (*out_ticket)->faults[i] = rp_frame_fault(frame, checks->items[i], 0);
    }
    return RP_OK;
}

char *rp_ticket_report(const rp_ticket *ticket) {
    return (char *)ticket->witnesses;
}

rp_status rp_ticket_stamp(rp_ticket *ticket) {
    return RP_CU(cuEventRecord, ticket->event, ticket->pool->context->stream);
}

void rp_ticket_give_back(rp_ticket *ticket) {
    if (ticket) {
        rp_ticket_pool *pool = ticket->pool;
        pthread_mutex_lock(&pool->lock);
        ticket->next_spare = pool->spare;
        pool->spare = ticket;
        pthread_mutex_unlock(&pool->lock);
    }
}

/* On a lost device it is, since redeeming it would not wait. */
bool rp_ticket_is_done(rp_ticket *ticket) {
    if (!rp_cuda_try_enter(ticket->pool->context)) {
        return true;
    }
    bool done = rp_driver.cuEventQuery(ticket->event) != CUDA_ERROR_NOT_READY;
    rp_cuda_leave(RP_OK);
    return done;
}

rp_status rp_ticket_redeem(rp_ticket *ticket, rp_fault_reporter *report, void *context) {
    rp_status status = rp_cuda_enter(ticket->pool->context);
    status = status ? status : rp_cuda_leave(rp_driver_await(ticket->event));
    for (uint32_t i = 0; i < ticket->count && !status; i++) {
        rp_fault fault = ticket->faults[i];
        fault.index = (int64_t)ticket->witnesses[i];
        if (rp_check_has_failed(fault)) {
            report(context, fault);
        }
    }
    rp_ticket_give_back(ticket);
    return status;
}
