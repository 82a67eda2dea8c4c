/* Attention as two matmuls round a softmax, and its gradient as four more. */
#include "compiler/expand.h"

#include "compiler/attention.h"
#include "compiler/shape.h"

#include <math.h>

static rp_value scaled(rp_rewriter *r, const rp_node *node, rp_value x) {
    double scale = rp_bits_to_double(RP_F64, (uint64_t)node->attributes[0]);
    return RP_APPLY(r, MUL, x, rp_emit_number_like(r, x, scale));
}

static rp_value position(rp_rewriter *r, rp_type shape, int axis) {
    rp_value numbers = rp_emit_op(r, RP_OP_IOTA, NULL, 0, &shape.shape[axis], 1);
    return rp_emit_broadcast(r, rp_emit_reshape(r, numbers, rp_type_collapse(shape, ~(1U << axis))),
                             shape);
}

static rp_value scores(rp_rewriter *r, const rp_node *node) {
    const rp_value *operands = node->operands;
    rp_value s =
        rp_expand_matmul(r, operands[RP_PART_QUERY], rp_emit_transpose(r, operands[RP_PART_KEY]));
    s = scaled(r, node, s);
    uint64_t bias = 0;
    if (!rp_is_uniform_constant(r, operands[RP_PART_BIAS], &bias) || bias != 0) {
        s = RP_APPLY(r, ADD, s, operands[RP_PART_BIAS]);
    }
    if (node->attributes[1]) {
        rp_type type = rp_type_of(r, s);
        rp_value row = position(r, type, type.rank - 2);
        rp_value future = RP_APPLY(r, LESS, row, position(r, type, type.rank - 1));
        s = RP_APPLY(r, WHERE, future, rp_emit_number_like(r, s, -INFINITY), s);
    }
    return s;
}

static rp_value along_rows(rp_rewriter *r, rp_value x, rp_op combiner) {
    return rp_emit_reduce(r, x, combiner, 1U << (rp_type_of(r, x).rank - 1));
}

static rp_value with_rows(rp_rewriter *r, rp_op op, rp_value x, rp_value rows) {
    rp_value repeated = rp_emit_broadcast(r, rows, rp_type_of(r, x));
    return rp_emit_op(r, op, RP_OPERANDS(x, repeated), NULL, 0);
}

/* `otherwise`, but 0 where x is `number`. */
static rp_value zero_at(rp_rewriter *r, rp_value x, double number, rp_value otherwise) {
    rp_value is_number = RP_APPLY(r, EQUAL, x, rp_emit_number_like(r, x, number));
    return RP_APPLY(r, WHERE, is_number, rp_emit_number_like(r, x, 0), otherwise);
}

static rp_value softmax(rp_rewriter *r, rp_value s, rp_value *out_log_sum_exp) {
    rp_value peak = along_rows(r, s, RP_OP_MAX);
    peak = zero_at(r, peak, -INFINITY, peak);
    rp_value powers = RP_APPLY(r, EXP, with_rows(r, RP_OP_SUB, s, peak));
    rp_value total = along_rows(r, powers, RP_OP_ADD);
    rp_value share = RP_APPLY(r, DIV, rp_emit_number_like(r, total, 1), total);
    *out_log_sum_exp = RP_APPLY(r, ADD, peak, RP_APPLY(r, LOG, total));
    return with_rows(r, RP_OP_MUL, powers, zero_at(r, total, 0, share));
}

void rp_expand_attention(rp_rewriter *r, const rp_node *node, rp_value *out_results) {
    rp_value weights = softmax(r, scores(r, node), &out_results[1]);
    out_results[0] = rp_expand_matmul(r, weights, node->operands[RP_PART_VALUE]);
}

void rp_expand_attention_gradient(rp_rewriter *r, const rp_node *node, bool is_own,
                                  rp_value *out_results) {
    const rp_value *operands = node->operands;
    rp_value s = scores(r, node);
    rp_value log_sum = operands[RP_PART_LOG_SUM];
    /* The first form is the forward pass's own value, found again instead of computed again. */
    rp_value weights =
        is_own
            ? softmax(r, s, &log_sum)
            : RP_APPLY(r, EXP, with_rows(r, RP_OP_SUB, s, zero_at(r, log_sum, -INFINITY, log_sum)));
    rp_value dy = operands[RP_PART_OUTPUT_GRADIENT];
    rp_value mean = along_rows(r, RP_APPLY(r, MUL, dy, operands[RP_PART_OUTPUT]), RP_OP_ADD);
    rp_value dweights = rp_expand_matmul(r, dy, rp_emit_transpose(r, operands[RP_PART_VALUE]));
    rp_value ds = RP_APPLY(r, MUL, weights, with_rows(r, RP_OP_SUB, dweights, mean));
    out_results[RP_PART_QUERY] = scaled(r, node, rp_expand_matmul(r, ds, operands[RP_PART_KEY]));
    out_results[RP_PART_KEY] =
        scaled(r, node, rp_expand_matmul(r, rp_emit_transpose(r, ds), operands[RP_PART_QUERY]));
    out_results[RP_PART_VALUE] = rp_expand_matmul(r, rp_emit_transpose(r, weights), dy);
    out_results[RP_PART_BIAS] = ds;
}
