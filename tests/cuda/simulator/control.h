/* What a test sees of the simulated GPU besides the CUDA API. A process selects the simulator by
 * having its folder in LD_LIBRARY_PATH. Settings, each REPRISE_SIMULATOR_ and a name:
 *
 *   ORDER           `forward` or `reverse`: of blocks, warps, lanes and independent work
 *   DEVICES         0 to 8; 3 by default, with compute capabilities 9.0, 8.6 and 10.0 in turn
 *   DRIVER_VERSION  as cuDriverGetVersion gives it; the toolkit's by default
 *   MEMORY          bytes on each device; 4 GiB by default
 *   EAGER           1: work runs when it is queued, and not when something waits for it
 *   QUERY_RUNS      1: cuEventQuery runs what the event waits for, so that polling ends
 *   OPTIMIZE        1: kernels take longer to compile and less long to run
 *   CACHE           the folder of compiled kernels; `kernels` beside the driver by default
 *   SOURCES         a folder where NVRTC leaves each source, as HASH.cu, and its header
 *
 * A misuse for which the real driver has an error code gets that code. Any other is a violation,
 * which prints its reason and aborts. */
#ifndef RP_TESTS_CUDA_SIMULATOR_CONTROL_H
#define RP_TESTS_CUDA_SIMULATOR_CONTROL_H

#include <stdbool.h>
#include <stdint.h>

typedef enum sim_direction {
    SIM_TO_DEVICE,
    SIM_TO_HOST,
    SIM_ON_DEVICE,
    SIM_DIRECTION_COUNT,
} sim_direction;

typedef enum sim_compute {
    SIM_COMPUTE_F32,
    SIM_COMPUTE_TF32,
    SIM_COMPUTE_F64,
    SIM_COMPUTE_COUNT,
} sim_compute;

typedef enum sim_nccl_kind {
    SIM_NCCL_ALL_REDUCE,
    SIM_NCCL_REDUCE,
    SIM_NCCL_REDUCE_SCATTER,
    SIM_NCCL_ALL_GATHER,
    SIM_NCCL_BROADCAST,
    SIM_NCCL_SEND,
    SIM_NCCL_RECEIVE,
    SIM_NCCL_KIND_COUNT,
} sim_nccl_kind;

/* Totals of the process. Work counts when it is queued: in a graph, at each launch. */
typedef struct sim_counters {
    int64_t graph_launches;
    int64_t instantiations;
    int64_t kernel_launches; /* outside graphs */
    int64_t graph_kernels;   /* inside them */
    int64_t copies[SIM_DIRECTION_COUNT];
    int64_t copied_bytes[SIM_DIRECTION_COUNT];
    int64_t gemms[SIM_COMPUTE_COUNT];
    /* Each rank counts its own calls, and the bytes that they read: a receive reads none. */
    int64_t nccl_calls[SIM_NCCL_KIND_COUNT];
    int64_t nccl_sent_bytes[SIM_NCCL_KIND_COUNT];
    int64_t nccl_aborts;
    /* Of memory or of any object, and GEMMs that had no workspace. */
    int64_t allocations;
    /* Calls that may block: waits, copies of pageable memory, and freeing memory. */
    int64_t synchronizations;
    /* What was made and not destroyed. What a context takes along at its last release still counts
     * as leaked, unless a sticky error had made destroying it impossible. */
    int64_t live_allocations; /* device and pinned memory */
    int64_t live_objects;     /* the rest, and references to contexts */
    int64_t substitutions;    /* places where `substitute` changed a source or its header */
} sim_counters;

typedef struct sim_control {
    sim_counters (*counters)(void);
    /* Overrides ORDER for all that runs from now on. */
    void (*set_reverse)(bool reverse);
    /* Every later call in the device's context fails with this CUresult. */
    void (*inject_error)(int device, int error);
    /* Modules loaded from now on have `to` wherever they had `from`. NULL ends that. */
    void (*substitute)(const char *from, const char *to);
    /* While a device is frozen, its ranks are silent. Their calls are accepted, but nothing that
     * needs them ends, for them or for their peers: no operation, initialisation or finalising. */
    void (*freeze_nccl)(int device, bool frozen);
    /* The communicators that the device has now get this ncclResult_t as their asynchronous error,
     * and fall silent for good. Their peers are told nothing. */
    void (*inject_nccl_error)(int device, int error);
} sim_control;

/* The name of the `const sim_control` in libcuda.so.1. */
#define SIM_CONTROL_SYMBOL "reprise_simulator"

#endif
