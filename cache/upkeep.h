/* For the calls of reprise/cache.h, which report what a device would go on without. */
#ifndef RP_CACHE_UPKEEP_H
#define RP_CACHE_UPKEEP_H

#include "cache/cache.h"

/* All the intact entries of a kind. `out_entries` is empty at first, and is released whatever
 * happens. */
RP_MUST_USE rp_status rp_cache_read_all(const char *setting, rp_cache_kind kind,
                                        rp_cache_entries *out_entries);

/* Stores all of the entries, or none. */
RP_MUST_USE rp_status rp_cache_write_all(const char *setting, const rp_cache_entries *entries);

#endif
