/* A task of attention is a block of queries. The gradient sums over queries as well as over keys,
 * so its task is a whole head, unless there are too few of those. Then it is a range of positions,
 * and gives the gradients of the queries and the keys there. Two tasks compute the scores where
 * their ranges cross, which makes up to seven products of five, unless one call has both. */
#include "compiler/tiling.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    ENOUGH_TASKS = 64,
    LEAST_BLOCK = 32,    /* of queries or keys: each key that is fetched serves that many */
    LONG_CONTEXT = 256,  /* from which on blocks of queries are twice that */
    UNKNOWN_RANGE = 256, /* of a gradient's task, where the context varies */
    SCORE_CYCLES = 24,   /* of a vector of them, besides the products */
};

typedef struct problem {
    const rp_kernel *kernel;
    rp_attention_parts parts;
    uint32_t axes[RP_AXIS_ROLES];
    int64_t lengths[RP_AXIS_ROLES]; /* nominal */
    int lanes;
} problem;

static rp_cut cut_gradient(const problem *p, const rp_attention_blocking *b) {
    rp_axis_role longer =
        p->lengths[RP_AXIS_ROW] > p->lengths[RP_AXIS_COLUMN] ? RP_AXIS_ROW : RP_AXIS_COLUMN;
    int64_t pieces = rp_ceil_div(ENOUGH_TASKS, p->lengths[RP_AXIS_PARALLEL]);
    if (pieces == 1) {
        return (rp_cut){0, 1};
    }
    int64_t length = rp_kernel_length(p->kernel, p->axes[longer]);
    int64_t blocks = (length < 0 ? UNKNOWN_RANGE : length / pieces) / b->keys;
    return (rp_cut){p->axes[longer], rp_max_i64(blocks, 1) * b->keys};
}

static uint32_t guess_task_cycles(const problem *p, rp_cut cut) {
    double scores = (double)p->lengths[RP_AXIS_ROW] * (double)p->lengths[RP_AXIS_COLUMN];
    double pieces = ceil(fmax(rp_kernel_nominal(p->kernel, cut.axes), 1) / (double)cut.chunk);
    double products = !p->parts.is_gradient ? 2 : 7 - 2 / pieces;
    double width = (double)(p->lengths[RP_AXIS_REDUCED] + p->lengths[RP_AXIS_CARRIED]) / 2;
    double cycles = scores / pieces / p->lanes * (products * width / 2 + SCORE_CYCLES);
    return (uint32_t)fmin(cycles / (p->parts.is_causal ? 1.5 : 1) + 1, INT32_MAX);
}

static void lay_out_scratch(const problem *p, rp_tiling *tiling) {
    rp_attention_blocking *b = &tiling->attention;
    int64_t key_width = rp_round_up(p->lengths[RP_AXIS_REDUCED], p->lanes);
    int64_t value_width = rp_round_up(p->lengths[RP_AXIS_CARRIED], p->lanes);
    bool is_gradient = p->parts.is_gradient;
    bool has_bias = p->parts.operands[RP_PART_BIAS] != RP_NONE;
    const struct {
        bool exists;
        int64_t rows;
        int64_t columns;
    } shapes[RP_AREAS] = {
        [RP_AREA_QUERIES] = {true, b->queries, key_width},
        [RP_AREA_TURNED_QUERIES] = {true, key_width, b->queries},
        [RP_AREA_OUTPUTS] = {true, b->queries, value_width},
        [RP_AREA_LOG_SUMS] = {true, b->queries, 1},
        [RP_AREA_TOTALS] = {true, b->queries, 1},
        [RP_AREA_FACTORS] = {!is_gradient, b->queries, 1},
        [RP_AREA_SCORES] = {true, b->keys, b->queries},
        [RP_AREA_BIASES] = {has_bias, b->queries, b->keys},
        [RP_AREA_TURNED_BIASES] = {has_bias, b->keys, b->queries},
        [RP_AREA_D_QUERIES] = {is_gradient, b->queries, key_width},
        [RP_AREA_D_OUTPUTS] = {is_gradient, b->queries, value_width},
        [RP_AREA_TURNED_D_OUTPUTS] = {is_gradient, value_width, b->queries},
        [RP_AREA_D_SCORES] = {is_gradient, b->keys, b->queries},
        [RP_AREA_KEYS] = {true, b->keys, key_width},
        [RP_AREA_VALUES] = {true, b->keys, value_width},
        [RP_AREA_D_KEYS] = {is_gradient, b->keys, key_width},
        [RP_AREA_D_VALUES] = {is_gradient, b->keys, value_width},
    };
    int64_t end = RP_SCRATCH_HEADER / sizeof(float);
    for (rp_area area = 0; area < RP_AREAS; area++) {
        b->areas[area] = (rp_area_layout){end, shapes[area].rows, shapes[area].columns};
        end += shapes[area].exists ? shapes[area].rows * shapes[area].columns : 0;
    }
    b->key_block_size = end - b->areas[RP_AREA_KEYS].offset;
    tiling->scratch_bytes = b->areas[RP_AREA_KEYS].offset * (int64_t)sizeof(float);
}

rp_tiling rp_tile_attention(const rp_kernel *kernel, const rp_target *target) {
    problem p = {kernel, rp_find_parts(kernel), .lanes = target->vector_bytes / (int)sizeof(float)};
    for (rp_axis_role role = 0; role < RP_AXIS_ROLES; role++) {
        p.axes[role] = rp_kernel_axes(kernel, role);
        p.lengths[role] = (int64_t)fmin(fmax(rp_kernel_nominal(kernel, p.axes[role]), 1), 0x1p48);
    }
    rp_tiling tiling = {.lanes = {2 * p.lanes, p.lanes}, .vector_axis = -1};
    rp_attention_blocking *b = &tiling.attention;
    b->tile_rows = target->vector_registers / 4;
    int64_t blocks = rp_ceil_div(p.lengths[RP_AXIS_ROW], 2 * LEAST_BLOCK);
    bool are_few = (double)p.lengths[RP_AXIS_PARALLEL] * (double)blocks < ENOUGH_TASKS;
    b->queries = p.lengths[RP_AXIS_ROW] < LONG_CONTEXT || are_few ? LEAST_BLOCK : 2 * LEAST_BLOCK;
    b->keys = p.parts.is_gradient && are_few ? LEAST_BLOCK : 2 * LEAST_BLOCK;
    tiling.cuts[0] = (rp_cut){0, 1};
    tiling.cuts[1] = (rp_cut){p.axes[RP_AXIS_PARALLEL], 1};
    tiling.cuts[2] =
        p.parts.is_gradient ? cut_gradient(&p, b) : (rp_cut){p.axes[RP_AXIS_ROW], b->queries};
    tiling.task_cycles = guess_task_cycles(&p, tiling.cuts[2]);
    lay_out_scratch(&p, &tiling);
    return tiling;
}
