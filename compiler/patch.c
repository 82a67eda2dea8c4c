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

/* Two concatenations that begin alike share those overwrites. Such a short beginning counts toward
 * the length of both, and each does it again. */
static uint32_t shared_length(const rp_ir *ir, rp_value base) {
    uint32_t length = 0;
    for (; length < LONG_CHAIN && rp_ir_node(ir, base)->op == RP_OP_OVERWRITE; length++) {
        base = rp_ir_node(ir, base)->operands[0];
    }
    return length < LONG_CHAIN && rp_ir_node(ir, base)->op == RP_OP_BROADCAST ? length : 0;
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
        bool goes_on = is_link(base) && uses[node->operands[0]] == 1;
        length[top] += 1 + (goes_on ? 0 : shared_length(ir, node->operands[0]));
        c.in_place[top] |= length[top] >= LONG_CHAIN || updates_base || node->op == RP_OP_SCATTER;
        c.top[node->operands[0]] = goes_on ? top : c.top[node->operands[0]];
    }
    return c;
}

/* A copy of the old graph's `base`, on which its last `repeated` overwrites are done in place. */
static rp_value emit_start(rp_rewriter *r, rp_value base, uint32_t repeated) {
    if (repeated == 0) {
        return RP_APPLY(r, COPY, r->mapped[base]);
    }
    const rp_node *node = rp_ir_node(r->from, base);
    rp_value operands[] = {emit_start(r, node->operands[0], repeated - 1),
                           r->mapped[node->operands[1]]};
    return rp_emit_like(r, node, operands);
}

static rp_value place_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    const chains *c = r->context;
    rp_value top = c->top[value];
    if (!is_link(node) || !c->in_place[top] ||
        c->top[rp_ir_node(r->from, value)->operands[0]] == top) {
        return rp_emit(r, node);
    }
    rp_value base = rp_ir_node(r->from, value)->operands[0];
    rp_value operands[3] = {emit_start(r, base, shared_length(r->from, base))};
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
