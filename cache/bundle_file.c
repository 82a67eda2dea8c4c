#include "cache/bundle_file.h"

#include "base/file.h"
#include "cache/entries.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <xxhash.h>

enum {
    BUNDLE_ID = 0x52505242, /* "RPRB" */
    BUNDLE_VERSION = 1,
};

static int compare_entries(const void *left, const void *right) {
    const rp_cache_entry *a = left;
    const rp_cache_entry *b = right;
    int order = (a->kind > b->kind) - (a->kind < b->kind);
    return order ? order : memcmp(&a->key, &b->key, sizeof a->key);
}

static int open_in_memory(sqlite3 **out_database) {
    return sqlite3_open_v2(":memory:", out_database, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX,
                           NULL);
}

/* The settings are those whose defaults differ between builds of SQLite. */
static int fill(sqlite3 *database, const rp_cache_entries *entries) {
    RP_SQL_TRY(rp_database_execute(database, "PRAGMA page_size = 4096; PRAGMA auto_vacuum = none;"
                                             "PRAGMA secure_delete = on; BEGIN"));
    RP_SQL_TRY(rp_database_create_schema(database, BUNDLE_ID, BUNDLE_VERSION));
    for (size_t i = 0; i < entries->count; i++) {
        const rp_cache_entry *entry = &entries->items[i];
        if (entry->content.size > RP_LARGEST_ENTRY) {
            return SQLITE_TOOBIG;
        }
        if (i == 0 || compare_entries(entry - 1, entry) != 0) {
            RP_SQL_TRY(rp_entries_insert(database, entry, 1, INT64_MAX, false));
        }
    }
    return rp_database_execute(database, "COMMIT");
}

static rp_status save(const char *path, sqlite3 *database) {
    sqlite3_int64 size = 0;
    uint8_t *pages = sqlite3_serialize(database, "main", &size, 0);
    if (!pages) {
        return rp_out_of_memory();
    }
    uint64_t checksum = XXH3_64bits(pages, (size_t)size);
    const rp_bytes pieces[] = {{pages, (size_t)size}, {(uint8_t *)&checksum, sizeof checksum}};
    rp_status status = rp_file_write(path, pieces, 2);
    sqlite3_free(pages);
    return status;
}

rp_status rp_bundle_file_write(const char *path, rp_cache_entries *entries) {
    if (entries->count > 0) {
        qsort(entries->items, entries->count, sizeof *entries->items, compare_entries);
    }
    sqlite3 *database = NULL;
    int result = open_in_memory(&database);
    result = result == SQLITE_OK ? fill(database, entries) : result;
    rp_status status = result == SQLITE_OK
                           ? save(path, database)
                           : rp_fail(result == SQLITE_NOMEM ? RP_OUT_OF_MEMORY : RP_LIMIT_EXCEEDED,
                                     "cannot write %s: %s", path, sqlite3_errstr(result));
    sqlite3_close(database);
    return status;
}

/* `out_header` stays zero unless the file has one. */
static rp_status read_header(const rp_file *file, rp_database_header *out_header) {
    uint8_t bytes[RP_DATABASE_HEADER_SIZE] = {0};
    RP_TRY(file->size >= sizeof bytes ? rp_file_read_at(file, 0, bytes, sizeof bytes) : RP_OK);
    *out_header = rp_database_header_of(bytes);
    return RP_OK;
}

bool rp_file_is_database(const char *path) {
    rp_file file = {0};
    rp_database_header header = {0};
    rp_status status = rp_file_open(path, &file);
    if (!status) {
        status = read_header(&file, &header);
        rp_file_close(&file);
    }
    rp_status_free(status);
    return header.is_database;
}

static rp_status check_header(const rp_file *file) {
    rp_database_header header;
    RP_TRY(read_header(file, &header));
    if (header.application_id != BUNDLE_ID) {
        return rp_fail(RP_CORRUPT, "%s is not a Reprise bundle%s", file->path,
                       header.application_id == RP_CACHE_ID ? ", but a cache"
                       : header.is_database                 ? ", but another SQLite database"
                                                            : "");
    }
    if (header.version != BUNDLE_VERSION) {
        return rp_fail(RP_UNSUPPORTED,
                       "%s is a bundle of version %" PRId64 ", and release %s reads version %d",
                       file->path, header.version, rp_version(), BUNDLE_VERSION);
    }
    uint64_t size = (uint64_t)(header.page_count * header.page_size) + sizeof(uint64_t);
    if (file->size != size || header.page_count * header.page_size == 0) {
        return rp_fail(RP_CORRUPT,
                       "%s is damaged: it has %" PRIu64 " bytes, and should have %" PRIu64,
                       file->path, file->size, size);
    }
    return RP_OK;
}

static int read_table(sqlite3 *database, uint8_t *pages, size_t size, rp_entry_search *search) {
    /* A view in the table's place could be a query without an end. */
    RP_SQL_TRY(sqlite3_db_config(database, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL));
    RP_SQL_TRY(sqlite3_deserialize(database, "main", pages, (sqlite3_int64)size,
                                   (sqlite3_int64)size, SQLITE_DESERIALIZE_READONLY));
    /* So that SQLite reads the pages where they lie. */
    RP_SQL_TRY(rp_database_execute(database, "PRAGMA mmap_size = 0x7fff0000"));
    return rp_entries_search(database, search);
}

/* SQLite sees no byte before the checksum has held. */
static rp_status unpack(const rp_file *file, uint8_t *bytes, rp_cache_entries *entries) {
    RP_TRY(rp_file_read_at(file, 0, bytes, file->size));
    uint64_t checksum = 0;
    size_t size = file->size - sizeof checksum;
    memcpy(&checksum, bytes + size, sizeof checksum);
    if (checksum != XXH3_64bits(bytes, size)) {
        return rp_fail(RP_CORRUPT, "%s is damaged: its checksum does not match", file->path);
    }
    rp_entry_search search = {.found = entries};
    sqlite3 *database = NULL;
    int result = open_in_memory(&database);
    result = result == SQLITE_OK ? read_table(database, bytes, size, &search) : result;
    sqlite3_close(database);
    if (result == SQLITE_NOMEM) {
        return rp_out_of_memory();
    }
    if (result != SQLITE_OK || search.damaged > 0) {
        return rp_fail(RP_CORRUPT, "%s is damaged: %s", file->path,
                       result == SQLITE_OK ? "an entry's checksum does not match"
                                           : "its table of entries cannot be read");
    }
    return RP_OK;
}

rp_status rp_bundle_file_read(const char *path, rp_cache_entries *out_entries) {
    rp_file file = {0};
    RP_TRY(rp_file_open(path, &file));
    rp_status status = check_header(&file);
    if (!status) {
        uint8_t *bytes = malloc(file.size);
        status = bytes ? unpack(&file, bytes, out_entries) : rp_out_of_memory();
        free(bytes);
    }
    rp_file_close(&file);
    return status;
}

const rp_bytes *rp_bundle_file_find(const rp_cache_entries *entries, rp_cache_kind kind,
                                    rp_cache_key key) {
    const rp_cache_entry wanted = {.kind = kind, .key = key};
    const rp_cache_entry *found =
        entries->count > 0
            ? bsearch(&wanted, entries->items, entries->count, sizeof wanted, compare_entries)
            : NULL;
    return found ? &found->content : NULL;
}
