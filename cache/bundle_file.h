/* A .rpb file: the cache's table without times, followed by a checksum of all of it. It is written
 * and read whole, so it needs no lock, no log and no writable folder. */
#ifndef RP_CACHE_BUNDLE_FILE_H
#define RP_CACHE_BUNDLE_FILE_H

#include "cache/cache.h"

/* The bytes do not depend on the order of the entries, which it sorts. Entries of one kind and key
 * must be equal. */
RP_MUST_USE rp_status rp_bundle_file_write(const char *path, rp_cache_entries *entries);

/* Refuses a file in which any byte is wrong. `out_entries` is empty at first, and is released
 * whatever happens. */
RP_MUST_USE rp_status rp_bundle_file_read(const char *path, rp_cache_entries *out_entries);

/* Among the entries that were read. NULL if it is not there. */
const rp_bytes *rp_bundle_file_find(const rp_cache_entries *entries, rp_cache_kind kind,
                                    rp_cache_key key);

/* Whether the file can be read, and starts as an SQLite database does. */
bool rp_file_is_database(const char *path);

#endif
