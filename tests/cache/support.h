/* Numbered entries whose content is known, in the cache file `path`. */
#ifndef RP_TESTS_CACHE_SUPPORT_H
#define RP_TESTS_CACHE_SUPPORT_H

#include "cache/cache.h"
#include "tests/support/check.h"
#include "tests/support/files.h"

#include <sqlite3.h>

enum {
    ENTRY_SIZE = 3000,
    PAGE_SIZE = 4096
};

extern const char *path;

/* For a suite's `.init`. */
void capture_log(void);
/* Since the last call, the log has one line, which holds `text`; for NULL, it has none. */
void check_warning(const char *text);

rp_cache_key key_of(int number);
void make_content(int number, uint8_t content[ENTRY_SIZE]);
void put(rp_cache *cache, int number);
/* Aborts on wrong content, which also works in a child process. */
bool has(rp_cache *cache, int number);

/* What a program does: looks for each entry and stores the missing ones. Returns the hits. */
int run_program(const char *setting, int count);

sqlite3 *connect_and_run(const char *sql);
void run_sql(const char *sql);
void overwrite_range(size_t start, size_t size);

#endif
