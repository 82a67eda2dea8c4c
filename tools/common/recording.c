#include "common/recording.h"

#include <reprise/reprise.h>

#include <assert.h>
#include <stdio.h>

static rp_tensor *add_parameter(recording *r, rp_shape shape, const double *initial) {
    assert(r->count < MAX_PARAMETERS);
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
