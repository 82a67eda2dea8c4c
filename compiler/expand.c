#include "compiler/expand.h"

#include "compiler/density.h"
#include "compiler/passes.h"
#include "compiler/shape.h"

enum {
    MAX_RESULTS = 4
};

/* The arrays are by value of the graph that is being expanded. */
typedef struct expansion {
    const rp_target *target;
    const double *densities;
    rp_value **results;
    const rp_attention_choice *choices;
} expansion;

/* Integers wrap, so widening a product's operands and narrowing its result changes nothing. */
rp_value rp_expand_operand(rp_rewriter *r, rp_value x, rp_op op) {
    rp_dtype dtype = rp_type_of(r, x).dtype;
    if (rp_dtype_is_half(dtype)) {
        return rp_emit_cast(r, x, RP_F32);
    }
    return op == RP_OP_MATMUL && rp_dtype_size(dtype) < 4 ? rp_emit_cast(r, x, RP_I32) : x;
}

/* A product with a vector would fill one row or column of each register tile, so it is a sum. */
rp_value rp_expand_matmul(rp_rewriter *r, rp_value a, rp_value b) {
    a = rp_expand_operand(r, a, RP_OP_MATMUL);
    b = rp_expand_operand(r, b, RP_OP_MATMUL);
    rp_type left = rp_type_of(r, a);
    rp_type right = rp_type_of(r, b);
    int last = left.rank - 1;
    rp_type result = left;
    result.shape[last] = right.shape[last];
    if (left.shape[last] == 0 || right.shape[last - 1] == 0) {
        return rp_emit_filled(r, result, 0);
    }
    if (left.shape[last] == 1 && right.shape[last - 1] == 1) {
        return RP_APPLY(r, MUL, rp_emit_broadcast(r, a, result), rp_emit_broadcast(r, b, result));
    }
    if (right.shape[last] == 1) {
        rp_value terms = RP_APPLY(r, MUL, a, rp_emit_broadcast(r, rp_emit_transpose(r, b), left));
        return rp_emit_reduce(r, terms, RP_OP_ADD, 1U << last);
    }
    if (left.shape[last - 1] == 1) {
        rp_value terms = RP_APPLY(r, MUL, rp_emit_broadcast(r, rp_emit_transpose(r, a), right), b);
        return rp_emit_reduce(r, terms, RP_OP_ADD, 1U << (last - 1));
    }
    return RP_APPLY(r, MATMUL, a, b);
}

static void expand_wide(rp_rewriter *r, rp_value value, const rp_node *node, rp_value *results) {
    const expansion *e = r->context;
    if (node->op == RP_OP_MATMUL) {
        results[0] = rp_expand_matmul(r, node->operands[0], node->operands[1]);
    } else if (e->choices[value].is_kept) {
        rp_keep_attention(r, value, node, &e->choices[value], results);
    } else if (node->op == RP_OP_ATTENTION) {
        rp_expand_attention(r, node, results);
    } else if (node->op == RP_OP_ATTENTION_GRADIENT) {
        rp_expand_attention_gradient(r, node, e->choices[value].is_own, results);
    } else if (node->op == RP_OP_REDUCE || node->op == RP_OP_SCAN) {
        results[0] = rp_emit(r, node);
    } else {
        const rp_value *operands = rp_ir_node(r->from, value)->operands;
        const double densities[] = {e->densities[operands[0]], e->densities[operands[1]]};
        results[0] = rp_expand_convolution(r, node, e->target, densities);
    }
}

static rp_value expand_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    rp_value **results = ((const expansion *)r->context)->results;
    if (node->op == RP_OP_RESULT) {
        const rp_value *expanded = results[rp_ir_node(r->from, value)->operands[0]];
        return expanded ? rp_emit_cast(r, expanded[node->attributes[0]], node->type.dtype)
                        : rp_emit(r, node);
    }
    bool accumulates = rp_op_describe(node->op)->op_class == RP_OP_CLASS_OTHER &&
                       node->op != RP_OP_GATHER && node->op != RP_OP_SCATTER &&
                       node->op != RP_OP_ARGSORT && node->op != RP_OP_CUSTOM;
    if (!accumulates) {
        return rp_emit(r, node);
    }
    rp_value *operands = RP_NEW(r->arena, rp_value, node->operand_count);
    bool only_multiplies = node->op == RP_OP_MATMUL ||
                           (node->op >= RP_OP_CONVOLUTION && node->op <= RP_OP_CONVOLUTION_DW);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] =
            only_multiplies ? node->operands[i] : rp_expand_operand(r, node->operands[i], node->op);
    }
    rp_node wide = *node;
    wide.operands = operands;
    results[value] = RP_NEW(r->arena, rp_value, MAX_RESULTS);
    expand_wide(r, value, &wide, results[value]);
    return rp_emit_cast(r, results[value][0], node->type.dtype);
}

rp_ir *rp_expand_ops(const rp_ir *ir, const rp_target *target) {
    expansion e = {target, rp_guess_densities(ir, ir->extents->arena),
                   RP_NEW(ir->extents->arena, rp_value *, ir->nodes.count),
                   rp_choose_attention(ir, target)};
    return rp_rewrite(ir, ir->extents, expand_node, &e);
}
