/* A CUDA device, and a plan whose kernels it has loaded. */
#ifndef RP_ENGINE_CUDA_DEVICE_H
#define RP_ENGINE_CUDA_DEVICE_H

#include "engine/cuda/blas.h"
#include "engine/cuda/medium.h"
#include "engine/cuda/tickets.h"

/* What turns launches into CUDA graphs. Its streams never run anything. */
typedef struct rp_recorder {
    pthread_mutex_t lock;
    CUstream lanes[RP_LANES];
    CUevent junction;
    rp_blas blas;
} rp_recorder;

typedef struct rp_cuda {
    rp_backend base;
    rp_supplier supplier;
    char name[24];
    rp_cuda_context context;
    rp_cuda_medium medium;
    rp_ticket_pool tickets;
    rp_recorder recorder;
} rp_cuda;

typedef struct rp_cuda_kernel {
    CUmodule module;
    CUfunction function;
} rp_cuda_kernel;

typedef struct rp_cuda_program {
    rp_executable executable;
    rp_cuda *cuda;
    rp_cuda_kernel *kernels; /* NULL unless all the plan's are loaded */
} rp_cuda_program;

/* These are the back end's functions of the same names. */
RP_MUST_USE rp_status rp_cuda_build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                                    rp_build_counts *counts, rp_program **out_program);
void rp_cuda_release_program(rp_program *released);

#endif
