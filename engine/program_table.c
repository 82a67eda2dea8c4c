#include "engine/program_table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static size_t dims_size(const rp_graph *graph) {
    return graph->ir->slots[RP_SLOT_DIM].count * sizeof(int64_t);
}

static int compare_programs(const void *left, const void *right) {
    const rp_shared_program *a = left;
    const rp_shared_program *b = right;
    int order = memcmp(&a->graph->id, &b->graph->id, sizeof a->graph->id);
    return order ? order : memcmp(a->dims, b->dims, dims_size(a->graph));
}

static void free_program(rp_program_table *table, rp_shared_program *shared) {
    if (shared->program) {
        table->backend->api->release_program(shared->program);
    }
    rp_graph_release(shared->graph);
    free(shared);
}

static rp_shared_program *evict_oldest(rp_program_table *table) {
    rp_shared_program *oldest = TAILQ_FIRST(&table->idle);
    TAILQ_REMOVE(&table->idle, oldest, idle_link);
    table->idle_count--;
    tdelete(oldest, &table->tree, compare_programs);
    return oldest;
}

void rp_program_table_initialize(rp_program_table *table, rp_backend *backend, rp_cache *cache) {
    *table = (rp_program_table){.backend = backend, .cache = cache};
    pthread_mutex_init(&table->lock, NULL);
    pthread_cond_init(&table->build_ended, NULL);
    TAILQ_INIT(&table->idle);
}

void rp_program_table_release(rp_program_table *table) {
    while (table->idle_count > 0) {
        free_program(table, evict_oldest(table));
    }
    pthread_cond_destroy(&table->build_ended);
    pthread_mutex_destroy(&table->lock);
}

/* Waits until nobody is building the program. NULL if it does not exist then. */
static rp_shared_program *find_built(rp_program_table *table, const rp_shared_program *key) {
    for (;;) {
        rp_shared_program *const *found = tfind(key, &table->tree, compare_programs);
        if (!found || (*found)->program) {
            return found ? *found : NULL;
        }
        pthread_cond_wait(&table->build_ended, &table->lock);
    }
}

/* Makes others wait for the program instead of building it too. NULL without memory. */
static rp_shared_program *announce(rp_program_table *table, const rp_shared_program *key) {
    size_t size = dims_size(key->graph);
    rp_shared_program *shared = malloc(sizeof *shared + size);
    if (!shared) {
        return NULL;
    }
    *shared = (rp_shared_program){
        .graph = key->graph, .dims = memcpy(shared + 1, key->dims, size), .users = 1};
    if (!tsearch(shared, &table->tree, compare_programs)) {
        free(shared);
        return NULL;
    }
    rp_graph_retain(shared->graph);
    return shared;
}

/* A device that runs from its bundles alone never opens the cache. */
void rp_program_table_store_graph(rp_program_table *table, const rp_graph *graph) {
    if (rp_supplier_bundle_of(table->supplier, graph->id)) {
        return;
    }
    rp_cache *cache = table->cache;
    rp_cache_entry entry = rp_graph_entry(graph);
    rp_writer stored = {0};
    if (!rp_cache_get(cache, entry.kind, entry.key, &stored)) {
        rp_cache_put(cache, &entry, 1);
    }
    rp_writer_release(&stored);
}

/* Frees `shared` if that fails; whoever waits for it then tries in turn. */
static rp_status build(rp_program_table *table, rp_shared_program *shared,
                       rp_build_counts *counts) {
    rp_backend *backend = table->backend;
    rp_program *program = NULL;
    rp_status status = backend->api->build(backend, shared->graph, shared->dims, counts, &program);

    pthread_mutex_lock(&table->lock);
    if (status) {
        tdelete(shared, &table->tree, compare_programs);
    } else {
        shared->program = program;
    }
    pthread_cond_broadcast(&table->build_ended);
    pthread_mutex_unlock(&table->lock);

    if (status) {
        free_program(table, shared);
    } else {
        rp_program_table_store_graph(table, shared->graph);
    }
    return status;
}

rp_status rp_program_table_acquire(rp_program_table *table, rp_graph *graph, const int64_t *dims,
                                   rp_build_counts *counts, rp_shared_program **out_program) {
    const rp_shared_program key = {.graph = graph, .dims = dims};
    pthread_mutex_lock(&table->lock);
    rp_shared_program *found = find_built(table, &key);
    if (found && found->users++ == 0) {
        TAILQ_REMOVE(&table->idle, found, idle_link);
        table->idle_count--;
    }
    rp_shared_program *shared = found ? found : announce(table, &key);
    pthread_mutex_unlock(&table->lock);

    if (!shared) {
        return rp_out_of_memory();
    }
    if (!found) {
        RP_TRY(build(table, shared, counts));
    }
    *out_program = shared;
    return RP_OK;
}

void rp_program_table_give_back(rp_program_table *table, rp_shared_program *program) {
    pthread_mutex_lock(&table->lock);
    if (--program->users == 0) {
        TAILQ_INSERT_TAIL(&table->idle, program, idle_link);
        table->idle_count++;
    }
    rp_shared_program *evicted =
        table->idle_count > RP_MAX_IDLE_PROGRAMS ? evict_oldest(table) : NULL;
    pthread_mutex_unlock(&table->lock);
    if (evicted) {
        free_program(table, evicted);
    }
}

rp_status rp_program_table_recall_graph(rp_program_table *table, rp_graph_id id,
                                        rp_graph **out_graph) {
    const rp_bundle *bundle = rp_supplier_bundle_of(table->supplier, id);
    if (bundle) {
        return rp_bundle_graph(bundle, id, out_graph);
    }
    rp_writer stored = {0};
    rp_status status =
        rp_cache_get(table->cache, RP_CACHE_GRAPH, rp_graph_key(id), &stored)
            ? rp_graph_from_entry((rp_bytes){stored.data, stored.size}, id, out_graph)
            : rp_fail(RP_NOT_FOUND, "it is neither registered nor in the cache");
    rp_writer_release(&stored);
    return rp_status_prefix(status, "graph %s", rp_graph_id_format(id).text);
}
