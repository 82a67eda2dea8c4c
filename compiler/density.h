/* Guessing how many elements of a value are zero. A wrong guess costs only time. It is
 * of what is usual: half of what a ReLU is given is negative. */
#ifndef RP_COMPILER_DENSITY_H
#define RP_COMPILER_DENSITY_H

#include "graph/ir.h"

/* By value: the share of its elements that are not 0. Where nothing suggests less, it is 1,
 * or for bools NaN. */
const double *rp_guess_densities(const rp_ir *ir, rp_arena *arena);

#endif
