/* The part of a replay that has communicators. */
#ifndef RP_ENGINE_REPLAY_RANKS_H
#define RP_ENGINE_REPLAY_RANKS_H

#include "engine/replay_slots.h"

/* Takes a turn on each communicator that is bound, even if another is not. */
RP_MUST_USE rp_status rp_replay_join_ranks(rp_session_replay *replay);

/* Once the sizes are settled and the operands found. A claimed operand fails the whole step. */
RP_MUST_USE rp_status rp_replay_check_ranks(const rp_session_replay *replay);

/* Ends those turns, unless the run has. Consumes `status`, and gives the run's outcome. */
RP_MUST_USE rp_status rp_replay_part_from_ranks(rp_session_replay *replay, rp_status status);

#endif
