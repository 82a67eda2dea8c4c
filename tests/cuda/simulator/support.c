#include "tests/cuda/simulator/support.h"

#include <errno.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

void sim_violation(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("simulated GPU: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    fflush(stderr);
    abort();
}

void sim_must(rp_status status) {
    if (status != RP_OK) {
        sim_violation("%s", rp_status_message(status));
    }
}

void *sim_resize(void *memory, size_t size) {
    memory = realloc(memory, size ? size : 1);
    if (!memory) {
        sim_violation("the host is out of memory");
    }
    return memory;
}

void *sim_zeroed(size_t size) {
    return memset(sim_resize(NULL, size), 0, size);
}

char *sim_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0) {
        sim_violation("the host is out of memory");
    }
    return text;
}

sim_hash sim_hash_of(const char *text) {
    XXH128_hash_t bits = XXH3_128bits(text, strlen(text));
    sim_hash hash;
    snprintf(hash.text, sizeof hash.text, "%016" PRIx64 "%016" PRIx64, bits.high64, bits.low64);
    return hash;
}

void sim_make_folder(const char *path) {
    char *folder = sim_format("%s/", path);
    for (char *slash = strchr(folder + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(folder, 0777) != 0 && errno != EEXIST) {
            sim_violation("cannot make %s: %s", folder, strerror(errno));
        }
        *slash = '/';
    }
    free(folder);
}
