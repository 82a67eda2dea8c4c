/* A program with numbers for its extents, and its tasks dealt out to the threads. */
#ifndef RP_ENGINE_CPU_INSTANCE_H
#define RP_ENGINE_CPU_INSTANCE_H

#include "engine/cpu/program.h"
#include "engine/frame.h"

/* About how much work is done between two looks at a deadline. */
#define RP_SLICE_CYCLES 4e6

/* Some tasks of one launch. */
typedef struct rp_item {
    rp_kernel_function *function;
    const uint64_t *words;
    int64_t first_task;
    int64_t end_task;
    uint32_t launch;
    uint32_t tasks_per_slice; /* between two looks at a deadline */
} rp_item;

typedef struct rp_stage {
    uint32_t first_item;
    uint32_t end_item;
    const uint32_t *shares; /* as in rp_job; NULL if the stage is too short to be shared */
} rp_stage;

/* The workspace holds each thread's scratch, then the plan's buffers. */
struct rp_instance {
    const rp_program *program;
    rp_arena arena;
    rp_frame frame;
    uint64_t *words; /* those of each launch in turn */
    RP_VECTOR(rp_item) items;
    rp_stage *stages;
    int threads;           /* 1 if no stage is shared */
    int64_t scratch_bytes; /* of one thread */
    uint64_t random[2];

    /* Guesses, for runs that have a deadline. */
    double cycles;
    double cycles_after_commit;
    double longest_task_cycles;
};

/* These are the back end's functions of the same names. */
RP_MUST_USE rp_status rp_cpu_instantiate(rp_program *program, const rp_sizes *sizes,
                                         rp_instance **out_instance, size_t *out_workspace_bytes);
void rp_cpu_release_instance(rp_instance *instance);
RP_MUST_USE rp_status rp_cpu_run(rp_instance *instance, const rp_run *run);

/* A run in steps, on the calling thread: bind, then each launch of the plan in order. Between the
 * steps, the frame tells where every buffer is and how large. At the commit point the
 * caller asks whether the checks hold, which reports those that do not. */
void rp_cpu_step_bind(rp_instance *instance, const rp_run *run);
void rp_cpu_step_launch(rp_instance *instance, const rp_run *run, uint32_t number);
bool rp_cpu_step_checks_hold(rp_instance *instance, const rp_run *run);

#endif
