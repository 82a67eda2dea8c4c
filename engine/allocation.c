#include "engine/allocation.h"

#include "base/forever.h"

rp_status rp_heap_create_block(rp_heap *heap, size_t size, rp_block **out_block) {
    RP_TRY(rp_quota_take(&heap->bytes, size));
    rp_status status = rp_block_create(heap->memory, size, out_block);
    if (status) {
        rp_quota_give(&heap->bytes, size);
        return status;
    }
    (*out_block)->quota = &heap->bytes;
    return RP_OK;
}

rp_status rp_heap_copy_block(rp_heap *heap, const char *data, size_t size, rp_block **out_block) {
    rp_block *block = NULL;
    RP_TRY(rp_heap_create_block(heap, size, &block));
    rp_medium *medium = heap->memory->medium;
    rp_status status = medium->copy(medium, block->data, data, size);
    if (status) {
        rp_block_release(block);
        return status;
    }
    *out_block = block;
    return RP_OK;
}

/* NULL without memory. */
static rp_allocation *create_bare(rp_heap *heap, size_t size) {
    rp_allocation *allocation = rp_spares_take(&heap->spares, sizeof *allocation);
    if (allocation) {
        *allocation = (rp_allocation){.references = 1, .size = size, .heap = heap};
    }
    return allocation;
}

static rp_status add_block(rp_allocation *allocation) {
    RP_TRY(rp_heap_create_block(allocation->heap, allocation->size, &allocation->block));
    allocation->data = allocation->block->data;
    return RP_OK;
}

rp_status rp_allocation_create(rp_heap *heap, size_t size, rp_allocation **out_allocation) {
    rp_allocation *allocation = create_bare(heap, size);
    rp_status status = allocation ? add_block(allocation) : rp_out_of_memory();
    if (status) {
        rp_allocation_release(allocation);
        return status;
    }
    *out_allocation = allocation;
    return RP_OK;
}

rp_status rp_allocation_adopt(rp_heap *heap, rp_block *block, rp_allocation **out_allocation) {
    rp_allocation *allocation = create_bare(heap, block->size);
    rp_status status = allocation ? rp_quota_take(&heap->bytes, block->size) : rp_out_of_memory();
    if (status) {
        rp_allocation_release(allocation);
        rp_block_release(block);
        return status;
    }
    block->quota = &heap->bytes;
    allocation->block = block;
    allocation->data = block->data;
    *out_allocation = allocation;
    return RP_OK;
}

rp_allocation *rp_allocation_create_claimed(rp_heap *heap, size_t size, rp_claim *claim) {
    rp_allocation *allocation = create_bare(heap, size);
    if (allocation) {
        rp_gaps_cover(&allocation->gaps, size, claim);
    }
    return allocation;
}

rp_allocation *rp_allocation_borrow(rp_heap *heap, const rp_host_memory *memory, size_t size) {
    rp_host_loan *loan = malloc(sizeof *loan);
    rp_allocation *allocation = loan ? create_bare(heap, size) : NULL;
    if (!allocation) {
        free(loan);
        return NULL;
    }
    *loan = (rp_host_loan){.memory = *memory};
    allocation->loan = loan;
    allocation->data = memory->array.data;
    return allocation;
}

void rp_allocation_release(rp_allocation *allocation) {
    if (!allocation || --allocation->references > 0) {
        return;
    }
    rp_heap *heap = allocation->heap;
    if (allocation->loan) {
        allocation->loan->next = heap->ended_loans;
        heap->ended_loans = allocation->loan;
    }
    rp_allocation_cut_anchor(allocation);
    rp_allocation_drop_doubt(allocation);
    rp_gaps_clear(&allocation->gaps);
    rp_block_release(allocation->block);
    rp_spares_give(&heap->spares, allocation, sizeof *allocation);
}

void rp_allocation_keep_forever(rp_allocation *allocation) {
    if (allocation) {
        rp_keep_forever(rp_allocation_retain(allocation));
    }
}

rp_status rp_allocation_open(rp_allocation *allocation, const rp_region *region) {
    if (rp_allocation_is_read_only(allocation)) {
        return rp_fail(RP_INVALID_ARGUMENT, "the buffer is host memory that was lent for reading");
    }
    RP_TRY(allocation->data ? RP_OK : add_block(allocation));
    return rp_gaps_fill(&allocation->gaps, region);
}

void rp_allocation_drop_doubt(rp_allocation *allocation) {
    if (allocation->doubt.run) {
        LIST_REMOVE(allocation, doubt.link);
        allocation->doubt.run = NULL;
    }
}

static bool try_to_claim(rp_allocation *allocation, const rp_region *region, rp_claim *claim) {
    rp_status status = rp_gaps_claim(&allocation->gaps, region, claim);
    bool claimed = !status;
    rp_status_free(status);
    return claimed;
}

void rp_allocation_claim(rp_allocation *allocation, const rp_region *region, rp_claim *claim) {
    rp_span hull = rp_region_hull(region);
    const rp_region around = {.offset = hull.begin, .size = hull.end - hull.begin};
    if (!try_to_claim(allocation, region, claim) && !try_to_claim(allocation, &around, claim)) {
        rp_gaps_cover(&allocation->gaps, allocation->size, claim);
    }
}

rp_anchor *rp_allocation_anchor(rp_allocation *allocation) {
    if (!allocation->anchor) {
        allocation->anchor = malloc(sizeof *allocation->anchor);
        if (!allocation->anchor) {
            return NULL;
        }
        *allocation->anchor = (rp_anchor){.references = 1, .allocation = allocation};
    }
    allocation->anchor->references++;
    return allocation->anchor;
}

void rp_anchor_release(rp_anchor *anchor) {
    if (anchor && --anchor->references == 0) {
        free(anchor);
    }
}

void rp_allocation_cut_anchor(rp_allocation *allocation) {
    if (allocation->anchor) {
        allocation->anchor->allocation = NULL;
        rp_anchor_release(allocation->anchor);
        allocation->anchor = NULL;
    }
}

void rp_loans_give_back(rp_host_loan *loans) {
    while (loans) {
        rp_host_loan *loan = loans;
        loans = loan->next;
        if (loan->memory.give_back) {
            loan->memory.give_back(loan->memory.context);
        }
        free(loan);
    }
}
