/* The CPU device. */
#include "engine/cpu/instance.h"
#include "engine/cpu/threads.h"
#include "reprise/explain.h"

#include <stdlib.h>

static void close_backend(rp_backend *backend) {
    rp_pool_release(((rp_cpu *)backend)->pool);
    free(backend);
}

/* f16 and bf16 are computed in f32, and no target multiplies and adds integers in one step. */
static unsigned dtype_support(const rp_backend *backend, rp_dtype dtype) {
    bool fused = ((const rp_cpu *)backend)->target->has_fma && (dtype == RP_F32 || dtype == RP_F64);
    return RP_SUPPORTS_STORAGE | RP_SUPPORTS_ARITHMETIC | (fused ? RP_SUPPORTS_ACCELERATED : 0);
}

static const rp_backend_api api = {
    .close = close_backend,
    .build = rp_cpu_build,
    .release_program = rp_cpu_release_program,
    .instantiate = rp_cpu_instantiate,
    .release_instance = rp_cpu_release_instance,
    .run = rp_cpu_run,
    .dtype_support = dtype_support,
};

rp_status rp_cpu_open(const rp_device_options *options, rp_cache *cache, rp_backend **out_backend) {
    rp_cpu cpu = {.base.api = &api, .compiler_hash = rp_compiler_hash, .cache = cache};
    RP_TRY(rp_target_find(options->target, &cpu.target));
    if (!rp_target_runs_here(cpu.target->name)) {
        return rp_fail(RP_UNSUPPORTED, "this CPU cannot run code for the target %s",
                       cpu.target->name);
    }
    RP_TRY(rp_choose_thread_count(options->threads, &cpu.threads));
    RP_TRY(rp_pool_create(cpu.threads, &cpu.pool));
    rp_cpu *opened = malloc(sizeof *opened);
    if (!opened) {
        rp_pool_release(cpu.pool);
        return rp_out_of_memory();
    }
    *opened = cpu;
    *out_backend = &opened->base;
    return RP_OK;
}
