/* A checkpoint is one safetensors file: the training step's state, with the course as metadata.
 * rp_replay_load_state reads the state. */
#ifndef RP_TOOLS_EXAMPLES_GPT_CHECKPOINT_H
#define RP_TOOLS_EXAMPLES_GPT_CHECKPOINT_H

#include "examples/gpt/trainer.h"

RP_MUST_USE rp_status checkpoint_save(const trainer *t, const char *path);

/* Replaces `plan` by the checkpoint's course, but for a batch that is not 0. A size that is not 0
 * must be the checkpoint's. */
RP_MUST_USE rp_status checkpoint_read_course(const char *path, course *plan);

#endif
