/* Reducing a stack in host memory. */
#ifndef RP_ENGINE_COLLECTIVE_COMBINE_H
#define RP_ENGINE_COLLECTIVE_COMBINE_H

#include "reprise/ranks.h"

/* Reduces the first `pieces` pieces, of `count` numbers each, in their order. Floats accumulate in
 * f64. */
void rp_combine_pieces(rp_reduction reduction, rp_dtype dtype, const char *stack, int pieces,
                       int64_t count, char *out_piece);

void rp_divide_floats(rp_dtype dtype, char *elements, int64_t count, int divisor);

#endif
