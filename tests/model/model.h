/* A model of a device's memory, small enough to be plainly right: every handle is a range of an
 * allocation, whose elements are numbers, or are bad because they were claimed or never written. */
#ifndef RP_TESTS_MODEL_MODEL_H
#define RP_TESTS_MODEL_MODEL_H

#include "reprise/reprise.h"

#include <pthread.h>

enum {
    LENGTH = 6, /* of every tensor, which is i32 */
    CAPACITY = 3 * LENGTH,
    HANDLES = 8,
};

typedef struct allocation {
    _Atomic int handles;
    bool is_shared; /* with another thread, so that nobody writes to it */
    int32_t numbers[CAPACITY];
    bool is_bad[CAPACITY];
} allocation;

/* A tensor or a buffer; neither if `on` is NULL. */
typedef struct handle {
    rp_tensor *tensor;
    rp_buffer *buffer;
    allocation *on;
    int first;
    int count;
} handle;

/* What the threads share. */
typedef struct world {
    rp_device *device;
    rp_tensor *contested; /* all threads write it and use it; its elements are always equal */
    pthread_mutex_t lock;
    handle parcel;
} world;

typedef struct actor {
    world *world;
    uint64_t seed;
    int steps;
    handle tensors[HANDLES];
    handle buffers[HANDLES];
    uint64_t good_reads;
    uint64_t bad_reads;
    rp_status outcome; /* the first disagreement */
} actor;

/* For an actor: makes `steps` random moves, checks all that is left, and releases it. */
void *act(void *context);
void drop(handle *h);

#endif
