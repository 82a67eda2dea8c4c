/* The form of a contraction that skips the zeros of its first operand.
 *
 * A register tile cannot, since its rows have their zeros in different places. So this form keeps
 * the sums of one row in registers, and adds a strip of the second operand for each bit of a mask.
 * Every multiply-add then needs a load, which the first cache can just supply. */
#ifndef RP_COMPILER_SKIPPING_H
#define RP_COMPILER_SKIPPING_H

#include "compiler/target.h"

#define RP_MOST_STRIP_VECTORS 12

typedef struct rp_skipping {
    int panels;     /* of a strip; 0 if the contraction has no such form */
    int steps;      /* of the depth, that one mask covers */
    int64_t run;    /* likewise, that are evenly spaced in memory; no mask covers parts of two */
    int most_kept;  /* bits of the mean mask, up to which this form is the faster */
    double gain;    /* that is expected */
    int64_t offset; /* in the scratch, of each row's address and masks */
} rp_skipping;

typedef struct rp_skipping_request {
    const rp_target *target;
    double density; /* of the first operand */
    int lanes;
    int panel_vectors;
    int64_t rows;
    int64_t panels;
    int64_t most_panels; /* of a strip */
    int64_t run;
} rp_skipping_request;

/* Leaves the offset to the caller. */
rp_skipping rp_plan_skipping(const rp_skipping_request *request);

/* What a pass may expect of an f32 product that it has yet to make: 1 if it would skip nothing. */
double rp_guess_skipping_gain(const rp_target *target, double density, double rows, double columns);

/* Of one row. */
int64_t rp_count_masks(const rp_skipping *skipping, int64_t depth);

#endif
