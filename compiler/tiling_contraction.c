/* A contraction's task is a block of rows by a block of columns. The second operand's block stays
 * in the core's second cache, as panels of one tile's width, while tiles of rows pass over it. */
#include "compiler/tiling.h"

#include "base/arithmetic.h"
#include "compiler/shape.h"

#include <math.h>

enum {
    MOST_TILE_ROWS = 8, /* each may need a register for its address */
    TASK_CYCLES = 16384,
    DEEP_BLOCK = 512,
    DEEP_BLOCK_ROWS = 192,
    FEW_ROWS = 32,   /* for which packing the second operand costs more than it saves */
    MANY_ROWS = 256, /* for which every thread can afford to pack all of it */
    LINE = 64,
    FAR_BYTES = 512, /* between loads, beyond which they crowd into few sets of the cache */
};

typedef struct problem {
    const rp_kernel *kernel;
    const rp_target *target;
    const rp_instruction *product;
    uint32_t axes[RP_AXIS_REDUCED + 1]; /* by role */
    int64_t rows;                       /* these three are nominal */
    int64_t columns;
    int64_t depth;
    int64_t size; /* of an element */
    int lanes;
} problem;

static int64_t nominal_length(const problem *p, rp_axis_role role) {
    return (int64_t)fmin(fmax(rp_kernel_nominal(p->kernel, p->axes[role]), 1), 0x1p48);
}

static bool is_known(const problem *p, rp_axis_role role) {
    return rp_kernel_length(p->kernel, p->axes[role]) >= 0;
}

/* The tile that takes the fewest cycles, with two multiply-adds or two loads in each. */
static void choose_tile(const problem *p, rp_blocking *b) {
    double fewest = INFINITY;
    int spare = p->target->has_fma ? 1 : 2;
    for (int vectors = 1; vectors <= 4; vectors++) {
        int64_t rows = (p->target->vector_registers - spare - vectors) / vectors;
        rows = rp_min_i64(rp_min_i64(rows, MOST_TILE_ROWS), p->rows);
        double loads = (double)(rows + vectors);
        double step = fmax(fmax((double)(rows * vectors), loads), 8) + loads / 8;
        double cycles = step / (double)rows * (double)rp_ceil_div(p->columns, vectors * p->lanes);
        if (cycles < fewest) {
            fewest = cycles;
            b->tile_rows = (int)rows;
            b->tile_vectors = vectors;
        }
    }
}

/* The load that an operand is, if a pointer and a stride for each reduced axis can follow it. */
static const rp_instruction *plain_load(const problem *p, int operand) {
    const rp_instruction *load = rp_kernel_at(p->kernel, p->product->operands[operand]);
    bool plain = load->kind == RP_DO_LOAD && load->operand_count == 1;
    for (int axis = 0; plain && axis < p->kernel->axis_count; axis++) {
        plain = !rp_has_bit(p->axes[RP_AXIS_REDUCED], axis) ||
                rp_kernel_stride(p->kernel, load->operands[0], axis) != RP_EXTENT_INVALID;
    }
    return plain ? load : NULL;
}

static rp_extent innermost_stride(const problem *p, const rp_instruction *load, rp_axis_role role) {
    return rp_kernel_stride(p->kernel, load->operands[0], rp_highest_bit(p->axes[role]));
}

/* Packs along the depth if fewer of the operand's loads would be gathers that way. */
static rp_feed choose_packing(const problem *p, int operand, rp_axis_role own, rp_arena *arena) {
    const bool *needed = rp_kernel_needs(p->kernel, p->product->operands[operand], arena);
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

static bool is_near(const problem *p, rp_extent stride) {
    return rp_extent_is_constant(stride) && fabs((double)stride) * (double)p->size <= FAR_BYTES;
}

static void choose_feeds(const problem *p, rp_blocking *b, rp_arena *arena) {
    const rp_instruction *left = plain_load(p, 0);
    const rp_instruction *right = plain_load(p, 1);
    uint32_t columns = p->axes[RP_AXIS_COLUMN];
    bool left_direct =
        left && (is_near(p, innermost_stride(p, left, RP_AXIS_REDUCED)) || p->depth <= FEW_ROWS ||
                 innermost_stride(p, left, RP_AXIS_ROW) != 1);
    bool right_direct =
        right && !(columns & (columns - 1)) && innermost_stride(p, right, RP_AXIS_COLUMN) == 1 &&
        is_known(p, RP_AXIS_COLUMN) && p->columns % (b->tile_vectors * p->lanes) == 0 &&
        (p->rows <= FEW_ROWS || p->columns == b->tile_vectors * p->lanes) &&
        (p->rows <= 2 * FEW_ROWS || is_near(p, innermost_stride(p, right, RP_AXIS_REDUCED)));
    b->feeds[0] = left_direct ? RP_FEED_DIRECT : choose_packing(p, 0, RP_AXIS_ROW, arena);
    b->feeds[1] = right_direct ? RP_FEED_DIRECT : choose_packing(p, 1, RP_AXIS_COLUMN, arena);
}

/* The least size that cuts `whole` into as few pieces as `most` does. */
static int64_t evened(int64_t whole, int64_t most) {
    return rp_ceil_div(whole, rp_ceil_div(whole, rp_max_i64(most, 1)));
}

static void choose_blocks(const problem *p, rp_tiling *tiling) {
    rp_blocking *b = &tiling->blocking;
    int64_t width = b->tile_vectors * p->lanes;
    int64_t budget = p->target->panel_bytes / p->size;
    bool too_deep = p->depth * width > budget;
    b->is_deep = too_deep || !is_known(p, RP_AXIS_REDUCED);
    b->depth = rp_round_up(too_deep     ? evened(p->depth, DEEP_BLOCK)
                           : b->is_deep ? DEEP_BLOCK
                                        : p->depth,
                           p->lanes);

    int64_t panels = rp_ceil_div(p->columns, width);
    int64_t most_panels = rp_min_i64(budget / (b->depth * width), 16);
    if (p->rows < MANY_ROWS && nominal_length(p, RP_AXIS_PARALLEL) < 4) {
        most_panels = rp_min_i64(most_panels, panels / 4);
    }
    int64_t columns = evened(panels, most_panels) * width;

    int64_t row_cycles =
        rp_ceil_div(rp_min_i64(p->depth, INT32_MAX) * columns, 2 * p->lanes) + columns / 4;
    int64_t tiles =
        rp_ceil_div(too_deep ? DEEP_BLOCK_ROWS : TASK_CYCLES / row_cycles + 1, b->tile_rows);
    tiles = evened(rp_ceil_div(p->rows, b->tile_rows),
                   rp_min_i64(tiles, DEEP_BLOCK_ROWS / b->tile_rows));
    if (b->feeds[0] == RP_FEED_ACROSS) {
        tiles = rp_round_up(tiles, p->rows < MANY_ROWS ? 4 : 8);
    }
    int64_t rows = tiles * b->tile_rows;
    tiling->cuts[0] = (rp_cut){p->axes[RP_AXIS_PARALLEL], 1};
    tiling->cuts[1] = (rp_cut){p->axes[RP_AXIS_COLUMN], columns};
    tiling->cuts[2] = (rp_cut){p->axes[RP_AXIS_ROW], rows};
    tiling->task_cycles =
        (uint32_t)fmin((double)row_cycles * (double)rp_min_i64(rows, p->rows), INT32_MAX);
}

/* An odd number of cache lines, so that neighbouring lines of a copy fall in different sets. */
static int64_t odd_stride(const problem *p, int64_t length) {
    return (rp_ceil_div(length * p->size, LINE) | 1) * LINE / p->size;
}

static void lay_out_scratch(const problem *p, rp_tiling *tiling) {
    rp_blocking *b = &tiling->blocking;
    int64_t columns = tiling->cuts[1].chunk;
    int64_t rows = tiling->cuts[2].chunk;
    bool across = b->feeds[0] == RP_FEED_ACROSS;
    b->left_stride = odd_stride(p, across ? rows : b->depth);
    const int64_t counts[] = {
        b->feeds[0] == RP_FEED_DIRECT ? 0 : b->left_stride * (across ? b->depth : rows),
        b->feeds[1] == RP_FEED_DIRECT ? 0 : b->depth * columns,
        (b->is_deep ? rows : b->tile_rows) * columns,
    };
    tiling->scratch_bytes = RP_SCRATCH_HEADER;
    for (size_t i = 0; i < RP_COUNT_OF(counts); i++) {
        b->offsets[i] = tiling->scratch_bytes;
        tiling->scratch_bytes += rp_round_up(counts[i] * p->size, LINE);
    }
}

rp_tiling rp_tile_contraction(const rp_kernel *kernel, const rp_target *target, rp_arena *arena) {
    problem p = {.kernel = kernel, .target = target};
    p.product = rp_kernel_at(kernel, rp_kernel_find(kernel, RP_DO_PRODUCT));
    for (rp_axis_role role = 0; role <= RP_AXIS_REDUCED; role++) {
        p.axes[role] = rp_kernel_axes(kernel, role);
    }
    p.rows = nominal_length(&p, RP_AXIS_ROW);
    p.columns = nominal_length(&p, RP_AXIS_COLUMN);
    p.depth = nominal_length(&p, RP_AXIS_REDUCED);
    p.size = (int64_t)rp_dtype_size(p.product->dtype);
    p.lanes = (int)(target->vector_bytes / p.size);

    rp_tiling tiling = {.lanes = {p.lanes, p.lanes}, .vector_axis = -1};
    choose_tile(&p, &tiling.blocking);
    choose_feeds(&p, &tiling.blocking, arena);
    choose_blocks(&p, &tiling);
    lay_out_scratch(&p, &tiling);
    if (tiling.blocking.tile_vectors % 2 == 0 && p.columns % (2 * p.lanes) == 0) {
        tiling.lanes.wide *= 2;
    }
    return tiling;
}
