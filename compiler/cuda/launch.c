/* The launches of a plan for a GPU. */
#include "compiler/cuda/launch.h"

#include "base/arithmetic.h"
#include "compiler/cuda/grid.h"

static rp_extent length_of(const rp_fusion *f, const rp_lowered *lowered, rp_axis_role role) {
    return rp_lowered_length(f, lowered, rp_kernel_axes(&lowered->kernel, role));
}

static rp_extent count_tiles(const rp_fusion *f, const rp_lowered *lowered, rp_axis_role role) {
    rp_extents *table = f->ir->extents;
    return rp_extent_div(table, rp_extent_add(table, length_of(f, lowered, role), RP_TILE - 1),
                         RP_TILE);
}

static rp_extent count_tasks(const rp_fusion *f, const rp_lowered *lowered, const rp_grid *grid) {
    rp_extent factors[] = {rp_lowered_has_work(f, lowered), length_of(f, lowered, RP_AXIS_PARALLEL),
                           count_tiles(f, lowered, RP_AXIS_ROW),
                           count_tiles(f, lowered, RP_AXIS_COLUMN),
                           lowered->kernel.kind == RP_KERNEL_SCATTER ? grid->workers : 1};
    return rp_extent_product(f->ir->extents, factors, RP_COUNT_OF(factors));
}

static rp_draft on_grid(rp_draft draft, const rp_grid *grid, rp_extent tasks) {
    draft.launch.tasks = tasks;
    draft.launch.block_threads = (uint32_t)grid->threads;
    draft.launch.block_tasks = (uint32_t)grid->tasks;
    return draft;
}

rp_draft rp_draft_kernel(rp_fusion *f, const rp_lowered *lowered) {
    rp_grid grid = rp_choose_grid(&lowered->kernel);
    rp_draft draft = on_grid(rp_draft_launch(f, lowered), &grid, count_tasks(f, lowered, &grid));
    if (lowered->kernel.kind == RP_KERNEL_SORT) {
        rp_extent bytes =
            rp_extent_mul(f->ir->extents, rp_lowered_length(f, lowered, ~0U), RP_SORT_SCRATCH);
        RP_PUSH(f->arena, &draft.launch.arguments,
                {rp_add_buffer(f, RP_PLACE_WORKSPACE, bytes), 0});
        draft.kernel.argument_count++;
    }
    return draft;
}

rp_drafts rp_draft_for_gpu(rp_fusion *f, uint32_t group, const rp_lowered *lowered,
                           rp_arena *arena) {
    const rp_kernel *kernel = &lowered->kernel;
    uint32_t product = rp_kernel_find(kernel, RP_DO_PRODUCT);
    if (product != RP_NONE && rp_dtype_is_float(rp_kernel_at(kernel, product)->dtype)) {
        return rp_draft_product(f, group, lowered, arena);
    }
    return (rp_drafts){1, {rp_draft_kernel(f, lowered)}};
}

rp_draft rp_draft_verdict(rp_fusion *f) {
    const rp_checks *checks = &f->plan->checks;
    rp_extent bytes = (rp_extent)(checks->count * sizeof(uint64_t));
    rp_draft draft = {{.kind = RP_KERNEL_VERDICT, .bytes = 2 * bytes}, {.kind = RP_KERNEL_VERDICT}};
    rp_launch *launch = &draft.launch;
    RP_PUSH(f->arena, &launch->arguments, {f->plan->guard, 0});
    RP_PUSH(f->arena, &launch->arguments, {rp_add_buffer(f, RP_PLACE_REPORT, bytes), 0});
    for (const rp_check *check = checks->items; check < checks->items + checks->count; check++) {
        RP_PUSH(f->arena, &launch->arguments, {check->buffer, 0});
        RP_PUSH(f->arena, &launch->parameters, check->limit);
        RP_PUSH(f->arena, &launch->sources, check->source);
    }
    rp_grid grid = rp_choose_grid(&draft.kernel);
    return on_grid(draft, &grid, checks->count);
}
