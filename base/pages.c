#include "base/pages.h"

#include "base/arithmetic.h"
#include "base/poison.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_SIZE = 2 << 20
};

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

void *rp_pages_allocate(size_t size, size_t alignment) {
    if (is_mapped(size)) {
        return map_huge_pages(size);
    }
    void *data = NULL;
    return posix_memalign(&data, alignment, size ? size : 1) == 0 ? data : NULL;
}

void rp_pages_expect_use(void *data, size_t size, size_t used) {
    size_t whole = used - used % HUGE_PAGE_SIZE;
    if (is_mapped(size) && whole < used && whole + HUGE_PAGE_SIZE <= size) {
        madvise((char *)data + whole, HUGE_PAGE_SIZE, MADV_NOHUGEPAGE);
    }
}

void rp_pages_forget(void *data, size_t size, size_t offset, size_t length) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t begin = (size_t)rp_round_up((int64_t)offset, (int64_t)page);
    size_t end = (offset + length) / page * page;
    if (is_mapped(size) && begin < end) {
        madvise((char *)data + begin, end - begin, MADV_DONTNEED);
    }
}

void rp_pages_free(void *data, size_t size) {
    if (data && is_mapped(size)) {
        munmap(data, size);
    } else {
        free(data);
    }
}
