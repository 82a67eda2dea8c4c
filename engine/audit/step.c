#include "engine/audit/step.h"

#include "engine/reference/evaluate.h"

#include <string.h>

/* Filled with NaN, so that an element that is never written does not pass for a result. */
static void *allocate_tensor(rp_arena *arena, size_t size) {
    char *memory = RP_NEW(arena, char, size + RP_TENSOR_ALIGNMENT);
    return memset(memory + -(uintptr_t)memory % RP_TENSOR_ALIGNMENT, 0xff, size);
}

/* `contents` is NULL for outputs. */
static void *const *copy_slots(const rp_step *step, rp_arena *arena, rp_slot_kind kind,
                               void *const *contents) {
    const rp_ir *ir = step->graph->ir;
    void **copies = RP_NEW(arena, void *, ir->slots[kind].count);
    for (uint32_t i = 0; i < ir->slots[kind].count; i++) {
        const rp_type *type = rp_ir_type(ir, ir->slots[kind].items[i].value);
        rp_array model = {type->dtype, rp_sizes_shape(step->before.sizes, type), NULL};
        copies[i] = allocate_tensor(arena, rp_array_bytes(&model));
        if (contents) {
            memcpy(copies[i], contents[i], rp_array_bytes(&model));
        }
    }
    return copies;
}

rp_run rp_step_copy(const rp_step *step, size_t workspace_bytes, rp_faults *faults,
                    rp_arena *arena) {
    rp_run run = step->before;
    run.inputs = copy_slots(step, arena, RP_SLOT_INPUT, run.inputs);
    run.state = copy_slots(step, arena, RP_SLOT_STATE, run.state);
    run.outputs = copy_slots(step, arena, RP_SLOT_OUTPUT, NULL);
    run.workspace = allocate_tensor(arena, workspace_bytes);
    run.report = rp_faults_add;
    run.context = faults;
    return run;
}
