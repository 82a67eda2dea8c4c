/* Where a device's code comes from: its bundles, then the cache, then the compiler. */
#ifndef RP_ENGINE_SUPPLIER_H
#define RP_ENGINE_SUPPLIER_H

#include "engine/backend.h"
#include "engine/bundle.h"

typedef struct rp_supplier {
    const rp_target *target; /* the best that the device runs */
    const char *compiler_hash;
    rp_cache *cache;
    int threads; /* for compiling */
    rp_bundle **bundles;
    size_t bundle_count;
    bool no_jit;
} rp_supplier;

/* The supplier may be moved before its first use. After an error there is nothing to close. */
RP_MUST_USE rp_status rp_supplier_open(const rp_device_options *options, rp_cache *cache,
                                       const rp_target *target, int threads,
                                       rp_supplier *out_supplier);
/* Accepts one that is all zero. */
void rp_supplier_close(rp_supplier *supplier);

/* The first two members of every back end that runs plans. The engine finds the supplier there, to
 * ask which dims have precompiled code. */
typedef struct rp_supplied_backend {
    rp_backend base;
    rp_supplier supplier;
} rp_supplied_backend;

/* A plan that was compiled beforehand. */
typedef struct rp_offer {
    const rp_listing *listing; /* NULL if there is none */
    const rp_target *target;
    const rp_bundle *bundle; /* NULL if it is in the cache, which may since have dropped parts */
    bool graph_is_listed;    /* at whatever dims */
    rp_cache_entries listed; /* the cache's listings */
} rp_offer;

/* Of the plans that cover `dims` and run on the device, the one with the fewest dims that vary, and
 * then the best target. It looks in the bundles; then among those imported into the cache; and
 * without JIT, among those that this compiler has left there. */
rp_offer rp_supplier_offer(const rp_supplier *supplier, const rp_graph *graph, const int64_t *dims);
void rp_offer_release(rp_offer *offer);

/* NULL if none of its bundles has the graph. Accepts NULL. */
const rp_bundle *rp_supplier_bundle_of(const rp_supplier *supplier, rp_graph_id id);

/* The error for a plan that is missing and cannot be compiled because of `cause`, which it
 * consumes. It gives the command that would add the plan. */
RP_MUST_USE rp_status rp_supplier_miss(const rp_supplier *supplier,
                                       const rp_compile_request *request, rp_status cause);

#endif
