#include "compiler/cuda/grid.h"

#include "base/arithmetic.h"

#include <math.h>

enum {
    USUAL_BLOCK = 256,
    LARGEST_BLOCK = 512,      /* leaves each thread 128 registers */
    FULL_DEVICE = 256 * 1024, /* about how many threads the largest GPUs hold at once */
    LEAST_STEPS = 4,          /* that make a worker worth its share of a fold */
};

/* The greatest power of two that is at most `wanted`, within the bounds, which are such powers. */
static int power_of_two(double wanted, int least, int most) {
    int power = least;
    while (power < most && 2 * power <= wanted) {
        power *= 2;
    }
    return power;
}

/* The least that covers `count`. */
static int power_covering(double count, int least, int most) {
    return power_of_two(2 * count - 1, least, most);
}

static bool is_access(const rp_instruction *instruction) {
    return instruction->kind == RP_DO_LOAD || instruction->kind == RP_DO_STORE;
}

/* Maps */

bool rp_access_packs(const rp_kernel *kernel, const rp_instruction *access, int lanes) {
    int axis = kernel->axis_count - 1;
    uint32_t unmasked = access->kind == RP_DO_LOAD ? 1 : 2;
    if (lanes == 1 || !is_access(access) ||
        rp_kernel_stride(kernel, access->operands[0], axis) != 1 ||
        (access->operand_count > unmasked &&
         rp_has_bit(rp_kernel_at(kernel, access->operands[unmasked])->axes, axis))) {
        return false;
    }
    const rp_instruction *index = rp_kernel_at(kernel, access->operands[0]);
    for (const rp_term *term = index->terms; term < index->terms + index->term_count; term++) {
        if (!rp_has_bit(rp_kernel_at(kernel, term->instruction)->axes, axis) &&
            rp_extent_is_constant(term->coefficient) && term->coefficient % lanes != 0) {
            return false;
        }
    }
    return true;
}

/* The size of the widest element that would be packed; 0 if none would. */
static int widest_packed(const rp_kernel *kernel, int lanes) {
    int64_t widest = 0;
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *access = rp_kernel_at(kernel, i);
        if (rp_access_packs(kernel, access, lanes)) {
            widest = rp_max_i64(widest, (int64_t)rp_dtype_size(access->dtype));
        }
    }
    return (int)widest;
}

/* The lanes lie on the last axis, so only a kernel of one axis can have a ragged end. */
static int choose_lanes(const rp_kernel *kernel) {
    for (int lanes = RP_PACK_BYTES; lanes > 1 && kernel->axis_count > 0; lanes /= 2) {
        rp_extent extent = kernel->axes[kernel->axis_count - 1].extent;
        bool fits = !rp_extent_is_constant(extent) ||
                    (kernel->axis_count == 1 ? extent >= lanes : extent % lanes == 0);
        int widest = widest_packed(kernel, lanes);
        if (fits && widest > 0 && widest * lanes <= RP_PACK_BYTES &&
            widest == widest_packed(kernel, 2)) {
            return lanes;
        }
    }
    return 1;
}

static rp_grid grid_of_map(const rp_kernel *kernel) {
    int lanes = choose_lanes(kernel);
    int64_t positions = rp_kernel_length(kernel, ~0U);
    int threads = positions < 0
                      ? USUAL_BLOCK
                      : power_covering(ceil((double)positions / lanes), RP_WARP, USUAL_BLOCK);
    return (rp_grid){.threads = threads, .tasks = threads * lanes, .lanes = lanes};
}

/* Rows */

typedef struct rows {
    double count;
    double length;
    bool lie_across; /* in memory: neighbouring elements belong to neighbouring rows */
} rows;

static rows rows_of(const rp_kernel *kernel) {
    uint32_t parallel = rp_kernel_axes(kernel, RP_AXIS_PARALLEL);
    uint32_t reduced = rp_kernel_axes(kernel, RP_AXIS_REDUCED);
    int votes = 0;
    for (uint32_t i = 0; parallel && reduced && i < kernel->body.count; i++) {
        const rp_instruction *access = rp_kernel_at(kernel, i);
        if (is_access(access) && (access->axes & reduced) && (access->axes & parallel)) {
            votes += rp_kernel_stride(kernel, access->operands[0], rp_highest_bit(parallel)) == 1;
            votes -= rp_kernel_stride(kernel, access->operands[0], rp_highest_bit(reduced)) == 1;
        }
    }
    return (rows){fmax(rp_kernel_nominal(kernel, parallel), 1), rp_kernel_nominal(kernel, reduced),
                  votes > 0};
}

/* A block has `least_rows` or more. */
static rp_grid share_rows(const rows *r, int workers, int least_rows) {
    int threads = (int)rp_max_i64((int64_t)workers * least_rows,
                                  power_covering(r->count * workers, RP_WARP, USUAL_BLOCK));
    int tasks = threads / workers;
    return (rp_grid){.threads = threads,
                     .tasks = tasks,
                     .workers = workers,
                     .spacing = r->lie_across ? tasks : 1};
}

/* Each row gets enough workers to fill the device, and to keep a warp's accesses together. */
static rp_grid grid_of_reduction(const rp_kernel *kernel) {
    rows r = rows_of(kernel);
    int least_rows = r.lie_across ? power_covering(r.count, 1, RP_WARP) : 1;
    int most = power_covering(r.length / LEAST_STEPS, 1, LARGEST_BLOCK / least_rows);
    int least = r.lie_across ? 1 : (int)rp_min_i64(most, RP_WARP);
    return share_rows(&r, power_of_two(FULL_DEVICE / r.count, least, most), least_rows);
}

/* Workers take turns along a row, so they must be neighbours. */
static rp_grid grid_of_scan(const rp_kernel *kernel) {
    rows r = rows_of(kernel);
    r.lie_across &= r.count >= r.length;
    int most = r.lie_across ? 1 : power_covering(r.length, 1, LARGEST_BLOCK);
    return share_rows(&r, power_of_two(FULL_DEVICE / r.count, (int)rp_min_i64(most, RP_WARP), most),
                      1);
}

/* Every worker reads all the indices of its row, which pays only where rows are known to be few. */
static rp_grid grid_of_scatter(const rp_kernel *kernel) {
    rows r = rows_of(kernel);
    bool count_is_known = rp_kernel_length(kernel, rp_kernel_axes(kernel, RP_AXIS_PARALLEL)) >= 0;
    double wanted = fmin(FULL_DEVICE / 4.0 / r.count, r.length / 2);
    return (rp_grid){.threads = USUAL_BLOCK / 2,
                     .tasks = USUAL_BLOCK / 2,
                     .workers = count_is_known ? power_of_two(wanted, 1, FULL_DEVICE) : 1};
}

rp_grid rp_choose_grid(const rp_kernel *kernel) {
    switch (kernel->kind) {
    case RP_KERNEL_MAP:
        return grid_of_map(kernel);
    case RP_KERNEL_REDUCE:
        return grid_of_reduction(kernel);
    case RP_KERNEL_SCAN:
        return grid_of_scan(kernel);
    case RP_KERNEL_SCATTER:
        return grid_of_scatter(kernel);
    case RP_KERNEL_SORT: {
        int threads = power_covering(rows_of(kernel).length, RP_WARP, LARGEST_BLOCK);
        return (rp_grid){.threads = threads, .tasks = 1, .workers = threads, .spacing = 1};
    }
    case RP_KERNEL_CONTRACTION:
        return (rp_grid){.threads = RP_TILE * RP_TILE, .tasks = 1};
    default:
        return (rp_grid){.threads = RP_WARP, .tasks = INT32_MAX};
    }
}
