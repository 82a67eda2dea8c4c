#include "engine/spans.h"

#include "base/arithmetic.h"

#include <assert.h>
#include <stdlib.h>

bool rp_spans_begin(rp_run_timing *timing, const struct rp_frame *frame, size_t most) {
    if (!timing->wants_spans) {
        return false;
    }
    if (most > timing->capacity) {
        free(timing->spans);
        timing->spans = calloc(most, sizeof *timing->spans);
        timing->capacity = timing->spans ? most : 0;
    }
    timing->lacked_memory = most > timing->capacity;
    timing->frame = timing->lacked_memory ? NULL : frame;
    return !timing->lacked_memory;
}

rp_busy_span *rp_spans_add(rp_run_timing *timing, rp_busy_span span) {
    size_t index = atomic_fetch_add_explicit(&timing->count, 1, memory_order_relaxed);
    assert(index < timing->capacity);
    timing->spans[index] = span;
    return &timing->spans[index];
}

typedef struct edge {
    int64_t time;
    uint32_t step;
    int change; /* in the number of spans that are under way */
} edge;

static int compare_edges(const void *first, const void *second) {
    const edge *a = first;
    const edge *b = second;
    return a->time != b->time ? (a->time < b->time ? -1 : 1) : b->change - a->change;
}

/* Keeps a clock that runs at 1/n while n spans are under way. A span's share is how far that clock
 * moves between its edges. */
bool rp_spans_share(rp_run_timing *timing, double *ns) {
    size_t count = timing->count;
    edge *edges = malloc((2 * count + 1) * sizeof *edges);
    if (!edges) {
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        rp_busy_span *span = &timing->spans[i];
        span->start_ns = rp_clamp_i64(span->start_ns, 0, timing->device_ns);
        span->end_ns = rp_clamp_i64(span->end_ns, span->start_ns, timing->device_ns);
        edges[2 * i] = (edge){span->start_ns, span->step, 1};
        edges[2 * i + 1] = (edge){span->end_ns, span->step, -1};
    }
    qsort(edges, 2 * count, sizeof *edges, compare_edges);
    double clock = 0;
    int under_way = 0;
    for (const edge *at = edges; at < edges + 2 * count; at++) {
        clock += under_way > 0 ? (double)(at->time - at[-1].time) / under_way : 0;
        ns[at->step] -= at->change * clock;
        under_way += at->change;
    }
    free(edges);
    return true;
}
