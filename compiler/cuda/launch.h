/* The parts of rp_draft_for_gpu. */
#ifndef RP_COMPILER_CUDA_LAUNCH_H
#define RP_COMPILER_CUDA_LAUNCH_H

#include "compiler/launch.h"

/* The launch of a generated kernel. A sort gets one more argument, its scratch. */
rp_draft rp_draft_kernel(rp_fusion *fusion, const rp_lowered *lowered);

/* A contraction of floats as a call of cuBLAS, after the maps that pack its operands. */
rp_drafts rp_draft_product(rp_fusion *fusion, uint32_t group, const rp_lowered *lowered,
                           rp_arena *arena);

#endif
