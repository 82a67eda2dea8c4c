/* What a user reads after a mistake in a capture. */
#include "tests/capture/steps.h"

#include <stdio.h>
#include <string.h>

TestSuite(mistakes, .timeout = 300);

static rp_capture *capture;
static rp_dim batch;
static rp_tensor *x, *w, *labels, *image, *one;

static void declare(void) {
    capture = rp_capture_begin();
    batch = rp_capture_dim(capture, "batch");
    x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(batch, 512));
    w = rp_capture_state(capture, "w", RP_F32, RP_SHAPE(256, 10));
    labels = rp_capture_input(capture, "labels", RP_I64, RP_SHAPE(batch));
    image = rp_capture_input(capture, "image", RP_F32, RP_SHAPE(1, 2, 4, 4));
    one = rp_capture_scalar(capture, "one", RP_F32);
}

static rp_status outcome(void) {
    rp_graph *graph = NULL;
    rp_status status = rp_capture_end(capture, &graph);
    rp_graph_release(graph);
    return status;
}

#define MISTAKE(name, statement, ...)                                                              \
    Test(mistakes, name) {                                                                         \
        declare();                                                                                 \
        statement;                                                                                 \
        CHECK_FAILS(outcome(), RP_INVALID_ARGUMENT, __VA_ARGS__);                                  \
    }                                                                                              \
    _Static_assert(1, "")

Test(mistakes, the_first_is_reported_with_its_place_and_scope) {
    declare();
    rp_capture_enter(capture, "block2");
    rp_capture_enter(capture, "up");
    const int line = __LINE__ + 1;
    rp_tensor *y = rp_relu(rp_matmul(rp_tanh(x), w));
    rp_capture_leave(capture);
    cr_assert_eq(rp_tensor_dtype(y), 0);
    rp_capture_output(capture, "y", rp_add(y, labels));
    char expected[128];
    snprintf(expected, sizeof expected,
             "matmul at mistakes.c:%d (block2/up): cannot multiply f32[batch, 512] by "
             "f32[256, 10]: 512 is not 256",
             line);
    rp_status status = outcome();
    cr_assert_str_eq(rp_status_message(status), expected);
    rp_status_free(status);
}

MISTAKE(without_a_location, (rp_add)(x, w),
        "add: cannot broadcast f32[batch, 512] with f32[256, 10]");
MISTAKE(mixed_dtypes, rp_mul(labels, one), "mul at mistakes.c", "i64[batch] with f32[]", "rp_cast");
MISTAKE(floats_only, rp_softmax(labels, 0), "softmax at", "needs floats, not i64[batch]");
MISTAKE(true_division_of_integers, rp_div(labels, labels), "div at", "not defined for i64");
MISTAKE(a_fraction_for_integers, rp_mul_scalar(labels, 0.5), "i64 cannot hold 0.5");
MISTAKE(a_number_beyond_the_dtype, rp_constant(capture, RP_I64, 0x1p63), "i64 cannot hold");
MISTAKE(an_unknown_dtype, rp_zeros(capture, 99, RP_SHAPE()), "99 is not a dtype");
MISTAKE(no_such_axis, rp_sum(x, RP_AXES(-3), false), "sum at", "f32[batch, 512] has no axis -3");
MISTAKE(an_axis_twice, rp_mean(x, RP_AXES(1, -1), false),
        "axis 1 of f32[batch, 512] is listed twice");
MISTAKE(too_many_axes, rp_reshape(one, RP_SHAPE(1, 1, 1, 1, 1, 1, 1, 1, 1)), "9 axes");
MISTAKE(a_reshape_that_loses_elements, rp_reshape(w, RP_SHAPE(7, -1)),
        "f32[256, 10] into f32[7, -1]");
MISTAKE(two_open_extents, rp_reshape(w, RP_SHAPE(-1, -1)), "only one extent may be -1");
MISTAKE(a_slice_beyond_its_axis, rp_narrow(w, 1, 8, 3), "narrow at", "11 is more than 10");
MISTAKE(uneven_chunks, rp_chunk(w, 1, 3, (rp_tensor *[3]){0}), "the 3 parts cover 9 of axis 1");
MISTAKE(parts_that_differ, rp_concat((rp_tensor *[]){x, w}, 2, 0), "(part 1) along axis 0");
MISTAKE(an_empty_max, rp_amax(rp_narrow(w, 0, 0, 0), RP_AXES(0), false), "an empty axis");
MISTAKE(float_labels, rp_cross_entropy(x, rp_cast(labels, RP_F32)),
        "must be i64[batch], not f32[batch]");
MISTAKE(a_target_that_would_broadcast, rp_mse_loss(rp_narrow(x, 1, 0, 1), rp_select(x, 1, 0)),
        "the targets must be f32[batch, 1], not f32[batch]");
MISTAKE(a_norm_weight_of_the_wrong_width, rp_layer_norm(x, rp_select(w, 0, 0), NULL, 1e-5),
        "the weight must be f32[512], not f32[10]");
MISTAKE(a_window_that_does_not_fit, rp_max_pool(image, RP_SHAPE(5, 2), NULL), "a window of 5");
MISTAKE(options_without_their_size, rp_conv(image, image, NULL, &(rp_conv_options){.groups = 1}),
        "a `size` of 0");
MISTAKE(a_stride_for_a_missing_axis,
        rp_avg_pool(x, RP_SHAPE(2), &(rp_pool_options){sizeof(rp_pool_options), .stride = {2, 2}}),
        "stride[1] is set");
MISTAKE(statistics_that_are_not_state,
        rp_batch_norm(x, rp_select(x, 0, 0), rp_select(x, 0, 0), NULL, NULL, true, 0.1, 1e-5),
        "must be state");
MISTAKE(a_probability_above_one, rp_dropout(x, 1.5), "the probability is 1.5");
MISTAKE(a_range_beyond_the_dtype, rp_randint(capture, RP_U8, RP_SHAPE(), 0, 257), "[0, 257)");

MISTAKE(adding_to_a_dim, rp_reshape(x, RP_SHAPE(batch + 1, 512)), "reshape at", "rp_dim_add");
MISTAKE(doubling_a_dim, rp_reshape(x, RP_SHAPE(2 * batch, 256)), "reshape at", "rp_dim_add");
MISTAKE(halving_a_dim, rp_narrow(x, 0, 0, batch / 2), "narrow at", "rp_dim_add");
MISTAKE(dividing_a_dim_by_zero, rp_zeros(capture, RP_F32, RP_SHAPE(rp_dim_div(capture, batch, 0))),
        "dim_div, in or before zeros at mistakes.c", "divided by zero");
MISTAKE(the_size_of_no_axis, rp_size(x, 2), "size: f32[batch, 512] has no axis 2");
MISTAKE(a_shape_from_a_range,
        rp_zeros(capture, RP_F32, RP_SHAPE(rp_capture_range(capture, "at", 1).start)),
        "cannot depend on the start of a range");

MISTAKE(a_name_twice, rp_capture_scalar(capture, "batch", RP_F32), "\"batch\" is taken");
MISTAKE(no_name, rp_capture_output(capture, NULL, x), "capture_output: the name is NULL");
MISTAKE(an_update_of_an_input, rp_capture_update(capture, x, x), "f32[batch, 512] is not state");
MISTAKE(an_update_of_the_wrong_shape, rp_capture_update(capture, w, one), "\"w\"", "f32[256, 10]");
MISTAKE(two_updates, (rp_capture_update(capture, w, w), rp_capture_update(capture, w, w)),
        "has an update already");
MISTAKE(an_initial_value_beyond_the_dtype,
        rp_capture_state_filled(capture, "count", RP_U8, RP_SHAPE(), -1), "u8 cannot hold -1");
MISTAKE(leaving_no_scope, rp_capture_leave(capture), "no scope is open");

MISTAKE(a_loss_of_many_elements, rp_grad(x, w), "grad at", "one element, not f32[batch, 512]");
MISTAKE(the_gradient_of_integers, rp_grad(one, labels), "only floats have gradients");
MISTAKE(a_parameter_that_is_not_state, rp_sgd(total(x), &x, 1, one, NULL), "sgd at",
        "parameter 0, f32[batch, 512], is not state");
MISTAKE(a_parameter_twice, rp_sgd(total(w), (rp_tensor *[]){w, w}, 2, one, NULL),
        "\"w\" has an update already");
MISTAKE(a_gradient_of_the_wrong_shape, rp_adam_apply(&one, &w, 1, one, NULL),
        "the gradient of \"w\" must be f32[256, 10], not f32[]");
MISTAKE(adam_options_from_zeros,
        rp_adam(total(w), &w, 1, one, &(rp_adam_options){sizeof(rp_adam_options), .beta1 = 0.5}),
        "RP_ADAM_DEFAULTS");

MISTAKE(a_null_operand, rp_add(NULL, x), "add at mistakes.c", "a tensor is NULL");
MISTAKE(only_null_operands, rp_capture_output(capture, "y", rp_exp(rp_relu(NULL))),
        "relu at mistakes.c", "a tensor is NULL");
MISTAKE(a_null_capture, rp_add(x, rp_ones(NULL, RP_F32, RP_SHAPE())), "ones at mistakes.c",
        "the capture is NULL");
MISTAKE(a_null_learning_rate, rp_adam(total(w), &w, 1, NULL, NULL), "adam at", "a tensor is NULL");

Test(mistakes, nothing_of_another_capture_is_taken_for_ones_own) {
    declare();
    rp_capture *other = capture;
    rp_dim other_batch = batch;
    rp_tensor *other_x = x;
    declare();
    rp_add(x, other_x);
    CHECK_FAILS(outcome(), RP_INVALID_ARGUMENT, "add at", "another capture");
    declare();
    rp_reshape(x, RP_SHAPE(other_batch, 512));
    CHECK_FAILS(outcome(), RP_INVALID_ARGUMENT, "reshape at", "nor a dim of this capture");
    capture = other;
    CHECK_OK(outcome());
}

Test(mistakes, a_device_tensor_is_no_operand) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_tensor *stored = TENSOR(device, RP_F32, RP_SHAPE(), 1);
    declare();
    rp_mul(stored, x);
    CHECK_FAILS(outcome(), RP_INVALID_ARGUMENT, "mul at", "on a device");
    declare();
    rp_mul(rp_exp(stored), x);
    CHECK_FAILS(outcome(), RP_INVALID_ARGUMENT, "exp at", "on a device");
    rp_tensor_release(stored);
    rp_device_release(device);
}

Test(mistakes, ending_needs_a_capture_and_a_place_for_the_graph) {
    rp_graph *graph = NULL;
    CHECK_FAILS(rp_capture_end(NULL, &graph), RP_INVALID_ARGUMENT, "capture is NULL");
    CHECK_FAILS(rp_capture_end(rp_capture_begin(), NULL), RP_INVALID_ARGUMENT, "out_graph is NULL");
}
