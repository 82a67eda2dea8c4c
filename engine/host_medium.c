/* The memory of the host. */
#include "engine/medium.h"

#include "base/arithmetic.h"
#include "engine/poison.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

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

/* AddressSanitizer sees overruns only of what malloc gave out. */
static bool is_mapped(size_t size) {
    return !RP_ADDRESS_SANITIZER && size >= HUGE_PAGE_SIZE;
}

/* The mapping starts on a huge page but ends on a small one, so its tail costs only its size. */
static void *map_huge_pages(size_t size) {
    size_t kept = (size_t)rp_round_up((int64_t)size, sysconf(_SC_PAGESIZE));
    char *mapped = mmap(NULL, kept + HUGE_PAGE_SIZE, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED) {
        return NULL;
    }
    size_t before = -(uintptr_t)mapped % HUGE_PAGE_SIZE;
    if (before) {
        munmap(mapped, before);
    }
    munmap(mapped + before + kept, HUGE_PAGE_SIZE - before);
    madvise(mapped + before, kept, MADV_HUGEPAGE);
    return mapped + before;
}

static rp_status allocate(rp_medium *medium, size_t size, char **out_data) {
    (void)medium;
    void *data = is_mapped(size) ? map_huge_pages(size) : NULL;
    if (is_mapped(size) ? !data : posix_memalign(&data, RP_TENSOR_ALIGNMENT, size) != 0) {
        return rp_fail(RP_OUT_OF_MEMORY, "out of memory: the system refused %zu bytes", size);
    }
    *out_data = data;
    return RP_OK;
}

static void free_bytes(rp_medium *medium, char *data, size_t size) {
    (void)medium;
    if (is_mapped(size)) {
        munmap(data, size);
    } else {
        free(data);
    }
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
