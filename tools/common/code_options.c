#include "common/code_options.h"

#include <stdlib.h>
#include <string.h>

void code_options_require_local(const char *command, const code_options *code, const char *device) {
    const char *given = code->bundles.count ? "--bundle"
                        : code->no_jit      ? "--no-jit"
                        : code->tf32        ? "--tf32"
                                            : NULL;
    if (given && strstr(device, "://")) {
        usage_error(command, "a server chooses its devices' code: give %s to reprise serve", given);
    }
}

void code_options_release(code_options *code) {
    free((void *)code->bundles.items);
}

rp_device_options device_options_of(const code_options *code) {
    return (rp_device_options){.size = sizeof(rp_device_options),
                               .tf32 = code->tf32,
                               .bundles = code->bundles.items,
                               .bundle_count = code->bundles.count,
                               .no_jit = code->no_jit};
}
