#include "engine/cpu/call.h"

#include "engine/cpu/machine.h"
#include "engine/custom.h"
#include "graph/custom.h"

#include <string.h>

bool rp_cpu_call(const rp_instance *instance, const rp_run *run, const rp_call_step *call) {
    const rp_frame *frame = &instance->frame;
    if (call->kind != RP_CALL_CUSTOM) {
        bool is_good = rp_frame_exchange(frame, run, call);
        *frame->addresses[call->failed] = (char)!is_good;
        return is_good;
    }
    const rp_node *node = rp_ir_node(frame->ir, call->source);
    rp_array *arrays = rp_frame_operands(frame, run, call);
    for (uint32_t i = rp_node_input_count(node); i < node->operand_count; i++) {
        size_t count = (size_t)rp_array_count(&arrays[i]);
        memset(arrays[i].data, 0, count * rp_dtype_size(arrays[i].dtype));
    }
    bool skipped = *frame->addresses[call->skip] != 0;
    rp_status error = skipped ? RP_OK : rp_custom_run(node, "cpu", NULL, arrays);
    /* The kernels that follow must not inherit a mode that the handler has set. */
    rp_float_mode_reset();
    *frame->addresses[call->failed] = (char)(skipped || error);
    if (error) {
        run->report(run->context, (rp_fault){.node = call->source, .error = error});
    }
    return !error;
}
