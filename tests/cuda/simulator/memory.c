/* Device and pinned memory. Each allocation is a mapping between two gaps. Device memory is
 * accessible only while work that touches it runs, so the host faults on it. Freed addresses stay
 * reserved for a while, so that a stale pointer does not find a new allocation. */
#include "tests/cuda/simulator/driver.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#define GAP ((size_t)1 << 16) /* a multiple of any page size */
#define QUARANTINE 256
/* Device memory starts this far into its pages: CUDA promises no more alignment. */
#define DEVICE_ALIGNMENT 256

typedef struct list {
    sim_allocation **items;
    size_t count;
} list;

static list mapped; /* by address */
static list opened;
static sim_allocation *quarantine[QUARANTINE];
static size_t freed_count;

static void insert(list *into, size_t at, sim_allocation *allocation) {
    into->items = sim_resize(into->items, (into->count + 1) * sizeof *into->items);
    memmove(into->items + at + 1, into->items + at, (into->count++ - at) * sizeof *into->items);
    into->items[at] = allocation;
}

/* How many allocations start at or below the address. */
static size_t rank_of(uintptr_t address) {
    size_t low = 0, high = mapped.count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (mapped.items[middle]->range.start <= address) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static sim_allocation *mapped_at(uintptr_t address) {
    size_t rank = rank_of(address);
    sim_allocation *below = rank ? mapped.items[rank - 1] : NULL;
    return below && sim_holds(below->range, (sim_range){address, 1}) ? below : NULL;
}

sim_allocation *sim_allocation_at(uintptr_t address) {
    sim_allocation *allocation = mapped_at(address);
    return allocation && !allocation->object.destroyed ? allocation : NULL;
}

static size_t size_of_pages(size_t size) {
    return (size + DEVICE_ALIGNMENT + GAP - 1) / GAP * GAP;
}

static char *pages_of(const sim_allocation *allocation) {
    return sim_pointer(allocation->range.start - (allocation->pinned ? 0 : DEVICE_ALIGNMENT));
}

static void protect(sim_allocation *allocation, int protection) {
    if (mprotect(pages_of(allocation), size_of_pages(allocation->range.size), protection) != 0) {
        sim_violation("mprotect: %s", strerror(errno));
    }
    if (protection != PROT_NONE && !allocation->poisoned) {
        memset(sim_pointer(allocation->range.start), SIM_POISON, allocation->range.size);
        allocation->poisoned = true;
    }
}

static void unmap(sim_allocation *allocation) {
    size_t after = rank_of(allocation->range.start);
    memmove(mapped.items + after - 1, mapped.items + after,
            (mapped.count-- - after) * sizeof *mapped.items);
    munmap(pages_of(allocation) - GAP, size_of_pages(allocation->range.size) + 2 * GAP);
}

static void release(sim_object *object) {
    sim_allocation *allocation = (sim_allocation *)object;
    allocation->freed_at = sim_last_serial();
    if (allocation->pinned) {
        protect(allocation, PROT_NONE);
    } else {
        object->context->used_memory -= allocation->range.size;
    }
    madvise(pages_of(allocation), size_of_pages(allocation->range.size), MADV_DONTNEED);
    sim_allocation **slot = &quarantine[freed_count++ % QUARANTINE];
    if (*slot) {
        unmap(*slot);
    }
    *slot = allocation;
}

static const sim_kind memory_kind = {"memory", sizeof(sim_allocation), .is_memory = true,
                                     .release = release};

static CUresult allocate(size_t size, bool pinned, uintptr_t *out_address) {
    SIM_TRY(sim_check_not_capturing());
    CUcontext context = sim_current();
    SIM_CHECK(size > 0, CUDA_ERROR_INVALID_VALUE);
    SIM_CHECK(size <= (pinned ? SIZE_MAX / 2 : sim_setting.memory - context->used_memory),
              CUDA_ERROR_OUT_OF_MEMORY);
    void *start =
        mmap(NULL, size_of_pages(size) + 2 * GAP, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    SIM_CHECK(start != MAP_FAILED, CUDA_ERROR_OUT_OF_MEMORY);
    *out_address = (uintptr_t)start + GAP + (pinned ? 0 : DEVICE_ALIGNMENT);

    sim_allocation *allocation = sim_create(&memory_kind);
    allocation->range = (sim_range){*out_address, size};
    allocation->pinned = pinned;
    insert(&mapped, rank_of(*out_address), allocation);
    if (pinned) {
        protect(allocation, PROT_READ | PROT_WRITE);
    } else {
        context->used_memory += size;
    }
    return CUDA_SUCCESS;
}

static CUresult free_at(uintptr_t address, bool pinned) {
    SIM_TRY(sim_check_not_capturing());
    if (!address) {
        return CUDA_SUCCESS;
    }
    sim_allocation *allocation = sim_allocation_at(address);
    SIM_CHECK(allocation && allocation->range.start == address && allocation->pinned == pinned,
              CUDA_ERROR_INVALID_VALUE);
    sim_expect_own(allocation, &memory_kind);
    sim_count.synchronizations++;
    sim_destroy(&allocation->object);
    /* It may wait for the whole device, and may not: it waits only where that could hang. */
    sim_wait_for_peers(sim_current());
    return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *dptr, size_t bytesize) {
    SIM_ENTER();
    SIM_CHECK(dptr, CUDA_ERROR_INVALID_VALUE);
    uintptr_t address;
    SIM_TRY(allocate(bytesize, false, &address));
    *dptr = address;
    return CUDA_SUCCESS;
}

/* With unified addressing, pinned memory is portable and mapped whatever the flags say. */
CUresult cuMemHostAlloc(void **pp, size_t bytesize, unsigned Flags) {
    SIM_ENTER();
    unsigned known =
        CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED;
    SIM_CHECK(pp && !(Flags & ~known), CUDA_ERROR_INVALID_VALUE);
    uintptr_t address;
    SIM_TRY(allocate(bytesize, true, &address));
    *pp = sim_pointer(address);
    return CUDA_SUCCESS;
}

CUresult cuMemFree(CUdeviceptr dptr) {
    SIM_ENTER();
    return free_at(dptr, false);
}

CUresult cuMemFreeHost(void *p) {
    SIM_ENTER();
    return free_at((uintptr_t)p, true);
}

const sim_allocation *sim_open_memory(sim_range range) {
    const sim_work *work = sim_running();
    sim_allocation *allocation = mapped_at(range.start);
    const char *objection = NULL;
    if (!allocation || !sim_holds(allocation->range, range)) {
        objection = "an access outside every allocation";
    } else if (allocation->object.destroyed) {
        if (work->serial <= allocation->freed_at) {
            sim_violation("memory was freed while queued work still used it");
        }
        objection = "an access to freed memory";
    } else if (!allocation->pinned && allocation->object.context != work->context) {
        objection = "an access to the memory of another device";
    }
    if (objection) {
        sim_fault(CUDA_ERROR_ILLEGAL_ADDRESS, objection, range.start);
        return NULL;
    }
    sim_open_allocation(allocation);
    return allocation;
}

void sim_open_allocation(sim_allocation *allocation) {
    if (!allocation->pinned && !allocation->open) {
        protect(allocation, PROT_READ | PROT_WRITE);
        allocation->open = true;
        insert(&opened, opened.count, allocation);
    }
}

void sim_close_memory(void) {
    while (opened.count > 0) {
        sim_allocation *allocation = opened.items[--opened.count];
        protect(allocation, PROT_NONE);
        allocation->open = false;
    }
}
