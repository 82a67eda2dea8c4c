#include "engine/transfer.h"

#include <inttypes.h>
#include <string.h>

static rp_region whole_of(const rp_stored_tensor *tensor) {
    return (rp_region){.offset = tensor->offset, .size = tensor->layout.bytes};
}

/* From a region of the tensor to one of its allocation. */
static rp_status locate(const rp_stored_tensor *tensor, const rp_region *region,
                        rp_region *out_region) {
    RP_TRY(rp_region_measure(region, tensor->layout.bytes, &(size_t){0}));
    *out_region = *region;
    out_region->offset += tensor->offset;
    return RP_OK;
}

/* Names those bytes of the gap that lie in the piece, as the tensor counts them. */
static rp_status never_written(const rp_stored_tensor *tensor, const rp_gap *gap, rp_span piece) {
    uint64_t begin = gap->span.begin > piece.begin ? gap->span.begin : piece.begin;
    uint64_t end = gap->span.end < piece.end ? gap->span.end : piece.end;
    return rp_fail(RP_INVALID_ARGUMENT,
                   "bytes [%" PRIu64 ", %" PRIu64 ") of a buffer are read, but were never written",
                   begin - tensor->offset, end - tensor->offset);
}

rp_claim *rp_tensor_find_claim(const rp_stored_tensor *tensor, rp_failure_log *log) {
    if (tensor->claim) {
        return rp_claim_retain(tensor->claim);
    }
    const rp_gaps *gaps = &tensor->allocation->gaps;
    const rp_span span = {tensor->offset, tensor->offset + tensor->layout.bytes};
    const rp_gap *first = rp_gaps_first(gaps, span);
    for (const rp_gap *gap = first; gap; gap = rp_gaps_next(gaps, gap, span)) {
        if (gap->claim) {
            return rp_claim_retain(gap->claim);
        }
    }
    return first ? rp_claim_create(log, never_written(tensor, first, span)) : NULL;
}

/* Reading */

/* What stands in the way of a read. A claim explains more than unwritten bytes do. */
typedef struct obstacles {
    rp_report claims;
    rp_status unwritten;
} obstacles;

/* The region is one of the tensor's allocation. */
static void find_obstacles(const rp_stored_tensor *tensor, const rp_region *region,
                           obstacles *found) {
    const rp_gaps *gaps = &tensor->allocation->gaps;
    rp_region_walk walk = rp_region_start(region);
    for (rp_span piece; gaps->count > 0 && rp_region_next(&walk, &piece);) {
        for (const rp_gap *gap = rp_gaps_first(gaps, piece); gap;
             gap = rp_gaps_next(gaps, gap, piece)) {
            if (gap->claim) {
                rp_report_add(&found->claims, gap->claim);
            } else if (!found->unwritten) {
                found->unwritten = never_written(tensor, gap, piece);
            }
        }
    }
}

static rp_status describe_obstacles(obstacles *found) {
    rp_status_free(found->claims.error ? found->unwritten : RP_OK);
    return found->claims.error ? found->claims.error : found->unwritten;
}

rp_status rp_tensors_require_content(const rp_tensor_table *table, const rp_tensor_id *ids,
                                     size_t count) {
    for (size_t index = 0; index < count; index++) {
        if (!rp_tensor_table_find(table, ids[index])) {
            return rp_tensor_missing(ids[index]);
        }
    }
    obstacles found = {0};
    for (size_t index = 0; index < count; index++) {
        const rp_stored_tensor *tensor = rp_tensor_table_find(table, ids[index]);
        if (tensor->claim) {
            rp_report_add(&found.claims, tensor->claim);
        } else if (tensor->allocation->gaps.count > 0) {
            const rp_region whole = whole_of(tensor);
            find_obstacles(tensor, &whole, &found);
        }
    }
    return describe_obstacles(&found);
}

rp_status rp_tensors_read(const rp_tensor_table *table, const rp_tensor_id *ids, size_t count,
                          rp_array *out_arrays) {
    RP_TRY(rp_tensors_require_content(table, ids, count));
    for (size_t index = 0; index < count; index++) {
        const rp_stored_tensor *tensor = rp_tensor_table_find(table, ids[index]);
        rp_status status =
            rp_array_create(tensor->layout.dtype, tensor->layout.shape, &out_arrays[index]);
        if (status) {
            while (index > 0) {
                rp_array_release(&out_arrays[--index]);
            }
            return status;
        }
        memcpy(out_arrays[index].data, rp_stored_tensor_data(tensor), tensor->layout.bytes);
    }
    return RP_OK;
}

rp_status rp_tensor_read_region(const rp_stored_tensor *tensor, const rp_region *region,
                                void *out_data) {
    if (tensor->claim) {
        return rp_claim_report(tensor->claim);
    }
    rp_region located;
    RP_TRY(locate(tensor, region, &located));
    obstacles found = {0};
    find_obstacles(tensor, &located, &found);
    RP_TRY(describe_obstacles(&found));
    char *next = out_data;
    rp_region_walk walk = rp_region_start(&located);
    for (rp_span piece; rp_region_next(&walk, &piece); next += piece.end - piece.begin) {
        memcpy(next, tensor->allocation->data + piece.begin, piece.end - piece.begin);
    }
    return RP_OK;
}

/* Writing */

void rp_tensor_fail_write(rp_stored_tensor *tensor, const rp_region *region, rp_status error,
                          rp_failure_log *log) {
    rp_claim *claim = rp_claim_create(log, error);
    if (tensor->allocation) {
        rp_region located = whole_of(tensor);
        rp_status_free(region ? locate(tensor, region, &located) : RP_OK);
        rp_allocation_claim(tensor->allocation, &located, claim);
    }
    rp_claim_release(claim);
}

void rp_tensor_write_region(rp_stored_tensor *tensor, const rp_region *region, const void *data,
                            rp_failure_log *log) {
    /* There are no bytes to write to, and only the root can tell that the write was lost. */
    if (tensor->claim) {
        rp_claim_reopen(tensor->claim);
        return;
    }
    rp_region located;
    rp_status status = locate(tensor, region, &located);
    status = status ? status : rp_allocation_write(tensor->allocation, &located, data);
    if (status) {
        rp_tensor_fail_write(tensor, region, status, log);
    }
}

/* Consumes `claim`. */
static void skip_copy(rp_stored_tensor *tensor, rp_claim *claim) {
    if (tensor->allocation) {
        const rp_region whole = whole_of(tensor);
        rp_claim *heir = rp_claim_pass_on(claim, "a copy of %zu bytes", tensor->layout.bytes);
        rp_allocation_claim(tensor->allocation, &whole, heir);
        rp_claim_release(heir);
    }
    rp_claim_release(claim);
}

void rp_tensor_copy_bytes(rp_stored_tensor *tensor, const rp_stored_tensor *source,
                          rp_failure_log *log) {
    rp_claim *claim = rp_tensor_find_claim(source, log);
    size_t size = source->layout.bytes;
    if (claim) {
        skip_copy(tensor, claim);
    } else if (tensor->allocation && tensor->layout.bytes != size) {
        rp_status error = rp_fail(RP_INVALID_ARGUMENT, "cannot copy %zu bytes to a buffer of %zu",
                                  size, tensor->layout.bytes);
        rp_tensor_fail_write(tensor, NULL, error, log);
    } else {
        rp_tensor_write_region(tensor, &(rp_region){.size = size}, rp_stored_tensor_data(source),
                               log);
    }
}
