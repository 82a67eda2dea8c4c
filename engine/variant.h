/* All that a replay works out for one choice of dims, kept so that the next run need not. */
#ifndef RP_ENGINE_VARIANT_H
#define RP_ENGINE_VARIANT_H

#include "engine/graph_table.h"
#include "engine/program_table.h"
#include "engine/tensor_table.h"

/* Inputs, state and outputs: the kinds of slot that tensors fill, which come first. */
#define RP_TENSOR_SLOT_KINDS (RP_SLOT_OUTPUT + 1)

typedef struct rp_variant {
    rp_sizes sizes;
    bool starts_hold; /* the latest check of `sizes` passed */
    rp_layout *layouts[RP_TENSOR_SLOT_KINDS];

    /* Set by rp_variant_build. */
    rp_shared_program *program;
    rp_instance *instance;
    size_t workspace_bytes;
} rp_variant;

/* A replay's latest variants, the most recent first. All zero is an empty list. */
typedef struct rp_variants {
    rp_variant *items[8];
    size_t count;
} rp_variants;

void rp_variants_release(rp_variants *variants, rp_program_table *programs);

/* Checks dims and starts, which may be anything, and puts their variant first. */
RP_MUST_USE rp_status rp_variants_select(rp_variants *variants, rp_program_table *programs,
                                         const rp_ir *ir, const int64_t *dims,
                                         const int64_t *starts);

/* The program that the session runs `dims` with: a precompiled one if any covers them, and else the
 * one that its record of the graph, `known`, chooses. */
RP_MUST_USE rp_status rp_variant_acquire_program(rp_program_table *programs, rp_graph *graph,
                                                 rp_known_graph *known, const int64_t *dims,
                                                 rp_build_counts *counts,
                                                 rp_shared_program **out_program);

/* Gives a variant that has no instance one. `known` is the session's record of `graph`. */
RP_MUST_USE rp_status rp_variant_build(rp_variant *variant, rp_program_table *programs,
                                       rp_graph *graph, rp_known_graph *known,
                                       rp_build_counts *counts);

#endif
