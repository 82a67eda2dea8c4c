/* The SQLite store of graphs, plans and kernels, as opaque bytes under 128-bit keys.
 *
 * A cache never fails its caller. Damaged content is dropped and reads as a miss; an I/O error
 * deletes nothing; a cache that cannot be used logs one warning and misses from then on. Any number
 * of threads and processes may share one. */
#ifndef RP_CACHE_CACHE_H
#define RP_CACHE_CACHE_H

#include "base/bytes.h"

typedef struct rp_cache rp_cache;

/* The numbers are stored. */
typedef enum rp_cache_kind {
    RP_CACHE_GRAPH = 1,
    RP_CACHE_PLAN = 2,
    RP_CACHE_KERNEL = 3,
    RP_CACHE_LISTING = 4, /* what a precompiled plan is for */
    RP_CACHE_DEMAND = 5,  /* likewise, a plan that a program needed */
} rp_cache_kind;

typedef struct rp_cache_key {
    uint8_t bytes[16];
} rp_cache_key;

typedef struct rp_cache_entry {
    rp_cache_kind kind;
    rp_cache_key key;
    rp_bytes content;
} rp_cache_entry;

/* Entries with content of their own, aligned for any scalar and followed by a zero byte. All zero
 * is an empty list. */
typedef struct rp_cache_entries {
    rp_cache_entry *items;
    size_t count;
    size_t capacity;
} rp_cache_entries;

/* Appends a copy. False without memory. */
RP_MUST_USE bool rp_cache_entries_add(rp_cache_entries *entries, rp_cache_entry entry);
void rp_cache_entries_release(rp_cache_entries *entries);

#define RP_CACHE_DEFAULT_LIMIT (UINT64_C(1) << 30)

/* `setting` is a file, "off", or NULL for REPRISE_CACHE and then the XDG cache folder. The least
 * recently used entries go when the content passes `limit` bytes. The file is not touched before
 * the first use. The other functions accept NULL, which is what "off" gives. */
rp_cache *rp_cache_open(const char *setting, uint64_t limit);
void rp_cache_close(rp_cache *cache);

/* On a hit, appends the content to `content`, its checksum verified. */
bool rp_cache_get(rp_cache *cache, rp_cache_kind kind, rp_cache_key key, rp_writer *content);

/* Gives the entries whose keys start with the same RP_CACHE_PREFIX_BYTES as `like`. */
#define RP_CACHE_PREFIX_BYTES 8
rp_cache_entries rp_cache_list(rp_cache *cache, rp_cache_kind kind, rp_cache_key like);

/* Stores the entries in one transaction, replacing those with the same keys. */
void rp_cache_put(rp_cache *cache, const rp_cache_entry *entries, size_t count);

#endif
