/* Tensors that sessions have set aside, each for whoever first shows its capability. Any thread may
 * call these functions. */
#ifndef RP_SERVER_OFFERS_H
#define RP_SERVER_OFFERS_H

#include "server/access.h"

#include <pthread.h>
#include <sys/queue.h>

#define RP_MAX_OPEN_OFFERS 1024

typedef struct rp_offers {
    pthread_mutex_t lock;
    TAILQ_HEAD(, rp_open_offer) open; /* oldest first */
    const rp_server_limits *limits;
} rp_offers;

void rp_offers_initialize(rp_offers *offers, const rp_server_limits *limits);

/* Whether the session may add an offer of so many bytes. */
RP_MUST_USE rp_status rp_offers_check_room(rp_offers *offers, const rp_guest *owner,
                                           uint64_t bytes);

/* Takes over the array, whatever happens. */
RP_MUST_USE rp_status rp_offers_add(rp_offers *offers, const rp_guest *owner, rp_array *array,
                                    rp_secret *out_capability);

/* Uses the capability up. The caller releases `out_array`. False unless it is open. */
bool rp_offers_redeem(rp_offers *offers, rp_bytes capability, rp_array *out_array,
                      rp_guest *out_owner);

void rp_offers_withdraw(rp_offers *offers, uint64_t session);

/* Drops those whose time is up. Gives the rp_now_ns at which the next one's is, or INT64_MAX. */
int64_t rp_offers_expire(rp_offers *offers);

#endif
