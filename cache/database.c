#include "cache/database.h"

#include "base/clock.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#define SCHEMA_VERSION 1

/* `used` is the time of the last known use, in microseconds since 1970. The index holds all that
 * eviction needs, which so reads no content. */
// clang-format off
static const char schema[] =
    "CREATE TABLE entries ("
        "kind INTEGER NOT NULL, key BLOB NOT NULL, used INTEGER NOT NULL, size INTEGER NOT NULL, "
        "checksum INTEGER NOT NULL, content BLOB NOT NULL, PRIMARY KEY (kind, key));"
    "CREATE INDEX entries_by_use ON entries (used, size);";
// clang-format on

/* Places in the header that every SQLite file starts with. */
enum {
    HEADER_PAGE_SIZE = 16,
    HEADER_PAGE_COUNT = 28,
    HEADER_USER_VERSION = 60,
    HEADER_APPLICATION_ID = 68,
};

int rp_database_execute(sqlite3 *database, const char *sql) {
    return sqlite3_exec(database, sql, NULL, NULL, NULL);
}

int rp_database_run(sqlite3_stmt *statement) {
    sqlite3_step(statement);
    return sqlite3_reset(statement);
}

int rp_database_query(sqlite3 *database, const char *sql, int count, sqlite3_int64 *out_values) {
    sqlite3_stmt *statement = NULL;
    RP_SQL_TRY(sqlite3_prepare_v2(database, sql, -1, &statement, NULL));
    bool has_row = sqlite3_step(statement) == SQLITE_ROW;
    for (int column = 0; column < count; column++) {
        out_values[column] = has_row ? sqlite3_column_int64(statement, column) : 0;
    }
    return sqlite3_finalize(statement);
}

const char *rp_database_explain(int result) {
    switch (result) {
    case RP_DATABASE_FOREIGN:
        return "it is not a Reprise cache";
    case RP_DATABASE_NEWER:
        return "a newer version of Reprise made it";
    default:
        return sqlite3_errstr(result);
    }
}

bool rp_database_is_busy(int result) {
    return result == SQLITE_BUSY || result == SQLITE_PROTOCOL;
}

/* Our statements are right for our schema, so a plain error means that the schema is damaged. */
bool rp_database_is_damaged(int result) {
    return result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR ||
           result == SQLITE_CONSTRAINT || result == SQLITE_MISMATCH || result == SQLITE_TOOBIG;
}

/* SQLite does not wait for a lock where waiting could deadlock, as when several processes turn the
 * log on together. They step back, for different times. */
int rp_database_persist(int wait_ms, int (*attempt)(void *context), void *context) {
    int64_t deadline = rp_now_ns() + wait_ms * INT64_C(1000000);
    for (;;) {
        int result = attempt(context);
        int64_t now = rp_now_ns();
        if (!rp_database_is_busy(result) || now >= deadline) {
            return result;
        }
        usleep((useconds_t)(500 + XXH3_64bits(&now, sizeof now) % 4000));
    }
}

int rp_database_create_schema(sqlite3 *database, int application_id, int version) {
    char owner[96];
    snprintf(owner, sizeof owner, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             application_id, version);
    RP_SQL_TRY(rp_database_execute(database, owner));
    return rp_database_execute(database, schema);
}

static int check_owner(int64_t application_id, int64_t version, bool is_blank) {
    if (application_id == RP_CACHE_ID) {
        return version > SCHEMA_VERSION ? RP_DATABASE_NEWER : SQLITE_OK;
    }
    return application_id == 0 && version == 0 && is_blank ? SQLITE_OK : RP_DATABASE_FOREIGN;
}

/* A file whose header is gone is known for ours by where it lies, or by the empty log that we leave
 * beside it and other programs delete. */
static bool was_a_cache(const rp_cache_location *location, sqlite3 *database) {
    struct stat log;
    return location->is_default ||
           (stat(sqlite3_filename_wal(sqlite3_db_filename(database, "main")), &log) == 0 &&
            log.st_size == 0);
}

static int64_t big_endian_at(const uint8_t *bytes) {
    return (int64_t)bytes[0] << 24 | bytes[1] << 16 | bytes[2] << 8 | bytes[3];
}

rp_database_header rp_database_header_of(const uint8_t bytes[static RP_DATABASE_HEADER_SIZE]) {
    static const char magic[] = "SQLite format 3";
    if (memcmp(bytes, magic, sizeof magic) != 0) {
        return (rp_database_header){0};
    }
    return (rp_database_header){
        .is_database = true,
        .application_id = big_endian_at(bytes + HEADER_APPLICATION_ID),
        .version = big_endian_at(bytes + HEADER_USER_VERSION),
        .page_size = big_endian_at(bytes + HEADER_PAGE_SIZE) >> 16,
        .page_count = big_endian_at(bytes + HEADER_PAGE_COUNT),
    };
}

/* Even a query may write to a database, to finish what a crash interrupted, so the first look is at
 * its raw bytes. They come through SQLite's descriptor: closing one of our own would drop the locks
 * that this process holds on the file. */
static int check_header(const rp_cache_location *location, sqlite3 *database) {
    sqlite3_file *file = NULL;
    RP_SQL_TRY(sqlite3_file_control(database, "main", SQLITE_FCNTL_FILE_POINTER, (void *)&file));
    /* SQLite's own measure takes a file of one byte for an empty one. */
    struct stat facts;
    if (stat(location->path, &facts) != 0) {
        return SQLITE_CANTOPEN;
    }
    if (facts.st_size == 0) {
        return SQLITE_OK;
    }
    uint8_t bytes[RP_DATABASE_HEADER_SIZE] = {0};
    if (facts.st_size >= RP_DATABASE_HEADER_SIZE) {
        RP_SQL_TRY(file->pMethods->xRead(file, bytes, sizeof bytes, 0));
    }
    rp_database_header header = rp_database_header_of(bytes);
    if (!header.is_database) {
        return was_a_cache(location, database) ? SQLITE_NOTADB : RP_DATABASE_FOREIGN;
    }
    return check_owner(header.application_id, header.version, header.page_count <= 1);
}

/* The same question inside a transaction, which also sees what is still in the log. */
static int check_content(sqlite3 *database, bool *out_is_blank) {
    sqlite3_int64 application_id = 0;
    sqlite3_int64 version = 0;
    sqlite3_int64 pages = 0;
    RP_SQL_TRY(rp_database_query(database, "PRAGMA application_id", 1, &application_id));
    RP_SQL_TRY(rp_database_query(database, "PRAGMA user_version", 1, &version));
    RP_SQL_TRY(rp_database_query(database, "PRAGMA page_count", 1, &pages));
    *out_is_blank = application_id == 0;
    return check_owner(application_id, version, pages <= 1);
}

static int ensure_schema(sqlite3 *database) {
    bool is_blank = false;
    RP_SQL_TRY(rp_database_execute(database, "BEGIN"));
    RP_SQL_TRY(check_content(database, &is_blank));
    RP_SQL_TRY(rp_database_execute(database, "COMMIT"));
    /* Damage is found and repaired, so a power cut is not worth a wait for the disk. */
    RP_SQL_TRY(rp_database_execute(database, "PRAGMA synchronous = off"));
    if (!is_blank) {
        return SQLITE_OK;
    }
    RP_SQL_TRY(rp_database_execute(database, "BEGIN IMMEDIATE"));
    RP_SQL_TRY(check_content(database, &is_blank));
    if (is_blank) {
        RP_SQL_TRY(rp_database_create_schema(database, RP_CACHE_ID, SCHEMA_VERSION));
    }
    return rp_database_execute(database, "COMMIT");
}

/* In place and under SQLite's locks, because deleting a file that other processes have open would
 * pair their database with the new one's log. */
static int erase_content(sqlite3 *database) {
    /* Only a connection that has tried to read keeps the file's journal mode. */
    rp_database_execute(database, "SELECT 1 FROM sqlite_master");
    if (check_content(database, &(bool){false}) == RP_DATABASE_NEWER) {
        return RP_DATABASE_NEWER;
    }
    RP_SQL_TRY(sqlite3_db_config(database, SQLITE_DBCONFIG_RESET_DATABASE, 1, NULL));
    RP_SQL_TRY(rp_database_execute(database, "VACUUM"));
    return sqlite3_db_config(database, SQLITE_DBCONFIG_RESET_DATABASE, 0, NULL);
}

static int prepare(const rp_cache_location *location, bool erase, sqlite3 *database) {
    RP_SQL_TRY(sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL));
    int header = check_header(location, database);
    if (header != SQLITE_OK && !(erase && header == SQLITE_NOTADB)) {
        return header;
    }
    if (erase) {
        RP_SQL_TRY(erase_content(database));
    }
    /* The schema comes before the log, so that the file's own header names its owner. */
    RP_SQL_TRY(ensure_schema(database));
    if (sqlite3_db_readonly(database, "main")) {
        return SQLITE_OK;
    }
    /* In a read-only folder the file opens only if its log is still beside it. */
    int keep_log = 1;
    RP_SQL_TRY(sqlite3_file_control(database, "main", SQLITE_FCNTL_PERSIST_WAL, &keep_log));
    RP_SQL_TRY(sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL));
    return rp_database_execute(database, "PRAGMA journal_mode = wal;"
                                         "PRAGMA journal_size_limit = 16777216");
}

int rp_database_open(const rp_cache_location *location, bool erase, int wait_ms,
                     sqlite3 **out_database) {
    struct stat facts;
    if (stat(location->path, &facts) != 0) {
        rp_cache_make_folders(location);
    } else if (!S_ISREG(facts.st_mode)) {
        return RP_DATABASE_FOREIGN;
    }
    sqlite3 *database = NULL;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX;
    int result = sqlite3_open_v2(location->path, &database, flags, NULL);
    if (result == SQLITE_OK) {
        sqlite3_busy_timeout(database, wait_ms);
        result = prepare(location, erase, database);
    }
    if (result == SQLITE_OK) {
        *out_database = database;
    } else {
        sqlite3_close(database);
    }
    return result;
}
