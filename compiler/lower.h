/* Turning a group of roots into a kernel description and a launch of it. */
#ifndef RP_COMPILER_LOWER_H
#define RP_COMPILER_LOWER_H

#include "compiler/fusion.h"
#include "compiler/index.h"

/* What an argument of a kernel points to. */
typedef struct rp_access {
    rp_value value; /* RP_NONE for the random state */
    rp_extent byte_offset;
    bool written;
} rp_access;

typedef RP_VECTOR(rp_access) rp_accesses;

typedef struct rp_lowered {
    rp_kernel kernel;
    rp_accesses accesses;
    rp_extent_list parameters;
    rp_indices sources;
} rp_lowered;

/* The result lives in `arena`, whose guard must be in force. */
rp_lowered rp_lower_group(const rp_fusion *fusion, uint32_t group, rp_arena *arena);

/* Makes a built body stand alone: drops what no store needs, merges axes that are walked as one,
 * and turns extents that vary into parameters (finish.c). */
void rp_finish_kernel(rp_body_builder *b, const rp_accesses *accesses, rp_lowered *out_lowered);

#endif
