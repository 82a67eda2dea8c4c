#include "compiler/guard.h"

#include "graph/custom.h"

#include <string.h>

static const rp_type flag_type = {.dtype = RP_BOOL};

rp_guards rp_guards_for(const rp_ir *ir, rp_arena *arena) {
    return rp_ir_first_effect(ir) == RP_NONE
               ? (rp_guards){0}
               : (rp_guards){RP_NEW(arena, rp_value, ir->nodes.count), RP_NONE};
}

static bool includes(const rp_rewriter *r, rp_value whole, rp_value part) {
    if (part == RP_NONE || part == whole) {
        return true;
    }
    const rp_node *node = whole == RP_NONE ? NULL : rp_ir_node(r->to, whole);
    return node && node->op == RP_OP_OR && (node->operands[0] == part || node->operands[1] == part);
}

static rp_value either(rp_rewriter *r, rp_value a, rp_value b) {
    return includes(r, a, b) ? a : includes(r, b, a) ? b : RP_APPLY(r, OR, a, b);
}

static void mark(rp_guards *guards, const rp_value *values, uint32_t count, rp_value spoiled) {
    for (uint32_t i = 0; i < count; i++) {
        guards->spoiled[values[i]] = spoiled;
    }
}

void rp_guard_inherit(rp_rewriter *r, rp_guards *guards, const rp_value *values, uint32_t count) {
    if (!guards->spoiled) {
        return;
    }
    rp_value spoiled = RP_NONE;
    for (const rp_value *value = values; value < values + count; value++) {
        const rp_node *node = rp_ir_node(r->from, *value);
        for (uint32_t i = 0; i < node->operand_count; i++) {
            spoiled = either(r, spoiled, guards->spoiled[node->operands[i]]);
        }
    }
    mark(guards, values, count, spoiled);
}

void rp_guard_check(rp_rewriter *r, rp_guards *guards, rp_value value, rp_value witness,
                    rp_extent limit) {
    if (!guards->spoiled) {
        return;
    }
    rp_value bound = rp_emit_cast(r, rp_emit_op(r, RP_OP_EXTENT, NULL, 0, &limit, 1), RP_U64);
    rp_value failed = RP_APPLY(r, LESS_EQUAL, bound, rp_emit_reshape(r, witness, flag_type));
    guards->spoiled[value] = either(r, guards->spoiled[value], failed);
}

rp_value rp_emit_guarded(rp_rewriter *r, rp_guards *guards, const rp_value *values,
                         uint32_t value_count, const rp_node *node) {
    uint32_t inputs = rp_node_input_count(node);
    uint32_t results = rp_custom_result_count(node);
    rp_value no = rp_emit_filled(r, flag_type, 0);
    rp_value *operands = RP_NEW(r->arena, rp_value, node->operand_count + RP_GUARD_INPUTS + 1);
    uint32_t count = 0;
    for (uint32_t i = 0; i < inputs; i++) {
        operands[count++] = node->operands[i];
    }
    operands[count++] = guards->spoiled[*values] == RP_NONE ? no : guards->spoiled[*values];
    operands[count++] = guards->previous == RP_NONE ? no : guards->previous;
    for (uint32_t k = 0; k < results; k++) {
        operands[count++] = node->operands[inputs + k];
    }
    operands[count++] = no;

    int64_t attributes[RP_MAX_ATTRIBUTES];
    memcpy(attributes, node->attributes, node->attribute_count * sizeof attributes[0]);
    attributes[RP_CUSTOM_INPUTS] += RP_GUARD_INPUTS;
    rp_value op = rp_emit_op(r, RP_OP_CUSTOM, operands, count, attributes, node->attribute_count);
    guards->previous = results ? rp_emit_op(r, RP_OP_RESULT, &op, 1, RP_ATTRIBUTES(results)) : op;
    mark(guards, values, value_count, guards->previous);
    return results ? op : rp_emit_filled(r, node->type, 0);
}
