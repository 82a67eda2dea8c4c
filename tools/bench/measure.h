#ifndef RP_TOOLS_BENCH_MEASURE_H
#define RP_TOOLS_BENCH_MEASURE_H

#include <reprise/replay.h>

/* The median time of a step over about `duration_ms`, after a warm-up. Steps are submitted one by
 * one and waited for in groups; peer.py times the peers in the same way. */
RP_MUST_USE rp_status measure_step(rp_device *device, rp_replay *replay, double duration_ms,
                                   double *out_step_ms);
RP_MUST_USE rp_status measure_calls(rp_device *device, rp_status (*step)(void *), void *context,
                                    double duration_ms, double *out_step_ms);

typedef struct step_times {
    double median_ms;
    double mean_ms;
} step_times;

RP_MUST_USE rp_status measure_step_times(rp_device *device, rp_replay *replay, double duration_ms,
                                         step_times *out_times);

/* The most memory that this process has held, and what it holds; 0 if the system does not say. */
int64_t peak_memory_bytes(void);
int64_t resident_bytes(void);

#endif
