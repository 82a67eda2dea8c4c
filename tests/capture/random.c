/* Distributions. The seed is fixed, and each bound is over five standard errors wide. */
#include "tests/capture/steps.h"

TestSuite(random_ops, .timeout = 300);

enum {
    SAMPLES = 20000,
};

/* Runs a capture of `x`, with its mean, variance and extremes. */
static rp_replay *summary(rp_device *device, rp_capture *capture, rp_tensor *x) {
    x = rp_cast(x, RP_F64);
    rp_capture_output(capture, "mean", rp_mean(x, RP_ALL_AXES, false));
    rp_capture_output(capture, "variance", rp_var(x, RP_ALL_AXES, 1, false));
    rp_capture_output(capture, "least", rp_amin(x, RP_ALL_AXES, false));
    rp_capture_output(capture, "greatest", rp_amax(x, RP_ALL_AXES, false));
    rp_replay *replay = replay_of(device, finished(capture));
    CHECK_OK(rp_replay_run(replay));
    return replay;
}

DEVICE_TEST(random_ops, uniform_floats_stay_below_one) {
    for (rp_dtype dtype = RP_F16; dtype <= RP_F64; dtype++) {
        rp_capture *capture = rp_capture_begin();
        rp_replay *replay = summary(device, capture, rp_rand(capture, dtype, RP_SHAPE(SAMPLES)));
        CHECK_NEAR(replay, "mean", 0.013, 0.5);
        CHECK_NEAR(replay, "variance", 0.003, 1.0 / 12);
        CHECK_NEAR(replay, "least", 0.001, 0.001);
        double greatest = 0;
        CHECK_OK(rp_replay_item(replay, "greatest", &greatest));
        cr_assert(greatest > 0.99 && greatest < 1);
        rp_replay_release(replay);
    }
}

DEVICE_TEST(random_ops, normal_floats_have_unit_variance_and_tails) {
    rp_capture *capture = rp_capture_begin();
    rp_replay *replay = summary(device, capture, rp_randn(capture, RP_F32, RP_SHAPE(SAMPLES)));
    CHECK_NEAR(replay, "mean", 0.04, 0);
    CHECK_NEAR(replay, "variance", 0.06, 1);
    CHECK_NEAR(replay, "least", 1.5, -4.5);
    CHECK_NEAR(replay, "greatest", 1.5, 4.5);
    rp_replay_release(replay);
}

DEVICE_TEST(random_ops, integers_cover_their_range) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_randint(capture, RP_I8, RP_SHAPE(SAMPLES), -3, 4);
    rp_replay *replay = summary(device, capture, x);
    CHECK_NEAR(replay, "mean", 0.08, 0);
    CHECK_NEAR(replay, "variance", 0.15, 4);
    CHECK_READS(replay, "least", -3);
    CHECK_READS(replay, "greatest", 3);
    rp_replay_release(replay);

    capture = rp_capture_begin();
    x = rp_randint(capture, RP_I64, RP_SHAPE(SAMPLES), INT64_MIN, INT64_MAX);
    replay = summary(device, capture, x);
    CHECK_NEAR(replay, "variance", 0x1p126 * 0.012, 0x1p126 / 3);
    rp_replay_release(replay);
}

DEVICE_TEST(random_ops, bernoulli_follows_each_probability) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *p = rp_capture_input(capture, "p", RP_F32, RP_SHAPE(3));
    rp_tensor *draws = rp_bernoulli(rp_expand(p, RP_SHAPE(SAMPLES, 3)));
    rp_tensor *shares = rp_mean(draws, RP_AXES(0), false);
    rp_capture_output(capture, "certain", rp_narrow(shares, 0, 0, 2));
    rp_capture_output(capture, "likely", rp_select(shares, 0, 2));
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "p", RP_F32, RP_SHAPE(3), 0, 1, 0.8);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "certain", 0, 1);
    CHECK_NEAR(replay, "likely", 0.015, 0.8);
    rp_replay_release(replay);
}

DEVICE_TEST(random_ops, dropout_keeps_the_mean_and_its_gradient_uses_its_mask) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ones = rp_ones(capture, RP_F32, RP_SHAPE(SAMPLES));
    rp_tensor *y = rp_dropout(ones, 0.75);
    rp_tensor *again = rp_dropout(ones, 0.75);
    rp_capture_output(capture, "same_mask",
                      rp_all(rp_eq(rp_grad(total(y), ones), y), RP_ALL_AXES, false));
    rp_capture_output(capture, "both", rp_mean(rp_mul(y, again), RP_ALL_AXES, false));
    rp_capture_output(capture, "never", total(rp_dropout(ones, 0)));
    rp_capture_output(capture, "always", total(rp_dropout(ones, 1)));
    rp_replay *replay = summary(device, capture, y);
    for (int step = 0; step < 3; step++) {
        CHECK_READS(replay, "same_mask", 1);
        CHECK_NEAR(replay, "mean", 0.07, 1);
        CHECK_NEAR(replay, "both", 0.15, 1); /* 4 if the two calls shared a mask */
        CHECK_READS(replay, "greatest", 4);
        CHECK_READS(replay, "never", SAMPLES);
        CHECK_READS(replay, "always", 0);
        CHECK_OK(rp_replay_run(replay));
    }
    rp_replay_release(replay);
}

/* The first word of Philox4x32-10 for a key and a counter of zeros. */
DEVICE_TEST(random_ops, the_first_bits_are_those_of_philox) {
    rp_capture *capture = rp_capture_begin();
    rp_dim n = rp_capture_dim(capture, "n");
    rp_capture_output(capture, "bits", rp_random_bits(capture, RP_SHAPE(n)));
    rp_replay *replay = replay_of(device, finished(capture));
    CHECK_OK(rp_replay_set(replay, "n", 1));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "bits", 0x6627e8d5);
    rp_replay_release(replay);
}
