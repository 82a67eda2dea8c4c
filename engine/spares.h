/* Records of one size that are kept for reuse, so that a steady loop does not call malloc. */
#ifndef RP_ENGINE_SPARES_H
#define RP_ENGINE_SPARES_H

#include "base/poison.h"

#include <stdlib.h>

#define RP_MAX_SPARES 4096

/* A spare starts with the address of the next. All zero is an empty list. */
typedef struct rp_spares {
    void **first;
    size_t count;
} rp_spares;

/* Like malloc. */
static inline void *rp_spares_take(rp_spares *spares, size_t size) {
    void **record = spares->first;
    if (!record) {
        return malloc(size);
    }
    RP_UNPOISON(record, size);
    spares->first = *record;
    spares->count--;
    return record;
}

/* Like free. */
static inline void rp_spares_give(rp_spares *spares, void *record, size_t size) {
    if (spares->count == RP_MAX_SPARES) {
        free(record);
        return;
    }
    *(void **)record = spares->first;
    spares->first = record;
    spares->count++;
    /* LeakSanitizer follows no pointer that lies in poisoned memory. */
    RP_POISON(spares->first + 1, size - sizeof(void *));
}

static inline void rp_spares_release(rp_spares *spares) {
    while (spares->first) {
        free(rp_spares_take(spares, sizeof(void *)));
    }
}

#endif
