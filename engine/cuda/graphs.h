/* Ranges of an instance's stages as CUDA graphs. */
#ifndef RP_ENGINE_CUDA_GRAPHS_H
#define RP_ENGINE_CUDA_GRAPHS_H

#include "engine/cuda/instance.h"

/* Which events a graph records. */
typedef enum rp_marking {
    RP_MARK_NOTHING,
    RP_MARK_ENDS,  /* marks 0 and 1, at its start and end */
    RP_MARK_STEPS, /* also marks 2 n + 2 and 2 n + 3, round step n */
} rp_marking;

typedef struct rp_stage_range {
    uint32_t number; /* among the instance's `ranges` */
    uint32_t first;
    uint32_t end;
} rp_stage_range;

static inline bool rp_range_has(rp_stage_range range, const rp_cuda_step *step) {
    return step->launch->stage >= range.first && step->launch->stage < range.end;
}

/* The stages between the previous call and that one. After the last come two more: up to the commit
 * point, and from there on. */
rp_stage_range rp_range_before_call(const rp_plan *plan, uint32_t call);
rp_stage_range rp_range_of_all(const rp_plan *plan);

/* Runs under the guard of the instance's arena, once it has its steps. */
void rp_graphs_prepare(rp_cuda_instance *instance);
void rp_graphs_release(rp_cuda_instance *instance);

/* Queues the range, for a frame that is bound to `workspace`. The context is current. */
RP_MUST_USE rp_status rp_graphs_launch(rp_cuda_instance *instance, rp_stage_range range,
                                       char *workspace, rp_marking marking);

#endif
