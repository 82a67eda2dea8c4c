/* The CPU device, and a plan whose kernels it has mapped. */
#ifndef RP_ENGINE_CPU_PROGRAM_H
#define RP_ENGINE_CPU_PROGRAM_H

#include "engine/cpu/loader.h"
#include "engine/cpu/pool.h"
#include "engine/executable.h"

typedef struct rp_cpu {
    rp_backend base;
    rp_supplier supplier;
    int threads;
    rp_pool *pool;
} rp_cpu;

struct rp_program {
    rp_executable executable;
    const rp_cpu *cpu;
    rp_image image;
    rp_kernel_function **functions; /* for each of the plan's kernels */
};

/* These are the back end's functions of the same names. */
RP_MUST_USE rp_status rp_cpu_build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                                   rp_build_counts *counts, rp_program **out_program);
void rp_cpu_release_program(rp_program *program);

#endif
