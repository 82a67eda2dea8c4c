/* Mistakes in a stream, and failures in its data. */
#include "tests/capture/stream_support.h"

#include <stdio.h>

TestSuite(stream_failures, .timeout = 300);

static rp_tensor *fifteen_ops(rp_device *device, rp_tensor *x, bool cuts) {
    for (int i = 0; i < 15; i++) {
        x = rp_add_scalar(x, 1);
        CHECK_OK(cuts ? rp_device_flush(device) : RP_OK);
    }
    return x;
}

static void check_bad_index(rp_device *device, bool cuts) {
    rp_tensor *x = VECTOR(device, 1, 2, 3);
    rp_tensor *at = TENSOR(device, RP_I64, RP_SHAPE(2), 0, 7);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *before = fifteen_ops(device, x, cuts);
    char place[64];
    snprintf(place, sizeof place, "gather at stream_failures.c:%d", __LINE__ + 1);
    rp_tensor *picked = rp_gather(before, 0, at);
    rp_tensor *spoiled = rp_keep(fifteen_ops(device, picked, cuts));
    rp_tensor *independent = rp_keep(rp_neg(before));
    CHECK_OK(rp_scope_end(scope));

    CHECK_HOLDS(independent, -16, -17, -18);
    CHECK_FAILS(try_reading(spoiled), RP_OUT_OF_RANGE, place, "index 7");
    CHECK_OK(rp_device_sync(device));

    scope = rp_scope_begin(device);
    rp_tensor *heir = rp_keep(rp_neg(spoiled));
    rp_tensor *bystander = rp_keep(rp_neg(x));
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(bystander, -1, -2, -3);
    CHECK_FAILS(try_reading(heir), RP_OUT_OF_RANGE, place, "skipped");

    write_vector(spoiled, NUMBERS(4, 5));
    RELEASE(COMPUTE(device, rp_assign(heir, rp_neg(spoiled))));
    CHECK_HOLDS(heir, -4, -5);
    RELEASE(x, at, spoiled, independent, heir, bystander);
}

DEVICE_TEST(stream_failures, a_bad_index_among_30_ops_is_one_error_that_a_write_heals) {
    check_bad_index(device, false);
}

DEVICE_TEST(stream_failures, a_bad_index_among_30_graphs_is_one_error_that_a_write_heals) {
    check_bad_index(device, true);
}

DEVICE_TEST(stream_failures, equal_ops_from_another_line_name_that_line) {
    rp_tensor *x = VECTOR(device, 1, 2);
    rp_tensor *at = TENSOR(device, RP_I64, RP_SHAPE(1), 2);
    for (int line = 1; line <= 2; line++) {
        rp_tensor *picked =
            COMPUTE(device, rp_located((rp_gather)(x, 0, at), "gather", "loop.c", line));
        CHECK_FAILS(try_reading(picked), RP_OUT_OF_RANGE, line == 1 ? "loop.c:1" : "loop.c:2");
        RELEASE(picked);
    }
    RELEASE(x, at);
}

DEVICE_TEST(stream_failures, a_bad_label_costs_a_step_and_not_the_model) {
    rp_tensor *w = TENSOR(device, RP_F32, RP_SHAPE(1, 2), 0);
    for (int label = 2; label > 0; label--) {
        rp_tensor *labels = TENSOR(device, RP_I64, RP_SHAPE(1), label);
        rp_capture *scope = rp_scope_begin(device);
        rp_sgd(rp_cross_entropy(w, labels), &w, 1, rp_constant(scope, RP_F32, 1), NULL);
        CHECK_OK(rp_scope_end(scope));
        RELEASE(labels);
    }
    CHECK_HOLDS(w, -0.5, 0.5);
    CHECK_FAILS(rp_device_sync(device), RP_OUT_OF_RANGE, "cross_entropy at", "index 2");
    RELEASE(w);
}

DEVICE_TEST(stream_failures, an_assigned_value_stays_right_when_its_assignment_is_held_back) {
    rp_tensor *w = TENSOR(device, RP_I32, RP_SHAPE(2), 1, 0);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *quotient = rp_trunc_divide(w, w);
    rp_tensor *value = rp_assign(w, rp_add_scalar(w, 5));
    CHECK_FAILS(try_reading(quotient), RP_DIVISION_BY_ZERO, "trunc_divide at");
    CHECK_HOLDS(value, 6, 5);
    CHECK_HOLDS(rp_neg(w), -1, 0);
    CHECK_OK(rp_scope_end(scope));
    RELEASE(w);
}

DEVICE_TEST(stream_failures, a_result_that_took_over_failed_memory_is_failed) {
    rp_tensor *x = TENSOR(device, RP_I32, RP_SHAPE(2), 1, 0);
    rp_tensor *failed = COMPUTE(device, rp_floor_divide(x, x));
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *sum = rp_keep(rp_add(x, failed));
    RELEASE(x, failed);
    CHECK_OK(rp_scope_end(scope));
    CHECK_FAILS(try_reading(sum), RP_DIVISION_BY_ZERO, "floor_divide at");
    RELEASE(sum);
}

DEVICE_TEST(stream_failures, results_that_take_over_memory_fail_one_by_one) {
    rp_tensor *x = TENSOR(device, RP_I32, RP_SHAPE(2), 1, 0);
    rp_tensor *y = TENSOR(device, RP_I32, RP_SHAPE(2), 2, 3);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *quotient = rp_keep(rp_trunc_divide(x, x));
    rp_tensor *negated = rp_keep(rp_neg(y));
    RELEASE(x, y);
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(negated, -2, -3);
    CHECK_FAILS(try_reading(quotient), RP_DIVISION_BY_ZERO, "trunc_divide at");
    RELEASE(quotient, negated);
}

DEVICE_TEST(stream_failures, a_mistake_fails_its_scope_and_changes_nothing) {
    rp_tensor *w = VECTOR(device, 1, 2);
    rp_tensor *longer = VECTOR(device, 1, 2, 3);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *earlier = rp_keep(rp_assign(w, rp_neg(w)));
    rp_tensor *wrong = rp_add(w, longer);
    rp_tensor *later = rp_keep(rp_exp(wrong));
    CHECK_FAILS(try_reading(wrong), RP_INVALID_ARGUMENT, "add at", "f32[2] with f32[3]");
    CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, "add at", "f32[2] with f32[3]");
    CHECK_HOLDS(w, 1, 2);
    CHECK_FAILS(try_reading(earlier), RP_INVALID_ARGUMENT, "add at");
    CHECK_FAILS(try_reading(later), RP_INVALID_ARGUMENT, "add at");

    scope = rp_scope_begin(device);
    rp_neg(earlier);
    CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, "neg at", "add at");
    write_vector(earlier, NUMBERS(5));
    CHECK_COMPUTES(device, rp_neg(earlier), -5);
    RELEASE(w, longer, earlier, later);
}

#define CHECK_MISTAKE(device, statements, ...)                                                     \
    do {                                                                                           \
        rp_capture *scope = rp_scope_begin(device);                                                \
        statements;                                                                                \
        CHECK_FAILS(rp_scope_end(scope), RP_INVALID_ARGUMENT, __VA_ARGS__);                        \
    } while (0)

DEVICE_TEST(stream_failures, each_misuse_is_named) {
    rp_tensor *x = VECTOR(device, 1, 2);
    CHECK_FAILS(try_reading(rp_keep(rp_neg(x))), RP_INVALID_ARGUMENT, "neg at", "needs a scope");
    CHECK_FAILS(rp_scope_end(rp_scope_begin(NULL)), RP_INVALID_ARGUMENT, "device is NULL");
    CHECK_MISTAKE(device, rp_assign(rp_neg(x), x), "must be a tensor on a device");
    CHECK_MISTAKE(device, rp_assign(x, total(x)), "cannot assign f32[] to f32[2]");
    CHECK_MISTAKE(device, rp_capture_dim(scope, "n"), "a scope declares nothing");
    CHECK_MISTAKE(device, rp_capture_output(scope, "y", x), "a scope declares nothing");
    CHECK_MISTAKE(device, rp_add(x, NULL), "NULL");

    rp_capture *outer = rp_scope_begin(device);
    rp_capture *inner = rp_scope_begin(device);
    rp_graph *graph = NULL;
    CHECK_FAILS(rp_scope_end(outer), RP_INVALID_ARGUMENT, "still open");
    CHECK_FAILS(rp_capture_end(inner, &graph), RP_INVALID_ARGUMENT, "rp_scope_end");
    CHECK_FAILS(rp_tensor_write(rp_neg(x), &(rp_array){0}), RP_INVALID_ARGUMENT, "temporary");
    CHECK_OK(rp_scope_end(inner));
    CHECK_OK(rp_scope_end(outer));
    CHECK_FAILS(rp_scope_end(outer), RP_INVALID_ARGUMENT, "no open scope");
    RELEASE(x);
}

Test(stream_failures, tensors_of_two_devices_do_not_mix) {
    rp_device *devices[2];
    CHECK_OK(rp_device_open("cpu", NULL, &devices[0]));
    CHECK_OK(rp_device_open("reference", NULL, &devices[1]));
    rp_tensor *x = VECTOR(devices[0], 1);
    rp_tensor *y = VECTOR(devices[1], 1);
    CHECK_MISTAKE(devices[0], rp_add(x, y), "another device");
    CHECK_MISTAKE(devices[0], rp_add(y, x), "another device");
    RELEASE(x, y);
    rp_device_release(devices[0]);
    rp_device_release(devices[1]);
}

DEVICE_TEST(stream_failures, a_gradient_that_cannot_be_had_is_an_error_and_not_zero) {
    rp_tensor *w = VECTOR(device, 1, 2);
    CHECK_MISTAKE(device, rp_tensor *loss = total(w); rp_assign(w, rp_neg(w));
                  rp_grad(loss, w), "has been changed since");

    rp_capture *outer = rp_scope_begin(device);
    rp_tensor *hidden = rp_square(w);
    CHECK_MISTAKE(device, rp_grad(total(hidden), w), "no gradient crosses scopes");
    CHECK_COMPUTES(device, rp_grad(total(rp_mul(rp_detach(hidden), w)), w), 1, 4);
    rp_tensor *kept = COMPUTE(device, rp_square(w));
    rp_grad(total(kept), w);
    CHECK_FAILS(rp_scope_end(outer), RP_INVALID_ARGUMENT, "no gradient crosses scopes");

    /* What an earlier step kept is a leaf. */
    CHECK_COMPUTES(device, rp_grad(total(rp_mul(kept, w)), w), 1, 4);
    RELEASE(w, kept);
}
