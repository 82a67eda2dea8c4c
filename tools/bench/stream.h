/* Workloads as op streams. */
#ifndef RP_TOOLS_BENCH_STREAM_H
#define RP_TOOLS_BENCH_STREAM_H

#include "bench/workloads.h"

#include <reprise/replay.h>

/* The median time of the workload's step as a plain loop, starting from the tensors that `captured`
 * is bound to. Fails unless the first results of the two forms agree. */
RP_MUST_USE rp_status measure_stream(const workload *chosen, rp_device *device, rp_replay *captured,
                                     double duration_ms, double *out_step_ms);

#endif
