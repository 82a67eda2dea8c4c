/* How the time to a first step grows with the graph, from 1,000 ops to 100,000. */
#ifndef RP_TOOLS_BENCH_GROWTH_H
#define RP_TOOLS_BENCH_GROWTH_H

#include <reprise/device.h>

RP_MUST_USE rp_status bench_growth(rp_device *device, bool json);

#endif
