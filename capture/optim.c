/* Optimizers. */
#include "reprise/optim.h"

#include "capture/compose.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef enum method {
    SGD,
    ADAM,
    ADAMW,
} method;

/* What every optimizer is given. */
typedef struct step {
    const char *function;
    method method;
    rp_tensor *const *gradients;
    rp_tensor *const *parameters;
    size_t count;
    rp_tensor *learning_rate;
    const void *options;
} step;

/* State that starts at zero and goes with a parameter. */
static rp_tensor *memory_of(rp_tensor *parameter, const char *what) {
    return rp_state_companion(parameter, what, false, rp_wide_dtype(parameter->dtype),
                              parameter->shape);
}

/* Fails unless parameter `index` can take a step; else gives its gradient, widened. */
static rp_tensor *checked_gradient(const step *call, size_t index) {
    rp_tensor *parameter = call->parameters[index];
    RP_RETURN_FAILED(rp_check_floats(call->function, &parameter, 1));
    const char *name = rp_state_name(parameter);
    if (!name) {
        return rp_mistake(rp_capture_of(parameter), call->function,
                          "parameter %zu, %s, is not state", index, RP_TYPE_OF(parameter));
    }
    if (rp_state_latest(parameter) != parameter) {
        return rp_mistake(rp_capture_of(parameter), call->function,
                          "state \"%s\" has an update already", name);
    }
    rp_tensor *gradient = call->gradients[index];
    rp_dtype wide = rp_wide_dtype(parameter->dtype);
    rp_dtype dtype = gradient->dtype == wide ? wide : parameter->dtype;
    char role[96];
    if (gradient->dtype == dtype && rp_shapes_match(&gradient->shape, &parameter->shape)) {
        return rp_widen(gradient);
    }
    if (parameter->device) {
        snprintf(role, sizeof role, "the gradient of parameter %zu", index);
    } else {
        snprintf(role, sizeof role, "the gradient of \"%.64s\"", name);
    }
    return rp_widen(rp_conform(call->function, gradient, role, dtype, parameter->shape));
}

static rp_tensor *with_decay(rp_tensor *gradient, rp_tensor *weights, double weight_decay) {
    return weight_decay == 0 ? gradient : rp_add(gradient, rp_times(weights, weight_decay));
}

/* `factor` has one element, and any float dtype. */
static rp_tensor *scaled(rp_tensor *x, rp_tensor *factor) {
    return rp_mul(x, rp_cast(factor, x->dtype));
}

static rp_tensor *sgd(const step *call, rp_tensor *rate) {
    rp_sgd_options options = RP_SGD_DEFAULTS;
    RP_CHECK(options, rp_capture_of(rate), call->options, &options, sizeof options);
    RP_EXPECT(rp_capture_of(rate), options.momentum >= 0 && options.weight_decay >= 0,
              "the momentum is %g and the weight decay %g; both must be at least 0",
              options.momentum, options.weight_decay);
    RP_EXPECT(rp_capture_of(rate), !options.nesterov || options.momentum > 0,
              "Nesterov's method needs a momentum");
    for (size_t i = 0; i < call->count; i++) {
        rp_tensor *parameter = call->parameters[i];
        rp_tensor *direction = checked_gradient(call, i);
        RP_OPERANDS(direction);
        rp_tensor *weights = rp_widen(parameter);
        direction = with_decay(direction, weights, options.weight_decay);
        if (options.momentum > 0) {
            rp_tensor *buffer = memory_of(parameter, "momentum_buffer");
            rp_tensor *velocity = rp_add(rp_times(buffer, options.momentum), direction);
            rp_state_replace(buffer, velocity);
            direction = options.nesterov ? rp_add(direction, rp_times(velocity, options.momentum))
                                         : velocity;
        }
        weights = rp_sub(weights, scaled(direction, rate));
        rp_state_replace(parameter, rp_cast(weights, parameter->dtype));
    }
    return NULL;
}

/* The number of this step, from 1. In a capture it goes up once, however many calls share the
 * state. */
static rp_tensor *count_step(const step *call, const char *name) {
    rp_tensor *owner = call->count > 0 ? call->parameters[0] : call->learning_rate;
    if (owner->device && !(call->count > 0 && rp_state_name(owner))) {
        return rp_ones(rp_capture_of(owner), RP_I64, RP_SHAPE());
    }
    rp_tensor *count = rp_state_companion(owner, name, true, RP_I64, RP_SHAPE());
    rp_tensor *before = rp_conform(call->function, count, "the step count", RP_I64, RP_SHAPE());
    rp_tensor *latest = rp_state_latest(count);
    return latest != count ? latest : rp_state_replace(count, rp_plus(before, 1));
}

/* With c = 1 - beta^t, Adam's step is rate / c1 * m / (sqrt(v / c2) + epsilon). Multiplied through
 * by sqrt(c2), it leaves one square root and one division for each element. All are f64. */
typedef struct adam_factors {
    rp_tensor *rate;    /* rate sqrt(c2) / c1 */
    rp_tensor *epsilon; /* epsilon sqrt(c2) */
    rp_tensor *shrink;  /* AdamW's 1 - rate weight_decay, or NULL */
} adam_factors;

static adam_factors factors_of(const step *call, const rp_adam_options *options, rp_tensor *rate) {
    rp_tensor *time = rp_cast(count_step(call, options->step_name), RP_F64);
    rp_tensor *first = rp_one_minus(rp_pow(rp_literal_like(time, options->beta1), time));
    rp_tensor *second = rp_one_minus(rp_pow(rp_literal_like(time, options->beta2), time));
    second = rp_sqrt(second);
    rate = rp_cast(rate, RP_F64);
    adam_factors factors = {.rate = rp_div(rp_mul(rate, second), first)};
    factors.epsilon = rp_times(second, options->epsilon);
    if (call->method == ADAMW && options->weight_decay != 0) {
        factors.shrink = rp_one_minus(rp_times(rate, options->weight_decay));
    }
    return factors;
}

static rp_tensor *moving_average(rp_tensor *state, rp_tensor *sample, double beta) {
    rp_tensor *kept = rp_times(state, beta);
    return rp_state_replace(state, rp_add(kept, rp_times(sample, 1 - beta)));
}

static rp_tensor *check_adam_options(const step *call, const rp_adam_options *options) {
    rp_capture *capture = rp_capture_of(call->learning_rate);
    if (!(options->beta1 >= 0 && options->beta1 < 1 && options->beta2 >= 0 && options->beta2 < 1)) {
        return rp_mistake(capture, call->function,
                          "the betas are %g and %g, and must lie in [0, 1)", options->beta1,
                          options->beta2);
    }
    if (!(options->epsilon > 0 && options->weight_decay >= 0 && options->step_name)) {
        return rp_mistake(capture, call->function,
                          "epsilon must be above 0, the weight decay at least 0 and step_name set; "
                          "start from RP_ADAM_DEFAULTS or RP_ADAMW_DEFAULTS");
    }
    return NULL;
}

static rp_tensor *adam(const step *call, rp_tensor *rate) {
    rp_adam_options options = call->method == ADAMW ? (rp_adam_options)RP_ADAMW_DEFAULTS
                                                    : (rp_adam_options)RP_ADAM_DEFAULTS;
    RP_CHECK(options, rp_capture_of(rate), call->options, &options, sizeof options);
    RP_RETURN_FAILED(check_adam_options(call, &options));
    adam_factors factors = factors_of(call, &options, rate);
    for (size_t i = 0; i < call->count; i++) {
        rp_tensor *parameter = call->parameters[i];
        rp_tensor *gradient = checked_gradient(call, i);
        RP_OPERANDS(gradient);
        rp_tensor *weights = rp_widen(parameter);
        gradient = with_decay(gradient, weights, call->method == ADAM ? options.weight_decay : 0);
        rp_tensor *first = moving_average(memory_of(parameter, "exp_avg"), gradient, options.beta1);
        rp_tensor *second = memory_of(parameter, "exp_avg_sq");
        rp_tensor *root = rp_sqrt(moving_average(second, rp_square(gradient), options.beta2));
        rp_tensor *direction = rp_div(first, rp_add(root, rp_cast(factors.epsilon, root->dtype)));
        weights = factors.shrink ? scaled(weights, factors.shrink) : weights;
        weights = rp_sub(weights, scaled(direction, factors.rate));
        rp_state_replace(parameter, rp_cast(weights, parameter->dtype));
    }
    return NULL;
}

static rp_tensor *apply(step call) {
    rp_tensor *rate = call.learning_rate;
    RP_RETURN_FAILED(rp_check_list(call.function, rate, call.parameters, call.count));
    RP_RETURN_FAILED(rp_check_list(call.function, rate, call.gradients, call.count));
    if (!rp_dtype_is_float(rate->dtype) || rp_numel(rate) != 1) {
        return rp_mistake(rp_capture_of(rate), call.function,
                          "the learning rate must be a float of one element, not %s",
                          RP_TYPE_OF(rate));
    }
    rate = rp_reshape(rate, RP_SHAPE());
    RP_RETURN_FAILED(call.method == SGD ? sgd(&call, rate) : adam(&call, rate));
    RP_OPERANDS(call.learning_rate);
    return call.learning_rate;
}

static rp_tensor *minimize(rp_tensor *loss, step call) {
    RP_RETURN_FAILED(rp_check_list(call.function, loss, call.parameters, call.count));
    RP_RETURN_FAILED(rp_check_list(call.function, loss, &call.learning_rate, 1));
    rp_tensor **gradients = calloc(call.count + 1, sizeof(rp_tensor *));
    if (!gradients) {
        return rp_capture_fail(rp_capture_of(loss), call.function, rp_out_of_memory());
    }
    rp_grads(loss, call.parameters, call.count, gradients);
    call.gradients = gradients;
    rp_tensor *result = apply(call);
    free(gradients);
    return result;
}

#define OPTIMIZER(name, method, options_type)                                                      \
    rp_tensor *rp_##name(rp_tensor *loss, rp_tensor *const *parameters, size_t count,              \
                         rp_tensor *learning_rate, const options_type *options) {                  \
        return minimize(                                                                           \
            loss, (step){__func__, method, NULL, parameters, count, learning_rate, options});      \
    }                                                                                              \
    rp_tensor *rp_##name##_apply(rp_tensor *const *gradients, rp_tensor *const *parameters,        \
                                 size_t count, rp_tensor *learning_rate,                           \
                                 const options_type *options) {                                    \
        return apply(                                                                              \
            (step){__func__, method, gradients, parameters, count, learning_rate, options});       \
    }

OPTIMIZER(sgd, SGD, rp_sgd_options)
OPTIMIZER(adam, ADAM, rp_adam_options)
OPTIMIZER(adamw, ADAMW, rp_adam_options)

rp_tensor *rp_clip_grad_norm(rp_tensor **gradients, size_t count, double max_norm) {
    RP_CHECK(floats, gradients, count);
    rp_capture *capture = rp_capture_of(gradients[0]);
    RP_EXPECT(capture, max_norm >= 0, "max_norm is %g, and must be at least 0", max_norm);
    rp_dtype dtype = RP_F32;
    for (size_t i = 0; i < count; i++) {
        dtype = gradients[i]->dtype == RP_F64 ? RP_F64 : dtype;
    }
    rp_tensor *squares = NULL;
    for (size_t i = 0; i < count; i++) {
        rp_tensor *sum = rp_sum(rp_square(rp_widen(gradients[i])), RP_ALL_AXES, false);
        squares = squares ? rp_add(squares, rp_cast(sum, dtype)) : rp_cast(sum, dtype);
    }
    rp_tensor *norm = rp_sqrt(squares);
    rp_tensor *limit = rp_constant_like(norm, max_norm);
    rp_tensor *factor = rp_clamp_scalar(rp_div(limit, rp_plus(norm, 1e-6)), -INFINITY, 1);
    for (size_t i = 0; i < count; i++) {
        gradients[i] = rp_cast(scaled(rp_widen(gradients[i]), factor), gradients[i]->dtype);
    }
    return norm;
}
