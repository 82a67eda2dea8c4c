#include "capture/device_options.h"

#include "base/status.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static bool copy_bundles(const rp_device_options *options, rp_device_options *copy) {
    char **paths = (char **)calloc(options->bundle_count + 1, sizeof *paths);
    size_t count = 0;
    while (paths && count < options->bundle_count &&
           (paths[count] = strdup(options->bundles[count]))) {
        count++;
    }
    copy->bundles = (const char *const *)paths;
    copy->bundle_count = count;
    return count == options->bundle_count;
}

#define TEXT_OPTIONS(X) X(cache) X(target) X(token) X(ca) X(key) X(server_fingerprint)

rp_status rp_device_options_copy(const rp_device_options *options, rp_device_options *out_copy) {
    *out_copy = *options;
    bool copied = copy_bundles(options, out_copy);
#define COPY(field)                                                                                \
    out_copy->field = options->field ? strdup(options->field) : NULL;                              \
    copied &= !options->field == !out_copy->field;
    TEXT_OPTIONS(COPY)
    return copied ? RP_OK : rp_out_of_memory();
}

void rp_device_options_release(rp_device_options *copy) {
#define FREE(field) free((void *)copy->field);
    TEXT_OPTIONS(FREE)
    for (size_t i = 0; i < copy->bundle_count; i++) {
        free((void *)copy->bundles[i]);
    }
    free((void *)copy->bundles);
}

static rp_status same_number(const char *option, uint64_t present, uint64_t wanted) {
    if (wanted == 0 || wanted == present) {
        return RP_OK;
    }
    return present ? rp_fail(RP_INVALID_ARGUMENT, "its %s is %" PRIu64 ", not %" PRIu64, option,
                             present, wanted)
                   : rp_fail(RP_INVALID_ARGUMENT, "its %s is the default, not %" PRIu64, option,
                             wanted);
}

static rp_status same_text(const char *option, const char *present, const char *wanted) {
    if (!wanted || (present && strcmp(present, wanted) == 0)) {
        return RP_OK;
    }
    return rp_fail(RP_INVALID_ARGUMENT, "its %s is %s, not %s", option,
                   present ? present : "the default", wanted);
}

static rp_status has_bundle(const rp_device_options *present, const char *path) {
    for (size_t i = 0; i < present->bundle_count; i++) {
        if (strcmp(present->bundles[i], path) == 0) {
            return RP_OK;
        }
    }
    return rp_fail(RP_INVALID_ARGUMENT, "its option bundles lacks %s", path);
}

rp_status rp_device_options_agree(const rp_device_options *present,
                                  const rp_device_options *wanted) {
#define SAME_NUMBER(field) same_number("option " #field, present->field, wanted->field)
    RP_TRY(SAME_NUMBER(threads));
    RP_TRY(SAME_NUMBER(timeout_ms));
    RP_TRY(SAME_NUMBER(queue_length));
    RP_TRY(SAME_NUMBER(memory_limit));
    RP_TRY(SAME_NUMBER(tf32));
    RP_TRY(SAME_NUMBER(no_jit));
    for (size_t i = 0; i < wanted->bundle_count; i++) {
        RP_TRY(has_bundle(present, wanted->bundles[i]));
    }
    if (wanted->token && (!present->token || strcmp(present->token, wanted->token) != 0)) {
        return rp_fail(RP_INVALID_ARGUMENT, "its option token is another");
    }
    RP_TRY(same_text("option ca", present->ca, wanted->ca));
    RP_TRY(same_text("option key", present->key, wanted->key));
    RP_TRY(same_text("option server_fingerprint", present->server_fingerprint,
                     wanted->server_fingerprint));
    RP_TRY(same_text("option cache", present->cache, wanted->cache));
    return same_text("option target", present->target ? present->target : "native", wanted->target);
}
