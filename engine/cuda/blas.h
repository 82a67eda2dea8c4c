/* A plan's products, done by cuBLAS, which is loaded when the first one is met. One thread at a
 * time calls these functions, with the context current. */
#ifndef RP_ENGINE_CUDA_BLAS_H
#define RP_ENGINE_CUDA_BLAS_H

#include "engine/cuda/driver.h"
#include "engine/frame.h"

/* How many launches of a stage may run side by side. */
#define RP_LANES 4

/* With the first two members set, and the rest zero, it has not started. */
typedef struct rp_blas {
    bool tf32;
    size_t lane_bytes; /* of workspace */
    struct cublasContext *handle;
    CUdeviceptr workspace;
} rp_blas;

/* Does nothing if it has started. Not during a capture. */
RP_MUST_USE rp_status rp_blas_start(rp_blas *blas);
/* No product is in flight. */
void rp_blas_stop(rp_blas *blas);

/* The axis along which a product is done in pieces, if it packs anything. */
static inline rp_axis_role rp_product_cut(const rp_product *product) {
    return product->operands[product->in_pieces].outer;
}

/* Queues the part of the launch's product from `first` to `end` on that axis. Its result has
 * elements. */
RP_MUST_USE rp_status rp_blas_multiply(const rp_blas *blas, const rp_frame *frame,
                                       const rp_launch *launch, int64_t first, int64_t end,
                                       int lane, CUstream stream);

#endif
