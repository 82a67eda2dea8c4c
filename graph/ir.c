#include "graph/ir.h"

#include "base/text.h"
#include "graph/print.h"
#include "graph/verify.h"

#include <string.h>

enum {
    MAX_NAME = 1024
};

rp_ir *rp_ir_create(rp_arena *arena) {
    rp_ir *ir = RP_NEW(arena, rp_ir, 1);
    ir->extents = RP_NEW(arena, rp_extents, 1);
    ir->extents->arena = arena;
    return ir;
}

static uint32_t add_slot(rp_ir *ir, rp_slot_kind kind, rp_value value) {
    RP_PUSH(ir->extents->arena, &ir->slots[kind], {.name = "", .value = value, .update = RP_NONE});
    return ir->slots[kind].count - 1;
}

rp_slot_kind rp_op_slot_kind(rp_op op) {
    return op == RP_OP_INPUT    ? RP_SLOT_INPUT
           : op == RP_OP_STATE  ? RP_SLOT_STATE
           : op == RP_OP_SCALAR ? RP_SLOT_SCALAR
                                : RP_SLOT_COMMUNICATOR;
}

rp_status rp_ir_add(rp_ir *ir, const rp_node *node, rp_value *out_value) {
    rp_arena *arena = ir->extents->arena;
    uint32_t constraints = ir->constraints.count;
    /* It is built in its place, and counts only once it is verified. */
    rp_node *added = RP_APPEND(arena, &ir->nodes);
    rp_value value = --ir->nodes.count;
    added->op = node->op;
    added->operands = node->operands;
    added->operand_count = node->operand_count;
    added->attributes = node->attributes;
    added->attribute_count = node->attribute_count;
    added->source = node->source;
    rp_status status = rp_verify_node(ir, added);
    if (status) {
        ir->constraints.count = constraints;
        return status;
    }
    int64_t *attributes =
        RP_NEW(arena, int64_t, node->attribute_count + (node->operand_count + 1) / 2);
    rp_value *operands = (rp_value *)(attributes + node->attribute_count);
    for (uint32_t i = 0; i < node->attribute_count; i++) {
        attributes[i] = node->attributes[i];
    }
    for (uint32_t i = 0; i < node->operand_count; i++) {
        operands[i] = node->operands[i];
    }
    added->attributes = attributes;
    added->operands = operands;
    bool declares = rp_op_describe(node->op)->op_class == RP_OP_CLASS_SLOT;
    added->slot = declares ? add_slot(ir, rp_op_slot_kind(node->op), value) : RP_NONE;
    if (node->op == RP_OP_RANDOM && (uint64_t)attributes[0] >= ir->draws) {
        ir->draws = (uint64_t)attributes[0] + 1;
    }
    ir->nodes.count++;
    *out_value = value;
    return RP_OK;
}

rp_extent rp_ir_add_dim(rp_ir *ir) {
    return rp_extent_make(ir->extents, RP_EXPRESSION_DIM, add_slot(ir, RP_SLOT_DIM, RP_NONE), 0);
}

rp_extent rp_ir_add_range(rp_ir *ir) {
    return rp_extent_make(ir->extents, RP_EXPRESSION_START, add_slot(ir, RP_SLOT_RANGE, RP_NONE),
                          0);
}

rp_status rp_ir_add_output(rp_ir *ir, rp_value value) {
    if (value >= ir->nodes.count) {
        return rp_fail(RP_INVALID_ARGUMENT, "the value of an output is not defined");
    }
    add_slot(ir, RP_SLOT_OUTPUT, value);
    return RP_OK;
}

rp_status rp_ir_set_update(rp_ir *ir, uint32_t state, rp_value value) {
    if (state >= ir->slots[RP_SLOT_STATE].count || value >= ir->nodes.count) {
        return rp_fail(RP_INVALID_ARGUMENT, "the state or the value of an update is not defined");
    }
    rp_slot *slot = &ir->slots[RP_SLOT_STATE].items[state];
    if (slot->update != RP_NONE) {
        return rp_fail(RP_INVALID_ARGUMENT, "state \"%s\" has an update already", slot->name);
    }
    uint32_t constraints = ir->constraints.count;
    rp_status status = rp_verify_update(ir, slot->value, value);
    if (status) {
        ir->constraints.count = constraints;
        return rp_status_prefix(status, "state \"%s\"", slot->name);
    }
    slot->update = value;
    return RP_OK;
}

uint32_t rp_ir_find_slot(const rp_ir *ir, rp_slot_kind kind, const char *name) {
    return rp_interner_find(&ir->names[kind], name, strlen(name));
}

rp_status rp_ir_name_slot(rp_ir *ir, rp_slot_kind kind, uint32_t index, const char *name) {
    size_t size = name ? strlen(name) : 0;
    if (size == 0 || size > MAX_NAME || rp_printable_length(name, size) != size) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "the name of %s %u must be 1 to %d bytes of printable UTF-8",
                       rp_slot_kind_name(kind), index, MAX_NAME);
    }
    for (rp_slot_kind other = 0; other < RP_SLOT_KINDS; other++) {
        bool one_space = (other == RP_SLOT_OUTPUT) == (kind == RP_SLOT_OUTPUT);
        if (one_space && rp_ir_find_slot(ir, other, name) != RP_NONE) {
            return rp_fail(RP_INVALID_ARGUMENT, "the name \"%s\" is taken by another %s", name,
                           rp_slot_kind_name(other));
        }
    }
    rp_arena *arena = ir->extents->arena;
    rp_intern(arena, &ir->names[kind], name, size, index);
    ir->slots[kind].items[index].name = rp_arena_copy(arena, name, size + 1, 1);
    return RP_OK;
}

bool *rp_ir_live_values(const rp_ir *ir, rp_arena *arena) {
    bool *live = RP_NEW(arena, bool, ir->nodes.count);
    for (int kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
            const rp_slot *slot = &ir->slots[kind].items[i];
            if (slot->value != RP_NONE) {
                live[slot->value] = true;
            }
            if (slot->update != RP_NONE) {
                live[slot->update] = true;
            }
        }
    }
    for (rp_value value = ir->nodes.count; value-- > 0;) {
        const rp_node *node = rp_ir_node(ir, value);
        live[value] |= rp_op_has_effects(node->op);
        for (uint32_t i = 0; live[value] && i < node->operand_count; i++) {
            live[node->operands[i]] = true;
        }
    }
    return live;
}

rp_value rp_ir_first_effect(const rp_ir *ir) {
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        if (rp_op_has_effects(rp_ir_node(ir, value)->op)) {
            return value;
        }
    }
    return RP_NONE;
}

rp_extent rp_type_count(rp_extents *table, const rp_type *type) {
    return rp_extent_product(table, type->shape, type->rank);
}
