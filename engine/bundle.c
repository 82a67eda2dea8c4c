/* Reading a bundle. */
#include "engine/bundle.h"

#include "compiler/abi.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

uint32_t rp_plan_abi(void) {
    return RP_PLAN_ABI;
}

bool rp_file_is_bundle(const char *path) {
    return path && rp_file_is_database(path);
}

/* As unsigned numbers, so that a dim that varies comes after its values. */
static int compare_listings(const void *left, const void *right) {
    const rp_listing *a = *(const rp_listing *const *)left;
    const rp_listing *b = *(const rp_listing *const *)right;
    int order = memcmp(&a->graph, &b->graph, sizeof a->graph);
    order = order ? order : (a->dim_count > b->dim_count) - (a->dim_count < b->dim_count);
    for (uint32_t i = 0; !order && i < a->dim_count; i++) {
        uint64_t x = (uint64_t)a->dims[i];
        uint64_t y = (uint64_t)b->dims[i];
        order = (x > y) - (x < y);
    }
    return order ? order : strcmp(a->target, b->target);
}

bool rp_bundle_has_graph(const rp_bundle *bundle, rp_graph_id id) {
    return rp_bundle_file_find(&bundle->entries, RP_CACHE_GRAPH, rp_graph_key(id));
}

static rp_status collect_listings(rp_bundle *bundle) {
    const rp_cache_entries *entries = &bundle->entries;
    bundle->listings = (const rp_listing **)calloc(entries->count + 1, sizeof(rp_listing *));
    if (!bundle->listings) {
        return rp_out_of_memory();
    }
    for (size_t i = 0; i < entries->count; i++) {
        if (entries->items[i].kind != RP_CACHE_LISTING) {
            continue;
        }
        const rp_listing *listing = rp_listing_of(&entries->items[i]);
        if (!listing || !rp_bundle_has_graph(bundle, listing->graph) ||
            (*listing->target && !rp_bundle_file_find(entries, RP_CACHE_PLAN, listing->plan))) {
            return rp_fail(RP_CORRUPT, "%s is damaged: it does not hold what it lists",
                           bundle->path);
        }
        bundle->listings[bundle->listing_count++] = listing;
    }
    qsort((void *)bundle->listings, bundle->listing_count, sizeof(rp_listing *), compare_listings);
    return bundle->listing_count > 0
               ? RP_OK
               : rp_fail(RP_CORRUPT, "%s is damaged: it lists no plan", bundle->path);
}

rp_status rp_bundle_load(const char *path, rp_bundle **out_bundle) {
    RP_REQUIRE(path);
    RP_REQUIRE(out_bundle);
    size_t path_size = strlen(path) + 1;
    rp_bundle *bundle = calloc(1, sizeof *bundle + path_size);
    if (!bundle) {
        return rp_out_of_memory();
    }
    memcpy(bundle->path, path, path_size);
    rp_status status = rp_bundle_file_read(path, &bundle->entries);
    status = status ? status : collect_listings(bundle);
    if (status) {
        rp_bundle_release(bundle);
        return status;
    }
    *out_bundle = bundle;
    return RP_OK;
}

void rp_bundle_release(rp_bundle *bundle) {
    if (bundle) {
        rp_cache_entries_release(&bundle->entries);
        free((void *)bundle->listings);
        free(bundle);
    }
}

size_t rp_bundle_plan_count(const rp_bundle *bundle) {
    return bundle ? bundle->listing_count : 0;
}

rp_plan_info rp_bundle_plan(const rp_bundle *bundle, size_t index) {
    if (index >= rp_bundle_plan_count(bundle)) {
        return (rp_plan_info){0};
    }
    const rp_listing *listing = bundle->listings[index];
    return (rp_plan_info){listing->graph, *listing->target ? listing->target : NULL, listing->dims,
                          listing->dim_count, listing->abi};
}

size_t rp_bundle_kernel_count(const rp_bundle *bundle) {
    size_t count = 0;
    for (size_t i = 0; bundle && i < bundle->entries.count; i++) {
        count += bundle->entries.items[i].kind == RP_CACHE_KERNEL;
    }
    return count;
}

static rp_status decode_graph(const rp_bundle *bundle, rp_graph_id id, rp_graph **out_graph) {
    const rp_bytes *content =
        rp_bundle_file_find(&bundle->entries, RP_CACHE_GRAPH, rp_graph_key(id));
    if (!content) {
        return rp_fail(RP_NOT_FOUND, "it is not there");
    }
    rp_graph *graph = NULL;
    RP_TRY(rp_graph_from_entry(*content, id, &graph));
    for (size_t i = 0; i < bundle->listing_count; i++) {
        const rp_listing *listing = bundle->listings[i];
        if (memcmp(&listing->graph, &id, sizeof id) == 0 && !rp_listing_is_of(listing, graph)) {
            rp_graph_release(graph);
            return rp_fail(RP_CORRUPT, "a plan is listed with another number of dims");
        }
    }
    *out_graph = graph;
    return RP_OK;
}

rp_status rp_bundle_graph(const rp_bundle *bundle, rp_graph_id id, rp_graph **out_graph) {
    RP_REQUIRE(bundle);
    RP_REQUIRE(out_graph);
    return rp_status_prefix(decode_graph(bundle, id, out_graph), "%s: graph %s", bundle->path,
                            rp_graph_id_format(id).text);
}

void rp_print_shell_word(rp_writer *text, const char *word) {
    bool is_plain = *word;
    for (const char *at = word; *at; at++) {
        is_plain &= isalnum((unsigned char)*at) || strchr("%+,-./:=@_", *at);
    }
    rp_print(text, "%s", is_plain ? " " : " '");
    for (const char *at = word; *at; at++) {
        rp_write(text, *at == '\'' ? "'\\''" : at, *at == '\'' ? 4 : 1);
    }
    rp_print(text, "%s", is_plain ? "" : "'");
}

rp_status rp_bundle_check_abi(const rp_bundle *bundle) {
    for (size_t i = 0; i < bundle->listing_count; i++) {
        const rp_listing *listing = bundle->listings[i];
        if (!*listing->target || listing->abi == RP_PLAN_ABI) {
            continue;
        }
        rp_writer path = {0};
        rp_print_shell_word(&path, bundle->path);
        rp_status status =
            path.failed
                ? rp_out_of_memory()
                : rp_fail(RP_UNSUPPORTED,
                          "%s has code of plan ABI %u, and release %s runs ABI %d; renew it "
                          "with: reprise compile%s -o%s",
                          bundle->path, listing->abi, rp_version(), RP_PLAN_ABI, path.data,
                          path.data);
        rp_writer_release(&path);
        return status;
    }
    return RP_OK;
}
