/* Guessing how many elements of a value are zero. A guess only ever chooses between ways to the
 * same numbers, and is of what is usual: half of what a ReLU is given is negative. */
#ifndef RP_COMPILER_DENSITY_H
#define RP_COMPILER_DENSITY_H

#include "graph/ir.h"

/* By value: the share of its elements that are not 0. It is 1 where nothing suggests less. */
const double *rp_guess_densities(const rp_ir *ir, rp_arena *arena);

#endif
