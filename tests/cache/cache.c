#include "base/arithmetic.h"
#include "tests/cache/support.h"

#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    NOBODY = 65534
};

TestSuite(cache, .init = capture_log, .timeout = 300);

static int exit_code_of(pid_t child) {
    int status = 0;
    cr_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void check_recovers(void) {
    cr_assert_lt(run_program(path, 20), 20);
    check_warning("damaged");
    /* Starting afresh also loses the entries that were read before the damage was met. */
    cr_assert_gt(run_program(path, 20), 0);
    cr_assert_eq(run_program(path, 20), 20);
    check_warning(NULL);
}

Test(cache, a_second_program_hits_and_writes_nothing) {
    cr_assert_eq(run_program(path, 20), 0);
    copy_file(path, scratch_path("before"));
    cr_assert_eq(run_program(path, 20), 20);
    cr_assert(files_equal(path, scratch_path("before")));
    check_warning(NULL);
}

Test(cache, kinds_are_apart_and_a_put_replaces) {
    rp_cache *cache = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
    const rp_cache_entry entries[] = {
        {RP_CACHE_GRAPH, key_of(1), {(const uint8_t *)"old", 3}},
        {RP_CACHE_PLAN, key_of(1), {NULL, 0}},
        {RP_CACHE_GRAPH, key_of(1), {(const uint8_t *)"new", 3}},
    };
    rp_cache_put(cache, entries, RP_COUNT_OF(entries));
    rp_writer content = {0};
    rp_print(&content, "appends ");
    cr_assert(rp_cache_get(cache, RP_CACHE_PLAN, key_of(1), &content));
    cr_assert(rp_cache_get(cache, RP_CACHE_GRAPH, key_of(1), &content));
    cr_assert_not(rp_cache_get(cache, RP_CACHE_KERNEL, key_of(1), &content));
    cr_assert_str_eq((const char *)content.data, "appends new");
    rp_writer_release(&content);
    rp_cache_close(cache);
}

Test(cache, a_file_of_version_1_is_read) {
    copy_file(RP_TEST_DATA "/cache-version-1.db", path);
    cr_assert_eq(run_program(path, 2), 2);
    check_warning(NULL);
}

Test(cache, settings_choose_the_file) {
    cr_assert_null(rp_cache_open("off", 1));
    setenv("REPRISE_CACHE", "off", 1);
    cr_assert_null(rp_cache_open(NULL, 1));
    cr_assert_eq(run_program(NULL, 1), 0);

    cr_assert_eq(chdir(scratch_path("")), 0);
    setenv("REPRISE_CACHE", ":memory:", 1);
    run_program(NULL, 0);
    cr_assert_not(file_exists(scratch_path(":memory:")));
    run_program(NULL, 1);
    cr_assert(file_exists(scratch_path(":memory:")));

    unsetenv("REPRISE_CACHE");
    setenv("HOME", scratch_path("home"), 1);
    setenv("XDG_CACHE_HOME", scratch_path("xdg"), 1);
    run_program(NULL, 1);
    cr_assert(file_exists(scratch_path("xdg/reprise/cache.db")));
    setenv("XDG_CACHE_HOME", "relative", 1);
    run_program(NULL, 1);
    cr_assert(file_exists(scratch_path("home/.cache/reprise/cache.db")));
    check_warning(NULL);
}

Test(cache, the_least_recently_used_entries_go) {
    rp_cache *cache = rp_cache_open(path, UINT64_C(8) * ENTRY_SIZE);
    for (int number = 0; number < 8; number++) {
        put(cache, number);
    }
    cr_assert(has(cache, 0));
    put(cache, 8);
    for (int number = 0; number <= 8; number++) {
        cr_assert_eq(has(cache, number), number != 1 && number != 2, "%d", number);
    }
    rp_cache_close(cache);
}

Test(cache, a_program_that_only_reads_still_keeps_old_entries_alive) {
    run_program(path, 8);
    run_sql("UPDATE entries SET used = rowid");
    cr_assert_eq(run_program(path, 1), 1);
    rp_cache *cache = rp_cache_open(path, UINT64_C(8) * ENTRY_SIZE);
    put(cache, 8);
    cr_assert(has(cache, 0) && !has(cache, 1));
    rp_cache_close(cache);
}

Test(cache, an_entry_above_the_limit_evicts_nothing) {
    run_program(path, 2);
    rp_cache *cache = rp_cache_open(path, UINT64_C(2) * ENTRY_SIZE);
    static const uint8_t large[3 * ENTRY_SIZE];
    rp_cache_put(cache, &(rp_cache_entry){RP_CACHE_KERNEL, key_of(9), {large, sizeof large}}, 1);
    cr_assert(has(cache, 0) && has(cache, 1) && !has(cache, 9));
    rp_cache_close(cache);
}

Test(cache, a_flipped_byte_costs_one_entry) {
    run_program(path, 20);
    uint8_t content[ENTRY_SIZE];
    make_content(5, content);
    rp_writer file = content_of(path);
    uint8_t *place = memmem(file.data, file.size, content, ENTRY_SIZE);
    cr_assert(place);
    place[100] ^= 1;
    overwrite_file(path, file.data, file.size);
    rp_writer_release(&file);
    cr_assert_eq(run_program(path, 20), 19);
    check_warning("damaged");
    cr_assert_eq(run_program(path, 20), 20);
    check_warning(NULL);
}

Test(cache, content_under_another_key_or_kind_is_damage) {
    run_program(path, 3);
    run_sql("UPDATE entries SET (checksum, content) = "
            "(SELECT checksum, content FROM entries WHERE rowid = 2) WHERE rowid = 1;"
            "UPDATE entries SET kind = 2 WHERE rowid = 3");
    rp_cache *cache = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
    rp_writer content = {0};
    cr_assert(!has(cache, 0) && has(cache, 1));
    cr_assert_not(rp_cache_get(cache, RP_CACHE_PLAN, key_of(2), &content));
    rp_cache_close(cache);
    check_warning("damaged");
}

Test(cache, overwritten_pages_are_repaired) {
    const size_t ranges[][2] = {
        {PAGE_SIZE, 3 * (size_t)PAGE_SIZE},
        {10 * (size_t)PAGE_SIZE, PAGE_SIZE},
        {100, PAGE_SIZE - 100},
        {0, 8 * (size_t)PAGE_SIZE},
    };
    run_program(path, 20);
    for (size_t i = 0; i < RP_COUNT_OF(ranges); i++) {
        overwrite_range(ranges[i][0], ranges[i][1]);
        check_recovers();
    }
}

Test(cache, a_truncated_file_is_repaired) {
    const off_t sizes[] = {40000, PAGE_SIZE, 1000, 50, 1};
    run_program(path, 20);
    for (size_t i = 0; i < RP_COUNT_OF(sizes); i++) {
        cr_assert_eq(truncate(path, sizes[i]), 0);
        check_recovers();
    }
}

Test(cache, a_damaged_schema_is_repaired) {
    run_program(path, 20);
    run_sql("ALTER TABLE entries RENAME COLUMN checksum TO checksun");
    check_recovers();
}

Test(cache, a_repair_reaches_those_who_have_the_file_open) {
    run_program(path, 20);
    rp_cache *other = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
    cr_assert(has(other, 0));
    overwrite_range(PAGE_SIZE, 3 * (size_t)PAGE_SIZE);
    check_recovers();
    cr_assert(has(other, 19));
    put(other, 20);
    cr_assert_eq(run_program(path, 21), 21);
    rp_cache_close(other);
    check_warning(NULL);
}

static void check_left_alone(const char *reason) {
    copy_file(path, scratch_path("before"));
    for (int round = 0; round < 2; round++) {
        cr_assert_eq(run_program(path, 3), 0);
        check_warning(round ? path : reason);
    }
    cr_assert(files_equal(path, scratch_path("before")));
}

Test(cache, a_newer_versions_file_is_left_alone) {
    run_program(path, 3);
    run_sql("PRAGMA user_version = 2");
    check_left_alone("newer version");
}

Test(cache, someone_elses_database_is_left_alone) {
    run_sql("PRAGMA journal_mode = wal; CREATE TABLE entries (diary)");
    check_left_alone("not a Reprise cache");
    cr_assert_not(file_exists(scratch_path("cache.db-wal")));
}

Test(cache, any_other_file_is_left_alone) {
    static const char text[5000] = "a thesis";
    overwrite_file(path, text, sizeof text);
    check_left_alone("not a Reprise cache");
    overwrite_file(path, text, 1);
    check_left_alone("not a Reprise cache");
    cr_assert_eq(mkfifo(scratch_path("fifo"), 0600), 0);
    cr_assert_eq(run_program(scratch_path("fifo"), 3), 0);
    check_warning("not a Reprise cache");
}

Test(cache, sixteen_cold_processes_at_once_all_store) {
    pid_t children[16];
    int gate[2];
    cr_assert_eq(pipe(gate), 0);
    for (int i = 0; i < 16; i++) {
        children[i] = fork();
        if (children[i] == 0) {
            close(gate[1]);
            bool started = read(gate[0], &(char){0}, 1) == 0;
            rp_cache *cache = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
            put(cache, i);
            bool stored = has(cache, i);
            rp_cache_close(cache);
            _exit(started && stored ? 0 : 1);
        }
    }
    close(gate[1]);
    for (int i = 0; i < 16; i++) {
        cr_expect_eq(exit_code_of(children[i]), 0);
    }
    check_warning(NULL);
    cr_assert_eq(run_program(path, 16), 16);
}

static void *use_from_a_thread(void *cache) {
    for (int number = 0; number < 600; number++) {
        if (!has(cache, number)) {
            put(cache, number);
        }
    }
    return NULL;
}

Test(cache, threads_share_one) {
    rp_cache *cache = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
    pthread_t threads[4];
    for (int i = 0; i < 4; i++) {
        cr_assert_eq(pthread_create(&threads[i], NULL, use_from_a_thread, cache), 0);
    }
    for (int i = 0; i < 4; i++) {
        pthread_join(threads[i], NULL);
    }
    rp_cache_close(cache);
    cr_assert_eq(run_program(path, 600), 600);
    check_warning(NULL);
}

Test(cache, a_held_write_lock_stops_only_storing_and_only_while_it_is_held) {
    run_program(path, 3);
    sqlite3 *holder = connect_and_run("BEGIN IMMEDIATE");
    rp_cache *cache = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
    for (int number = 0; number < 200; number++) {
        put(cache, number);
        cr_assert_eq(has(cache, number), number < 3);
    }
    check_warning("locked");
    sqlite3_close(holder);
    put(cache, 3);
    cr_assert(has(cache, 3));
    rp_cache_close(cache);
}

Test(cache, without_a_home_there_is_one_warning) {
    unsetenv("REPRISE_CACHE");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    cr_assert_eq(run_program(NULL, 3), 0);
    check_warning("REPRISE_CACHE");
}

/* Permissions do not bind root, so a child gives that up. */
static int run_in_read_only_folder(int count) {
    chmod(path, 0444);
    chmod(scratch_path("cache.db-wal"), 0444);
    chmod(scratch_path("cache.db-shm"), 0444);
    cr_assert_eq(chmod(scratch_path(""), 0555), 0);
    pid_t child = fork();
    if (child == 0) {
        _exit(getuid() == 0 && setuid(NOBODY) != 0 ? 255 : run_program(path, count));
    }
    int hits = exit_code_of(child);
    cr_assert_eq(chmod(scratch_path(""), 0700), 0);
    return hits;
}

Test(cache, an_empty_read_only_folder_costs_one_warning) {
    cr_assert_eq(run_in_read_only_folder(3), 0);
    check_warning(path);
    cr_assert_not(file_exists(path));
}

Test(cache, a_filled_read_only_folder_still_hits) {
    run_program(path, 3);
    cr_assert_eq(run_in_read_only_folder(3), 3);
    check_warning(NULL);
    cr_assert_eq(run_in_read_only_folder(6), 3);
    check_warning("without storing");
}

static int run_with_disk_of(rlim_t bytes, int count) {
    pid_t child = fork();
    if (child == 0) {
        signal(SIGXFSZ, SIG_IGN);
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, bytes});
        _exit(run_program(path, count));
    }
    return exit_code_of(child);
}

Test(cache, a_full_disk_costs_one_warning_and_deletes_nothing) {
    cr_assert_eq(run_with_disk_of(1000, 3), 0);
    check_warning(path);
    run_program(path, 3);
    check_warning(NULL);
    cr_assert_eq(run_with_disk_of(40000, 100), 3);
    check_warning("without storing");
    cr_assert_geq(run_program(path, 100), 3);
    cr_assert_eq(run_program(path, 100), 100);
    check_warning(NULL);
}
