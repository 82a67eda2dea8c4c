/* Where a device's code comes from. */
#ifndef RP_ENGINE_SUPPLIER_H
#define RP_ENGINE_SUPPLIER_H

#include "compiler/compile.h"
#include "engine/backend.h"

typedef struct rp_supplier {
    const rp_target *target; /* the best that the device runs */
    const char *compiler_hash;
    rp_cache *cache;
    int threads; /* for compiling */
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

#endif
