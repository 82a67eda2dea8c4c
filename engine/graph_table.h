/* The graphs that a session knows, and which dims it specialises each to.
 *
 * That choice follows from the session's own requests alone, never from what other sessions or the
 * cache have: differently specialised programs may round differently, and the same requests must
 * give the same bits anywhere. Only precompiled plans come before it (variant.h). */
#ifndef RP_ENGINE_GRAPH_TABLE_H
#define RP_ENGINE_GRAPH_TABLE_H

#include "engine/quota.h"
#include "graph/graph.h"

#include <sys/queue.h>

#define RP_MAX_SPECIALISATIONS 4

typedef struct rp_known_graph {
    rp_graph_id id;
    rp_graph *graph; /* of the latest registration; NULL if there is none */
    size_t registrations;
    size_t holders; /* registrations and replays */
    TAILQ_ENTRY(rp_known_graph) idle_link;

    bool has_no_offers; /* the supplier has been asked, and lists no plan of it */
    size_t dim_count;
    size_t specialisations;
    /* Rows of `dim_count`: the generic program's dims, then those of each specialised one. */
    int64_t dims[];
} rp_known_graph;

/* It remembers a bounded number of graphs that nothing holds, so that a program that makes a new
 * replay for each size does not compile for each. */
typedef struct rp_graph_table {
    void *tree;
    TAILQ_HEAD(, rp_known_graph) idle; /* oldest first */
    size_t idle_count;
    size_t held_count;
    uint64_t registrations_made;
    rp_quota bytes; /* a graph's footprint counts once while it is registered, and once a replay */
} rp_graph_table;

static inline size_t rp_graph_footprint(const rp_graph *graph) {
    return graph ? graph->arena.total : 0;
}

void rp_graph_table_initialize(rp_graph_table *table);
void rp_graph_table_release(rp_graph_table *table);

RP_MUST_USE rp_status rp_graph_table_register(rp_graph_table *table, rp_graph *graph);
RP_MUST_USE rp_status rp_graph_table_unregister(rp_graph_table *table, rp_graph_id id);

/* NULL unless the graph is registered. */
rp_known_graph *rp_graph_table_find(const rp_graph_table *table, rp_graph_id id);

/* The error for a graph that is not registered. */
RP_MUST_USE rp_status rp_graph_missing(rp_graph_id id);

void rp_graph_table_hold(rp_graph_table *table, rp_known_graph *known);
void rp_graph_table_let_go(rp_graph_table *table, rp_known_graph *known);

/* The dims of the program that is to run `dims`, valid until the next call. The first few distinct
 * choices get a program each; all others share one in which the dims that have varied vary. */
const int64_t *rp_known_graph_specialise(rp_known_graph *known, const int64_t *dims);

#endif
