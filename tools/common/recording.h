/* A capture that keeps a list of the parameters which its layers declare, for an optimizer. They
 * are f32 state, named p00, p01 and so on in the order of their declaration. */
#ifndef RP_TOOLS_COMMON_RECORDING_H
#define RP_TOOLS_COMMON_RECORDING_H

#include <reprise/capture.h>
#include <reprise/replay.h>

enum {
    MAX_PARAMETERS = 1024
};

typedef struct recording {
    rp_capture *capture;
    rp_tensor *parameters[MAX_PARAMETERS];
    size_t count;

    /* Where the capture is a scope, nothing is declared: the parameters are there already. */
    bool streams;
    rp_tensor *inputs[2]; /* "x" and "y" */
    double rate;
} recording;

/* For running a model as a stream, from what a replay of its captured form is bound to. Release the
 * recording whatever the outcome. */
RP_MUST_USE rp_status recording_stream_from(rp_replay *captured, double rate,
                                            recording *out_recording);
void recording_release_stream(recording *r);

/* `name` is "x" or "y". */
rp_tensor *add_input(recording *r, const char *name, rp_dtype dtype, rp_shape shape);
/* The scalar "lr". */
rp_tensor *add_rate(recording *r);

/* Has no initial value: see write_random_weights. */
rp_tensor *add_weight(recording *r, rp_shape shape);
/* A vector whose elements start at `value`. */
rp_tensor *add_filled(recording *r, rp_dim length, double value);

/* A linear layer over the last axis, with a new weight and bias. */
rp_tensor *dense(recording *r, rp_tensor *x, rp_dim outputs);

#endif
