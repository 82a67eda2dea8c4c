#include "engine/cuda/driver.h"

#include "base/arithmetic.h"
#include "engine/backend.h"

struct rp_driver rp_driver;

/* After one of these, the driver refuses all work on the device for as long as the process lives.
 */
static bool is_sticky(CUresult result) {
    static const CUresult sticky[] = {
        CUDA_ERROR_ILLEGAL_ADDRESS,
        CUDA_ERROR_LAUNCH_TIMEOUT,
        CUDA_ERROR_ASSERT,
        CUDA_ERROR_HARDWARE_STACK_ERROR,
        CUDA_ERROR_ILLEGAL_INSTRUCTION,
        CUDA_ERROR_MISALIGNED_ADDRESS,
        CUDA_ERROR_INVALID_ADDRESS_SPACE,
        CUDA_ERROR_INVALID_PC,
        CUDA_ERROR_LAUNCH_FAILED,
        CUDA_ERROR_ECC_UNCORRECTABLE,
        CUDA_ERROR_NVLINK_UNCORRECTABLE,
    };
    bool is = false;
    for (size_t i = 0; i < RP_COUNT_OF(sticky); i++) {
        is |= result == sticky[i];
    }
    return is;
}

static rp_code code_of(CUresult result) {
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return RP_OUT_OF_MEMORY;
    case CUDA_ERROR_NO_DEVICE:
        return RP_NOT_FOUND;
    case CUDA_ERROR_STUB_LIBRARY:
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_NOT_SUPPORTED:
        return RP_UNSUPPORTED;
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
    case CUDA_ERROR_SYSTEM_NOT_READY:
    case CUDA_ERROR_NOT_INITIALIZED:
    case CUDA_ERROR_UNKNOWN:
        return RP_UNAVAILABLE;
    default:
        return RP_INTERNAL_ERROR;
    }
}

rp_status rp_driver_status(CUresult result, const char *function) {
    if (result == CUDA_SUCCESS) {
        return RP_OK;
    }
    /* The toolkit's stub leaves both NULL. */
    const char *name = NULL;
    const char *text = NULL;
    rp_driver.cuGetErrorName(result, &name);
    rp_driver.cuGetErrorString(result, &text);
    name = name ? name : "an unnamed error";
    text = text ? text : "the driver does not explain it";
    if (is_sticky(result)) {
        return rp_fail(
            RP_UNAVAILABLE,
            "the CUDA device is lost to %s (%s): resume from a checkpoint in a new process", name,
            text);
    }
    return rp_fail(code_of(result), "%s gave %s, number %d: %s", function, name, (int)result, text);
}

rp_status rp_driver_start(void) {
    static const char *const names[] = {RP_DRIVER_FUNCTIONS(RP_LIBRARY_NAME)};
    static rp_library library = {
        .file = "libcuda.so.1", .names = names, .count = RP_COUNT_OF(names), .table = &rp_driver};
    RP_TRY(rp_status_prefix(rp_library_load(&library),
                            "there is no NVIDIA driver for CUDA " RP_CUDA_MAJOR));
    int version = 0;
    CUresult result = rp_driver.cuDriverGetVersion(&version);
    if (result == CUDA_ERROR_STUB_LIBRARY) {
        return rp_fail(RP_UNSUPPORTED,
                       "there is no NVIDIA driver: libcuda.so.1 is the toolkit's stub");
    }
    RP_TRY(rp_driver_status(result, "cuDriverGetVersion"));
    if (version / 1000 < CUDA_VERSION / 1000) {
        return rp_fail(RP_UNSUPPORTED,
                       "the NVIDIA driver is too old: it is for CUDA %d.%d, and this build needs "
                       "CUDA " RP_CUDA_MAJOR,
                       version / 1000, version % 1000 / 10);
    }
    return RP_CU(cuInit, 0);
}

rp_status rp_cuda_count(int *out_count) {
    RP_TRY(rp_driver_start());
    return RP_CU(cuDeviceGetCount, out_count);
}

rp_status rp_driver_await(CUevent event) {
    CUresult result = rp_driver.cuEventQuery(event);
    return result == CUDA_ERROR_NOT_READY ? RP_CU(cuEventSynchronize, event)
                                          : rp_driver_status(result, "cuEventQuery");
}
