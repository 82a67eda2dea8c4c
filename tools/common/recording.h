/* A capture that keeps a list of the parameters which its layers declare, for an optimizer. They
 * are f32 state, named p00, p01 and so on in the order of their declaration. */
#ifndef RP_TOOLS_COMMON_RECORDING_H
#define RP_TOOLS_COMMON_RECORDING_H

#include <reprise/capture.h>

enum {
    MAX_PARAMETERS = 1024
};

typedef struct recording {
    rp_capture *capture;
    rp_tensor *parameters[MAX_PARAMETERS];
    size_t count;
} recording;

/* Has no initial value: see write_random_weights. */
rp_tensor *add_weight(recording *r, rp_shape shape);
/* A vector whose elements start at `value`. */
rp_tensor *add_filled(recording *r, rp_dim length, double value);

/* A linear layer over the last axis, with a new weight and bias. */
rp_tensor *dense(recording *r, rp_tensor *x, rp_dim outputs);

#endif
