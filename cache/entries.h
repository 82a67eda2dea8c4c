/* The table of entries, which a cache and a bundle have alike. Functions that take a database
 * return SQLite's result codes. */
#ifndef RP_CACHE_ENTRIES_H
#define RP_CACHE_ENTRIES_H

#include "cache/cache.h"
#include "cache/database.h"

/* The time of a use: microseconds since 1970. */
int64_t rp_entries_now(void);

int64_t rp_entry_checksum(const rp_cache_entry *entry);

/* Parameters 1 and 2 of every statement about one entry. */
void rp_entry_bind(sqlite3_stmt *statement, rp_cache_kind kind, const rp_cache_key *key);

/* Reads a row that starts with RP_ENTRY_COLUMNS, and tells whether it is intact. The content lasts
 * until the next step. */
#define RP_ENTRY_COLUMNS "kind, key, size, checksum, content"
bool rp_entry_read(sqlite3_stmt *row, rp_cache_entry *out_entry);

/* Leaves out entries that are larger than `limit`, or than a row can be. With `dated`, they are
 * marked as used now. */
int rp_entries_insert(sqlite3 *database, const rp_cache_entry *entries, size_t count, int64_t limit,
                      bool dated);
#define RP_LARGEST_ENTRY (512 << 20)

typedef struct rp_entry_search {
    rp_cache_kind kind;       /* 0 for all */
    const rp_cache_key *like; /* see rp_cache_list; NULL for any key */
    rp_cache_entries *found;  /* the intact ones, by kind and key, in place of what it held */
    size_t damaged;
} rp_entry_search;

int rp_entries_search(sqlite3 *database, rp_entry_search *search);

/* If the content passes `limit` bytes, drops the least recently used entries, until an eighth of
 * the limit is free as well, so that a full cache does not evict on every put. The newest stays. */
int rp_entries_keep_limit(sqlite3 *database, int64_t limit);

/* Drops the least recently used entries until the content is at most `size` bytes. */
int rp_entries_evict(sqlite3 *database, int64_t size, bool spare_newest);

#endif
