/* Sends and receives, which are letters. Their data lies in the session's medium. */
#ifndef RP_ENGINE_COLLECTIVE_MESSAGE_H
#define RP_ENGINE_COLLECTIVE_MESSAGE_H

#include "engine/collective/rank.h"
#include "engine/medium.h"

/* The transfer's root is the peer. `turn` is that of the step, or 0 for a direct call. */
RP_MUST_USE rp_status rp_message_send(rp_rank *rank, rp_medium *medium, const rp_transfer *transfer,
                                      int64_t tag, uint64_t turn);
void rp_message_expect(rp_rank *rank, const rp_transfer *transfer, int64_t tag, uint64_t turn,
                       rp_receipt *out_receipt);
/* Consumes the letter, and writes its elements if they are what the transfer expects. */
RP_MUST_USE rp_status rp_message_open(const rp_rank *rank, rp_medium *medium,
                                      const rp_transfer *transfer, rp_letter *letter);

/* Tells the peer that the step has failed. If that cannot be done, the rank is broken. */
void rp_message_send_regrets(rp_rank *rank, int peer, uint64_t turn);

#endif
