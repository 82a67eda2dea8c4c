/* What a stream computes when tensors are read, changed and shared while ops are queued. */
#include "tests/capture/stream_support.h"

#include <pthread.h>

TestSuite(stream_values, .timeout = 300);

DEVICE_TEST(stream_values, a_gradient_can_follow_a_read) {
    rp_tensor *w = VECTOR(device, 1, 2, 3);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *loss = total(rp_mul(rp_square(w), w));
    CHECK_HOLDS(loss, 36);
    rp_tensor *slope = rp_grad(loss, w);
    CHECK_HOLDS(slope, 3, 12, 27);
    rp_tensor *curvature = rp_keep(rp_grad(total(slope), w));
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(curvature, 6, 12, 18);
    RELEASE(w, curvature);
}

DEVICE_TEST(stream_values, a_gradient_after_a_read_has_the_mask_and_the_weights_of_its_loss) {
    rp_tensor *x = TENSOR(device, RP_F32, RP_SHAPE(256), 1);
    rp_tensor *w = TENSOR(device, RP_F32, RP_SHAPE(256), 3);
    double sums[2] = {0};
    for (int step = 0; step < 2; step++) {
        rp_capture *scope = rp_scope_begin(device);
        rp_tensor *kept = rp_dropout(rp_mul(x, w), 0.5);
        rp_tensor *loss = total(kept);
        rp_assign(w, rp_add_scalar(w, 1));
        CHECK_OK(
            rp_tensor_item(total(rp_mul(kept, rp_arange(scope, RP_F32, 0, 256, 1))), &sums[step]));
        CHECK_HOLDS(rp_all(rp_eq(rp_grad(loss, x), kept), RP_ALL_AXES, false), 1);
        CHECK_OK(rp_scope_end(scope));
    }
    cr_assert_neq(sums[0] / 3, sums[1] / 4);
    RELEASE(x, w);
}

DEVICE_TEST(stream_values, queued_ops_see_the_content_of_their_own_time) {
    rp_tensor *x = VECTOR(device, 1, 2);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *first = rp_keep(rp_neg(x));
    write_vector(x, NUMBERS(3, 4));
    rp_tensor *second = rp_keep(rp_neg(x));
    rp_assign(x, rp_add(x, rp_flip(x, RP_AXES(0))));
    rp_tensor *third = rp_keep(rp_neg(x));
    write_vector(x, NUMBERS(5, 6, 7));
    rp_tensor *fourth = rp_keep(rp_neg(x));
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(first, -1, -2);
    CHECK_HOLDS(second, -3, -4);
    CHECK_HOLDS(third, -7, -7);
    CHECK_HOLDS(fourth, -5, -6, -7);
    RELEASE(x, first, second, third, fourth);
}

DEVICE_TEST(stream_values, two_tensors_can_swap) {
    rp_tensor *a = VECTOR(device, 1, 2);
    rp_tensor *b = VECTOR(device, 3, 4);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *old = rp_cast(a, RP_F32);
    rp_assign(a, b);
    rp_assign(b, old);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(a, 3, 4);
    CHECK_HOLDS(b, 1, 2);
    RELEASE(a, b);
}

DEVICE_TEST(stream_values, a_replay_takes_its_turn_among_queued_ops) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *state = rp_capture_state(capture, "w", RP_F32, RP_SHAPE(1));
    rp_capture_update(capture, state, rp_mul_scalar(state, 10));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    rp_replay *replay = replay_of(device, graph);
    rp_tensor *w = VECTOR(device, 1);
    CHECK_OK(rp_replay_bind(replay, "w", w));

    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *before = rp_assign(w, rp_add_scalar(w, 1));
    CHECK_OK(rp_replay_run(replay));
    rp_assign(w, rp_add(w, before));
    CHECK_READS(replay, "w", 22);
    CHECK_OK(rp_scope_end(scope));
    rp_replay_release(replay);
    RELEASE(w);
}

DEVICE_TEST(stream_values, an_inner_scope_uses_the_temporaries_of_an_outer_one) {
    rp_tensor *x = VECTOR(device, 1, 2);
    rp_capture *outer = rp_scope_begin(device);
    rp_tensor *doubled = rp_add(x, x);
    rp_tensor *squared = rp_square(doubled);
    rp_tensor *inner = COMPUTE(device, rp_add(doubled, rp_ones(outer, RP_F32, RP_SHAPE(2))));
    CHECK_HOLDS(rp_add(inner, squared), 7, 21);
    CHECK_OK(rp_scope_end(outer));
    RELEASE(x, inner);
}

static void train(rp_capture *capture, rp_tensor *w, rp_tensor *statistics[2]) {
    rp_tensor *x = rp_reshape(rp_arange(capture, RP_F32, 0, 6, 1), RP_SHAPE(3, 2));
    rp_tensor *y = rp_batch_norm(x, statistics[0], statistics[1], w, NULL, true, 0.25, 1e-5);
    rp_adamw(rp_mse_loss(y, x), &w, 1, rp_constant(capture, RP_F32, 0.125), NULL);
}

static void check_equal(rp_tensor *tensor, rp_replay *replay, const char *name) {
    rp_array expected = {0};
    CHECK_OK(rp_replay_read(replay, name, &expected));
    CHECK_HOLDS(tensor, rp_array_get(&expected, 0), rp_array_get(&expected, 1));
    rp_array_release(&expected);
}

DEVICE_TEST(stream_values, optimizers_and_norms_keep_their_state_as_in_a_capture) {
    static const char *const names[] = {"w", "mean", "variance"};
    rp_capture *capture = rp_capture_begin();
    rp_tensor *declared[3];
    rp_tensor *tensors[3];
    for (int i = 0; i < 3; i++) {
        declared[i] = rp_capture_state_filled(capture, names[i], RP_F32, RP_SHAPE(2), 1);
        tensors[i] = VECTOR(device, 1, 1);
    }
    train(capture, declared[0], declared + 1);
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    rp_replay *replay = replay_of(device, graph);
    CHECK_OK(rp_replay_repeat(replay, 4));

    rp_tensor *moment = NULL;
    CHECK_FAILS(rp_optimizer_state(tensors[0], "exp_avg", NULL, &moment), RP_NOT_FOUND, "exp_avg");
    for (int pair = 0; pair < 2; pair++) {
        rp_capture *scope = rp_scope_begin(device);
        train(scope, tensors[0], tensors + 1);
        train(scope, tensors[0], tensors + 1);
        CHECK_OK(rp_scope_end(scope));
    }
    for (int i = 0; i < 3; i++) {
        check_equal(tensors[i], replay, names[i]);
    }
    CHECK_OK(rp_optimizer_state(tensors[0], "exp_avg", NULL, &moment));
    check_equal(moment, replay, "w.exp_avg");
    rp_replay_release(replay);
    RELEASE(tensors[0], tensors[1], tensors[2], moment);
}

DEVICE_TEST(stream_values, an_optimizer_resumes_from_written_state) {
    rp_tensor *w = VECTOR(device, 0);
    rp_tensor *velocity = NULL;
    CHECK_OK(rp_optimizer_state(w, "momentum_buffer",
                                &(rp_array){RP_F32, RP_SHAPE(1), (float[]){8}}, &velocity));
    rp_sgd_options options = {sizeof options, .momentum = 0.5};
    rp_capture *scope = rp_scope_begin(device);
    rp_sgd(total(w), &w, 1, rp_constant(scope, RP_F32, 1), &options);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(w, -5);
    CHECK_HOLDS(velocity, 5);
    RELEASE(w, velocity);
}

typedef struct visit {
    rp_device *device;
    rp_tensor *shared;
    rp_tensor *temporary;
    rp_tensor *queued;
} visit;

static void *use_for_the_last_time(void *context) {
    const visit *v = context;
    CHECK_FAILS(try_reading(v->temporary), RP_INVALID_ARGUMENT, "temporary of another thread");
    CHECK_FAILS(try_reading(v->queued), RP_INVALID_ARGUMENT, "still queued");
    rp_capture *scope = rp_scope_begin(v->device);
    rp_neg(v->temporary);
    CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, "neg at", "temporary of another thread");

    scope = rp_scope_begin(v->device);
    rp_assign(v->shared, rp_add_scalar(v->shared, 10));
    CHECK_OK(rp_scope_end(scope));
    scope = rp_scope_begin(v->device);
    rp_tensor *result = rp_keep(rp_neg(v->shared));
    RELEASE(v->shared);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(result, -11, -12);
    RELEASE(result);
    return NULL;
}

DEVICE_TEST(stream_values, another_thread_neither_frees_nor_changes_what_is_queued) {
    visit v = {device, VECTOR(device, 1, 2), NULL, NULL};
    rp_capture *scope = rp_scope_begin(device);
    v.temporary = rp_square(v.shared);
    v.queued = rp_keep(v.temporary);
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, use_for_the_last_time, &v), 0);
    pthread_join(thread, NULL);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(v.queued, 1, 4);
    RELEASE(v.queued);
}
