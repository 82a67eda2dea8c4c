/* Formulas with a zero in them, which LLVM has rewritten wrongly. */
#include "tests/compiler/support.h"

#include "base/arithmetic.h"

#include <math.h>

TestSuite(zeros, .timeout = 900);

enum {
    COUNT = 19
};

typedef rp_tensor *test(rp_tensor *x, rp_tensor *y);

static void check_kept(rp_device *device, rp_dtype from, rp_dtype to, test *fails_on_zero) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", from, RP_SHAPE(COUNT));
    rp_tensor *is_beyond = fails_on_zero(x, rp_zeros(capture, from, RP_SHAPE(COUNT)));
    rp_tensor *y = rp_where(is_beyond, rp_zeros(capture, to, RP_SHAPE(COUNT)), rp_cast(x, to));
    rp_capture_output(capture, "is_beyond", is_beyond);
    rp_replay *replay = replay_of(device, graph_giving(capture, y));
    WRITE(replay, "x", from, RP_SHAPE(COUNT), -0.0);
    rp_array result;
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_read(replay, "y", &result));
    for (int64_t i = 0; i < COUNT; i++) {
        cr_assert(rp_array_get(&result, i) == 0 && signbit(rp_array_get(&result, i)), "%s to %s",
                  rp_dtype_name(from), rp_dtype_name(to));
    }
    rp_array_release(&result);
    rp_replay_release(replay);
}

Test(zeros, a_choice_between_zero_and_a_cast_of_what_was_tested_keeps_its_sign) {
    static const rp_dtype dtypes[] = {RP_F16, RP_BF16, RP_F32, RP_F64};
    rp_device *device = NULL;
    for (size_t target = 0; (device = device_for_target(target)); target++) {
        for (size_t i = 0; i < RP_COUNT_OF(dtypes) * RP_COUNT_OF(dtypes); i++) {
            rp_dtype from = dtypes[i / RP_COUNT_OF(dtypes)];
            check_kept(device, from, dtypes[i % RP_COUNT_OF(dtypes)], rp_lt);
            check_kept(device, from, dtypes[i % RP_COUNT_OF(dtypes)], rp_gt);
        }
        rp_device_release(device);
    }
}

Test(zeros, the_greater_of_zero_and_a_magnitude_is_the_magnitude) {
    static const rp_dtype dtypes[] = {RP_F16, RP_BF16, RP_F32, RP_F64};
    rp_device *device = NULL;
    for (size_t target = 0; (device = device_for_target(target)); target++) {
        for (size_t i = 0; i < RP_COUNT_OF(dtypes); i++) {
            rp_capture *capture = rp_capture_begin();
            rp_tensor *x = rp_capture_input(capture, "x", dtypes[i], RP_SHAPE(4));
            rp_tensor *y = rp_maximum(rp_zeros(capture, dtypes[i], RP_SHAPE(4)), rp_abs(x));
            rp_replay *replay = replay_of(device, graph_giving(capture, y));
            WRITE(replay, "x", dtypes[i], RP_SHAPE(4), -3, 2, -INFINITY, NAN);
            CHECK_OK(rp_replay_run(replay));
            CHECK_READS(replay, "y", 3, 2, INFINITY, NAN);
            rp_replay_release(replay);
        }
        rp_device_release(device);
    }
}

/* The compiler knows which lanes are padding. */
Test(zeros, the_padding_of_a_quotient_is_zero) {
    rp_device *device = NULL;
    for (size_t target = 0; (device = device_for_target(target)); target++) {
        rp_capture *capture = rp_capture_begin();
        rp_tensor *quotient = rp_div(rp_capture_input(capture, "a", RP_F32, RP_SHAPE(2)),
                                     rp_capture_input(capture, "b", RP_F32, RP_SHAPE(2)));
        rp_tensor *y = rp_pad(rp_narrow(quotient, 0, 1, 1), 0, 2, 0, 0);
        rp_replay *replay = replay_of(device, graph_giving(capture, y));
        WRITE(replay, "a", RP_F32, RP_SHAPE(2), 1, 6);
        WRITE(replay, "b", RP_F32, RP_SHAPE(2), 1, 2);
        CHECK_OK(rp_replay_run(replay));
        CHECK_READS(replay, "y", 0, 0, 3);
        rp_replay_release(replay);
        rp_device_release(device);
    }
}
