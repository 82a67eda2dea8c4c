/* The programs of a device, shared by its sessions. Any thread may call these functions. */
#ifndef RP_ENGINE_PROGRAM_TABLE_H
#define RP_ENGINE_PROGRAM_TABLE_H

#include "engine/supplier.h"

#include <pthread.h>
#include <sys/queue.h>

/* How many programs that no replay uses are kept. */
#define RP_MAX_IDLE_PROGRAMS 64

typedef struct rp_shared_program {
    rp_program *program; /* NULL while it is being built */
    rp_graph *graph;
    const int64_t *dims;
    size_t users;
    TAILQ_ENTRY(rp_shared_program) idle_link;
} rp_shared_program;

typedef struct rp_program_table {
    rp_backend *backend;
    rp_cache *cache;
    const rp_supplier *supplier; /* the back end's; NULL unless that runs plans */
    pthread_mutex_t lock;        /* never held during a build */
    pthread_cond_t build_ended;
    void *tree;                           /* by GraphId and dims */
    TAILQ_HEAD(, rp_shared_program) idle; /* least recently used first */
    size_t idle_count;
} rp_program_table;

void rp_program_table_initialize(rp_program_table *table, rp_backend *backend, rp_cache *cache);
/* No program has a user. */
void rp_program_table_release(rp_program_table *table);

/* Finds the program, waits for the session that is building it, or builds it and adds to `counts`.
 * `dims` is as the back end's `build` needs it. */
RP_MUST_USE rp_status rp_program_table_acquire(rp_program_table *table, rp_graph *graph,
                                               const int64_t *dims, rp_build_counts *counts,
                                               rp_shared_program **out_program);
void rp_program_table_give_back(rp_program_table *table, rp_shared_program *program);

/* Puts the graph in the cache, as building a program for it does. */
void rp_program_table_store_graph(rp_program_table *table, const rp_graph *graph);

/* A graph of one of the bundles; or one that this or an earlier process has stored, if the cache
 * still has it. */
RP_MUST_USE rp_status rp_program_table_recall_graph(rp_program_table *table, rp_graph_id id,
                                                    rp_graph **out_graph);

#endif
