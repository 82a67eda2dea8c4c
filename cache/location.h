/* Where the cache file is. */
#ifndef RP_CACHE_LOCATION_H
#define RP_CACHE_LOCATION_H

#include <stdbool.h>

typedef struct rp_cache_location {
    char *path;      /* absolute, from malloc; NULL when there is no place for a cache */
    bool is_default; /* in Reprise's own folder, not named by the user */
} rp_cache_location;

/* `setting` is that of rp_cache_open. False when it turns the cache off. */
bool rp_cache_locate(const char *setting, rp_cache_location *out_location);

/* Makes the missing folders above the file. A failure shows when the file is opened. */
void rp_cache_make_folders(const rp_cache_location *location);

#endif
