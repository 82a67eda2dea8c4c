/* The ranges of an allocation that have no content: nothing has written them, or a failure claims
 * them. Good memory has none, so the usual question costs one comparison. */
#ifndef RP_ENGINE_GAPS_H
#define RP_ENGINE_GAPS_H

#include "engine/failure.h"
#include "engine/region.h"

/* One strided request may leave no more gaps than this. */
#define RP_MAX_GAPS (1 << 22)

typedef struct rp_gap {
    rp_span span;
    rp_claim *claim; /* NULL if nothing has written the bytes */
} rp_gap;

/* In ascending order and never empty. All zero is a list without gaps. It must not be moved. */
typedef struct rp_gaps {
    rp_gap *items;
    size_t count;
    rp_gap only; /* the item of a list that needs no memory */
} rp_gaps;

void rp_gaps_clear(rp_gaps *gaps);

/* Leaves one gap, over all of an allocation of that size. `claim` may be NULL. */
void rp_gaps_cover(rp_gaps *gaps, uint64_t size, rp_claim *claim);

/* These change exactly the region's bytes, or after an error nothing. */
RP_MUST_USE rp_status rp_gaps_fill(rp_gaps *gaps, const rp_region *region);
RP_MUST_USE rp_status rp_gaps_claim(rp_gaps *gaps, const rp_region *region, rp_claim *claim);

/* The first gap that overlaps the span, and the one after `gap`. NULL if there is none. */
const rp_gap *rp_gaps_first(const rp_gaps *gaps, rp_span span);
const rp_gap *rp_gaps_next(const rp_gaps *gaps, const rp_gap *gap, rp_span span);

#endif
