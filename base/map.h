/* A hash map from nonzero 64-bit keys to pointers, for tables that shrink as well as grow. */
#ifndef RP_BASE_MAP_H
#define RP_BASE_MAP_H

#include "base/status.h"

#include <stdint.h>

typedef struct rp_map_entry {
    uint64_t key; /* 0 where the entry is free */
    void *value;
} rp_map_entry;

/* All zero is an empty map. */
typedef struct rp_map {
    rp_map_entry *entries;
    size_t count;
    size_t capacity; /* a power of two, and at least twice the count */
    uint64_t salt;   /* so that a peer who picks the keys cannot make them collide */
} rp_map;

/* Calls `release` on every value, and leaves the map empty. */
void rp_map_release(rp_map *map, void (*release)(void *value));

/* NULL if the key is absent. */
void *rp_map_find(const rp_map *map, uint64_t key);

/* The key is absent and not 0, and the value is not NULL. */
RP_MUST_USE rp_status rp_map_insert(rp_map *map, uint64_t key, void *value);

/* Gives the value that the key had, or NULL. */
void *rp_map_remove(rp_map *map, uint64_t key);

#endif
