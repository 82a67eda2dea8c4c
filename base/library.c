#include "base/library.h"

#include <dlfcn.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>

static rp_status open_library(const rp_library *library, void **out_handle) {
    *out_handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
    rp_status status = *out_handle ? RP_OK : rp_fail(RP_UNSUPPORTED, "%s", dlerror());
    if (status && library->folder) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s/%s", library->folder, library->file);
        *out_handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    if (!*out_handle) {
        return status;
    }
    rp_status_free(status);
    return RP_OK;
}

static rp_status load(rp_library *library) {
    void *handle = NULL;
    RP_TRY(open_library(library, &handle));
    void **functions = library->table;
    for (size_t i = 0; i < library->count; i++) {
        functions[i] = dlsym(handle, library->names[i]);
        if (!functions[i]) {
            return rp_fail(RP_UNSUPPORTED, "%s is too old: it lacks %s", library->file,
                           library->names[i]);
        }
    }
    library->loaded = true;
    return RP_OK;
}

rp_status rp_library_load(rp_library *library) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&lock);
    rp_status status = library->loaded ? RP_OK : load(library);
    pthread_mutex_unlock(&lock);
    return status;
}
