/* Opening and closing a CUDA device. */
#include "engine/collective/fabric.h"
#include "engine/cuda/instance.h"

#include "engine/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void release_objects(rp_cuda *cuda) {
    if (cuda->context.stream) {
        rp_driver.cuStreamSynchronize(cuda->context.stream);
    }
    rp_blas_stop(&cuda->recorder.blas);
    rp_cuda_destroy_event(cuda->recorder.junction);
    for (int lane = 0; lane < RP_LANES; lane++) {
        rp_cuda_destroy_stream(cuda->recorder.lanes[lane]);
    }
    rp_ticket_pool_release(&cuda->tickets);
    rp_cuda_medium_close(&cuda->medium);
    rp_cuda_destroy_stream(cuda->context.stream);
}

static void close_backend(rp_backend *backend) {
    rp_cuda *cuda = (rp_cuda *)backend;
    if (cuda->context.primary) {
        bool entered = rp_cuda_try_enter(&cuda->context);
        release_objects(cuda);
        if (entered) {
            rp_cuda_leave(RP_OK);
        }
        rp_driver.cuDevicePrimaryCtxRelease(cuda->context.device);
    }
    rp_supplier_close(&cuda->supplier);
    free(cuda);
}

static unsigned dtype_support(const rp_backend *backend, rp_dtype dtype) {
    bool accelerated =
        dtype == RP_F32 || dtype == RP_F64 ||
        rp_target_has_tensor_cores(((const rp_cuda *)backend)->supplier.target, dtype);
    return RP_SUPPORTS_STORAGE | RP_SUPPORTS_ARITHMETIC |
           (accelerated ? RP_SUPPORTS_ACCELERATED : 0);
}

static const rp_backend_api api = {
    .close = close_backend,
    .build = rp_cuda_build,
    .release_program = rp_cuda_release_program,
    .instantiate = rp_cuda_instantiate,
    .release_instance = rp_cuda_release_instance,
    .run = rp_cuda_run,
    .is_done = rp_ticket_is_done,
    .redeem = rp_ticket_redeem,
#ifdef RP_NCCL_LIBRARIES
    .nccl = &rp_nccl_fabric,
#endif
    .dtype_support = dtype_support,
};

static rp_status choose_target(CUdevice device, const char *wanted, const rp_target **out_target) {
    char model[128] = "";
    int major = 0;
    int minor = 0;
    int unified = 0;
    RP_TRY(RP_CU(cuDeviceGetName, model, sizeof model, device));
    RP_TRY(
        RP_CU(cuDeviceGetAttribute, &major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device));
    RP_TRY(
        RP_CU(cuDeviceGetAttribute, &minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device));
    RP_TRY(RP_CU(cuDeviceGetAttribute, &unified, CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING, device));
    const rp_target *best = rp_target_for_gpu(10 * major + minor);
    if (!best || !unified) {
        return rp_fail(RP_UNSUPPORTED, "%s has compute capability %d.%d%s, which no target covers",
                       model, major, minor, unified ? "" : " without unified addressing");
    }
    *out_target = best;
    if (wanted && strcmp(wanted, "native") != 0) {
        RP_TRY(rp_target_find(wanted, out_target));
    }
    return rp_target_includes(best, *out_target)
               ? RP_OK
               : rp_fail(RP_UNSUPPORTED, "%s is an %s, and cannot run code for the target %s",
                         model, best->name, (*out_target)->name);
}

static rp_status choose_tf32(bool option, bool *out_tf32) {
    const char *setting = getenv("REPRISE_TF32");
    *out_tf32 = option || (setting && strcmp(setting, "1") == 0);
    if (*out_tf32 || !setting || !*setting || strcmp(setting, "0") == 0) {
        return RP_OK;
    }
    return rp_fail(RP_INVALID_ARGUMENT, "REPRISE_TF32 is \"%s\", not 0 or 1", setting);
}

static rp_status create_objects(rp_cuda *cuda) {
    RP_TRY(RP_CU(cuStreamCreate, &cuda->context.stream, CU_STREAM_NON_BLOCKING));
    for (int lane = 0; lane < RP_LANES; lane++) {
        RP_TRY(RP_CU(cuStreamCreate, &cuda->recorder.lanes[lane], CU_STREAM_NON_BLOCKING));
    }
    RP_TRY(RP_CU(cuEventCreate, &cuda->recorder.junction, CU_EVENT_DISABLE_TIMING));
    return rp_cuda_medium_open(&cuda->medium, &cuda->context);
}

static rp_status open_device(rp_cuda *cuda, int index, const rp_device_options *options,
                             rp_cache *cache) {
    int count = 0;
    RP_TRY(rp_cuda_count(&count));
    if (index >= count) {
        return rp_fail(RP_NOT_FOUND, "this process sees %d CUDA device%s", count,
                       count == 1 ? "" : "s");
    }
    const rp_target *target = NULL;
    int threads = 0;
    RP_TRY(RP_CU(cuDeviceGet, &cuda->context.device, index));
    RP_TRY(choose_target(cuda->context.device, options->target, &target));
    RP_TRY(choose_tf32(options->tf32, &cuda->recorder.blas.tf32));
    /* These are the sizes that the manual of cuBLAS recommends. */
    cuda->recorder.blas.lane_bytes = target->capability >= 90 ? 32 << 20 : 4 << 20;
    RP_TRY(rp_choose_thread_count(options->threads, &threads));
    RP_TRY(rp_supplier_open(options, cache, target, threads, &cuda->supplier));
    RP_TRY(RP_CU(cuDevicePrimaryCtxRetain, &cuda->context.primary, cuda->context.device));
    RP_TRY(rp_cuda_enter(&cuda->context));
    return rp_cuda_leave(create_objects(cuda));
}

rp_status rp_cuda_open(int index, const rp_device_options *options, rp_cache *cache,
                       rp_backend **out_backend) {
    rp_cuda *cuda = malloc(sizeof *cuda);
    if (!cuda) {
        return rp_out_of_memory();
    }
    *cuda = (rp_cuda){.base = {.api = &api, .medium = &cuda->medium.base},
                      .tickets = {.context = &cuda->context, .lock = PTHREAD_MUTEX_INITIALIZER},
                      .recorder.lock = PTHREAD_MUTEX_INITIALIZER};
    snprintf(cuda->name, sizeof cuda->name, "cuda:%d", index);
    rp_status status = rp_status_prefix(open_device(cuda, index, options, cache), "%s", cuda->name);
    if (status) {
        close_backend(&cuda->base);
        return status;
    }
    *out_backend = &cuda->base;
    return RP_OK;
}
