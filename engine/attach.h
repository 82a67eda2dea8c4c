/* From the ids that a replay is bound to, to the addresses of one run. */
#ifndef RP_ENGINE_ATTACH_H
#define RP_ENGINE_ATTACH_H

#include "engine/replay_slots.h"

/* Looks up the inputs and the state, and returns whether any is claimed. */
bool rp_operands_find(rp_session_replay *replay);

/* Gives every tensor slot an address: zeros in place of what is claimed, and memory that nobody
 * else holds for what is written. The operands have been found, and the sizes are settled. */
RP_MUST_USE rp_status rp_tensors_attach(rp_session_replay *replay);

/* Lets go of all that the run has held. */
void rp_operands_release(rp_session_replay *replay);

#endif
