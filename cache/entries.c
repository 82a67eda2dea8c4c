#include "cache/entries.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <xxhash.h>

bool rp_cache_entries_add(rp_cache_entries *entries, rp_cache_entry entry) {
    if (entries->count == entries->capacity) {
        size_t capacity = 2 * entries->capacity + 16;
        rp_cache_entry *items = realloc(entries->items, capacity * sizeof *items);
        if (!items) {
            return false;
        }
        *entries = (rp_cache_entries){items, entries->count, capacity};
    }
    uint8_t *copy = malloc(entry.content.size + 1);
    if (!copy) {
        return false;
    }
    if (entry.content.size > 0) {
        memcpy(copy, entry.content.data, entry.content.size);
    }
    copy[entry.content.size] = 0;
    entry.content.data = copy;
    entries->items[entries->count++] = entry;
    return true;
}

void rp_cache_entries_release(rp_cache_entries *entries) {
    for (size_t i = 0; i < entries->count; i++) {
        free((void *)entries->items[i].content.data);
    }
    free(entries->items);
    *entries = (rp_cache_entries){0};
}

int64_t rp_entries_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * INT64_C(1000000) + now.tv_nsec / 1000;
}

/* Covering the kind and the key catches content that damage has moved to another entry. */
int64_t rp_entry_checksum(const rp_cache_entry *entry) {
    uint64_t seed = XXH3_64bits_withSeed(entry->key.bytes, sizeof entry->key.bytes, entry->kind);
    return (int64_t)XXH3_64bits_withSeed(entry->content.data, entry->content.size, seed);
}

void rp_entry_bind(sqlite3_stmt *statement, rp_cache_kind kind, const rp_cache_key *key) {
    sqlite3_bind_int(statement, 1, (int)kind);
    sqlite3_bind_blob(statement, 2, key->bytes, sizeof key->bytes, SQLITE_STATIC);
}

bool rp_entry_read(sqlite3_stmt *row, rp_cache_entry *out_entry) {
    *out_entry = (rp_cache_entry){.kind = (rp_cache_kind)sqlite3_column_int(row, 0)};
    const void *key = sqlite3_column_blob(row, 1);
    if (!key || sqlite3_column_bytes(row, 1) != sizeof out_entry->key) {
        return false;
    }
    memcpy(&out_entry->key, key, sizeof out_entry->key);
    out_entry->content.data = sqlite3_column_blob(row, 4);
    out_entry->content.size = (size_t)sqlite3_column_bytes(row, 4);
    return sqlite3_column_int64(row, 2) == (int64_t)out_entry->content.size &&
           sqlite3_column_int64(row, 3) == rp_entry_checksum(out_entry);
}

int rp_entries_insert(sqlite3 *database, const rp_cache_entry *entries, size_t count, int64_t limit,
                      bool dated) {
    static const char sql[] =
        "REPLACE INTO entries (" RP_ENTRY_COLUMNS ", used) VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
    sqlite3_stmt *insert = NULL;
    int result = sqlite3_prepare_v2(database, sql, -1, &insert, NULL);
    for (size_t i = 0; result == SQLITE_OK && i < count; i++) {
        const rp_cache_entry *entry = &entries[i];
        size_t size = entry->content.size;
        if (size > RP_LARGEST_ENTRY || (int64_t)size > limit) {
            continue;
        }
        rp_entry_bind(insert, entry->kind, &entry->key);
        sqlite3_bind_int64(insert, 3, (int64_t)size);
        sqlite3_bind_int64(insert, 4, rp_entry_checksum(entry));
        sqlite3_bind_blob(insert, 5, size ? (const void *)entry->content.data : "", (int)size,
                          SQLITE_STATIC);
        sqlite3_bind_int64(insert, 6, dated ? rp_entries_now() : 0);
        result = rp_database_run(insert);
    }
    sqlite3_finalize(insert);
    return result;
}

int rp_entries_search(sqlite3 *database, rp_entry_search *search) {
    static const char all[] = "SELECT " RP_ENTRY_COLUMNS " FROM entries ORDER BY kind, key";
    static const char some[] = "SELECT " RP_ENTRY_COLUMNS " FROM entries "
                               "WHERE kind = ?1 AND key BETWEEN ?2 AND ?3 ORDER BY key";
    rp_cache_key first = {0};
    rp_cache_key last;
    memset(&last, 0xff, sizeof last);
    if (search->like) {
        memcpy(&first, search->like, RP_CACHE_PREFIX_BYTES);
        memcpy(&last, search->like, RP_CACHE_PREFIX_BYTES);
    }
    sqlite3_stmt *select = NULL;
    RP_SQL_TRY(sqlite3_prepare_v2(database, search->kind ? some : all, -1, &select, NULL));
    if (search->kind) {
        rp_entry_bind(select, search->kind, &first);
        sqlite3_bind_blob(select, 3, &last, sizeof last, SQLITE_STATIC);
    }
    rp_cache_entries_release(search->found);
    search->damaged = 0;
    bool has_room = true;
    while (has_room && sqlite3_step(select) == SQLITE_ROW) {
        rp_cache_entry entry;
        if (rp_entry_read(select, &entry)) {
            has_room = rp_cache_entries_add(search->found, entry);
        } else {
            search->damaged++;
        }
    }
    RP_SQL_TRY(sqlite3_finalize(select));
    return has_room ? SQLITE_OK : SQLITE_NOMEM;
}

int rp_entries_evict(sqlite3 *database, int64_t size, bool spare_newest) {
    static const char sql[] =
        "DELETE FROM entries WHERE rowid IN (SELECT id FROM ("
        "SELECT rowid AS id, size, sum(size) OVER (ORDER BY used DESC, rowid DESC) AS kept "
        "FROM entries) WHERE kept > ?1 AND (kept > size OR NOT ?2))";
    sqlite3_stmt *statement = NULL;
    RP_SQL_TRY(sqlite3_prepare_v2(database, sql, -1, &statement, NULL));
    sqlite3_bind_int64(statement, 1, size);
    sqlite3_bind_int(statement, 2, spare_newest);
    sqlite3_step(statement);
    return sqlite3_finalize(statement);
}

int rp_entries_keep_limit(sqlite3 *database, int64_t limit) {
    sqlite3_int64 pages = 0;
    sqlite3_int64 page_size = 0;
    sqlite3_int64 total = 0;
    RP_SQL_TRY(rp_database_query(database, "PRAGMA page_count", 1, &pages));
    RP_SQL_TRY(rp_database_query(database, "PRAGMA page_size", 1, &page_size));
    if (pages * page_size > limit) {
        RP_SQL_TRY(rp_database_query(database, "SELECT sum(size) FROM entries", 1, &total));
    }
    return total > limit ? rp_entries_evict(database, limit - limit / 8, true) : SQLITE_OK;
}
