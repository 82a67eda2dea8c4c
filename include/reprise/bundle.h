/* Bundles: graphs with their machine code, for a machine that has no compiler. A device runs those
 * that its options name. A bundle is executable code, to be trusted like a shared library. */
#ifndef REPRISE_BUNDLE_H
#define REPRISE_BUNDLE_H

#include "reprise/graph.h"

/* A plan to be compiled. */
typedef struct rp_plan_request {
    const rp_graph *graph;
    const char *target;  /* NULL for "native" */
    const int64_t *dims; /* a value, or RP_VARIES, for each dim; NULL leaves them all varying */
} rp_plan_request;

/* A field left zero takes its default. `size` is sizeof(rp_bundle_options). */
typedef struct rp_bundle_options {
    size_t size;
    int threads; /* default: REPRISE_THREADS, else the CPUs that this process may use */

    /* Called on the caller's thread, while the "plans" are made and then the "kernels". */
    void (*progress)(void *context, const char *things, size_t done, size_t total);
    void *context;
} rp_bundle_options;

/* Writes a bundle, whole or not at all. It needs no device, and does not use the cache. The bytes
 * depend on neither the threads nor the order of the requests, except that of graphs with one
 * GraphId the first gives the names and labels. `options` may be NULL. */
RP_API RP_MUST_USE rp_status rp_bundle_compile(const rp_plan_request *requests, size_t count,
                                               const rp_bundle_options *options, const char *path);

/* A bundle in memory, for looking at: immutable, and safe to share between threads. */
typedef struct rp_bundle rp_bundle;

/* Verifies every byte, and runs none. */
RP_API RP_MUST_USE rp_status rp_bundle_load(const char *path, rp_bundle **out_bundle);
RP_API void rp_bundle_release(rp_bundle *bundle);

/* Whether the file is to be loaded as a bundle rather than as a graph, by its first bytes. */
RP_API bool rp_file_is_bundle(const char *path);

/* Its pointers last as long as the bundle. */
typedef struct rp_plan_info {
    rp_graph_id graph;
    const char *target; /* NULL if there is no code, as in an exported cache */
    const int64_t *dims;
    size_t dim_count;
    uint32_t abi; /* the code runs only where this is rp_plan_abi() */
} rp_plan_info;

/* Plans are in order of graph, dims and target. All zero for one that does not exist. */
RP_API size_t rp_bundle_plan_count(const rp_bundle *bundle);
RP_API rp_plan_info rp_bundle_plan(const rp_bundle *bundle, size_t index);
RP_API size_t rp_bundle_kernel_count(const rp_bundle *bundle);

/* The caller releases the graph. It has as many dims as each of its plans. */
RP_API RP_MUST_USE rp_status rp_bundle_graph(const rp_bundle *bundle, rp_graph_id id,
                                             rp_graph **out_graph);

RP_API uint32_t rp_plan_abi(void);

#endif
