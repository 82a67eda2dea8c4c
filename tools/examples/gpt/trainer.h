/* Training the model, and scoring it on held-out text. */
#ifndef RP_TOOLS_EXAMPLES_GPT_TRAINER_H
#define RP_TOOLS_EXAMPLES_GPT_TRAINER_H

#include "examples/gpt/corpus.h"
#include "examples/gpt/model.h"

#include <reprise/replay.h>

/* With the state of the step's graph, this decides all further training. */
typedef struct course {
    gpt_size size;
    int64_t batch;
    int64_t steps;     /* taken so far */
    int64_t generator; /* the random state that picks the batches */
} course;

typedef struct trainer {
    course course;
    rp_device *device;
    rp_graph *graph;
    rp_replay *step; /* its state is the weights, and what AdamW remembers */
    rp_array x;      /* i64[batch, context]: pieces of text, */
    rp_array y;      /* and the byte that follows each of their bytes */
} trainer;

/* Captures the step, and starts it from random weights. `t` is all zero but for its course; release
 * it whatever the outcome. */
RP_MUST_USE rp_status trainer_start(trainer *t, const char *device);
void trainer_release(trainer *t);

/* Submits a step, whose output is "loss", without waiting for it. */
RP_MUST_USE rp_status trainer_step(trainer *t, const corpus *text);

/* Ends a capture of the same model, and gives a replay that reads the weights where they are, on
 * the device. The caller releases it whatever the outcome. */
RP_MUST_USE rp_status trainer_share_weights(trainer *t, rp_capture *capture,
                                            rp_replay **out_replay);

/* In nats per byte, over every held-out byte. */
RP_MUST_USE rp_status trainer_held_out_loss(trainer *t, const corpus *text, double *out_loss);

#endif
