/* A backward pass that starts from a given gradient. */
#include "capture/compose.h"

static void hand_on(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = *(rp_tensor *const *)call->saved;
}

/* The loss is a stand-in, whose hand-written gradient is the one that was given. */
static rp_tensor *loss_for(rp_tensor *result, rp_tensor *gradient) {
    static const char function[] = "rp_backpropagate";
    RP_RETURN_FAILED(rp_check_floats(function, RP_TENSORS(result, gradient)));
    gradient = rp_conform(function, gradient, "the gradient", result->dtype, result->shape);
    gradient = rp_present(gradient);
    return rp_custom_gradient(rp_literal_like(result, 0), &result, 1, hand_on, &gradient,
                              sizeof(rp_tensor *));
}

rp_tensor *rp_backpropagate(rp_tensor *result, rp_tensor *gradient, rp_tensor *const *xs,
                            size_t count, rp_tensor **out_gradients) {
    rp_tensor *loss = rp_grads(loss_for(result, gradient), xs, count, out_gradients);
    return loss->dtype ? rp_present(result) : loss;
}
