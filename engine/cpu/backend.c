/* The CPU device. */
#include "engine/cpu/instance.h"
#include "engine/threads.h"
#include "reprise/explain.h"

#include <stdlib.h>

static void close_backend(rp_backend *backend) {
    rp_cpu *cpu = (rp_cpu *)backend;
    rp_pool_release(cpu->pool);
    rp_supplier_close(&cpu->supplier);
    free(cpu);
}

/* f16 and bf16 are computed in f32, and no target multiplies and adds integers in one step. */
static unsigned dtype_support(const rp_backend *backend, rp_dtype dtype) {
    bool fused =
        ((const rp_cpu *)backend)->supplier.target->has_fma && (dtype == RP_F32 || dtype == RP_F64);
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

rp_status rp_cpu_open(int index, const rp_device_options *options, rp_cache *cache,
                      rp_backend **out_backend) {
    (void)index;
    const rp_target *target = NULL;
    int threads = 0;
    RP_TRY(rp_target_find(options->target, &target));
    if (!rp_target_runs_here(target->name)) {
        return rp_fail(RP_UNSUPPORTED, "this CPU cannot run code for the target %s", target->name);
    }
    RP_TRY(rp_choose_thread_count(options->threads, &threads));
    rp_cpu *cpu = malloc(sizeof *cpu);
    if (!cpu) {
        return rp_out_of_memory();
    }
    *cpu = (rp_cpu){.base = {&api, rp_host_medium()}, .threads = threads};
    rp_status status = rp_supplier_open(options, cache, target, threads, &cpu->supplier);
    status = status ? status : rp_pool_create(threads, &cpu->pool);
    if (status) {
        close_backend(&cpu->base);
        return status;
    }
    *out_backend = &cpu->base;
    return RP_OK;
}
