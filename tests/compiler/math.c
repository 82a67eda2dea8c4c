/* The inline functions against the C library's doubles. REPRISE_TEST_EVERY_FLOAT=1 tries all 2^32
 * arguments instead of a sample, and prints the worst error. */
#include "tests/compiler/support.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

TestSuite(math, .timeout = 900);

enum {
    BATCH = 1 << 20,
    SAMPLE_STEP = 4093
};

static double ulps_between(float result, double exact) {
    if (isnan(exact) || isnan(result) || result == (float)exact) {
        return isnan(exact) == isnan(result) &&
                       (isnan(exact) || !signbit(exact) == !signbit(result))
                   ? 0
                   : INFINITY;
    }
    return fabs(result - exact) / ldexp(1, (int)fmax(logb(exact), -126) - 23);
}

static double worst_in_batch(rp_replay *replay, double (*exact)(double), uint32_t first,
                             uint32_t step) {
    static const float edges[] = {0.0F,      -0.0F,           INFINITY,  -INFINITY, NAN, 1,
                                  0x1p-149F, 0x1.fffffep127F, 88.72283F, 88.72284F, -1};
    static float x[BATCH + sizeof edges / sizeof *edges];
    rp_array arguments = {RP_F32, RP_SHAPE(sizeof x / sizeof *x), x};
    for (uint32_t i = 0; i < BATCH; i++) {
        memcpy(&x[i], &(uint32_t){first + i * step}, sizeof *x);
    }
    memcpy(x + BATCH, edges, sizeof edges);
    rp_array y;
    CHECK_OK(rp_replay_write(replay, "x", &arguments));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_read(replay, "y", &y));
    double worst = 0;
    for (size_t i = 0; i < sizeof x / sizeof *x; i++) {
        float result = ((const float *)y.data)[i];
        double error = ulps_between(result, exact(x[i]));
        if (error > 4) {
            cr_assert_fail("%a gives %a, not %a", x[i], result, exact(x[i]));
        }
        worst = fmax(worst, error);
    }
    rp_array_release(&y);
    return worst;
}

static void check_function(rp_tensor *(*function)(rp_tensor *), double (*exact)(double)) {
    bool every_float = getenv("REPRISE_TEST_EVERY_FLOAT");
    rp_device *device = NULL;
    for (size_t target = 0; (device = device_for_target(target)); target++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *x =
            rp_capture_input(capture, "x", RP_F32, RP_SHAPE(rp_capture_dim(capture, "n")));
        rp_replay *replay = replay_of(device, graph_giving(capture, function(x)));
        double worst = worst_in_batch(replay, exact, 0, SAMPLE_STEP);
        for (uint64_t first = 0; every_float && first <= UINT32_MAX; first += BATCH) {
            worst = fmax(worst, worst_in_batch(replay, exact, (uint32_t)first, 1));
        }
        if (every_float) {
            cr_log_warn("%s, target %zu: %.2f ULP", criterion_current_test->name, target, worst);
        }
        rp_replay_release(replay);
        rp_device_release(device);
    }
}

static rp_array results_for(rp_replay *replay, const float *x) {
    rp_array y;
    CHECK_OK(rp_replay_write(replay, "x", &(rp_array){RP_F32, RP_SHAPE(BATCH), (void *)x}));
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_read(replay, "y", &y));
    return y;
}

/* Vectors with an extreme element take another way through the function. */
Test(math, a_result_does_not_depend_on_its_neighbours) {
    rp_tensor *(*const functions[])(rp_tensor *) = {rp_exp, rp_sigmoid, rp_sin, rp_cos};
    static float x[2][BATCH];
    for (int i = 0; i < BATCH; i++) {
        int halves = 2 * (i / 4) - 249; /* of ln 2, where the rounding of an exponent is a tie */
        x[0][i] = (float)(halves < 250 ? halves * M_LN2 / 2 : (i < BATCH / 2 ? 22 : 87) * sin(i));
        x[1][i] = i % 4 == 0 ? -1e30F : x[0][i];
    }
    for (size_t f = 0; f < sizeof functions / sizeof *functions; f++) {
        rp_device *device = NULL;
        for (size_t target = 0; (device = device_for_target(target)); target++) {
            rp_capture *capture = rp_capture_begin();
            rp_tensor *y = functions[f](rp_capture_input(capture, "x", RP_F32, RP_SHAPE(BATCH)));
            rp_replay *replay = replay_of(device, graph_giving(capture, y));
            rp_array ys[] = {results_for(replay, x[0]), results_for(replay, x[1])};
            int different = 0;
            for (int i = 0; i < BATCH; i++) {
                different += i % 4 != 0 && rp_array_get(&ys[0], i) != rp_array_get(&ys[1], i);
            }
            cr_assert_eq(different, 0, "%d of function %zu on target %zu", different, f, target);
            rp_array_release(&ys[0]);
            rp_array_release(&ys[1]);
            rp_replay_release(replay);
            rp_device_release(device);
        }
    }
}

static double sigmoid(double x) {
    return 1 / (1 + exp(-x));
}

Test(math, exp_is_within_4_ulp) {
    check_function(rp_exp, exp);
}

Test(math, log_is_within_4_ulp) {
    check_function(rp_log, log);
}

Test(math, expm1_is_within_4_ulp) {
    check_function(rp_expm1, expm1);
}

Test(math, log1p_is_within_4_ulp) {
    check_function(rp_log1p, log1p);
}

Test(math, tanh_is_within_4_ulp) {
    check_function(rp_tanh, tanh);
}

Test(math, erf_is_within_4_ulp) {
    check_function(rp_erf, erf);
}

Test(math, sigmoid_is_within_4_ulp) {
    check_function(rp_sigmoid, sigmoid);
}

Test(math, sin_is_within_4_ulp) {
    check_function(rp_sin, sin);
}

Test(math, cos_is_within_4_ulp) {
    check_function(rp_cos, cos);
}
