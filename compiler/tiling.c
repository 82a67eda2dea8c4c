/* Kernels that are loop nests. One axis becomes the vector, by a count of the instructions that
 * each choice would run. */
#include "compiler/tiling.h"

#include "base/arithmetic.h"
#include "compiler/shape.h"

#include <inttypes.h>
#include <math.h>

enum {
    TASK_CYCLES = 4096,
    ACCESS_COST = 3, /* of a vector that comes from the second cache */
    FOLD_COST = 12,  /* of combining a vector's lanes */
    LOOP_COST = 4,   /* of entering the vector loop */
    TRANSPOSED_CHUNK = 64,
    LONGEST_STASH = 16384,
};

/* A candidate for the vector axis. */
typedef struct choice {
    int axis;
    int lanes;
    double cost;
    bool scattered; /* some access in the innermost loop does not follow it */
} choice;

static double steps_over(const rp_kernel *kernel, uint32_t axes, const choice *c) {
    double steps = 1;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        double extent = rp_has_bit(axes, axis) ? rp_nominal(kernel->axes[axis].extent) : 1;
        steps *= axis == c->axis ? ceil(extent / c->lanes) : extent;
    }
    return steps;
}

static double instruction_cost(const rp_kernel *kernel, const rp_instruction *instruction,
                               choice *c) {
    bool is_vector = c->axis >= 0 && rp_has_bit(instruction->axes, c->axis);
    double lanes = is_vector ? c->lanes : 1;
    switch (instruction->kind) {
    case RP_DO_LOAD:
    case RP_DO_STORE:
        if (is_vector && rp_kernel_stride(kernel, instruction->operands[0], c->axis) != 1) {
            uint32_t reduced = rp_kernel_axes(kernel, RP_AXIS_REDUCED);
            c->scattered |= !reduced || instruction->axes & reduced;
            return lanes * (instruction->kind == RP_DO_STORE ? 2 : 1.25);
        }
        return is_vector ? ACCESS_COST : 1;
    case RP_DO_QUOTIENT:
    case RP_DO_REMAINDER:
        return 4 * lanes;
    case RP_DO_RANDOM:
        return 4 * rp_op_cost(RP_OP_RANDOM, RP_U32);
    case RP_DO_COMPUTE:
        return rp_op_cost(instruction->op, instruction->dtype) *
               (rp_op_calls_library(instruction->op, instruction->dtype) ? lanes : 1);
    case RP_DO_SORT:
        return 100;
    case RP_DO_AXIS:
    case RP_DO_AFFINE:
    case RP_DO_CONSTANT:
        return 0;
    default:
        return 1;
    }
}

static choice assess(const rp_kernel *kernel, const rp_target *target, int axis) {
    uint32_t all = (1U << kernel->axis_count) - 1;
    choice c = {.axis = axis, .lanes = axis < 0 ? 1 : target->vector_bytes / 4};
    while (c.lanes > 2 && rp_nominal(kernel->axes[axis].extent) <= c.lanes / 2.0) {
        c.lanes /= 2;
    }
    c.cost = axis < 0 ? steps_over(kernel, all, &c)
                      : LOOP_COST * steps_over(kernel, all & ~(1U << axis), &c);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        double steps = steps_over(kernel, instruction->axes, &c);
        if (instruction->kind == RP_DO_REDUCE) {
            bool across_lanes = axis >= 0 && kernel->axes[axis].role == RP_AXIS_REDUCED;
            c.cost += steps_over(kernel, all, &c) + (across_lanes ? FOLD_COST * steps : 0);
        } else {
            c.cost += steps * instruction_cost(kernel, instruction, &c);
        }
    }
    return c;
}

static choice choose_vector(const rp_kernel *kernel, const rp_target *target) {
    choice best = assess(kernel, target, -1);
    for (int axis = 0; axis < kernel->axis_count && kernel->kind != RP_KERNEL_SORT; axis++) {
        bool in_order =
            kernel->kind >= RP_KERNEL_SCAN && kernel->axes[axis].role == RP_AXIS_REDUCED;
        choice next = assess(kernel, target, axis);
        best = !in_order && next.cost <= best.cost ? next : best;
    }
    return best;
}

/* Wide steps hide the latency of a sum or of a long formula, and cost compile time. */
static int choose_width(const rp_kernel *kernel, const choice *c) {
    if (c->axis < 0 || c->scattered || c->cost < TASK_CYCLES / 4.0) {
        return c->lanes;
    }
    double step = c->cost / steps_over(kernel, ~0U, c);
    bool waits = kernel->kind == RP_KERNEL_REDUCE || step >= 24;
    int vectors = !waits || step >= 128 ? 1 : step >= 64 ? 2 : 4;
    while (vectors > 1 && vectors * c->lanes > rp_nominal(kernel->axes[c->axis].extent)) {
        vectors /= 2;
    }
    return vectors * c->lanes;
}

static int64_t chunk_for(double cycles_each) {
    return (int64_t)fmax(1, TASK_CYCLES / fmax(cycles_each, 1.0 / 64));
}

static void cut_tasks(const rp_kernel *kernel, const choice *c, rp_tiling *tiling) {
    uint32_t parallel = rp_kernel_axes(kernel, RP_AXIS_PARALLEL);
    uint32_t vector = c->axis < 0 ? 0 : parallel & 1U << c->axis;
    uint32_t outer = parallel & ~vector;
    double length = fmax(rp_kernel_nominal(kernel, vector), 1);
    double cycles = c->cost / fmax(rp_kernel_nominal(kernel, outer), 1) / length;
    int64_t chunk = rp_round_up(chunk_for(cycles), tiling->lanes.wide);
    /* Then the lines that one row's vectors touch are still cached for the next row's. */
    chunk = c->scattered && outer ? rp_min_i64(chunk, TRANSPOSED_CHUNK) : chunk;
    cycles *= fmin((double)chunk, length);
    tiling->cuts[0] = (rp_cut){0, 1};
    tiling->cuts[1] = (rp_cut){outer, chunk_for(cycles)};
    tiling->cuts[2] = (rp_cut){vector, chunk};
    cycles *= fmin((double)tiling->cuts[1].chunk, rp_kernel_nominal(kernel, outer));
    tiling->task_cycles = (uint32_t)fmin(cycles + 1, INT32_MAX);
}

static rp_tiling tile_loops(const rp_kernel *kernel, const rp_target *target, rp_arena *arena) {
    choice c = choose_vector(kernel, target);
    rp_tiling tiling = {.vector_axis = c.axis, .lanes = {choose_width(kernel, &c), c.lanes}};
    cut_tasks(kernel, &c, &tiling);
    int rows_at_once = tiling.cuts[2].axes ? tiling.lanes.wide : 1;
    uint32_t reduced = rp_kernel_axes(kernel, RP_AXIS_REDUCED);
    bool may_stash = rp_kernel_axes(kernel, RP_AXIS_PARALLEL) &&
                     rp_kernel_nominal(kernel, reduced) * rows_at_once <= LONGEST_STASH;
    tiling.sweeps = rp_plan_sweeps(kernel, may_stash, arena);
    int64_t words = kernel->kind == RP_KERNEL_SORT ? 4 : tiling.sweeps.stash_count;
    tiling.scratch_per_position = words * rows_at_once * (int64_t)sizeof(double);
    tiling.scratch_bytes =
        RP_SCRATCH_HEADER + words * 2 * tiling.lanes.wide * (int64_t)sizeof(double);
    return tiling;
}

rp_tiling rp_tile(const rp_kernel *kernel, const rp_target *target, rp_arena *arena) {
    if (kernel->kind == RP_KERNEL_ATTENTION) {
        return rp_tile_attention(kernel, target);
    }
    return (kernel->kind == RP_KERNEL_CONTRACTION ? rp_tile_contraction
                                                  : tile_loops)(kernel, target, arena);
}

static void print_cut(const rp_kernel *kernel, rp_cut cut, rp_writer *text) {
    if (cut.axes) {
        rp_print(text, " %" PRId64 " of", cut.chunk);
        for (int axis = 0; axis < kernel->axis_count; axis++) {
            if (rp_has_bit(cut.axes, axis)) {
                rp_print(text, " i%d", axis);
            }
        }
        rp_print(text, ",");
    }
}

void rp_tiling_print(const rp_kernel *kernel, const rp_tiling *tiling, rp_writer *text) {
    static const char *const feeds[] = {"in place", "packed across", "packed along the depth"};
    const rp_blocking *blocking = &tiling->blocking;
    rp_print(text, "  a task:");
    for (int i = 0; i < RP_CUTS; i++) {
        print_cut(kernel, tiling->cuts[i], text);
    }
    rp_print(text, " about %u cycles\n", tiling->task_cycles);
    if (kernel->kind == RP_KERNEL_CONTRACTION) {
        rp_print(text, "  tiles of %d x %d, %" PRId64 " deep%s; left %s, right %s\n",
                 blocking->tile_rows, blocking->tile_vectors * tiling->lanes.narrow,
                 blocking->depth, tiling->has_pairs ? " in pairs" : "", feeds[blocking->feeds[0]],
                 feeds[blocking->feeds[1]]);
        if (blocking->skipping.panels > 0) {
            rp_print(text, "  or rows of %d, if at most %d of %d steps are not 0\n",
                     blocking->skipping.panels * blocking->tile_vectors * tiling->lanes.narrow,
                     blocking->skipping.most_kept, blocking->skipping.steps);
        }
    } else if (kernel->kind == RP_KERNEL_ATTENTION) {
        rp_print(text, "  blocks of %" PRId64 " queries by %" PRId64 " keys, in tiles of %d x %d\n",
                 tiling->attention.queries, tiling->attention.keys, tiling->attention.tile_rows,
                 tiling->lanes.wide);
    } else if (tiling->vector_axis >= 0) {
        rp_print(text, "  %d lanes along i%d; %u sweeps, %u values stashed\n", tiling->lanes.wide,
                 tiling->vector_axis, tiling->sweeps.count, tiling->sweeps.stash_count);
    }
}
