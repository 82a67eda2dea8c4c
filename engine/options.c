#include "engine/options.h"

#include <string.h>

rp_status rp_sized_struct_read(const char *type, const void *given, void *out_whole, size_t size) {
    size_t given_size = *(const size_t *)given;
    if (given_size < sizeof given_size) {
        return rp_fail(RP_INVALID_ARGUMENT, "an %s has a size of %zu, not sizeof(%s)", type,
                       given_size, type);
    }
    for (size_t offset = size; offset < given_size; offset++) {
        if (((const char *)given)[offset]) {
            return rp_fail(RP_UNSUPPORTED, "an %s sets a field that release %s lacks", type,
                           rp_version());
        }
    }
    memset(out_whole, 0, size);
    memcpy(out_whole, given, given_size < size ? given_size : size);
    return RP_OK;
}

rp_status rp_device_options_read(const rp_device_options *given, rp_device_options *out_options) {
    rp_device_options options = {0};
    if (given) {
        RP_TRY(rp_sized_struct_read("rp_device_options", given, &options, sizeof options));
    }
    if (options.threads < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "the option threads is negative: %d", options.threads);
    }
    if (options.timeout_ms < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "the option timeout_ms is negative: %d",
                       options.timeout_ms);
    }
    for (size_t i = 0; i < options.bundle_count; i++) {
        if (!options.bundles || !options.bundles[i]) {
            return rp_fail(RP_INVALID_ARGUMENT, "the option bundles has no path at index %zu", i);
        }
    }
    options.size = sizeof options;
    *out_options = options;
    return RP_OK;
}
