#include "cache/location.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* NULL unless `folder` is absolute, as the XDG rules ask. */
static char *under(const char *folder, const char *name) {
    char *path = NULL;
    return folder && folder[0] == '/' && asprintf(&path, "%s/%s", folder, name) >= 0 ? path : NULL;
}

static char *default_path(void) {
    char *path = under(getenv("XDG_CACHE_HOME"), "reprise/cache.db");
    return path ? path : under(getenv("HOME"), ".cache/reprise/cache.db");
}

/* An absolute path survives a change of folder, and SQLite never takes it for a URI. */
static char *absolute_path(const char *path) {
    if (path[0] == '/') {
        return strdup(path);
    }
    char *folder = getcwd(NULL, 0);
    char *result = under(folder, path);
    free(folder);
    return result;
}

bool rp_cache_locate(const char *setting, rp_cache_location *out_location) {
    if (!setting || !*setting) {
        setting = getenv("REPRISE_CACHE");
    }
    if (!setting || !*setting) {
        *out_location = (rp_cache_location){default_path(), true};
        return true;
    }
    if (strcmp(setting, "off") == 0) {
        return false;
    }
    *out_location = (rp_cache_location){absolute_path(setting), false};
    return true;
}

void rp_cache_make_folders(const rp_cache_location *location) {
    char *path = strdup(location->path);
    if (!path) {
        return;
    }
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = 0;
        /* Whoever can write the cache chooses the code that we run. */
        mkdir(path, 0700);
        *slash = '/';
    }
    free(path);
}
