#include "engine/region.h"

#include "base/arithmetic.h"
#include "base/dtype.h"

#include <inttypes.h>

rp_status rp_buffer_size_check(uint64_t size) {
    return size <= RP_MAX_ELEMENTS
               ? RP_OK
               : rp_fail(RP_LIMIT_EXCEEDED, "a buffer of %" PRIu64 " bytes is larger than 2^48",
                         size);
}

rp_status rp_read_count_check(size_t count) {
    return count <= RP_MAX_READ_TENSORS
               ? RP_OK
               : rp_fail(RP_LIMIT_EXCEEDED, "a read has %zu tensors, and the limit is %d", count,
                         RP_MAX_READ_TENSORS);
}

static bool is_empty(const rp_region *region) {
    bool empty = region->size == 0;
    for (int axis = 0; axis < region->rank; axis++) {
        empty |= region->axes[axis].count == 0;
    }
    return empty;
}

/* Sums and products stop at UINT64_MAX, which is past the end of any buffer. */
static uint64_t add(uint64_t a, uint64_t b) {
    return rp_checked_add(a, b, &a) ? a : UINT64_MAX;
}

static uint64_t multiply(uint64_t a, uint64_t b) {
    return rp_checked_mul(a, b, &a) ? a : UINT64_MAX;
}

/* From the start of the first piece to the end of the last, over the axes from `first` on. */
static uint64_t reach(const rp_region *region, int first) {
    uint64_t bytes = region->size;
    for (int axis = first; axis < region->rank; axis++) {
        bytes = add(bytes, multiply(region->axes[axis].count - 1, region->axes[axis].stride));
    }
    return bytes;
}

rp_span rp_region_hull(const rp_region *region) {
    return (rp_span){region->offset, add(region->offset, is_empty(region) ? 0 : reach(region, 0))};
}

rp_status rp_region_measure(const rp_region *region, uint64_t limit, size_t *out_bytes) {
    if (region->rank < 0 || region->rank > RP_MAX_RANK) {
        return rp_fail(RP_INVALID_ARGUMENT, "a region has rank %d, and the limit is %d",
                       region->rank, RP_MAX_RANK);
    }
    rp_span hull = rp_region_hull(region);
    if (hull.end > limit || hull.end == UINT64_MAX) {
        return rp_fail(RP_OUT_OF_RANGE,
                       "bytes [%" PRIu64 ", %" PRIu64 ") are out of range for a buffer of %" PRIu64,
                       hull.begin, hull.end, limit);
    }
    size_t bytes = hull.begin == hull.end ? 0 : region->size;
    for (int axis = 0; axis < region->rank && bytes > 0; axis++) {
        rp_region_axis step = region->axes[axis];
        if (step.count > 1 && step.stride < reach(region, axis + 1)) {
            return rp_fail(RP_INVALID_ARGUMENT,
                           "axis %d of a region has a stride of %" PRIu64
                           ", but each of its steps covers %" PRIu64 " bytes",
                           axis, step.stride, reach(region, axis + 1));
        }
        bytes *= step.count;
    }
    *out_bytes = bytes;
    return RP_OK;
}

size_t rp_region_bytes(const rp_region *region) {
    size_t bytes = 0;
    rp_status_free(rp_region_measure(region, UINT64_MAX, &bytes));
    return bytes;
}

/* Pieces that touch along the inner axes become one. */
rp_region_walk rp_region_start(const rp_region *region) {
    rp_region_walk walk = {.region = *region, .done = is_empty(region)};
    rp_region *merged = &walk.region;
    while (merged->rank > 0 && merged->axes[merged->rank - 1].stride == merged->size) {
        merged->size *= merged->axes[--merged->rank].count;
    }
    return walk;
}

bool rp_region_next(rp_region_walk *walk, rp_span *out_piece) {
    rp_region *region = &walk->region;
    if (walk->done) {
        return false;
    }
    *out_piece = (rp_span){region->offset, region->offset + region->size};
    for (int axis = region->rank - 1; axis >= 0; axis--) {
        rp_region_axis step = region->axes[axis];
        if (++walk->index[axis] < step.count) {
            region->offset += step.stride;
            return true;
        }
        region->offset -= (step.count - 1) * step.stride;
        walk->index[axis] = 0;
    }
    walk->done = true;
    return true;
}
