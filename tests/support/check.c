#include "tests/support/check.h"

#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void check_ok(rp_status status, const char *call, const char *file, int line) {
    cr_assert(!status, "%s:%d: %s: %s", file, line, call, rp_status_message(status));
}

void check_fails(rp_status status, rp_code code, const char *const *pieces, const char *call,
                 const char *file, int line) {
    const char *message = rp_status_message(status);
    cr_assert_eq(rp_status_code(status), code, "%s:%d: %s gave code %d, not %d: %s", file, line,
                 call, rp_status_code(status), code, message);
    for (; *pieces; pieces++) {
        cr_assert(strstr(message, *pieces), "%s:%d: \"%s\" is not in \"%s\"", file, line, *pieces,
                  message);
    }
    rp_status_free(status);
}

static char *folder;
static pid_t folder_owner;

/* Kept in a list, so that paths stay valid and are no leak. */
static struct path {
    struct path *previous;
    char *text;
} * paths;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

static void remove_folder(void) {
    if (getpid() == folder_owner) {
        nftw(folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    }
}

const char *scratch_path(const char *name) {
    if (!folder) {
        const char *parent = getenv("TMPDIR");
        cr_assert(asprintf(&folder, "%s/reprise-test-XXXXXX", parent ? parent : "/tmp") > 0);
        cr_assert(mkdtemp(folder));
        folder_owner = getpid();
        atexit(remove_folder);
    }
    struct path *path = malloc(sizeof *path);
    if (!path || asprintf(&path->text, "%s/%s", folder, name) < 0) {
        abort();
    }
    path->previous = paths;
    paths = path;
    return path->text;
}
