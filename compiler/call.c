#include "compiler/call.h"

#include "compiler/guard.h"
#include "graph/custom.h"

#include <string.h>

/* The buffer of each operand: the inputs, the guards, the results and the flag. */
static uint32_t *list_buffers(rp_fusion *f, const rp_group *group, rp_accesses *out_accesses) {
    const rp_node *node = rp_ir_node(f->ir, group->anchor);
    uint32_t inputs = rp_node_input_count(node);
    uint32_t *buffers = RP_NEW(f->arena, uint32_t, node->operand_count);
    memset(buffers, 0xff, node->operand_count * sizeof *buffers);
    /* The last input only keeps fusion from reordering calls. The schedule does that by itself. */
    for (uint32_t i = 0; i + 1 < inputs; i++) {
        rp_value stored = rp_without_reshapes(f->ir, node->operands[i]);
        buffers[i] = f->values[stored].buffer;
        RP_PUSH(f->arena, out_accesses, {.value = stored, .buffer = buffers[i]});
    }
    for (uint32_t i = 0; i < group->members.count; i++) {
        rp_value member = group->members.items[i];
        int64_t k = member == group->anchor ? 0 : rp_ir_node(f->ir, member)->attributes[0];
        buffers[inputs + k] = rp_buffer_for(f, member);
        RP_PUSH(f->arena, out_accesses,
                {.value = member, .buffer = buffers[inputs + k], .written = true});
    }
    /* A call writes even the results that nothing reads. */
    for (uint32_t i = inputs; i < node->operand_count; i++) {
        if (buffers[i] == RP_NONE) {
            buffers[i] = rp_buffer_like(f, node->operands[i]);
        }
    }
    return buffers;
}

static uint32_t whole_of(const rp_plan *plan, uint32_t buffer) {
    const rp_plan_buffer *own = &plan->buffers.items[buffer];
    return own->place == RP_PLACE_PART ? own->slot : buffer;
}

rp_accesses rp_add_call(rp_fusion *f, uint32_t number) {
    const rp_group *group = &f->groups.items[number];
    const rp_node *node = rp_ir_node(f->ir, group->anchor);
    rp_accesses accesses = {0};
    const uint32_t *buffers = list_buffers(f, group, &accesses);
    uint32_t inputs = rp_node_input_count(node);
    uint32_t skip = inputs - RP_GUARD_INPUTS;
    uint32_t failed = node->operand_count - 1;
    rp_call_step call = {
        .source = node->source, .group = number, .skip = buffers[skip], .failed = buffers[failed]};
    const rp_bucket *bucket = rp_bucket_of(f->buckets, node->source);
    if (bucket) {
        RP_PUSH(f->arena, &call.buffers, whole_of(f->plan, buffers[skip > 0 ? 0 : inputs]));
        RP_PUSH(f->arena, &call.buffers, whole_of(f->plan, buffers[inputs]));
        call.kind = RP_CALL_START;
        call.exchange = f->exchange_count++;
        call.fingerprint = bucket->fingerprint;
        RP_PUSH(f->arena, &f->plan->calls, call);
        call.kind = RP_CALL_WAIT;
    }
    for (uint32_t i = 0; !bucket && i < failed; i++) {
        if (i < skip || i >= inputs) {
            RP_PUSH(f->arena, &call.buffers, buffers[i]);
        }
    }
    RP_PUSH(f->arena, &f->plan->calls, call);
    return accesses;
}

static bool is_shared_bucket(const rp_fusion *f, const rp_node *node) {
    const rp_bucket *bucket =
        node->op == RP_OP_CUSTOM ? rp_bucket_of(f->buckets, node->source) : NULL;
    return bucket && bucket->members.count > 1;
}

static void place_operands(rp_fusion *f, rp_value call) {
    const rp_node *node = rp_ir_node(f->ir, call);
    uint32_t sent = rp_add_buffer(f, RP_PLACE_WORKSPACE, 0);
    rp_extent bytes = 0;
    for (uint32_t i = 0; i < rp_node_input_count(node) - RP_GUARD_INPUTS; i++) {
        uint32_t part = rp_add_part(f, sent, bytes, node->operands[i]);
        bytes += f->plan->buffers.items[part].bytes;
    }
    f->plan->buffers.items[sent].bytes = bytes;
    rp_add_part(f, rp_add_buffer(f, RP_PLACE_WORKSPACE, bytes), 0, call);
}

void rp_place_buckets(rp_fusion *f) {
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(f->ir, value);
        const rp_node *call =
            node->op == RP_OP_RESULT ? rp_ir_node(f->ir, node->operands[0]) : NULL;
        if (is_shared_bucket(f, node)) {
            place_operands(f, value);
        } else if (call && is_shared_bucket(f, call) &&
                   node->attributes[0] + 1 < rp_custom_result_count(call)) {
            uint32_t operand = f->values[call->operands[node->attributes[0]]].buffer;
            rp_add_part(f, whole_of(f->plan, f->values[node->operands[0]].buffer),
                        f->plan->buffers.items[operand].offset, value);
        }
    }
}
