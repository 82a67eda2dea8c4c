/* What claimed operands, faults and errors do to the results of one run.
 *
 * An output or a donated state is claimed if it depends on a claim or a fault, or was not computed.
 * The other updated state changes only if none of it depends on a claim and nothing faulted. */
#ifndef RP_ENGINE_DAMAGE_H
#define RP_ENGINE_DAMAGE_H

#include "engine/fault.h"
#include "engine/replay_slots.h"

/* With only `replay` set, it says that nothing is wrong. */
typedef struct rp_damage {
    rp_session_replay *replay;
    rp_faults claims;   /* the values of the claimed operands, listed as if they had faulted */
    rp_faults faults;   /* those that do not come from a claim */
    uint32_t *by_claim; /* rp_faults_spread of each list; NULL while that is empty */
    uint32_t *by_fault;
    bool state_stays;
    bool skipped;
    rp_status error; /* from within the run */
} rp_damage;

/* For a run with claimed operands: finds what depends on them, and whether the run is `skipped`. */
RP_MUST_USE rp_status rp_damage_foresee(rp_damage *damage);

/* Once the tensors are attached: fills in how the back end is to treat faults. */
RP_MUST_USE rp_status rp_damage_watch(rp_damage *damage, rp_run *run);

/* Consumes `error`, which kept the run from starting or finishing, and `damage`. Leaves the tensors
 * as the rules above say, and returns whether every result is good. */
bool rp_damage_settle(rp_damage *damage, rp_status error);

#endif
