/* The gradient of a max pool reaches only the winner of each window. What is done to it next can
 * often be done before, to the few elements that are not 0: the test of a ReLU, since the winner is
 * the window's maximum, and the sum for a bias. Then neither the image nor its gradient need be
 * kept. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"

/* RP_NONE unless the value is that op, so that a match can go on past its failure. */
static rp_value operand_of(const rp_rewriter *r, rp_value value, rp_op op, uint32_t index) {
    return value != RP_NONE && rp_ir_node(r->to, value)->op == op
               ? rp_ir_node(r->to, value)->operands[index]
               : RP_NONE;
}

static rp_value behind(const rp_rewriter *r, rp_value value, rp_op op) {
    rp_value operand = operand_of(r, value, op, 0);
    return operand == RP_NONE ? value : operand;
}

/* What the second operand of that op is a broadcast of. */
static rp_value behind_broadcast(const rp_rewriter *r, rp_value value, rp_op op) {
    return operand_of(r, operand_of(r, value, op, 1), RP_OP_BROADCAST, 0);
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

static bool is_zero(const rp_rewriter *r, rp_value value) {
    uint64_t bits = 0;
    return value != RP_NONE && rp_is_uniform_constant(r, value, &bits) && bits == 0;
}

/* where(is_first, gradient, 0), which is not 0 only at the first winner of each window. */
typedef struct route {
    rp_value is_first;
    rp_value gradient; /* these two have one element for each window */
    rp_value maxima;
    rp_value windows;
    unsigned axes; /* of a window */
} route;

/* As rp_max_pool records it. */
static bool match_route(const rp_rewriter *r, rp_value value, route *out) {
    value = behind(r, value, RP_OP_RESHAPE);
    out->is_first = operand_of(r, value, RP_OP_WHERE, 0);
    out->gradient = behind_broadcast(r, value, RP_OP_WHERE);
    rp_value places = operand_of(r, out->is_first, RP_OP_EQUAL, 0);
    rp_value first = behind_broadcast(r, out->is_first, RP_OP_EQUAL);
    rp_value candidates = operand_of(r, first, RP_OP_REDUCE, 0);
    rp_value wins = operand_of(r, candidates, RP_OP_WHERE, 0);
    rp_value is_equal = operand_of(r, wins, RP_OP_OR, 0);
    rp_value is_nan = operand_of(r, wins, RP_OP_OR, 1);
    out->windows = operand_of(r, is_equal, RP_OP_EQUAL, 0);
    out->maxima = behind_broadcast(r, is_equal, RP_OP_EQUAL);
    if (out->maxima == RP_NONE || out->gradient == RP_NONE) {
        return false;
    }
    out->axes = (unsigned)rp_node_of(r, first).attributes[RP_COMBINED_AXES];
    return is_zero(r, operand_of(r, value, RP_OP_WHERE, 2)) &&
           rp_type_equal(rp_ir_type(r->to, out->gradient), rp_ir_type(r->to, out->maxima)) &&
           operand_of(r, is_nan, RP_OP_NOT_EQUAL, 0) == out->windows &&
           operand_of(r, is_nan, RP_OP_NOT_EQUAL, 1) == out->windows &&
           operand_of(r, out->maxima, RP_OP_REDUCE, 0) == out->windows &&
           is_reduction(r, out->maxima, RP_OP_MAX, out->axes) &&
           is_reduction(r, first, RP_OP_MIN, out->axes) &&
           operand_of(r, candidates, RP_OP_WHERE, 1) == places &&
           are_numbers(r, places, operand_of(r, candidates, RP_OP_WHERE, 2), out->axes) &&
           rp_type_equal(rp_ir_type(r->to, value), rp_ir_type(r->to, out->windows));
}

/* where(x <= 0, 0, where(is_first, g, 0)) is where(is_first, where(maxima <= 0, 0, g), 0). */
static rp_value test_maxima(rp_rewriter *r, const rp_node *node) {
    rp_value test = node->operands[0];
    route to;
    if (!is_zero(r, node->operands[1]) || !is_zero(r, operand_of(r, test, RP_OP_LESS_EQUAL, 1)) ||
        !match_route(r, node->operands[2], &to) ||
        behind(r, rp_node_of(r, test).operands[0], RP_OP_RESHAPE) !=
            behind(r, to.windows, RP_OP_RESHAPE)) {
        return rp_emit(r, node);
    }
    rp_value zero = rp_emit_number_like(r, to.maxima, 0);
    rp_value passed =
        RP_APPLY(r, WHERE, RP_APPLY(r, LESS_EQUAL, to.maxima, zero), zero, to.gradient);
    return RP_APPLY(r, WHERE, to.is_first, rp_emit_broadcast(r, passed, rp_type_of(r, to.windows)),
                    rp_emit_number_like(r, to.windows, 0));
}

/* Possible if whole windows are summed, along axes that the reshape only merged. */
static rp_value sum_gradient(rp_rewriter *r, const rp_node *node) {
    route to;
    if (node->attributes[RP_COMBINER] != RP_OP_ADD || !match_route(r, node->operands[0], &to)) {
        return rp_emit(r, node);
    }
    rp_type image = rp_type_of(r, node->operands[0]);
    rp_type windows = rp_type_of(r, to.windows);
    rp_reshape_pieces pieces = rp_cut_reshape(r->extents, &image, &windows);
    unsigned summed = 0;
    for (int i = 0; i < pieces.count; i++) {
        if (pieces.from[i + 1] - pieces.from[i] > 1) {
            return rp_emit(r, node);
        }
        if (pieces.from[i + 1] > pieces.from[i] &&
            rp_has_bit((uint64_t)node->attributes[RP_COMBINED_AXES], pieces.from[i])) {
            summed |= (1U << pieces.to[i + 1]) - (1U << pieces.to[i]);
        }
    }
    return to.axes & ~summed ? rp_emit(r, node) : rp_emit_reduce(r, to.gradient, RP_OP_ADD, summed);
}

static rp_value narrow_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    (void)value;
    return node->op == RP_OP_WHERE    ? test_maxima(r, node)
           : node->op == RP_OP_REDUCE ? sum_gradient(r, node)
                                      : rp_emit(r, node);
}

rp_ir *rp_follow_winners(const rp_ir *ir, const rp_target *target) {
    (void)target;
    return rp_rewrite(ir, ir->extents, narrow_node, NULL);
}
