#include "engine/supplier.h"

#include "base/log.h"
#include "compiler/abi.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* The place of the listing's target in the table, where the better comes first; or SIZE_MAX if the
 * device cannot run its code. */
static size_t rank_of(const rp_supplier *supplier, const rp_listing *listing) {
    const rp_target *target = NULL;
    for (size_t i = 0; listing->abi == RP_PLAN_ABI && (target = rp_target_at(i)); i++) {
        if (strcmp(target->name, listing->target) == 0) {
            return rp_target_includes(supplier->target, target) ? i : SIZE_MAX;
        }
    }
    return SIZE_MAX;
}

static bool is_first_with_target(const rp_bundle *bundle, size_t index) {
    size_t first = 0;
    while (strcmp(bundle->listings[first]->target, bundle->listings[index]->target) != 0) {
        first++;
    }
    return first == index;
}

/* Fails if the device can run nothing in the bundle. */
static rp_status check_fit(const rp_supplier *supplier, const rp_bundle *bundle) {
    for (size_t i = 0; i < bundle->listing_count; i++) {
        if (rank_of(supplier, bundle->listings[i]) != SIZE_MAX) {
            return RP_OK;
        }
    }
    RP_TRY(rp_bundle_check_abi(bundle));
    rp_writer held = {0};
    for (size_t i = 0; i < bundle->listing_count; i++) {
        if (*bundle->listings[i]->target && is_first_with_target(bundle, i)) {
            rp_print(&held, "%s%s", held.size ? ", " : ", only for ", bundle->listings[i]->target);
        }
    }
    rp_status status = rp_fail(RP_UNSUPPORTED, "%s has no code that runs on %s%s", bundle->path,
                               supplier->target->name, held.data ? (const char *)held.data : "");
    rp_writer_release(&held);
    return status;
}

/* A bundle that does not fit is no error: it may be meant for another of a server's devices. */
static rp_status add_bundle(rp_supplier *supplier, const char *path) {
    rp_bundle *bundle = NULL;
    RP_TRY(rp_bundle_load(path, &bundle));
    supplier->bundles[supplier->bundle_count++] = bundle;
    rp_status misfit = supplier->no_jit ? RP_OK : check_fit(supplier, bundle);
    if (misfit) {
        rp_log_line(RP_LOG_WARNING, "compiling a bundle's graphs anew: %s",
                    rp_status_message(misfit));
        rp_status_free(misfit);
    }
    return RP_OK;
}

rp_status rp_supplier_open(const rp_device_options *options, rp_cache *cache,
                           const rp_target *target, int threads, rp_supplier *out_supplier) {
    rp_supplier supplier = {
        .target = target,
        .compiler_hash = rp_compiler_hash,
        .cache = cache,
        .threads = threads,
        .bundles = (rp_bundle **)calloc(options->bundle_count + 1, sizeof(rp_bundle *)),
        .no_jit = options->no_jit,
    };
    rp_status status = supplier.bundles ? RP_OK : rp_out_of_memory();
    for (size_t i = 0; !status && i < options->bundle_count; i++) {
        status = add_bundle(&supplier, options->bundles[i]);
    }
    if (status) {
        rp_supplier_close(&supplier);
    }
    *out_supplier = supplier;
    return status;
}

void rp_supplier_close(rp_supplier *supplier) {
    while (supplier->bundle_count > 0) {
        rp_bundle_release(supplier->bundles[--supplier->bundle_count]);
    }
    free((void *)supplier->bundles);
    *supplier = (rp_supplier){0};
}

const rp_bundle *rp_supplier_bundle_of(const rp_supplier *supplier, rp_graph_id id) {
    for (size_t i = 0; supplier && i < supplier->bundle_count; i++) {
        if (rp_bundle_has_graph(supplier->bundles[i], id)) {
            return supplier->bundles[i];
        }
    }
    return NULL;
}

typedef struct search {
    const rp_supplier *supplier;
    const rp_graph *graph;
    const int64_t *dims;
    rp_offer offer;
} search;

static uint32_t count_varying(const rp_listing *listing) {
    uint32_t count = 0;
    for (uint32_t i = 0; i < listing->dim_count; i++) {
        count += listing->dims[i] == RP_VARIES;
    }
    return count;
}

static bool is_better(const rp_supplier *supplier, const rp_listing *one, const rp_listing *other) {
    return count_varying(one) != count_varying(other)
               ? count_varying(one) < count_varying(other)
               : rank_of(supplier, one) < rank_of(supplier, other);
}

static void consider(search *s, const rp_listing *listing, const rp_bundle *bundle) {
    size_t rank = rp_listing_is_of(listing, s->graph) ? rank_of(s->supplier, listing) : SIZE_MAX;
    if (rank == SIZE_MAX) {
        return;
    }
    rp_offer *offer = &s->offer;
    offer->graph_is_listed = true;
    if (rp_listing_covers(listing, s->dims) &&
        (!offer->listing || is_better(s->supplier, listing, offer->listing))) {
        offer->listing = listing;
        offer->target = rp_target_at(rank);
        offer->bundle = bundle;
    }
}

/* A demand stands for a plan of the cache only under the key that the device would look for. */
static bool is_current(const search *s, const rp_listing *demand) {
    rp_key key = rp_plan_key(&(rp_compile_request){.graph = s->graph,
                                                   .dims = demand->dims,
                                                   .target = s->supplier->target,
                                                   .compiler_hash = s->supplier->compiler_hash});
    return memcmp(&key, &demand->plan, sizeof key) == 0;
}

static void search_cache(search *s, rp_cache_kind kind) {
    rp_cache_entries_release(&s->offer.listed);
    s->offer.listed = rp_cache_list(s->supplier->cache, kind, rp_graph_key(s->graph->id));
    for (size_t i = 0; i < s->offer.listed.count; i++) {
        const rp_listing *listing = rp_listing_of(&s->offer.listed.items[i]);
        if (listing && rp_listing_is_of(listing, s->graph) &&
            (kind == RP_CACHE_LISTING || is_current(s, listing))) {
            consider(s, listing, NULL);
        }
    }
}

rp_offer rp_supplier_offer(const rp_supplier *supplier, const rp_graph *graph,
                           const int64_t *dims) {
    search s = {.supplier = supplier, .graph = graph, .dims = dims};
    for (size_t i = 0; i < supplier->bundle_count; i++) {
        const rp_bundle *bundle = supplier->bundles[i];
        for (size_t k = 0; k < bundle->listing_count; k++) {
            consider(&s, bundle->listings[k], bundle);
        }
    }
    if (!s.offer.listing) {
        search_cache(&s, RP_CACHE_LISTING);
    }
    if (!s.offer.listing && supplier->no_jit) {
        search_cache(&s, RP_CACHE_DEMAND);
    }
    return s.offer;
}

void rp_offer_release(rp_offer *offer) {
    rp_cache_entries_release(&offer->listed);
    *offer = (rp_offer){0};
}

static void print_settings(const rp_compile_request *request, rp_writer *text) {
    const rp_ir *ir = request->graph->ir;
    rp_print(text, " --target %s", request->target->name);
    for (uint32_t i = 0; i < ir->slots[RP_SLOT_DIM].count; i++) {
        if (request->dims[i] != RP_VARIES) {
            rp_print(text, " --set");
            rp_print_shell_word(text, ir->slots[RP_SLOT_DIM].items[i].name);
            rp_print(text, "=%" PRId64, request->dims[i]);
        }
    }
}

/* The command finds a GraphId in the bundle or in the cache. */
static void print_command(const rp_supplier *supplier, const rp_compile_request *request,
                          const rp_bundle *bundle, rp_writer *text) {
    rp_graph_id id = request->graph->id;
    rp_print(text, "reprise compile");
    if (bundle) {
        rp_print_shell_word(text, bundle->path);
    }
    bool is_stored = supplier->cache || (bundle && rp_bundle_has_graph(bundle, id));
    rp_print(text, " %s", is_stored ? rp_graph_id_format(id).text : "GRAPH.rpg");
    print_settings(request, text);
    rp_print(text, " -o");
    rp_print_shell_word(text, bundle ? bundle->path : "BUNDLE.rpb");
}

rp_status rp_supplier_miss(const rp_supplier *supplier, const rp_compile_request *request,
                           rp_status cause) {
    const rp_bundle *bundle = rp_supplier_bundle_of(supplier, request->graph->id);
    if (!bundle && supplier->bundle_count > 0) {
        bundle = supplier->bundles[0];
    }
    rp_writer text = {0};
    rp_print(&text, "graph %s", rp_graph_id_format(request->graph->id).text);
    rp_dims_print(request->graph, request->dims, &text);
    rp_print(&text, " has no code for %s", request->target->name);
    rp_status misfit = bundle ? check_fit(supplier, bundle) : RP_OK;
    if (misfit) {
        rp_print(&text, " (%s)", rp_status_message(misfit));
        rp_status_free(misfit);
    }
    rp_print(&text, ": %s; add it with: ", rp_status_message(cause));
    print_command(supplier, request, bundle, &text);
    rp_status status =
        text.failed ? rp_out_of_memory() : rp_fail(rp_status_code(cause), "%s", text.data);
    rp_status_free(cause);
    rp_writer_release(&text);
    return status;
}
