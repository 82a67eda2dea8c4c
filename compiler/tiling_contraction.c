/* A contraction's task is a block of rows by a block of columns. The second operand's block stays
 * in the core's second cache, as panels of one tile's width, while tiles of rows pass over it. */
#include "compiler/tiling_contraction.h"

#include "base/arithmetic.h"
#include "compiler/shape.h"

#include <math.h>

enum {
    TASK_CYCLES = 8192,
    ENOUGH_TASKS = 64,
    STRETCH = 768, /* multiply-adds of vectors */
    DEEP_BLOCK = 512,
    DEEP_BLOCK_ROWS = 192,
    FEW_ROWS = 32,             /* for which packing the second operand costs more than it saves */
    MANY_ROWS = 256,           /* for which every thread can afford to pack all of it */
    PACKING_COST = 8,          /* of a vector, in half cycles */
    PACKED_ROWS = 48,          /* at once, which are whole lines of the cache */
    SHARING_COLUMNS = 128,     /* over which packing the first operand costs little */
    FEWEST_SHARING = 4,        /* panels, for which that is worth it */
    FEWEST_SUMS = 8,           /* of a tile, that hide the latency of its multiply-adds */
    FOLLOWED_ROWS = 16,        /* of a matrix, that the hardware prefetches side by side */
    LONGEST_RUN = 512,         /* of each */
    SMALL_OPERAND = 768 << 10, /* bytes, that every thread may then keep */
    SPILL = 4,                 /* times the room for a block, that those columns may take */
    FIRST_CACHE = 16384,       /* bytes of it that one operand may take */
    FAR_BYTES = 512, /* between loads, beyond which they crowd into few sets of the cache */
};

static int64_t nominal_length(const rp_contraction *p, rp_axis_role role) {
    return (int64_t)fmin(fmax(rp_kernel_nominal(p->kernel, p->axes[role]), 1), 0x1p48);
}

static bool is_known(const rp_contraction *p, rp_axis_role role) {
    return rp_kernel_length(p->kernel, p->axes[role]) >= 0;
}

int rp_panel_width(const rp_target *target, rp_dtype dtype) {
    return 2 * target->vector_bytes / (int)rp_dtype_size(dtype);
}

/* The load that an operand is, if a pointer and a stride for each reduced axis can follow it, and
 * those of all siblings have the same index. */
static const rp_instruction *plain_load(const rp_contraction *p, int operand) {
    const rp_instruction *load = rp_kernel_at(p->kernel, p->siblings.operands[operand][0]);
    bool plain = true;
    for (int i = 0; i < p->siblings.count; i++) {
        const rp_instruction *own = rp_kernel_at(p->kernel, p->siblings.operands[operand][i]);
        plain &= own->kind == RP_DO_LOAD && own->operand_count == 1 &&
                 own->operands[0] == load->operands[0];
    }
    for (int axis = 0; plain && axis < p->kernel->axis_count; axis++) {
        plain = !rp_has_bit(p->axes[RP_AXIS_REDUCED], axis) ||
                rp_kernel_stride(p->kernel, load->operands[0], axis) != RP_EXTENT_INVALID;
    }
    return plain ? load : NULL;
}

static rp_extent innermost_stride(const rp_contraction *p, const rp_instruction *load,
                                  rp_axis_role role) {
    return rp_kernel_stride(p->kernel, load->operands[0], rp_highest_bit(p->axes[role]));
}

/* Whether the term is that division of the axis alone. */
static bool divides_axis(const rp_contraction *p, const rp_term *term, rp_instruction_kind kind,
                         int axis) {
    const rp_instruction *division = rp_kernel_at(p->kernel, term->instruction);
    const rp_instruction *dividend = rp_kernel_at(p->kernel, division->operands[0]);
    return division->kind == kind && dividend->immediate == 0 && dividend->term_count == 1 &&
           rp_kernel_stride(p->kernel, division->operands[0], axis) == 1;
}

/* The width of the panels that the load follows along the axis, if the last is only partly used; 0
 * if it follows none. The remainder comes from a reshape, so all of that panel exists. */
static int64_t ragged_panel_width(const rp_contraction *p, const rp_instruction *load, int axis) {
    const rp_instruction *index = rp_kernel_at(p->kernel, load->operands[0]);
    const rp_term *found[2] = {NULL, NULL};
    int count = 0;
    for (const rp_term *term = index->terms; term < index->terms + index->term_count; term++) {
        count += rp_has_bit(rp_kernel_at(p->kernel, term->instruction)->axes, axis);
        found[0] = divides_axis(p, term, RP_DO_QUOTIENT, axis) ? term : found[0];
        found[1] = divides_axis(p, term, RP_DO_REMAINDER, axis) ? term : found[1];
    }
    if (count != 2 || !found[0] || !found[1] || found[1]->coefficient != 1) {
        return 0;
    }
    rp_extent width = rp_kernel_at(p->kernel, found[1]->instruction)->immediate;
    return rp_extent_is_constant(width) &&
                   width == rp_kernel_at(p->kernel, found[0]->instruction)->immediate
               ? width
               : 0;
}

/* How many neighbouring columns of the second operand are neighbours in memory; 0 if none are. */
static int64_t run_of_columns(const rp_contraction *p) {
    const rp_instruction *right = plain_load(p, 1);
    int axis = rp_highest_bit(p->axes[RP_AXIS_COLUMN]);
    if (right && innermost_stride(p, right, RP_AXIS_COLUMN) == 1) {
        return rp_max_i64(rp_kernel_length(p->kernel, 1U << axis), 0);
    }
    return right && p->axes[RP_AXIS_COLUMN] == 1U << axis ? ragged_panel_width(p, right, axis) : 0;
}

/* In half cycles, with two multiply-adds or two loads in a cycle. The second operand's vectors come
 * from the second cache. */
static double step_cost(int64_t rows, int vectors) {
    double work = fmax(fmax((double)(rows * vectors), (double)(rows + vectors)), 8);
    return rows ? work + (double)rows / 8 + vectors / 2.0 : 0;
}

static void choose_tile(const rp_contraction *p, rp_blocking *b) {
    double fewest = INFINITY;
    int spare = p->target->has_fma ? 1 : 2;
    int64_t run = run_of_columns(p);
    for (int vectors = 1; vectors <= 4; vectors++) {
        int64_t most = (p->target->vector_registers - spare - vectors) / vectors;
        int64_t rows = rp_min_i64(rp_min_i64(most, RP_MOST_TILE_ROWS), p->rows);
        int64_t full_tiles = p->rows / rows;
        double cost = (double)full_tiles * step_cost(rows, vectors);
        cost += step_cost(p->rows % rows, vectors);
        cost += run < p->columns && run % (vectors * p->lanes) != 0 ? PACKING_COST * vectors : 0;
        cost *= (double)rp_ceil_div(p->columns, vectors * p->lanes);
        if (cost < fewest) {
            fewest = cost;
            b->tile_rows = (int)rows;
            b->tile_vectors = vectors;
        }
    }
}

/* Packs along the depth if fewer of the operand's loads would be gathers that way. */
static rp_feed choose_packing(const rp_contraction *p, int operand, rp_axis_role own,
                              rp_arena *arena) {
    bool *needed = RP_NEW(arena, bool, p->kernel->body.count);
    for (int i = 0; i < p->siblings.count; i++) {
        needed[p->siblings.operands[operand][i]] = true;
    }
    rp_kernel_mark_inputs(p->kernel, needed);
    int votes = 0;
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *load = rp_kernel_at(p->kernel, i);
        if (needed[i] && load->kind == RP_DO_LOAD) {
            rp_extent along = innermost_stride(p, load, RP_AXIS_REDUCED);
            rp_extent across = innermost_stride(p, load, own);
            votes += (along == 0 || along == 1) - (across == 0 || across == 1);
        }
    }
    bool can_transpose =
        operand == 0 || rp_kernel_walks_as_one(p->kernel, needed, p->axes[RP_AXIS_REDUCED]);
    return votes > 0 && can_transpose ? RP_FEED_ALONG : RP_FEED_ACROSS;
}

static bool is_near(const rp_contraction *p, rp_extent stride) {
    return rp_extent_is_constant(stride) && fabs((double)stride) * (double)p->size <= FAR_BYTES;
}

/* The panels of a task, if there are to be enough tasks. */
static int64_t affordable_panels(const rp_contraction *p, const rp_blocking *b) {
    double panels = (double)rp_ceil_div(p->columns, b->tile_vectors * p->lanes);
    double row_tasks =
        (double)nominal_length(p, RP_AXIS_PARALLEL) * (double)rp_ceil_div(p->rows, b->tile_rows);
    return (int64_t)(panels / ceil(ENOUGH_TASKS / row_tasks));
}

/* Of the cache, that one row of the first operand touches. */
static double lines_in_depth(const rp_contraction *p, const rp_instruction *load) {
    double lines = 1;
    for (int axis = 0; axis < p->kernel->axis_count; axis++) {
        if (rp_has_bit(p->axes[RP_AXIS_REDUCED], axis)) {
            double stride = fabs(rp_nominal(rp_kernel_stride(p->kernel, load->operands[0], axis)));
            lines *= ceil(rp_nominal(p->kernel->axes[axis].extent) *
                          fmin(stride * (double)p->size / RP_CACHE_LINE, 1));
        }
    }
    return lines;
}

/* A tile of a transposed operand needs another line of the cache at each step. */
static bool is_left_direct(const rp_contraction *p, const rp_blocking *b) {
    const rp_instruction *left = plain_load(p, 0);
    if (!left || lines_in_depth(p, left) <= FEW_ROWS ||
        innermost_stride(p, left, RP_AXIS_ROW) != 1) {
        return left;
    }
    rp_extent stride = innermost_stride(p, left, RP_AXIS_REDUCED);
    return is_near(p, stride) &&
           (affordable_panels(p, b) < FEWEST_SHARING ||
            fabs((double)stride) * (double)(p->depth * p->size) <= FIRST_CACHE);
}

static void choose_feeds(const rp_contraction *p, rp_blocking *b, rp_arena *arena) {
    const rp_instruction *right = plain_load(p, 1);
    int64_t width = b->tile_vectors * p->lanes;
    int64_t run = run_of_columns(p);
    bool right_direct =
        run > 0 && run % width == 0 && (p->rows <= FEW_ROWS || run == width) &&
        (p->rows <= 2 * FEW_ROWS || is_near(p, innermost_stride(p, right, RP_AXIS_REDUCED)));
    b->feeds[0] = is_left_direct(p, b) ? RP_FEED_DIRECT : choose_packing(p, 0, RP_AXIS_ROW, arena);
    b->feeds[1] = right_direct ? RP_FEED_DIRECT : choose_packing(p, 1, RP_AXIS_COLUMN, arena);
}

/* The least size that cuts `whole` into as few pieces as `most` does. */
static int64_t evened(int64_t whole, int64_t most) {
    return rp_ceil_div(whole, rp_ceil_div(whole, rp_max_i64(most, 1)));
}

/* The panels that should share each copy of the first operand. They may spill into the third cache,
 * which is cheaper than packing that again. */
static int64_t sharing_panels(const rp_contraction *p, const rp_blocking *b) {
    int64_t width = b->tile_vectors * p->lanes;
    int64_t wanted =
        rp_min_i64(rp_ceil_div(SHARING_COLUMNS, width), SPILL * p->room / (b->depth * width));
    return b->feeds[0] == RP_FEED_DIRECT ? 1 : rp_clamp_i64(affordable_panels(p, b), 1, wanted);
}

static void choose_depth(const rp_contraction *p, rp_blocking *b) {
    bool too_deep = p->depth * b->tile_vectors * p->lanes > p->room;
    b->is_deep = too_deep || !is_known(p, RP_AXIS_REDUCED);
    b->depth = rp_round_up(too_deep     ? evened(p->depth, DEEP_BLOCK)
                           : b->is_deep ? DEEP_BLOCK
                                        : p->depth,
                           p->lanes);
    b->stretch = 8;
    while (2 * b->stretch * b->tile_rows * b->tile_vectors <= STRETCH) {
        b->stretch *= 2;
    }
    int64_t run = rp_kernel_length(p->kernel, 1U << rp_highest_bit(p->axes[RP_AXIS_REDUCED]));
    /* The tiles follow an operand in place run by run, and should not pause in the middle of one.
     */
    if (b->feeds[0] == RP_FEED_DIRECT && run > 0 && run < rp_min_i64(p->depth, DEEP_BLOCK)) {
        b->stretch = rp_round_up(b->stretch, run);
    }
}

static int64_t row_cycles(const rp_contraction *p, int64_t columns) {
    columns *= p->siblings.count;
    return rp_ceil_div(rp_min_i64(p->depth, INT32_MAX) * columns, 2 * p->lanes) + columns / 4;
}

/* A thread that has its own rows reads what it wrote in the kernel before, but needs all of the
 * second operand. That pays if it is small and need not be packed, or if the rows are many. */
static void choose_columns(const rp_contraction *p, rp_blocking *b) {
    int64_t width = b->tile_vectors * p->lanes;
    int64_t panels = rp_ceil_div(p->columns, width);
    int64_t batch = nominal_length(p, RP_AXIS_PARALLEL);
    int64_t fitting = p->room / (b->depth * width);
    b->rows_first = b->feeds[0] == RP_FEED_DIRECT && b->feeds[1] == RP_FEED_DIRECT && !b->is_deep &&
                    panels <= fitting;
    /* Beside a block, the cache takes the next one. */
    int64_t most =
        rp_min_i64(panels <= fitting ? fitting : fitting / 2, p->depth <= FEW_ROWS ? 8 : 16);
    most = rp_max_i64(most, sharing_panels(p, b));
    /* In a shallow product, what counts is that a row of tiles stays in the first cache. */
    if (p->rows >= MANY_ROWS && p->depth > 2 * FEW_ROWS &&
        panels <= SMALL_OPERAND / p->size / p->siblings.copies[1] / (b->depth * width)) {
        most = panels;
    }
    if (p->rows < MANY_ROWS && batch < 4) {
        most = rp_min_i64(most, panels / (b->feeds[0] == RP_FEED_DIRECT ? 4 : 2));
    }
    int64_t sharing = affordable_panels(p, b);
    int64_t worthwhile = TASK_CYCLES / (row_cycles(p, width) * b->tile_rows);
    b->columns = evened(panels, rp_min_i64(most, rp_max_i64(sharing, worthwhile))) * width;
}

static void choose_left_rows(const rp_contraction *p, rp_blocking *b) {
    b->left_rows = b->rows;
    if (b->feeds[0] == RP_FEED_ACROSS) {
        /* Lines that lie close together stay cached, and then a smaller copy is the better. */
        const rp_instruction *left = plain_load(p, 0);
        bool is_close = left && is_near(p, innermost_stride(p, left, RP_AXIS_REDUCED));
        b->left_rows =
            rp_round_up(rp_min_i64(is_close ? PACKED_ROWS / 2 : PACKED_ROWS, p->rows), b->rows);
    }
}

static void choose_rows(const rp_contraction *p, rp_blocking *b) {
    int64_t most = DEEP_BLOCK_ROWS / b->tile_rows;
    int64_t tiles = p->depth > b->depth
                        ? most
                        : rp_min_i64(TASK_CYCLES / row_cycles(p, b->columns) / b->tile_rows, most);
    b->rows = evened(rp_ceil_div(p->rows, b->tile_rows), tiles) * b->tile_rows;
    choose_left_rows(p, b);
    b->rows = b->is_deep ? b->left_rows : b->rows;
}

/* The steps of a recurrence read shared panels, and each row needs only itself from the step
 * before. So where a step is short, a task is a row of tiles, of a height that gives threads equal
 * shares, and nothing then passes between their caches. */
static void block_for_recurrence(const rp_contraction *p, rp_blocking *b) {
    bool is_in_place = b->feeds[0] == RP_FEED_DIRECT && b->feeds[1] == RP_FEED_DIRECT;
    bool reads_panels =
        is_in_place && is_known(p, RP_AXIS_COLUMN) && run_of_columns(p) < p->columns;
    double bytes =
        (double)p->depth * (double)p->columns * (double)(p->size * p->siblings.copies[1]);
    bool is_short = bytes * fmax((double)p->rows / FEW_ROWS, 1) <= SMALL_OPERAND;
    int64_t height = rp_ceil_div(p->rows, rp_round_up(rp_ceil_div(p->rows, b->tile_rows), 2));
    if (reads_panels && is_short && !b->is_deep && height * b->tile_vectors >= FEWEST_SUMS) {
        b->tile_rows = (int)height;
        b->rows_first = true;
        b->columns = rp_round_up(p->columns, b->tile_vectors * p->lanes);
    }
}

/* Few rows take their time in reading the second operand, of which a panel is only a line here and
 * there. So a task passes along a few rows of it at a time, as far as enough tasks allow. */
static void block_for_streaming(const rp_contraction *p, rp_blocking *b) {
    int64_t width = b->tile_vectors * p->lanes;
    int64_t pieces = rp_ceil_div(ENOUGH_TASKS, nominal_length(p, RP_AXIS_PARALLEL));
    int64_t panels = rp_min_i64(rp_ceil_div(p->columns, width) / pieces, LONGEST_RUN / width);
    double bytes = (double)p->depth * (double)p->columns * (double)p->size *
                   (double)nominal_length(p, RP_AXIS_PARALLEL);
    if (p->rows <= FEW_ROWS && b->feeds[1] == RP_FEED_DIRECT && run_of_columns(p) == p->columns &&
        panels >= 2 && p->depth > 2 * FOLLOWED_ROWS && bytes > SPILL * p->target->panel_bytes) {
        b->is_deep = true;
        b->rows_first = false;
        b->columns = panels * width;
        b->depth = b->columns < LONGEST_RUN / 2 ? 2 * FOLLOWED_ROWS : FOLLOWED_ROWS;
    }
}

/* Skipping reads a row of the first operand along the depth. */
static bool lies_along_depth(const rp_contraction *p) {
    const rp_instruction *left = plain_load(p, 0);
    return left && innermost_stride(p, left, RP_AXIS_REDUCED) == 1;
}

static rp_skipping plan_skipping(const rp_contraction *p, const rp_blocking *b) {
    int64_t zeros = rp_kernel_at(p->kernel, p->siblings.products[0])->immediate;
    if (zeros == 0 || rp_kernel_length(p->kernel, p->axes[RP_AXIS_REDUCED]) <= 0 ||
        !is_known(p, RP_AXIS_COLUMN)) {
        return (rp_skipping){0};
    }
    int64_t width = b->tile_vectors * p->lanes;
    uint32_t innermost = 1U << rp_highest_bit(p->axes[RP_AXIS_REDUCED]);
    return rp_plan_skipping(&(rp_skipping_request){
        p->target, 1 - (double)zeros / RP_SHARES, p->lanes, b->tile_vectors, .rows = p->rows,
        .panels = rp_ceil_div(p->columns, width), .most_panels = SPILL * p->room / p->depth / width,
        .run = lies_along_depth(p) ? rp_kernel_length(p->kernel, innermost) : p->depth});
}

/* Rows share the steps of a strip while those are in the first cache, and strips share the masks. A
 * task that has all the columns keeps them, and with that its rows from one kernel to the next. */
static void block_for_skipping(const rp_contraction *p, rp_blocking *b, rp_arena *arena) {
    b->feeds[0] = lies_along_depth(p) ? RP_FEED_DIRECT : choose_packing(p, 0, RP_AXIS_ROW, arena);
    b->feeds[1] = choose_packing(p, 1, RP_AXIS_COLUMN, arena);
    b->is_deep = false;
    b->depth = rp_round_up(p->depth, p->lanes);
    choose_columns(p, b);
    int64_t width = b->skipping.panels * b->tile_vectors * p->lanes;
    if (b->columns < p->columns) {
        b->columns = evened(rp_ceil_div(p->columns, width), b->columns / width) * width;
    }
    double blocks =
        (double)nominal_length(p, RP_AXIS_PARALLEL) * (double)rp_ceil_div(p->columns, b->columns);
    int64_t all_tiles = rp_ceil_div(p->rows, b->tile_rows);
    int64_t tiles =
        rp_min_i64(all_tiles / (int64_t)ceil(ENOUGH_TASKS / blocks), PACKED_ROWS / b->tile_rows);
    b->rows = evened(all_tiles, tiles) * b->tile_rows;
    choose_left_rows(p, b);
}

static void cut_tasks(const rp_contraction *p, rp_tiling *tiling) {
    const rp_blocking *b = &tiling->blocking;
    tiling->cuts[0] = (rp_cut){p->axes[RP_AXIS_PARALLEL], 1};
    tiling->cuts[b->rows_first ? 2 : 1] = (rp_cut){p->axes[RP_AXIS_COLUMN], b->columns};
    tiling->cuts[b->rows_first ? 1 : 2] = (rp_cut){p->axes[RP_AXIS_ROW], b->rows};
    tiling->task_cycles = (uint32_t)fmin(
        (double)row_cycles(p, b->columns) * (double)rp_min_i64(b->rows, p->rows), INT32_MAX);
}

/* Whether both operands are bf16 that has been widened, and maybe padded. */
static bool multiplies_bf16(const rp_contraction *p, rp_arena *arena) {
    bool *fits = RP_NEW(arena, bool, p->kernel->body.count);
    for (uint32_t i = 0; i < p->kernel->body.count; i++) {
        const rp_instruction *x = rp_kernel_at(p->kernel, i);
        rp_op op = x->kind == RP_DO_COMPUTE ? x->op : RP_OP_COPY;
        fits[i] = x->dtype == RP_BF16 || (x->kind == RP_DO_CONSTANT && x->immediate == 0) ||
                  (op == RP_OP_CAST && x->dtype == RP_F32 && fits[x->operands[0]]) ||
                  (op == RP_OP_WHERE && fits[x->operands[1]] && fits[x->operands[2]]);
    }
    bool all_fit = rp_kernel_at(p->kernel, p->siblings.products[0])->dtype == RP_F32;
    for (int i = 0; i < p->siblings.count; i++) {
        all_fit &= fits[p->siblings.operands[0][i]] && fits[p->siblings.operands[1][i]];
    }
    return all_fit;
}

rp_tiling rp_tile_contraction(const rp_kernel *kernel, const rp_target *target, rp_arena *arena) {
    rp_contraction p = {kernel, target, .siblings = rp_kernel_siblings(kernel)};
    for (rp_axis_role role = 0; role <= RP_AXIS_REDUCED; role++) {
        p.axes[role] = rp_kernel_axes(kernel, role);
    }
    p.rows = nominal_length(&p, RP_AXIS_ROW);
    p.columns = nominal_length(&p, RP_AXIS_COLUMN);
    p.depth = nominal_length(&p, RP_AXIS_REDUCED);
    p.size = (int64_t)rp_dtype_size(rp_kernel_at(kernel, p.siblings.products[0])->dtype);
    p.lanes = (int)(target->vector_bytes / p.size);
    p.room = target->panel_bytes / p.size / p.siblings.copies[1];
    p.may_pair = target->may_dot && multiplies_bf16(&p, arena);

    rp_tiling tiling = {.lanes = {p.lanes, p.lanes}, .vector_axis = -1};
    choose_tile(&p, &tiling.blocking);
    choose_feeds(&p, &tiling.blocking, arena);
    choose_depth(&p, &tiling.blocking);
    if (!p.may_pair) {
        tiling.blocking.skipping = plan_skipping(&p, &tiling.blocking);
    }
    if (tiling.blocking.skipping.panels > 0) {
        block_for_skipping(&p, &tiling.blocking, arena);
    } else {
        choose_columns(&p, &tiling.blocking);
        block_for_streaming(&p, &tiling.blocking);
        block_for_recurrence(&p, &tiling.blocking);
        choose_rows(&p, &tiling.blocking);
    }
    cut_tasks(&p, &tiling);
    rp_lay_out_contraction(&p, &tiling);
    if (tiling.blocking.tile_vectors % 2 == 0 && p.columns % (2 * p.lanes) == 0) {
        tiling.lanes.wide *= 2;
    }
    return tiling;
}
