/* The bytes that a session's handles are views of. Everything here belongs to one session. */
#ifndef RP_ENGINE_ALLOCATION_H
#define RP_ENGINE_ALLOCATION_H

#include "engine/gaps.h"
#include "engine/memory.h"
#include "engine/spares.h"

/* Memory that the host has lent. */
typedef struct rp_host_loan {
    struct rp_host_loan *next;
    rp_host_memory memory;
} rp_host_loan;

/* Where a session's allocations come from. */
typedef struct rp_heap {
    rp_memory *memory;
    rp_quota bytes;
    rp_spares spares;
    rp_host_loan *ended_loans; /* for the session to give back once it holds no lock */
} rp_heap;

/* A block that counts against the session's quota. */
RP_MUST_USE rp_status rp_heap_create_block(rp_heap *heap, size_t size, rp_block **out_block);
RP_MUST_USE rp_status rp_heap_copy_block(rp_heap *heap, const char *data, size_t size,
                                         rp_block **out_block);

/* What weak references share, and which outlives the allocation. */
typedef struct rp_anchor {
    size_t references;
    struct rp_allocation *allocation; /* NULL once it is gone */
} rp_anchor;

/* A run that has written an allocation, and may yet turn out to have failed (pending.h). */
typedef struct rp_doubt {
    struct rp_pending_run *run; /* NULL if there is none */
    uint32_t value;
    LIST_ENTRY(rp_allocation) link;
} rp_doubt;

/* Its bytes lie in a block or a loan, or else nowhere: then they are all claimed. */
typedef struct rp_allocation {
    size_t references; /* handles, and runs that read it */
    size_t size;
    char *data;
    rp_block *block;
    rp_host_loan *loan;
    rp_gaps gaps;
    rp_doubt doubt;
    rp_anchor *anchor;
    rp_heap *heap;
} rp_allocation;

/* It has no gaps, so the caller must write all of it, or cover it. */
RP_MUST_USE rp_status rp_allocation_create(rp_heap *heap, size_t size,
                                           rp_allocation **out_allocation);

/* Takes over a block of the heap's memory, whatever happens. */
RP_MUST_USE rp_status rp_allocation_adopt(rp_heap *heap, rp_block *block,
                                          rp_allocation **out_allocation);

/* Takes no memory until something is written to it. NULL if even that is too much. */
rp_allocation *rp_allocation_create_claimed(rp_heap *heap, size_t size, rp_claim *claim);

/* Takes over the loan of `size` bytes. NULL without memory, and then it does not. */
rp_allocation *rp_allocation_borrow(rp_heap *heap, const rp_host_memory *memory, size_t size);

static inline rp_allocation *rp_allocation_retain(rp_allocation *allocation) {
    allocation->references++;
    return allocation;
}

void rp_allocation_release(rp_allocation *allocation);
/* For bytes that something beyond our control may yet use. Accepts NULL. */
void rp_allocation_keep_forever(rp_allocation *allocation);

static inline bool rp_allocation_is_read_only(const rp_allocation *allocation) {
    return allocation->loan && !allocation->loan->memory.writable;
}

/* Whether its holder may change it in place. */
static inline bool rp_allocation_is_exclusive(const rp_allocation *allocation) {
    return allocation->references == 1 && !rp_allocation_is_read_only(allocation);
}

static inline rp_medium *rp_allocation_medium(const rp_allocation *allocation) {
    return allocation->heap->memory->medium;
}

/* Gives the region memory and takes its gaps away, so the caller must write it, or claim it. After
 * an error, nothing has changed. */
RP_MUST_USE rp_status rp_allocation_open(rp_allocation *allocation, const rp_region *region);

void rp_allocation_drop_doubt(rp_allocation *allocation);

/* Claims the region's bytes, or more if there is no room to list them. */
void rp_allocation_claim(rp_allocation *allocation, const rp_region *region, rp_claim *claim);

/* A reference to the allocation's anchor, or NULL without memory. */
rp_anchor *rp_allocation_anchor(rp_allocation *allocation);
void rp_anchor_release(rp_anchor *anchor);

/* Ends the weak references, so that reusing the memory looks like replacing it. */
void rp_allocation_cut_anchor(rp_allocation *allocation);

/* Gives a list of ended loans back to the host. */
void rp_loans_give_back(rp_host_loan *loans);

#endif
