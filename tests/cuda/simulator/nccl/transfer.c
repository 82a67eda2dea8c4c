/* What matched calls do to memory. A reduction goes round a ring, and rounds to the element type
 * at every step. Each chunk starts at another rank, so no caller can count on an order. */
#include "tests/cuda/simulator/nccl/communicator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static char *open_buffer(const sim_buffer *buffer) {
    if (buffer->allocation) {
        if (buffer->allocation->object.destroyed) {
            sim_violation("memory was freed while queued work still used it");
        }
        sim_open_allocation(buffer->allocation);
    }
    return sim_pointer(buffer->range.start);
}

static void expect_same(const char *what, int64_t a, int64_t b) {
    if (a != b) {
        sim_violation("NCCL ranks disagree on the %s: %lld and %lld", what, (long long)a,
                      (long long)b);
    }
}

static void expect_same_data(const sim_call *a, const sim_call *b) {
    expect_same("count", a->count, b->count);
    expect_same("type", a->dtype, b->dtype);
}

static uint64_t combine_floats(rp_dtype dtype, ncclRedOp_t reduction, uint64_t a, uint64_t b) {
    double x = rp_bits_to_double(dtype, a), y = rp_bits_to_double(dtype, b);
    if (reduction == ncclMin || reduction == ncclMax) {
        return isnan(x) || (reduction == ncclMin ? y < x : y > x) ? b : a;
    }
    return rp_bits_from_double(dtype, reduction == ncclProd ? x * y : x + y);
}

static uint64_t combine_integers(rp_dtype dtype, ncclRedOp_t reduction, uint64_t a, uint64_t b) {
    if (reduction == ncclMin || reduction == ncclMax) {
        bool is_less =
            dtype == RP_U64 ? a < b : rp_bits_to_integer(dtype, a) < rp_bits_to_integer(dtype, b);
        return is_less == (reduction == ncclMin) ? a : b;
    }
    return rp_bits_wrap(dtype, reduction == ncclProd ? a * b : a + b);
}

static uint64_t divide_integer(rp_dtype dtype, uint64_t sum, int size) {
    return dtype == RP_U64 ? sum / size
                           : rp_bits_wrap(dtype, rp_bits_to_integer(dtype, sum) / size);
}

/* Reduces the inputs' elements from `first` to `end`, in the order that ends with rank `last`. */
static void reduce(sim_call *const calls[], int size, int last, size_t first, size_t end,
                   void *results) {
    rp_dtype dtype = calls[0]->dtype;
    ncclRedOp_t reduction = calls[0]->reduction;
    bool is_float = rp_dtype_in(dtype, RP_CLASS_FLOAT), is_mean = reduction == ncclAvg;
    uint64_t share = rp_bits_from_double(dtype, 1.0 / size);
    for (size_t i = first; i < end; i++) {
        uint64_t total = 0;
        for (int step = 0; step < size; step++) {
            const sim_call *call = calls[(last + 1 + step) % size];
            uint64_t next = rp_bits_load(dtype, sim_pointer(call->input.range.start), i);
            if (is_mean && is_float) {
                next = combine_floats(dtype, ncclProd, next, share);
            }
            total = step == 0  ? next
                    : is_float ? combine_floats(dtype, reduction, total, next)
                               : combine_integers(dtype, reduction, total, next);
        }
        rp_bits_store(dtype, results, i,
                      is_mean && !is_float ? divide_integer(dtype, total, size) : total);
    }
}

/* The whole result, apart from every buffer. The caller frees it. */
static char *result_of(sim_call *const calls[], int size) {
    const sim_call *any = calls[0];
    size_t count = any->count, bytes = count * rp_dtype_size(any->dtype);
    bool in_blocks = any->kind == SIM_NCCL_REDUCE_SCATTER || any->kind == SIM_NCCL_ALL_GATHER;
    char *result = sim_resize(NULL, in_blocks ? size * bytes : bytes);
    for (int rank = 0; rank < size; rank++) {
        const void *input = sim_pointer(calls[rank]->input.range.start);
        if (any->kind == SIM_NCCL_ALL_REDUCE) {
            reduce(calls, size, rank, count * rank / size, count * (rank + 1) / size, result);
        } else if (any->kind == SIM_NCCL_REDUCE_SCATTER) {
            reduce(calls, size, rank, count * rank, count * (rank + 1), result);
        } else if (any->kind == SIM_NCCL_ALL_GATHER) {
            memcpy(result + rank * bytes, input, bytes);
        } else if (rank == any->peer && any->kind == SIM_NCCL_REDUCE) {
            reduce(calls, size, rank, 0, count, result);
        } else if (rank == any->peer) {
            memcpy(result, input, bytes);
        }
    }
    return result;
}

void sim_run_collective(sim_call *const calls[], int size) {
    for (int rank = 0; rank < size; rank++) {
        expect_same("operation", calls[0]->kind, calls[rank]->kind);
        expect_same_data(calls[0], calls[rank]);
        expect_same("reduction", calls[0]->reduction, calls[rank]->reduction);
        expect_same("root", calls[0]->peer, calls[rank]->peer);
        open_buffer(&calls[rank]->input);
    }
    char *result = result_of(calls, size);
    for (int rank = 0; rank < size; rank++) {
        sim_call *call = calls[rank];
        size_t bytes = call->output.range.size;
        size_t offset = call->kind == SIM_NCCL_REDUCE_SCATTER ? rank * bytes : 0;
        if (bytes) {
            memcpy(open_buffer(&call->output), result + offset, bytes);
        }
        call->done = true;
    }
    free(result);
}

void sim_run_pair(sim_call *send, sim_call *receive) {
    expect_same_data(send, receive);
    if (send->count) {
        memcpy(open_buffer(&receive->output), open_buffer(&send->input), send->input.range.size);
    }
    send->done = receive->done = true;
}
