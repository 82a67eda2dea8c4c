/* Copies and fills. Pinned memory is read and written when the copy runs. Pageable memory is read
 * during the call, and a copy into it has finished when the call returns. */
#include "tests/cuda/simulator/driver.h"

#include <string.h>

typedef struct transfer {
    uintptr_t to, from; /* without `from`, it is a fill */
    size_t size;
    bool to_pageable, from_pageable;
    unsigned char value;
} transfer;

static void run_transfer(const void *arguments) {
    const transfer *t = arguments;
    if (!t->to_pageable && !sim_open_memory((sim_range){t->to, t->size})) {
        return;
    }
    if (!t->from) {
        memset(sim_pointer(t->to), t->value, t->size);
    } else if (t->from_pageable || sim_open_memory((sim_range){t->from, t->size})) {
        memcpy(sim_pointer(t->to), sim_pointer(t->from), t->size);
    }
}

/* Finds the allocation at one end of a transfer: NULL for the host's pageable memory. */
static CUresult find(uintptr_t address, size_t size, bool on_host, sim_object **out_object) {
    sim_allocation *allocation = sim_allocation_at(address);
    *out_object = (sim_object *)allocation;
    if (!allocation) {
        return on_host && address ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
    }
    SIM_CHECK(sim_holds(allocation->range, (sim_range){address, size}), CUDA_ERROR_INVALID_VALUE);
    if (!allocation->pinned) {
        SIM_CHECK(!on_host, CUDA_ERROR_INVALID_VALUE);
        sim_expect_own(allocation, allocation->object.kind);
    }
    return CUDA_SUCCESS;
}

static CUresult copy(sim_direction direction, uintptr_t to, uintptr_t from, size_t size,
                     CUstream stream) {
    SIM_ENTER();
    sim_expect_own(stream, &sim_stream_kind);
    if (size == 0) {
        return CUDA_SUCCESS;
    }
    sim_operation operation = {
        .run = run_transfer,
        .counts = {{&sim_count.copies[direction], 1}, {&sim_count.copied_bytes[direction], size}},
    };
    SIM_TRY(find(to, size, direction == SIM_TO_HOST, &operation.uses[0]));
    SIM_TRY(find(from, size, direction == SIM_TO_DEVICE, &operation.uses[1]));
    if (sim_overlap((sim_range){to, size}, (sim_range){from, size})) {
        sim_violation("the two ends of a copy overlap");
    }
    transfer t = {to, from, size, .to_pageable = !operation.uses[0],
                  .from_pageable = !operation.uses[1]};
    if (t.to_pageable || t.from_pageable) {
        if (sim_is_capturing(stream)) {
            return sim_invalidate(stream->captured.graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
        /* Staging a source may wait for the stream, and may not: it counts, and waits only where
         * that could hang. */
        sim_count.synchronizations++;
        if (stream->last && stream->last->needs_peers) {
            sim_wait(stream->last);
        }
    }
    if (t.from_pageable) {
        operation.staged = memcpy(sim_resize(NULL, size), sim_pointer(from), size);
        t.from = (uintptr_t)operation.staged;
    }
    SIM_SET_ARGUMENTS(&operation, t);
    SIM_TRY(sim_submit(stream, &operation));
    if (t.to_pageable) {
        sim_wait(stream->last);
        return sim_current()->error;
    }
    return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr dstDevice, const void *srcHost, size_t ByteCount,
                           CUstream hStream) {
    return copy(SIM_TO_DEVICE, dstDevice, (uintptr_t)srcHost, ByteCount, hStream);
}

CUresult cuMemcpyDtoHAsync(void *dstHost, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    return copy(SIM_TO_HOST, (uintptr_t)dstHost, srcDevice, ByteCount, hStream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr dstDevice, CUdeviceptr srcDevice, size_t ByteCount,
                           CUstream hStream) {
    return copy(SIM_ON_DEVICE, dstDevice, srcDevice, ByteCount, hStream);
}

CUresult cuMemsetD8Async(CUdeviceptr dstDevice, unsigned char uc, size_t N, CUstream hStream) {
    SIM_ENTER();
    sim_expect_own(hStream, &sim_stream_kind);
    if (N == 0) {
        return CUDA_SUCCESS;
    }
    sim_operation operation = {.run = run_transfer};
    SIM_TRY(find(dstDevice, N, false, &operation.uses[0]));
    transfer fill = {.to = dstDevice, .size = N, .value = uc};
    SIM_SET_ARGUMENTS(&operation, fill);
    return sim_submit(hStream, &operation);
}
