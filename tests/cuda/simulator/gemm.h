/* The arithmetic of the simulated cuBLAS. */
#ifndef RP_TESTS_CUDA_SIMULATOR_GEMM_H
#define RP_TESTS_CUDA_SIMULATOR_GEMM_H

#include "base/dtype.h"

/* A batch of matrices. Steps are in elements. */
typedef struct sim_matrices {
    char *data;
    int64_t row_step, column_step, batch_step;
} sim_matrices;

/* c = alpha a b + beta c, where a is m by k and b is k by n. */
typedef struct sim_gemm {
    sim_matrices a, b, c;
    int64_t m, n, k, batch;
    double alpha, beta;
    rp_dtype input; /* the sums and the result are f64 for f64, and otherwise f32 */
    bool tf32;
} sim_gemm;

/* Does not read c if beta is 0. */
void sim_multiply(const sim_gemm *gemm);

#endif
