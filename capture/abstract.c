/* From a segment, whose extents are numbers, to a relative graph.
 *
 * A draft gives every extent above 1 that the segment states a dim of its own. The verifier then
 * tells, as constraints, which of them the ops require to be equal, and the graph is the draft with
 * those merged. No rule here is about one op, but for the reshape, whose constraint is on the count
 * alone. */
#include "capture/segment.h"

#include "compiler/shape.h"
#include "graph/graph.h"

#include <stdlib.h>

/* An extent beyond this depth gets a dim again, so that a deep network cannot reach the limit. */
enum {
    DEEPEST = 12
};

typedef struct dim {
    int64_t value;
    uint32_t parent;   /* an earlier dim that it equals, or itself */
    rp_extent meaning; /* an expression over earlier dims that it equals, or 0 */
    rp_extent merged;  /* what it is in the graph */
} dim;

typedef struct abstractor {
    const rp_segment *segment;
    rp_arena arena;
    rp_ir *draft;
    rp_value *nodes;   /* by position */
    rp_value *drafted; /* the same, once their extents have been restated */
    RP_VECTOR(dim) dims;
    rp_ir *merged;
    RP_VECTOR(uint64_t) merged_dims;
    rp_graph *graph;
} abstractor;

static rp_extent fresh(abstractor *a, int64_t value) {
    if (value <= 1) {
        return value;
    }
    RP_PUSH(&a->arena, &a->dims, {.value = value, .parent = a->dims.count});
    return rp_ir_add_dim(a->draft);
}

static uint32_t position_of(const abstractor *a, rp_value value) {
    return a->segment->capture->values.items[value].position;
}

static rp_value drafted(const abstractor *a, rp_value value) {
    return a->drafted[position_of(a, value)];
}

static bool is_too_deep(const rp_ir *ir, rp_extent extent) {
    const rp_expression *expression = rp_extent_expression(ir->extents, extent);
    return extent == RP_EXTENT_INVALID || (expression && expression->depth > DEEPEST);
}

/* Where axes are merged, the result's extent is their product. */
static void draft_reshape(abstractor *a, const rp_node *node, int64_t *shape) {
    const rp_type *from = rp_ir_type(a->segment->capture->ir, node->operands[0]);
    const rp_type *symbolic = rp_ir_type(a->draft, drafted(a, node->operands[0]));
    rp_extents *table = a->draft->extents;
    rp_reshape_pieces pieces = rp_cut_reshape(table, from, &node->type);
    for (int i = 0; i < pieces.count; i++) {
        int first = pieces.from[i];
        int count = pieces.from[i + 1] - first;
        for (int axis = pieces.to[i]; axis < pieces.to[i + 1]; axis++) {
            int64_t extent = node->type.shape[axis];
            bool is_all =
                extent > 1 && extent == rp_extent_product(table, from->shape + first, count);
            shape[axis] = is_all ? rp_extent_product(table, symbolic->shape + first, count)
                                 : RP_EXTENT_INVALID;
            shape[axis] = is_too_deep(a->draft, shape[axis]) ? fresh(a, extent) : shape[axis];
        }
    }
}

static rp_status draft_node(abstractor *a, const rp_node *node, rp_part part, rp_value *out_value) {
    rp_value *operands = RP_NEW(&a->arena, rp_value, node->operand_count);
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] =
            (node->op == RP_OP_RESULT ? a->nodes : a->drafted)[position_of(a, node->operands[i])];
    }
    int64_t *attributes =
        rp_arena_copy(&a->arena, node->attributes, node->attribute_count, sizeof(int64_t));
    if (node->op == RP_OP_RESHAPE) {
        draft_reshape(a, node, attributes);
    } else if (node->op == RP_OP_RANDOM) {
        attributes[0] -= (int64_t)a->segment->first_draw;
    }
    for (uint32_t i = 0; i < node->attribute_count && node->op != RP_OP_RESHAPE; i++) {
        if (part == RP_PART_RANGED_NODE && i == RP_SLICE_START) {
            attributes[i] = rp_ir_add_range(a->draft);
        } else if (rp_op_attribute_is_extent(node->op, i)) {
            attributes[i] = fresh(a, attributes[i]);
        }
    }
    rp_node symbolic = *node;
    symbolic.operands = operands;
    symbolic.attributes = attributes;
    return rp_ir_add(a->draft, &symbolic, out_value);
}

static rp_status draft_slot(abstractor *a, const rp_node *node, rp_part part, rp_value *out_value) {
    static const rp_op ops[] = {[RP_PART_SCALAR] = RP_OP_SCALAR,
                                [RP_PART_INPUT] = RP_OP_INPUT,
                                [RP_PART_STATE] = RP_OP_STATE};
    int64_t attributes[1 + RP_MAX_RANK] = {node->type.dtype};
    for (int axis = 0; axis < node->type.rank; axis++) {
        attributes[1 + axis] = fresh(a, node->type.shape[axis]);
    }
    rp_node slot = {.op = ops[part],
                    .attributes = attributes,
                    .attribute_count = 1 + (uint32_t)node->type.rank};
    return rp_ir_add(a->draft, &slot, out_value);
}

/* An extent that an op derives must be the constant 1 or 0 where the segment has that, since later
 * ops may broadcast it. A broadcast that repeats nothing restates it. */
static rp_status restate_extents(abstractor *a, const rp_node *node, rp_value *value) {
    rp_type type = *rp_ir_type(a->draft, *value);
    bool restated = false;
    for (int axis = 0; axis < type.rank; axis++) {
        int64_t extent = node->type.shape[axis];
        if (extent <= 1 ? type.shape[axis] != extent : is_too_deep(a->draft, type.shape[axis])) {
            type.shape[axis] = fresh(a, extent);
            restated = true;
        }
    }
    rp_value operand = *value;
    rp_node broadcast = {
        RP_OP_BROADCAST, 1, (uint32_t)type.rank, node->source, &operand, type.shape, 0, {0}};
    return restated ? rp_ir_add(a->draft, &broadcast, value) : RP_OK;
}

static rp_status write_draft(abstractor *a) {
    const rp_segment *segment = a->segment;
    rp_ir *draft = a->draft = rp_ir_create(&a->arena);
    a->nodes = RP_NEW(&a->arena, rp_value, segment->outline.members.count);
    a->drafted = RP_NEW(&a->arena, rp_value, segment->outline.members.count);
    for (uint32_t i = 0; i < segment->outline.members.count; i++) {
        rp_member member = segment->outline.members.items[i];
        const rp_node *node = rp_ir_node(segment->capture->ir, member.value);
        RP_TRY((member.part <= RP_PART_RANGED_NODE ? draft_node : draft_slot)(a, node, member.part,
                                                                              &a->nodes[i]));
        a->drafted[i] = a->nodes[i];
        RP_TRY(restate_extents(a, node, &a->drafted[i]));
    }
    for (uint32_t i = 0; i < segment->outline.members.count; i++) {
        rp_member member = segment->outline.members.items[i];
        if (member.part == RP_PART_STATE) {
            RP_TRY(rp_ir_set_update(draft, rp_ir_node(draft, a->drafted[i])->slot,
                                    drafted(a, member.update)));
        }
    }
    for (uint32_t i = 0; i < segment->outputs.count; i++) {
        RP_TRY(rp_ir_add_output(draft, drafted(a, segment->outputs.items[i])));
    }
    return RP_OK;
}

static uint32_t root_of(const abstractor *a, uint32_t number) {
    dim *dims = a->dims.items;
    while (dims[number].parent != number) {
        number = dims[number].parent = dims[dims[number].parent].parent;
    }
    return number;
}

/* The dim that stands for the extent, or RP_NONE if that is no dim. */
static uint32_t class_of(const abstractor *a, rp_extent extent) {
    const rp_expression *expression = rp_extent_expression(a->draft->extents, extent);
    return expression && expression->kind == RP_EXPRESSION_DIM
               ? root_of(a, (uint32_t)expression->left)
               : RP_NONE;
}

/* Recurses to the depth of the expression, as `translate` does. */
static bool uses_only_dims_before(const abstractor *a, rp_extent extent, uint32_t limit) {
    const rp_expression *e = rp_extent_expression(a->draft->extents, extent);
    if (!e || e->kind <= RP_EXPRESSION_START) {
        return !e || class_of(a, extent) < limit;
    }
    return uses_only_dims_before(a, e->left, limit) && uses_only_dims_before(a, e->right, limit);
}

static void define(abstractor *a, rp_extent extent, rp_extent meaning) {
    uint32_t number = class_of(a, extent);
    if (number != RP_NONE && !a->dims.items[number].meaning && !is_too_deep(a->draft, meaning) &&
        uses_only_dims_before(a, meaning, number)) {
        a->dims.items[number].meaning = meaning;
    }
}

static void unify(abstractor *a) {
    const rp_constraint *first = a->draft->constraints.items;
    const rp_constraint *end = first + a->draft->constraints.count;
    for (const rp_constraint *c = first; c < end; c++) {
        uint32_t left = class_of(a, c->left);
        uint32_t right = class_of(a, c->right);
        if (c->equal && c->unless_zero == 1 && left != RP_NONE && right != RP_NONE) {
            a->dims.items[left > right ? left : right].parent = left > right ? right : left;
        }
    }
    for (const rp_constraint *c = first; c < end; c++) {
        if (c->equal && c->unless_zero == 1) {
            define(a, c->left, c->right);
            define(a, c->right, c->left);
        }
    }
}

static rp_extent translate(const abstractor *a, rp_extent extent) {
    const rp_expression *e = rp_extent_expression(a->draft->extents, extent);
    if (!e || e->kind == RP_EXPRESSION_DIM) {
        return e ? a->dims.items[class_of(a, extent)].merged : extent;
    }
    rp_extent left = translate(a, e->left);
    return rp_extent_make(a->merged->extents, e->kind, left, translate(a, e->right));
}

static void declare_dims(abstractor *a) {
    for (uint32_t i = 0; i < a->dims.count; i++) {
        dim *d = &a->dims.items[i];
        d->merged = d->meaning ? translate(a, d->meaning) : RP_EXTENT_INVALID;
        if (d->parent == i && is_too_deep(a->merged, d->merged)) {
            d->merged = rp_ir_add_dim(a->merged);
            RP_PUSH(&a->arena, &a->merged_dims, (uint64_t)d->value);
        }
    }
    for (uint32_t i = 0; i < a->draft->slots[RP_SLOT_RANGE].count; i++) {
        rp_ir_add_range(a->merged);
    }
}

static rp_status write_merged(abstractor *a) {
    const rp_ir *draft = a->draft;
    rp_ir *merged = a->merged = rp_ir_create(&a->arena);
    declare_dims(a);
    for (rp_value value = 0; value < draft->nodes.count; value++) {
        rp_node node = *rp_ir_node(draft, value);
        int64_t attributes[RP_MAX_ATTRIBUTES];
        for (uint32_t i = 0; i < node.attribute_count; i++) {
            attributes[i] = rp_op_attribute_is_extent(node.op, i) ? translate(a, node.attributes[i])
                                                                  : node.attributes[i];
        }
        node.attributes = attributes;
        RP_TRY(rp_ir_add(merged, &node, &(rp_value){0}));
    }
    for (uint32_t i = 0; i < draft->slots[RP_SLOT_STATE].count; i++) {
        RP_TRY(rp_ir_set_update(merged, i, draft->slots[RP_SLOT_STATE].items[i].update));
    }
    merged->slots[RP_SLOT_OUTPUT] = draft->slots[RP_SLOT_OUTPUT];
    merged->labels = a->segment->capture->ir->labels;
    return RP_OK;
}

static rp_status abstract(void *context) {
    abstractor *a = context;
    RP_TRY(write_draft(a));
    unify(a);
    RP_TRY(write_merged(a));
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t i = 0; i < a->merged->slots[kind].count; i++) {
            RP_TRY(rp_ir_name_slot(a->merged, kind, i,
                                   rp_arena_format(&a->arena, "%s%u", rp_slot_kind_name(kind), i)));
        }
    }
    return rp_graph_from_ir(a->merged, &a->graph);
}

rp_status rp_segment_abstract(const rp_segment *segment, rp_graph **out_graph,
                              uint64_t **out_dims) {
    abstractor a = {.segment = segment};
    rp_status status = rp_arena_guard(&a.arena, abstract, &a);
    uint64_t *dims = status ? NULL : calloc((size_t)a.merged_dims.count + 1, sizeof *dims);
    for (uint32_t i = 0; dims && i < a.merged_dims.count; i++) {
        dims[i] = a.merged_dims.items[i];
    }
    rp_arena_release(&a.arena);
    if (!dims) {
        rp_graph_release(a.graph);
        return status ? status : rp_out_of_memory();
    }
    *out_graph = a.graph;
    *out_dims = dims;
    return RP_OK;
}
