/* A model on a device, in either of the two forms that Reprise offers. */
#ifndef RP_TOOLS_EXAMPLES_FASHION_LEARNER_H
#define RP_TOOLS_EXAMPLES_FASHION_LEARNER_H

#include "examples/fashion/data.h"
#include "examples/fashion/model.h"

#include <reprise/communicator.h>

typedef struct learner {
    const model *model;
    rp_device *device;
    rp_communicator *ranks; /* NULL if it learns alone */
    double top_k;           /* the share of each gradient that travels; 0 for all */
    rp_graph *graph;        /* of a training step, once there has been one */

    rp_replay *train; /* of the captured form */
    rp_replay *test;
    rp_tensor *parameters[2 * MOST_LAYERS]; /* of the streamed form */
} learner;

typedef struct form {
    rp_status (*start)(learner *l, uint64_t *seed);
    /* Waits for nothing unless the loss is asked for. */
    rp_status (*train)(learner *l, dataset batch, double rate, double *out_loss);
    rp_status (*test)(learner *l, dataset batch, double *out_right_answers);
} form;

extern const form captured_form;
extern const form streamed_form;

/* For the captured form. The batch becomes the example. */
RP_MUST_USE rp_status save_step(learner *l, dataset batch, double rate, const char *path);

#endif
