/* A write is copied into a ring of pinned memory, so that it never waits for the device unless the
 * whole ring is in flight.
 *
 * A large one could not start until the stream had reached it, since queued work may still be
 * reading its destination. So it crosses the bus on a stream of its own, into a mirror of the ring
 * on the device, while that work runs. Only the much quicker copy from there waits for its turn. */
#include "engine/cuda/medium.h"

#include "base/arithmetic.h"

#include <string.h>

enum {
    SEGMENT_BYTES = 2 << 20,
    RING_BYTES = RP_STAGING_SEGMENTS * SEGMENT_BYTES,
    LARGE_WRITE = 64 << 10,
};

static rp_cuda_medium *own(rp_medium *medium) {
    return (rp_cuda_medium *)medium;
}

static CUstream stream_of(rp_medium *medium) {
    return own(medium)->context->stream;
}

static uint64_t total_bytes(rp_medium *medium) {
    return own(medium)->total_bytes;
}

static rp_status allocate(rp_medium *medium, size_t size, char **out_data) {
    CUdeviceptr pointer = 0;
    RP_TRY(rp_cuda_enter(own(medium)->context));
    CUresult result = rp_driver.cuMemAlloc(&pointer, size);
    *out_data = (char *)(uintptr_t)pointer;
    return rp_cuda_leave(
        result == CUDA_ERROR_OUT_OF_MEMORY
            ? rp_fail(RP_OUT_OF_MEMORY, "out of memory: the GPU has no room for %zu bytes", size)
            : rp_driver_status(result, "cuMemAlloc"));
}

static void free_bytes(rp_medium *medium, char *data, size_t size) {
    (void)size;
    if (rp_cuda_try_enter(own(medium)->context)) {
        rp_driver.cuStreamSynchronize(stream_of(medium));
        rp_driver.cuMemFree(rp_device_pointer(data));
        rp_cuda_leave(RP_OK);
    }
}

/* Gives the offset of `size` bytes of the ring, at most a segment, that nothing in flight reads. */
static rp_status reserve(rp_cuda_medium *m, size_t size, size_t *out_offset) {
    uint64_t segment = m->position / SEGMENT_BYTES;
    if ((m->position + size - 1) / SEGMENT_BYTES > segment || m->position % SEGMENT_BYTES == 0) {
        uint64_t next = (m->position + SEGMENT_BYTES - 1) / SEGMENT_BYTES;
        if (next > 0) {
            RP_TRY(RP_CU(cuEventRecord, m->vacated[(next - 1) % RP_STAGING_SEGMENTS],
                         m->context->stream));
        }
        RP_TRY(rp_driver_await(m->vacated[next % RP_STAGING_SEGMENTS]));
        m->position = next * SEGMENT_BYTES;
    }
    *out_offset = m->position % RING_BYTES;
    m->position += (uint64_t)rp_round_up((int64_t)size, RP_TENSOR_ALIGNMENT);
    return RP_OK;
}

static rp_status write_piece(rp_cuda_medium *m, CUdeviceptr to, const char *from, size_t size) {
    CUstream stream = m->context->stream;
    size_t offset = 0;
    RP_TRY(reserve(m, size, &offset));
    const char *pinned = memcpy(m->pinned + offset, from, size);
    if (size < LARGE_WRITE) {
        return RP_CU(cuMemcpyHtoDAsync, to, pinned, size, stream);
    }
    RP_TRY(RP_CU(cuMemcpyHtoDAsync, m->mirror + offset, pinned, size, m->upload_stream));
    RP_TRY(RP_CU(cuEventRecord, m->uploaded, m->upload_stream));
    RP_TRY(RP_CU(cuStreamWaitEvent, stream, m->uploaded, 0));
    return RP_CU(cuMemcpyDtoDAsync, to, m->mirror + offset, size, stream);
}

static rp_status write_bytes(rp_medium *medium, char *to, const void *from, size_t size) {
    rp_cuda_medium *m = own(medium);
    rp_status status = RP_OK;
    RP_TRY(rp_cuda_enter(m->context));
    for (size_t done = 0; done < size && !status; done += SEGMENT_BYTES) {
        size_t piece = size - done < SEGMENT_BYTES ? size - done : SEGMENT_BYTES;
        pthread_mutex_lock(&m->lock);
        status = write_piece(m, rp_device_pointer(to) + done, (const char *)from + done, piece);
        pthread_mutex_unlock(&m->lock);
    }
    return rp_cuda_leave(status);
}

static rp_status wait_for_stream(rp_medium *medium) {
    RP_TRY(rp_cuda_enter(own(medium)->context));
    return rp_cuda_leave(RP_CU(cuStreamSynchronize, stream_of(medium)));
}

static rp_status read_bytes(rp_medium *medium, void *to, const char *from, size_t size) {
    if (size == 0) {
        return RP_OK;
    }
    RP_TRY(rp_cuda_enter(own(medium)->context));
    RP_TRY(rp_cuda_leave(
        RP_CU(cuMemcpyDtoHAsync, to, rp_device_pointer(from), size, stream_of(medium))));
    return wait_for_stream(medium);
}

static rp_status copy_apart(rp_medium *medium, char *to, const char *from, size_t size) {
    RP_TRY(rp_cuda_enter(own(medium)->context));
    return rp_cuda_leave(RP_CU(cuMemcpyDtoDAsync, rp_device_pointer(to), rp_device_pointer(from),
                               size, stream_of(medium)));
}

static rp_status copy_bytes(rp_medium *medium, char *to, const char *from, size_t size) {
    if (size == 0 || to == from) {
        return RP_OK;
    }
    if ((uintptr_t)to - (uintptr_t)from >= size && (uintptr_t)from - (uintptr_t)to >= size) {
        return copy_apart(medium, to, from, size);
    }
    char *between = NULL;
    RP_TRY(allocate(medium, size, &between));
    rp_status status = copy_apart(medium, between, from, size);
    status = status ? status : copy_apart(medium, to, between, size);
    free_bytes(medium, between, size);
    return status;
}

static rp_status clear_bytes(rp_medium *medium, char *to, size_t size) {
    if (size == 0) {
        return RP_OK;
    }
    RP_TRY(rp_cuda_enter(own(medium)->context));
    return rp_cuda_leave(RP_CU(cuMemsetD8Async, rp_device_pointer(to), 0, size, stream_of(medium)));
}

rp_status rp_cuda_medium_open(rp_cuda_medium *m, const rp_cuda_context *context) {
    *m = (rp_cuda_medium){
        .base = {.total_bytes = total_bytes,
                 .allocate = allocate,
                 .free = free_bytes,
                 .write = write_bytes,
                 .read = read_bytes,
                 .copy = copy_bytes,
                 .clear = clear_bytes,
                 .wait = wait_for_stream},
        .context = context,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    RP_TRY(RP_CU(cuDeviceTotalMem, &m->total_bytes, context->device));
    RP_TRY(RP_CU(cuMemHostAlloc, (void **)&m->pinned, RING_BYTES, 0));
    RP_TRY(RP_CU(cuMemAlloc, &m->mirror, RING_BYTES));
    RP_TRY(RP_CU(cuStreamCreate, &m->upload_stream, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < RP_STAGING_SEGMENTS; i++) {
        RP_TRY(RP_CU(cuEventCreate, &m->vacated[i], CU_EVENT_DISABLE_TIMING));
    }
    return RP_CU(cuEventCreate, &m->uploaded, CU_EVENT_DISABLE_TIMING);
}

void rp_cuda_medium_close(rp_cuda_medium *m) {
    rp_cuda_destroy_event(m->uploaded);
    for (int i = 0; i < RP_STAGING_SEGMENTS; i++) {
        rp_cuda_destroy_event(m->vacated[i]);
    }
    rp_cuda_destroy_stream(m->upload_stream);
    if (m->mirror) {
        rp_driver.cuMemFree(m->mirror);
    }
    if (m->pinned) {
        rp_driver.cuMemFreeHost(m->pinned);
    }
}
