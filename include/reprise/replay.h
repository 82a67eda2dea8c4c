/* Running a graph on a device: bind by name, run, read. One thread at a time uses a replay.
 * Bindings stay until they are changed. */
#ifndef REPRISE_REPLAY_H
#define REPRISE_REPLAY_H

#include "reprise/read.h"

typedef struct rp_replay rp_replay;

/* The replay keeps the device and the graph alive. */
RP_API RP_MUST_USE rp_status rp_replay_create(rp_device *device, rp_graph *graph,
                                              rp_replay **out_replay);
RP_API void rp_replay_release(rp_replay *replay);

/* Binds an input or state to a tensor of the same device, and keeps the tensor alive. Each run
 * updates state in that very tensor, so replays that bind it share it. */
RP_API RP_MUST_USE rp_status rp_replay_bind(rp_replay *replay, const char *name, rp_tensor *tensor);

/* Uploads a copy of `array` for an input or state. State that is bound is overwritten, for all who
 * share it; a tensor that the caller bound to an input is unbound and left as it is. Data of
 * another dtype than the slot's goes through rp_array_convert, here and when a file is loaded. */
RP_API RP_MUST_USE rp_status rp_replay_write(rp_replay *replay, const char *name,
                                             const rp_array *array);

/* Binds each state to the tensor that `source` has for its state of the same name, where it has
 * such a state. It is an error if the two graphs have no state in common. */
RP_API RP_MUST_USE rp_status rp_replay_share_state(rp_replay *replay, rp_replay *source);

/* Sets a scalar, a dim or the start of a range. A value that an integer slot cannot hold exactly is
 * an error. A dim that is an extent of a bound tensor need not be set. */
RP_API RP_MUST_USE rp_status rp_replay_set(rp_replay *replay, const char *name, double value);
RP_API RP_MUST_USE rp_status rp_replay_set_integer(rp_replay *replay, const char *name,
                                                   int64_t value);

/* Checks the bindings and submits a run, or `count` of them, without waiting. A failure inside a
 * run, such as a bad index, changes no state; it comes back from a read or a sync. */
RP_API RP_MUST_USE rp_status rp_replay_run(rp_replay *replay);
RP_API RP_MUST_USE rp_status rp_replay_repeat(rp_replay *replay, uint64_t count);

/* A whole step in one call: writes every input and sets every scalar, in the order of the graph's
 * slots, runs, and starts to read every output. A list that is NULL leaves its slots as they are.
 * `out_reading` is NULL for a graph without outputs. */
RP_API RP_MUST_USE rp_status rp_replay_submit(rp_replay *replay, const rp_array *inputs,
                                              const double *scalars, rp_reading **out_reading);
/* The same, but it waits, and copies each output into the memory of one of `outputs`. An array that
 * does not have its output's dtype and shape is an error, and then nothing runs. */
RP_API RP_MUST_USE rp_status rp_replay_call(rp_replay *replay, const rp_array *inputs,
                                            const double *scalars, const rp_array *outputs);

/* These three take the name of an output of the latest run, or else of a state or an input. */
/* A tensor with its present content, which no later run changes. The caller releases it. */
RP_API RP_MUST_USE rp_status rp_replay_get(rp_replay *replay, const char *name,
                                           rp_tensor **out_tensor);
RP_API RP_MUST_USE rp_status rp_replay_read(rp_replay *replay, const char *name,
                                            rp_array *out_array);
RP_API RP_MUST_USE rp_status rp_replay_item(rp_replay *replay, const char *name, double *out_value);

/* A checkpoint: a safetensors file of all state, with the device's random state as metadata.
 * Loading needs every state of the graph, and changes nothing if one is missing or mistyped. */
RP_API RP_MUST_USE rp_status rp_replay_save_state(rp_replay *replay, const char *path);
RP_API RP_MUST_USE rp_status rp_replay_load_state(rp_replay *replay, const char *path);

/* A safetensors file of the bound inputs, and of the scalars, dims and range starts that were set.
 * Loading binds what the file has; a name that the graph lacks is an error. */
RP_API RP_MUST_USE rp_status rp_replay_save_inputs(rp_replay *replay, const char *path);
RP_API RP_MUST_USE rp_status rp_replay_load_inputs(rp_replay *replay, const char *path);

/* A safetensors file of the latest run's outputs. */
RP_API RP_MUST_USE rp_status rp_replay_save_outputs(rp_replay *replay, const char *path);

/* Writes "step.rpg", and beside it "step.state.safetensors" and "step.inputs.safetensors". */
RP_API RP_MUST_USE rp_status rp_replay_save(rp_replay *replay, const char *path);

/* The file of `part` ("state" or "inputs") that belongs to a graph file. Free it with rp_free. */
RP_API RP_MUST_USE rp_status rp_companion_path(const char *graph_path, const char *part,
                                               char **out_path);

#endif
