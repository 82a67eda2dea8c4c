#include "common/recording.h"

#include <reprise/reprise.h>

#include <assert.h>
#include <stdio.h>

/* Leaves `*out_tensor` NULL if the graph has no such slot. */
static rp_status get_if_declared(rp_replay *replay, const char *name, rp_tensor **out_tensor) {
    rp_status status = rp_replay_get(replay, name, out_tensor);
    if (rp_status_code(status) != RP_NOT_FOUND) {
        return status;
    }
    rp_status_free(status);
    return RP_OK;
}

rp_status recording_stream_from(rp_replay *captured, double rate, recording *out_recording) {
    *out_recording = (recording){.streams = true, .rate = rate};
    for (size_t i = 0; i < MAX_PARAMETERS && (i == 0 || out_recording->parameters[i - 1]); i++) {
        char name[24];
        snprintf(name, sizeof name, "p%02zu", i);
        RP_TRY(get_if_declared(captured, name, &out_recording->parameters[i]));
    }
    RP_TRY(get_if_declared(captured, "x", &out_recording->inputs[0]));
    return get_if_declared(captured, "y", &out_recording->inputs[1]);
}

void recording_release_stream(recording *r) {
    for (size_t i = 0; i < MAX_PARAMETERS; i++) {
        rp_tensor_release(r->parameters[i]);
    }
    rp_tensor_release(r->inputs[0]);
    rp_tensor_release(r->inputs[1]);
}

rp_tensor *add_input(recording *r, const char *name, rp_dtype dtype, rp_shape shape) {
    return r->streams ? r->inputs[*name == 'y'] : rp_capture_input(r->capture, name, dtype, shape);
}

rp_tensor *add_rate(recording *r) {
    return r->streams ? rp_constant(r->capture, RP_F32, r->rate)
                      : rp_capture_scalar(r->capture, "lr", RP_F32);
}

static rp_tensor *add_parameter(recording *r, rp_shape shape, const double *initial) {
    assert(r->count < MAX_PARAMETERS);
    if (r->streams) {
        return r->parameters[r->count++];
    }
    char name[24];
    snprintf(name, sizeof name, "p%02zu", r->count);
    rp_tensor *state = initial ? rp_capture_state_filled(r->capture, name, RP_F32, shape, *initial)
                               : rp_capture_state(r->capture, name, RP_F32, shape);
    r->parameters[r->count++] = state;
    return state;
}

rp_tensor *add_weight(recording *r, rp_shape shape) {
    return add_parameter(r, shape, NULL);
}

rp_tensor *add_filled(recording *r, rp_dim length, double value) {
    return add_parameter(r, RP_SHAPE(length), &value);
}

rp_tensor *dense(recording *r, rp_tensor *x, rp_dim outputs) {
    rp_tensor *weight = add_weight(r, RP_SHAPE(outputs, rp_size(x, -1)));
    return rp_linear(x, weight, add_filled(r, outputs, 0));
}
