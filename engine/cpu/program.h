/* A plan with its kernels loaded: from the cache where that has them, and else from the compiler.
 */
#ifndef RP_ENGINE_CPU_PROGRAM_H
#define RP_ENGINE_CPU_PROGRAM_H

#include "compiler/compile.h"
#include "engine/backend.h"
#include "engine/cpu/loader.h"
#include "engine/cpu/pool.h"

typedef struct rp_cpu {
    rp_backend base;
    const rp_target *target;
    const char *compiler_hash;
    rp_cache *cache;
    int threads;
    rp_pool *pool;
} rp_cpu;

struct rp_program {
    const rp_cpu *cpu;
    rp_graph *graph;
    rp_arena arena;
    rp_plan plan;
    rp_image image;
    rp_kernel_function **functions; /* for each of the plan's kernels */
};

/* These are the back end's functions of the same names. */
RP_MUST_USE rp_status rp_cpu_build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                                   rp_build_counts *counts, rp_program **out_program);
void rp_cpu_release_program(rp_program *program);

#endif
