#include "engine/fault.h"

#include "graph/print.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

void rp_faults_add(void *faults, rp_fault fault) {
    rp_faults *list = faults;
    rp_fault *items = realloc(list->items, ((size_t)list->count + 1) * sizeof *items);
    if (!items) {
        list->incomplete = true;
        rp_status_free(fault.error);
        return;
    }
    list->items = items;
    uint32_t at = list->count++;
    for (; at > 0 && items[at - 1].node > fault.node; at--) {
        items[at] = items[at - 1];
    }
    items[at] = fault;
}

void rp_faults_release(rp_faults *faults) {
    for (uint32_t i = 0; i < faults->count; i++) {
        rp_status_free(faults->items[i].error);
    }
    free(faults->items);
    *faults = (rp_faults){0};
}

static bool takes_indices(const rp_node *node) {
    return node->op == RP_OP_GATHER || node->op == RP_OP_SCATTER;
}

rp_fault rp_fault_at(const rp_ir *ir, const rp_sizes *sizes, rp_value node, int64_t index) {
    const rp_node *op = rp_ir_node(ir, node);
    rp_fault fault = {.node = node, .index = index};
    if (takes_indices(op)) {
        int64_t axis = op->attributes[op->op == RP_OP_SCATTER ? RP_COMBINED_AXES : 0];
        fault.extent = rp_extent_value(sizes->values, rp_ir_type(ir, op->operands[0])->shape[axis]);
    }
    return fault;
}

rp_status rp_fault_describe(const rp_ir *ir, rp_fault fault) {
    rp_phrase op = rp_node_phrase(ir, fault.node);
    if (fault.error) {
        return rp_status_prefix(rp_status_copy(fault.error), "%s", op.text);
    }
    if (!takes_indices(rp_ir_node(ir, fault.node))) {
        return rp_fail(RP_DIVISION_BY_ZERO, "%s: integer division by zero", op.text);
    }
    return rp_fail(RP_OUT_OF_RANGE, "%s: index %" PRId64 " is out of range for an axis of %" PRId64,
                   op.text, fault.index, fault.extent);
}

uint32_t *rp_faults_spread(const rp_faults *faults, const rp_ir *ir) {
    uint32_t *causes = faults->incomplete ? NULL : malloc(ir->nodes.count * sizeof *causes);
    if (!causes) {
        return NULL;
    }
    memset(causes, 0xff, ir->nodes.count * sizeof *causes);
    for (uint32_t position = faults->count; position-- > 0;) {
        causes[faults->items[position].node] = position;
    }
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        for (uint32_t operand = 0; operand < node->operand_count; operand++) {
            uint32_t cause = causes[node->operands[operand]];
            causes[value] = cause < causes[value] ? cause : causes[value];
        }
    }
    return causes;
}

rp_claim *rp_faults_claim(const rp_faults *faults, const rp_ir *ir, uint32_t cause,
                          const rp_claim *root) {
    return cause == RP_NONE
               ? NULL
               : rp_claim_with_cause(root, rp_fault_describe(ir, faults->items[cause]));
}
