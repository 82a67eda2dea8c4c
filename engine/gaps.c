#include "engine/gaps.h"

#include "base/bytes.h"

#include <stdlib.h>

void rp_gaps_clear(rp_gaps *gaps) {
    for (size_t index = 0; index < gaps->count; index++) {
        rp_claim_release(gaps->items[index].claim);
    }
    if (gaps->items != &gaps->only) {
        free(gaps->items);
    }
    *gaps = (rp_gaps){0};
}

void rp_gaps_cover(rp_gaps *gaps, uint64_t size, rp_claim *claim) {
    rp_gaps_clear(gaps);
    if (size > 0) {
        gaps->only = (rp_gap){{0, size}, claim ? rp_claim_retain(claim) : NULL};
        gaps->items = &gaps->only;
        gaps->count = 1;
    }
}

static const rp_gap *if_within(const rp_gaps *gaps, size_t index, rp_span span) {
    return index < gaps->count && gaps->items[index].span.begin < span.end ? &gaps->items[index]
                                                                           : NULL;
}

const rp_gap *rp_gaps_first(const rp_gaps *gaps, rp_span span) {
    size_t low = 0;
    for (size_t high = gaps->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (gaps->items[middle].span.end <= span.begin) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return span.begin < span.end ? if_within(gaps, low, span) : NULL;
}

const rp_gap *rp_gaps_next(const rp_gaps *gaps, const rp_gap *gap, rp_span span) {
    return if_within(gaps, (size_t)(gap - gaps->items) + 1, span);
}

/* A change makes a new list, in one pass over the old one and the region's pieces. */
typedef struct merger {
    const rp_gaps *old;
    size_t next; /* the first old gap that may reach past what is done */
    rp_writer items;
} merger;

static size_t merged_count(const merger *m) {
    return m->items.size / sizeof(rp_gap);
}

static void append(merger *m, rp_gap gap) {
    rp_gap *last = m->items.size ? (rp_gap *)m->items.data + merged_count(m) - 1 : NULL;
    if (last && last->span.end == gap.span.begin && last->claim == gap.claim) {
        last->span.end = gap.span.end;
    } else {
        rp_write(&m->items, &gap, sizeof gap);
    }
}

/* Keeps the parts of the old gaps that lie within the span. */
static void keep(merger *m, rp_span span) {
    for (; m->next < m->old->count; m->next++) {
        rp_gap gap = m->old->items[m->next];
        bool goes_on = gap.span.end > span.end;
        gap.span.begin = gap.span.begin > span.begin ? gap.span.begin : span.begin;
        gap.span.end = goes_on ? span.end : gap.span.end;
        if (gap.span.begin < gap.span.end) {
            append(m, gap);
        }
        if (goes_on) {
            return;
        }
    }
}

static rp_status merge(merger *m, const rp_region *region, rp_claim *claim) {
    rp_region_walk walk = rp_region_start(region);
    uint64_t done = 0;
    for (rp_span piece; rp_region_next(&walk, &piece); done = piece.end) {
        keep(m, (rp_span){done, piece.begin});
        if (claim) {
            append(m, (rp_gap){piece, claim});
        }
        RP_TRY(rp_writer_status(&m->items));
        if (walk.region.rank > 0 && merged_count(m) > RP_MAX_GAPS) {
            return rp_fail(RP_LIMIT_EXCEEDED,
                           "a strided write would leave more than %d ranges without content: "
                           "write the whole buffer first",
                           RP_MAX_GAPS);
        }
    }
    keep(m, (rp_span){done, UINT64_MAX});
    return rp_writer_status(&m->items);
}

/* Without a claim, the region is left with no gaps. */
static rp_status replace(rp_gaps *gaps, const rp_region *region, rp_claim *claim) {
    merger m = {.old = gaps};
    rp_status status = merge(&m, region, claim);
    if (status) {
        rp_writer_release(&m.items);
        return status;
    }
    rp_gaps merged = {.items = (rp_gap *)m.items.data, .count = merged_count(&m)};
    for (size_t index = 0; index < merged.count; index++) {
        if (merged.items[index].claim) {
            rp_claim_retain(merged.items[index].claim);
        }
    }
    rp_gaps_clear(gaps);
    *gaps = merged;
    return RP_OK;
}

rp_status rp_gaps_fill(rp_gaps *gaps, const rp_region *region) {
    return rp_gaps_first(gaps, rp_region_hull(region)) ? replace(gaps, region, NULL) : RP_OK;
}

rp_status rp_gaps_claim(rp_gaps *gaps, const rp_region *region, rp_claim *claim) {
    return replace(gaps, region, claim);
}
