/* A graph on a device, bound as the command line says: where every command that replays starts. */
#ifndef RP_TOOLS_CLI_JOB_H
#define RP_TOOLS_CLI_JOB_H

#include "cli/feed.h"
#include "common/code_options.h"

typedef struct binding_options {
    const char *graph; /* a file, or a GraphId */
    const char *device;
    const char *state;
    const char *example;
    text_list inputs;
    text_list feeds;
    text_list sets;
    code_options code;
    int64_t seed; /* negative unless given */
} binding_options;

/* clang-format off */
#define BINDING_DEFAULTS {.device = "cpu", .seed = -1}

/* Entries for a table of options. */
#define BINDING_OPTIONS(bindings)                                                                  \
    {"--device", "D", "cpu (the default), cuda:N, reference or ws://HOST:PORT", .text = &(bindings).device}, \
    {"--state", "F", "a checkpoint (GRAPH.state.safetensors)", .text = &(bindings).state},         \
    {"--inputs", "F", "inputs and scalars (GRAPH.inputs.safetensors)", .text = &(bindings).example}, \
    {"--input", "NAME=F.npy", "one input, the same at every step", .list = &(bindings).inputs},    \
    {"--feed", "NAME=F.npy", "one input, a batch of rows a step", .list = &(bindings).feeds},      \
    {"--set", "NAME=VALUE", "a scalar, a dim or a range's start", .list = &(bindings).sets},       \
    {"--seed", "N", "restart the random numbers from this seed", .number = &(bindings).seed},      \
    CODE_OPTIONS((bindings).code)
/* clang-format on */

/* Exits on wrong usage. */
void binding_options_require_valid(const char *command, const binding_options *options);
void binding_options_release(binding_options *options);

typedef struct job {
    rp_device *device;
    rp_graph *graph;
    rp_replay *replay;
    rp_archive *example; /* NULL if there is no file of inputs */
    feed *feeds;
    size_t feed_count;
    int rank; /* ranks take the batches of a feed in turn */
    int ranks;
} job;

/* `work` is all zero. The caller closes it, whatever the outcome. */
RP_MUST_USE rp_status job_open(const binding_options *options, job *work);
void job_close(job *work);

/* The path with its number in place of "{rank}". The caller frees it. */
RP_MUST_USE rp_status job_own_path(const job *work, const char *path, char **out_path);

/* The steps in one pass over the feeds; 1 without any. */
int64_t job_steps_in_pass(const job *work);

/* Binds the batches of a step, counted from 0. */
RP_MUST_USE rp_status job_feed(job *work, int64_t step);

/* Feeds a step, runs it and waits for it. */
RP_MUST_USE rp_status job_step(job *work, int64_t step);

#endif
