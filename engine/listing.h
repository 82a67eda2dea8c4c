/* A listing says what a stored plan is for, so that the plan can be found without the compiler that
 * made its key. */
#ifndef RP_ENGINE_LISTING_H
#define RP_ENGINE_LISTING_H

#include "cache/cache.h"
#include "compiler/compile.h"

/* Stored as it lies in memory. Every release reads this layout, whatever its plan ABI. */
typedef struct rp_listing {
    rp_graph_id graph;
    rp_cache_key plan;
    char target[24]; /* empty, like `plan` and `abi`, if there is no code */
    uint32_t abi;
    uint32_t dim_count;
    int64_t dims[]; /* a value or RP_VARIES */
} rp_listing;

static inline rp_cache_key rp_cache_key_of(rp_key key) {
    return (union {
               rp_key key;
               rp_cache_key same;
           }){key}
        .same;
}

/* The keys of the graph's listings start like it. */
static inline rp_cache_key rp_graph_key(rp_graph_id id) {
    return (union {
               rp_graph_id id;
               rp_cache_key same;
           }){id}
        .same;
}

static inline rp_cache_entry rp_graph_entry(const rp_graph *graph) {
    return (rp_cache_entry){RP_CACHE_GRAPH, rp_graph_key(graph->id), graph->bytes};
}

/* Decodes the content of a graph's entry, which must be the graph with that id. */
RP_MUST_USE rp_status rp_graph_from_entry(rp_bytes content, rp_graph_id id, rp_graph **out_graph);

/* Appends the listing of the plan that the request makes, or without a target one that has no code.
 * Without dims, they all vary. */
RP_MUST_USE rp_status rp_listing_add(rp_cache_entries *entries, rp_cache_kind kind,
                                     const rp_compile_request *request);

/* NULL if the content of the entry, one of an rp_cache_entries, is no listing. */
const rp_listing *rp_listing_of(const rp_cache_entry *entry);

bool rp_listing_is_of(const rp_listing *listing, const rp_graph *graph);

/* Whether its plan serves all the bindings that `dims`, which may vary too, stand for. */
bool rp_listing_covers(const rp_listing *listing, const int64_t *dims);

/* Prints " with batch = 32, any length", or nothing for a graph without dims. */
void rp_dims_print(const rp_graph *graph, const int64_t *dims, rp_writer *text);

#endif
