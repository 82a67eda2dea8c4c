/* A contraction's task, from the outside in: blocks of the depth, tiles of rows, panels of columns,
 * and steps of the depth with the tile in registers. Tiles go to the scratch, and the rest of the
 * kernel then runs over those rows of it, so the tile's code is the same whatever was fused.
 * Sibling products take turns at each row of tiles. */
#include "compiler/llvm/contraction.h"

#include "base/arithmetic.h"

enum {
    MOST_VECTORS = 4,
    MOST_UNROLLED = 12, /* steps, of a depth that gets no loop */
    UNROLL = 4,
};

typedef struct tile {
    int rows;
    ref lefts[RP_MOST_TILE_ROWS]; /* addresses at depth 0 */
    ref right;
    ref sums[RP_MOST_TILE_ROWS][MOST_VECTORS];
} tile;

contraction sibling_of(const contraction *c, int sibling) {
    contraction own = *c;
    own.sibling = sibling;
    own.turn = number(c->b, sibling);
    for (int i = 0; i < 2; i++) {
        own.operands[i] = c->outer;
        own.operands[i].wanted = rp_kernel_needs(c->b->kernel, operand_of(&own, i), c->b->arena);
    }
    return own;
}

static const rp_instruction *load_of(const contraction *c, int operand) {
    return rp_kernel_at(c->b->kernel, operand_of(c, operand));
}

/* Operands that are read in place differ between siblings only in their arguments. */
static ref argument_in_turn(const contraction *c, int operand) {
    builder *b = c->b;
    ref argument = b->words[load_of(c, operand)->immediate];
    for (int i = 1; i < c->siblings.copies[operand]; i++) {
        ref other = b->words[rp_kernel_at(b->kernel, c->siblings.operands[operand][i])->immediate];
        argument = choose(b, compare(b, LLVMIntEQ, c->turn, number(b, i)), other, argument);
    }
    return argument;
}

ref operand_start(const contraction *c, int operand, ref first, ref position) {
    builder *b = c->b;
    span own = operand == 0 ? c->left_rows : c->columns;
    if (c->blocking->feeds[operand] != RP_FEED_DIRECT) {
        ref corner = minus(b, first, own.begin);
        return operand == 0 ? packed_left_at(c, corner, minus(b, position, first), number(b, 0))
                            : packed_right_at(c, corner, number(b, 0));
    }
    site s = inner_site(b, &c->operands[operand]);
    place(b, &s, own.axes, position);
    evaluate(b, &s);
    return element_at(b, c->element, argument_in_turn(c, operand),
                      index_at(b, &s, load_of(c, operand), c->depth.axes));
}

ref operand_offset(const contraction *c, int operand, const site *step, ref position) {
    builder *b = c->b;
    rp_feed feed = c->blocking->feeds[operand];
    if (feed != RP_FEED_DIRECT) {
        int64_t stride = operand == 1             ? c->width
                         : feed == RP_FEED_ACROSS ? c->blocking->left_stride
                                                  : 1;
        return with(b, LLVMMul, minus(b, position, c->depth.begin), stride);
    }
    ref offset = number(b, 0);
    for (int axis = 0; axis < b->kernel->axis_count; axis++) {
        if (rp_has_bit(c->depth.axes, axis)) {
            rp_extent stride = rp_kernel_stride(b->kernel, load_of(c, operand)->operands[0], axis);
            offset = plus(b, offset, times(b, step->positions[axis], extent(b, stride)));
        }
    }
    return offset;
}

static void emit_step(const contraction *c, const tile *t, const site *step, ref position) {
    builder *b = c->b;
    ref left_offset = operand_offset(c, 0, step, position);
    ref right = element_at(b, c->element, t->right, operand_offset(c, 1, step, position));
    ref (*accumulate)(builder *, ref, ref, ref) =
        c->blocking == &b->tiling->pairs ? add_dots : multiply_add;
    ref rights[MOST_VECTORS];
    for (int v = 0; v < c->blocking->tile_vectors; v++) {
        rights[v] = load(b, c->element, c->lanes,
                         element_at(b, c->element, right, number(b, v * c->lanes)), NULL);
    }
    for (int r = 0; r < t->rows; r++) {
        ref left =
            load(b, c->element, 1, element_at(b, c->element, t->lefts[r], left_offset), NULL);
        left = splat(b, left, c->lanes);
        for (int v = 0; v < c->blocking->tile_vectors; v++) {
            set(b, t->sums[r][v], accumulate(b, left, rights[v], get(b, t->sums[r][v])));
        }
    }
}

/* How many steps get no loop between them: a short run of the innermost axis, or a few of a long.
 */
static int64_t count_unrolled(builder *b, span depth) {
    int64_t run = rp_kernel_length(b->kernel, 1U << rp_highest_bit(depth.axes));
    if (depth.axes & (depth.axes - 1)) {
        return run > 0 && run <= MOST_UNROLLED && depth.grain % run == 0 ? run : 1;
    }
    return depth.grain % UNROLL == 0 ? UNROLL : 1;
}

static void emit_stretch(const contraction *c, const tile *t, site *idle, span depth) {
    builder *b = c->b;
    int64_t count = count_unrolled(b, depth);
    uint32_t innermost = 1U << rp_highest_bit(depth.axes);
    if (count == 1) {
        WALK(b, step, idle, depth, SCALAR) {
            emit_step(c, t, &step.site, step.position);
        }
    } else if (depth.axes == innermost) {
        FOR(b, first, depth.begin, depth.end, count) {
            for (int i = 0; i < count; i++) {
                ref position = with(b, LLVMAdd, first.index, i);
                place(b, idle, depth.axes, position);
                emit_step(c, t, idle, position);
            }
        }
    } else {
        span runs = {depth.axes & ~innermost,
                     with(b, LLVMUDiv, depth.begin, count),
                     with(b, LLVMUDiv, depth.end, count),
                     depth.grain / count,
                     depth.longest == INT64_MAX ? INT64_MAX : depth.longest / count,
                     depth.is_whole};
        WALK(b, run, idle, runs, SCALAR) {
            for (int i = 0; i < count; i++) {
                place(b, &run.site, innermost, number(b, i));
                emit_step(c, t, &run.site,
                          with(b, LLVMAdd, with(b, LLVMMul, run.position, count), i));
            }
        }
    }
}

static void emit_steps(const contraction *c, const tile *t) {
    builder *b = c->b;
    site idle = inner_site(b, &c->outer);
    idle.wanted = RP_NEW(b->arena, bool, b->kernel->body.count);
    span depth = c->depth;
    if (depth.is_whole && depth.longest <= MOST_UNROLLED) {
        for (int64_t position = 0; position < depth.longest; position++) {
            place(b, &idle, depth.axes, number(b, position));
            emit_step(c, t, &idle, number(b, position));
        }
        return;
    }
    if (c->blocking->feeds[0] != RP_FEED_DIRECT && c->blocking->feeds[1] != RP_FEED_DIRECT) {
        depth.axes = 1U << rp_highest_bit(depth.axes);
    }
    if (c->errand_count == 0) {
        emit_stretch(c, t, &idle, depth);
        return;
    }
    FOR(b, start, depth.begin, depth.end, c->blocking->stretch) {
        run_errands(c);
        emit_stretch(c, t, &idle, piece_of(b, depth, start.index, c->blocking->stretch));
    }
}

ref sum_at(const contraction *c, ref first_row, ref row, ref column) {
    builder *b = c->b;
    ref top = rp_keeps_all_sums(c->blocking) ? c->rows.begin : first_row;
    ref line = with(b, LLVMMul, minus(b, row, top), c->blocking->sum_stride);
    return copy_at(c, 2, plus(b, line, minus(b, column, c->columns.begin)));
}

static void save_tile(const contraction *c, const tile *t, ref corner, bool adds) {
    builder *b = c->b;
    for (int r = 0; r < t->rows; r++) {
        for (int v = 0; v < c->blocking->tile_vectors; v++) {
            ref address = element_at(b, c->element, corner,
                                     number(b, r * c->blocking->sum_stride + v * c->lanes));
            ref sum = get(b, t->sums[r][v]);
            if (adds) {
                set(b, t->sums[r][v], plus(b, sum, load(b, c->element, c->lanes, address, NULL)));
            } else {
                store(b, sum, address, NULL);
            }
        }
    }
}

/* With `clamps`, the last row stands in for those past the end. */
static void emit_tiles(const contraction *c, ref first_row, int rows, bool clamps) {
    builder *b = c->b;
    tile t = {.rows = rows};
    for (int r = 0; r < rows; r++) {
        ref row = with(b, LLVMAdd, first_row, r);
        t.lefts[r] = operand_start(c, 0, first_row,
                                   clamps ? least(b, row, with(b, LLVMSub, c->rows.end, 1)) : row);
    }
    FOR(b, panel, c->columns.begin, c->columns.end, c->width) {
        t.right = operand_start(c, 1, panel.index, panel.index);
        for (int i = 0; i < rows * c->blocking->tile_vectors; i++) {
            t.sums[i % rows][i / rows] =
                variable(b, LLVMConstNull(vector_of(c->element, c->lanes)));
        }
        emit_steps(c, &t);
        ref corner = sum_at(c, first_row, first_row, panel.index);
        if (c->blocking->is_deep) {
            IF(b, compare(b, LLVMIntSGT, c->depth.begin, number(b, 0))) {
                save_tile(c, &t, corner, true);
            }
        }
        save_tile(c, &t, corner, false);
    }
}

static void emit_epilogue(const contraction *c, ref first_row) {
    builder *b = c->b;
    WALK(b, row, &c->outer, piece_of(b, c->rows, first_row, c->blocking->tile_rows), SCALAR) {
        WALK(b, strip, &row.site, c->columns, b->tiling->lanes) {
            for (int i = 0; i < c->siblings.count; i++) {
                contraction own = sibling_of(c, i);
                ref sums = sum_at(&own, first_row, row.position, strip.position);
                strip.site.values[c->siblings.products[i]] =
                    load(b, c->element, strip.site.lanes, sums, strip.site.tail);
            }
            evaluate(b, &strip.site);
            emit_stores(b, &strip.site, 0, false);
        }
    }
}

static void pack_for_all(const contraction *c, int operand) {
    for (int i = 0; i < c->siblings.copies[operand]; i++) {
        contraction own = sibling_of(c, i);
        pack_operand(&own, operand);
    }
}

/* A thread's next task often needs the same copies. The scratch's first word says which block of
 * the second operand it holds, and another word which rows of the first go with that. */
static void pack_unless_packed(const contraction *c, span batch) {
    builder *b = c->b;
    const rp_feed *feeds = c->blocking->feeds;
    ref tag = plus(b, times(b, batch.begin, whole_span(b, c->columns.axes).end), c->columns.begin);
    tag = plus(b, times(b, tag, at_least_one(b, whole_span(b, c->depth.axes).end)), c->depth.begin);
    tag = with(b, LLVMAdd, tag, 1);
    ref packed_rows = scratch_at(b, number(b, RP_SCRATCH_HEADER));
    IF(b, compare(b, LLVMIntNE, load(b, integer_type(b, 64), 1, b->scratch, NULL), tag)) {
        store(b, tag, b->scratch, NULL);
        store(b, number(b, -1), packed_rows, NULL);
        if (feeds[1] != RP_FEED_DIRECT) {
            pack_for_all(c, 1);
        }
    }
    if (feeds[0] != RP_FEED_DIRECT) {
        ref first = c->left_rows.begin;
        IF(b, compare(b, LLVMIntNE, load(b, integer_type(b, 64), 1, packed_rows, NULL), first)) {
            store(b, first, packed_rows, NULL);
            pack_for_all(c, 0);
        }
    }
}

static void emit_row_of_tiles(const contraction *c, ref first_row) {
    builder *b = c->b;
    int height = c->blocking->tile_rows;
    int64_t all_rows = rp_kernel_length(b->kernel, c->rows.axes);
    if (all_rows < 0 || all_rows % height == 0) {
        emit_tiles(c, first_row, height, all_rows < 0);
        return;
    }
    ref is_full = compare(b, LLVMIntSLE, with(b, LLVMAdd, first_row, height), c->rows.end);
    block test = begin_if(b, is_full);
    emit_tiles(c, first_row, height, false);
    begin_else(b, &test);
    emit_tiles(c, first_row, (int)(all_rows % height), false);
    end_block(b, &test);
}

static void emit_row_in_pairs_if_possible(const contraction *c, ref first_row) {
    builder *b = c->b;
    block test = begin_if(b, are_paired(c));
    contraction paired = in_pairs(c);
    emit_row_of_tiles(&paired, first_row);
    begin_else(b, &test);
    emit_row_of_tiles(c, first_row);
    end_block(b, &test);
}

static block begin_turns(contraction *all) {
    builder *b = all->b;
    block turns =
        begin_steps(b, number(b, 0), number(b, all->siblings.count), 1, all->siblings.count);
    all->turn = turns.index;
    return turns;
}

/* Gives a bit for each sibling whose sums are found. */
static ref skip_if_possible(const contraction *c) {
    builder *b = c->b;
    const rp_blocking *blocking = c->blocking;
    contraction all = sibling_of(c, 0);
    int64_t strips = rp_ceil_div(blocking->columns, blocking->skipping.panels * c->width);
    plan_errands(&all, c->rows.begin, blocking->rows,
                 c->siblings.count * strips * (blocking->rows / blocking->tile_rows) *
                     rp_count_masks(&blocking->skipping, c->depth.longest));
    ref found = variable(b, number(b, 0));
    block turns = begin_turns(&all);
    ref bit = convert(b, LLVMZExt, multiply_skipping(&all), integer_type(b, 64));
    set(b, found, binary(b, LLVMOr, get(b, found), binary(b, LLVMShl, bit, all.turn)));
    end_block(b, &turns);
    return get(b, found);
}

static void emit_turns(const contraction *c, ref first_row, ref found) {
    builder *b = c->b;
    const rp_blocking *blocking = c->blocking;
    contraction all = sibling_of(c, 0);
    plan_errands(&all, first_row, blocking->tile_rows,
                 c->siblings.count * rp_ceil_div(blocking->columns, c->width) *
                     rp_ceil_div(blocking->depth, blocking->stretch));
    block turns = begin_turns(&all);
    ref bit = with(b, LLVMAnd, binary(b, LLVMLShr, found, all.turn), 1);
    IF(b, compare(b, LLVMIntEQ, bit, number(b, 0))) {
        (b->tiling->has_pairs ? emit_row_in_pairs_if_possible : emit_row_of_tiles)(&all, first_row);
    }
    end_block(b, &turns);
}

static void emit_block(const contraction *c, span batch) {
    builder *b = c->b;
    if (c->blocking->feeds[0] != RP_FEED_DIRECT || c->blocking->feeds[1] != RP_FEED_DIRECT) {
        pack_unless_packed(c, batch);
    }
    ref found = may_skip(c) ? skip_if_possible(c) : number(b, 0);
    FOR(b, first, c->rows.begin, c->rows.end, c->blocking->tile_rows) {
        emit_turns(c, first.index, found);
        IF(b, compare(b, LLVMIntEQ, c->depth.end, whole_span(b, c->depth.axes).end)) {
            emit_epilogue(c, first.index);
        }
    }
}

void emit_contraction_task(builder *b, const site *outer, const span *pieces) {
    const rp_blocking *blocking = &b->tiling->blocking;
    contraction c = {b,
                     blocking,
                     rp_kernel_siblings(b->kernel),
                     .lanes = b->tiling->lanes.narrow,
                     .outer = inner_site(b, outer),
                     .rows = pieces[blocking->rows_first ? 1 : 2],
                     .columns = pieces[blocking->rows_first ? 2 : 1]};
    ref group = with(b, LLVMUDiv, c.rows.begin, blocking->left_rows);
    c.left_rows = piece_of(b, whole_span(b, c.rows.axes),
                           with(b, LLVMMul, group, blocking->left_rows), blocking->left_rows);
    c.element = register_type(b, rp_kernel_at(b->kernel, c.siblings.products[0])->dtype);
    c.width = c.lanes * c.blocking->tile_vectors;
    place(b, &c.outer, pieces[0].axes, pieces[0].begin);
    span depth = c.depth = whole_span(b, rp_kernel_axes(b->kernel, RP_AXIS_REDUCED));
    if (!c.blocking->is_deep) {
        emit_block(&c, pieces[0]);
        return;
    }
    FOR(b, start, depth.begin, at_least_one(b, depth.end), c.blocking->depth) {
        c.depth = piece_of(b, depth, start.index, c.blocking->depth);
        c.depth.end = least(b, c.depth.end, depth.end);
        emit_block(&c, pieces[0]);
    }
}
