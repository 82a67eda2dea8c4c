/* What it costs to leave a dim open: many sequence lengths through one attention graph, against a
 * graph captured for each length. */
#ifndef RP_TOOLS_BENCH_LENGTHS_H
#define RP_TOOLS_BENCH_LENGTHS_H

#include <reprise/device.h>

/* Runs every length, and compares the time of each `every`-th. */
RP_MUST_USE rp_status bench_lengths(rp_device *device, int64_t every, double duration_ms,
                                    bool json);

#endif
