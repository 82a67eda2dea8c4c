/* Compiling what a test has captured. */
#ifndef RP_TESTS_COMPILER_SUPPORT_H
#define RP_TESTS_COMPILER_SUPPORT_H

#include "compiler/compile.h"
#include "reprise/reprise.h"
#include "tests/support/devices.h"

/* Makes `result` the output "y", and ends the capture. */
rp_graph *graph_giving(rp_capture *capture, rp_tensor *result);

/* Releases the graph, which has no dims. The result lasts until the next call. */
const rp_compiled *compile_for(rp_graph *graph, const char *target);

/* NULL past the last target that this machine runs. */
rp_device *device_for_target(size_t index);

#endif
