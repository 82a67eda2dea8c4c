/* Packs both operands into panels of the type of the sums, and multiplies tile by tile. */
#include "tests/cuda/simulator/gemm.h"

#include "tests/cuda/simulator/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define COLUMNS 4

#if defined(__x86_64__)
#define WIDEST __attribute__((target_clones("avx2", "default")))
#else
#define WIDEST
#endif

/* To ten bits of fraction, ties away from zero. */
static float round_to_tf32(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    bits = isnan(value) ? bits : (bits + 0x1000) & ~UINT32_C(0x1fff);
    memcpy(&value, &bits, sizeof bits);
    return value;
}

static inline double element(const sim_gemm *g, const char *data, int64_t index) {
    if (g->input == RP_F32) {
        float value = ((const float *)data)[index];
        return g->tf32 ? round_to_tf32(value) : value;
    }
    return rp_bits_to_double(g->input, rp_bits_load(g->input, data, index));
}

/* A tile is two vectors of rows by COLUMNS columns. A panel holds, for each step of the sum, the
 * `width` rows or columns of a tile, padded with zeros. */
// NOLINTBEGIN(bugprone-macro-parentheses): T is a type
#define DEFINE_MULTIPLY(T)                                                                         \
    typedef T T##_vector __attribute__((vector_size(32), aligned(sizeof(T))));                     \
                                                                                                   \
    static T *pack_##T(const sim_gemm *g, const char *data, int64_t start, int64_t count,          \
                       int64_t step, int64_t sum_step, int64_t width) {                            \
        T *panels = sim_zeroed((count + width) * g->k * sizeof(T));                                \
        for (int64_t i = 0; i < count; i++) {                                                      \
            T *line = panels + i / width * width * g->k + i % width;                               \
            for (int64_t s = 0; s < g->k; s++) {                                                   \
                line[s * width] = (T)element(g, data, start + i * step + s * sum_step);            \
            }                                                                                      \
        }                                                                                          \
        return panels;                                                                             \
    }                                                                                              \
                                                                                                   \
    WIDEST static void tile_##T(const T *a, const T *b, int64_t k, T *out) {                       \
        const T##_vector *rows = (const T##_vector *)a;                                            \
        T##_vector sums[COLUMNS][2] = {0};                                                         \
        for (int64_t s = 0; s < k; s++) {                                                          \
            _Pragma("GCC unroll 4") for (int j = 0; j < COLUMNS; j++) {                            \
                sums[j][0] += rows[2 * s] * b[s * COLUMNS + j];                                    \
                sums[j][1] += rows[2 * s + 1] * b[s * COLUMNS + j];                                \
            }                                                                                      \
        }                                                                                          \
        memcpy(out, sums, sizeof sums);                                                            \
    }                                                                                              \
                                                                                                   \
    static void multiply_##T(const sim_gemm *g, int64_t item) {                                    \
        enum {                                                                                     \
            ROWS = 2 * sizeof(T##_vector) / sizeof(T)                                              \
        };                                                                                         \
        T *a = pack_##T(g, g->a.data, item * g->a.batch_step, g->m, g->a.row_step,                 \
                        g->a.column_step, ROWS);                                                   \
        T *b = pack_##T(g, g->b.data, item * g->b.batch_step, g->n, g->b.column_step,              \
                        g->b.row_step, COLUMNS);                                                   \
        T *c = (T *)g->c.data + item * g->c.batch_step;                                            \
        for (int64_t row = 0; row < g->m; row += ROWS) {                                           \
            for (int64_t column = 0; column < g->n; column += COLUMNS) {                           \
                T sums[COLUMNS][ROWS];                                                             \
                tile_##T(a + row * g->k, b + column * g->k, g->k, &sums[0][0]);                    \
                for (int j = 0; j < COLUMNS && column + j < g->n; j++) {                           \
                    T *to = c + (column + j) * g->c.column_step + row;                             \
                    for (int i = 0; i < ROWS && row + i < g->m; i++) {                             \
                        T product = (T)g->alpha * sums[j][i];                                      \
                        to[i] = g->beta == 0 ? product : product + (T)g->beta * to[i];             \
                    }                                                                              \
                }                                                                                  \
            }                                                                                      \
        }                                                                                          \
        free(a);                                                                                   \
        free(b);                                                                                   \
    }
// NOLINTEND(bugprone-macro-parentheses)

DEFINE_MULTIPLY(float)
DEFINE_MULTIPLY(double)

void sim_multiply(const sim_gemm *gemm) {
    for (int64_t item = 0; item < gemm->batch; item++) {
        (gemm->input == RP_F64 ? multiply_double : multiply_float)(gemm, item);
    }
}
