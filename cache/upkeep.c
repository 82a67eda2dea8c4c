#include "cache/upkeep.h"

#include "cache/entries.h"
#include "reprise/cache.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum {
    WAIT_MS = 5000
};

typedef struct task {
    int (*work)(sqlite3 *database, void *context); /* can be tried again */
    void *context;
    bool creates; /* otherwise nothing is done without a file */
    bool erases;
    rp_cache_location location;
} task;

static int try_task(void *context) {
    const task *t = context;
    sqlite3 *database = NULL;
    RP_SQL_TRY(rp_database_open(&t->location, t->erases, WAIT_MS, &database));
    int result = t->work(database, t->context);
    sqlite3_close(database);
    return result;
}

static rp_status explain(const char *path, int result) {
    if (rp_database_is_damaged(result)) {
        return rp_fail(RP_CORRUPT,
                       "cache %s: the file is damaged; \"reprise cache clear\" empties it", path);
    }
    rp_code code = result == RP_DATABASE_NEWER     ? RP_UNSUPPORTED
                   : result == RP_DATABASE_FOREIGN ? RP_INVALID_ARGUMENT
                   : rp_database_is_busy(result)   ? RP_TIMED_OUT
                   : result == SQLITE_NOMEM        ? RP_OUT_OF_MEMORY
                                                   : RP_IO_ERROR;
    return rp_fail(code, "cache %s: %s", path, rp_database_explain(result));
}

/* The caller frees the location's path, whatever happens. */
static rp_status perform_at(const char *setting, task *t) {
    if (!rp_cache_locate(setting, &t->location)) {
        return rp_fail(RP_INVALID_ARGUMENT, "the cache is off");
    }
    if (!t->location.path) {
        return rp_fail(RP_NOT_FOUND,
                       "there is no place for a cache: set HOME, XDG_CACHE_HOME or REPRISE_CACHE");
    }
    struct stat facts;
    if (!t->creates && stat(t->location.path, &facts) != 0 && errno == ENOENT) {
        return RP_OK;
    }
    int result = rp_database_persist(WAIT_MS, try_task, t);
    return result == SQLITE_OK ? RP_OK : explain(t->location.path, result);
}

static rp_status perform(const char *setting, task t) {
    rp_status status = perform_at(setting, &t);
    free(t.location.path);
    return status;
}

static uint64_t size_of_file(const char *path) {
    struct stat facts;
    return stat(path, &facts) == 0 ? (uint64_t)facts.st_size : 0;
}

static int count_entries(sqlite3 *database, void *context) {
    _Static_assert(RP_CACHE_GRAPH == 1 && RP_CACHE_PLAN == 2 && RP_CACHE_KERNEL == 3, "");
    static const char sql[] =
        "SELECT sum(kind = 1), sum(kind = 2), sum(kind = 3), count(*), sum(size) FROM entries";
    sqlite3_int64 counts[5];
    RP_SQL_TRY(rp_database_query(database, sql, 5, counts));
    rp_cache_summary *summary = context;
    summary->graphs = (uint64_t)counts[0];
    summary->plans = (uint64_t)counts[1];
    summary->kernels = (uint64_t)counts[2];
    summary->entries = (uint64_t)counts[3];
    summary->content_bytes = (uint64_t)counts[4];
    const char *path = sqlite3_db_filename(database, "main");
    summary->file_bytes = size_of_file(path) + size_of_file(sqlite3_filename_wal(path));
    return SQLITE_OK;
}

rp_status rp_cache_summarise(const char *cache, rp_cache_summary *out_summary) {
    RP_REQUIRE(out_summary);
    *out_summary = (rp_cache_summary){.limit_bytes = RP_CACHE_DEFAULT_LIMIT};
    task t = {.work = count_entries, .context = out_summary};
    rp_status status = perform_at(cache, &t);
    if (!status) {
        snprintf(out_summary->path, sizeof out_summary->path, "%s", t.location.path);
    }
    free(t.location.path);
    return status;
}

/* Counts the damaged entries. With `drop`, a statement, it also deletes them. */
static int find_damaged(sqlite3 *database, sqlite3_stmt *drop, uint64_t *out_count) {
    sqlite3_stmt *select = NULL;
    RP_SQL_TRY(sqlite3_prepare_v2(database, "SELECT " RP_ENTRY_COLUMNS ", rowid FROM entries", -1,
                                  &select, NULL));
    int result = SQLITE_OK;
    *out_count = 0;
    while (result == SQLITE_OK && sqlite3_step(select) == SQLITE_ROW) {
        if (rp_entry_read(select, &(rp_cache_entry){0})) {
            continue;
        }
        ++*out_count;
        if (drop) {
            sqlite3_bind_int64(drop, 1, sqlite3_column_int64(select, 5));
            result = rp_database_run(drop);
        }
    }
    RP_SQL_TRY(sqlite3_finalize(select));
    return result;
}

static int check_all(sqlite3 *database, void *out_damaged) {
    sqlite3_int64 is_sound = 0;
    RP_SQL_TRY(rp_database_query(
        database, "SELECT integrity_check = 'ok' FROM pragma_integrity_check", 1, &is_sound));
    return is_sound ? find_damaged(database, NULL, out_damaged) : SQLITE_CORRUPT;
}

rp_status rp_cache_verify(const char *cache) {
    uint64_t damaged = 0;
    task t = {.work = check_all, .context = &damaged};
    rp_status status = perform_at(cache, &t);
    if (!status && damaged > 0) {
        status = rp_fail(RP_CORRUPT,
                         "cache %s: %" PRIu64 " %s damaged; \"reprise cache prune\" drops %s",
                         t.location.path, damaged, damaged == 1 ? "entry is" : "entries are",
                         damaged == 1 ? "it" : "them");
    }
    free(t.location.path);
    return status;
}

typedef struct bounds {
    int64_t content_bytes;
    int64_t earliest_use;
} bounds;

static int drop_damaged(sqlite3 *database) {
    sqlite3_stmt *drop = NULL;
    RP_SQL_TRY(
        sqlite3_prepare_v2(database, "DELETE FROM entries WHERE rowid = ?1", -1, &drop, NULL));
    int result = find_damaged(database, drop, &(uint64_t){0});
    sqlite3_finalize(drop);
    return result;
}

/* The log stays as long as it is while others read it. */
static int shrink_log(sqlite3 *database, void *context) {
    (void)context;
    return rp_database_execute(database, "PRAGMA wal_checkpoint(truncate)");
}

static int prune(sqlite3 *database, void *context) {
    const bounds *kept = context;
    char drop_unused[80];
    snprintf(drop_unused, sizeof drop_unused, "DELETE FROM entries WHERE used < %" PRId64,
             kept->earliest_use);
    RP_SQL_TRY(rp_database_execute(database, "BEGIN IMMEDIATE"));
    RP_SQL_TRY(rp_database_execute(database, drop_unused));
    RP_SQL_TRY(drop_damaged(database));
    RP_SQL_TRY(rp_entries_evict(database, kept->content_bytes, false));
    RP_SQL_TRY(rp_database_execute(database, "COMMIT; VACUUM"));
    return shrink_log(database, NULL);
}

rp_status rp_cache_prune(const char *cache, uint64_t content_bytes, uint64_t unused_seconds) {
    int64_t now = rp_entries_now();
    bool has_age = unused_seconds < (uint64_t)now / 1000000;
    bounds kept = {content_bytes > INT64_MAX ? INT64_MAX : (int64_t)content_bytes,
                   has_age ? now - (int64_t)unused_seconds * 1000000 : 0};
    return perform(cache, (task){.work = prune, .context = &kept});
}

rp_status rp_cache_clear(const char *cache) {
    return perform(cache, (task){.work = shrink_log, .erases = true});
}

static int search_entries(sqlite3 *database, void *search) {
    return rp_entries_search(database, search);
}

rp_status rp_cache_read_all(const char *setting, rp_cache_kind kind,
                            rp_cache_entries *out_entries) {
    rp_entry_search search = {.kind = kind, .found = out_entries};
    return perform(setting, (task){.work = search_entries, .context = &search});
}

static int store_entries(sqlite3 *database, void *context) {
    const rp_cache_entries *entries = context;
    RP_SQL_TRY(rp_database_execute(database, "BEGIN IMMEDIATE"));
    RP_SQL_TRY(rp_entries_insert(database, entries->items, entries->count, INT64_MAX, true));
    RP_SQL_TRY(rp_entries_keep_limit(database, RP_CACHE_DEFAULT_LIMIT));
    return rp_database_execute(database, "COMMIT");
}

rp_status rp_cache_write_all(const char *setting, const rp_cache_entries *entries) {
    uint64_t size = 0;
    for (size_t i = 0; i < entries->count; i++) {
        size += entries->items[i].content.size;
    }
    if (size > RP_LARGEST_ENTRY) {
        return rp_fail(RP_LIMIT_EXCEEDED, "%" PRIu64 " bytes are more than half of the cache",
                       size);
    }
    return perform(setting,
                   (task){.work = store_entries, .context = (void *)entries, .creates = true});
}
