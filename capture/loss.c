/* Losses, with their gradients. */
#include "capture/compose.h"

#include <math.h>

/* `count` is what a mean divides by; NULL for the number of losses. */
static rp_tensor *reduced(const char *function, rp_tensor *losses, rp_loss_reduction reduction,
                          rp_tensor *count) {
    RP_RETURN_FAILED(rp_check_operands(function, &losses, 1));
    switch (reduction) {
    case RP_LOSS_MEAN:
        return count ? rp_div(rp_sum(losses, RP_ALL_AXES, false), count)
                     : rp_mean(losses, RP_ALL_AXES, false);
    case RP_LOSS_SUM:
        return rp_sum(losses, RP_ALL_AXES, false);
    case RP_LOSS_EACH:
        return losses;
    }
    return rp_mistake(rp_capture_of(losses), function, "%d is not an rp_loss_reduction",
                      (int)reduction);
}

static int class_axis(const rp_tensor *logits) {
    return logits->shape.rank > 1 ? 1 : 0;
}

/* The labels as i64, with the shape of the logits less the class axis. */
static rp_tensor *labels_for(const char *function, rp_tensor *logits, rp_tensor *labels) {
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(logits, labels)));
    RP_RETURN_FAILED(rp_check_floats(function, &logits, 1));
    if (logits->shape.rank == 0) {
        return rp_mistake(rp_capture_of(logits), function, "the logits have no axis of classes");
    }
    bool integers = rp_dtype_in(labels->dtype, RP_CLASS_INTEGER);
    rp_shape shape = rp_shape_splice(logits->shape, class_axis(logits), 1, RP_SHAPE());
    labels = rp_conform(function, labels, "the labels", integers ? labels->dtype : RP_I64, shape);
    return rp_cast(labels, RP_I64);
}

/* What the loss and its gradient both start from; the compiler merges the two copies. */
typedef struct classified {
    rp_exponentials steps;
    rp_tensor *labels; /* with a class axis of extent 1 */
    rp_tensor *picked; /* the shifted logit of each label */
} classified;

static classified classify(rp_tensor *logits, rp_tensor *labels) {
    int axis = class_axis(logits);
    classified rows = {.steps = rp_exponentials_of(logits, axis)};
    rows.labels = rp_unsqueeze(labels, axis);
    rows.picked = rp_sub(rp_gather(logits, axis, rows.labels), rows.steps.maximum);
    return rows;
}

/* softmax - (class == label). The element at the label comes from the gathered logit, so that a bad
 * label fails a step that keeps the gradient but not the loss. */
rp_tensor *rp_cross_entropy_backward(rp_tensor *gradient, rp_tensor *logits, rp_tensor *labels) {
    RP_OPERANDS(gradient, logits, labels);
    labels = labels_for(__func__, logits, labels);
    RP_OPERANDS(labels);
    int axis = class_axis(logits);
    classified rows = classify(logits, labels);
    rp_tensor *inverse = rp_reciprocal(rows.steps.sum);
    rp_tensor *softmax = rp_mul(rows.steps.values, inverse);
    rp_tensor *at_label = rp_plus(rp_mul(rp_exp(rows.picked), inverse), -1);
    rp_tensor *classes = rp_positions(rp_capture_of(logits), RP_I64, logits->shape, 1U << axis);
    rp_tensor *errors = rp_where(rp_eq(classes, rows.labels), at_label, softmax);
    gradient = rp_conform(__func__, gradient, "the gradient", logits->dtype, labels->shape);
    return rp_mul(errors, rp_unsqueeze(gradient, axis));
}

static void cross_entropy_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    out_gradients[0] = rp_cross_entropy_backward(call->gradient, call->inputs[0], call->inputs[1]);
}

static rp_tensor *label_losses(rp_tensor *logits, rp_tensor *labels, double smoothing) {
    int axis = class_axis(logits);
    classified rows = classify(logits, labels);
    rp_tensor *losses = rp_drop_axes(rp_sub(rp_log(rows.steps.sum), rows.picked), 1U << axis);
    losses = rp_pure_gradient(losses, RP_TENSORS(logits, labels), cross_entropy_gradient, NULL, 0);
    if (smoothing == 0) {
        return losses;
    }
    rp_tensor *uniform = rp_mean(rp_log_softmax(logits, axis), RP_AXES(axis), false);
    losses = rp_times(losses, 1 - smoothing);
    return rp_sub(losses, rp_times(uniform, smoothing));
}

rp_tensor *rp_cross_entropy_with(rp_tensor *logits, rp_tensor *labels, int64_t ignored_label,
                                 double label_smoothing, rp_loss_reduction reduction) {
    labels = labels_for("cross_entropy", logits, labels);
    RP_OPERANDS(labels);
    rp_capture *capture = rp_capture_of(labels);
    RP_EXPECT(capture, label_smoothing >= 0 && label_smoothing <= 1,
              "the label smoothing is %g, and must lie in [0, 1]", label_smoothing);
    rp_tensor *counts = rp_ne(labels, rp_constant_integer(capture, RP_I64, ignored_label));
    rp_tensor *wide = rp_widen(logits);
    rp_tensor *losses = label_losses(wide, rp_keep_where(counts, labels), label_smoothing);
    rp_tensor *count = rp_cast(rp_sum(counts, RP_ALL_AXES, false), wide->dtype);
    losses = reduced(__func__, rp_keep_where(counts, losses), reduction, count);
    return rp_cast(losses, logits->dtype);
}

rp_tensor *rp_cross_entropy(rp_tensor *logits, rp_tensor *labels) {
    return rp_cross_entropy_with(logits, labels, RP_IGNORED_LABEL, 0, RP_LOSS_MEAN);
}

static rp_tensor *targets_for(const char *function, rp_tensor *predictions, rp_tensor *targets) {
    return rp_widen(
        rp_conform(function, targets, "the targets", predictions->dtype, predictions->shape));
}

rp_tensor *rp_mse_loss(rp_tensor *predictions, rp_tensor *targets) {
    RP_FLOATS(predictions, targets);
    targets = targets_for(__func__, predictions, targets);
    rp_tensor *squares = rp_square(rp_sub(rp_widen(predictions), targets));
    return rp_cast(rp_mean(squares, RP_ALL_AXES, false), predictions->dtype);
}

/* As in PyTorch, these two limits keep the loss and its gradient finite at 0 and 1. */
#define LEAST_LOG (-100)
#define LEAST_VARIANCE 1e-12

static rp_tensor *log_of_yes(rp_tensor *probabilities) {
    return rp_clamp_scalar(rp_log(probabilities), LEAST_LOG, INFINITY);
}

static rp_tensor *log_of_no(rp_tensor *probabilities) {
    return rp_clamp_scalar(rp_log1p(rp_neg(probabilities)), LEAST_LOG, INFINITY);
}

rp_tensor *rp_binary_cross_entropy_backward(rp_tensor *gradient, rp_tensor *probabilities,
                                            rp_tensor *targets) {
    RP_FLOATS(gradient, probabilities, targets);
    rp_tensor *variance = rp_mul(probabilities, rp_one_minus(probabilities));
    variance = rp_clamp_scalar(variance, LEAST_VARIANCE, INFINITY);
    return rp_div(rp_mul(gradient, rp_sub(probabilities, targets)), variance);
}

static void binary_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    rp_tensor *probabilities = call->inputs[0];
    out_gradients[0] =
        rp_binary_cross_entropy_backward(call->gradient, probabilities, call->inputs[1]);
    rp_tensor *no = log_of_no(probabilities);
    out_gradients[1] = rp_mul(call->gradient, rp_sub(no, log_of_yes(probabilities)));
}

rp_tensor *rp_binary_cross_entropy(rp_tensor *probabilities, rp_tensor *targets,
                                   rp_loss_reduction reduction) {
    RP_FLOATS(probabilities, targets);
    targets = targets_for(__func__, probabilities, targets);
    rp_tensor *wide = rp_widen(probabilities);
    rp_tensor *yes = rp_mul(targets, log_of_yes(wide));
    rp_tensor *no = log_of_no(wide);
    rp_tensor *losses = rp_sub(rp_mul(rp_plus(targets, -1), no), yes);
    losses = rp_pure_gradient(losses, RP_TENSORS(wide, targets), binary_gradient, NULL, 0);
    return rp_cast(reduced(__func__, losses, reduction, NULL), probabilities->dtype);
}

rp_tensor *rp_binary_cross_entropy_with_logits_backward(rp_tensor *gradient, rp_tensor *logits,
                                                        rp_tensor *targets) {
    RP_FLOATS(gradient, logits, targets);
    return rp_mul(gradient, rp_sub(rp_sigmoid(logits), targets));
}

static void binary_logits_gradient(const rp_backward *call, rp_tensor **out_gradients) {
    rp_tensor *logits = call->inputs[0];
    out_gradients[0] =
        rp_binary_cross_entropy_with_logits_backward(call->gradient, logits, call->inputs[1]);
    out_gradients[1] = rp_neg(rp_mul(call->gradient, logits));
}

/* max(x, 0) - x t + log(1 + exp(-|x|)), in which nothing overflows. */
rp_tensor *rp_binary_cross_entropy_with_logits(rp_tensor *logits, rp_tensor *targets,
                                               rp_loss_reduction reduction) {
    RP_FLOATS(logits, targets);
    targets = targets_for(__func__, logits, targets);
    rp_tensor *wide = rp_widen(logits);
    rp_tensor *losses = rp_relu(wide);
    losses = rp_sub(losses, rp_mul(wide, targets));
    losses = rp_add(losses, rp_log1p(rp_exp(rp_neg(rp_abs(wide)))));
    losses = rp_pure_gradient(losses, RP_TENSORS(wide, targets), binary_logits_gradient, NULL, 0);
    return rp_cast(reduced(__func__, losses, reduction, NULL), logits->dtype);
}
