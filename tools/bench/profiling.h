/* How well a profile's kernel times add up to the step, and what profiling costs. */
#ifndef RP_TOOLS_BENCH_PROFILING_H
#define RP_TOOLS_BENCH_PROFILING_H

#include <reprise/device.h>

/* Opens two sessions of the device, and profiles only one. Each workload takes about three times
 * `duration_ms`, and three seconds more. */
RP_MUST_USE rp_status bench_profiling(const char *device, const rp_device_options *options,
                                      double duration_ms, bool json);

#endif
