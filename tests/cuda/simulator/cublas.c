/* The simulated cuBLAS: handles, and the rules of a strided batched GEMM. */
#include "tests/cuda/simulator/driver.h"
#include "tests/cuda/simulator/gemm.h"

#include <cublas_v2.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition, status)                                                                 \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            return CUBLAS_STATUS_##status;                                                         \
        }                                                                                          \
    } while (0)
#define ENTER(handle)                                                                              \
    SIM_LOCK();                                                                                    \
    REQUIRE(handle, NOT_INITIALIZED);                                                              \
    sim_expect_own(handle, &handle_kind)

struct cublasContext {
    sim_object object;
    CUstream stream;
    sim_range workspace;
};

static const sim_kind handle_kind = {"a cuBLAS handle", sizeof(struct cublasContext),
                                     .outlives_context = true};

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    SIM_LOCK();
    REQUIRE(handle, INVALID_VALUE);
    REQUIRE(sim_check_context() == CUDA_SUCCESS, NOT_INITIALIZED);
    REQUIRE(sim_check_not_capturing() == CUDA_SUCCESS, NOT_INITIALIZED);
    *handle = sim_create(&handle_kind);
    return CUBLAS_STATUS_SUCCESS;
}

/* It frees memory, and so waits for the whole device. */
cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    ENTER(handle);
    REQUIRE(sim_check_not_capturing() == CUDA_SUCCESS, INTERNAL_ERROR);
    sim_count.synchronizations++;
    sim_wait_for_context(sim_current());
    sim_destroy(&handle->object);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    ENTER(handle);
    sim_expect_own(streamId, &sim_stream_kind);
    handle->stream = streamId;
    handle->workspace = (sim_range){0};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes) {
    ENTER(handle);
    REQUIRE((uintptr_t)workspace % 256 == 0, INVALID_VALUE);
    handle->workspace = (sim_range){(uintptr_t)workspace, workspace ? workspaceSizeInBytes : 0};
    return CUBLAS_STATUS_SUCCESS;
}

const char *cublasGetStatusName(cublasStatus_t status) {
#define NAME(name) [name] = #name
    static const char *const names[] = {
        NAME(CUBLAS_STATUS_SUCCESS),          NAME(CUBLAS_STATUS_NOT_INITIALIZED),
        NAME(CUBLAS_STATUS_INVALID_VALUE),    NAME(CUBLAS_STATUS_NOT_SUPPORTED),
        NAME(CUBLAS_STATUS_EXECUTION_FAILED), NAME(CUBLAS_STATUS_INTERNAL_ERROR),
    };
    return (size_t)status < SIM_LENGTH(names) && names[status] ? names[status] : "<unknown>";
}

typedef struct combination {
    cudaDataType input, output;
    cublasComputeType_t compute;
    rp_dtype dtype;
    sim_compute counted;
} combination;

static const combination *find_combination(cudaDataType input, cudaDataType output,
                                           cublasComputeType_t compute) {
    static const combination all[] = {
        {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F, RP_F32, SIM_COMPUTE_F32},
        {CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F, RP_F16, SIM_COMPUTE_F32},
        {CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F, RP_BF16, SIM_COMPUTE_F32},
        {CUDA_R_32F, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32, RP_F32, SIM_COMPUTE_TF32},
        {CUDA_R_64F, CUDA_R_64F, CUBLAS_COMPUTE_64F, RP_F64, SIM_COMPUTE_F64},
    };
    for (size_t i = 0; i < SIM_LENGTH(all); i++) {
        if (all[i].input == input && all[i].output == output && all[i].compute == compute) {
            return &all[i];
        }
    }
    return NULL;
}

static sim_matrices matrices(const void *data, cublasOperation_t operation, int64_t leading,
                             int64_t stride) {
    bool plain = operation == CUBLAS_OP_N;
    return (sim_matrices){(char *)data, plain ? 1 : leading, plain ? leading : 1, stride};
}

static sim_range extent(sim_matrices of, int64_t rows, int64_t columns, int64_t batch,
                        rp_dtype dtype) {
    int64_t size = rp_dtype_size(dtype), span = (batch - 1) * of.batch_step;
    int64_t count = (rows - 1) * of.row_step + (columns - 1) * of.column_step + llabs(span) + 1;
    return (sim_range){(uintptr_t)of.data + (span < 0 ? span * size : 0),
                       rows && columns ? count * size : 0};
}

/* Of a, b and c. */
static void find_extents(const sim_gemm *g, sim_range extents[3]) {
    extents[0] = extent(g->a, g->m, g->k, g->batch, g->input);
    extents[1] = extent(g->b, g->k, g->n, g->batch, g->input);
    extents[2] = extent(g->c, g->m, g->n, g->batch, g->input == RP_F64 ? RP_F64 : RP_F32);
}

static bool results_overlap(const sim_gemm *g) {
    for (int64_t item = 1; item < g->batch; item++) {
        int64_t distance = llabs(item * g->c.batch_step);
        int64_t column = distance / g->c.column_step, row = distance % g->c.column_step;
        if ((column < g->n && row < g->m) || (column + 1 < g->n && g->c.column_step - row < g->m)) {
            return true;
        }
    }
    return false;
}

static void run_gemm(const void *arguments) {
    const sim_gemm *gemm = arguments;
    sim_range ranges[4] = {[3] = sim_running()->operation.workspace};
    find_extents(gemm, ranges);
    size_t input = rp_dtype_size(gemm->input), alignments[] = {input, input, input > 4 ? 8 : 4, 1};
    for (size_t i = 0; i < SIM_LENGTH(ranges); i++) {
        if (ranges[i].size && ranges[i].start % alignments[i]) {
            sim_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned matrix", ranges[i].start);
            return;
        }
        if (ranges[i].size && !sim_open_memory(ranges[i])) {
            return;
        }
    }
    /* Both ends of the workspace: all of it would take longer than most products. */
    size_t scribbled = ranges[3].size < 16384 ? ranges[3].size : 16384;
    if (scribbled) {
        memset(sim_pointer(ranges[3].start), SIM_POISON, scribbled);
        memset(sim_pointer(ranges[3].start + ranges[3].size - scribbled), SIM_POISON, scribbled);
    }
    sim_multiply(gemm);
}

static cublasStatus_t submit(cublasHandle_t handle, const sim_gemm *gemm, sim_compute counted) {
    sim_operation operation = {
        .run = run_gemm,
        .workspace = handle->workspace,
        .counts = {{&sim_count.gemms[counted], 1},
                   {&sim_count.allocations, handle->workspace.size == 0}},
    };
    sim_range ranges[4] = {[3] = handle->workspace};
    find_extents(gemm, ranges);
    for (size_t i = 0; i < SIM_LENGTH(ranges); i++) {
        if (ranges[i].size) {
            operation.uses[i] = (sim_object *)sim_allocation_at(ranges[i].start);
        }
        for (size_t written = 2; written < SIM_LENGTH(ranges); written++) {
            if (i < written && sim_overlap(ranges[i], ranges[written])) {
                sim_violation("a GEMM's result or workspace overlaps another of its operands");
            }
        }
    }
    if (results_overlap(gemm)) {
        sim_violation("the results of a batched GEMM overlap");
    }
    SIM_SET_ARGUMENTS(&operation, *gemm);
    REQUIRE(sim_submit(handle->stream, &operation) == CUDA_SUCCESS, EXECUTION_FAILED);
    return CUBLAS_STATUS_SUCCESS;
}

static bool is_operation(cublasOperation_t operation) {
    return operation == CUBLAS_OP_N || operation == CUBLAS_OP_T || operation == CUBLAS_OP_C;
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t transa, cublasOperation_t transb, int64_t m, int64_t n,
    int64_t k, const void *alpha, const void *A, cudaDataType Atype, int64_t lda, long long strideA,
    const void *B, cudaDataType Btype, int64_t ldb, long long strideB, const void *beta, void *C,
    cudaDataType Ctype, int64_t ldc, long long strideC, int64_t batchCount,
    cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    ENTER(handle);
    REQUIRE(sim_check_context() == CUDA_SUCCESS, EXECUTION_FAILED);
    sim_expect_own(handle->stream, &sim_stream_kind);
    REQUIRE(is_operation(transa) && is_operation(transb) && alpha && beta, INVALID_VALUE);
    REQUIRE(m >= 0 && n >= 0 && k >= 0 && batchCount >= 0, INVALID_VALUE);
    REQUIRE(lda >= 1 && lda >= (transa == CUBLAS_OP_N ? m : k), INVALID_VALUE);
    REQUIRE(ldb >= 1 && ldb >= (transb == CUBLAS_OP_N ? k : n), INVALID_VALUE);
    REQUIRE(ldc >= 1 && ldc >= m, INVALID_VALUE);
    const combination *types = find_combination(Atype, Ctype, computeType);
    REQUIRE(types && Atype == Btype, NOT_SUPPORTED);
    REQUIRE(algo == CUBLAS_GEMM_DEFAULT || algo == CUBLAS_GEMM_DEFAULT_TENSOR_OP, NOT_SUPPORTED);
    if (m == 0 || n == 0 || batchCount == 0) {
        return CUBLAS_STATUS_SUCCESS;
    }
    bool wide = types->dtype == RP_F64;
    sim_gemm gemm = {
        .a = matrices(A, transa, lda, strideA),
        .b = matrices(B, transb, ldb, strideB),
        .c = matrices(C, CUBLAS_OP_N, ldc, strideC),
        .m = m,
        .n = n,
        .k = k,
        .batch = batchCount,
        .alpha = wide ? *(const double *)alpha : *(const float *)alpha,
        .beta = wide ? *(const double *)beta : *(const float *)beta,
        .input = types->dtype,
        .tf32 = types->counted == SIM_COMPUTE_TF32,
    };
    return submit(handle, &gemm, types->counted);
}
