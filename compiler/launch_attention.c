#include "compiler/launch.h"

#include "compiler/tiling.h"

static rp_extent count_pieces(rp_extents *table, rp_extent length, int64_t chunk) {
    return rp_extent_div(table, rp_extent_add(table, length, chunk - 1), chunk);
}

/* Those of one head that causality does not hide. */
static rp_extent count_scores(rp_extents *table, const rp_extent *lengths, bool is_causal) {
    if (!is_causal) {
        return rp_extent_mul(table, lengths[RP_AXIS_ROW], lengths[RP_AXIS_COLUMN]);
    }
    rp_extent seen = rp_extent_min(table, lengths[RP_AXIS_ROW], lengths[RP_AXIS_COLUMN]);
    rp_extent twice_hidden = rp_extent_mul(table, seen, rp_extent_add(table, seen, -1));
    return rp_extent_sub(table, rp_extent_mul(table, lengths[RP_AXIS_ROW], seen),
                         rp_extent_div(table, twice_hidden, 2));
}

/* Of the products, each counted once however many tasks compute it. */
static rp_extent count_flops(rp_extents *table, const rp_extent *lengths,
                             const rp_attention_parts *parts) {
    int64_t key_width = lengths[RP_AXIS_REDUCED];
    int64_t value_width = lengths[RP_AXIS_CARRIED];
    int64_t terms = key_width + value_width;
    terms += parts->results[RP_PART_QUERY] != RP_NONE ? key_width : 0;
    terms += parts->results[RP_PART_KEY] != RP_NONE ? key_width : 0;
    terms += parts->results[RP_PART_VALUE] != RP_NONE ? value_width : 0;
    const rp_extent factors[] = {lengths[RP_AXIS_PARALLEL],
                                 count_scores(table, lengths, parts->is_causal), 2 * terms};
    return rp_extent_product(table, factors, 3);
}

/* A gradient is 0 for keys without queries and for queries without keys, and must be written. */
static rp_extent count_tasks_of_head(const rp_fusion *f, const rp_lowered *lowered,
                                     const rp_extent *lengths, rp_cut cut, bool is_gradient) {
    rp_extents *table = f->ir->extents;
    rp_extent pieces = count_pieces(table, rp_lowered_length(f, lowered, cut.axes), cut.chunk);
    rp_extent positions = rp_extent_add(table, lengths[RP_AXIS_ROW], lengths[RP_AXIS_COLUMN]);
    return is_gradient ? rp_extent_min(table, rp_extent_max(table, pieces, 1), positions) : pieces;
}

rp_draft rp_draft_attention(const rp_fusion *f, const rp_lowered *lowered) {
    rp_extents *table = f->ir->extents;
    rp_attention_parts parts = rp_find_parts(&lowered->kernel);
    rp_tiling tiling = rp_tile_attention(&lowered->kernel, f->target);
    rp_extent lengths[RP_AXIS_ROLES];
    for (rp_axis_role role = 0; role < RP_AXIS_ROLES; role++) {
        lengths[role] = rp_lowered_length(f, lowered, rp_kernel_axes(&lowered->kernel, role));
    }
    rp_draft draft = rp_draft_launch(f, lowered);
    rp_launch *launch = &draft.launch;
    launch->kind = RP_KERNEL_CONTRACTION;
    launch->flops = rp_extent_add(table, launch->flops, count_flops(table, lengths, &parts));
    launch->task_cycles = tiling.task_cycles;
    launch->tasks =
        rp_extent_mul(table, lengths[RP_AXIS_PARALLEL],
                      count_tasks_of_head(f, lowered, lengths, tiling.cuts[2], parts.is_gradient));
    /* Beside an empty batch, the keys may be far too many to make room for. */
    const rp_extent factors[] = {
        rp_extent_min(table, launch->tasks, 1),
        count_pieces(table, lengths[RP_AXIS_COLUMN], tiling.attention.keys),
        tiling.attention.key_block_size * (int64_t)sizeof(float)};
    launch->scratch_bytes =
        rp_extent_add(table, rp_extent_product(table, factors, 3), tiling.scratch_bytes);
    return draft;
}
