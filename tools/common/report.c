#include "common/report.h"

#include <errno.h>
#include <libgen.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Passing a limit on file size is then an error of the write, as a full disk is. */
__attribute__((constructor)) static void survive_file_size_limits(void) {
    signal(SIGXFSZ, SIG_IGN);
}

int finish(const char *command, rp_status status) {
    if ((fflush(stdout) != 0 || ferror(stdout)) && !status) {
        status = rp_fail(RP_IO_ERROR, "cannot write to standard output");
    }
    if (!status) {
        return EXIT_SUCCESS;
    }
    fprintf(stderr, "%s: error: %s\n", command, rp_status_message(status));
    rp_status_free(status);
    return EXIT_FAILURE;
}

rp_status print_json(json_t *value) {
    char *text = json_dumps(value, 0);
    json_decref(value);
    if (!text) {
        return rp_fail(RP_UNSUPPORTED, "cannot write JSON: a name is not UTF-8, or memory ran out");
    }
    puts(text);
    free(text);
    return RP_OK;
}

json_t *json_from_double(double value) {
    if (isinf(value)) {
        return json_string(value < 0 ? "-Infinity" : "Infinity");
    }
    return isnan(value) ? json_string("NaN") : json_real(value);
}

json_t *json_from_path(const char *path) {
    json_t *string = json_string(path);
    char *plain = string ? NULL : strdup(path);
    if (plain) {
        for (char *at = plain; *at; at++) {
            *at = (char)(*at & 0x80 ? '?' : *at);
        }
        string = json_string(plain);
        free(plain);
    }
    return string;
}

rp_status check_can_save(const char *path) {
    if (!path) {
        return RP_OK;
    }
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode)) {
        return rp_fail(RP_INVALID_ARGUMENT, "cannot write %s: it is not a regular file", path);
    }
    char *copy = strdup(path);
    if (!copy) {
        return out_of_memory();
    }
    rp_status status = access(dirname(copy), W_OK | X_OK) == 0
                           ? RP_OK
                           : rp_fail(RP_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
    free(copy);
    return status;
}
