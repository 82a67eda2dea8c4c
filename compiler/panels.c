/* A matmul packs its second operand into panels of one tile's width, which with few rows takes as
 * long as multiplying. An operand that several such matmuls share, as the steps of a recurrent
 * network do, is stored as panels once, and they all read it where it lies. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"
#include "compiler/tiling.h"

enum {
    FEWEST_SHARERS = 3,
    MOST_ROWS = 64,
};

typedef struct sharing {
    const rp_target *target;
    uint32_t *sharers; /* these two by operand */
    rp_value *panels;
} sharing;

static bool has_few_rows(const rp_node *node) {
    return node->op == RP_OP_MATMUL &&
           rp_nominal(node->type.shape[node->type.rank - 2]) <= MOST_ROWS;
}

static rp_value as_panels(rp_rewriter *r, rp_value x, const rp_target *target) {
    rp_type matrix = rp_type_of(r, x);
    int last = matrix.rank - 1;
    int64_t width = rp_panel_width(target, matrix.dtype);
    if (matrix.rank == RP_MAX_RANK || !rp_extent_is_constant(matrix.shape[last]) ||
        matrix.shape[last] < width || rp_node_of(r, x).op == RP_OP_BROADCAST) {
        return x;
    }
    rp_type padded = matrix;
    padded.shape[last] = rp_round_up(matrix.shape[last], width);
    x = rp_emit_pad(r, x, last, padded.shape[last], 1, 0);
    x = rp_emit_cut(r, x, last, padded.shape[last] / width);
    x = rp_emit_swap(r, RP_APPLY(r, COPY, rp_emit_swap(r, x, last - 1)), last - 1);
    return rp_emit_slice(r, rp_emit_reshape(r, x, padded), last, 1, 0, matrix.shape[last]);
}

static rp_value share_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    const sharing *s = r->context;
    rp_value operand = has_few_rows(node) ? rp_ir_node(r->from, value)->operands[1] : RP_NONE;
    if (operand == RP_NONE || s->sharers[operand] < FEWEST_SHARERS) {
        return rp_emit(r, node);
    }
    if (s->panels[operand] == RP_NONE) {
        s->panels[operand] = as_panels(r, node->operands[1], s->target);
    }
    return RP_APPLY(r, MATMUL, node->operands[0], s->panels[operand]);
}

rp_ir *rp_share_panels(const rp_ir *ir, const rp_target *target) {
    rp_arena *arena = ir->extents->arena;
    sharing s = {target, RP_NEW(arena, uint32_t, ir->nodes.count),
                 RP_NEW(arena, rp_value, ir->nodes.count)};
    const bool *live = rp_ir_live_values(ir, arena);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        s.panels[value] = RP_NONE;
        if (live[value] && has_few_rows(node)) {
            s.sharers[node->operands[1]]++;
        }
    }
    return rp_rewrite(ir, ir->extents, share_node, &s);
}
