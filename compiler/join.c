/* The gradient of a weight that a loop uses n times is a sum of n thin matmuls, each of which would
 * read and write the whole sum. It is also one matmul, of the operands stacked along the depth.
 * The gradient of its bias is then one sum over a stack that is there anyway. */
#include "compiler/passes.h"

#include "compiler/rewrite.h"
#include "compiler/shape.h"

enum {
    FEWEST_JOINED = 3
};

typedef struct sums {
    uint32_t *uses;
    bool *is_term;    /* its only use is by an addition */
    bool *is_stacked; /* it is an operand of a thin product, maybe transposed */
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

static bool is_thin_product(const rp_ir *ir, const rp_node *node) {
    return node->op == RP_OP_MATMUL && rp_nominal_count(rp_ir_type(ir, node->operands[0])) +
                                               rp_nominal_count(rp_ir_type(ir, node->operands[1])) <
                                           rp_nominal_count(&node->type);
}

static bool sums_stacked_rows(const sums *s, const rp_node *node) {
    return node->op == RP_OP_REDUCE && node->type.rank == 2 && s->is_stacked[node->operands[0]] &&
           node->attributes[RP_COMBINER] == RP_OP_ADD && node->attributes[RP_COMBINED_AXES] == 1;
}

/* The matmul or the sum that the term is, if nothing else needs it and it could be joined. */
static const rp_node *joinable(const rp_ir *ir, const sums *s, rp_value term) {
    const rp_node *node = rp_ir_node(ir, term);
    if (node->op == RP_OP_RESHAPE && s->uses[node->operands[0]] == 1) {
        node = rp_ir_node(ir, node->operands[0]);
    }
    return s->is_term[term] && (is_thin_product(ir, node) || sums_stacked_rows(s, node)) ? node
                                                                                         : NULL;
}

static bool are_alike(const rp_ir *ir, const rp_node *a, const rp_node *b) {
    bool alike = a->op == b->op;
    for (uint32_t i = 0; alike && i < a->operand_count; i++) {
        alike = rp_type_equal(rp_ir_type(ir, a->operands[i]), rp_ir_type(ir, b->operands[i]));
    }
    return alike;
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

/* One of the kind that most of the joinable terms are of, if there is such a kind. */
static const rp_node *typical_term(const rp_rewriter *r, const rp_indices *terms) {
    const rp_node *typical = NULL;
    uint32_t lead = 0;
    for (uint32_t i = 0; i < terms->count; i++) {
        const rp_node *term = joinable(r->from, r->context, terms->items[i]);
        if (term) {
            typical = lead > 0 ? typical : term;
            lead = are_alike(r->from, typical, term) ? lead + 1 : lead - 1;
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
    rp_indices pieces[2] = {{0}, {0}};
    rp_indices others = {0};
    const rp_node *typical = typical_term(r, &terms);
    for (uint32_t i = 0; i < terms.count; i++) {
        const rp_node *term = joinable(r->from, s, terms.items[i]);
        if (!term || !are_alike(r->from, typical, term)) {
            RP_PUSH(r->arena, &others, r->mapped[terms.items[i]]);
            continue;
        }
        for (uint32_t k = 0; k < term->operand_count; k++) {
            RP_PUSH(r->arena, &pieces[k], r->mapped[term->operands[k]]);
        }
    }
    if (!typical || pieces[0].count < FEWEST_JOINED) {
        return rp_emit(r, node);
    }
    r->source = typical->source;
    rp_value stacks[2] = {0};
    for (int k = 0; k < (int)typical->operand_count; k++) {
        stacks[k] =
            stack(r, &pieces[k], typical->op == RP_OP_MATMUL ? typical->type.rank - 1 - k : 0);
    }
    rp_value sum = rp_emit_reshape(r, rp_emit_like(r, typical, stacks), node->type);
    r->source = node->source;
    for (uint32_t i = 0; i < others.count; i++) {
        sum = RP_APPLY(r, ADD, sum, others.items[i]);
    }
    return sum;
}

static void note_term(const rp_ir *ir, sums *s, rp_value term) {
    s->is_term[term] = s->uses[term] == 1;
    const rp_node *product = joinable(ir, s, term);
    for (int i = 0; product && product->op == RP_OP_MATMUL && i < 2; i++) {
        const rp_node *operand = rp_ir_node(ir, product->operands[i]);
        s->is_stacked[operand->op == RP_OP_PERMUTE ? operand->operands[0] : product->operands[i]] =
            true;
    }
}

rp_ir *rp_join_products(const rp_ir *ir, const rp_target *target) {
    (void)target;
    rp_arena *arena = ir->extents->arena;
    sums s = {rp_count_uses(ir, arena), RP_NEW(arena, bool, ir->nodes.count),
              RP_NEW(arena, bool, ir->nodes.count)};
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        for (int i = 0; i < 2 && node->op == RP_OP_ADD && s.uses[value] > 0; i++) {
            note_term(ir, &s, node->operands[i]);
        }
    }
    return rp_rewrite(ir, ir->extents, join_node, &s);
}
