#include "tests/capture/steps.h"

#include <string.h>

static rp_capture *cap;
static rp_tensor *x;
static rp_device *device;
static rp_replay *replay;

static void set_up(void) {
    CHECK_OK(rp_device_open("reference", NULL, &device));
    cap = rp_capture_begin();
    x = rp_capture_input(cap, "x", RP_F32, RP_SHAPE(2, 2));
}

static void tear_down(void) {
    rp_replay_release(replay);
    rp_device_release(device);
}

TestSuite(audit_nan, .init = set_up, .fini = tear_down, .timeout = 300);

#define GIVES(y, ...)                                                                              \
    do {                                                                                           \
        rp_capture_output(cap, "y", y);                                                            \
        replay = replay_of(device, finished(cap));                                                 \
        WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), __VA_ARGS__);                                   \
    } while (0)

/* `text` is NULL if nothing is to be found. */
static rp_audit expect(const char *text) {
    rp_audit audit;
    CHECK_OK(rp_replay_find_nan(replay, &audit));
    cr_assert_eq(audit.verdict, text ? RP_VERDICT_NOT_FINITE : RP_VERDICT_CLEAN, "%s",
                 audit.message);
    cr_assert(!text || strstr(audit.message, text), "%s", audit.message);
    return audit;
}

static rp_tensor *is_positive(rp_tensor *t) {
    return rp_gt(t, rp_constant_like(t, 0));
}

Test(audit_nan, the_op_that_makes_it_is_named_and_not_those_that_pass_it_on) {
    uint32_t line = __LINE__ + 1;
    rp_tensor *root = rp_sqrt(x);
    GIVES(total(rp_exp(root)), 1, 2, -3, 4);
    rp_audit audit = expect("element [1, 0] of f32[2, 2] is nan; it reaches the output \"y\"");
    cr_assert_str_eq(audit.op.name, "sqrt");
    cr_assert_eq(audit.op.line, line);
}

Test(audit_nan, an_overflow_is_blamed_for_the_nan_that_follows) {
    rp_tensor *power = rp_exp(x);
    GIVES(rp_sub(power, power), 1, 100, 3, 4);
    cr_assert_str_eq(expect("[0, 1] of f32[2, 2] is inf").op.name, "exp");
}

Test(audit_nan, a_binding_that_holds_one_is_named) {
    rp_tensor *w = rp_capture_state(cap, "w", RP_F32, RP_SHAPE(2, 2));
    GIVES(rp_matmul(x, w), 1, INFINITY, 3, 4);
    WRITE(replay, "w", RP_F32, RP_SHAPE(2, 2), 0);
    expect("input \"x\": element [0, 1] of f32[2, 2] is inf before the step");
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), 1);
    WRITE(replay, "w", RP_F32, RP_SHAPE(2, 2), 0, 0, 0, NAN);
    cr_assert_str_eq(expect("state \"w\": element [1, 1]").slot, "w");
}

Test(audit_nan, masks_padding_and_clamped_logarithms_are_no_alarm) {
    rp_tensor *masked = rp_masked_fill(x, is_positive(x), -INFINITY);
    rp_tensor *image = rp_reshape(x, RP_SHAPE(1, 1, 2, 2));
    rp_pool_options padded = {sizeof padded, .padding = {1, 1}};
    rp_tensor *certain = rp_cast(is_positive(x), RP_F32);
    rp_tensor *loss = rp_binary_cross_entropy(certain, certain, RP_LOSS_MEAN);
    loss = rp_add(loss, total(rp_softmax(masked, 1)));
    loss = rp_add(loss, total(rp_attention(image, image, image, is_positive(x), true)));
    loss = rp_add(loss, total(rp_max_pool(image, RP_SHAPE(2, 2), &padded)));
    rp_capture_output(cap, "masked", rp_log_softmax(masked, 1));
    GIVES(rp_grad(loss, x), -1, 2, 3, -4);
    expect(NULL);
}

Test(audit_nan, a_row_that_is_masked_whole_is_blamed_on_its_softmax) {
    GIVES(rp_softmax(rp_masked_fill(x, is_positive(x), -INFINITY), 1), -1, 2, 3, 4);
    cr_assert_str_eq(expect("element [1, 0] of f32[2, 2] is nan").op.function, "softmax");
}

Test(audit_nan, a_bound_mask_is_no_alarm_and_hides_none) {
    rp_tensor *mask = rp_capture_state(cap, "mask", RP_F32, RP_SHAPE(2, 2));
    GIVES(rp_softmax(rp_add(rp_exp(x), mask), 1), 1, 2, 3, 4);
    WRITE(replay, "mask", RP_F32, RP_SHAPE(2, 2), 0, -INFINITY, 0, 0);
    expect(NULL);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), 1, 2, 3, 100);
    cr_assert_str_eq(expect("is inf").op.name, "exp");
}

Test(audit_nan, one_that_spoils_a_result_comes_before_one_that_does_not) {
    rp_tensor *guarded = rp_where(is_positive(x), rp_log(x), x);
    GIVES(rp_exp(rp_mul(guarded, x)), -1, 2, 3, 4);
    cr_assert_str_eq(expect("it reaches no output or state").op.name, "log");
    WRITE(replay, "x", RP_F32, RP_SHAPE(2, 2), -1, 2, 3, 400);
    cr_assert_str_eq(expect("it reaches the output").op.name, "exp");
}
