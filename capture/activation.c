/* Activations and softmax, with their gradients. */
#include "capture/compose.h"

#include <math.h>

/* A gradient that is computed from the gradient of the output and one tensor. */
typedef struct unary_backward {
    rp_tensor *(*from_input)(rp_tensor *gradient, rp_tensor *x);
    rp_tensor *(*from_output)(rp_tensor *gradient, rp_tensor *output);
    rp_tensor *(*along_axis)(rp_tensor *gradient, rp_tensor *output, int axis);
    int64_t axis;
} unary_backward;

static void unary_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    const unary_backward *backward = call->saved;
    if (backward->from_input) {
        out_gradients[0] = backward->from_input(call->gradient, call->inputs[0]);
    } else if (backward->from_output) {
        out_gradients[0] = backward->from_output(call->gradient, call->result);
    } else {
        out_gradients[0] = backward->along_axis(call->gradient, call->result, (int)backward->axis);
    }
}

static rp_tensor *with_gradient(rp_tensor *output, rp_tensor *x, unary_backward backward) {
    return rp_pure_gradient(output, &x, 1, unary_gradient, &backward, sizeof backward);
}

rp_tensor *rp_relu(rp_tensor *x) {
    RP_OPERANDS(x);
    rp_tensor *y = rp_maximum(x, rp_literal_like(x, 0));
    return with_gradient(y, x, (unary_backward){.from_output = rp_relu_backward});
}

/* From the output, which the next layer keeps anyway, so that `x` need not be stored. */
rp_tensor *rp_relu_backward(rp_tensor *gradient, rp_tensor *output) {
    RP_FLOATS(gradient, output);
    return rp_zero_where(rp_le(output, rp_literal_like(output, 0)), gradient);
}

rp_tensor *rp_leaky_relu(rp_tensor *x, double negative_slope) {
    RP_FLOATS(x);
    rp_tensor *positive = rp_gt(x, rp_literal_like(x, 0));
    return rp_where(positive, x, rp_cast(rp_times(rp_widen(x), negative_slope), x->dtype));
}

static rp_tensor *normal_distribution(rp_tensor *x) {
    return rp_times(rp_plus(rp_erf(rp_times(x, M_SQRT1_2)), 1), 0.5);
}

/* tanh-GELU is x (1 + tanh u) / 2, which is x sigmoid(2u) with 2u = LINEAR x + CUBIC x^3. */
#define GELU_LINEAR (M_SQRT2 * M_2_SQRTPI)
#define GELU_CUBIC (GELU_LINEAR * 0.044715)

static rp_tensor *gelu_tanh_gate(rp_tensor *x) {
    return rp_sigmoid(rp_mul(x, rp_plus(rp_times(rp_square(x), GELU_CUBIC), GELU_LINEAR)));
}

/* x gate(x) */
static rp_tensor *gated(rp_tensor *x, rp_tensor *(*gate)(rp_tensor *),
                        rp_tensor *(*backward)(rp_tensor *, rp_tensor *)) {
    rp_tensor *wide = rp_widen(x);
    rp_tensor *y = rp_mul(wide, gate(wide));
    return rp_cast(with_gradient(y, wide, (unary_backward){.from_input = backward}), x->dtype);
}

rp_tensor *rp_gelu(rp_tensor *x) {
    RP_FLOATS(x);
    return gated(x, normal_distribution, rp_gelu_backward);
}

rp_tensor *rp_gelu_backward(rp_tensor *gradient, rp_tensor *x) {
    RP_FLOATS(gradient, x);
    rp_tensor *density = rp_times(rp_exp(rp_times(rp_square(x), -0.5)), M_2_SQRTPI * M_SQRT1_2 / 2);
    rp_tensor *distribution = normal_distribution(x);
    return rp_mul(gradient, rp_add(distribution, rp_mul(x, density)));
}

rp_tensor *rp_gelu_tanh(rp_tensor *x) {
    RP_FLOATS(x);
    return gated(x, gelu_tanh_gate, rp_gelu_tanh_backward);
}

/* For x sigmoid(v), given the gate sigmoid(v) and the product x dv/dx. */
static rp_tensor *sigmoid_gated_backward(rp_tensor *gradient, rp_tensor *gate, rp_tensor *x_slope) {
    return rp_mul(gradient, rp_mul(gate, rp_plus(rp_mul(x_slope, rp_one_minus(gate)), 1)));
}

rp_tensor *rp_gelu_tanh_backward(rp_tensor *gradient, rp_tensor *x) {
    RP_FLOATS(gradient, x);
    rp_tensor *gate = gelu_tanh_gate(x);
    rp_tensor *slope = rp_plus(rp_times(rp_square(x), 3 * GELU_CUBIC), GELU_LINEAR);
    return sigmoid_gated_backward(gradient, gate, rp_mul(x, slope));
}

rp_tensor *rp_silu(rp_tensor *x) {
    RP_FLOATS(x);
    return gated(x, rp_sigmoid, rp_silu_backward);
}

rp_tensor *rp_silu_backward(rp_tensor *gradient, rp_tensor *x) {
    RP_FLOATS(gradient, x);
    return sigmoid_gated_backward(gradient, rp_sigmoid(x), x);
}

rp_exponentials rp_exponentials_of(rp_tensor *x, int axis) {
    rp_exponentials steps;
    steps.maximum = rp_detach(rp_reduce_kept(x, RP_OP_MAX, 1U << axis));
    steps.shifted = rp_sub(x, steps.maximum);
    steps.values = rp_exp(steps.shifted);
    steps.sum = rp_reduce_kept(steps.values, RP_OP_ADD, 1U << axis);
    return steps;
}

rp_tensor *rp_softmax(rp_tensor *x, int axis) {
    RP_FLOATS(x);
    RP_CHECK(axis, x, &axis);
    if (x->shape.extents[axis] == 0) {
        return rp_present(x);
    }
    rp_tensor *wide = rp_widen(x);
    rp_exponentials steps = rp_exponentials_of(wide, axis);
    rp_tensor *y = rp_mul(steps.values, rp_reciprocal(steps.sum));
    unary_backward backward = {.along_axis = rp_softmax_backward, .axis = axis};
    return rp_cast(with_gradient(y, wide, backward), x->dtype);
}

rp_tensor *rp_softmax_backward(rp_tensor *gradient, rp_tensor *output, int axis) {
    RP_FLOATS(gradient, output);
    rp_tensor *expected = rp_sum(rp_mul(gradient, output), RP_AXES(axis), true);
    return rp_mul(output, rp_sub(gradient, expected));
}

rp_tensor *rp_log_softmax(rp_tensor *x, int axis) {
    RP_FLOATS(x);
    RP_CHECK(axis, x, &axis);
    if (x->shape.extents[axis] == 0) {
        return rp_present(x);
    }
    rp_tensor *wide = rp_widen(x);
    rp_exponentials steps = rp_exponentials_of(wide, axis);
    rp_tensor *y = rp_sub(steps.shifted, rp_log(steps.sum));
    unary_backward backward = {.along_axis = rp_log_softmax_backward, .axis = axis};
    return rp_cast(with_gradient(y, wide, backward), x->dtype);
}

rp_tensor *rp_log_softmax_backward(rp_tensor *gradient, rp_tensor *output, int axis) {
    RP_FLOATS(gradient, output);
    rp_tensor *total = rp_sum(gradient, RP_AXES(axis), true);
    return rp_sub(gradient, rp_mul(rp_exp(output), total));
}
