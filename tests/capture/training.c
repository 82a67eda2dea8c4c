/* Optimizers, and layers that keep state. Expected numbers come from PyTorch. */
#include "tests/capture/steps.h"

TestSuite(training, .timeout = 300);

/* Minimizes the sum of the cubes of w. */
typedef struct problem {
    rp_capture *capture;
    rp_tensor *w;
    rp_tensor *rate;
    rp_tensor *loss;
} problem;

static problem cubes(void) {
    problem task = {.capture = rp_capture_begin()};
    task.w = rp_capture_state(task.capture, "w", RP_F32, RP_SHAPE(3));
    task.rate = rp_capture_scalar(task.capture, "rate", RP_F32);
    task.loss = total(rp_pow_scalar(task.w, 3));
    return task;
}

static rp_replay *three_steps(rp_device *device, problem task) {
    rp_replay *replay = replay_of(device, finished(task.capture));
    WRITE(replay, "w", RP_F32, RP_SHAPE(3), 1, -2, 0.5);
    const double rates[] = {0.1, 0.05, 0.2};
    for (int step = 0; step < 3; step++) {
        CHECK_OK(rp_replay_set(replay, "rate", rates[step]));
        CHECK_OK(rp_replay_run(replay));
    }
    return replay;
}

#define OPTIMIZER_TEST(name, optimizer, options, ...)                                              \
    DEVICE_TEST(training, name) {                                                                  \
        problem task = cubes();                                                                    \
        optimizer(task.loss, &task.w, 1, task.rate, options);                                      \
        rp_replay *replay = three_steps(device, task);                                             \
        CHECK_NEAR(replay, "w", 3e-5, __VA_ARGS__);                                                \
        rp_replay_release(replay);                                                                 \
    }                                                                                              \
    _Static_assert(1, "")

static const rp_sgd_options heavy = {sizeof heavy, .momentum = 0.9, .weight_decay = 0.1};
static const rp_sgd_options nesterov = {sizeof nesterov, .momentum = 0.9, .nesterov = true};
static const rp_adam_options unusual = {sizeof unusual, 0, 0.5, 0.1, 0.3, "t"};

OPTIMIZER_TEST(sgd, rp_sgd, NULL, 0.3909987, -18.19382, 0.3029086);
OPTIMIZER_TEST(sgd_with_momentum_and_decay, rp_sgd, &heavy, -0.4413289, -28.72149, 0.04011265);
OPTIMIZER_TEST(sgd_after_nesterov, rp_sgd, &nesterov, -0.3460542, -134.337, 0.02289884);
OPTIMIZER_TEST(adam, rp_adam, NULL, 0.6546292, -2.350703, 0.1647645);
OPTIMIZER_TEST(adam_with_every_option, rp_adam, &unusual, 0.6800991, -2.355358, 0.2261606);
OPTIMIZER_TEST(adamw, rp_adamw, NULL, 0.6515521, -2.343354, 0.1634891);

DEVICE_TEST(training, groups_share_one_step_count) {
    problem task = cubes();
    rp_tensor *v = rp_capture_state_filled(task.capture, "v", RP_F64, RP_SHAPE(), 1);
    rp_tensor *slope = rp_constant_like(v, 2);
    rp_tensor *gradient = rp_grad(task.loss, task.w);
    rp_adam_apply(&slope, &v, 1, task.rate, NULL);
    rp_adamw_apply(&gradient, &task.w, 1, task.rate, NULL);
    rp_replay *replay = three_steps(device, task);
    CHECK_READS(replay, "adam.step", 3);
    CHECK_NEAR(replay, "w", 3e-5, 0.6515521, -2.343354, 0.1634891);
    CHECK_NEAR(replay, "v", 1e-7, 1 - 0.1 - 0.05 - 0.2);
    CHECK_NEAR(replay, "v.exp_avg", 1e-12, 2 * (1 - 0.9 * 0.9 * 0.9));
    CHECK_NEAR(replay, "v.exp_avg_sq", 1e-12, 4 * (1 - 0.999 * 0.999 * 0.999));
    rp_replay_release(replay);
}

DEVICE_TEST(training, a_backward_pass_may_start_from_a_given_gradient) {
    problem task = cubes();
    rp_tensor *given = rp_capture_input(task.capture, "given", RP_F32, RP_SHAPE(3));
    rp_tensor *xs[] = {task.w, task.rate};
    rp_backpropagate(rp_mul(rp_square(task.w), task.rate), given, xs, 2, xs);
    rp_capture_output(task.capture, "of_w", xs[0]);
    rp_capture_output(task.capture, "of_rate", xs[1]);
    rp_replay *replay = replay_of(device, finished(task.capture));
    WRITE(replay, "w", RP_F32, RP_SHAPE(3), 1, -2, 3);
    WRITE(replay, "given", RP_F32, RP_SHAPE(3), 10, 100, 1000);
    CHECK_OK(rp_replay_set(replay, "rate", 0.5));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "of_w", 10, -200, 3000);
    CHECK_READS(replay, "of_rate", 9410);
    rp_replay_release(replay);
}

Test(training, a_given_gradient_must_have_the_type_of_its_tensor) {
    problem task = cubes();
    rp_tensor *gradient = NULL;
    rp_backpropagate(task.w, task.rate, &task.w, 1, &gradient);
    cr_assert_eq(rp_tensor_dtype(gradient), 0);
    rp_graph *graph = NULL;
    CHECK_FAILS(rp_capture_end(task.capture, &graph), RP_INVALID_ARGUMENT, "the gradient");
}

DEVICE_TEST(training, clipping_scales_all_gradients_by_their_joint_norm) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *weights[2] = {rp_capture_state_filled(capture, "a", RP_F32, RP_SHAPE(2), 0)};
    weights[1] = rp_capture_state_filled(capture, "b", RP_F32, RP_SHAPE(), 0);
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(3));
    rp_tensor *all = rp_concat((rp_tensor *[]){weights[0], rp_unsqueeze(weights[1], 0)}, 2, 0);
    rp_tensor *gradients[2];
    rp_grads(rp_matmul(all, x), weights, 2, gradients);
    rp_capture_output(capture, "norm", rp_clip_grad_norm(gradients, 2, 6.5));
    rp_sgd_apply(gradients, weights, 2, rp_constant(capture, RP_F32, 1), NULL);
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 3, 4, 12);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "norm", 13);
    CHECK_NEAR(replay, "a", 1e-5, -1.5, -2);
    CHECK_NEAR(replay, "b", 1e-5, -6);
    WRITE(replay, "x", RP_F32, RP_SHAPE(3), 0, 0, 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_NEAR(replay, "b", 1e-5, -7);
    rp_replay_release(replay);
}

DEVICE_TEST(training, master_weights_take_steps_too_small_for_half_precision) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(2, 1), 1);
    rp_tensor *x = rp_ones(capture, RP_BF16, RP_SHAPE(1, 2));
    rp_tensor *loss = total(rp_matmul(x, rp_cast(w, RP_BF16)));
    rp_sgd(loss, &w, 1, rp_constant(capture, RP_F32, 0x1p-12), NULL);
    rp_replay *replay = replay_of(device, finished(capture));
    CHECK_OK(rp_replay_repeat(replay, 64));
    CHECK_READS(replay, "w", 1 - 0x1p-6, 1 - 0x1p-6);
    rp_replay_release(replay);
}

DEVICE_TEST(training, half_precision_weights_have_f32_moments) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F16, RP_SHAPE(), 1);
    rp_adam(rp_mul_scalar(w, 0x1p-10), &w, 1, rp_constant(capture, RP_F32, 0.25), NULL);
    rp_replay *replay = replay_of(device, finished(capture));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "w", 0.75);
    CHECK_NEAR(replay, "w.exp_avg_sq", 1e-15, 0.001 * 0x1p-20);
    rp_replay_release(replay);
}

DEVICE_TEST(training, a_bad_label_fails_a_step_that_has_no_loss_as_output) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *w = rp_capture_state_filled(capture, "w", RP_F32, RP_SHAPE(1, 2), 0);
    rp_tensor *labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(1));
    rp_sgd(rp_cross_entropy(w, labels), &w, 1, rp_constant(capture, RP_F32, 1), NULL);
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "labels", RP_I64, RP_SHAPE(1), 2);
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_device_sync(device), RP_OUT_OF_RANGE, "cross_entropy at training.c");
    CHECK_READS(replay, "w", 0, 0);
    WRITE(replay, "labels", RP_I64, RP_SHAPE(1), 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "w", -0.5, 0.5);
    rp_replay_release(replay);
}

DEVICE_TEST(training, batch_norm_moves_its_statistics_at_each_use) {
    rp_capture *capture = rp_capture_begin();
    rp_dim batch = rp_capture_dim(capture, "batch");
    rp_tensor *x = rp_capture_input(capture, "x", RP_F16, RP_SHAPE(batch, 2));
    rp_tensor *mean = rp_capture_state_filled(capture, "mean", RP_F32, RP_SHAPE(2), 0);
    rp_tensor *variance = rp_capture_state_filled(capture, "variance", RP_F32, RP_SHAPE(2), 1);
    rp_batch_norm(x, mean, variance, NULL, NULL, true, 0.25, 1e-5);
    rp_batch_norm(rp_mul_scalar(x, 2), mean, variance, NULL, NULL, true, 0.25, 1e-5);
    rp_replay *replay = replay_of(device, finished(capture));
    WRITE(replay, "x", RP_F16, RP_SHAPE(3, 2), 1, 2, 3, 6, 8, 1);
    CHECK_OK(rp_replay_run(replay));

    /* A batch of one has no variance, and must not spoil the running one. */
    WRITE(replay, "x", RP_F16, RP_SHAPE(1, 2), 1, 2);
    CHECK_FAILS(rp_replay_run(replay), RP_INVALID_ARGUMENT, "batch_norm at training.c");
    CHECK_NEAR(replay, "mean", 1e-5, 2.75, 2.0625);
    CHECK_NEAR(replay, "variance", 1e-5, 16, 8.875);
    rp_replay_release(replay);
}
