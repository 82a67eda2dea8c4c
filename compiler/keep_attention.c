/* Which attentions stay whole, and in which order their results are stored. */
#include "compiler/expand.h"

#include "compiler/attention.h"
#include "compiler/shape.h"

#include <string.h>

enum {
    LEAST_QUERIES = 8, /* fewer leave most lanes idle, and have few scores to store */
    MOST_WIDTH = 1024, /* beyond which a block no longer fits in the caches */
};

static bool is_fit_width(rp_extent width) {
    return rp_extent_is_constant(width) && width > 0 && width <= MOST_WIDTH;
}

static bool has_kernel(const rp_ir *ir, const rp_node *node, const rp_target *target) {
    const rp_type *queries = rp_ir_type(ir, node->operands[RP_PART_QUERY]);
    const rp_type *values = rp_ir_type(ir, node->operands[RP_PART_VALUE]);
    int last = queries->rank - 1;
    return !rp_target_is_gpu(target) && queries->dtype != RP_F64 &&
           !rp_type_is_empty(rp_ir_type(ir, node->operands[RP_PART_BIAS])) &&
           is_fit_width(queries->shape[last]) && is_fit_width(values->shape[last]) &&
           rp_nominal(queries->shape[last - 1]) >= LEAST_QUERIES;
}

/* The attention that gave the gradient's log-sum-exp for the same operands, or RP_NONE. */
static rp_value own_attention(const rp_ir *ir, const rp_node *gradient) {
    const rp_node *result = rp_ir_node(ir, gradient->operands[RP_PART_LOG_SUM]);
    if (result->op != RP_OP_RESULT) {
        return RP_NONE;
    }
    const rp_node *forward = rp_ir_node(ir, result->operands[0]);
    bool is_own = forward->op == RP_OP_ATTENTION &&
                  memcmp(forward->operands, gradient->operands, 4 * sizeof(rp_value)) == 0 &&
                  memcmp(forward->attributes, gradient->attributes, 2 * sizeof(int64_t)) == 0;
    return is_own ? result->operands[0] : RP_NONE;
}

/* The gradient of a bias is as large as the scores, which the two expansions then share. */
static void give_way_to_bias(const rp_ir *ir, rp_value gradient, rp_attention_choice *choices) {
    choices[gradient].is_kept = false;
    if (choices[gradient].is_own) {
        choices[own_attention(ir, rp_ir_node(ir, gradient))].is_kept = false;
    }
}

static void note_order(const rp_ir *ir, const rp_node *permute, rp_attention_choice *choices) {
    const rp_node *x = rp_ir_node(ir, permute->operands[0]);
    rp_attention_choice *choice =
        &choices[x->op == RP_OP_RESULT ? x->operands[0] : permute->operands[0]];
    /* A row is stored as vectors, so it must stay in one piece. */
    int last = x->type.rank - 1;
    if (choice->is_kept && permute->attributes[last] == last) {
        choice->orders[x->op == RP_OP_RESULT ? x->attributes[0] : 0] = permute->attributes;
    }
}

const rp_attention_choice *rp_choose_attention(const rp_ir *ir, const rp_target *target) {
    rp_attention_choice *choices = RP_NEW(ir->extents->arena, rp_attention_choice, ir->nodes.count);
    const bool *live = rp_ir_live_values(ir, ir->extents->arena);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        if (rp_op_is_attention(node->op)) {
            choices[value].is_kept = has_kernel(ir, node, target);
            choices[value].is_own =
                node->op == RP_OP_ATTENTION_GRADIENT && own_attention(ir, node) != RP_NONE;
        } else if (live[value] && node->op == RP_OP_RESULT && node->attributes[0] == RP_PART_BIAS) {
            give_way_to_bias(ir, node->operands[0], choices);
        } else if (live[value] && node->op == RP_OP_PERMUTE) {
            note_order(ir, node, choices);
        }
    }
    return choices;
}

static rp_value stored_in_order(rp_rewriter *r, rp_value x, const int64_t *order) {
    int64_t back[RP_MAX_RANK];
    for (int axis = 0; axis < rp_type_of(r, x).rank; axis++) {
        back[order[axis]] = axis;
    }
    return rp_emit_permute(r, RP_APPLY(r, COPY, rp_emit_permute(r, x, order)), back);
}

void rp_keep_attention(rp_rewriter *r, rp_value value, const rp_node *node,
                       const rp_attention_choice *choice, rp_value *out_results) {
    const rp_node *narrow = rp_ir_node(r->from, value);
    rp_value whole = rp_emit(r, node);
    rp_type type = narrow->type;
    for (int k = 0; k < RP_PART_BIAS && (k == 0 || rp_ir_result_type(r->from, narrow, k, &type));
         k++) {
        rp_value x = k == 0 ? whole : rp_emit_op(r, RP_OP_RESULT, &whole, 1, RP_ATTRIBUTES(k));
        x = rp_emit_cast(r, x, type.dtype);
        out_results[k] = choice->orders[k] ? stored_in_order(r, x, choice->orders[k]) : x;
    }
}
