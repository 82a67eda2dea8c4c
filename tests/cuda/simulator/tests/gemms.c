#include "tests/cuda/simulator/tests/fixture.h"

#include <cublas_v2.h>
#include <math.h>

static cublasHandle_t handle;
static void *workspace;

static void use(CUstream in) {
    OK(cublasSetStream(handle, in));
    OK(cublasSetWorkspace(handle, workspace, 1024));
}

static void set_up_cublas(void) {
    set_up();
    OK(cublasCreate(&handle));
    OK(cuMemHostAlloc(&workspace, 1024, 0));
    use(stream);
}

TestSuite(gemms, .init = set_up_cublas, .timeout = 60);

static float *matrix(size_t count) {
    float *data;
    OK(cuMemHostAlloc((void **)&data, count * sizeof *data, 0));
    for (size_t i = 0; i < count; i++) {
        data[i] = (float)(i * 7 % 11) - 5;
    }
    return data;
}

Test(gemms, products_are_column_major_with_any_transposes) {
    enum {
        M = 19,
        N = 6,
        K = 5,
        LEAD = 21,
        STRIDE = LEAD * LEAD
    };
    const float *a = matrix(2 * STRIDE), *b = matrix(STRIDE), *old = matrix(2 * STRIDE);
    for (int flip_a = 0; flip_a < 2; flip_a++) {
        for (int flip_b = 0; flip_b < 2; flip_b++) {
            float *c = matrix(2 * STRIDE), scales[] = {2, 3};
            OK(cublasGemmStridedBatchedEx_64(handle, flip_a, flip_b, M, N, K, &scales[0], a,
                                             CUDA_R_32F, LEAD, STRIDE, b, CUDA_R_32F, LEAD, 0,
                                             &scales[1], c, CUDA_R_32F, LEAD, STRIDE, 2,
                                             CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT));
            scales[0] = scales[1] = NAN;
            OK(cuStreamSynchronize(stream));
            for (int at = 0; at < 2 * STRIDE; at++) {
                int i = at % LEAD, j = at % STRIDE / LEAD, item = at / STRIDE;
                float sum = 0;
                for (int s = 0; s < K; s++) {
                    sum += a[item * STRIDE + (flip_a ? s + i * LEAD : i + s * LEAD)] *
                           b[flip_b ? j + s * LEAD : s + j * LEAD];
                }
                cr_assert_eq(c[at], i < M && j < N ? 2 * sum + 3 * old[at] : old[at]);
            }
        }
    }
}

/* One element squared, into memory that holds NaN. */
static double square(const void *value, size_t size, cudaDataType type,
                     cublasComputeType_t compute) {
    bool wide = type == CUDA_R_64F;
    void *c;
    OK(cuMemHostAlloc(&c, 8, 0));
    OK(cuMemcpyHtoDAsync((uintptr_t)pinned, value, size, stream));
    const void *one = wide ? (void *)&(double){1} : &(float){1};
    OK(cublasGemmStridedBatchedEx_64(
        handle, CUBLAS_OP_N, CUBLAS_OP_N, 1, 1, 1, one, pinned, type, 1, 0, pinned, type, 1, 0,
        &(double){0}, c, wide ? type : CUDA_R_32F, 1, 0, 1, compute, CUBLAS_GEMM_DEFAULT));
    OK(cuStreamSynchronize(stream));
    return wide ? *(double *)c : *(float *)c;
}

Test(gemms, each_type_has_its_precision) {
    float fine = 1 + 0x1p-11f;
    cr_assert_eq(square(&fine, 4, CUDA_R_32F, CUBLAS_COMPUTE_32F), 1 + 0x1p-10 + 0x1p-22);
    cr_assert_eq(square(&fine, 4, CUDA_R_32F, CUBLAS_COMPUTE_32F_FAST_TF32), 1 + 0x1p-9 + 0x1p-20);
    cr_assert_eq(square(&(double){1 + 0x1p-30}, 8, CUDA_R_64F, CUBLAS_COMPUTE_64F), 1 + 0x1p-29);
    cr_assert_eq(square(&(uint16_t){0x4200}, 2, CUDA_R_16F, CUBLAS_COMPUTE_32F), 9);
    cr_assert_eq(square(&(uint16_t){0x4200}, 2, CUDA_R_16BF, CUBLAS_COMPUTE_32F), 1024);
    sim_counters counted = reprise_simulator.counters();
    cr_assert_arr_eq(counted.gemms, ((int64_t[]){3, 1, 1}), sizeof counted.gemms);
}

/* Of 4 by 4 matrices. */
static cublasStatus_t multiply(const float *a, int64_t lda, float *c, int64_t batch) {
    return cublasGemmStridedBatchedEx_64(handle, CUBLAS_OP_N, CUBLAS_OP_N, 4, 4, 4, &(float){1}, a,
                                         CUDA_R_32F, lda, 0, pinned, CUDA_R_32F, 4, 0, &(float){0},
                                         c, CUDA_R_32F, 4, 15, batch, CUBLAS_COMPUTE_32F,
                                         CUBLAS_GEMM_DEFAULT);
}

Test(gemms, operands_are_checked) {
    float *a = matrix(16), *c = matrix(32);
    GIVES(multiply(a, 3, c, 1), CUBLAS_STATUS_INVALID_VALUE);
    VIOLATES(multiply(a, 4, a, 1), "overlaps another of its operands");
    VIOLATES(multiply(a, 4, c, 2), "results of a batched GEMM overlap");
    OK(multiply(a, 5, c, 1));
    GIVES(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS);
    GIVES(multiply(a, 4, c, 1), CUBLAS_STATUS_EXECUTION_FAILED);
}

Test(gemms, a_handle_needs_a_stream) {
    OK(cublasCreate(&handle));
    VIOLATES(multiply(matrix(16), 4, matrix(16), 1), "null or default handle");
}

Test(gemms, a_workspace_is_aligned_written_and_reset_with_the_stream) {
    float *a = matrix(16), *c = matrix(16);
    GIVES(cublasSetWorkspace(handle, (char *)workspace + 128, 512), CUBLAS_STATUS_INVALID_VALUE);
    int64_t allocations = reprise_simulator.counters().allocations;
    for (int reset = 0; reset < 2; reset++) {
        *(int *)workspace = 0;
        OK(multiply(a, 4, c, 1));
        OK(cuStreamSynchronize(stream));
        GIVES(*(int *)workspace, reset ? 0 : -1);
        GIVES(reprise_simulator.counters().allocations, allocations + reset);
        OK(cublasSetStream(handle, stream));
    }
}

Test(gemms, only_ordered_gemms_share_a_workspace) {
    float *a = matrix(16), *c = matrix(16);
    OK(multiply(a, 4, c, 1));
    use(side);
    VIOLATES(multiply(a, 4, c, 1), "share a workspace");
    OK(cuEventRecord(event, stream));
    OK(cuStreamWaitEvent(side, event, 0));
    OK(multiply(a, 4, c, 1));
}
