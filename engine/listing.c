#include "engine/listing.h"

#include "base/text.h"
#include "compiler/abi.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

_Static_assert(sizeof(rp_listing) == 64 && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a listing is stored as it lies in memory");

rp_status rp_graph_from_entry(rp_bytes content, rp_graph_id id, rp_graph **out_graph) {
    rp_graph *graph = NULL;
    RP_TRY(rp_graph_decode(content.data, content.size, &graph));
    if (memcmp(&graph->id, &id, sizeof id) != 0) {
        rp_graph_release(graph);
        return rp_fail(RP_CORRUPT, "another graph is stored under its id");
    }
    *out_graph = graph;
    return RP_OK;
}

rp_status rp_listing_add(rp_cache_entries *entries, rp_cache_kind kind,
                         const rp_compile_request *request) {
    uint32_t dim_count = request->graph->ir->slots[RP_SLOT_DIM].count;
    size_t size = sizeof(rp_listing) + dim_count * sizeof(int64_t);
    rp_listing *listing = calloc(1, size);
    if (!listing) {
        return rp_out_of_memory();
    }
    listing->graph = request->graph->id;
    listing->dim_count = dim_count;
    for (uint32_t i = 0; i < dim_count; i++) {
        listing->dims[i] = request->dims ? request->dims[i] : RP_VARIES;
    }
    if (request->target) {
        snprintf(listing->target, sizeof listing->target, "%s", request->target->name);
        listing->abi = RP_PLAN_ABI;
    }
    /* The key leaves out the plan's, so another compiler's plan for the same job replaces it. */
    rp_cache_entry entry = {kind, rp_graph_key(listing->graph), {(uint8_t *)listing, size}};
    uint64_t job = XXH3_64bits(listing, size);
    memcpy(entry.key.bytes + RP_CACHE_PREFIX_BYTES, &job, sizeof job);
    if (request->target) {
        listing->plan = rp_cache_key_of(rp_plan_key(request));
    }
    bool added = rp_cache_entries_add(entries, entry);
    free(listing);
    return added ? RP_OK : rp_out_of_memory();
}

const rp_listing *rp_listing_of(const rp_cache_entry *entry) {
    const rp_listing *listing = (const rp_listing *)entry->content.data;
    if (entry->content.size < sizeof *listing ||
        entry->content.size - sizeof *listing != listing->dim_count * sizeof(int64_t)) {
        return NULL;
    }
    size_t length = strnlen(listing->target, sizeof listing->target);
    bool valid =
        length < sizeof listing->target && rp_printable_length(listing->target, length) == length;
    for (uint32_t i = 0; i < listing->dim_count; i++) {
        valid &= listing->dims[i] >= RP_VARIES;
    }
    return valid ? listing : NULL;
}

bool rp_listing_is_of(const rp_listing *listing, const rp_graph *graph) {
    return memcmp(&listing->graph, &graph->id, sizeof graph->id) == 0 &&
           listing->dim_count == graph->ir->slots[RP_SLOT_DIM].count;
}

bool rp_listing_covers(const rp_listing *listing, const int64_t *dims) {
    for (uint32_t i = 0; i < listing->dim_count; i++) {
        if (listing->dims[i] != RP_VARIES && listing->dims[i] != dims[i]) {
            return false;
        }
    }
    return true;
}

void rp_dims_print(const rp_graph *graph, const int64_t *dims, rp_writer *text) {
    for (uint32_t i = 0; i < graph->ir->slots[RP_SLOT_DIM].count; i++) {
        const char *name = graph->ir->slots[RP_SLOT_DIM].items[i].name;
        rp_print(text, "%s", i ? ", " : " with ");
        if (dims[i] == RP_VARIES) {
            rp_print(text, "any %s", name);
        } else {
            rp_print(text, "%s = %" PRId64, name, dims[i]);
        }
    }
}
