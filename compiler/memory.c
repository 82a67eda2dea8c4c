/* Offsets in the workspace, by walking the stages with a best-fit free list. That takes next to no
 * time, but can leave holes. Where it does, the buffers are also placed from the largest down.
 *
 * The same serves a generic plan whenever its dims change, so its workspace is as tight as a
 * specialised one's. */
#include "compiler/plan.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64,
    MOST_COMPARED = 4096, /* buffers, each with every other */
    TOLERATED_HOLES = 32, /* one part in so many */
};

typedef struct span {
    int64_t offset;
    int64_t size;
} span;

typedef struct heap {
    span *holes; /* sorted by offset, none touching another */
    uint32_t count;
    int64_t end;
} heap;

/* At `time`, the buffer is freed if that is even, and allocated if it is odd. */
typedef struct event {
    uint64_t time;
    int64_t size;
    uint32_t buffer;
} event;

static void remove_hole(heap *h, uint32_t at) {
    memmove(h->holes + at, h->holes + at + 1, (--h->count - at) * sizeof(span));
}

static int64_t allocate(heap *h, int64_t size) {
    uint32_t best = RP_NONE;
    for (uint32_t i = 0; i < h->count; i++) {
        if (h->holes[i].size >= size &&
            (best == RP_NONE || h->holes[i].size < h->holes[best].size)) {
            best = i;
        }
    }
    if (best == RP_NONE) {
        const span *last = h->count ? &h->holes[h->count - 1] : NULL;
        bool at_end = last && last->offset + last->size == h->end;
        int64_t offset = at_end ? last->offset : h->end;
        h->count -= at_end;
        /* No machine has this much, so the exact figure no longer matters. */
        h->end = rp_min_i64(offset + size, RP_EXTENT_LIMIT);
        return offset;
    }
    int64_t offset = h->holes[best].offset;
    h->holes[best].offset += size;
    h->holes[best].size -= size;
    if (h->holes[best].size == 0) {
        remove_hole(h, best);
    }
    return offset;
}

static void release(heap *h, span freed) {
    uint32_t at = 0;
    while (at < h->count && h->holes[at].offset < freed.offset) {
        at++;
    }
    if (at < h->count && freed.offset + freed.size == h->holes[at].offset) {
        freed.size += h->holes[at].size;
        remove_hole(h, at);
    }
    if (at > 0 && h->holes[at - 1].offset + h->holes[at - 1].size == freed.offset) {
        h->holes[at - 1].size += freed.size;
        return;
    }
    memmove(h->holes + at + 1, h->holes + at, (h->count++ - at) * sizeof(span));
    h->holes[at] = freed;
}

/* Within a stage the largest goes first, since it has the fewest places to go. */
static int compare_events(const void *first, const void *second) {
    const event *a = first;
    const event *b = second;
    if (a->time != b->time) {
        return a->time < b->time ? -1 : 1;
    }
    if (a->size != b->size) {
        return a->size > b->size ? -1 : 1;
    }
    return a->buffer < b->buffer ? -1 : 1;
}

static int compare_sizes(const void *first, const void *second) {
    const event *a = first;
    const event *b = second;
    return a->size != b->size ? (a->size > b->size ? -1 : 1) : compare_events(a, b);
}

/* Also gives the most that is live at once. */
static int64_t place_in_order(const event *events, size_t count, rp_arena *scratch,
                              int64_t *out_offsets, double *out_peak) {
    heap h = {.holes = RP_NEW(scratch, span, count / 2 + 1)};
    double live = 0;
    for (const event *e = events; e < events + count; e++) {
        if (e->time % 2) {
            out_offsets[e->buffer] = allocate(&h, e->size);
        } else {
            release(&h, (span){out_offsets[e->buffer], e->size});
        }
        live += (double)(e->time % 2 ? e->size : -e->size);
        *out_peak = fmax(*out_peak, live);
    }
    return h.end;
}

/* A buffer that has its place. */
typedef struct tenant {
    span room;
    uint32_t first_stage;
    uint32_t last_stage;
} tenant;

/* The lowest offset that is free for all its stay. The others are sorted by offset. */
static int64_t find_room(const tenant *others, size_t count, tenant next) {
    int64_t offset = 0;
    for (const tenant *t = others; t < others + count && t->room.offset < offset + next.room.size;
         t++) {
        if (t->first_stage <= next.last_stage && next.first_stage <= t->last_stage) {
            offset = rp_clamp_i64(t->room.offset + t->room.size, offset, RP_EXTENT_LIMIT);
        }
    }
    return offset;
}

static int64_t place_by_size(const rp_plan *plan, event *events, size_t count, rp_arena *scratch,
                             int64_t *out_offsets) {
    qsort(events, count, sizeof *events, compare_sizes);
    tenant *tenants = RP_NEW(scratch, tenant, count / 2);
    size_t placed = 0;
    int64_t end = 0;
    for (const event *e = events; e < events + count; e++) {
        if (e->time % 2 == 0) {
            continue;
        }
        const rp_plan_buffer *buffer = &plan->buffers.items[e->buffer];
        tenant next = {{0, e->size}, buffer->first_stage, buffer->last_stage};
        out_offsets[e->buffer] = next.room.offset = find_room(tenants, placed, next);
        end = rp_max_i64(end, next.room.offset + e->size);
        size_t at = placed++;
        for (; at > 0 && tenants[at - 1].room.offset > next.room.offset; at--) {
            tenants[at] = tenants[at - 1];
        }
        tenants[at] = next;
    }
    return end;
}

int64_t rp_plan_lay_out(const rp_plan *plan, const int64_t *values, rp_arena *scratch,
                        int64_t *out_offsets) {
    event *events = RP_NEW(scratch, event, 2 * (size_t)plan->buffers.count);
    size_t count = 0;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        const rp_plan_buffer *buffer = &plan->buffers.items[i];
        out_offsets[i] = 0;
        int64_t size = rp_round_up(rp_extent_value(values, buffer->bytes), ALIGNMENT);
        if (buffer->place == RP_PLACE_WORKSPACE && size > 0) {
            events[count++] = (event){2 * (uint64_t)buffer->first_stage + 1, size, i};
            events[count++] = (event){2 * (uint64_t)buffer->last_stage + 2, size, i};
        }
    }
    qsort(events, count, sizeof *events, compare_events);
    double peak = 0;
    int64_t end = place_in_order(events, count, scratch, out_offsets, &peak);
    if ((double)end <= peak + peak / TOLERATED_HOLES || count / 2 > MOST_COMPARED) {
        return end;
    }
    int64_t *offsets = RP_NEW(scratch, int64_t, plan->buffers.count);
    int64_t other_end = place_by_size(plan, events, count, scratch, offsets);
    if (other_end < end) {
        memcpy(out_offsets, offsets, plan->buffers.count * sizeof *offsets);
    }
    return rp_min_i64(end, other_end);
}
