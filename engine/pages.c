#include "engine/pages.h"

#include "base/arithmetic.h"
#include "engine/backend.h"

#include <stdio.h>
#include <stdlib.h>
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

uint64_t rp_pages_total_bytes(void) {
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

void *rp_pages_allocate(size_t size) {
    if (is_mapped(size)) {
        return map_huge_pages(size);
    }
    void *data = NULL;
    return posix_memalign(&data, RP_TENSOR_ALIGNMENT, size) == 0 ? data : NULL;
}

void rp_pages_free(void *data, size_t size) {
    if (is_mapped(size)) {
        munmap(data, size);
    } else {
        free(data);
    }
}
