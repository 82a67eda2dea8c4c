/* A plan with its kernels loaded: from a bundle or the cache where they have them, and else from
 * the compiler. */
#ifndef RP_ENGINE_EXECUTABLE_H
#define RP_ENGINE_EXECUTABLE_H

#include "engine/supplier.h"

typedef struct rp_executable rp_executable;

/* Gives the device the objects of the plan's kernels. It runs under the guard of the executable's
 * arena. After an error it has kept nothing, and may be called again with other objects. */
typedef rp_status rp_loader(rp_executable *executable, const rp_bytes *objects);

/* The start of a back end's program. */
struct rp_executable {
    rp_graph *graph;
    rp_arena arena;
    rp_plan plan;

    /* A precompiled plan may be for a lesser target than the device's, and of another compiler. */
    const rp_target *target;
    rp_cache_key key;
};

/* For a back end's `build`. `executable` is all zero, and must be released whatever happens. */
RP_MUST_USE rp_status rp_executable_build(rp_executable *executable, const rp_supplier *supplier,
                                          rp_graph *graph, const int64_t *dims, rp_loader *load,
                                          rp_build_counts *counts);
void rp_executable_release(rp_executable *executable);

#endif
