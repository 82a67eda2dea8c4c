/* The memory of the host. */
#include "engine/medium.h"

#include "base/arithmetic.h"
#include "base/pages.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* UINT64_MAX if the file is missing, or says "max". */
static uint64_t read_limit(const char *path) {
    char line[32] = "";
    FILE *file = fopen(path, "re");
    if (!file) {
        return UINT64_MAX;
    }
    uint64_t limit = fgets(line, sizeof line, file) ? strtoull(line, NULL, 10) : 0;
    fclose(file);
    return limit ? limit : UINT64_MAX;
}

/* The memory of the machine, or of the container if that is less. */
static uint64_t total_bytes(rp_medium *medium) {
    (void)medium;
    static const char *const container_limits[] = {"/sys/fs/cgroup/memory.max",
                                                   "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    uint64_t total = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    for (size_t index = 0; index < RP_COUNT_OF(container_limits); index++) {
        uint64_t limit = read_limit(container_limits[index]);
        total = limit < total ? limit : total;
    }
    return total;
}

static rp_status allocate(rp_medium *medium, size_t size, char **out_data) {
    (void)medium;
    void *data = rp_pages_allocate(size, RP_TENSOR_ALIGNMENT);
    if (!data) {
        return rp_fail(RP_OUT_OF_MEMORY, "out of memory: the system refused %zu bytes", size);
    }
    *out_data = data;
    return RP_OK;
}

static void free_bytes(rp_medium *medium, char *data, size_t size) {
    (void)medium;
    rp_pages_free(data, size);
}

static rp_status write_bytes(rp_medium *medium, char *to, const void *from, size_t size) {
    (void)medium;
    memmove(to, from, size);
    return RP_OK;
}

static rp_status read_bytes(rp_medium *medium, void *to, const char *from, size_t size) {
    return write_bytes(medium, to, from, size);
}

static rp_status copy_bytes(rp_medium *medium, char *to, const char *from, size_t size) {
    return write_bytes(medium, to, from, size);
}

static rp_status clear_bytes(rp_medium *medium, char *to, size_t size) {
    (void)medium;
    memset(to, 0, size);
    return RP_OK;
}

static rp_status wait_for_nothing(rp_medium *medium) {
    (void)medium;
    return RP_OK;
}

rp_medium *rp_host_medium(void) {
    static rp_medium host = {
        .is_host = true,
        .total_bytes = total_bytes,
        .allocate = allocate,
        .free = free_bytes,
        .write = write_bytes,
        .read = read_bytes,
        .copy = copy_bytes,
        .clear = clear_bytes,
        .wait = wait_for_nothing,
    };
    return &host;
}
