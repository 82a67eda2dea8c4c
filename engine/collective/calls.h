/* Calls between ranks, and the process's handlers for them. */
#ifndef RP_ENGINE_COLLECTIVE_CALLS_H
#define RP_ENGINE_COLLECTIVE_CALLS_H

#include "base/bytes.h"
#include "engine/collective/rank.h"

/* The body of a thread that runs the calls of a mailbox in turn, until that is broken. */
void *rp_answer_calls(void *mailbox);

RP_MUST_USE rp_status rp_rank_call_peer(rp_rank *rank, int peer, uint32_t number, rp_bytes data,
                                        const atomic_bool *abandoned, rp_array *out_reply);

#endif
