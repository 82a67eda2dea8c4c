/* The inside of the simulated NCCL. Ranks are threads of one process, and communicators are
 * non-blocking. Where the manual lets a call wait for peers, it does: no send is buffered, the
 * first use of a connection is in progress until its other end is used, and finalising is until
 * every rank finalises. A rank that aborts or fails just falls silent, as it does within a node. */
#ifndef RP_TESTS_CUDA_SIMULATOR_NCCL_COMMUNICATOR_H
#define RP_TESTS_CUDA_SIMULATOR_NCCL_COMMUNICATOR_H

#include "tests/cuda/simulator/driver.h"

#include "base/dtype.h"

#include <nccl.h>

#define SIM_NCCL_TRY(call)                                                                         \
    do {                                                                                           \
        ncclResult_t result_ = (call);                                                             \
        if (result_ != ncclSuccess) {                                                              \
            return result_;                                                                        \
        }                                                                                          \
    } while (0)

typedef struct sim_buffer {
    sim_range range; /* empty if this rank does not use it */
    sim_allocation *allocation;
} sim_buffer;

/* One rank's part in one operation. */
typedef struct sim_call {
    sim_nccl_kind kind;
    size_t count;
    rp_dtype dtype;
    ncclRedOp_t reduction;
    int peer; /* or the root */
    sim_buffer input, output;
    bool done;
} sim_call;

/* One kernel: a call, or the calls of a group, which go on side by side. */
typedef struct sim_launch {
    struct sim_launch *next;
    sim_work *start; /* done once the stream has reached it */
    sim_work *end;   /* blocked until all calls are done */
    size_t count;
    sim_call calls[];
} sim_launch;

/* The ranks that share a unique id. */
typedef struct sim_clique {
    int size, joined;
    ncclComm_t *ranks;
} sim_clique;

typedef enum sim_phase {
    SIM_INITIALIZING,
    SIM_READY,
    SIM_LAUNCHING,
    SIM_FINALIZING,
    SIM_FINALIZED,
} sim_phase;

struct ncclComm {
    sim_object object;
    sim_clique *clique;
    int rank;
    sim_phase phase;
    bool polled;         /* in this phase */
    ncclResult_t error;  /* sticky */
    int errors_before;   /* how many had been injected into the device when it was made */
    CUstream stream;     /* while it is launching */
    uint64_t call_count; /* outside groups */
    /* For each kind of call, a bit for each rank that it has asked to connect to. */
    unsigned connections[SIM_NCCL_KIND_COUNT];
    sim_launch *first, *last; /* they run one at a time, whatever their streams */
    ncclComm_t next_live;
};

/* communicator.c */

extern const sim_kind sim_communicator_kind;
extern ncclComm_t sim_live_communicators;

/* Returns `error`, which stays with the communicator if there is one. */
ncclResult_t sim_refuse(ncclComm_t communicator, ncclResult_t error, const char *reason);
/* Fails unless it may be given an operation now. */
ncclResult_t sim_check_ready(ncclComm_t communicator);
/* Returns ncclInProgress. */
ncclResult_t sim_begin_phase(ncclComm_t communicator, sim_phase phase);
bool sim_is_silent(ncclComm_t communicator);

/* calls.c */

bool sim_is_in_group(void);

/* launch.c */

/* Queues the calls as one kernel, and says whether they need a new connection. */
bool sim_launch_calls(ncclComm_t communicator, CUstream stream, const sim_call *calls,
                      size_t count);
bool sim_is_connected(ncclComm_t communicator);
/* Lets the streams go on, with the outputs unwritten. */
void sim_abandon_launches(ncclComm_t communicator);

/* transfer.c */

/* These check that the calls agree, move the data, and mark the calls as done. */
void sim_run_collective(sim_call *const calls[], int size);
void sim_run_pair(sim_call *send, sim_call *receive);

#endif
