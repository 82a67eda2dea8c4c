/* What the compiler makes of a graph, as text for people. The wording may change. */
#ifndef REPRISE_EXPLAIN_H
#define REPRISE_EXPLAIN_H

#include "reprise/graph.h"

typedef enum rp_explain_part {
    RP_EXPLAIN_PASSES = 1,   /* the graph after each pass that rewrites it */
    RP_EXPLAIN_PLAN = 2,     /* buffers, stages and launches */
    RP_EXPLAIN_KERNELS = 4,  /* each kernel's description and tiling, or its CUDA C */
    RP_EXPLAIN_ASSEMBLY = 8, /* its machine code, or its PTX; loads the code generator */
} rp_explain_part;

/* `target` is NULL for "native". `dims` has a value, or RP_VARIES, for each dim of the graph; NULL
 * leaves them all varying. `parts` is a sum of rp_explain_part. Free the text with rp_free. */
RP_API RP_MUST_USE rp_status rp_graph_explain(const rp_graph *graph, const char *target,
                                              const int64_t *dims, unsigned parts, char **out_text);

/* The name of the index-th target, or NULL past the last. */
RP_API const char *rp_target_name(size_t index);

/* Whether this machine's CPU can run code for the named target. */
RP_API bool rp_target_runs_here(const char *name);

#endif
