#include "base/status.h"
#include "reprise/custom.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static rp_status load(const char *path) {
    /* Without a slash, dlopen would search the system's folders in place of this one. */
    char *file = NULL;
    if (asprintf(&file, "%s%s", strchr(path, '/') ? "" : "./", path) < 0) {
        return rp_out_of_memory();
    }
    void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
    free(file);
    if (!library) {
        return rp_fail(RP_IO_ERROR, "%s", dlerror());
    }
    rp_status (*initialize)(void) = (rp_status(*)(void))dlsym(library, "rp_plugin_initialize");
    if (!initialize) {
        dlclose(library);
        return rp_fail(RP_INVALID_ARGUMENT, "it does not define rp_plugin_initialize");
    }
    /* It stays loaded even after an error, since it may have registered some ops by then. */
    return initialize();
}

rp_status rp_plugin_load(const char *path) {
    RP_REQUIRE(path);
    return rp_status_prefix(load(path), "plugin %s", path);
}
