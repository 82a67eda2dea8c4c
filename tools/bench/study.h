/* The measurements that are more than the time of one workload. Each prints its own figures. */
#ifndef RP_TOOLS_BENCH_STUDY_H
#define RP_TOOLS_BENCH_STUDY_H

#include "common/options.h"

#include <reprise/device.h>

typedef struct matmul_options {
    text_list shapes; /* parts of names, or extents (shapes.h); none means all */
    bool bf16;
    bool on_request; /* lists the shapes, then times one for each line "NAME MS" of the input */
} matmul_options;

typedef struct study_setup {
    rp_device *device; /* which has no cache */
    const char *device_name;
    const rp_device_options *options;
    double duration_ms;
    int64_t every;
    bool json;
    const char *export; /* these three are for matmuls alone */
    const char *save;
    matmul_options matmuls;
} study_setup;

typedef rp_status study(const study_setup *setup);

/* The workspace of causal attention, forward and backward, as its context grows. */
RP_MUST_USE rp_status bench_attention(const study_setup *setup);

/* How the time to a first step grows with the graph, from 1,000 ops to 100,000. */
RP_MUST_USE rp_status bench_growth(const study_setup *setup);

/* What it costs to leave a dim open: many sequence lengths through one attention graph. Each
 * `every`-th is timed against a graph that is captured for that length. */
RP_MUST_USE rp_status bench_lengths(const study_setup *setup);

/* Matrix products of many shapes, among which the duration is divided. */
RP_MUST_USE rp_status bench_matmuls(const study_setup *setup);

/* How well a profile's kernel times add up to the step, and what profiling costs. It opens two
 * sessions, and profiles only one. */
RP_MUST_USE rp_status bench_profiling(const study_setup *setup);

/* What an op of a stream costs: with its run on the device, where the tensors are so small that
 * this is mostly recording, and for each model on a device that does nothing. */
RP_MUST_USE rp_status bench_recording(const study_setup *setup);

/* The best rates of FLOPs and of bytes that the device shows. The options must give the threads. */
RP_MUST_USE rp_status bench_roofline(const study_setup *setup);

/* The "reprise serve" beside this program, on loopback, against bare TCP and the local device. */
RP_MUST_USE rp_status bench_server(const study_setup *setup);

#endif
