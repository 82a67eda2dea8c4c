/* Layer, RMS, group and batch norm. */
#include "capture/compose.h"

typedef struct normalized {
    rp_tensor *output;
    rp_tensor *mean; /* NULL if the input was not centred */
    rp_tensor *variance;
    rp_tensor *scale;
    uint64_t mask;
} normalized;

rp_tensor *rp_rms_norm_backward(rp_tensor *gradient, rp_tensor *output, rp_tensor *scale,
                                rp_axes axes) {
    RP_FLOATS(gradient, output, scale);
    rp_tensor *aligned = rp_mean(rp_mul(gradient, output), axes, true);
    return rp_mul(rp_sub(gradient, rp_mul(output, aligned)), scale);
}

rp_tensor *rp_layer_norm_backward(rp_tensor *gradient, rp_tensor *output, rp_tensor *scale,
                                  rp_axes axes) {
    RP_FLOATS(gradient, output, scale);
    rp_tensor *mean = rp_mean(gradient, axes, true);
    rp_tensor *aligned = rp_mean(rp_mul(gradient, output), axes, true);
    rp_tensor *centred = rp_sub(gradient, mean);
    return rp_mul(rp_sub(centred, rp_mul(output, aligned)), scale);
}

static void norm_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    const normalized *norm = call->saved;
    out_gradients[0] = (norm->mean ? rp_layer_norm_backward : rp_rms_norm_backward)(
        call->gradient, call->result, norm->scale, rp_axes_in((unsigned)norm->mask));
}

static normalized normalize(rp_tensor *x, unsigned mask, bool centre, double epsilon) {
    normalized norm = {.mask = mask, .mean = centre ? rp_mean_kept(x, mask) : NULL};
    rp_tensor *centred = centre ? rp_sub(x, norm.mean) : x;
    norm.variance = rp_mean_kept(rp_square(centred), mask);
    norm.scale = rp_rsqrt(rp_plus(norm.variance, epsilon));
    norm.output =
        rp_pure_gradient(rp_mul(centred, norm.scale), &x, 1, norm_gradient, &norm, sizeof norm);
    return norm;
}

/* The axes of the input that a norm's weight, bias and statistics run along. */
typedef struct features {
    const char *function;
    rp_tensor *x;
    int first;
    int end;
} features;

/* Checks a tensor with an element for each feature, and readies it to meet the widened input. */
static rp_tensor *per_feature(features of, rp_tensor *values, const char *role) {
    rp_shape shape = rp_shape_part(of.x->shape, of.first, of.end);
    rp_dtype wide = rp_wide_dtype(of.x->dtype);
    values =
        rp_conform(of.function, values, role, values->dtype == wide ? wide : of.x->dtype, shape);
    for (int axis = of.end; axis < of.x->shape.rank; axis++) {
        shape.extents[shape.rank++] = 1;
    }
    return rp_reshape(rp_widen(values), shape);
}

static rp_tensor *affine(features of, rp_tensor *y, rp_tensor *weight, rp_tensor *bias) {
    if (weight) {
        y = rp_mul(y, per_feature(of, weight, "the weight"));
    }
    if (bias) {
        y = rp_add(y, per_feature(of, bias, "the bias"));
    }
    return rp_cast(y, of.x->dtype);
}

static rp_tensor *over_last_axes(const char *function, rp_tensor *x, rp_tensor *weight,
                                 rp_tensor *bias, bool centre, double epsilon) {
    RP_RETURN_FAILED(
        rp_check_floats(function, RP_TENSORS(x, weight ? weight : x, bias ? bias : x)));
    int count = weight ? weight->shape.rank : bias ? bias->shape.rank : 1;
    if (count < 1 || count > x->shape.rank) {
        return rp_mistake(rp_capture_of(x), function, "cannot normalize the last %d axes of %s",
                          count, RP_TYPE_OF(x));
    }
    features of = {function, x, x->shape.rank - count, x->shape.rank};
    normalized norm = normalize(rp_widen(x), rp_axes_between(of.first, of.end), centre, epsilon);
    return affine(of, norm.output, weight, bias);
}

rp_tensor *rp_layer_norm(rp_tensor *x, rp_tensor *weight, rp_tensor *bias, double epsilon) {
    return over_last_axes(__func__, x, weight, bias, true, epsilon);
}

rp_tensor *rp_rms_norm(rp_tensor *x, rp_tensor *weight, double epsilon) {
    return over_last_axes(__func__, x, weight, NULL, false, epsilon);
}

rp_tensor *rp_group_norm(rp_tensor *x, int64_t groups, rp_tensor *weight, rp_tensor *bias,
                         double epsilon) {
    RP_FLOATS(x, weight ? weight : x, bias ? bias : x);
    rp_capture *capture = rp_capture_of(x);
    RP_EXPECT(capture, x->shape.rank >= 2, "%s has no channel axis", RP_TYPE_OF(x));
    rp_dim channels = x->shape.extents[1];
    RP_EXPECT(capture, groups > 0 && (!rp_dim_is_number(channels) || channels % groups == 0),
              "cannot split the channels of %s into %lld groups", RP_TYPE_OF(x), (long long)groups);
    rp_shape split = RP_SHAPE(groups, rp_dim_exact_div(capture, channels, groups));
    rp_tensor *grouped = rp_reshape(rp_widen(x), rp_shape_splice(x->shape, 1, 1, split));
    normalized norm = normalize(grouped, rp_axes_between(2, x->shape.rank + 1), true, epsilon);
    return affine((features){__func__, x, 1, 2}, rp_reshape(norm.output, x->shape), weight, bias);
}

/* A layer that is applied twice in one capture moves its statistics twice. */
static void move_statistic(features of, rp_tensor *state, rp_tensor *observed, double momentum) {
    rp_tensor *old = per_feature(of, rp_state_latest(state), "a running statistic");
    rp_tensor *kept = rp_times(old, 1 - momentum);
    rp_tensor *moved = rp_reshape(rp_add(kept, rp_times(observed, momentum)), state->shape);
    rp_state_replace(state, rp_detach(rp_cast(moved, state->dtype)));
}

static void track(features of, const normalized *norm, rp_tensor *running_mean,
                  rp_tensor *running_var, double momentum) {
    rp_capture *capture = rp_capture_of(of.x);
    rp_dim count = rp_shape_count(capture, of.x->shape, norm->mask);
    /* One value has no unbiased variance. Taking a slice of two makes that an error at replay too,
     * where the statistics would otherwise turn into NaN for good. */
    rp_tensor *one = rp_fixed_select(rp_arange(capture, norm->variance->dtype, 0, count, 1), 0, 1);
    rp_tensor *values = rp_dim_value(capture, norm->variance->dtype, count);
    rp_tensor *unbiased = rp_mul(norm->variance, rp_div(values, rp_sub(values, one)));
    move_statistic(of, running_mean, norm->mean, momentum);
    move_statistic(of, running_var, unbiased, momentum);
}

rp_tensor *rp_batch_norm(rp_tensor *x, rp_tensor *running_mean, rp_tensor *running_var,
                         rp_tensor *weight, rp_tensor *bias, bool training, double momentum,
                         double epsilon) {
    bool tracked = running_mean || running_var || !training;
    RP_FLOATS(x, tracked ? running_mean : x, tracked ? running_var : x, weight ? weight : x,
              bias ? bias : x);
    RP_EXPECT(rp_capture_of(x), x->shape.rank >= 2, "%s has no channel axis", RP_TYPE_OF(x));
    features of = {__func__, x, 1, 2};
    if (!training) {
        rp_tensor *centred = rp_widen(x);
        centred = rp_sub(centred, per_feature(of, running_mean, "the running mean"));
        rp_tensor *variance = per_feature(of, running_var, "the running variance");
        return affine(of, rp_mul(centred, rp_rsqrt(rp_plus(variance, epsilon))), weight, bias);
    }
    unsigned mask = rp_axes_between(0, x->shape.rank) & ~(1U << 1);
    rp_dim count = rp_shape_count(rp_capture_of(x), x->shape, mask);
    RP_EXPECT(rp_capture_of(x), count != 0 && count != 1,
              "training needs two values in each channel, and the input is %s", RP_TYPE_OF(x));
    normalized norm = normalize(rp_widen(x), mask, true, epsilon);
    if (running_mean && running_var) {
        RP_EXPECT(rp_capture_of(x), rp_state_name(running_mean) && rp_state_name(running_var),
                  "in training, the running statistics must be state");
        track(of, &norm, running_mean, running_var, momentum);
    }
    return affine(of, norm.output, weight, bias);
}
