/* A .npy file whose rows are cut into one batch a step. */
#ifndef RP_TOOLS_CLI_FEED_H
#define RP_TOOLS_CLI_FEED_H

#include "cli/slots.h"

#include <reprise/replay.h>

typedef struct feed {
    const char *path;
    const char *input;
    const char *dim; /* the input's first axis, if that is a dim: the last batch may be smaller */
    rp_array rows;
    int64_t batch_rows;
    int64_t batch_count;
} feed;

/* `text` is NAME=FILE. The caller releases `rows`, whatever the outcome. */
RP_MUST_USE rp_status feed_open(const rp_graph *graph, const char *text, const text_list *sets,
                                const rp_archive *example, feed *out_feed);

/* Fails unless the two stay in step from their first batch to their last. */
RP_MUST_USE rp_status feed_check_in_step(const feed *a, const feed *b);

/* After the last batch comes the first again. */
RP_MUST_USE rp_status feed_bind(const feed *source, int64_t step, rp_replay *replay);

#endif
