/* The CUDA driver, which is loaded on first need, and its errors as statuses. */
#ifndef RP_ENGINE_CUDA_DRIVER_H
#define RP_ENGINE_CUDA_DRIVER_H

#include "base/library.h"

#include <cuda.h>

/* clang-format off */
#define RP_DRIVER_FUNCTIONS(X)                                                                     \
    X(cuInit) X(cuDriverGetVersion) X(cuGetErrorName) X(cuGetErrorString)                          \
    X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute)                  \
    X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain) X(cuDevicePrimaryCtxRelease)                   \
    X(cuCtxPushCurrent) X(cuCtxPopCurrent)                                                         \
    X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemFreeHost) X(cuMemsetD8Async)               \
    X(cuMemcpyHtoDAsync) X(cuMemcpyDtoHAsync) X(cuMemcpyDtoDAsync)                                 \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamSynchronize) X(cuStreamWaitEvent)               \
    X(cuStreamBeginCapture) X(cuStreamEndCapture)                                                  \
    X(cuEventCreate) X(cuEventDestroy) X(cuEventRecord) X(cuEventRecordWithFlags)                  \
    X(cuEventQuery) X(cuEventSynchronize) X(cuEventElapsedTime)                                    \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuLaunchKernel)                 \
    X(cuGraphInstantiate) X(cuGraphLaunch) X(cuGraphDestroy) X(cuGraphExecDestroy)
/* clang-format on */

extern struct rp_driver { RP_DRIVER_FUNCTIONS(RP_LIBRARY_FIELD) } rp_driver;

/* Fills the table and initialises the driver, or says why no device can be used. */
RP_MUST_USE rp_status rp_driver_start(void);

RP_MUST_USE rp_status rp_driver_status(CUresult result, const char *function);

/* Calls a function of the driver, and gives a status. */
#define RP_CU(function, ...) rp_driver_status(rp_driver.function(__VA_ARGS__), #function)

/* Neither destroying something nor leaving a context can fail, but on a device that is lost, and
 * every other call reports that. So such calls go straight to the table. */

static inline CUdeviceptr rp_device_pointer(const void *address) {
    return (CUdeviceptr)(uintptr_t)address;
}

/* Waits only if the event has not happened yet. */
RP_MUST_USE rp_status rp_driver_await(CUevent event);

#endif
