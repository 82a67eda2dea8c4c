/* Looking after the cache. Other processes may be using it meanwhile.
 *
 * `cache` is a file, or NULL for REPRISE_CACHE and then the XDG cache folder. Unlike a device,
 * these calls fail if the cache is off or cannot be used. A file that does not exist is an empty
 * cache; one of a newer version, or of another program, is refused and left as it is. */
#ifndef REPRISE_CACHE_H
#define REPRISE_CACHE_H

#include "reprise/status.h"

#include <stdint.h>

typedef struct rp_cache_summary {
    char path[4096];
    uint64_t graphs;
    uint64_t plans;
    uint64_t kernels;
    uint64_t entries;       /* those, and the notes of what each plan is for */
    uint64_t content_bytes; /* what the limit applies to */
    uint64_t limit_bytes;
    uint64_t file_bytes; /* with the log */
} rp_cache_summary;

RP_API RP_MUST_USE rp_status rp_cache_summarise(const char *cache, rp_cache_summary *out_summary);

/* Checks the file's structure and every checksum, and changes no entry. Damage is RP_CORRUPT. */
RP_API RP_MUST_USE rp_status rp_cache_verify(const char *cache);

/* Drops damaged entries, those last used over `unused_seconds` ago, and then the least recently
 * used until at most `content_bytes` are left, and shrinks the file. UINT64_MAX is no bound. */
RP_API RP_MUST_USE rp_status rp_cache_prune(const char *cache, uint64_t content_bytes,
                                            uint64_t unused_seconds);

/* Empties the cache, however damaged it is. */
RP_API RP_MUST_USE rp_status rp_cache_clear(const char *cache);

/* Copies a bundle in. Devices then run its code as if they had been opened with it, for as long as
 * the cache keeps that. */
RP_API RP_MUST_USE rp_status rp_cache_import(const char *cache, const char *bundle_path);

/* Writes a bundle without code. It lists each graph of the cache at the dims that programs needed
 * code for, and with all its dims varying, to be given to rp_bundle_compile. */
RP_API RP_MUST_USE rp_status rp_cache_export(const char *cache, const char *bundle_path);

#endif
