/* Initialisation, settings, devices, the names of errors, and the table for tests. */
#include "tests/cuda/simulator/kernel.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

sim_settings sim_setting;
sim_counters sim_count;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
static bool initialized, order_is_overridden;
static struct CUctx_st contexts[SIM_MAX_DEVICES];

static void take_lock(void) {
    pthread_mutex_lock(&lock);
}

static void drop_lock(void) {
    pthread_mutex_unlock(&lock);
}

static void start_child(void) {
    pthread_cond_init(&changed, NULL); /* the sleepers stayed in the parent */
    drop_lock();
}

__attribute__((constructor)) static void survive_forks(void) {
    pthread_atfork(take_lock, drop_lock, start_child);
}

int sim_lock(void) {
    take_lock();
    return 0;
}

void sim_unlock(const int *unused) {
    (void)unused;
    drop_lock();
}

void sim_sleep(void) {
    pthread_cond_wait(&changed, &lock);
}

void sim_wake(void) {
    pthread_cond_broadcast(&changed);
}

static int64_t number_setting(const char *name, int64_t fallback, int64_t limit) {
    const char *text = getenv(name);
    if (!text || !*text) {
        return fallback;
    }
    char *end;
    int64_t value = strtoll(text, &end, 10);
    if (*end || value < 0 || value > limit) {
        sim_violation("%s is '%s', not a number from 0 to %lld", name, text, (long long)limit);
    }
    return value;
}

static void read_settings(void) {
    const char *order = getenv("REPRISE_SIMULATOR_ORDER");
    if (order && *order && !order_is_overridden) {
        sim_setting.reverse = strcmp(order, "reverse") == 0;
        if (!sim_setting.reverse && strcmp(order, "forward") != 0) {
            sim_violation("REPRISE_SIMULATOR_ORDER is '%s', not forward or reverse", order);
        }
    }
    sim_setting.device_count = number_setting("REPRISE_SIMULATOR_DEVICES", 3, SIM_MAX_DEVICES);
    sim_setting.memory = number_setting("REPRISE_SIMULATOR_MEMORY", INT64_C(4) << 30, INT64_MAX);
    sim_setting.eager = number_setting("REPRISE_SIMULATOR_EAGER", 0, 1);
    sim_setting.query_runs = number_setting("REPRISE_SIMULATOR_QUERY_RUNS", 0, 1);
    sim_setting.optimize = number_setting("REPRISE_SIMULATOR_OPTIMIZE", 0, 1);
}

CUresult cuInit(unsigned Flags) {
    SIM_LOCK();
    SIM_CHECK(Flags == 0, CUDA_ERROR_INVALID_VALUE);
    if (!initialized) {
        static const int architectures[] = {90, 86, 100};
        read_settings();
        for (int i = 0; i < sim_setting.device_count; i++) {
            contexts[i].architecture = architectures[i % 3];
        }
        initialized = sim_setting.device_count > 0;
    }
    return initialized ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult sim_check_initialized(void) {
    return initialized ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUcontext sim_context_of(CUdevice device) {
    return device >= 0 && device < sim_setting.device_count ? &contexts[device] : NULL;
}

CUresult cuDriverGetVersion(int *driverVersion) {
    SIM_CHECK(driverVersion, CUDA_ERROR_INVALID_VALUE);
    *driverVersion = number_setting("REPRISE_SIMULATOR_DRIVER_VERSION", CUDA_VERSION, INT32_MAX);
    return CUDA_SUCCESS;
}

static CUresult check_question(const void *answer, CUdevice device) {
    SIM_LOCK();
    SIM_TRY(sim_check_initialized());
    SIM_CHECK(answer, CUDA_ERROR_INVALID_VALUE);
    return sim_context_of(device) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_DEVICE;
}

CUresult cuDeviceGetCount(int *count) {
    SIM_TRY(check_question(count, 0));
    *count = sim_setting.device_count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
    SIM_TRY(check_question(device, ordinal));
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int len, CUdevice dev) {
    SIM_TRY(check_question(name, dev));
    SIM_CHECK(len > 0, CUDA_ERROR_INVALID_VALUE);
    snprintf(name, len, "simulated sm_%d GPU", contexts[dev].architecture);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *pi, CUdevice_attribute attrib, CUdevice dev) {
    SIM_TRY(check_question(pi, dev));
    switch (attrib) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
        *pi = contexts[dev].architecture / 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
        *pi = contexts[dev].architecture % 10;
        return CUDA_SUCCESS;
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        *pi = 1;
        return CUDA_SUCCESS;
    default:
        sim_violation("device attribute %d is not simulated", attrib);
    }
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice dev) {
    SIM_TRY(check_question(bytes, dev));
    *bytes = sim_setting.memory;
    return CUDA_SUCCESS;
}

#define ERROR(name, text) {CUDA_ERROR_##name, {"CUDA_ERROR_" #name, text}},
static const struct {
    CUresult error;
    const char *texts[2];
} errors[] = {
    // clang-format off
    {CUDA_SUCCESS, {"CUDA_SUCCESS", "no error"}},
    ERROR(INVALID_VALUE, "invalid argument")
    ERROR(OUT_OF_MEMORY, "out of memory")
    ERROR(NOT_INITIALIZED, "the driver is not initialized")
    ERROR(NO_DEVICE, "there is no CUDA device")
    ERROR(INVALID_DEVICE, "invalid device ordinal")
    ERROR(INVALID_IMAGE, "the image is not a cubin")
    ERROR(INVALID_CONTEXT, "invalid context")
    ERROR(NO_BINARY_FOR_GPU, "the cubin is for another architecture")
    ERROR(ECC_UNCORRECTABLE, "uncorrectable memory error")
    ERROR(INVALID_HANDLE, "invalid handle")
    ERROR(ILLEGAL_STATE, "not allowed in this state")
    ERROR(NOT_FOUND, "no such symbol")
    ERROR(NOT_READY, "not ready")
    ERROR(ILLEGAL_ADDRESS, "illegal memory access")
    ERROR(CONTEXT_IS_DESTROYED, "the context is destroyed")
    ERROR(MISALIGNED_ADDRESS, "misaligned address")
    ERROR(LAUNCH_FAILED, "a kernel failed")
    ERROR(STREAM_CAPTURE_UNSUPPORTED, "not allowed during a capture")
    ERROR(STREAM_CAPTURE_INVALIDATED, "an earlier error invalidated the capture")
    ERROR(STREAM_CAPTURE_MERGE, "two captures would merge")
    ERROR(STREAM_CAPTURE_UNMATCHED, "the capture began in another stream")
    ERROR(STREAM_CAPTURE_UNJOINED, "the capture has a fork that was not joined")
    ERROR(STREAM_CAPTURE_ISOLATION, "a capture would depend on work outside it")
    ERROR(CAPTURED_EVENT, "the event was last recorded in a capture")
    ERROR(STREAM_CAPTURE_WRONG_THREAD, "the capture began on another thread")
    // clang-format on
};

static CUresult describe(CUresult error, int which, const char **out_text) {
    *out_text = NULL;
    for (size_t i = 0; i < SIM_LENGTH(errors); i++) {
        if (errors[i].error == error) {
            *out_text = errors[i].texts[which];
        }
    }
    return *out_text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorName(CUresult error, const char **pStr) {
    return describe(error, 0, pStr);
}

CUresult cuGetErrorString(CUresult error, const char **pStr) {
    return describe(error, 1, pStr);
}

static sim_counters counters(void) {
    SIM_LOCK();
    return sim_count;
}

static void set_reverse(bool reverse) {
    SIM_LOCK();
    sim_setting.reverse = reverse;
    order_is_overridden = true;
}

static CUcontext context_to_disturb(int device) {
    if (!sim_context_of(device)) {
        sim_violation("there is no device %d to disturb", device);
    }
    return &contexts[device];
}

static void inject_error(int device, int error) {
    SIM_LOCK();
    context_to_disturb(device)->error = error;
    sim_wake();
}

static void freeze_nccl(int device, bool frozen) {
    SIM_LOCK();
    context_to_disturb(device)->nccl.frozen = frozen;
    sim_wake();
}

static void inject_nccl_error(int device, int error) {
    SIM_LOCK();
    CUcontext context = context_to_disturb(device);
    context->nccl.error = error;
    context->nccl.error_count++;
    sim_wake();
}

const sim_control reprise_simulator = {counters,       set_reverse, inject_error,
                                       sim_substitute, freeze_nccl, inject_nccl_error};
