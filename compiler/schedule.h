/* Ordering a plan's launches into stages. */
#ifndef RP_COMPILER_SCHEDULE_H
#define RP_COMPILER_SCHEDULE_H

#include "compiler/lower.h"

/* What the group with the same number touches. */
typedef struct rp_footprint {
    rp_accesses accesses;
    rp_indices races; /* the state that it writes while other tasks of its own still read it */
} rp_footprint;

/* The slots of the state that the kernel cannot write in place. */
rp_indices rp_find_races(const rp_fusion *fusion, const rp_lowered *lowered, rp_arena *arena);

/* Gives each launch its group's stage, or the verdict's if it is of the group after the last; sorts
 * them, and sets the commit point and the buffers' lifetimes. If some state cannot be updated in
 * place, marks it in `staged` and returns false instead. */
bool rp_schedule(const rp_fusion *fusion, const rp_footprint *footprints, bool *staged);

#endif
