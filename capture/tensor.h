/* The kinds of rp_tensor. */
#ifndef RP_CAPTURE_TENSOR_H
#define RP_CAPTURE_TENSOR_H

#include "reprise/device.h"

#include <pthread.h>
#include <stdatomic.h>

/* With a capture alone it is a value of that capture, and with a device alone a handle (handle.h).
 * With both it is a temporary of a scope, and with neither it is failed. */
struct rp_tensor {
    rp_dtype dtype;
    uint32_t value; /* in its capture, in whose arena it lives; RP_NONE if that has failed */
    rp_shape shape; /* as the user sees it */
    struct rp_capture *capture;
    rp_device *device;

    /* Of a handle. */
    rp_tensor_id id;
    atomic_size_t references;
};

static inline bool rp_is_handle(const rp_tensor *x) {
    return x->device && !x->capture;
}

static inline bool rp_shapes_match(const rp_shape *a, const rp_shape *b) {
    bool match = a->rank == b->rank && a->rank >= 0 && a->rank <= RP_MAX_RANK;
    for (int axis = 0; match && axis < a->rank; axis++) {
        match = a->extents[axis] == b->extents[axis];
    }
    return match;
}

/* The calling thread's innermost scope on the device, or NULL. */
struct rp_capture *rp_scope_for(const rp_device *device);

/* A capture's first member. It spares most ops that search, and all checks of their operands. */
typedef struct rp_capture_head {
    _Atomic(pthread_t) serves; /* the thread whose innermost scope it is, unless it has failed */
} rp_capture_head;

static inline bool rp_is_current_scope(struct rp_capture *capture) {
    return capture && pthread_equal(((rp_capture_head *)capture)->serves, pthread_self());
}

/* Where an op on `x` is recorded. */
static inline struct rp_capture *rp_capture_of(const rp_tensor *x) {
    return !x->device || rp_is_current_scope(x->capture) ? x->capture : rp_scope_for(x->device);
}

#endif
