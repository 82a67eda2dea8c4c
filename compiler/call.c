#include "compiler/call.h"

#include "compiler/guard.h"
#include "graph/custom.h"

#include <string.h>

rp_accesses rp_add_call(rp_fusion *f, uint32_t number) {
    const rp_group *group = &f->groups.items[number];
    const rp_node *node = rp_ir_node(f->ir, group->anchor);
    uint32_t inputs = rp_node_input_count(node);
    uint32_t *buffers = RP_NEW(f->arena, uint32_t, node->operand_count);
    memset(buffers, 0xff, node->operand_count * sizeof *buffers);
    rp_accesses accesses = {0};
    for (uint32_t i = 0; i < inputs; i++) {
        rp_value stored = rp_without_reshapes(f->ir, node->operands[i]);
        buffers[i] = f->values[stored].buffer;
        RP_PUSH(f->arena, &accesses, {.value = stored, .buffer = buffers[i]});
    }
    for (uint32_t i = 0; i < group->members.count; i++) {
        rp_value member = group->members.items[i];
        int64_t k = member == group->anchor ? 0 : rp_ir_node(f->ir, member)->attributes[0];
        buffers[inputs + k] = rp_buffer_for(f, member);
        RP_PUSH(f->arena, &accesses,
                {.value = member, .buffer = buffers[inputs + k], .written = true});
    }
    /* The handler writes even the results that nothing reads. */
    for (uint32_t i = inputs; i < node->operand_count; i++) {
        if (buffers[i] == RP_NONE) {
            buffers[i] = rp_buffer_like(f, node->operands[i]);
        }
    }
    uint32_t skip = inputs - RP_GUARD_INPUTS;
    uint32_t failed = node->operand_count - 1;
    rp_call_step call = {
        .source = node->source, .group = number, .skip = buffers[skip], .failed = buffers[failed]};
    for (uint32_t i = 0; i < failed; i++) {
        if (i < skip || i >= inputs) {
            RP_PUSH(f->arena, &call.buffers, buffers[i]);
        }
    }
    RP_PUSH(f->arena, &f->plan->calls, call);
    return accesses;
}
