/* The limits that a step is judged against. A device's own roofline takes its FLOP rate from a
 * matmul, and so from the compiler that is being judged; on x86-64 this also times bare
 * multiply-adds. */
#include "bench/study.h"
#include "common/report.h"
#include "common/timing.h"

#include <reprise/profile.h>

#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    CHAINS = 12, /* more than the multiply-adds that a core has in flight */
    TURNS = 1 << 22
};

typedef struct spinner {
    void *(*spin)(void *); /* NULL if this processor has none */
    int lanes;
} spinner;

#ifdef __x86_64__
#include <immintrin.h>

/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function. */
#define DEFINE_SPIN(name, isa, vector, prefix)                                                     \
    __attribute__((target(isa))) static void *name(void *unused) {                                 \
        volatile float unknown = 0.5F;                                                             \
        vector half = prefix##_set1_ps(unknown);                                                   \
        vector sums[CHAINS];                                                                       \
        for (int i = 0; i < CHAINS; i++) {                                                         \
            sums[i] = prefix##_set1_ps(unknown);                                                   \
        }                                                                                          \
        for (int turn = 0; turn < TURNS; turn++) {                                                 \
            _Pragma("GCC unroll 16") for (int i = 0; i < CHAINS; i++) {                            \
                sums[i] = prefix##_fmadd_ps(half, half, sums[i]);                                  \
            }                                                                                      \
        }                                                                                          \
        _Pragma("GCC unroll 16") for (int i = 0; i < CHAINS; i++) {                                \
            __asm__ volatile("" : : "v"(sums[i]));                                                 \
        }                                                                                          \
        return unused;                                                                             \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

DEFINE_SPIN(spin_avx512, "avx512f", __m512, _mm512)
DEFINE_SPIN(spin_avx2, "avx2,fma", __m256, _mm256)

static spinner widest_spinner(void) {
    if (__builtin_cpu_supports("avx512f")) {
        return (spinner){spin_avx512, 16};
    }
    bool has_fma = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
    return (spinner){has_fma ? spin_avx2 : NULL, 8};
}
#else
static spinner widest_spinner(void) {
    return (spinner){0};
}
#endif

static rp_status spin_together(spinner chosen, int threads, double *out_gflops_per_s) {
    pthread_t *others = calloc((size_t)threads, sizeof *others);
    if (!others) {
        return out_of_memory();
    }
    double start = now_ms();
    int started = 0;
    while (started < threads - 1 &&
           pthread_create(&others[started], NULL, chosen.spin, NULL) == 0) {
        started++;
    }
    chosen.spin(NULL);
    for (int i = 0; i < started; i++) {
        pthread_join(others[i], NULL);
    }
    *out_gflops_per_s = 2e-6 * TURNS * CHAINS * chosen.lanes * threads / (now_ms() - start);
    free(others);
    return started == threads - 1 ? RP_OK
                                  : rp_fail(RP_LIMIT_EXCEEDED, "cannot start %d threads", threads);
}

/* Leaves 0 where there is no such loop. */
static rp_status measure_multiply_adds(const study_setup *setup, double *best_gflops_per_s) {
    spinner chosen = widest_spinner();
    if (!chosen.spin || strcmp(setup->device_name, "cpu") != 0) {
        return RP_OK;
    }
    for (double end = now_ms() + setup->duration_ms; *best_gflops_per_s == 0 || now_ms() < end;) {
        double rate = 0;
        RP_TRY(spin_together(chosen, setup->options->threads, &rate));
        *best_gflops_per_s = fmax(*best_gflops_per_s, rate);
    }
    return RP_OK;
}

rp_status bench_roofline(const study_setup *setup) {
    rp_roofline best = {0};
    for (double end = now_ms() + setup->duration_ms; best.gb_per_s == 0 || now_ms() < end;) {
        rp_roofline found = {0};
        RP_TRY(rp_device_measure_roofline(setup->device, &found));
        best.gflops_per_s = fmax(best.gflops_per_s, found.gflops_per_s);
        best.gb_per_s = fmax(best.gb_per_s, found.gb_per_s);
    }
    double bare = 0;
    RP_TRY(measure_multiply_adds(setup, &bare));
    if (setup->json) {
        return print_json(json_pack("{s:s, s:f, s:f, s:o, s:f}", "workload", "roofline",
                                    "gflops_per_s", fmax(bare, best.gflops_per_s),
                                    "matmul_gflops_per_s", best.gflops_per_s, "fma_gflops_per_s",
                                    bare > 0 ? json_real(bare) : json_null(), "gb_per_s",
                                    best.gb_per_s));
    }
    if (bare > 0) {
        printf("multiply-adds  %.1f GFLOP/s\n", bare);
    }
    printf("matmul         %.1f GFLOP/s\n", best.gflops_per_s);
    printf("copy           %.1f GB/s\n", best.gb_per_s);
    return RP_OK;
}
