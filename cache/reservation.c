#include "cache/reservation.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t released = PTHREAD_COND_INITIALIZER;
static LIST_HEAD(, rp_reservation) reservations;

static int compare_keys(const void *left, const void *right) {
    return memcmp(left, right, sizeof(rp_cache_key));
}

static bool any_is_reserved(const rp_cache_key *keys, size_t count) {
    for (const rp_reservation *held = LIST_FIRST(&reservations); held;
         held = LIST_NEXT(held, link)) {
        for (size_t i = 0; i < count; i++) {
            if (bsearch(&keys[i], held->keys, held->count, sizeof *keys, compare_keys)) {
                return true;
            }
        }
    }
    return false;
}

void rp_reservation_take(rp_reservation *reservation, rp_cache_key *keys, size_t count) {
    if (count == 0) {
        return;
    }
    qsort(keys, count, sizeof *keys, compare_keys);
    pthread_mutex_lock(&lock);
    while (any_is_reserved(keys, count)) {
        pthread_cond_wait(&released, &lock);
    }
    *reservation = (rp_reservation){.keys = keys, .count = count};
    LIST_INSERT_HEAD(&reservations, reservation, link);
    pthread_mutex_unlock(&lock);
}

void rp_reservation_release(rp_reservation *reservation) {
    if (reservation->count == 0) {
        return;
    }
    pthread_mutex_lock(&lock);
    LIST_REMOVE(reservation, link);
    pthread_cond_broadcast(&released);
    pthread_mutex_unlock(&lock);
    *reservation = (rp_reservation){0};
}
