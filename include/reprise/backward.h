/* Hand-written gradients: how to give a function one, and those of the functions in nn.h. */
#ifndef REPRISE_BACKWARD_H
#define REPRISE_BACKWARD_H

#include "reprise/ops.h"

/* The arguments of rp_custom_gradient, and the gradient that has reached its result. */
typedef struct rp_backward {
    rp_tensor *gradient;
    rp_tensor *result;
    rp_tensor *const *inputs;
    size_t count;
    const void *saved;
} rp_backward;

/* Records the gradient of each input, of that input's dtype and shape. One left NULL is zero. */
typedef void (*rp_backward_function)(const rp_backward *call, rp_tensor **out_gradients);

/* Has the value of `result`, but its gradient flows to `inputs` alone, through `function`, which
 * rp_grad calls at most once for each loss. `saved` is copied, and may hold tensors. If `function`
 * is NULL, asking for a gradient through the result is an error. */
RP_API rp_tensor *rp_custom_gradient(rp_tensor *result, rp_tensor *const *inputs, size_t count,
                                     rp_backward_function function, const void *saved,
                                     size_t saved_size);

/* Fills `out_gradients` with the gradient of each of `xs`, given that of `result`, which has the
 * dtype and shape of `result`. Returns `result`. */
RP_API rp_tensor *rp_backpropagate(rp_tensor *result, rp_tensor *gradient, rp_tensor *const *xs,
                                   size_t count, rp_tensor **out_gradients);

/* Each takes the gradient of a function's output and gives that of its input `x`. They compute in
 * the dtype that they are given, and have gradients themselves. */
RP_API rp_tensor *rp_relu_backward(rp_tensor *gradient, rp_tensor *output);
RP_API rp_tensor *rp_gelu_backward(rp_tensor *gradient, rp_tensor *x);
RP_API rp_tensor *rp_gelu_tanh_backward(rp_tensor *gradient, rp_tensor *x);
RP_API rp_tensor *rp_silu_backward(rp_tensor *gradient, rp_tensor *x);
RP_API rp_tensor *rp_softmax_backward(rp_tensor *gradient, rp_tensor *output, int axis);
RP_API rp_tensor *rp_log_softmax_backward(rp_tensor *gradient, rp_tensor *output, int axis);

/* For a norm over `axes` without its weight and bias. `scale` is the reciprocal square root that it
 * multiplied by. Group and batch norm are layer norms over other axes. */
RP_API rp_tensor *rp_layer_norm_backward(rp_tensor *gradient, rp_tensor *output, rp_tensor *scale,
                                         rp_axes axes);
RP_API rp_tensor *rp_rms_norm_backward(rp_tensor *gradient, rp_tensor *output, rp_tensor *scale,
                                       rp_axes axes);

/* For one loss per label, none ignored: `gradient` has the shape of `labels`. */
RP_API rp_tensor *rp_cross_entropy_backward(rp_tensor *gradient, rp_tensor *logits,
                                            rp_tensor *labels);
/* For one loss per target. */
RP_API rp_tensor *rp_binary_cross_entropy_backward(rp_tensor *gradient, rp_tensor *probabilities,
                                                   rp_tensor *targets);
RP_API rp_tensor *rp_binary_cross_entropy_with_logits_backward(rp_tensor *gradient,
                                                               rp_tensor *logits,
                                                               rp_tensor *targets);

/* For a maximum over windows whose elements lie along axes of their own. `window` has the extents
 * of those axes and 1 elsewhere; on them `gradient` and `winners` have the extent 1. `winners` is
 * what rp_argmax gives, in any integer dtype. */
RP_API rp_tensor *rp_max_pool_backward(rp_tensor *gradient, rp_tensor *winners, rp_shape window);

#endif
