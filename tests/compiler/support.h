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

/* Of kernels of that kind. */
uint32_t count_launches(const rp_compiled *compiled, rp_kernel_kind kind);

/* How often the kernels' descriptions and tilings have that text. Releases the graph. */
int count_in_kernels(rp_graph *graph, const char *target, const char *wanted);

/* Of the intermediates, as if none shared its place. */
int64_t workspace_of(const rp_plan *plan);

/* Runs a step, whose results must lie within that relative distance of the reference's. */
void check_step(rp_replay *replay, double tolerance);

/* Multiples of `unit` from -2 to 2 times it, whose sums of products come out the same in any order.
 */
void write_multiples(rp_replay *replay, const char *name, rp_dtype dtype, rp_shape shape,
                     double unit);

/* Each target that runs here must give just the reference's results for whole numbers. Releases
 * the graph, which has no dims. */
void check_exact(rp_graph *graph);

#endif
