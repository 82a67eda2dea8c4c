#include "engine/options.h"

#include <string.h>

rp_status rp_device_options_read(const rp_device_options *given, rp_device_options *out_options) {
    rp_device_options options = {0};
    if (given) {
        if (given->size < sizeof given->size) {
            return rp_fail(RP_INVALID_ARGUMENT,
                           "the options have a size of %zu, not sizeof(rp_device_options)",
                           given->size);
        }
        for (size_t offset = sizeof options; offset < given->size; offset++) {
            if (((const char *)given)[offset]) {
                return rp_fail(RP_UNSUPPORTED, "the options set a field that release %s lacks",
                               rp_version());
            }
        }
        memcpy(&options, given, given->size < sizeof options ? given->size : sizeof options);
    }
    if (options.threads < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "the option threads is negative: %d", options.threads);
    }
    if (options.timeout_ms < 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "the option timeout_ms is negative: %d",
                       options.timeout_ms);
    }
    options.size = sizeof options;
    *out_options = options;
    return RP_OK;
}
