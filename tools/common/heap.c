#include "common/heap.h"

#include <malloc.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    HUGE_PAGE_BYTES = 2 << 20,
    MAPPED_FROM_BYTES = 32 << 20, /* the most that malloc allows */
    PADDING_BYTES = 256 << 20,    /* of addresses: only what is used takes memory */
};

void use_huge_pages_for_heap(void) {
#ifdef M_TOP_PAD
    mallopt(M_MMAP_THRESHOLD, MAPPED_FROM_BYTES);
    mallopt(M_TOP_PAD, PADDING_BYTES);
    char *start = sbrk(0);
    start += -(uintptr_t)start % HUGE_PAGE_BYTES;
    /* Makes the heap grow, with its padding. */
    void *volatile probe = malloc(HUGE_PAGE_BYTES);
    free(probe);
    char *end = sbrk(0);
    if (end > start) {
        madvise(start, (size_t)(end - start), MADV_HUGEPAGE);
    }
#endif
}
