/* Local rewrites that keep every bit of the result, applied to each node as it is emitted.
 *
 * Besides dropping what does nothing, they move broadcasts outward, past other views and past
 * elementwise ops. Work on scalars and rows is thereby done once, not once for each element that it
 * is repeated to. A rule looks a fixed depth into operands that are already simple, so it recurses
 * only a fixed depth. */
#include "compiler/rewrite.h"

#include "base/arithmetic.h"
#include "compiler/shape.h"

/* A value as a broadcast, which may repeat nothing. */
typedef struct spread {
    rp_value core;
    unsigned axes;
} spread;

static spread spread_of(const rp_rewriter *r, rp_value value) {
    rp_node node = rp_node_of(r, value);
    if (node.op != RP_OP_BROADCAST) {
        return (spread){value, 0};
    }
    return (spread){node.operands[0],
                    rp_repeated_axes(rp_ir_type(r->to, node.operands[0]), &node.type)};
}

/* The value without its repeats along `axes`. */
static rp_value narrowed(rp_rewriter *r, rp_value value, unsigned axes) {
    rp_type type = rp_type_collapse(rp_type_of(r, value), axes);
    return rp_emit_broadcast(r, spread_of(r, value).core, type);
}

static unsigned unit_axes(const rp_type *type) {
    unsigned axes = 0;
    for (int axis = 0; axis < type->rank; axis++) {
        axes |= (unsigned)(type->shape[axis] == 1) << axis;
    }
    return axes;
}

static bool is_number(const rp_rewriter *r, rp_value value, double number) {
    uint64_t bits = 0;
    return rp_is_uniform_constant(r, value, &bits) &&
           bits == rp_bits_from_double(rp_type_of(r, value).dtype, number);
}

/* x + 0 is not among these for floats, since it turns -0 into 0. */
static rp_value apply_identities(rp_rewriter *r, const rp_node *node) {
    rp_value a = node->operands[0];
    rp_value b = node->operands[node->operand_count - 1];
    switch (node->op) {
    case RP_OP_CAST:
        return rp_type_of(r, a).dtype == node->type.dtype ? a : RP_NONE;
    case RP_OP_ADD:
        return is_number(r, b, -0.0) ? a : is_number(r, a, -0.0) ? b : RP_NONE;
    case RP_OP_SUB:
        return is_number(r, b, 0) ? a : RP_NONE;
    case RP_OP_MUL:
        return is_number(r, b, 1) ? a : is_number(r, a, 1) ? b : RP_NONE;
    case RP_OP_DIV:
        return is_number(r, b, 1) ? a : RP_NONE;
    case RP_OP_POW:
        return is_number(r, b, 2) ? RP_APPLY(r, MUL, a, a) : is_number(r, b, 1) ? a : RP_NONE;
    case RP_OP_WHERE:
        return is_number(r, a, 1) ? node->operands[1] : is_number(r, a, 0) ? b : RP_NONE;
    default:
        return RP_NONE;
    }
}

static rp_value simplify_elementwise(rp_rewriter *r, const rp_node *node) {
    rp_value same = apply_identities(r, node);
    unsigned repeated = ~0U;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        repeated &= spread_of(r, node->operands[i]).axes;
    }
    if (same != RP_NONE || !repeated) {
        return same;
    }
    rp_value operands[3];
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = narrowed(r, node->operands[i], repeated);
    }
    return rp_emit_broadcast(r, rp_emit_like(r, node, operands), node->type);
}

static unsigned axes_between(int first, int end) {
    return (1U << end) - (1U << first);
}

/* Possible when no piece of the reshape mixes repeated axes with others. */
static rp_value reshape_under_broadcast(rp_rewriter *r, rp_value x, rp_type shape) {
    spread from = spread_of(r, x);
    rp_type type = rp_type_of(r, x);
    rp_reshape_pieces pieces = rp_cut_reshape(r->extents, &type, &shape);
    unsigned repeated = 0;
    for (int i = 0; i < pieces.count; i++) {
        unsigned piece = axes_between(pieces.from[i], pieces.from[i + 1]) & ~unit_axes(&type);
        if (piece & from.axes) {
            if (piece & ~from.axes) {
                return RP_NONE;
            }
            repeated |= axes_between(pieces.to[i], pieces.to[i + 1]);
        }
    }
    /* With dims, the counts may agree only because a repeated axis is empty. */
    rp_type core = rp_type_collapse(shape, repeated);
    if (rp_type_count(r->extents, &core) !=
        rp_type_count(r->extents, rp_ir_type(r->to, from.core))) {
        return RP_NONE;
    }
    return rp_emit_broadcast(r, rp_emit_reshape(r, from.core, core), shape);
}

static rp_value simplify_reshape(rp_rewriter *r, const rp_node *node) {
    rp_node x = rp_node_of(r, node->operands[0]);
    if (rp_type_equal(&x.type, &node->type)) {
        return node->operands[0];
    }
    if (x.op == RP_OP_RESHAPE) {
        return rp_emit_reshape(r, x.operands[0], node->type);
    }
    return x.op == RP_OP_BROADCAST ? reshape_under_broadcast(r, node->operands[0], node->type)
                                   : RP_NONE;
}

static rp_value simplify_permute(rp_rewriter *r, const rp_node *node) {
    rp_node x = rp_node_of(r, node->operands[0]);
    int64_t composed[RP_MAX_RANK];
    int64_t previous = -1;
    bool keeps_order = true;
    for (int axis = 0; axis < node->type.rank; axis++) {
        int64_t from = node->attributes[axis];
        composed[axis] = x.op == RP_OP_PERMUTE ? x.attributes[from] : from;
        if (node->type.shape[axis] != 1) {
            keeps_order &= from > previous;
            previous = from;
        }
    }
    if (x.op == RP_OP_PERMUTE) {
        return rp_emit_permute(r, x.operands[0], composed);
    }
    if (x.op == RP_OP_BROADCAST) {
        return rp_emit_broadcast(r, rp_emit_permute(r, x.operands[0], composed), node->type);
    }
    return keeps_order ? rp_emit_reshape(r, node->operands[0], node->type) : RP_NONE;
}

static rp_value simplify_broadcast(rp_rewriter *r, const rp_node *node) {
    rp_node x = rp_node_of(r, node->operands[0]);
    if (rp_type_equal(&x.type, &node->type)) {
        return node->operands[0];
    }
    return x.op == RP_OP_BROADCAST ? rp_emit_broadcast(r, x.operands[0], node->type) : RP_NONE;
}

static bool is_whole_axis(const rp_node *node, rp_extent length, rp_extent whole) {
    return length == whole && (node->attributes[RP_SLICE_STEP] == 1 || whole == 1);
}

static rp_value simplify_slice(rp_rewriter *r, const rp_node *node) {
    rp_value x = node->operands[0];
    int axis = (int)node->attributes[RP_SLICE_AXIS];
    if (is_whole_axis(node, node->type.shape[axis], rp_type_of(r, x).shape[axis])) {
        return x;
    }
    spread from = spread_of(r, x);
    if (!from.axes) {
        return RP_NONE;
    }
    rp_value core = rp_has_bit(from.axes, axis) ? from.core : rp_emit_like(r, node, &from.core);
    return rp_emit_broadcast(r, core, node->type);
}

static rp_value simplify_overwrite(rp_rewriter *r, const rp_node *node) {
    int64_t axis = node->attributes[RP_SLICE_AXIS];
    rp_extent length = rp_type_of(r, node->operands[1]).shape[axis];
    if (length == 0) {
        return node->operands[0];
    }
    return is_whole_axis(node, length, node->type.shape[axis]) ? node->operands[1] : RP_NONE;
}

static rp_value simplify_reduce(rp_rewriter *r, const rp_node *node) {
    rp_value x = node->operands[0];
    rp_type type = rp_type_of(r, x);
    rp_op combiner = (rp_op)node->attributes[RP_COMBINER];
    unsigned axes = (unsigned)node->attributes[RP_COMBINED_AXES];
    if (rp_type_is_empty(&type)) {
        return rp_emit_reduce(r, x, combiner, axes);
    }
    if (!(axes & ~unit_axes(&type))) {
        return x;
    }
    /* Repeats change no maximum, unless there turn out to be none of them. */
    bool idempotent = combiner != RP_OP_ADD && combiner != RP_OP_MUL;
    unsigned needless = spread_of(r, x).axes;
    for (int axis = 0; axis < type.rank; axis++) {
        if (rp_has_bit(axes, axis) && !(idempotent && rp_extent_is_constant(type.shape[axis]))) {
            needless &= ~(1U << axis);
        }
    }
    if (!needless) {
        return RP_NONE;
    }
    return rp_emit_broadcast(r, rp_emit_reduce(r, narrowed(r, x, needless), combiner, axes),
                             node->type);
}

rp_value rp_simplify_node(rp_rewriter *r, const rp_node *node) {
    if (rp_type_is_empty(&node->type)) {
        /* Not an op with several results: the others need not be empty. */
        bool single = node->op != RP_OP_ATTENTION && node->op != RP_OP_ATTENTION_GRADIENT;
        return single ? rp_emit_filled(r, node->type, 0) : RP_NONE;
    }
    switch (node->op) {
    case RP_OP_EXTENT:
        return rp_extent_is_constant(node->attributes[0])
                   ? rp_emit_filled(r, node->type, (uint64_t)node->attributes[0])
                   : RP_NONE;
    case RP_OP_RESHAPE:
        return simplify_reshape(r, node);
    case RP_OP_PERMUTE:
        return simplify_permute(r, node);
    case RP_OP_BROADCAST:
        return simplify_broadcast(r, node);
    case RP_OP_SLICE:
        return simplify_slice(r, node);
    case RP_OP_OVERWRITE:
        return simplify_overwrite(r, node);
    case RP_OP_REDUCE:
        return simplify_reduce(r, node);
    case RP_OP_SCATTER:
        return rp_type_is_empty(rp_ir_type(r->to, node->operands[2])) ? node->operands[0] : RP_NONE;
    default:
        return rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE
                   ? simplify_elementwise(r, node)
                   : RP_NONE;
    }
}
