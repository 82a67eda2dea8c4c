/* The cache's SQLite file: whose it is, its schema, and starting it afresh. Functions return
 * SQLite's result codes, or one of the refusals below. */
#ifndef RP_CACHE_DATABASE_H
#define RP_CACHE_DATABASE_H

#include "cache/location.h"

#include <sqlite3.h>

/* Reasons to leave a file exactly as it is. */
enum {
    RP_DATABASE_FOREIGN = -1,
    RP_DATABASE_NEWER = -2,
};

#define RP_SQL_TRY(call)                                                                           \
    do {                                                                                           \
        int rp_sql_result = (call);                                                                \
        if (rp_sql_result != SQLITE_OK) {                                                          \
            return rp_sql_result;                                                                  \
        }                                                                                          \
    } while (0)

/* Opens the file, and creates it if need be. With `erase`, a cache of this version is emptied
 * first, however damaged it is. No statement waits longer than `wait_ms` for a lock. */
int rp_database_open(const rp_cache_location *location, bool erase, int wait_ms,
                     sqlite3 **out_database);

int rp_database_execute(sqlite3 *database, const char *sql);

/* Runs a query that gives one row of `count` integers. */
int rp_database_query(sqlite3 *database, const char *sql, int count, sqlite3_int64 *out_values);

const char *rp_database_explain(int result);

#endif
