/* Gives equal byte strings equal numbers: the table behind hash-consing and name look-up. */
#ifndef RP_BASE_INTERNER_H
#define RP_BASE_INTERNER_H

#include "base/arena.h"

/* All zero is an empty interner. It lives in the arena that it is given. */
typedef struct rp_interner {
    struct rp_interned *entries;
    uint32_t count;
    uint32_t capacity;
} rp_interner;

/* The number stored under `key`, or RP_NONE. */
uint32_t rp_interner_find(const rp_interner *interner, const void *key, size_t size);

/* The number stored under `key`; if there is none, stores `number` under a copy of the key. */
uint32_t rp_intern(rp_arena *arena, rp_interner *interner, const void *key, size_t size,
                   uint32_t number);

/* Changes the number under a key that is there. */
void rp_interner_replace(rp_interner *interner, const void *key, size_t size, uint32_t number);

#endif
