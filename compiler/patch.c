/* An overwrite is normally a view: a choice between two operands for each element. That touches the
 * whole base, and a chain of n of them costs n choices an element. So a chain that updates state,
 * or is long, is done by writing each patch into one buffer instead.
 *
 * The result says so by its form alone: a scatter or overwrite works in place when its base is a
 * copy, or another such op, that nothing else uses. */
#include "compiler/passes.h"

#include "compiler/rewrite.h"

enum {
    LONG_CHAIN = 3
};

typedef struct chains {
    rp_value *top;  /* the last op of the value's chain */
    bool *in_place; /* by top */
} chains;

static bool is_link(const rp_node *node) {
    return node->op == RP_OP_OVERWRITE || node->op == RP_OP_SCATTER;
}

static chains find_chains(const rp_ir *ir, rp_arena *arena) {
    uint32_t *uses = rp_count_uses(ir, arena);
    uint32_t *length = RP_NEW(arena, uint32_t, ir->nodes.count);
    chains c = {RP_NEW(arena, rp_value, ir->nodes.count), RP_NEW(arena, bool, ir->nodes.count)};
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        c.top[value] = value;
    }
    for (rp_value value = ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(ir, value);
        if (uses[value] == 0 || !is_link(node)) {
            continue;
        }
        rp_value top = c.top[value];
        const rp_node *base = rp_ir_node(ir, node->operands[0]);
        bool updates_base =
            base->op == RP_OP_STATE && ir->slots[RP_SLOT_STATE].items[base->slot].update == top;
        c.in_place[top] |= ++length[top] >= LONG_CHAIN || updates_base || node->op == RP_OP_SCATTER;
        if (is_link(base) && uses[node->operands[0]] == 1) {
            c.top[node->operands[0]] = top;
        }
    }
    return c;
}

static rp_value place_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    const chains *c = r->context;
    rp_value top = c->top[value];
    if (!is_link(node) || !c->in_place[top] ||
        c->top[rp_ir_node(r->from, value)->operands[0]] == top) {
        return rp_emit(r, node);
    }
    rp_value operands[3] = {RP_APPLY(r, COPY, node->operands[0])};
    for (uint32_t i = 1; i < node->operand_count; i++) {
        operands[i] = node->operands[i];
    }
    return rp_emit_like(r, node, operands);
}

rp_ir *rp_place_patches(const rp_ir *ir, const rp_target *target) {
    (void)target;
    chains c = find_chains(ir, ir->extents->arena);
    return rp_rewrite(ir, ir->extents, place_node, &c);
}
