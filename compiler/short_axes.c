/* A group norm of an image with its channels last sums over the positions and over a few
 * neighbouring channels, too few to fill a vector, and repeats its results along both. So the few
 * get a small step of their own, and the large steps run along all the channels as one axis. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"

enum {
    FEW = 16,  /* neighbours */
    MANY = 32, /* positions */
};

/* Of `axes`, the innermost, if they have few elements and the others have many. Otherwise 0. */
static unsigned short_inner_axes(const rp_type *type, unsigned axes) {
    unsigned inner = 0;
    double neighbours = 1;
    double positions = 1;
    int axis = type->rank - 1;
    for (; axis >= 0 && (rp_has_bit(axes, axis) || type->shape[axis] == 1); axis--) {
        inner |= axes & 1U << axis;
        neighbours *= rp_nominal(type->shape[axis]);
    }
    for (; axis >= 0; axis--) {
        positions *= rp_has_bit(axes, axis) ? rp_nominal(type->shape[axis]) : 1;
    }
    return neighbours > 1 && neighbours <= FEW && positions >= MANY ? inner : 0;
}

static rp_value reduce_in_two_steps(rp_rewriter *r, const rp_node *node) {
    rp_type type = rp_type_of(r, node->operands[0]);
    rp_op combiner = (rp_op)node->attributes[RP_COMBINER];
    unsigned axes = (unsigned)node->attributes[RP_COMBINED_AXES];
    unsigned inner = short_inner_axes(&type, axes);
    return inner ? rp_emit_reduce(r, rp_emit_reduce(r, node->operands[0], combiner, axes & ~inner),
                                  combiner, inner)
                 : rp_emit(r, node);
}

static rp_value broadcast_in_two_steps(rp_rewriter *r, const rp_node *node) {
    rp_type type = rp_type_of(r, node->operands[0]);
    unsigned axes = rp_repeated_axes(&type, &node->type);
    unsigned inner = short_inner_axes(&node->type, axes);
    if (!inner) {
        return rp_emit(r, node);
    }
    rp_value row =
        rp_emit_broadcast(r, node->operands[0], rp_type_collapse(node->type, axes & ~inner));
    return rp_emit_broadcast(r, RP_APPLY(r, COPY, row), node->type);
}

static rp_value separate_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    (void)value;
    return node->op == RP_OP_REDUCE      ? reduce_in_two_steps(r, node)
           : node->op == RP_OP_BROADCAST ? broadcast_in_two_steps(r, node)
                                         : rp_emit(r, node);
}

rp_ir *rp_separate_short_axes(const rp_ir *ir, const rp_target *target) {
    (void)target;
    return rp_rewrite(ir, ir->extents, separate_node, NULL);
}
