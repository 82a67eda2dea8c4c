/* Writing text a byte at a time, with the keys and values of earlier bytes kept on the device. */
#ifndef RP_TOOLS_EXAMPLES_GPT_SAMPLER_H
#define RP_TOOLS_EXAMPLES_GPT_SAMPLER_H

#include "examples/gpt/trainer.h"

typedef struct sampling {
    double temperature; /* 0 takes the likeliest byte */
    uint64_t seed;
    bool check_cache; /* also computes each byte's logits without the cache */
} sampling;

/* Fills `text` up to `size` bytes, after the first `given`, of which there is at least one.
 * `out_difference` is the greatest between a cached and an uncached logit; 0 without the check. */
RP_MUST_USE rp_status sample_text(trainer *t, sampling how, uint8_t *text, int64_t given,
                                  int64_t size, double *out_difference);

#endif
