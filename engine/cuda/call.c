#include "engine/cuda/call.h"

#include "base/dtype.h"
#include "engine/custom.h"
#include "graph/custom.h"

#include <stdlib.h>

typedef struct caller {
    const rp_cuda *cuda;
    rp_medium *medium;
    const rp_node *node;
    const rp_array *arrays; /* on the device */
    uint32_t input_count;
    rp_status error; /* the handler's */
} caller;

static rp_status clear_results(const caller *c) {
    for (uint32_t i = c->input_count; i < c->node->operand_count; i++) {
        RP_TRY(c->medium->clear(c->medium, c->arrays[i].data, rp_array_bytes(&c->arrays[i])));
    }
    return RP_OK;
}

static rp_status call_on_copies(caller *c, rp_array *copies) {
    for (uint32_t i = 0; i < c->node->operand_count; i++) {
        const rp_array *array = &c->arrays[i];
        RP_TRY(rp_array_create(array->dtype, array->shape, &copies[i]));
        if (i < c->input_count) {
            RP_TRY(c->medium->read(c->medium, copies[i].data, array->data, rp_array_bytes(array)));
        }
    }
    c->error = rp_custom_run(c->node, c->cuda->name, NULL, copies);
    for (uint32_t i = c->input_count; i < c->node->operand_count; i++) {
        RP_TRY(c->medium->write(c->medium, c->arrays[i].data, copies[i].data,
                                rp_array_bytes(&copies[i])));
    }
    return RP_OK;
}

static rp_status call_handler(caller *c) {
    if (rp_custom_has_cuda_handler(c->node)) {
        RP_TRY(clear_results(c));
        c->error = rp_custom_run(c->node, c->cuda->name, c->cuda->context.stream, c->arrays);
        return RP_OK;
    }
    rp_array *copies = calloc(c->node->operand_count + 1UL, sizeof *copies);
    if (!copies) {
        return rp_out_of_memory();
    }
    rp_status status = call_on_copies(c, copies);
    for (uint32_t i = 0; i < c->node->operand_count; i++) {
        rp_array_release(&copies[i]);
    }
    free(copies);
    return status;
}

rp_status rp_cuda_call(const rp_cuda_instance *instance, const rp_run *run,
                       const rp_call_step *call, bool *any_failed) {
    const rp_frame *frame = &instance->frame;
    const rp_cuda *cuda = instance->program->cuda;
    const rp_node *node = rp_ir_node(frame->ir, call->source);
    rp_medium *medium = cuda->base.medium;
    if (call->kind != RP_CALL_CUSTOM) {
        uint8_t failed = !rp_frame_exchange(frame, run, call);
        *any_failed |= failed;
        return call->kind == RP_CALL_WAIT
                   ? medium->write(medium, frame->addresses[call->failed], &failed, 1)
                   : RP_OK;
    }
    caller c = {cuda, medium, node, rp_frame_operands(frame, run, call), rp_node_input_count(node),
                RP_OK};
    /* Asking means waiting for the device, so that is done only where the answer can be yes. */
    uint8_t skipped = 0;
    if (*any_failed || frame->plan->checks.count > 0) {
        RP_TRY(medium->read(medium, &skipped, frame->addresses[call->skip], 1));
    }
    rp_status status = skipped ? clear_results(&c) : call_handler(&c);
    uint8_t failed = skipped || c.error;
    if (c.error) {
        *any_failed = true;
        run->report(run->context, (rp_fault){.node = call->source, .error = c.error});
    }
    return status ? status : medium->write(medium, frame->addresses[call->failed], &failed, 1);
}
