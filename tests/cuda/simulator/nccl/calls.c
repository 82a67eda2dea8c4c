/* The operations as a program calls them: their arguments, their buffers, and groups. */
#include "tests/cuda/simulator/nccl/communicator.h"

#include <stdlib.h>

/* One in so many calls outside a group is in progress for no reason. */
#define SLOW_CALL_PERIOD 7

typedef struct group {
    int depth;
    ncclResult_t error;
    ncclComm_t communicator;
    CUstream stream;
    sim_call *calls;
    size_t count;
} group;

static _Thread_local group open_group;

bool sim_is_in_group(void) {
    return open_group.depth > 0;
}

static bool is_matched_with_self(const group *g) {
    int balance = 0;
    for (size_t i = 0; i < g->count; i++) {
        if (g->calls[i].peer == g->communicator->rank) {
            balance += (g->calls[i].kind == SIM_NCCL_SEND) - (g->calls[i].kind == SIM_NCCL_RECEIVE);
        }
    }
    return balance == 0;
}

static void expect_independent(const group *g) {
    for (size_t i = 0; i < g->count; i++) {
        sim_range written = g->calls[i].output.range;
        for (size_t j = 0; j < g->count; j++) {
            if (i != j && (sim_overlap(written, g->calls[j].input.range) ||
                           sim_overlap(written, g->calls[j].output.range))) {
                sim_violation("an output overlaps a buffer of another call in its group");
            }
        }
    }
}

static ncclResult_t submit(const group *g, bool is_slow) {
    ncclComm_t communicator = g->communicator;
    sim_expect_own(communicator, &sim_communicator_kind);
    sim_expect_own(g->stream, &sim_stream_kind);
    if (sim_is_capturing(g->stream)) {
        sim_violation("capturing NCCL operations is not simulated");
    }
    if (!is_matched_with_self(g)) {
        return sim_refuse(communicator, ncclInvalidUsage,
                          "a send to oneself and its receive must be in one group");
    }
    expect_independent(g);
    if (!sim_launch_calls(communicator, g->stream, g->calls, g->count) && !is_slow) {
        return ncclSuccess;
    }
    communicator->stream = g->stream;
    g->stream->object.off_limits = "while an NCCL call on it is in progress";
    return sim_begin_phase(communicator, SIM_LAUNCHING);
}

ncclResult_t ncclGroupStart(void) {
    open_group.depth++;
    return ncclSuccess;
}

ncclResult_t ncclGroupEnd(void) {
    SIM_LOCK();
    if (!sim_is_in_group()) {
        return sim_refuse(NULL, ncclInvalidUsage, "no group was started");
    }
    if (--open_group.depth > 0) {
        return ncclSuccess;
    }
    const group *g = &open_group;
    ncclResult_t result = g->error || g->count == 0 ? g->error : submit(g, true);
    free(open_group.calls);
    open_group = (group){0};
    return result;
}

static void add_to_group(ncclComm_t communicator, CUstream stream, const sim_call *call) {
    group *g = &open_group;
    if (g->count > 0 && (g->communicator != communicator || g->stream != stream)) {
        sim_violation("groups with several communicators or streams are not simulated");
    }
    g->communicator = communicator;
    g->stream = stream;
    g->calls = sim_resize(g->calls, (g->count + 1) * sizeof *g->calls);
    g->calls[g->count++] = *call;
}

typedef struct request {
    sim_nccl_kind kind;
    const void *input, *output;
    size_t count;
    ncclDataType_t type;
    ncclRedOp_t reduction;
    int peer;
} request;

static rp_dtype dtype_of(ncclDataType_t type) {
    static const rp_dtype dtypes[] = {
        [ncclInt8] = RP_I8,       [ncclUint8] = RP_U8,    [ncclInt32] = RP_I32,
        [ncclUint32] = RP_U32,    [ncclInt64] = RP_I64,   [ncclUint64] = RP_U64,
        [ncclFloat16] = RP_F16,   [ncclFloat32] = RP_F32, [ncclFloat64] = RP_F64,
        [ncclBfloat16] = RP_BF16,
    };
    if ((size_t)type >= SIM_LENGTH(dtypes)) {
        sim_violation("NCCL's type %d is not simulated", type);
    }
    return dtypes[type];
}

/* A buffer of so many times the call's count. */
static sim_buffer buffer_at(const void *start, int blocks, const sim_call *call) {
    if (blocks == 0 || call->count == 0) {
        return (sim_buffer){0};
    }
    size_t element = rp_dtype_size(call->dtype);
    sim_buffer buffer = {{(uintptr_t)start, blocks * call->count * element},
                         sim_allocation_at((uintptr_t)start)};
    if (!buffer.allocation || buffer.allocation->pinned ||
        buffer.allocation->object.context != sim_current()) {
        sim_violation("an NCCL buffer is not memory of the rank's own device");
    }
    if (call->count > RP_MAX_ELEMENTS || !sim_holds(buffer.allocation->range, buffer.range)) {
        sim_violation("an NCCL buffer reaches beyond its allocation");
    }
    if (buffer.range.start % element) {
        sim_violation("an NCCL buffer is misaligned");
    }
    return buffer;
}

/* In place, the smaller buffer is the rank's own block of the larger. */
static void expect_apart_or_in_place(sim_range a, sim_range b, int rank) {
    sim_range small = a.size < b.size ? a : b, large = a.size < b.size ? b : a;
    size_t offset = a.size == b.size ? 0 : rank * small.size;
    if (sim_overlap(a, b) && small.start != large.start + offset) {
        sim_violation("NCCL buffers overlap, and not as an in-place operation has them");
    }
}

static sim_call call_of(const request *r, ncclComm_t communicator) {
    int size = communicator->clique->size, at_root = communicator->rank == r->peer;
    const struct {
        int input, output;
    } blocks[] = {
        [SIM_NCCL_ALL_REDUCE] = {1, 1},        [SIM_NCCL_REDUCE] = {1, at_root},
        [SIM_NCCL_REDUCE_SCATTER] = {size, 1}, [SIM_NCCL_ALL_GATHER] = {1, size},
        [SIM_NCCL_BROADCAST] = {at_root, 1},   [SIM_NCCL_SEND] = {1, 0},
        [SIM_NCCL_RECEIVE] = {0, 1},
    };
    sim_call call = {r->kind, r->count, dtype_of(r->type), r->reduction, .peer = r->peer};
    call.input = buffer_at(r->input, blocks[r->kind].input, &call);
    call.output = buffer_at(r->output, blocks[r->kind].output, &call);
    expect_apart_or_in_place(call.input.range, call.output.range, communicator->rank);
    return call;
}

static ncclResult_t check_request(const request *r, ncclComm_t communicator) {
    if (!communicator) {
        return sim_refuse(NULL, ncclInvalidArgument, "a null communicator");
    }
    sim_expect_own(communicator, &sim_communicator_kind);
    SIM_NCCL_TRY(sim_check_ready(communicator));
    if (r->peer < 0 || r->peer >= communicator->clique->size) {
        return sim_refuse(communicator, ncclInvalidArgument, "an invalid root or peer");
    }
    if ((unsigned)r->type >= ncclNumTypes || (unsigned)r->reduction >= ncclNumOps) {
        return sim_refuse(communicator, ncclInvalidArgument, "an invalid type or reduction");
    }
    return ncclSuccess;
}

static ncclResult_t enqueue(request r, ncclComm_t communicator, CUstream stream) {
    SIM_LOCK();
    ncclResult_t result = check_request(&r, communicator);
    if (result != ncclSuccess && sim_is_in_group()) {
        open_group.error = result;
    }
    SIM_NCCL_TRY(result);
    if (r.count == 0 && r.kind < SIM_NCCL_SEND) {
        return ncclSuccess; /* an empty collective is dropped, and is no barrier */
    }
    sim_call call = call_of(&r, communicator);
    if (sim_is_in_group()) {
        add_to_group(communicator, stream, &call);
        return ncclSuccess;
    }
    group alone = {.communicator = communicator, .stream = stream, .calls = &call, .count = 1};
    return submit(&alone, ++communicator->call_count % SLOW_CALL_PERIOD == 0);
}

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream) {
    request r = {SIM_NCCL_ALL_REDUCE, sendbuff, recvbuff, count, datatype, .reduction = op};
    return enqueue(r, comm, stream);
}

ncclResult_t ncclReduce(const void *sendbuff, void *recvbuff, size_t count, ncclDataType_t datatype,
                        ncclRedOp_t op, int root, ncclComm_t comm, cudaStream_t stream) {
    request r = {SIM_NCCL_REDUCE, sendbuff, recvbuff, count, datatype, op, root};
    return enqueue(r, comm, stream);
}

ncclResult_t ncclReduceScatter(const void *sendbuff, void *recvbuff, size_t recvcount,
                               ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                               cudaStream_t stream) {
    request r = {SIM_NCCL_REDUCE_SCATTER, sendbuff, recvbuff, recvcount, datatype, .reduction = op};
    return enqueue(r, comm, stream);
}

ncclResult_t ncclAllGather(const void *sendbuff, void *recvbuff, size_t sendcount,
                           ncclDataType_t datatype, ncclComm_t comm, cudaStream_t stream) {
    request r = {SIM_NCCL_ALL_GATHER, sendbuff, recvbuff, sendcount, .type = datatype};
    return enqueue(r, comm, stream);
}

ncclResult_t ncclBroadcast(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, int root, ncclComm_t comm,
                           cudaStream_t stream) {
    request r = {SIM_NCCL_BROADCAST, sendbuff, recvbuff, count, datatype, .peer = root};
    return enqueue(r, comm, stream);
}

ncclResult_t ncclSend(const void *sendbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    request r = {SIM_NCCL_SEND, sendbuff, NULL, count, datatype, .peer = peer};
    return enqueue(r, comm, stream);
}

ncclResult_t ncclRecv(void *recvbuff, size_t count, ncclDataType_t datatype, int peer,
                      ncclComm_t comm, cudaStream_t stream) {
    request r = {SIM_NCCL_RECEIVE, NULL, recvbuff, count, datatype, .peer = peer};
    return enqueue(r, comm, stream);
}
