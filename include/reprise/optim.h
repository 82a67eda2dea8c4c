/* Optimizers, as in torch.optim. Each records one step: it updates `parameters`, which are state.
 *
 * What an optimizer remembers is state that starts at zero and is named after its parameter:
 * "w.momentum_buffer", "w.exp_avg" and "w.exp_avg_sq", in f32 for an f16 or bf16 parameter. For
 * groups of parameters with different options, call it once for each.
 *
 * In a stream the parameters are tensors on the device, and what is remembered lives as long as
 * they do. There, a call's step count goes with its first parameter.
 *
 * `learning_rate` is a float of one element, usually from rp_capture_scalar. Each optimizer
 * returns it, or a failed tensor; the result may be ignored. */
#ifndef REPRISE_OPTIM_H
#define REPRISE_OPTIM_H

#include "reprise/capture.h"

/* `size` is sizeof(rp_sgd_options), so that later releases can append fields. */
typedef struct rp_sgd_options {
    size_t size;
    double momentum;
    double weight_decay;
    bool nesterov;
} rp_sgd_options;

/* Every field counts as it stands, so start from the defaults:
 *     rp_adam_options options = RP_ADAMW_DEFAULTS;
 *     options.beta2 = 0.95; */
typedef struct rp_adam_options {
    size_t size;
    double beta1;
    double beta2;
    double epsilon;
    double weight_decay;
    const char *step_name; /* the i64 state that counts steps; calls that name one share it */
} rp_adam_options;

/* clang-format off */
#define RP_SGD_DEFAULTS {sizeof(rp_sgd_options), 0, 0, false}
#define RP_ADAM_DEFAULTS {sizeof(rp_adam_options), 0.9, 0.999, 1e-8, 0, "adam.step"}
#define RP_ADAMW_DEFAULTS {sizeof(rp_adam_options), 0.9, 0.999, 1e-8, 0.01, "adam.step"}
/* clang-format on */

/* One step down the gradient of `loss`. `options` is NULL for the defaults. */
RP_API rp_tensor *rp_sgd(rp_tensor *loss, rp_tensor *const *parameters, size_t count,
                         rp_tensor *learning_rate, const rp_sgd_options *options);
RP_API rp_tensor *rp_adam(rp_tensor *loss, rp_tensor *const *parameters, size_t count,
                          rp_tensor *learning_rate, const rp_adam_options *options);
RP_API rp_tensor *rp_adamw(rp_tensor *loss, rp_tensor *const *parameters, size_t count,
                           rp_tensor *learning_rate, const rp_adam_options *options);

/* The same with a given gradient for each parameter, as from rp_grads. */
RP_API rp_tensor *rp_sgd_apply(rp_tensor *const *gradients, rp_tensor *const *parameters,
                               size_t count, rp_tensor *learning_rate,
                               const rp_sgd_options *options);
RP_API rp_tensor *rp_adam_apply(rp_tensor *const *gradients, rp_tensor *const *parameters,
                                size_t count, rp_tensor *learning_rate,
                                const rp_adam_options *options);
RP_API rp_tensor *rp_adamw_apply(rp_tensor *const *gradients, rp_tensor *const *parameters,
                                 size_t count, rp_tensor *learning_rate,
                                 const rp_adam_options *options);

/* For checkpoints of a stream: what an optimizer remembers for a parameter on a device, by a name
 * such as "exp_avg". The caller releases it. If `content` is not NULL, it is written first, and the
 * state need not exist yet. */
RP_API RP_MUST_USE rp_status rp_optimizer_state(rp_tensor *parameter, const char *name,
                                                const rp_array *content, rp_tensor **out_tensor);

/* Replaces the gradients by ones whose joint 2-norm is at most `max_norm`, and returns the norm
 * that they had: f64 if one of them is, else f32. */
RP_API rp_tensor *rp_clip_grad_norm(rp_tensor **gradients, size_t count, double max_norm);

#endif
