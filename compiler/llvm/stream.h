/* Asking the memory for lines of large buffers before they are needed. */
#ifndef RP_COMPILER_LLVM_STREAM_H
#define RP_COMPILER_LLVM_STREAM_H

#include "compiler/llvm/site.h"
#include "graph/ir.h"

/* Loads and stores that walk such buffers line by line. */
typedef struct streams {
    rp_indices accesses;
    bool *indices; /* by instruction: what their addresses need */
} streams;

/* Those among the candidates that vary along one of `outer`, and are contiguous along `axis`. */
streams find_streams(builder *b, const bool *candidates, uint32_t outer, int axis);

/* For `count` elements of each, from `skipped` elements after the site's on. */
void ask_for(builder *b, const site *at, const streams *all, int64_t skipped, int64_t count);

/* In a step of a loop kernel: for what the same step of a later row will touch. */
void ask_ahead(builder *b, const site *at);

#endif
