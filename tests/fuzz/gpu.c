#include "tests/fuzz/gpu.h"

#include "engine/supplier.h"
#include "tests/cuda/simulator/control.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum {
    PANEL_BYTES = 2048
};

rp_status open_gpu(int index, const rp_device_options *options, rp_cache *cache,
                   rp_backend **out_backend) {
    static rp_target small_panels;
    rp_device_options native = *options;
    native.target = NULL;
    index = (int)strtol(strchr(options->target, ':') + 1, NULL, 10);
    RP_TRY(rp_cuda_open(index, &native, cache, out_backend));
    rp_supplier *supplier = &((rp_supplied_backend *)*out_backend)->supplier;
    small_panels = *supplier->target;
    small_panels.panel_bytes = PANEL_BYTES;
    supplier->target = &small_panels;
    return RP_OK;
}

char *twin_create(rp_medium *medium, const buffer *host, bool has_bands, size_t skew,
                  twin *out_twin) {
    twin t = {host, NULL, has_bands ? host->region_size : host->size,
              has_bands ? (size_t)(host->data - host->region) : 0, has_bands ? skew : 0};
    must(medium->allocate(medium, t.size + t.skew + (t.size == 0), &t.allocation));
    must(medium->write(medium, t.allocation + t.skew, host->data - t.before, t.size));
    *out_twin = t;
    return t.allocation + t.skew + t.before;
}

rp_status twin_collect(rp_medium *medium, const twin *t, bool is_read_only) {
    uint8_t *host = t->host->data - t->before;
    uint8_t *content = is_read_only ? allocate(t->size + 1, 1) : host;
    rp_status status = medium->read(medium, content, t->allocation + t->skew, t->size);
    if (!status && is_read_only && memcmp(content, host, t->size) != 0) {
        status = rp_fail(RP_INTERNAL_ERROR, "a tensor that is only read has changed");
    }
    free(is_read_only ? content : NULL);
    medium->free(medium, t->allocation, t->size + t->skew + (t->size == 0));
    return status;
}

void set_warp_order(bool reverse) {
    void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
    const sim_control *simulator = driver ? dlsym(driver, SIM_CONTROL_SYMBOL) : NULL;
    if (simulator) {
        simulator->set_reverse(reverse);
    }
}
