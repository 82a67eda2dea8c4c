#include "compiler/rewrite.h"

#include "compiler/shape.h"

enum {
    MAX_OPERANDS = 8 /* of an op without effects */
};

rp_node rp_node_of(const rp_rewriter *r, rp_value value) {
    return *rp_ir_node(r->to, value);
}

rp_type rp_type_of(const rp_rewriter *r, rp_value value) {
    return *rp_ir_type(r->to, value);
}

static bool has_overflowed(const rp_node *node) {
    bool overflowed = false;
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        overflowed |=
            rp_op_attribute_is_extent(node->op, i) && node->attributes[i] == RP_EXTENT_INVALID;
    }
    return overflowed;
}

/* The graph was verified, so a pass can go wrong in two ways: by its own fault, or because a value
 * that it adds, such as the windows of a convolution, is larger than any of the graph's. */
static _Noreturn void give_up(rp_rewriter *r, const rp_node *node, rp_status refusal) {
    bool too_large = rp_status_code(refusal) == RP_LIMIT_EXCEEDED || has_overflowed(node);
    rp_status status = rp_fail(
        too_large ? RP_LIMIT_EXCEEDED : RP_INTERNAL_ERROR, "compiling op %u: %s%s", r->source,
        too_large ? "an intermediate value is too large: " : "", rp_status_message(refusal));
    rp_status_free(refusal);
    rp_arena_throw(r->arena, status);
}

static rp_value append(rp_rewriter *r, rp_node node) {
    rp_value value = RP_NONE;
    node.source = r->source;
    rp_status refusal = rp_ir_add(r->to, &node, &value);
    if (refusal) {
        give_up(r, &node, refusal);
    }
    return value;
}

rp_value rp_emit(rp_rewriter *r, const rp_node *node) {
    /* A slot is itself, a copy asks for memory of its own, and an effect happens each time. */
    if (rp_op_describe(node->op)->op_class == RP_OP_CLASS_SLOT || node->op == RP_OP_COPY ||
        rp_op_has_effects(node->op)) {
        return append(r, *node);
    }
    int64_t key[1 + MAX_OPERANDS + RP_MAX_ATTRIBUTES] = {node->op};
    size_t length = 1;
    for (uint32_t i = 0; i < node->operand_count; i++) {
        key[length++] = node->operands[i];
    }
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        key[length++] = node->attributes[i];
    }
    rp_value value = rp_interner_find(&r->known, key, length * sizeof key[0]);
    if (value != RP_NONE) {
        return value;
    }
    value = append(r, *node);
    /* Known before it is simplified, so that a rule which arrives at the same node stops there. */
    rp_intern(r->arena, &r->known, key, length * sizeof key[0], value);
    rp_node added = rp_node_of(r, value);
    rp_value simpler = rp_simplify_node(r, &added);
    /* Extents that only a constraint makes equal are not interchangeable: a constant 1 broadcasts.
     */
    if (simpler == RP_NONE || !rp_type_equal(rp_ir_type(r->to, simpler), &added.type)) {
        return value;
    }
    rp_interner_replace(&r->known, key, length * sizeof key[0], simpler);
    return simpler;
}

uint32_t *rp_count_uses(const rp_ir *ir, rp_arena *arena) {
    uint32_t *uses = RP_NEW(arena, uint32_t, ir->nodes.count);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_OUTPUT].count; i++) {
        uses[ir->slots[RP_SLOT_OUTPUT].items[i].value]++;
    }
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_STATE].count; i++) {
        rp_value update = ir->slots[RP_SLOT_STATE].items[i].update;
        if (update != RP_NONE) {
            uses[update]++;
        }
    }
    for (rp_value value = ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(ir, value);
        uses[value] += rp_op_has_effects(node->op);
        for (uint32_t i = 0; uses[value] > 0 && i < node->operand_count; i++) {
            uses[node->operands[i]]++;
        }
    }
    return uses;
}

static rp_value rewrite_value(rp_rewriter *r, rp_rewrite_rule *rule, rp_value value) {
    rp_node node = *rp_ir_node(r->from, value);
    rp_value few[MAX_OPERANDS];
    rp_value *operands =
        node.operand_count <= MAX_OPERANDS ? few : RP_NEW(r->arena, rp_value, node.operand_count);
    for (uint32_t i = 0; i < node.operand_count; i++) {
        operands[i] = r->mapped[node.operands[i]];
    }
    node.operands = operands;
    r->source = node.source;
    rp_value result = rule(r, value, &node);
    if (node.slot != RP_NONE && node.op != RP_OP_COMMUNICATOR) {
        rp_slot_kind kind = rp_op_slot_kind(node.op);
        r->to->slots[kind].items[node.slot].name = r->from->slots[kind].items[node.slot].name;
    }
    /* For the same reason as in rp_emit. Only specialising starts a new table, and it has no such
     * rewrites. */
    bool comparable = r->from->extents == r->extents;
    return comparable ? rp_emit_reshape(r, result, node.type) : result;
}

rp_ir *rp_rewrite(const rp_ir *from, rp_extents *extents, rp_rewrite_rule *rule, void *context) {
    return rp_rewrite_in_order(from, NULL, extents, rule, context);
}

rp_ir *rp_rewrite_in_order(const rp_ir *from, const rp_value *order, rp_extents *extents,
                           rp_rewrite_rule *rule, void *context) {
    rp_arena *arena = extents->arena;
    rp_ir *to = RP_NEW(arena, rp_ir, 1);
    to->extents = extents;
    static const rp_slot_kind copied[] = {RP_SLOT_DIM, RP_SLOT_RANGE, RP_SLOT_OUTPUT};
    for (size_t kind = 0; kind < sizeof copied / sizeof copied[0]; kind++) {
        for (uint32_t i = 0; i < from->slots[copied[kind]].count; i++) {
            RP_PUSH(arena, &to->slots[copied[kind]], from->slots[copied[kind]].items[i]);
        }
    }
    rp_rewriter r = {
        .arena = arena, .extents = extents, .from = from, .to = to, .context = context};
    r.mapped = RP_NEW(arena, rp_value, from->nodes.count);
    bool *live = rp_ir_live_values(from, arena);
    for (uint32_t at = 0; at < from->nodes.count; at++) {
        rp_value value = order ? order[at] : at;
        r.mapped[value] = live[value] ? rewrite_value(&r, rule, value) : RP_NONE;
    }
    for (uint32_t i = 0; i < from->slots[RP_SLOT_OUTPUT].count; i++) {
        rp_slot *output = &to->slots[RP_SLOT_OUTPUT].items[i];
        output->value = r.mapped[output->value];
    }
    for (uint32_t i = 0; i < from->slots[RP_SLOT_STATE].count; i++) {
        rp_value update = from->slots[RP_SLOT_STATE].items[i].update;
        rp_slot *state = &to->slots[RP_SLOT_STATE].items[i];
        if (update != RP_NONE && r.mapped[update] != state->value) {
            state->update = r.mapped[update];
        }
    }
    /* The source graph's constraints are the ones that are checked, and they imply these. */
    to->constraints.count = 0;
    return to;
}

rp_value rp_emit_like(rp_rewriter *r, const rp_node *node, const rp_value *operands) {
    return rp_emit_op(r, node->op, operands, node->operand_count, node->attributes,
                      node->attribute_count);
}

rp_value rp_emit_op(rp_rewriter *r, rp_op op, const rp_value *operands, size_t operand_count,
                    const int64_t *attributes, size_t attribute_count) {
    return rp_emit(r, &(rp_node){.op = op,
                                 .operands = operands,
                                 .operand_count = (uint32_t)operand_count,
                                 .attributes = attributes,
                                 .attribute_count = (uint32_t)attribute_count});
}

rp_value rp_emit_cast(rp_rewriter *r, rp_value x, rp_dtype dtype) {
    return rp_emit_op(r, RP_OP_CAST, &x, 1, RP_ATTRIBUTES(dtype));
}

rp_value rp_emit_filled(rp_rewriter *r, rp_type type, uint64_t bits) {
    rp_value element =
        rp_emit_op(r, RP_OP_CONSTANT, NULL, 0, RP_ATTRIBUTES(type.dtype, (int64_t)bits));
    return rp_emit_broadcast(r, rp_emit_reshape(r, element, rp_type_collapse(type, ~0U)), type);
}

rp_value rp_emit_number_like(rp_rewriter *r, rp_value x, double number) {
    rp_type type = rp_type_of(r, x);
    return rp_emit_filled(r, type, rp_bits_from_double(type.dtype, number));
}

static rp_value emit_to_shape(rp_rewriter *r, rp_op op, rp_value x, rp_type shape) {
    shape.dtype = rp_type_of(r, x).dtype;
    bool unchanged = rp_type_equal(&shape, rp_ir_type(r->to, x));
    return unchanged ? x : rp_emit_op(r, op, &x, 1, shape.shape, (size_t)shape.rank);
}

rp_value rp_emit_reshape(rp_rewriter *r, rp_value x, rp_type shape) {
    return emit_to_shape(r, RP_OP_RESHAPE, x, shape);
}

rp_value rp_emit_broadcast(rp_rewriter *r, rp_value x, rp_type shape) {
    return emit_to_shape(r, RP_OP_BROADCAST, x, shape);
}

rp_value rp_emit_permute(rp_rewriter *r, rp_value x, const int64_t *axes) {
    return rp_emit_op(r, RP_OP_PERMUTE, &x, 1, axes, (size_t)rp_type_of(r, x).rank);
}

rp_value rp_emit_cut(rp_rewriter *r, rp_value x, int axis, int64_t parts) {
    rp_type type = rp_type_of(r, x);
    for (int later = type.rank++; later > axis; later--) {
        type.shape[later] = type.shape[later - 1];
    }
    type.shape[axis + 1] = type.shape[axis] / parts;
    type.shape[axis] = parts;
    return rp_emit_reshape(r, x, type);
}

rp_value rp_emit_swap(rp_rewriter *r, rp_value x, int axis) {
    int64_t axes[RP_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    axes[axis] = axis + 1;
    axes[axis + 1] = axis;
    return rp_emit_permute(r, x, axes);
}

rp_value rp_emit_transpose(rp_rewriter *r, rp_value x) {
    return rp_emit_swap(r, x, rp_type_of(r, x).rank - 2);
}

rp_value rp_emit_pad(rp_rewriter *r, rp_value x, int axis, rp_extent whole, int64_t step,
                     rp_extent start) {
    rp_type type = rp_type_of(r, x);
    type.shape[axis] = whole;
    rp_value zeros = rp_emit_filled(r, type, 0);
    return rp_emit_op(r, RP_OP_OVERWRITE, RP_OPERANDS(zeros, x), RP_ATTRIBUTES(axis, step, start));
}

rp_value rp_emit_slice(rp_rewriter *r, rp_value x, int axis, int64_t step, rp_extent start,
                       rp_extent length) {
    return rp_emit_op(r, RP_OP_SLICE, &x, 1, RP_ATTRIBUTES(axis, step, start, length));
}

/* An extent such as -n is valid only where it is 0, and the verifier can tell. */
static bool is_always_empty(const rp_rewriter *r, const rp_type *type) {
    bool empty = false;
    for (int axis = 0; axis < type->rank; axis++) {
        empty |= rp_extent_at_most(r->extents, type->shape[axis], 0);
    }
    return empty;
}

rp_value rp_emit_reduce(rp_rewriter *r, rp_value x, rp_op combiner, unsigned axes) {
    rp_type type = rp_type_of(r, x);
    if (is_always_empty(r, &type)) {
        return rp_emit_filled(r, rp_type_collapse(type, axes),
                              rp_combiner_identity(combiner, type.dtype));
    }
    return rp_emit_op(r, RP_OP_REDUCE, &x, 1, RP_ATTRIBUTES(combiner, axes));
}

bool rp_is_uniform_constant(const rp_rewriter *r, rp_value value, uint64_t *out_bits) {
    const rp_node *node = rp_ir_node(r->to, value);
    if (node->op == RP_OP_BROADCAST) {
        node = rp_ir_node(r->to, node->operands[0]);
    }
    if (node->op == RP_OP_RESHAPE) {
        node = rp_ir_node(r->to, node->operands[0]);
    }
    *out_bits = node->op == RP_OP_CONSTANT ? (uint64_t)node->attributes[1] : 0;
    return node->op == RP_OP_CONSTANT;
}
