#include "engine/cuda/nccl_library.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "graph/collective.h"

struct rp_nccl rp_nccl;

rp_status rp_nccl_start(void) {
    static const char *const names[] = {RP_NCCL_FUNCTIONS(RP_LIBRARY_NAME)};
    static rp_library library = {.file = "libnccl.so.2",
                                 .folder = RP_NCCL_LIBRARIES,
                                 .names = names,
                                 .count = RP_COUNT_OF(names),
                                 .table = &rp_nccl};
    return rp_status_prefix(rp_library_load(&library), "cannot load NCCL");
}

rp_status rp_nccl_status(ncclResult_t result, const char *function) {
    if (result == ncclSuccess || result == ncclInProgress) {
        return RP_OK;
    }
    const char *detail = rp_nccl.ncclGetLastError(NULL);
    return rp_fail(result == ncclInvalidUsage ? RP_INVALID_ARGUMENT : RP_UNAVAILABLE,
                   "%s gave \"%s\"%s%s", function, rp_nccl.ncclGetErrorString(result),
                   detail && *detail ? ": " : "", detail ? detail : "");
}

/* It has no 16-bit integers, its minimum and maximum drop NaN, and its integer mean wraps. */
bool rp_nccl_can_reduce(const rp_transfer *t) {
    bool is_extreme = t->reduction == RP_MIN || t->reduction == RP_MAX;
    return rp_dtype_is_float(t->dtype) ? !is_extreme
                                       : rp_dtype_size(t->dtype) != 2 && t->reduction != RP_MEAN;
}

static rp_status queue_reduction(const rp_transfer *t, ncclComm_t ranks, CUstream stream) {
    static const ncclDataType_t types[RP_DTYPE_END] = {
        [RP_U8] = ncclUint8,      [RP_U32] = ncclUint32,  [RP_U64] = ncclUint64,
        [RP_I8] = ncclInt8,       [RP_I32] = ncclInt32,   [RP_I64] = ncclInt64,
        [RP_F16] = ncclFloat16,   [RP_F32] = ncclFloat32, [RP_F64] = ncclFloat64,
        [RP_BF16] = ncclBfloat16,
    };
    static const ncclRedOp_t ops[] = {[RP_SUM] = ncclSum,
                                      [RP_PRODUCT] = ncclProd,
                                      [RP_MIN] = ncclMin,
                                      [RP_MAX] = ncclMax,
                                      [RP_MEAN] = ncclAvg};
    size_t count = (size_t)t->count;
    ncclDataType_t type = types[t->dtype];
    ncclRedOp_t op = ops[t->reduction];
    return t->kind == RP_REDUCE
               ? RP_NCCL(ncclReduce, t->sent, t->received, count, type, op, t->root, ranks, stream)
           : t->kind == RP_REDUCE_SCATTER
               ? RP_NCCL(ncclReduceScatter, t->sent, t->received, count, type, op, ranks, stream)
               : RP_NCCL(ncclAllReduce, t->sent, t->received, count, type, op, ranks, stream);
}

/* NCCL has calls for these kinds only from 2.28 on, and its manual composes them so. */
static rp_status queue_pairs(const rp_transfer *t, rp_seat seat, ncclComm_t ranks,
                             CUstream stream) {
    const rp_collective_info *info = rp_collective_describe(t->kind);
    size_t size = rp_piece_bytes(t);
    for (int peer = 0; peer < seat.size; peer++) {
        size_t offset = size * (size_t)peer;
        bool is_root = seat.rank == t->root;
        if (info->given.only_at_root ? is_root : !info->gotten.only_at_root || peer == t->root) {
            const char *from = t->sent + (info->given.amount == RP_STACK ? offset : 0);
            RP_TRY(RP_NCCL(ncclSend, from, size, ncclUint8, peer, ranks, stream));
        }
        if (info->gotten.only_at_root ? is_root : !info->given.only_at_root || peer == t->root) {
            char *to = t->received + (info->gotten.amount == RP_STACK ? offset : 0);
            RP_TRY(RP_NCCL(ncclRecv, to, size, ncclUint8, peer, ranks, stream));
        }
    }
    return RP_OK;
}

static rp_status queue_group(const rp_transfer *t, rp_seat seat, ncclComm_t ranks,
                             CUstream stream) {
    RP_TRY(rp_nccl_status(rp_nccl.ncclGroupStart(), "ncclGroupStart"));
    rp_status status = queue_pairs(t, seat, ranks, stream);
    rp_status ended = rp_nccl_status(rp_nccl.ncclGroupEnd(), "ncclGroupEnd");
    return rp_status_first(status, ended);
}

rp_status rp_nccl_queue(const rp_transfer *t, rp_seat seat, ncclComm_t ranks, CUstream stream) {
    size_t size = rp_piece_bytes(t);
    switch (t->kind) {
    case RP_BROADCAST:
        return RP_NCCL(ncclBroadcast, seat.rank == t->root ? t->sent : t->received, t->received,
                       size, ncclUint8, t->root, ranks, stream);
    case RP_ALL_GATHER:
        return RP_NCCL(ncclAllGather, t->sent, t->received, size, ncclUint8, ranks, stream);
    case RP_SEND:
        return RP_NCCL(ncclSend, t->sent, size, ncclUint8, t->root, ranks, stream);
    case RP_RECEIVE:
        return RP_NCCL(ncclRecv, t->received, size, ncclUint8, t->root, ranks, stream);
    default:
        return rp_collective_describe(t->kind)->reduces ? queue_reduction(t, ranks, stream)
                                                        : queue_group(t, seat, ranks, stream);
    }
}
