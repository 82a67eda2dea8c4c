/* From a lowered group to the launches that do its work. */
#ifndef RP_COMPILER_LAUNCH_H
#define RP_COMPILER_LAUNCH_H

#include "compiler/lower.h"

/* A launch that lacks its kernel's number and its stage. It lives in the fusion's arena, and its
 * kernel in the one that it was lowered in. */
typedef struct rp_draft {
    rp_launch launch;
    rp_kernel kernel; /* unless the launch's is RP_NONE */
} rp_draft;

/* In the order in which they run. */
typedef struct rp_drafts {
    int count;
    rp_draft items[3];
} rp_drafts;

/* The positions on some axes of the kernel, as an extent of the graph. */
rp_extent rp_lowered_length(const rp_fusion *fusion, const rp_lowered *lowered, uint32_t axes);

/* A factor for the number of tasks: 0 where the reduced axes are empty and nothing is stored but
 * along them, else 1. An empty tensor may have far too many rows to visit. */
rp_extent rp_lowered_has_work(const rp_fusion *f, const rp_lowered *lowered);

/* What is the same for every target: all but the tasks and how they are run. */
rp_draft rp_draft_launch(const rp_fusion *fusion, const rp_lowered *lowered);

/* These run under the guard of `arena`, where `lowered` lives. */
rp_drafts rp_draft_for_cpu(rp_fusion *fusion, const rp_lowered *lowered, rp_arena *arena);
rp_drafts rp_draft_for_gpu(rp_fusion *fusion, uint32_t group, const rp_lowered *lowered,
                           rp_arena *arena);

/* The part of rp_draft_for_cpu that is for attention. */
rp_draft rp_draft_attention(const rp_fusion *fusion, const rp_lowered *lowered);

/* For a plan that has a guard. */
rp_draft rp_draft_verdict(rp_fusion *fusion);

#endif
