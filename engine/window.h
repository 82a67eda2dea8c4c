/* What one profiling window has gathered so far. */
#ifndef RP_ENGINE_WINDOW_H
#define RP_ENGINE_WINDOW_H

#include "base/interner.h"
#include "engine/spans.h"
#include "engine/variant.h"

/* With its first three members set, and the rest zero, it is empty. */
typedef struct rp_window {
    rp_window_id id;
    rp_window_detail detail;
    int64_t start_ns;

    rp_timings totals; /* without lists */
    bool lacked_memory;

    rp_arena arena;
    rp_interner plan_numbers;  /* by GraphId and dims */
    rp_indices first_launches; /* by plan */
    RP_VECTOR(rp_timed_plan) plans;
    RP_VECTOR(rp_timed_launch) launches;
    rp_indices ops;
    RP_VECTOR(rp_timed_value) values;
    RP_VECTOR(rp_timed_event) events;
} rp_window;

/* A run that has finished. */
typedef struct rp_timed_run {
    const rp_variant *variant;
    const rp_run_timing *timing;
    int64_t start_ns;
    const double *step_ns; /* as rp_spans_share gives them, if the timing has a frame */
} rp_timed_run;

void rp_window_release(rp_window *window);

/* These count in the totals, and add to the lists what takes about `room` bytes at most. The first
 * is for a compile or an upload. */
void rp_window_add_event(rp_window *window, rp_event_kind kind, int64_t start_ns, int64_t end_ns,
                         size_t room);
void rp_window_add_run(rp_window *window, const rp_timed_run *run, size_t room);

RP_MUST_USE rp_status rp_window_timings(const rp_window *window, rp_timings **out_timings);

#endif
