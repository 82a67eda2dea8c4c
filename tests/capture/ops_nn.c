/* Activations, norms, attention and losses. */
#include "tests/capture/op_case.h"

TestSuite(nn_ops, .timeout = 300);

OP_CASE(nn_ops, relu, rp_relu(a), F32(RP_SHAPE(3), 0, 0.375, 2.25),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(nn_ops, gelu, rp_gelu(a), F32(RP_SHAPE(3), -0.132062, 0.242314, 2.2225),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(nn_ops, gelu_tanh, rp_gelu_tanh(a), F32(RP_SHAPE(3), -0.132286, 0.242308, 2.2228),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(nn_ops, silu, rp_silu(a), F32(RP_SHAPE(3), -0.278375, 0.22225, 2.03546),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(nn_ops, leaky_relu, rp_leaky_relu(a, 0.1), F32(RP_SHAPE(3), -0.125, 0.375, 2.25),
        {F32(RP_SHAPE(N(3)), -1.25, 0.375, 2.25)});
OP_CASE(nn_ops, relu_is_flat_at_zero, slope(rp_relu(a), a), F32(RP_SHAPE(3), 0, 0, 1),
        {F32(RP_SHAPE(N(3)), -1, 0, 1)}, .rough = true);
OP_CASE(nn_ops, softmax, rp_softmax(a, -1),
        F32(RP_SHAPE(2, 3), 0.0700396, 0.222585, 0.707375, 0.0700396, 0.222585, 0.707375),
        {VARIED(2, N(3))});
OP_CASE(nn_ops, softmax_of_columns, rp_softmax(a, 0),
        F32(RP_SHAPE(2, 3), 0.422505, 0.422505, 0.422505, 0.577495, 0.577495, 0.577495),
        {VARIED(2, N(3))});
OP_CASE(nn_ops, softmax_of_nothing, rp_softmax(a, 1), F32(RP_SHAPE(2, 0), 0), {VARIED(N(2), 0)},
        .rough = true);
OP_CASE(nn_ops, log_softmax, rp_log_softmax(a, 1),
        F32(RP_SHAPE(2, 3), -2.65869, -1.50244, -0.346194, -2.65869, -1.50244, -0.346194),
        {VARIED(2, N(3))});
OP_CASE(nn_ops, log_softmax_of_large_numbers, rp_log_softmax(a, 0),
        F32(RP_SHAPE(3), 0, -1000, -INFINITY), {F32(RP_SHAPE(N(3)), 1000, 0, -INFINITY)},
        .rough = true);

OP_CASE(nn_ops, layer_norm, rp_layer_norm(a, b, c, 1e-5),
        F32(RP_SHAPE(2, 3), 0.621161, 0.265625, 2.7423, 0.621161, 0.265625, 2.7423),
        {VARIED(2, N(3)), VARIED(N(3)), VARIED(N(3))});
OP_CASE(nn_ops, layer_norm_of_two_axes, rp_layer_norm(a, b, NULL, 0.1),
        F32(RP_SHAPE(2, 2, 2), 1.22866, -0.0173522, 1.55206, 0.614268, 0.246501, -0.0998484,
            -1.37791, -0.184095),
        {VARIED(N(2), 2, 2), VARIED(2, 2)});
OP_CASE(nn_ops, layer_norm_alone, rp_layer_norm(a, NULL, NULL, 1e-5),
        F32(RP_SHAPE(2, 3), -1.22474, 0, 1.22474, -1.22474, 0, 1.22474), {VARIED(N(2), 3)});
OP_CASE(nn_ops, rms_norm, rp_rms_norm(a, b, 1e-5),
        F32(RP_SHAPE(2, 3), 1.88385, 0.0318736, 0.765675, 1.6438, 0.00899092, 1.18757),
        {VARIED(2, N(3)), VARIED(N(3))});
OP_CASE(nn_ops, group_norm, rp_group_norm(a, 2, b, c, 1e-5),
        F32(RP_SHAPE(1, 4, 2), 0.412388, -1.18138, 0.146351, 0.320832, 1.1865, 2.92828, 0.709962,
            -0.779389),
        {VARIED(1, N(4), 2), VARIED(N(4)), VARIED(N(4))});
OP_CASE(nn_ops, batch_norm_in_training, rp_batch_norm(a, NULL, NULL, b, c, true, 0.1, 1e-5),
        F32(RP_SHAPE(2, 2, 2), 0.842795, -0.684265, 0.164969, 0.355843, -1.09698, -2.62404,
            0.326019, 0.21567),
        {VARIED(N(2), 2, 2), VARIED(2), VARIED(2)});
OP_CASE(nn_ops, batch_norm_in_evaluation, rp_batch_norm(a, b, c, d, NULL, false, 0.1, 1e-5),
        F32(RP_SHAPE(2, 2, 2), 0.265853, -0.62838, 0.3501, -0.511684, -0.870064, -1.7643, -0.377031,
            0.121188),
        {VARIED(N(2), 2, 2), VARIED(2), F32(RP_SHAPE(2), 0.5, 2), VARIED(2)});

OP_CASE(nn_ops, attention, rp_attention(a, b, c, NULL, false),
        F32(RP_SHAPE(2, 2, 2), 0.171776, -0.219526, 0.253447, -0.225005, -0.00145957, -0.0148446,
            -0.18301, 0.207952),
        {VARIED(2, 2, 3), VARIED(2, N(3), 3), VARIED(2, N(3), 2)}, .first_order = true);
OP_CASE(nn_ops, causal_attention, rp_attention(a, b, c, NULL, true),
        F32(RP_SHAPE(3, 2), -0.890625, 0.265625, 1.13534, -0.473578, 0.311745, -0.917571),
        {VARIED(N(3), 2), VARIED(N(3), 2), VARIED(N(3), 2)}, .first_order = true);
OP_CASE(nn_ops, attention_with_a_bias, rp_attention_scaled(a, b, c, d, false, 0.25),
        F32(RP_SHAPE(2, 2, 1), -0.087132, 0.168596, 0.151944, 0.0129267),
        {VARIED(2, N(2), 2), VARIED(1, 3, 2), VARIED(3, 1), VARIED(N(2), 3)}, .first_order = true);
OP_CASE(nn_ops, attention_with_a_mask, rp_attention(a, b, c, d, false),
        F32(RP_SHAPE(2, 2), -0.727094, 0.0777388, 0, 0),
        {VARIED(N(2), 2), VARIED(3, 2), VARIED(3, 2),
         OF(RP_BOOL, RP_SHAPE(N(2), 3), 1, 0, 1, 0, 0, 0)},
        .first_order = true);
OP_CASE(nn_ops, attention_over_a_varying_width, rp_attention(a, b, c, NULL, false),
        F32(RP_SHAPE(2, 2), -0.685359, 0.190731, 1.13534, -0.473578),
        {VARIED(2, N(2)), VARIED(2, N(2)), VARIED(2, 2)}, .first_order = true);

OP_CASE(nn_ops, cross_entropy, rp_cross_entropy(a, b), F32(RP_SHAPE(), 2.23662),
        {VARIED(N(3), 4), I64(RP_SHAPE(N(3)), 3, 0, 1)});
OP_CASE(nn_ops, cross_entropy_ignores_a_label, rp_cross_entropy(a, b), F32(RP_SHAPE(), 2.46114),
        {VARIED(3, N(4)), I64(RP_SHAPE(3), 3, -100, 1)});
OP_CASE(nn_ops, cross_entropy_of_one_row, rp_cross_entropy(a, b), F32(RP_SHAPE(), 0.346194),
        {VARIED(N(3)), OF(RP_U8, RP_SHAPE(), 2)});
OP_CASE(nn_ops, cross_entropy_of_each_pixel, rp_cross_entropy_with(a, b, 1, 0, RP_LOSS_EACH),
        F32(RP_SHAPE(2, 2), 2.73718, 0, 1.26843, 2.16688),
        {VARIED(N(2), 3, 2), I64(RP_SHAPE(N(2), 2), 0, 1, 2, 2)});
OP_CASE(nn_ops, cross_entropy_smoothed, rp_cross_entropy_with(a, b, -1, 0.2, RP_LOSS_SUM),
        F32(RP_SHAPE(), 4.6801), {VARIED(N(3), 4), I64(RP_SHAPE(N(3)), 3, -1, 1)});
OP_CASE(nn_ops, cross_entropy_of_only_ignored_labels_is_flat, slope(rp_cross_entropy(a, b), a),
        F32(RP_SHAPE(1, 2), 0, 0), {VARIED(N(1), 2), I64(RP_SHAPE(N(1)), -100)}, .rough = true);
OP_CASE(nn_ops, cross_entropy_with_masked_classes, slope(rp_cross_entropy(a, b), a),
        F32(RP_SHAPE(1, 3), 0, -1, 1),
        {F32(RP_SHAPE(N(1), 3), -INFINITY, 0, 1000), I64(RP_SHAPE(N(1)), 1)}, .rough = true);
OP_CASE(nn_ops, mse_loss, rp_mse_loss(a, b), F32(RP_SHAPE(), 0.118164),
        {VARIED(2, N(3)), VARIED(2, N(3))});
OP_CASE(nn_ops, binary_cross_entropy, rp_binary_cross_entropy(a, b, RP_LOSS_MEAN),
        F32(RP_SHAPE(), 0.741547),
        {F32(RP_SHAPE(N(3)), 0.25, 0.5, 0.875), F32(RP_SHAPE(N(3)), 0.125, 0.75, 0.5)});
OP_CASE(nn_ops, binary_cross_entropy_stays_finite, rp_binary_cross_entropy(a, b, RP_LOSS_EACH),
        F32(RP_SHAPE(4), 0, 100, 100, 0),
        {F32(RP_SHAPE(N(4)), 0, 0, 1, 1), F32(RP_SHAPE(N(4)), 0, 1, 0, 1)}, .rough = true);
OP_CASE(nn_ops, binary_cross_entropy_has_a_finite_slope,
        slope(rp_binary_cross_entropy(a, b, RP_LOSS_SUM), a), F32(RP_SHAPE(4), 0, -1e+12, 1e+12, 0),
        {F32(RP_SHAPE(N(4)), 0, 0, 1, 1), F32(RP_SHAPE(N(4)), 0, 1, 0, 1)}, .rough = true);
OP_CASE(nn_ops, binary_cross_entropy_with_logits,
        rp_binary_cross_entropy_with_logits(a, b, RP_LOSS_EACH),
        F32(RP_SHAPE(3), 25, 0.693147, 0.951413),
        {F32(RP_SHAPE(N(3)), -200, 0, 1.5), F32(RP_SHAPE(N(3)), 0.125, 0.75, 0.5)});
