/* The inside of the simulated driver, which the simulated cuBLAS and NCCL use too.
 *
 * One lock guards everything. Calls queue work, and work runs on the thread that waits for it, as
 * late as CUDA allows. Handles point to objects that are never freed, so a stale one is noticed. */
#ifndef RP_TESTS_CUDA_SIMULATOR_DRIVER_H
#define RP_TESTS_CUDA_SIMULATOR_DRIVER_H

#include "tests/cuda/simulator/control.h"
#include "tests/cuda/simulator/support.h"

#include <cuda.h>

/* device.c */

#define SIM_MAX_DEVICES 8

typedef struct sim_settings {
    bool reverse, eager, query_runs, optimize;
    int device_count;
    size_t memory;
} sim_settings;

extern sim_settings sim_setting;
extern sim_counters sim_count;

/* A device's primary context. */
struct CUctx_st {
    int architecture; /* 90 for 9.0 */
    int references;
    size_t used_memory;
    CUresult error; /* sticky */
    struct {
        bool frozen;
        int error, error_count; /* the last that was injected, and how many were */
    } nccl;
};

int sim_lock(void);
void sim_unlock(const int *unused);
/* Gives up the lock until sim_wake, which follows whatever may let blocked work go on. */
void sim_sleep(void);
void sim_wake(void);
CUresult sim_check_initialized(void);
/* NULL for a number that is no device. */
CUcontext sim_context_of(CUdevice device);

#define SIM_TRY(call)                                                                              \
    do {                                                                                           \
        CUresult result_ = (call);                                                                 \
        if (result_ != CUDA_SUCCESS) {                                                             \
            return result_;                                                                        \
        }                                                                                          \
    } while (0)
#define SIM_CHECK(condition, error) SIM_TRY((condition) ? CUDA_SUCCESS : (error))

/* Holds the lock to the end of the function. */
#define SIM_LOCK() __attribute__((cleanup(sim_unlock), unused)) const int locked_ = sim_lock()
/* Starts a call that needs a working context. */
#define SIM_ENTER()                                                                                \
    SIM_LOCK();                                                                                    \
    SIM_TRY(sim_check_context())

/* context.c */

typedef struct sim_object sim_object;

typedef struct sim_kind {
    const char *name;
    size_t size;
    bool is_memory;
    bool outlives_context;
    void (*release)(sim_object *object); /* or NULL */
} sim_kind;

/* The first member of all that a handle points to. */
struct sim_object {
    const sim_kind *kind;
    CUcontext context;
    bool destroyed;
    const char *off_limits; /* or NULL; ends the sentence "using a stream ..." */
    sim_object *older;
};

CUcontext sim_current(void);
CUresult sim_check_context(void);

/* A zeroed object of the current context. */
void *sim_create(const sim_kind *kind);
/* A violation if queued work uses it. */
void sim_destroy(sim_object *object);
/* A violation unless the handle is a live object of that kind; for `own`, of the current context.
 */
void sim_expect(const void *handle, const sim_kind *kind);
void sim_expect_own(const void *handle, const sim_kind *kind);

/* memory.c */

#define SIM_POISON 0xff /* NaN in every format */

typedef struct sim_range {
    uintptr_t start;
    size_t size;
} sim_range;

static inline bool sim_holds(sim_range outer, sim_range inner) {
    return inner.start - outer.start < outer.size &&
           inner.size <= outer.size - (inner.start - outer.start);
}

static inline bool sim_overlap(sim_range a, sim_range b) {
    return a.size && b.size && a.start < b.start + b.size && b.start < a.start + a.size;
}

static inline void *sim_pointer(uintptr_t address) {
    return (void *)address;
}

typedef struct sim_allocation {
    sim_object object;
    sim_range range;
    bool pinned, poisoned, open;
    uint64_t freed_at; /* the serial of the last work queued before that */
} sim_allocation;

/* The live allocation that holds the address, or NULL. */
sim_allocation *sim_allocation_at(uintptr_t address);
/* For running work: makes the range accessible until sim_close_memory, and gives its allocation.
 * If the work may not touch it, the result is NULL and its context has a sticky error. */
const sim_allocation *sim_open_memory(sim_range range);
/* The same for all of a live allocation, without checks. */
void sim_open_allocation(sim_allocation *allocation);
void sim_close_memory(void);

/* work.c */

/* A copy, a kernel or a GEMM with all its arguments. It is copied freely. */
typedef struct sim_operation {
    void (*run)(const void *arguments);     /* NULL if it only orders other work */
    void (*prepare)(const void *arguments); /* before the run and not timed, or NULL */
    /* Until this is set to NULL, the work is blocked: it needs other devices. The function takes
     * them as far as they can go, and says whether that unblocked any work. */
    bool (*meet_peers)(void);
    _Alignas(8) char arguments[192];
    void *staged;        /* freed after the run; never in a graph */
    sim_object *uses[4]; /* must live until it has run */
    sim_range workspace; /* no unordered operation may share it */
    struct {
        int64_t *counter;
        int64_t amount;
    } counts[2]; /* added when it is queued */
} sim_operation;

#define SIM_SET_ARGUMENTS(operation, value)                                                        \
    do {                                                                                           \
        _Static_assert(sizeof(value) <= sizeof(operation)->arguments, "too many arguments");       \
        memcpy((operation)->arguments, &(value), sizeof(value));                                   \
    } while (0)

/* One queued operation. It has at most two predecessors: in its stream, and one waited for. */
typedef struct sim_work {
    sim_operation operation;
    CUcontext context;
    uint64_t serial, visit;
    struct sim_work *after[2];
    struct sim_work *older, *newer; /* among the pending */
    struct sim_work *waiter;        /* during a wait, where to go on */
    int references;
    bool done;
    bool needs_peers; /* it, or what it depends on, was blocked when it was queued */
    int64_t done_at;  /* in nanoseconds spent running work */
} sim_work;

/* Queues work in the current context. The result is borrowed, and lives until it has run. */
sim_work *sim_queue(const sim_operation *operation, sim_work *first, sim_work *second);
/* Makes `*holder` a reference to `work`, and drops the one that it was. Either may be NULL. */
void sim_hold(sim_work **holder, sim_work *work);
/* Each runs the work, if there is any, and what it depends on. At blocked work the first stops, the
 * second stops unless the peers are there, and the third sleeps until they are. The result says
 * whether the work is done. */
bool sim_run_alone(sim_work *work);
bool sim_try(sim_work *work);
void sim_wait(sim_work *work);
/* These wait for what the context has queued so far: for all, or only for what is blocked. */
void sim_wait_for_context(CUcontext context);
void sim_wait_for_peers(CUcontext context);
const sim_work *sim_running(void);
uint64_t sim_last_serial(void);
bool sim_is_in_use(const sim_object *object);
/* Gives the running work's context a sticky error, and prints why. */
void sim_fault(CUresult error, const char *reason, uintptr_t address);

/* stream.c */

/* A place in a capture: after that node, or at the start if it is -1. */
typedef struct sim_captured {
    CUgraph graph; /* NULL outside a capture */
    int node;
} sim_captured;

struct CUstream_st {
    sim_object object;
    sim_work *last;
    sim_captured captured;
};

struct CUevent_st {
    sim_object object;
    bool timed;
    sim_work *work;
    sim_captured captured;
};

extern const sim_kind sim_stream_kind, sim_event_kind;

/* Queues the operation, or adds it to the stream's capture. */
CUresult sim_submit(CUstream stream, const sim_operation *operation);
/* Makes `work` the end of the stream. */
void sim_advance(CUstream stream, sim_work *work);
void sim_record(CUevent event, sim_work *work);

/* graph.c */

bool sim_is_capturing(CUstream stream);
/* `external` is an event to record at each launch, or NULL. */
CUresult sim_capture(CUstream stream, const sim_operation *operation, CUevent external);
CUresult sim_capture_record(CUstream stream, CUevent event);
CUresult sim_capture_wait(CUstream stream, CUevent event);
/* Invalidates the capture, if it is going on, and returns `error`. */
CUresult sim_invalidate(CUgraph graph, CUresult error);
/* For calls that a thread may not make while it captures. */
CUresult sim_check_not_capturing(void);

#endif
