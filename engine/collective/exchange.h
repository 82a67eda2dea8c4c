/* Collectives as errands of a rank.
 *
 * Before any data moves, ranks gather each other's notes of what they are about to do, and of
 * whether they have failed. All read the same notes, so all go on or none does. A turn is what
 * stands or falls together: one direct call, or all the collectives of a step and the note that
 * ends it. Once a note has ended a turn, the rest of it exchanges nothing but, at its end, the
 * reason. */
#ifndef RP_ENGINE_COLLECTIVE_EXCHANGE_H
#define RP_ENGINE_COLLECTIVE_EXCHANGE_H

#include "engine/collective/rank.h"

/* It belongs to the rank's thread until its last exchange has been waited for. */
typedef struct rp_turn {
    uint64_t number;
    bool has_ended;
    bool needs_reason;
    rp_status outcome;
} rp_turn;

rp_turn rp_turn_begin(rp_rank *rank);
/* Consumes what the wait for its last exchange gave, and gives that or else its outcome. */
RP_MUST_USE rp_status rp_turn_end(rp_turn *turn, rp_status broken);

typedef enum rp_exchange_role {
    RP_EXCHANGE_DIRECT,
    RP_EXCHANGE_IN_STEP,
    RP_EXCHANGE_ENDS_STEP,
    RP_EXCHANGE_SPLITS,
} rp_exchange_role;

typedef struct rp_rank_exchange {
    rp_errand errand;
    rp_turn *turn;
    rp_exchange_role role;
    rp_transfer transfer;
    uint32_t fingerprint;
    int64_t balance;     /* at a step's end: its messages sent, less those received */
    rp_status failure;   /* why this rank cannot go on, if it cannot; it stays the caller's */
    const char *spoiled; /* if set, a bool where the buffers are: whether its operands are */

    /* Of a split. The new fabric is the caller's. */
    int colour;
    int key;
    rp_fabric *part;

    void *mark;
    bool has_run;       /* its data has moved */
    bool lends_buffers; /* it has failed, and its buffers may yet be used */
} rp_rank_exchange;

/* Its buffers are ready once the device has done what it has been asked to so far. */
void rp_rank_exchange_start(rp_rank *rank, rp_rank_exchange *exchange);
/* Fails only if the rank is broken. */
RP_MUST_USE rp_status rp_rank_exchange_wait(rp_rank *rank, rp_rank_exchange *exchange,
                                            const atomic_bool *abandoned);

/* Fails for a piece that is too large for the rank's transport. */
RP_MUST_USE rp_status rp_rank_check_count(const rp_rank *rank, int64_t count);

#endif
