/* A program with numbers for its extents, and the CUDA graphs that have been made of it.
 *
 * The workspace starts with the block: the random state, the scalars, and the words of every step.
 * A graph holds only the addresses of those words, so a run rebinds everything by writing the
 * block. */
#ifndef RP_ENGINE_CUDA_INSTANCE_H
#define RP_ENGINE_CUDA_INSTANCE_H

#include "engine/cuda/device.h"

/* How many graphs are kept of each range of stages. */
#define RP_KEPT_GRAPHS 8

/* A launch that has work to do, or one piece of it. */
typedef struct rp_cuda_step {
    const rp_launch *launch;
    int64_t first; /* tasks; for a product, positions on the axis that it is cut along */
    int64_t end;
    size_t first_word; /* in the block */
    int64_t shift;     /* how many bytes the last argument is moved back */
    int lane;          /* of one stage, the steps of a lane run in order, and lanes side by side */
} rp_cuda_step;

/* A graph, and the addresses that are baked into it. */
typedef struct rp_stage_graph {
    CUgraphExec graph;
    uint64_t *key;
} rp_stage_graph;

/* The latest first. */
typedef struct rp_stage_graphs {
    rp_stage_graph items[RP_KEPT_GRAPHS];
} rp_stage_graphs;

typedef struct rp_cuda_instance {
    const rp_cuda_program *program;
    rp_arena arena;
    rp_frame frame;
    RP_VECTOR(rp_cuda_step) steps;
    uint64_t *block; /* the host's copy */
    size_t block_words;
    size_t block_room; /* in the workspace, in bytes */

    /* The stages up to each call, those up to the commit point, those after it, and all of them. */
    rp_stage_graphs *ranges;
    uint64_t *key; /* of the run at hand */
    size_t key_words;
    CUevent *marks; /* for profiling: round a graph, then round each step; NULL until then */
} rp_cuda_instance;

enum {
    RP_BLOCK_RANDOM = 0,
    RP_BLOCK_SCALARS = 2,
};

/* These are the back end's functions of the same names. */
RP_MUST_USE rp_status rp_cuda_instantiate(rp_program *program, const rp_sizes *sizes,
                                          rp_instance **out_instance, size_t *out_workspace_bytes);
void rp_cuda_release_instance(rp_instance *released);
RP_MUST_USE rp_status rp_cuda_run(rp_instance *instance, const rp_run *run);

#endif
