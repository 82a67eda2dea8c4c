/* Offsets in the workspace, by walking the stages with a best-fit free list. The same walk serves a
 * generic plan whenever its dims change, so its workspace is as tight as a specialised one's. */
#include "compiler/plan.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 64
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
    heap h = {.holes = RP_NEW(scratch, span, plan->buffers.count)};
    for (size_t i = 0; i < count; i++) {
        if (events[i].time % 2) {
            out_offsets[events[i].buffer] = allocate(&h, events[i].size);
        } else {
            release(&h, (span){out_offsets[events[i].buffer], events[i].size});
        }
    }
    return h.end;
}
