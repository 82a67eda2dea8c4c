/* How a back end tells where the time of one run went. It gets an rp_run_timing only while the
 * session has a profiling window open, and may then wait for the device before it returns. */
#ifndef RP_ENGINE_SPANS_H
#define RP_ENGINE_SPANS_H

#include "base/status.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

struct rp_frame;

/* A time during which one thread or stream worked on one step. A step may have several spans, or
 * none. Those of one track are added in order, and do not overlap. */
typedef struct rp_busy_span {
    uint32_t step;    /* a launch's position in the plan; its calls count on after the launches */
    uint32_t track;   /* from 0 */
    int64_t start_ns; /* from the start of the run on the device */
    int64_t end_ns;
} rp_busy_span;

typedef struct rp_run_timing {
    /* How long the device worked on this run alone. If the back end leaves it negative, it is
     * the time that `run` took. The run is taken to have ended as `run` returned. */
    int64_t device_ns;

    /* The rest is for the two functions below, and for the engine. */
    bool wants_spans;
    bool lacked_memory;
    const struct rp_frame *frame;
    rp_busy_span *spans;
    size_t capacity;
    atomic_size_t count;
} rp_run_timing;

/* For a back end that runs a plan, at the start of a run. Returns whether to add spans, of which
 * there may be up to `most`. */
bool rp_spans_begin(rp_run_timing *timing, const struct rp_frame *frame, size_t most);

/* From any thread. The span may be changed until the run returns. */
rp_busy_span *rp_spans_add(rp_run_timing *timing, rp_busy_span span);

/* For the engine: cuts the spans to the run's time, and adds to each step's item of `ns` its share.
 * Every instant is divided equally among the spans that hold it, so the shares add up to the time
 * during which anything ran. False without memory. */
bool rp_spans_share(rp_run_timing *timing, double *ns);

#endif
