/* A file's bytes, cut into a part to train on and a part that is held out. */
#ifndef RP_TOOLS_EXAMPLES_GPT_CORPUS_H
#define RP_TOOLS_EXAMPLES_GPT_CORPUS_H

#include <reprise/status.h>

#include <stdint.h>

typedef struct corpus {
    uint8_t *bytes;
    int64_t size;
    int64_t split; /* the first byte that is held out */
} corpus;

/* Holds out the last tenth, but at most 128 KiB, and fails unless more than `context` bytes are
 * left. `text` is all zero; release it whatever the outcome. */
RP_MUST_USE rp_status corpus_load(const char *path, int64_t context, corpus *text);
void corpus_release(corpus *text);

/* The held-out loss, in nats per byte, of a bigram model that is fitted on the training part. */
RP_MUST_USE rp_status corpus_bigram_loss(const corpus *text, double *out_loss);

#endif
