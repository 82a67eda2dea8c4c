/* Where a device's time goes (docs/profiling.md). */
#ifndef REPRISE_PROFILE_H
#define REPRISE_PROFILE_H

#include "reprise/replay.h"

/* Windows measure any work on a device, and may nest or overlap. Any thread may call these. */

/* Submits what the calling thread has queued, and opens a window after it, without waiting.
 * `out_window` is 0 if the device's client has no profiling. */
RP_API RP_MUST_USE rp_status rp_profile_start(rp_device *device, rp_window_detail detail,
                                              rp_window_id *out_window);
/* Waits for the window's work, and closes it. Ops that the calling thread still has queued fall
 * inside the window with `flush`, and otherwise stay queued. Free `out_timings` with rp_free. */
RP_API RP_MUST_USE rp_status rp_profile_end(rp_device *device, rp_window_id window, bool flush,
                                            rp_timings **out_timings);
/* Closes a window without waiting. Does nothing for 0. */
RP_API RP_MUST_USE rp_status rp_profile_abandon(rp_device *device, rp_window_id window);

/* The profile of a replay. Its numbers are those of one step: feeding, running and waiting. */

/* What a device reaches on a large f32 matmul, and on a large copy, reads and writes together. */
typedef struct rp_roofline {
    double gflops_per_s;
    double gb_per_s;
} rp_roofline;

/* Takes a fraction of a second, and up to 256 MiB of the device's memory. */
RP_API RP_MUST_USE rp_status rp_device_measure_roofline(rp_device *device,
                                                        rp_roofline *out_roofline);

/* A field left zero takes its default. `size` is sizeof(rp_profile_options). */
typedef struct rp_profile_options {
    size_t size;
    uint64_t steps; /* in each round; default: about 0.1 s of them */

    /* Binds what changes from step to step, in the replay that it is given. */
    rp_status (*feed)(void *context, rp_replay *replay, uint64_t step);
    void *context;
    bool upload_inputs; /* every step uploads the inputs that are not fed, not just the first */

    bool skip_roofline;
    rp_roofline roofline; /* default: measured */
} rp_profile_options;

/* The five parts add up to the total. */
typedef struct rp_step_split {
    double total_ms;
    double compile_ms;
    double upload_ms;
    double network_ms; /* while the server had none of the step's requests; 0 for a local device */
    double queue_ms;   /* the rest: waiting for the device, and binding */
    double compute_ms;
} rp_step_split;

typedef struct rp_texts {
    const char *const *items;
    size_t count;
} rp_texts;

/* All launches of one kernel. */
typedef struct rp_kernel_profile {
    const char *name;
    double ms;
    double share; /* of the step's total */
    double calls;
    double flops;
    double bytes;
    double gflops_per_s;
    double gb_per_s;
    double of_roofline; /* the least time that the roofline allows, over `ms`; 0 without one */
    rp_texts ops;       /* "matmul in linear at model.c:42 (block2/up)" */
    rp_texts functions; /* that the user called: "linear", "linear.grad" */
    rp_texts scopes;
} rp_kernel_profile;

typedef struct rp_live_value {
    const char *kind;   /* "input", "state", "output" or "intermediate" */
    const char *name;   /* of the slot, or of the kernel that writes it */
    const char *detail; /* the slot's type, or the kernel's chief op */
    uint64_t bytes;
    uint32_t count; /* how many of that size the kernel writes in one launch; 1 for a slot */
} rp_live_value;

#define RP_PROFILE_VALUES 10

typedef struct rp_memory_profile {
    uint64_t peak_bytes; /* the sum of the next four */
    uint64_t input_bytes;
    uint64_t state_bytes;
    uint64_t output_bytes;
    uint64_t workspace_bytes;
    /* The largest that are alive when the intermediate values take most, largest first. */
    rp_live_value values[RP_PROFILE_VALUES];
    size_t value_count;
} rp_memory_profile;

/* Only the library makes one, and later releases may append to it. */
typedef struct rp_profile {
    rp_graph_id graph;
    const char *device;
    uint64_t steps;
    rp_step_split first_step;
    rp_step_split step; /* with no kernel being timed */
    rp_roofline roofline;
    const char *no_roofline;          /* why there is none, or else NULL */
    const rp_kernel_profile *kernels; /* longest first; none on the reference device */
    size_t kernel_count;
    double kernel_ms; /* their sum */
    rp_memory_profile memory;
} rp_profile;

/* Runs steps on a copy of the replay, so that its state, its outputs and the device's random state
 * stay as they were; custom ops are called as usual. `options` may be NULL. */
RP_API RP_MUST_USE rp_status rp_replay_profile(rp_replay *replay, const rp_profile_options *options,
                                               rp_profile **out_profile);
RP_API void rp_profile_release(rp_profile *profile);

typedef enum rp_profile_format {
    RP_PROFILE_TABLE,
    RP_PROFILE_JSON,
    RP_PROFILE_TRACE, /* Chrome's Trace Event format */
    RP_PROFILE_HTML,
} rp_profile_format;

/* Free the text with rp_free. */
RP_API RP_MUST_USE rp_status rp_profile_to_text(const rp_profile *profile, rp_profile_format format,
                                                char **out_text);
RP_API RP_MUST_USE rp_status rp_profile_save(const rp_profile *profile, rp_profile_format format,
                                             const char *path);

#endif
