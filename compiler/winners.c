/* The gradient of a max pool reaches only the winner of each window, and the gradient of a ReLU
 * before it then asks of every element whether it is positive. The winner is the window's maximum,
 * so the same can be asked of that, and the image need not be kept for the backward pass. */
#include "compiler/passes.h"

#include "compiler/rewrite.h"
#include "compiler/shape.h"

/* Any other value has no operands that a match could go on to. */
static rp_value operand_of(const rp_rewriter *r, rp_value value, rp_op op, uint32_t index) {
    return value != RP_NONE && rp_ir_node(r->to, value)->op == op
               ? rp_ir_node(r->to, value)->operands[index]
               : RP_NONE;
}

static rp_value behind(const rp_rewriter *r, rp_value value, rp_op op) {
    rp_value operand = operand_of(r, value, op, 0);
    return operand == RP_NONE ? value : operand;
}

static bool is_reduction(const rp_rewriter *r, rp_value value, rp_op combiner, unsigned axes) {
    return operand_of(r, value, RP_OP_REDUCE, 0) != RP_NONE &&
           rp_ir_node(r->to, value)->attributes[RP_COMBINER] == combiner &&
           rp_ir_node(r->to, value)->attributes[RP_COMBINED_AXES] == axes;
}

/* Whether `places` numbers those of each window from 0, and `none` is one past the last. */
static bool are_numbers(const rp_rewriter *r, rp_value places, rp_value none, unsigned axes) {
    rp_type window = rp_type_collapse(rp_type_of(r, places), ~axes);
    rp_value row = behind(r, places, RP_OP_BROADCAST);
    uint64_t count = 0;
    return rp_type_equal(rp_ir_type(r->to, row), &window) && window.dtype == RP_U8 &&
           rp_node_of(r, behind(r, behind(r, row, RP_OP_RESHAPE), RP_OP_CAST)).op == RP_OP_IOTA &&
           rp_is_uniform_constant(r, none, &count) &&
           (rp_extent)count == rp_type_count(r->extents, &window);
}

/* If `is_first` holds only at the first winner of each window of `x`, the maxima. Else RP_NONE. */
static rp_value maxima_at(const rp_rewriter *r, rp_value is_first, rp_value x) {
    rp_value places = operand_of(r, is_first, RP_OP_EQUAL, 0);
    rp_value first = operand_of(r, operand_of(r, is_first, RP_OP_EQUAL, 1), RP_OP_BROADCAST, 0);
    rp_value candidates = operand_of(r, first, RP_OP_REDUCE, 0);
    rp_value wins = operand_of(r, candidates, RP_OP_WHERE, 0);
    rp_value is_equal = operand_of(r, wins, RP_OP_OR, 0);
    rp_value is_nan = operand_of(r, wins, RP_OP_OR, 1);
    rp_value windows = operand_of(r, is_equal, RP_OP_EQUAL, 0);
    rp_value maxima = operand_of(r, operand_of(r, is_equal, RP_OP_EQUAL, 1), RP_OP_BROADCAST, 0);
    if (maxima == RP_NONE) {
        return RP_NONE;
    }
    unsigned axes = (unsigned)rp_node_of(r, first).attributes[RP_COMBINED_AXES];
    bool matches = behind(r, windows, RP_OP_RESHAPE) == behind(r, x, RP_OP_RESHAPE) &&
                   operand_of(r, is_nan, RP_OP_NOT_EQUAL, 0) == windows &&
                   operand_of(r, is_nan, RP_OP_NOT_EQUAL, 1) == windows &&
                   operand_of(r, maxima, RP_OP_REDUCE, 0) == windows &&
                   is_reduction(r, maxima, RP_OP_MAX, axes) &&
                   is_reduction(r, first, RP_OP_MIN, axes) &&
                   operand_of(r, candidates, RP_OP_WHERE, 1) == places &&
                   are_numbers(r, places, operand_of(r, candidates, RP_OP_WHERE, 2), axes);
    return matches ? maxima : RP_NONE;
}

static bool is_zero(const rp_rewriter *r, rp_value value) {
    uint64_t bits = 0;
    return value != RP_NONE && rp_is_uniform_constant(r, value, &bits) && bits == 0;
}

/* where(x <= 0, 0, where(is_first, g, 0)) is where(is_first, where(maxima <= 0, 0, g), 0). */
static rp_value test_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    (void)value;
    if (node->op != RP_OP_WHERE || !is_zero(r, node->operands[1]) ||
        !is_zero(r, operand_of(r, node->operands[0], RP_OP_LESS_EQUAL, 1))) {
        return rp_emit(r, node);
    }
    rp_value routed = behind(r, node->operands[2], RP_OP_RESHAPE);
    rp_value is_first = operand_of(r, routed, RP_OP_WHERE, 0);
    rp_value zeros = operand_of(r, routed, RP_OP_WHERE, 2);
    rp_value gradient = operand_of(r, operand_of(r, routed, RP_OP_WHERE, 1), RP_OP_BROADCAST, 0);
    rp_value maxima = maxima_at(r, is_first, rp_node_of(r, node->operands[0]).operands[0]);
    if (maxima == RP_NONE || gradient == RP_NONE || !is_zero(r, zeros) ||
        !rp_type_equal(rp_ir_type(r->to, gradient), rp_ir_type(r->to, maxima))) {
        return rp_emit(r, node);
    }
    rp_value zero = rp_emit_number_like(r, maxima, 0);
    gradient = RP_APPLY(r, WHERE, RP_APPLY(r, LESS_EQUAL, maxima, zero), zero, gradient);
    return RP_APPLY(r, WHERE, is_first, rp_emit_broadcast(r, gradient, rp_type_of(r, routed)),
                    zeros);
}

rp_ir *rp_test_winners(const rp_ir *ir, const rp_target *target) {
    (void)target;
    return rp_rewrite(ir, ir->extents, test_node, NULL);
}
