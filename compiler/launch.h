#ifndef RP_COMPILER_LAUNCH_H
#define RP_COMPILER_LAUNCH_H

#include "compiler/lower.h"
#include "compiler/tiling.h"

/* All of a launch but its kernel's number and its stage, in the fusion's arena. */
rp_launch rp_describe_launch(const rp_fusion *fusion, const rp_lowered *lowered,
                             const rp_tiling *tiling);

#endif
