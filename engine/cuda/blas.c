#include "engine/cuda/blas.h"

#include "base/arithmetic.h"

#include <cublas_v2.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(cublasCreate) X(cublasDestroy) X(cublasSetStream) X(cublasSetWorkspace)                      \
    X(cublasGetStatusName) X(cublasGemmStridedBatchedEx_64)
/* clang-format on */

static struct { FUNCTIONS(RP_LIBRARY_FIELD) } cublas;

static rp_status status_of(cublasStatus_t result, const char *function) {
    if (result == CUBLAS_STATUS_SUCCESS) {
        return RP_OK;
    }
    rp_code code = result == CUBLAS_STATUS_ALLOC_FAILED ? RP_OUT_OF_MEMORY
                   : result == CUBLAS_STATUS_NOT_SUPPORTED || result == CUBLAS_STATUS_ARCH_MISMATCH
                       ? RP_UNSUPPORTED
                       : RP_INTERNAL_ERROR;
    return rp_fail(code, "%s gave %s", function, cublas.cublasGetStatusName(result));
}

#define CUBLAS(function, ...) status_of(cublas.function(__VA_ARGS__), #function)

rp_status rp_blas_start(rp_blas *blas) {
    static const char *const names[] = {FUNCTIONS(RP_LIBRARY_NAME)};
    static rp_library library = {.file = "libcublas.so." RP_CUDA_MAJOR,
                                 .folder = RP_CUDA_LIBRARIES,
                                 .names = names,
                                 .count = RP_COUNT_OF(names),
                                 .table = &cublas};
    if (blas->handle) {
        return RP_OK;
    }
    RP_TRY(rp_status_prefix(rp_library_load(&library),
                            "cannot load cuBLAS, which comes with CUDA " RP_CUDA_MAJOR));
    if (!blas->workspace) {
        RP_TRY(rp_status_prefix(RP_CU(cuMemAlloc, &blas->workspace, RP_LANES * blas->lane_bytes),
                                "the workspace of cuBLAS"));
    }
    cublasHandle_t handle = NULL;
    RP_TRY(CUBLAS(cublasCreate, &handle));
    blas->handle = handle;
    return RP_OK;
}

void rp_blas_stop(rp_blas *blas) {
    if (blas->handle) {
        cublas.cublasDestroy(blas->handle);
    }
    if (blas->workspace) {
        rp_driver.cuMemFree(blas->workspace);
    }
}

/* An operand or the result, with numbers. */
typedef struct matrices {
    char *data;
    cudaDataType type;
    rp_axis_role inner;
    int64_t outer_stride;
    int64_t batch_stride;
} matrices;

static cudaDataType type_of(rp_dtype dtype) {
    return dtype == RP_F16    ? CUDA_R_16F
           : dtype == RP_BF16 ? CUDA_R_16BF
           : dtype == RP_F32  ? CUDA_R_32F
                              : CUDA_R_64F;
}

/* They start at `first` on the axis `cut`, if they have that. */
static matrices locate(const rp_frame *frame, rp_argument argument, rp_dtype dtype,
                       rp_matrices layout, rp_axis_role cut, int64_t first) {
    int64_t outer_stride = rp_frame_value(frame, layout.outer_stride);
    int64_t stride = cut == layout.outer ? outer_stride : cut == layout.inner;
    return (matrices){
        rp_frame_address(frame, argument) + first * stride * (int64_t)rp_dtype_size(dtype),
        type_of(dtype), layout.inner, outer_stride, rp_frame_value(frame, layout.batch_stride)};
}

/* cuBLAS is column-major, so to it a row-major matrix is the transpose: it is asked for the
 * transpose of the result, which is that of the right operand times that of the left. */
static rp_status gemm(const rp_blas *blas, const int64_t *extents, const matrices *left,
                      const matrices *right, const matrices *result, bool accumulates) {
    static const float singles[] = {0, 1};
    static const double doubles[] = {0, 1};
    bool is_double = result->type == CUDA_R_64F;
    const void *one = is_double ? (const void *)&doubles[1] : &singles[1];
    const void *kept = is_double ? (const void *)&doubles[accumulates] : &singles[accumulates];
    cublasComputeType_t compute = is_double ? CUBLAS_COMPUTE_64F
                                  : blas->tf32 && left->type == CUDA_R_32F
                                      ? CUBLAS_COMPUTE_32F_FAST_TF32
                                      : CUBLAS_COMPUTE_32F;
    return CUBLAS(cublasGemmStridedBatchedEx_64, blas->handle,
                  right->inner == RP_AXIS_COLUMN ? CUBLAS_OP_N : CUBLAS_OP_T,
                  left->inner == RP_AXIS_REDUCED ? CUBLAS_OP_N : CUBLAS_OP_T,
                  extents[RP_AXIS_COLUMN], extents[RP_AXIS_ROW], extents[RP_AXIS_REDUCED], one,
                  right->data, right->type, right->outer_stride, right->batch_stride, left->data,
                  left->type, left->outer_stride, left->batch_stride, kept, result->data,
                  result->type, result->outer_stride, result->batch_stride,
                  extents[RP_AXIS_PARALLEL], compute, CUBLAS_GEMM_DEFAULT);
}

rp_status rp_blas_multiply(const rp_blas *blas, const rp_frame *frame, const rp_launch *launch,
                           int64_t first, int64_t end, int lane, CUstream stream) {
    const rp_product *product = &frame->plan->products.items[launch->product];
    const rp_argument *arguments = launch->arguments.items;
    rp_axis_role cut = rp_product_cut(product);
    rp_dtype wide = product->dtype == RP_F64 ? RP_F64 : RP_F32;
    int64_t extents[RP_PRODUCT_ROLES];
    for (int role = 0; role < RP_PRODUCT_ROLES; role++) {
        extents[role] = rp_frame_value(frame, product->extents[role]);
    }
    rp_matrices dense = {RP_AXIS_ROW, RP_AXIS_COLUMN, extents[RP_AXIS_COLUMN],
                         extents[RP_AXIS_ROW] * extents[RP_AXIS_COLUMN]};
    matrices result = locate(frame, arguments[2], wide, dense, cut, first);
    if (extents[RP_AXIS_REDUCED] == 0) {
        size_t count = (size_t)(extents[RP_AXIS_PARALLEL] * dense.batch_stride);
        return RP_CU(cuMemsetD8Async, rp_device_pointer(result.data), 0,
                     count * rp_dtype_size(wide), stream);
    }
    matrices operands[2];
    for (uint32_t side = 0; side < 2; side++) {
        bool is_one_piece = product->packed > 0 && side == product->in_pieces;
        operands[side] = locate(frame, arguments[side], product->dtype, product->operands[side],
                                cut, is_one_piece ? 0 : first);
    }
    extents[cut] = end - first;
    /* Setting the stream takes the workspace away, so the order matters. */
    RP_TRY(CUBLAS(cublasSetStream, blas->handle, stream));
    RP_TRY(CUBLAS(cublasSetWorkspace, blas->handle,
                  (void *)(uintptr_t)(blas->workspace + (size_t)lane * blas->lane_bytes),
                  blas->lane_bytes));
    return gemm(blas, extents, &operands[0], &operands[1], &result,
                cut == RP_AXIS_REDUCED && first > 0);
}
