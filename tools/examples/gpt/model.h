/* A decoder-only transformer over bytes: learned positions, pre-norm, tanh GELU. It is also the
 * benchmark "gpt". */
#ifndef RP_TOOLS_EXAMPLES_GPT_MODEL_H
#define RP_TOOLS_EXAMPLES_GPT_MODEL_H

#include "common/recording.h"

enum {
    VOCABULARY = 256,
    GPT_DEFAULT_BATCH = 12,
    GPT_MAX_EXTENT = 1 << 16,
    GPT_MAX_LAYERS = 64 /* keeps the parameters below MAX_PARAMETERS */
};

typedef struct gpt_size {
    int64_t layers;
    int64_t heads; /* divides the width */
    int64_t width;
    int64_t context;
} gpt_size;

extern const gpt_size gpt_default_size;

/* Declares the parameters, and gives the logits [batch * time, VOCABULARY] of the byte after each
 * of `tokens`, which are [batch, time].
 *
 * If `position` is NULL, the tokens fill the context. Otherwise time is 1, and `position` is where
 * the token stands: each layer stores its key and value there in a cache, which is state, and
 * attends to what earlier runs stored before it. */
rp_tensor *gpt_logits(recording *r, const gpt_size *size, rp_tensor *tokens,
                      const rp_range *position);

#endif
