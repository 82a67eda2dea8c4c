/* A device that accepts what a loop asks of it, and does none of it. Nothing can be read from it.
 */
#ifndef RP_TOOLS_BENCH_IDLE_H
#define RP_TOOLS_BENCH_IDLE_H

#include <reprise/device.h>

RP_MUST_USE rp_status open_idle_device(rp_device **out_device);

#endif
