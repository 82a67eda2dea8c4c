/* What all parts of one CUDA device share.
 *
 * Everything that touches the device's tensors goes through one stream, whichever session asks for
 * it. So work takes effect in the order of the calls, and memory can be handed on as soon as it is
 * released, without asking whether the device has finished with it. */
#ifndef RP_ENGINE_CUDA_CONTEXT_H
#define RP_ENGINE_CUDA_CONTEXT_H

#include "engine/cuda/driver.h"

typedef struct rp_cuda_context {
    CUdevice device;
    CUcontext primary; /* which the CUDA runtime, and so cuBLAS and the application, also use */
    CUstream stream;
} rp_cuda_context;

/* Makes the context current on this thread, above whatever the application has there. */
static inline RP_MUST_USE rp_status rp_cuda_enter(const rp_cuda_context *context) {
    return RP_CU(cuCtxPushCurrent, context->primary);
}

/* Undoes that, and returns `status`. */
static inline rp_status rp_cuda_leave(rp_status status) {
    rp_driver.cuCtxPopCurrent(&(CUcontext){NULL});
    return status;
}

/* For a function that destroys things, and has nobody to report to. */
static inline bool rp_cuda_try_enter(const rp_cuda_context *context) {
    return rp_driver.cuCtxPushCurrent(context->primary) == CUDA_SUCCESS;
}

/* These accept NULL. The context is current. */
static inline void rp_cuda_destroy_event(CUevent event) {
    if (event) {
        rp_driver.cuEventDestroy(event);
    }
}

static inline void rp_cuda_destroy_stream(CUstream stream) {
    if (stream) {
        rp_driver.cuStreamDestroy(stream);
    }
}

#endif
