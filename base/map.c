#include "base/map.h"

#include "base/clock.h"

#include <assert.h>
#include <stdlib.h>

static size_t home_of(const rp_map *map, uint64_t key) {
    const uint64_t golden_ratio = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t hash = (key ^ map->salt) * golden_ratio;
    hash = (hash ^ (hash >> 32)) * golden_ratio;
    return (size_t)(hash >> 32) & (map->capacity - 1);
}

/* The entry that has the key, or else the free one where it belongs. */
static rp_map_entry *probe(const rp_map *map, uint64_t key) {
    size_t position = home_of(map, key);
    while (map->entries[position].key != key && map->entries[position].key != 0) {
        position = (position + 1) & (map->capacity - 1);
    }
    return &map->entries[position];
}

static rp_status grow(rp_map *map) {
    rp_map grown = {.count = map->count, .capacity = map->capacity ? 2 * map->capacity : 16};
    grown.entries = calloc(grown.capacity, sizeof *grown.entries);
    if (!grown.entries) {
        return rp_out_of_memory();
    }
    grown.salt = (uint64_t)rp_now_ns() ^ ((uintptr_t)grown.entries << 16);
    for (size_t position = 0; position < map->capacity; position++) {
        if (map->entries[position].key) {
            *probe(&grown, map->entries[position].key) = map->entries[position];
        }
    }
    free(map->entries);
    *map = grown;
    return RP_OK;
}

void rp_map_release(rp_map *map, void (*release)(void *value)) {
    for (size_t position = 0; position < map->capacity; position++) {
        if (map->entries[position].key) {
            release(map->entries[position].value);
        }
    }
    free(map->entries);
    *map = (rp_map){0};
}

void *rp_map_find(const rp_map *map, uint64_t key) {
    return map->count ? probe(map, key)->value : NULL;
}

rp_status rp_map_insert(rp_map *map, uint64_t key, void *value) {
    assert(key && value);
    if (2 * (map->count + 1) > map->capacity) {
        RP_TRY(grow(map));
    }
    *probe(map, key) = (rp_map_entry){key, value};
    map->count++;
    return RP_OK;
}

void *rp_map_remove(rp_map *map, uint64_t key) {
    void *value = rp_map_find(map, key);
    if (!value) {
        return NULL;
    }
    /* A probe stops at a free entry, so later entries that probed past the hole move into it. */
    size_t mask = map->capacity - 1;
    size_t hole = (size_t)(probe(map, key) - map->entries);
    for (size_t next = (hole + 1) & mask; map->entries[next].key; next = (next + 1) & mask) {
        if (((next - home_of(map, map->entries[next].key)) & mask) >= ((next - hole) & mask)) {
            map->entries[hole] = map->entries[next];
            hole = next;
        }
    }
    map->entries[hole] = (rp_map_entry){0};
    map->count--;
    return value;
}
