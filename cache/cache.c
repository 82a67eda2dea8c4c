/* A device's use of the cache, and what to do when the database fails.
 *
 * A hit writes nothing. It is remembered, and its time goes to the file with the next put, or on
 * closing if the time in the file is old enough to matter. */
#include "cache/cache.h"

#include "base/log.h"
#include "cache/entries.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    /* A lock that outlasts the long wait is taken to be held for good, until a write succeeds. */
    LONG_WAIT_MS = 2000,
    SHORT_WAIT_MS = 5,
    REMEMBERED_HITS = 512,
};

#define STALE_AFTER_US (INT64_C(3600) * 1000000)

typedef struct hit {
    rp_cache_kind kind;
    rp_cache_key key;
    int64_t time;
} hit;

struct rp_cache {
    pthread_mutex_t lock;
    rp_cache_location location;
    int64_t limit;
    sqlite3 *database; /* NULL until the first use, and after a failure */
    sqlite3_stmt *select;
    int wait_ms;
    bool unusable;
    bool warned;
    bool has_stale_hit;
    size_t hit_count; /* since the last write; `hits` is a ring of the latest */
    hit hits[REMEMBERED_HITS];
};

/* Work on an open database, which gives a result code and can be tried again. */
typedef int operation(rp_cache *cache, void *context);

static rp_log_level next_warning_level(rp_cache *cache) {
    bool first = !cache->warned;
    cache->warned = true;
    return first ? RP_LOG_WARNING : RP_LOG_INFO;
}

static void warn(rp_cache *cache, const char *cause, const char *outcome) {
    rp_log_line(next_warning_level(cache), "cache %s: %s; %s", cache->location.path, cause,
                outcome);
}

/* Closing also rolls back whatever a failure left unfinished. */
static void disconnect(rp_cache *cache) {
    sqlite3_finalize(cache->select);
    sqlite3_close(cache->database);
    cache->select = NULL;
    cache->database = NULL;
}

typedef struct attempt {
    rp_cache *cache;
    bool erase;
    operation *work;
    void *context;
} attempt;

static int try_once(void *context) {
    const attempt *a = context;
    rp_cache *cache = a->cache;
    if (!cache->database) {
        RP_SQL_TRY(rp_database_open(&cache->location, a->erase, cache->wait_ms, &cache->database));
    }
    sqlite3_busy_timeout(cache->database, cache->wait_ms);
    int result = a->work(cache, a->context);
    if (result != SQLITE_OK) {
        disconnect(cache);
    }
    return result;
}

static int try_until_unlocked(rp_cache *cache, bool erase, operation *work, void *context) {
    return rp_database_persist(cache->wait_ms, try_once, &(attempt){cache, erase, work, context});
}

static int try_and_repair(rp_cache *cache, operation *work, void *context) {
    int result = try_until_unlocked(cache, false, work, context);
    if (rp_database_is_damaged(result)) {
        /* A new connection shows whether another process has just repaired or upgraded the file. */
        result = try_until_unlocked(cache, false, work, context);
    }
    if (rp_database_is_damaged(result)) {
        warn(cache, "the file is damaged", "starting it afresh");
        result = try_until_unlocked(cache, true, work, context);
    }
    return result;
}

/* With the lock held. A cache that cannot be written may still be read. */
static void perform(rp_cache *cache, bool writes, operation *work, void *context) {
    if (cache->unusable) {
        return;
    }
    if (!cache->location.path) {
        rp_log_line(next_warning_level(cache),
                    "there is no place for a cache; going on without one "
                    "(set HOME, XDG_CACHE_HOME or REPRISE_CACHE)");
        cache->unusable = true;
        return;
    }
    int result = try_and_repair(cache, work, context);
    if (result == SQLITE_OK) {
        cache->wait_ms = writes ? LONG_WAIT_MS : cache->wait_ms;
        return;
    }
    if (rp_database_is_busy(result)) {
        cache->wait_ms = SHORT_WAIT_MS;
    } else {
        cache->unusable = !writes || result < 0 || rp_database_is_damaged(result);
    }
    warn(cache, rp_database_explain(result),
         writes && !cache->unusable ? "going on without storing" : "going on without it");
}

static int record_hits(rp_cache *cache) {
    static const char sql[] =
        "UPDATE entries SET used = max(used, ?3) WHERE kind = ?1 AND key = ?2";
    sqlite3_stmt *update = NULL;
    int result = sqlite3_prepare_v2(cache->database, sql, -1, &update, NULL);
    for (size_t i = 0; result == SQLITE_OK && i < cache->hit_count && i < REMEMBERED_HITS; i++) {
        rp_entry_bind(update, cache->hits[i].kind, &cache->hits[i].key);
        sqlite3_bind_int64(update, 3, cache->hits[i].time);
        result = rp_database_run(update);
    }
    sqlite3_finalize(update);
    cache->hit_count = 0;
    cache->has_stale_hit = false;
    return result;
}

/* Not worth a wait or a warning: at worst an entry is evicted early. */
static void flush_stale_hits(rp_cache *cache) {
    if (!cache->database || !cache->has_stale_hit) {
        return;
    }
    sqlite3_busy_timeout(cache->database, SHORT_WAIT_MS);
    if (rp_database_execute(cache->database, "BEGIN IMMEDIATE") != SQLITE_OK ||
        record_hits(cache) != SQLITE_OK ||
        rp_database_execute(cache->database, "COMMIT") != SQLITE_OK) {
        disconnect(cache);
    }
}

static void remember_hit(rp_cache *cache, const rp_cache_entry *entry, int64_t last_used) {
    int64_t now = rp_entries_now();
    cache->hits[cache->hit_count++ % REMEMBERED_HITS] = (hit){entry->kind, entry->key, now};
    cache->has_stale_hit |= last_used < now - STALE_AFTER_US;
    if (cache->hit_count % REMEMBERED_HITS == 0) {
        flush_stale_hits(cache);
    }
}

typedef struct lookup {
    rp_cache_entry entry;
    rp_writer *content;
    int64_t last_used;
    bool found;
    bool damaged;
} lookup;

static int select_entry(rp_cache *cache, void *context) {
    static const char sql[] =
        "SELECT used, checksum, content FROM entries WHERE kind = ?1 AND key = ?2";
    lookup *request = context;
    if (!cache->select) {
        RP_SQL_TRY(sqlite3_prepare_v2(cache->database, sql, -1, &cache->select, NULL));
    }
    sqlite3_stmt *select = cache->select;
    rp_entry_bind(select, request->entry.kind, &request->entry.key);
    if (sqlite3_step(select) == SQLITE_ROW) {
        rp_cache_entry entry = request->entry;
        entry.content.data = sqlite3_column_blob(select, 2);
        entry.content.size = (size_t)sqlite3_column_bytes(select, 2);
        request->last_used = sqlite3_column_int64(select, 0);
        request->damaged = rp_entry_checksum(&entry) != sqlite3_column_int64(select, 1);
        if (!request->damaged && !request->found) {
            rp_write(request->content, entry.content.data, entry.content.size);
            request->found = !request->content->failed;
        }
    }
    return sqlite3_reset(select);
}

static int delete_entry(rp_cache *cache, void *context) {
    static const char sql[] = "DELETE FROM entries WHERE kind = ?1 AND key = ?2";
    const rp_cache_entry *entry = context;
    sqlite3_stmt *statement = NULL;
    RP_SQL_TRY(sqlite3_prepare_v2(cache->database, sql, -1, &statement, NULL));
    rp_entry_bind(statement, entry->kind, &entry->key);
    sqlite3_step(statement);
    return sqlite3_finalize(statement);
}

bool rp_cache_get(rp_cache *cache, rp_cache_kind kind, rp_cache_key key, rp_writer *content) {
    if (!cache) {
        return false;
    }
    lookup request = {.entry = {.kind = kind, .key = key}, .content = content};
    pthread_mutex_lock(&cache->lock);
    perform(cache, false, select_entry, &request);
    if (request.found) {
        remember_hit(cache, &request.entry, request.last_used);
    } else if (request.damaged) {
        warn(cache, "an entry is damaged", "dropping it");
        perform(cache, true, delete_entry, &request.entry);
    }
    pthread_mutex_unlock(&cache->lock);
    return request.found;
}

static int search_entries(rp_cache *cache, void *search) {
    return rp_entries_search(cache->database, search);
}

/* A damaged entry is passed over, and goes with age. Those that are found describe other entries,
 * whose hits decide whether the times are stale. */
rp_cache_entries rp_cache_list(rp_cache *cache, rp_cache_kind kind, rp_cache_key like) {
    rp_cache_entries found = {0};
    if (!cache) {
        return found;
    }
    rp_entry_search search = {.kind = kind, .like = &like, .found = &found};
    pthread_mutex_lock(&cache->lock);
    perform(cache, false, search_entries, &search);
    for (size_t i = 0; i < found.count; i++) {
        remember_hit(cache, &found.items[i], INT64_MAX);
    }
    if (search.damaged > 0) {
        warn(cache, "an entry is damaged", "going on without it");
    }
    pthread_mutex_unlock(&cache->lock);
    return found;
}

typedef struct batch {
    const rp_cache_entry *entries;
    size_t count;
} batch;

static int store_batch(rp_cache *cache, void *context) {
    const batch *request = context;
    RP_SQL_TRY(rp_database_execute(cache->database, "BEGIN IMMEDIATE"));
    RP_SQL_TRY(record_hits(cache));
    RP_SQL_TRY(
        rp_entries_insert(cache->database, request->entries, request->count, cache->limit, true));
    RP_SQL_TRY(rp_entries_keep_limit(cache->database, cache->limit));
    return rp_database_execute(cache->database, "COMMIT");
}

void rp_cache_put(rp_cache *cache, const rp_cache_entry *entries, size_t count) {
    if (!cache || count == 0) {
        return;
    }
    pthread_mutex_lock(&cache->lock);
    perform(cache, true, store_batch, &(batch){entries, count});
    pthread_mutex_unlock(&cache->lock);
}

rp_cache *rp_cache_open(const char *setting, uint64_t limit) {
    rp_cache_location location = {0};
    if (!rp_cache_locate(setting, &location)) {
        return NULL;
    }
    rp_cache *cache = calloc(1, sizeof *cache);
    if (!cache) {
        rp_log_line(RP_LOG_WARNING, "there is no memory for a cache; going on without one");
        free(location.path);
        return NULL;
    }
    pthread_mutex_init(&cache->lock, NULL);
    cache->location = location;
    cache->limit = limit > INT64_MAX ? INT64_MAX : (int64_t)limit;
    cache->wait_ms = LONG_WAIT_MS;
    return cache;
}

void rp_cache_close(rp_cache *cache) {
    if (!cache) {
        return;
    }
    flush_stale_hits(cache);
    disconnect(cache);
    pthread_mutex_destroy(&cache->lock);
    free(cache->location.path);
    free(cache);
}
