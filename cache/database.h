/* The cache's SQLite file: whose it is, its schema, and starting it afresh. Functions return
 * SQLite's result codes, or one of the refusals below. */
#ifndef RP_CACHE_DATABASE_H
#define RP_CACHE_DATABASE_H

#include "cache/location.h"

#include <sqlite3.h>
#include <stdint.h>

#define RP_CACHE_ID 0x52505253 /* "RPRS" */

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

/* Repeats `attempt`, which leaves no connection open when it fails, while the file is locked. */
int rp_database_persist(int wait_ms, int (*attempt)(void *context), void *context);

/* For a blank database, inside a transaction. */
int rp_database_create_schema(sqlite3 *database, int application_id, int version);

int rp_database_execute(sqlite3 *database, const char *sql);

/* Runs a statement that gives no rows, and leaves it ready to run again. */
int rp_database_run(sqlite3_stmt *statement);

/* Runs a query that gives one row of `count` integers. */
int rp_database_query(sqlite3 *database, const char *sql, int count, sqlite3_int64 *out_values);

const char *rp_database_explain(int result);
bool rp_database_is_busy(int result);
bool rp_database_is_damaged(int result);

/* What the first bytes of a file say. All zero unless they are SQLite's. */
typedef struct rp_database_header {
    bool is_database;
    int64_t application_id;
    int64_t version;
    int64_t page_size;
    int64_t page_count;
} rp_database_header;

#define RP_DATABASE_HEADER_SIZE 100
rp_database_header rp_database_header_of(const uint8_t bytes[static RP_DATABASE_HEADER_SIZE]);

#endif
