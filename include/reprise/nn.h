/* Layers and losses, as in torch.nn.functional. All take floats; f16 and bf16 are computed in f32
 * and rounded once. A `bias`, and the `weight` of a norm, may be NULL. */
#ifndef REPRISE_NN_H
#define REPRISE_NN_H

#include "reprise/ops.h"

RP_API rp_tensor *rp_relu(rp_tensor *x);
RP_API rp_tensor *rp_leaky_relu(rp_tensor *x, double negative_slope);
/* The exact GELU, and its approximation by tanh. */
RP_API rp_tensor *rp_gelu(rp_tensor *x);
RP_API rp_tensor *rp_gelu_tanh(rp_tensor *x);
RP_API rp_tensor *rp_silu(rp_tensor *x);
RP_API rp_tensor *rp_softmax(rp_tensor *x, int axis);
RP_API rp_tensor *rp_log_softmax(rp_tensor *x, int axis);

/* x [.., in] times the transpose of weight [out, in], plus bias [out]. */
RP_API rp_tensor *rp_linear(rp_tensor *x, rp_tensor *weight, rp_tensor *bias);

/* The weights, biases and statistics of norms may be f32 where `x` is f16 or bf16. */
/* Over as many last axes as `weight`, or else `bias`, has; with neither, over the last. */
RP_API rp_tensor *rp_layer_norm(rp_tensor *x, rp_tensor *weight, rp_tensor *bias, double epsilon);
RP_API rp_tensor *rp_rms_norm(rp_tensor *x, rp_tensor *weight, double epsilon);
/* In these two, x is [batch, channels, ..] and the other tensors are [channels]. */
RP_API rp_tensor *rp_group_norm(rp_tensor *x, int64_t groups, rp_tensor *weight, rp_tensor *bias,
                                double epsilon);
/* In `training` it uses the statistics of the batch and updates the running ones, which are then
 * state, or both NULL. Otherwise it uses the running ones. */
RP_API rp_tensor *rp_batch_norm(rp_tensor *x, rp_tensor *running_mean, rp_tensor *running_var,
                                rp_tensor *weight, rp_tensor *bias, bool training, double momentum,
                                double epsilon);

/* softmax(q k^T / sqrt(d) + mask) v, for q [.., m, d], k [.., n, d] and v [.., n, e]. `mask` is
 * NULL, or broadcasts to [.., m, n]: a float to add, or a bool that is true where to attend. With
 * `causal`, row i attends to columns 0 to i. A row that attends to nothing gives zeros. */
RP_API rp_tensor *rp_attention(rp_tensor *q, rp_tensor *k, rp_tensor *v, rp_tensor *mask,
                               bool causal);
/* With `scale` in place of 1 / sqrt(d). */
RP_API rp_tensor *rp_attention_scaled(rp_tensor *q, rp_tensor *k, rp_tensor *v, rp_tensor *mask,
                                      bool causal, double scale);

/* Arrays have an entry for each spatial axis. A field or entry left zero takes its default. `size`
 * is sizeof(rp_conv_options), so that later releases can append fields. */
typedef struct rp_conv_options {
    size_t size;
    int64_t stride[3];         /* 1 */
    int64_t padding[3];        /* zeros on both sides */
    int64_t dilation[3];       /* 1 */
    int64_t groups;            /* 1 */
    int64_t output_padding[3]; /* rp_conv_transpose only: added to the far side of its result */
} rp_conv_options;

/* x [batch, channels, space..] and weight [filters, channels / groups, window..], with 1 to 3
 * spatial axes. `options` may be NULL. */
RP_API rp_tensor *rp_conv(rp_tensor *x, rp_tensor *weight, rp_tensor *bias,
                          const rp_conv_options *options);
/* The usual case: two spatial axes, both with this stride and padding. */
RP_API rp_tensor *rp_conv2d(rp_tensor *x, rp_tensor *weight, rp_tensor *bias, int64_t stride,
                            int64_t padding);
/* weight is [channels, filters / groups, window..]. */
RP_API rp_tensor *rp_conv_transpose(rp_tensor *x, rp_tensor *weight, rp_tensor *bias,
                                    const rp_conv_options *options);

/* Filled in like rp_conv_options. */
typedef struct rp_pool_options {
    size_t size;
    int64_t stride[3];    /* the window */
    int64_t padding[3];   /* on both sides; at most half the window */
    int64_t dilation[3];  /* 1 */
    bool ceil_mode;       /* keep a last window that sticks out */
    bool exclude_padding; /* an average does not count the padding */
} rp_pool_options;

/* Over the last 1 to 3 axes, as many as `window` has: rp_max_pool(x, RP_SHAPE(2, 2), NULL). */
RP_API rp_tensor *rp_max_pool(rp_tensor *x, rp_shape window, const rp_pool_options *options);
RP_API rp_tensor *rp_avg_pool(rp_tensor *x, rp_shape window, const rp_pool_options *options);

/* These four bring the last 1 to 3 axes to the extents in `size`. */
RP_API rp_tensor *rp_adaptive_max_pool(rp_tensor *x, rp_shape size);
RP_API rp_tensor *rp_adaptive_avg_pool(rp_tensor *x, rp_shape size);
/* Any dtype. */
RP_API rp_tensor *rp_resize_nearest(rp_tensor *x, rp_shape size);
/* Linear, bilinear or trilinear. */
RP_API rp_tensor *rp_resize_linear(rp_tensor *x, rp_shape size, bool align_corners);

typedef enum rp_loss_reduction {
    RP_LOSS_MEAN = 0,
    RP_LOSS_SUM = 1,
    RP_LOSS_EACH = 2, /* one loss for each target */
} rp_loss_reduction;

/* The label that rp_cross_entropy leaves out. */
#define RP_IGNORED_LABEL (-100)

/* The mean loss of logits [batch, classes, ..] for integer labels [batch, ..], or of [classes] for
 * one label. A label that is neither a class nor ignored fails the replay. */
RP_API rp_tensor *rp_cross_entropy(rp_tensor *logits, rp_tensor *labels);
RP_API rp_tensor *rp_cross_entropy_with(rp_tensor *logits, rp_tensor *labels, int64_t ignored_label,
                                        double label_smoothing, rp_loss_reduction reduction);

/* In these three the shapes are equal: a target does not broadcast. */
/* The mean of the squared differences. */
RP_API rp_tensor *rp_mse_loss(rp_tensor *predictions, rp_tensor *targets);
RP_API rp_tensor *rp_binary_cross_entropy(rp_tensor *probabilities, rp_tensor *targets,
                                          rp_loss_reduction reduction);
RP_API rp_tensor *rp_binary_cross_entropy_with_logits(rp_tensor *logits, rp_tensor *targets,
                                                      rp_loss_reduction reduction);

#endif
