/* Between bundles and the cache. */
#include "cache/upkeep.h"
#include "engine/bundle.h"
#include "reprise/cache.h"

#include <string.h>

rp_status rp_cache_import(const char *cache, const char *bundle_path) {
    RP_REQUIRE(bundle_path);
    rp_bundle *bundle = NULL;
    RP_TRY(rp_bundle_load(bundle_path, &bundle));
    rp_status status = rp_bundle_check_abi(bundle);
    if (!status) {
        status = rp_status_prefix(rp_cache_write_all(cache, &bundle->entries), "importing %s",
                                  bundle_path);
    }
    rp_bundle_release(bundle);
    return status;
}

typedef struct export {
    rp_cache_entries graphs;
    rp_cache_entries demands;
    rp_cache_entries written;
}
export;

static rp_status list_graph(export *e, const rp_graph *graph) {
    if (!rp_cache_entries_add(&e->written, rp_graph_entry(graph))) {
        return rp_out_of_memory();
    }
    for (size_t i = 0; i < e->demands.count; i++) {
        const rp_listing *demand = rp_listing_of(&e->demands.items[i]);
        if (demand && rp_listing_is_of(demand, graph)) {
            RP_TRY(rp_listing_add(&e->written, RP_CACHE_LISTING,
                                  &(rp_compile_request){.graph = graph, .dims = demand->dims}));
        }
    }
    return rp_listing_add(&e->written, RP_CACHE_LISTING, &(rp_compile_request){.graph = graph});
}

static rp_status export_graphs(export *e, const char *cache, const char *path) {
    RP_TRY(rp_cache_read_all(cache, RP_CACHE_GRAPH, &e->graphs));
    RP_TRY(rp_cache_read_all(cache, RP_CACHE_DEMAND, &e->demands));
    if (e->graphs.count == 0) {
        return rp_fail(RP_NOT_FOUND, "the cache has no graph: run the program with it first");
    }
    for (size_t i = 0; i < e->graphs.count; i++) {
        rp_graph_id id;
        memcpy(&id, &e->graphs.items[i].key, sizeof id);
        rp_graph *graph = NULL;
        rp_status status = rp_graph_from_entry(e->graphs.items[i].content, id, &graph);
        status = status ? status : list_graph(e, graph);
        rp_graph_release(graph);
        RP_TRY(rp_status_prefix(status, "the cache's graph %s", rp_graph_id_format(id).text));
    }
    return rp_bundle_file_write(path, &e->written);
}

rp_status rp_cache_export(const char *cache, const char *bundle_path) {
    RP_REQUIRE(bundle_path);
    export e = {0};
    rp_status status = export_graphs(&e, cache, bundle_path);
    rp_cache_entries_release(&e.graphs);
    rp_cache_entries_release(&e.demands);
    rp_cache_entries_release(&e.written);
    return status;
}
