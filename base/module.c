#include "base/module.h"

#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];

/* The file that holds this code is found at once, because its name may be relative to a working
 * directory that the program later leaves. */
__attribute__((constructor)) static void locate_library(void) {
    Dl_info info;
    struct link_map *self = NULL;
    if (dladdr1(folder, &info, (void **)&self, RTLD_DL_LINKMAP) &&
        realpath(self->l_name[0] ? self->l_name : "/proc/self/exe", folder)) {
        strrchr(folder, '/')[1] = '\0';
    } else {
        folder[0] = '\0';
    }
}

rp_module_path rp_module_locate(const char *name) {
    rp_module_path path = {""};
    if (folder[0]) {
        snprintf(path.text, sizeof path.text, "%sreprise/%.16s.so", folder, name);
    }
    return path;
}

rp_status rp_module_load(const char *name, const char *symbol, const void **out_address) {
    if (!folder[0]) {
        return rp_fail(RP_UNSUPPORTED, "the library's own file cannot be found");
    }
    void *module = dlopen(rp_module_locate(name).text, RTLD_NOW | RTLD_LOCAL);
    *out_address = module ? dlsym(module, symbol) : NULL;
    return *out_address ? RP_OK : rp_fail(RP_UNSUPPORTED, "%s", dlerror());
}
