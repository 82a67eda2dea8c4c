#include "engine/transfer.h"

#include "engine/pending.h"

#include <inttypes.h>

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
    rp_pending_settle(tensor->allocation);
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
        rp_pending_settle(tensor->allocation);
        if (tensor->claim) {
            rp_report_add(&found.claims, tensor->claim);
        } else if (tensor->allocation->gaps.count > 0) {
            const rp_region whole = whole_of(tensor);
            find_obstacles(tensor, &whole, &found);
        }
    }
    return describe_obstacles(&found);
}

/* After an error there is no array. */
static rp_status read_whole(const rp_stored_tensor *tensor, rp_array *out_array) {
    rp_medium *medium = rp_allocation_medium(tensor->allocation);
    RP_TRY(rp_array_create(tensor->layout.dtype, tensor->layout.shape, out_array));
    rp_status status =
        medium->read(medium, out_array->data, rp_stored_tensor_data(tensor), tensor->layout.bytes);
    if (status) {
        rp_array_release(out_array);
    }
    return status;
}

rp_status rp_tensors_read(const rp_tensor_table *table, const rp_tensor_id *ids, size_t count,
                          rp_array *out_arrays) {
    RP_TRY(rp_tensors_require_content(table, ids, count));
    for (size_t index = 0; index < count; index++) {
        rp_status status = read_whole(rp_tensor_table_find(table, ids[index]), &out_arrays[index]);
        if (status) {
            while (index > 0) {
                rp_array_release(&out_arrays[--index]);
            }
            return status;
        }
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
    rp_pending_settle(tensor->allocation);
    obstacles found = {0};
    find_obstacles(tensor, &located, &found);
    RP_TRY(describe_obstacles(&found));
    rp_medium *medium = rp_allocation_medium(tensor->allocation);
    char *next = out_data;
    rp_region_walk walk = rp_region_start(&located);
    for (rp_span piece; rp_region_next(&walk, &piece); next += piece.end - piece.begin) {
        RP_TRY(medium->read(medium, next, tensor->allocation->data + piece.begin,
                            piece.end - piece.begin));
    }
    return RP_OK;
}

/* Writing */

void rp_tensor_fail_write(rp_stored_tensor *tensor, const rp_region *region, rp_status error,
                          rp_failure_log *log) {
    rp_pending_settle(tensor->allocation);
    rp_claim *claim = rp_claim_create(log, error);
    if (tensor->allocation) {
        rp_region located = whole_of(tensor);
        rp_status_free(region ? locate(tensor, region, &located) : RP_OK);
        rp_allocation_claim(tensor->allocation, &located, claim);
    }
    rp_claim_release(claim);
}

/* `data` is dense, and lies on the host or else beside the tensor. */
static rp_status write_pieces(rp_stored_tensor *tensor, const rp_region *region, const char *data,
                              bool from_host) {
    rp_allocation *allocation = tensor->allocation;
    rp_medium *medium = rp_allocation_medium(allocation);
    rp_region located;
    RP_TRY(locate(tensor, region, &located));
    rp_pending_settle(allocation);
    RP_TRY(rp_allocation_open(allocation, &located));
    rp_region_walk walk = rp_region_start(&located);
    for (rp_span piece; rp_region_next(&walk, &piece); data += piece.end - piece.begin) {
        char *to = allocation->data + piece.begin;
        RP_TRY(from_host ? medium->write(medium, to, data, piece.end - piece.begin)
                         : medium->copy(medium, to, data, piece.end - piece.begin));
    }
    return RP_OK;
}

static void write_or_fail(rp_stored_tensor *tensor, const rp_region *region, const char *data,
                          bool from_host, rp_failure_log *log) {
    /* There are no bytes to write to, and only the root can tell that the write was lost. */
    if (tensor->claim) {
        rp_claim_reopen(tensor->claim);
        return;
    }
    rp_status status = write_pieces(tensor, region, data, from_host);
    if (status) {
        rp_tensor_fail_write(tensor, region, status, log);
    }
}

void rp_tensor_write_region(rp_stored_tensor *tensor, const rp_region *region, const void *data,
                            rp_failure_log *log) {
    write_or_fail(tensor, region, data, true, log);
}

/* Consumes `claim`. */
static void skip_copy(rp_stored_tensor *tensor, rp_claim *claim) {
    rp_pending_settle(tensor->allocation);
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
    } else if (!tensor->claim && tensor->layout.bytes != size) {
        rp_status error = rp_fail(RP_INVALID_ARGUMENT, "cannot copy %zu bytes to a buffer of %zu",
                                  size, tensor->layout.bytes);
        rp_tensor_fail_write(tensor, NULL, error, log);
    } else {
        write_or_fail(tensor, &(rp_region){.size = size}, rp_stored_tensor_data(source), false,
                      log);
    }
}
