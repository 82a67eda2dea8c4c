/* What a kind of device does for the engine: turn a graph into a program, and run it. The engine
 * owns everything else: tensors, bindings, failures, and which programs exist. */
#ifndef RP_ENGINE_BACKEND_H
#define RP_ENGINE_BACKEND_H

#include "base/deadline.h"
#include "cache/cache.h"
#include "engine/medium.h"
#include "engine/spans.h"
#include "graph/bindings.h"
#include "graph/graph.h"
#include "reprise/device.h"

typedef struct rp_backend {
    const struct rp_backend_api *api;
    rp_medium *medium;
} rp_backend;

/* The code for one GraphId and one choice of specialised dims. Immutable, shared by sessions. */
typedef struct rp_program rp_program;

/* A program made ready for one replay's dims. One thread at a time uses it. */
typedef struct rp_instance rp_instance;

/* Stands for the faults of a run that has been submitted. */
typedef struct rp_ticket rp_ticket;

/* A session's account of its builds. */
typedef struct rp_build_counts {
    uint64_t kernels_compiled;
    uint64_t plans_built;
    const rp_deadline *deadline; /* for the one that is under way; may be NULL */
} rp_build_counts;

/* A check in the data that did not hold (an index out of range, or a divisor of zero), or a custom
 * op that failed. */
typedef struct rp_fault {
    rp_value node;
    int64_t index;   /* of the bad indices, the greatest when they are compared as unsigned */
    int64_t extent;  /* of the axis that it is out of range for */
    rp_status error; /* a custom op's; whoever the fault is reported to owns it */
} rp_fault;

typedef void rp_fault_reporter(void *context, rp_fault fault);

/* Checked bindings, by slot number. Updated state, outputs and the workspace overlap nothing. */
typedef struct rp_run {
    const rp_sizes *sizes;
    void *const *inputs;
    void *const *state;
    void *const *outputs;
    const uint64_t *scalars; /* as bits */
    rp_random_state random;
    void *workspace; /* its content need not last between runs */

    /* Called for each op that fails. The run then leaves all state as it was, and still computes
     * every output, and calls every custom op, that depends on none of those ops. */
    rp_fault_reporter *report;
    /* If set, asked once after the last report, or if the run is joint: whether to update state. */
    bool (*commit_anyway)(void *context);
    void *context;

    /* If set, the back end may leave a ticket there instead of reporting faults. */
    rp_ticket **out_ticket;

    struct rp_joint_run *joint; /* NULL unless the graph has communicators */
    rp_run_timing *timing;      /* NULL unless the session is being profiled */

    /* Either may be NULL. A back end that can stop a run does so with the deadline's error, and one
     * that has intermediate values outside the workspace holds them to the quota. */
    const rp_deadline *deadline;
    const struct rp_quota *memory;
} rp_run;

/* Asked once, at the commit point. */
static inline bool rp_run_commits(const rp_run *run, bool has_faulted) {
    return (!has_faulted && !run->joint) ||
           (run->commit_anyway && run->commit_anyway(run->context));
}

typedef struct rp_backend_api {
    void (*close)(rp_backend *backend);

    /* `dims` has a value, or RP_VARIES, for each dim; some binding with those values has passed
     * rp_sizes_check. Adds to `counts`. Several threads may build at once. */
    rp_status (*build)(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                       rp_build_counts *counts, rp_program **out_program);
    void (*release_program)(rp_program *program);

    /* `sizes` agrees with the program's dims. Its starts may change from run to run. */
    rp_status (*instantiate)(rp_program *program, const rp_sizes *sizes, rp_instance **out_instance,
                             size_t *out_workspace_bytes);
    void (*release_instance)(rp_instance *instance);

    /* A fault is no error. After an error, state is as it was and no output is valid. */
    rp_status (*run)(rp_instance *instance, const rp_run *run);

    /* For a back end that gives tickets. To redeem one waits for its run, and uses it up; an error
     * means that the run did not finish. */
    bool (*is_done)(rp_ticket *ticket);
    rp_status (*redeem)(rp_ticket *ticket, rp_fault_reporter *report, void *context);

    /* A sum of rp_dtype_support, for a valid dtype. */
    unsigned (*dtype_support)(const rp_backend *backend, rp_dtype dtype);

    const struct rp_fabric_api *nccl; /* NULL if its devices cannot use that */
} rp_backend_api;

/* `options` is whole, whatever size the caller's was. The cache outlives the back end. `index` is
 * that of the device among those of its kind. */
typedef rp_status rp_backend_opener(int index, const rp_device_options *options, rp_cache *cache,
                                    rp_backend **out_backend);
RP_MUST_USE rp_backend_opener rp_cpu_open, rp_reference_open, rp_cuda_open;

/* How many CUDA devices there are, or why none can be used. */
RP_MUST_USE rp_status rp_cuda_count(int *out_count);

#endif
