/* Custom ops and collectives as steps of the plan. */
#ifndef RP_COMPILER_CALL_H
#define RP_COMPILER_CALL_H

#include "compiler/lower.h"

/* Puts the operands of each shared bucket side by side in one buffer, and its results in another.
 * No value has a buffer yet. */
void rp_place_buckets(rp_fusion *fusion);

/* Appends the steps for the group of that number, whose anchor is a custom op, and gives what it
 * reads and writes. */
rp_accesses rp_add_call(rp_fusion *fusion, uint32_t number);

#endif
