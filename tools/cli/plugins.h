/* The option --plugin. */
#ifndef RP_TOOLS_CLI_PLUGINS_H
#define RP_TOOLS_CLI_PLUGINS_H

#include "common/options.h"

#include <reprise/custom.h>

/* clang-format off */
#define PLUGIN_OPTION(paths) {"--plugin", "LIB", "a shared library of custom ops", .list = &(paths)}
/* clang-format on */

static inline RP_MUST_USE rp_status load_plugins(const text_list *paths) {
    for (size_t i = 0; i < paths->count; i++) {
        RP_TRY(rp_plugin_load(paths->items[i]));
    }
    return RP_OK;
}

#endif
