/* The gradient of a weight that a loop uses n times is a sum of n thin matmuls, each of which would
 * read and write the whole sum. It is also one matmul, of the operands stacked along the depth. */
#include "compiler/passes.h"

#include "compiler/rewrite.h"
#include "compiler/shape.h"

enum {
    FEWEST_JOINED = 3
};

typedef struct sums {
    uint32_t *uses;
    bool *is_term; /* its only use is by an addition */
} sums;

/* The terms of the sum in the old graph, from left to right. */
static rp_indices terms_of(rp_rewriter *r, rp_value sum) {
    const sums *s = r->context;
    rp_indices terms = {0};
    rp_indices pending = {0};
    RP_PUSH(r->arena, &pending, sum);
    while (pending.count > 0) {
        rp_value value = pending.items[--pending.count];
        const rp_node *node = rp_ir_node(r->from, value);
        if (node->op == RP_OP_ADD && (value == sum || s->is_term[value])) {
            RP_PUSH(r->arena, &pending, node->operands[1]);
            RP_PUSH(r->arena, &pending, node->operands[0]);
        } else {
            RP_PUSH(r->arena, &terms, value);
        }
    }
    return terms;
}

/* The matmul that the term is, if nothing else needs it and its operands are the smaller. */
static const rp_node *thin_product(const rp_rewriter *r, rp_value term) {
    const sums *s = r->context;
    const rp_node *node = rp_ir_node(r->from, term);
    if (node->op == RP_OP_RESHAPE && s->uses[node->operands[0]] == 1) {
        node = rp_ir_node(r->from, node->operands[0]);
    }
    bool is_thin = s->is_term[term] && node->op == RP_OP_MATMUL &&
                   rp_nominal_count(rp_ir_type(r->from, node->operands[0])) +
                           rp_nominal_count(rp_ir_type(r->from, node->operands[1])) <
                       rp_nominal_count(&node->type);
    return is_thin ? node : NULL;
}

static bool are_alike(const rp_ir *ir, const rp_node *a, const rp_node *b) {
    return rp_type_equal(rp_ir_type(ir, a->operands[0]), rp_ir_type(ir, b->operands[0])) &&
           rp_type_equal(rp_ir_type(ir, a->operands[1]), rp_ir_type(ir, b->operands[1]));
}

/* Pieces that are transposed are stacked as they lie. */
static rp_value stack(rp_rewriter *r, const rp_indices *pieces, int axis) {
    rp_node last = rp_node_of(r, pieces->items[pieces->count - 1]);
    int columns = last.type.rank - 1;
    bool transposed = last.op == RP_OP_PERMUTE && last.attributes[columns - 1] == columns;
    axis = transposed ? 2 * columns - 1 - axis : axis;
    rp_value whole = RP_NONE;
    for (uint32_t i = 0; i < pieces->count; i++) {
        rp_value piece = transposed ? rp_emit_transpose(r, pieces->items[i]) : pieces->items[i];
        rp_type type = rp_type_of(r, piece);
        rp_extent start = rp_extent_mul(r->extents, type.shape[axis], i);
        type.shape[axis] = rp_extent_mul(r->extents, type.shape[axis], pieces->count);
        whole = i == 0 ? rp_emit_filled(r, type, 0) : whole;
        whole = rp_emit_op(r, RP_OP_OVERWRITE, RP_OPERANDS(whole, piece),
                           RP_ATTRIBUTES(axis, 1, start));
    }
    return transposed ? rp_emit_transpose(r, whole) : whole;
}

/* One of the kind that most of the thin products are of, if there is such a kind. */
static const rp_node *typical_product(const rp_rewriter *r, const rp_indices *terms) {
    const rp_node *typical = NULL;
    uint32_t lead = 0;
    for (uint32_t i = 0; i < terms->count; i++) {
        const rp_node *product = thin_product(r, terms->items[i]);
        if (product) {
            typical = lead > 0 ? typical : product;
            lead = are_alike(r->from, typical, product) ? lead + 1 : lead - 1;
        }
    }
    return typical;
}

static rp_value join_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    const sums *s = r->context;
    if (node->op != RP_OP_ADD || s->is_term[value]) {
        return rp_emit(r, node);
    }
    rp_indices terms = terms_of(r, value);
    rp_indices operands[2] = {{0}, {0}};
    rp_indices others = {0};
    const rp_node *typical = typical_product(r, &terms);
    for (uint32_t i = 0; i < terms.count; i++) {
        const rp_node *product = thin_product(r, terms.items[i]);
        if (product && are_alike(r->from, typical, product)) {
            RP_PUSH(r->arena, &operands[0], r->mapped[product->operands[0]]);
            RP_PUSH(r->arena, &operands[1], r->mapped[product->operands[1]]);
        } else {
            RP_PUSH(r->arena, &others, r->mapped[terms.items[i]]);
        }
    }
    if (!typical || operands[0].count < FEWEST_JOINED) {
        return rp_emit(r, node);
    }
    r->source = typical->source;
    rp_value left = stack(r, &operands[0], typical->type.rank - 1);
    rp_value sum = RP_APPLY(r, MATMUL, left, stack(r, &operands[1], typical->type.rank - 2));
    sum = rp_emit_reshape(r, sum, node->type);
    r->source = node->source;
    for (uint32_t i = 0; i < others.count; i++) {
        sum = RP_APPLY(r, ADD, sum, others.items[i]);
    }
    return sum;
}

rp_ir *rp_join_products(const rp_ir *ir, const rp_target *target) {
    (void)target;
    rp_arena *arena = ir->extents->arena;
    sums s = {rp_count_uses(ir, arena), RP_NEW(arena, bool, ir->nodes.count)};
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        for (int i = 0; i < 2 && node->op == RP_OP_ADD && s.uses[value] > 0; i++) {
            s.is_term[node->operands[i]] = s.uses[node->operands[i]] == 1;
        }
    }
    return rp_rewrite(ir, ir->extents, join_node, &s);
}
