/* From a graph to a plan and the descriptions of its kernels. No machine code is made here. */
#ifndef RP_COMPILER_COMPILE_H
#define RP_COMPILER_COMPILE_H

#include "compiler/fusion.h"
#include "compiler/target.h"
#include "graph/graph.h"

/* A hash of the compiler's sources, made by the build. It is part of every key. */
extern const char rp_compiler_hash[];

typedef struct rp_compiled {
    rp_plan plan;
    RP_VECTOR(rp_kernel) kernels; /* those that the plan names, in its order */
    rp_fusion fusion;             /* the last graph, and where each of its values went */
} rp_compiled;

typedef struct rp_compile_request {
    const rp_graph *graph;
    const int64_t *dims; /* a value or RP_VARIES for each */
    const rp_target *target;
    const char *compiler_hash;
    rp_writer *trace; /* if not NULL, receives the graph after each pass */
} rp_compile_request;

/* The result lives in `arena`. */
RP_MUST_USE rp_status rp_compile(const rp_compile_request *request, rp_arena *arena,
                                 rp_compiled *out_compiled);

/* Names the plan that rp_compile would make, without making it. */
rp_key rp_plan_key(const rp_compile_request *request);

#endif
