/* The memory of a CUDA device. */
#ifndef RP_ENGINE_CUDA_MEDIUM_H
#define RP_ENGINE_CUDA_MEDIUM_H

#include "engine/cuda/context.h"
#include "engine/medium.h"

#include <pthread.h>

#define RP_STAGING_SEGMENTS 8

typedef struct rp_cuda_medium {
    rp_medium base;
    const rp_cuda_context *context;
    size_t total_bytes;

    pthread_mutex_t lock; /* guards the ring that writes go through */
    char *pinned;
    CUdeviceptr mirror;
    CUstream upload_stream;
    CUevent uploaded;
    CUevent vacated[RP_STAGING_SEGMENTS];
    uint64_t position; /* counts on from lap to lap */
} rp_cuda_medium;

/* The context is current. The medium must be closed whatever happens. */
RP_MUST_USE rp_status rp_cuda_medium_open(rp_cuda_medium *medium, const rp_cuda_context *context);
/* The context is current, and its stream is idle. */
void rp_cuda_medium_close(rp_cuda_medium *medium);

#endif
