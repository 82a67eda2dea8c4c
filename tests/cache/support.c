#include "tests/cache/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

const char *path;

void capture_log(void) {
    path = scratch_path("cache.db");
    unsetenv("REPRISE_LOG");
    int log = open(scratch_path("log"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    cr_assert(log >= 0 && dup2(log, STDERR_FILENO) >= 0);
    close(log);
}

void check_warning(const char *text) {
    rp_writer log = content_of(scratch_path("log"));
    const char *lines = (const char *)log.data;
    if (text) {
        cr_assert(strstr(lines, text) && strchr(lines, '\n') == lines + log.size - 1,
                  "expected one line with \"%s\", not \"%s\"", text, lines);
    } else {
        cr_assert_str_eq(lines, "");
    }
    rp_writer_release(&log);
    cr_assert_eq(ftruncate(STDERR_FILENO, 0), 0);
}

rp_cache_key key_of(int number) {
    return (rp_cache_key){{(uint8_t)number, (uint8_t)(number >> 8), [15] = 0xee}};
}

void make_content(int number, uint8_t content[ENTRY_SIZE]) {
    for (int i = 0; i < ENTRY_SIZE; i++) {
        content[i] = (uint8_t)(number + i * 7);
    }
}

void put(rp_cache *cache, int number) {
    uint8_t content[ENTRY_SIZE];
    make_content(number, content);
    rp_cache_put(cache, &(rp_cache_entry){RP_CACHE_KERNEL, key_of(number), {content, ENTRY_SIZE}},
                 1);
}

bool has(rp_cache *cache, int number) {
    uint8_t expected[ENTRY_SIZE];
    make_content(number, expected);
    rp_writer content = {0};
    bool hit = rp_cache_get(cache, RP_CACHE_KERNEL, key_of(number), &content);
    if (content.size != (hit ? ENTRY_SIZE : 0) ||
        (hit && memcmp(content.data, expected, ENTRY_SIZE) != 0)) {
        abort();
    }
    rp_writer_release(&content);
    return hit;
}

int run_program(const char *setting, int count) {
    rp_cache *cache = rp_cache_open(setting, RP_CACHE_DEFAULT_LIMIT);
    int hits = 0;
    for (int number = 0; number < count; number++) {
        if (has(cache, number)) {
            hits++;
        } else {
            put(cache, number);
        }
    }
    rp_cache_close(cache);
    return hits;
}

sqlite3 *connect_and_run(const char *sql) {
    sqlite3 *database = NULL;
    cr_assert_eq(sqlite3_open(path, &database), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK, "%s: %s", sql,
                 sqlite3_errmsg(database));
    return database;
}

void run_sql(const char *sql) {
    sqlite3_close(connect_and_run(sql));
}

void overwrite_range(size_t start, size_t size) {
    rp_writer file = content_of(path);
    cr_assert_leq(start + size, file.size);
    memset(file.data + start, 0x5a, size);
    overwrite_file(path, file.data, file.size);
    rp_writer_release(&file);
}
