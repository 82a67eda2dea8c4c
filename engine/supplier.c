#include "engine/supplier.h"

rp_status rp_supplier_open(const rp_device_options *options, rp_cache *cache,
                           const rp_target *target, int threads, rp_supplier *out_supplier) {
    (void)options;
    *out_supplier = (rp_supplier){target, rp_compiler_hash, cache, threads};
    return RP_OK;
}

void rp_supplier_close(rp_supplier *supplier) {
    *supplier = (rp_supplier){0};
}
