#include "engine/memory.h"

#include "base/arithmetic.h"
#include "engine/backend.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#if defined(__SANITIZE_ADDRESS__)
#define ADDRESS_SANITIZER 1
#elif defined(__has_feature)
#define ADDRESS_SANITIZER __has_feature(address_sanitizer)
#else
#define ADDRESS_SANITIZER 0
#endif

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

void rp_memory_initialize(rp_memory *memory, uint64_t limit) {
    static const char *const container_limits[] = {"/sys/fs/cgroup/memory.max",
                                                   "/sys/fs/cgroup/memory/memory.limit_in_bytes"};
    atomic_init(&memory->live_bytes, 0);
    memory->limit = (uint64_t)sysconf(_SC_PHYS_PAGES) * (uint64_t)sysconf(_SC_PAGESIZE);
    for (size_t index = 0; index < RP_COUNT_OF(container_limits); index++) {
        uint64_t container = read_limit(container_limits[index]);
        memory->limit = container < memory->limit ? container : memory->limit;
    }
    memory->limit = limit && limit < memory->limit ? limit : memory->limit;
}

/* The kernel would promise more than it has, and kill the process that touches it. */
static rp_status reserve(rp_memory *memory, size_t size) {
    uint64_t live = atomic_load(&memory->live_bytes);
    do {
        if (size > memory->limit - live) {
            return rp_fail(RP_OUT_OF_MEMORY,
                           "out of memory: %zu bytes are needed, and %" PRIu64
                           " of the device's %" PRIu64 " are in use",
                           size, live, memory->limit);
        }
    } while (!atomic_compare_exchange_weak(&memory->live_bytes, &live, live + size));
    return RP_OK;
}

/* AddressSanitizer sees overruns only of what malloc gave out. */
static bool is_mapped(size_t size) {
    return !ADDRESS_SANITIZER && size >= HUGE_PAGE_SIZE;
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

static void *allocate(size_t size) {
    if (is_mapped(size)) {
        return map_huge_pages(size);
    }
    void *data = NULL;
    return posix_memalign(&data, RP_TENSOR_ALIGNMENT, size ? size : 1) == 0 ? data : NULL;
}

rp_status rp_buffer_create(rp_memory *memory, size_t size, rp_buffer **out_buffer) {
    RP_TRY(reserve(memory, size));
    rp_buffer *buffer = malloc(sizeof *buffer);
    void *data = buffer ? allocate(size) : NULL;
    if (!data) {
        free(buffer);
        atomic_fetch_sub(&memory->live_bytes, size);
        return rp_fail(RP_OUT_OF_MEMORY, "out of memory: the system refused %zu bytes", size);
    }
    *buffer = (rp_buffer){.references = 1, .data = data, .size = size, .memory = memory};
    *out_buffer = buffer;
    return RP_OK;
}

void rp_buffer_release(rp_buffer *buffer) {
    if (!buffer || --buffer->references > 0) {
        return;
    }
    if (is_mapped(buffer->size)) {
        munmap(buffer->data, buffer->size);
    } else {
        free(buffer->data);
    }
    atomic_fetch_sub(&buffer->memory->live_bytes, buffer->size);
    free(buffer);
}
