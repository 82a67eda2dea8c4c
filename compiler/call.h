/* A custom op as a step of the plan. */
#ifndef RP_COMPILER_CALL_H
#define RP_COMPILER_CALL_H

#include "compiler/lower.h"

/* Appends the step for the group of that number, whose anchor is a custom op, and gives what it
 * reads and writes. */
rp_accesses rp_add_call(rp_fusion *fusion, uint32_t number);

#endif
