/* Keys whose content a thread of this process is making, so that others wait and then find it in
 * the cache, instead of making it too. */
#ifndef RP_CACHE_RESERVATION_H
#define RP_CACHE_RESERVATION_H

#include "cache/cache.h"

#include <sys/queue.h>

/* All zero holds nothing. */
typedef struct rp_reservation {
    const rp_cache_key *keys;
    size_t count;
    LIST_ENTRY(rp_reservation) link;
} rp_reservation;

/* Waits until none of the keys is reserved, and takes them all at once. It sorts `keys`, and
 * borrows them. A thread that holds a plan's key may reserve kernels, but not the reverse. */
void rp_reservation_take(rp_reservation *reservation, rp_cache_key *keys, size_t count);
void rp_reservation_release(rp_reservation *reservation);

#endif
