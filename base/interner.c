#include "base/interner.h"

#include <string.h>
#include <xxhash.h>

struct rp_interned {
    const void *key; /* NULL in a free entry */
    size_t size;
    uint32_t hash;
    uint32_t number;
};

static struct rp_interned *probe(const rp_interner *interner, const struct rp_interned *wanted) {
    for (uint32_t at = wanted->hash;; at++) {
        struct rp_interned *entry = &interner->entries[at & (interner->capacity - 1)];
        if (!entry->key || (entry->hash == wanted->hash && entry->size == wanted->size &&
                            memcmp(entry->key, wanted->key, wanted->size) == 0)) {
            return entry;
        }
    }
}

static struct rp_interned entry_for(const void *key, size_t size, uint32_t number) {
    return (struct rp_interned){key, size, (uint32_t)XXH3_64bits(key, size), number};
}

static void grow(rp_arena *arena, rp_interner *interner) {
    rp_interner old = *interner;
    uint32_t capacity = old.capacity ? 2 * old.capacity : 16;
    interner->entries = RP_NEW(arena, struct rp_interned, capacity);
    interner->capacity = capacity;
    for (uint32_t i = 0; i < old.capacity; i++) {
        if (old.entries[i].key) {
            *probe(interner, &old.entries[i]) = old.entries[i];
        }
    }
}

uint32_t rp_interner_find(const rp_interner *interner, const void *key, size_t size) {
    if (interner->count == 0) {
        return RP_NONE;
    }
    struct rp_interned wanted = entry_for(key, size, 0);
    const struct rp_interned *entry = probe(interner, &wanted);
    return entry->key ? entry->number : RP_NONE;
}

uint32_t rp_intern(rp_arena *arena, rp_interner *interner, const void *key, size_t size,
                   uint32_t number) {
    if (2 * interner->count >= interner->capacity) {
        grow(arena, interner);
    }
    struct rp_interned wanted = entry_for(key, size, number);
    struct rp_interned *entry = probe(interner, &wanted);
    if (!entry->key) {
        wanted.key = rp_arena_copy(arena, key, size, 1);
        *entry = wanted;
        interner->count++;
    }
    return entry->number;
}

void rp_interner_replace(rp_interner *interner, const void *key, size_t size, uint32_t number) {
    struct rp_interned wanted = entry_for(key, size, number);
    probe(interner, &wanted)->number = number;
}
