#include "engine/graph_table.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_IDLE_GRAPHS = 1024
};

/* A known graph starts with its id, so an id serves as a key. */
static int compare_ids(const void *left, const void *right) {
    return memcmp(left, right, sizeof(rp_graph_id));
}

static void free_known(void *entry) {
    rp_known_graph *known = entry;
    rp_graph_release(known->graph);
    free(known);
}

static rp_known_graph *find_known(const rp_graph_table *table, rp_graph_id id) {
    rp_known_graph *const *found = tfind(&id, &table->tree, compare_ids);
    return found ? *found : NULL;
}

static void add_idle(rp_graph_table *table, rp_known_graph *known) {
    TAILQ_INSERT_TAIL(&table->idle, known, idle_link);
    table->idle_count++;
}

static void remove_idle(rp_graph_table *table, rp_known_graph *known) {
    TAILQ_REMOVE(&table->idle, known, idle_link);
    table->idle_count--;
}

/* NULL without memory. */
static rp_known_graph *add_known(rp_graph_table *table, const rp_graph *graph) {
    size_t dim_count = graph->ir->slots[RP_SLOT_DIM].count;
    rp_known_graph *known =
        calloc(1, sizeof *known + (1 + RP_MAX_SPECIALISATIONS) * dim_count * sizeof(int64_t));
    if (!known) {
        return NULL;
    }
    known->id = graph->id;
    known->dim_count = dim_count;
    if (!tsearch(known, &table->tree, compare_ids)) {
        free(known);
        return NULL;
    }
    add_idle(table, known);
    return known;
}

void rp_graph_table_initialize(rp_graph_table *table) {
    *table = (rp_graph_table){0};
    TAILQ_INIT(&table->idle);
}

void rp_graph_table_release(rp_graph_table *table) {
    tdestroy(table->tree, free_known);
}

rp_status rp_graph_table_register(rp_graph_table *table, rp_graph *graph) {
    rp_known_graph *known = find_known(table, graph->id);
    size_t before = known ? rp_graph_footprint(known->graph) : 0;
    size_t growth = rp_graph_footprint(graph) > before ? rp_graph_footprint(graph) - before : 0;
    RP_TRY(rp_quota_take(&table->bytes, growth));
    known = known ? known : add_known(table, graph);
    if (!known) {
        rp_quota_give(&table->bytes, growth);
        return rp_out_of_memory();
    }
    rp_quota_give(&table->bytes, before + growth - rp_graph_footprint(graph));
    rp_graph_retain(graph);
    rp_graph_release(known->graph);
    known->graph = graph;
    known->registrations++;
    table->registrations_made++;
    rp_graph_table_hold(table, known);
    return RP_OK;
}

rp_status rp_graph_table_unregister(rp_graph_table *table, rp_graph_id id) {
    rp_known_graph *known = rp_graph_table_find(table, id);
    if (!known) {
        return rp_graph_missing(id);
    }
    if (--known->registrations == 0) {
        rp_quota_give(&table->bytes, rp_graph_footprint(known->graph));
        rp_graph_release(known->graph);
        known->graph = NULL;
    }
    rp_graph_table_let_go(table, known);
    return RP_OK;
}

rp_known_graph *rp_graph_table_find(const rp_graph_table *table, rp_graph_id id) {
    rp_known_graph *known = find_known(table, id);
    return known && known->graph ? known : NULL;
}

rp_status rp_graph_missing(rp_graph_id id) {
    return rp_fail(RP_NOT_FOUND, "graph %s is not registered in this session",
                   rp_graph_id_format(id).text);
}

void rp_graph_table_hold(rp_graph_table *table, rp_known_graph *known) {
    if (known->holders++ == 0) {
        remove_idle(table, known);
        table->held_count++;
    }
}

void rp_graph_table_let_go(rp_graph_table *table, rp_known_graph *known) {
    if (--known->holders == 0) {
        add_idle(table, known);
        table->held_count--;
    }
    if (table->idle_count > MAX_IDLE_GRAPHS) {
        rp_known_graph *oldest = TAILQ_FIRST(&table->idle);
        remove_idle(table, oldest);
        tdelete(oldest, &table->tree, compare_ids);
        free_known(oldest);
    }
}

const int64_t *rp_known_graph_specialise(rp_known_graph *known, const int64_t *dims) {
    size_t count = known->dim_count;
    for (size_t row = 1; row <= known->specialisations; row++) {
        if (memcmp(&known->dims[row * count], dims, count * sizeof *dims) == 0) {
            return dims;
        }
    }
    int64_t *generic = known->dims;
    for (size_t dim = 0; dim < count; dim++) {
        bool varied = known->specialisations > 0 && generic[dim] != dims[dim];
        generic[dim] = varied ? RP_VARIES : dims[dim];
    }
    if (known->specialisations == RP_MAX_SPECIALISATIONS) {
        return generic;
    }
    known->specialisations++;
    memcpy(&known->dims[known->specialisations * count], dims, count * sizeof *dims);
    return dims;
}
