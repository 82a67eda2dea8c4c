#include "server/offers.h"

#include "base/clock.h"
#include "base/dtype.h"

#include <inttypes.h>
#include <stdlib.h>

typedef struct rp_open_offer {
    TAILQ_ENTRY(rp_open_offer) link;
    rp_secret capability;
    rp_guest owner;
    int64_t expiry_ns;
    rp_array array;
    size_t bytes;
} open_offer;

void rp_offers_initialize(rp_offers *offers, const rp_server_limits *limits) {
    *offers = (rp_offers){.lock = PTHREAD_MUTEX_INITIALIZER, .limits = limits};
    TAILQ_INIT(&offers->open);
}

static void drop(rp_offers *offers, open_offer *offer) {
    TAILQ_REMOVE(&offers->open, offer, link);
    rp_array_release(&offer->array);
    free(offer);
}

/* Offers lie in the host's memory. Those of a session take no more than one message could, nor more
 * than its tensors may. */
rp_status rp_offers_check_room(rp_offers *offers, const rp_guest *owner, uint64_t bytes) {
    size_t count = 1;
    pthread_mutex_lock(&offers->lock);
    for (open_offer *offer = TAILQ_FIRST(&offers->open); offer; offer = TAILQ_NEXT(offer, link)) {
        count += offer->owner.session == owner->session;
        bytes += offer->owner.session == owner->session ? offer->bytes : 0;
    }
    pthread_mutex_unlock(&offers->lock);
    const rp_server_limits *limits = offers->limits;
    bool by_message = limits->message_bytes < limits->session_bytes;
    uint64_t most = by_message ? limits->message_bytes : limits->session_bytes;
    if (bytes > most) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the session's offers would take %" PRIu64
                       " bytes, but the limit %s is %" PRIu64,
                       bytes, by_message ? "message_bytes" : "session_bytes", most);
    }
    return count <= RP_MAX_OPEN_OFFERS
               ? RP_OK
               : rp_fail(RP_LIMIT_EXCEEDED, "a session may have %d open offers",
                         RP_MAX_OPEN_OFFERS);
}

static rp_status add(rp_offers *offers, open_offer *offer, rp_secret *out_capability) {
    RP_TRY(rp_secret_draw(out_capability));
    offer->capability = *out_capability;
    pthread_mutex_lock(&offers->lock);
    offer->expiry_ns = rp_after_ms(offers->limits->offer_ms);
    TAILQ_INSERT_TAIL(&offers->open, offer, link);
    pthread_mutex_unlock(&offers->lock);
    return RP_OK;
}

rp_status rp_offers_add(rp_offers *offers, const rp_guest *owner, rp_array *array,
                        rp_secret *out_capability) {
    open_offer *offer = malloc(sizeof *offer);
    if (offer) {
        *offer = (open_offer){.owner = *owner, .array = *array, .bytes = rp_array_bytes(array)};
    }
    rp_status status = offer ? add(offers, offer, out_capability) : rp_out_of_memory();
    if (status) {
        rp_array_release(array);
        free(offer);
    }
    return status;
}

bool rp_offers_redeem(rp_offers *offers, rp_bytes capability, rp_array *out_array,
                      rp_guest *out_owner) {
    pthread_mutex_lock(&offers->lock);
    open_offer *offer = TAILQ_FIRST(&offers->open);
    while (offer && !rp_secret_matches(&offer->capability, capability)) {
        offer = TAILQ_NEXT(offer, link);
    }
    bool is_open = offer && rp_now_ns() < offer->expiry_ns;
    if (is_open) {
        *out_array = offer->array;
        *out_owner = offer->owner;
        offer->array = (rp_array){0};
        drop(offers, offer);
    }
    pthread_mutex_unlock(&offers->lock);
    return is_open;
}

void rp_offers_withdraw(rp_offers *offers, uint64_t session) {
    pthread_mutex_lock(&offers->lock);
    for (open_offer *offer = TAILQ_FIRST(&offers->open), *next; offer; offer = next) {
        next = TAILQ_NEXT(offer, link);
        if (offer->owner.session == session) {
            drop(offers, offer);
        }
    }
    pthread_mutex_unlock(&offers->lock);
}

int64_t rp_offers_expire(rp_offers *offers) {
    pthread_mutex_lock(&offers->lock);
    open_offer *offer = TAILQ_FIRST(&offers->open);
    while (offer && offer->expiry_ns <= rp_now_ns()) {
        open_offer *expired = offer;
        offer = TAILQ_NEXT(offer, link);
        drop(offers, expired);
    }
    int64_t next_ns = offer ? offer->expiry_ns : INT64_MAX;
    pthread_mutex_unlock(&offers->lock);
    return next_ns;
}
