/* NCCL, which is loaded on first need, and its errors as statuses. */
#ifndef RP_ENGINE_CUDA_NCCL_LIBRARY_H
#define RP_ENGINE_CUDA_NCCL_LIBRARY_H

#include "engine/collective/fabric.h"
#include "engine/cuda/driver.h"

#include <nccl.h>

/* clang-format off */
#define RP_NCCL_FUNCTIONS(X)                                                                       \
    X(ncclGetErrorString) X(ncclGetLastError) X(ncclGetUniqueId) X(ncclCommInitRankConfig)         \
    X(ncclCommGetAsyncError) X(ncclCommFinalize) X(ncclCommDestroy) X(ncclCommAbort)               \
    X(ncclAllReduce) X(ncclReduce) X(ncclReduceScatter) X(ncclAllGather) X(ncclBroadcast)          \
    X(ncclSend) X(ncclRecv) X(ncclGroupStart) X(ncclGroupEnd)
/* clang-format on */

extern struct rp_nccl { RP_NCCL_FUNCTIONS(RP_LIBRARY_FIELD) } rp_nccl;

RP_MUST_USE rp_status rp_nccl_start(void);

/* What is still in progress is no error. */
RP_MUST_USE rp_status rp_nccl_status(ncclResult_t result, const char *function);
#define RP_NCCL(function, ...) rp_nccl_status(rp_nccl.function(__VA_ARGS__), #function)

/* Whether NCCL does the reduction, and by our rules. */
bool rp_nccl_can_reduce(const rp_transfer *transfer);

/* Queues a transfer whose buffers are on the device. It may be a message. */
RP_MUST_USE rp_status rp_nccl_queue(const rp_transfer *transfer, rp_seat seat, ncclComm_t ranks,
                                    CUstream stream);

#endif
