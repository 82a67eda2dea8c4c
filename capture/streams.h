/* What the scopes of all threads share on one device. */
#ifndef RP_CAPTURE_STREAMS_H
#define RP_CAPTURE_STREAMS_H

#include "capture/device.h"
#include "capture/segment.h"

#include <sys/queue.h>

typedef struct rp_streams {
    uint32_t queue_length;

    /* Held from the choice of ids until the request that uses them has been handed over. A custom
     * op that calls back finds it its own, and is refused further on. */
    pthread_mutex_t lock;
    bool is_cutting;
    struct rp_scope *idle_scopes;                 /* the most recently used first */
    TAILQ_HEAD(rp_routines, rp_routine) routines; /* the most recently used first */
    size_t routine_count;
} rp_streams;

/* `queue_length` is the option. */
RP_MUST_USE rp_status rp_streams_create(int queue_length, rp_streams **out_streams);
/* When the session ends. Accepts NULL. */
void rp_streams_release(rp_streams *streams);

static inline void rp_streams_lock(rp_device *device) {
    pthread_mutex_lock(&device->streams->lock);
}

static inline void rp_streams_unlock(rp_device *device) {
    pthread_mutex_unlock(&device->streams->lock);
}

/* A scope that has ended is used again, with its memory, labels and recording; if possible, one
 * that began at the same `site`. NULL without memory. */
struct rp_scope *rp_streams_take_scope(rp_device *device, const void *site);
void rp_streams_put_scope(rp_device *device, struct rp_scope *scope);

/* Lets the device drop the graphs, and with them the memory of their intermediate values. */
void rp_streams_forget_graphs(rp_device *device);

/* These take and give back the lock. */
RP_MUST_USE rp_status rp_streams_begin_cut(rp_device *device);
void rp_streams_end_cut(rp_device *device);

/* Between those two: replays the segment's graph, registering it if the device lacks it. */
RP_MUST_USE rp_status rp_streams_submit(rp_device *device, const rp_segment *segment);

#endif
