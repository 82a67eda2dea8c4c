/* Checks are made here, in the first pass, because they belong to the ops that the user recorded:
 * simplifying may merge or drop a gather, but its bad index still fails the replay. */
#include "compiler/passes.h"

#include "compiler/shape.h"

typedef struct specialiser {
    rp_extent *extents; /* what each expression of the source has become */
    const rp_buckets *buckets;
    rp_checks *checks;
    rp_guards guards;
} specialiser;

/* The check holds if each element of the witness, as an unsigned number, is below the limit. */
static void add_check(rp_rewriter *r, rp_value witness, rp_extent limit) {
    specialiser *s = r->context;
    unsigned all_axes = (1U << rp_type_of(r, witness).rank) - 1;
    rp_value worst = rp_emit_reduce(r, rp_emit_cast(r, witness, RP_U64), RP_OP_MAX, all_axes);
    RP_PUSH(r->arena, &r->to->slots[RP_SLOT_OUTPUT],
            {.name = "(check)", .value = worst, .update = RP_NONE});
    RP_PUSH(r->arena, s->checks, {.source = r->source, .limit = limit});
    rp_guard_check(r, &s->guards, r->source, worst, limit);
}

static void check_operands(rp_rewriter *r, const rp_node *node) {
    uint64_t divisor = 0;
    if (node->op == RP_OP_GATHER || node->op == RP_OP_SCATTER) {
        rp_extent extent =
            rp_type_of(r, node->operands[0]).shape[node->attributes[node->attribute_count - 1]];
        /* The greatest of no indices is 0, which must pass even on an empty axis. */
        rp_extent count = rp_type_count(r->extents, rp_ir_type(r->to, node->operands[1]));
        add_check(r, node->operands[1],
                  rp_extent_max(r->extents, extent, rp_extent_sub(r->extents, 1, count)));
    } else if (rp_op_checks_divisor(node->op, node->type.dtype) &&
               !(rp_is_uniform_constant(r, node->operands[1], &divisor) && divisor != 0)) {
        add_check(
            r, RP_APPLY(r, EQUAL, node->operands[1], rp_emit_number_like(r, node->operands[1], 0)),
            1);
    }
}

static rp_value specialise_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    specialiser *s = r->context;
    r->source = value;
    if (node->op == RP_OP_COLLECTIVE) {
        return rp_emit_collective(r, &s->guards, s->buckets->of[value], s->extents, value);
    }
    rp_guard_inherit(r, &s->guards, &value, 1);
    if (node->op == RP_OP_CUSTOM) {
        return rp_emit_guarded(r, &s->guards, &value, 1, node);
    }
    if (node->op == RP_OP_COMMUNICATOR) {
        return rp_emit_filled(r, node->type, 0);
    }
    if (node->op == RP_OP_COPY) {
        return node->operands[0];
    }
    int64_t attributes[RP_MAX_ATTRIBUTES];
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        bool is_extent = rp_op_attribute_is_extent(node->op, i);
        attributes[i] =
            is_extent ? rp_extent_value(s->extents, node->attributes[i]) : node->attributes[i];
    }
    rp_node specialised = *node;
    specialised.attributes = attributes;
    rp_value result = rp_emit(r, &specialised);
    check_operands(r, &specialised);
    return result;
}

rp_ir *rp_specialise(const rp_ir *ir, const int64_t *dims, const rp_buckets *buckets,
                     rp_arena *arena, rp_checks *checks) {
    rp_extents *table = rp_ir_create(arena)->extents;
    specialiser s = {RP_NEW(arena, rp_extent, ir->extents->expressions.count), buckets, checks,
                     rp_guards_for(ir, arena)};
    for (uint32_t i = 0; i < ir->extents->expressions.count; i++) {
        const rp_expression *e = &ir->extents->expressions.items[i];
        if (e->kind == RP_EXPRESSION_DIM && dims[e->left] != RP_VARIES) {
            s.extents[i] = rp_extent_is_constant(dims[e->left]) ? dims[e->left] : RP_EXTENT_INVALID;
        } else {
            s.extents[i] = rp_extent_make(table, e->kind, rp_extent_value(s.extents, e->left),
                                          rp_extent_value(s.extents, e->right));
        }
    }
    return rp_rewrite_in_order(ir, buckets->order, table, specialise_node, &s);
}
