/* Which bytes a request means: checks that every client makes alike, and the pieces of a region. */
#ifndef RP_ENGINE_REGION_H
#define RP_ENGINE_REGION_H

#include "reprise/client.h"

RP_MUST_USE rp_status rp_buffer_size_check(uint64_t size);
/* Of the tensors in one read. */
RP_MUST_USE rp_status rp_read_count_check(size_t count);

/* The bytes from `begin` up to `end`. */
typedef struct rp_span {
    uint64_t begin;
    uint64_t end;
} rp_span;

/* Checks any region at all, and that it ends within `limit` bytes. Gives the size of all its pieces
 * together. */
RP_MUST_USE rp_status rp_region_measure(const rp_region *region, uint64_t limit, size_t *out_bytes);

/* The size of all the pieces of any region at all; 0 if it makes no sense. */
size_t rp_region_bytes(const rp_region *region);

/* From the first piece to the end of the last; empty if there is none. This and the walk take
 * only a region that has passed the check. */
rp_span rp_region_hull(const rp_region *region);

typedef struct rp_region_walk {
    rp_region region;
    uint64_t index[RP_MAX_RANK];
    bool done;
} rp_region_walk;

rp_region_walk rp_region_start(const rp_region *region);

/* Gives the pieces in ascending order, none of them empty, and then returns false. */
bool rp_region_next(rp_region_walk *walk, rp_span *out_piece);

#endif
