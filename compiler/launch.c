#include "compiler/launch.h"

#include "base/arithmetic.h"
#include "compiler/tiling.h"

rp_extent rp_lowered_length(const rp_fusion *f, const rp_lowered *lowered, uint32_t axes) {
    rp_extent length = 1;
    for (int axis = 0; axis < lowered->kernel.axis_count; axis++) {
        rp_extent extent = rp_lowered_extent(lowered, lowered->kernel.axes[axis].extent);
        length = rp_has_bit(axes, axis) ? rp_extent_mul(f->ir->extents, length, extent) : length;
    }
    return length;
}

rp_extent rp_lowered_has_work(const rp_fusion *f, const rp_lowered *lowered) {
    const rp_kernel *kernel = &lowered->kernel;
    uint32_t reduced = rp_kernel_axes(kernel, RP_AXIS_REDUCED);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        if (instruction->kind == RP_DO_STORE && !(instruction->axes & reduced)) {
            return 1;
        }
    }
    return rp_extent_min(f->ir->extents, rp_lowered_length(f, lowered, reduced), 1);
}

static void count_work(const rp_fusion *f, const rp_lowered *lowered, rp_launch *launch) {
    rp_extents *table = f->ir->extents;
    const rp_kernel *kernel = &lowered->kernel;
    for (const rp_instruction *at = kernel->body.items;
         at < kernel->body.items + kernel->body.count; at++) {
        if (at->kind == RP_DO_LOAD || at->kind == RP_DO_STORE) {
            rp_extent touched = rp_extent_mul(table, rp_lowered_length(f, lowered, at->axes),
                                              (int64_t)rp_dtype_size(at->dtype));
            rp_extent whole =
                f->plan->buffers.items[lowered->accesses.items[at->immediate].buffer].bytes;
            launch->bytes =
                rp_extent_add(table, launch->bytes, rp_extent_min(table, touched, whole));
        } else if (at->kind >= RP_DO_COMPUTE && rp_dtype_is_float(at->dtype)) {
            rp_extent count =
                rp_lowered_length(f, lowered, at->kind == RP_DO_COMPUTE ? at->axes : ~0U);
            count = rp_extent_mul(table, count, at->kind == RP_DO_PRODUCT ? 2 : 1);
            launch->flops = rp_extent_add(table, launch->flops, count);
        }
    }
}

rp_draft rp_draft_launch(const rp_fusion *f, const rp_lowered *lowered) {
    rp_launch launch = {.kind = lowered->kernel.kind};
    for (uint32_t i = 0; i < lowered->accesses.count; i++) {
        rp_access access = lowered->accesses.items[i];
        RP_PUSH(f->arena, &launch.arguments, {access.buffer, access.byte_offset});
    }
    RP_COPY_VECTOR(f->arena, &launch.parameters, &lowered->parameters);
    RP_COPY_VECTOR(f->arena, &launch.sources, &lowered->sources);
    count_work(f, lowered, &launch);
    return (rp_draft){launch, lowered->kernel};
}

static rp_extent count_tasks(const rp_fusion *f, const rp_lowered *lowered,
                             const rp_tiling *tiling) {
    rp_extents *table = f->ir->extents;
    rp_extent tasks = rp_lowered_has_work(f, lowered);
    for (const rp_cut *cut = tiling->cuts; cut < tiling->cuts + RP_CUTS; cut++) {
        rp_extent padded =
            rp_extent_add(table, rp_lowered_length(f, lowered, cut->axes), cut->chunk - 1);
        tasks = rp_extent_mul(table, tasks, rp_extent_div(table, padded, cut->chunk));
    }
    return tasks;
}

rp_drafts rp_draft_for_cpu(rp_fusion *f, const rp_lowered *lowered, rp_arena *arena) {
    if (lowered->kernel.kind == RP_KERNEL_ATTENTION) {
        return (rp_drafts){1, {rp_draft_attention(f, lowered)}};
    }
    rp_extents *table = f->ir->extents;
    rp_tiling tiling = rp_tile(&lowered->kernel, f->target, arena);
    rp_extent positions =
        rp_lowered_length(f, lowered, rp_kernel_axes(&lowered->kernel, RP_AXIS_REDUCED));
    rp_draft draft = rp_draft_launch(f, lowered);
    draft.launch.tasks = count_tasks(f, lowered, &tiling);
    draft.launch.task_cycles = tiling.task_cycles;
    draft.launch.scratch_bytes = rp_extent_add(
        table, rp_extent_mul(table, positions, tiling.scratch_per_position), tiling.scratch_bytes);
    return (rp_drafts){1, {draft}};
}
