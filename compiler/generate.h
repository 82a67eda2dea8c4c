/* Machine code for kernel descriptions. The first call for a target loads LLVM or NVRTC. */
#ifndef RP_COMPILER_GENERATE_H
#define RP_COMPILER_GENERATE_H

#include "compiler/generator.h"

typedef struct rp_generation {
    const rp_kernel *kernel;
    rp_writer *code; /* empty at first */
} rp_generation;

/* Does the jobs on up to `threads` threads, the caller's among them. */
RP_MUST_USE rp_status rp_generate(const rp_generation *jobs, size_t count, const rp_target *target,
                                  rp_code_form form, int threads);

#endif
