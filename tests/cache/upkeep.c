/* The calls of reprise/cache.h, and what is left after a SIGKILL. */
#include "tests/cache/support.h"

#include "base/arithmetic.h"
#include "cache/upkeep.h"
#include "reprise/cache.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(upkeep, .init = capture_log, .timeout = 300);

static rp_cache_summary summary(void) {
    rp_cache_summary found;
    CHECK_OK(rp_cache_summarise(path, &found));
    return found;
}

Test(upkeep, a_missing_file_is_an_empty_cache_and_stays_missing) {
    CHECK_OK(rp_cache_verify(path));
    CHECK_OK(rp_cache_prune(path, 0, 0));
    CHECK_OK(rp_cache_clear(path));
    cr_assert_eq(summary().entries, 0);
    cr_assert_str_eq(summary().path, path);
    cr_assert_not(file_exists(path));
}

Test(upkeep, verify_finds_a_damaged_entry_and_prune_drops_it) {
    run_program(path, 20);
    CHECK_OK(rp_cache_verify(path));
    run_sql("UPDATE entries SET content = zeroblob(size) WHERE rowid IN (3, 4)");
    CHECK_FAILS(rp_cache_verify(path), RP_CORRUPT, path, "2 entries are damaged");
    cr_assert_eq(summary().kernels, 20);
    CHECK_OK(rp_cache_prune(path, UINT64_MAX, UINT64_MAX));
    CHECK_OK(rp_cache_verify(path));
    cr_assert_eq(summary().content_bytes, (uint64_t)18 * ENTRY_SIZE);
    cr_assert_eq(run_program(path, 20), 18);
    check_warning(NULL);
}

Test(upkeep, verify_finds_a_damaged_file_and_clear_empties_it) {
    /* The header, the table's root, and the index that no look-up reads. */
    const size_t pages[] = {0, 1, 3};
    for (size_t i = 0; i < RP_COUNT_OF(pages); i++) {
        run_program(path, 20);
        overwrite_range(pages[i] * PAGE_SIZE, PAGE_SIZE);
        CHECK_FAILS(rp_cache_verify(path), RP_CORRUPT, path, "the file is damaged");
        CHECK_OK(rp_cache_clear(path));
        CHECK_OK(rp_cache_verify(path));
        cr_assert_eq(summary().entries, 0);
    }
    check_warning(NULL);
}

Test(upkeep, prune_goes_by_age_and_then_by_size_and_shrinks_the_file) {
    run_program(path, 100);
    uint64_t full = summary().file_bytes;
    run_sql("UPDATE entries SET used = used - 7200000000 WHERE rowid <= 10");
    CHECK_OK(rp_cache_prune(path, UINT64_MAX, 8000));
    cr_assert_eq(summary().kernels, 100);
    CHECK_OK(rp_cache_prune(path, UINT64_MAX, 7000));
    cr_assert_eq(summary().kernels, 90);

    rp_cache *in_use = rp_cache_open(path, RP_CACHE_DEFAULT_LIMIT);
    cr_assert(has(in_use, 94));
    CHECK_OK(rp_cache_prune(path, (uint64_t)5 * ENTRY_SIZE + 1, UINT64_MAX));
    cr_assert(summary().kernels == 5 && has(in_use, 95) && !has(in_use, 94));
    cr_assert_lt(summary().file_bytes, full / 4);
    CHECK_OK(rp_cache_clear(path));
    cr_assert_not(has(in_use, 95));
    put(in_use, 1);
    rp_cache_close(in_use);
    cr_assert_eq(summary().kernels, 1);
    CHECK_OK(rp_cache_prune(path, 0, UINT64_MAX));
    cr_assert_eq(summary().entries, 0);
    check_warning(NULL);
}

static void check_refused(rp_code code, const char *reason) {
    copy_file(path, scratch_path("before"));
    rp_cache_entries entries = {0};
    CHECK_FAILS(rp_cache_summarise(path, &(rp_cache_summary){0}), code, path, reason);
    CHECK_FAILS(rp_cache_verify(path), code, path, reason);
    CHECK_FAILS(rp_cache_prune(path, 0, 0), code, path, reason);
    CHECK_FAILS(rp_cache_clear(path), code, path, reason);
    CHECK_FAILS(rp_cache_read_all(path, RP_CACHE_KERNEL, &entries), code, path, reason);
    CHECK_FAILS(rp_cache_write_all(path, &entries), code, path, reason);
    cr_assert(files_equal(path, scratch_path("before")));
}

Test(upkeep, a_newer_versions_file_is_refused_by_name_and_left_alone) {
    run_program(path, 3);
    run_sql("PRAGMA user_version = 2");
    check_refused(RP_UNSUPPORTED, "newer version");
}

Test(upkeep, so_is_one_whose_new_version_is_still_in_the_log) {
    run_program(path, 3);
    sqlite3 *newer = connect_and_run("PRAGMA user_version = 2");
    CHECK_FAILS(rp_cache_clear(path), RP_UNSUPPORTED, path, "newer version");
    sqlite3_close(newer);
    run_sql("PRAGMA user_version = 1");
    cr_assert_eq(run_program(path, 3), 3);
}

Test(upkeep, any_other_file_is_refused_and_left_alone) {
    static const char text[5000] = "a thesis";
    overwrite_file(path, text, sizeof text);
    check_refused(RP_INVALID_ARGUMENT, "not a Reprise cache");
}

enum {
    BATCH = 4,
    SMALL_LIMIT = 50 * ENTRY_SIZE
};

/* Stores, evicts and prunes, from the making of the file on, until it is killed. */
static _Noreturn void churn(int first) {
    for (int number = first;; number += BATCH) {
        rp_cache *cache = rp_cache_open(path, SMALL_LIMIT);
        uint8_t contents[BATCH][ENTRY_SIZE];
        rp_cache_entry entries[BATCH];
        for (int i = 0; i < BATCH; i++) {
            make_content(number + i, contents[i]);
            entries[i] =
                (rp_cache_entry){RP_CACHE_KERNEL, key_of(number + i), {contents[i], ENTRY_SIZE}};
        }
        rp_cache_put(cache, entries, BATCH);
        rp_cache_close(cache);
        if (number % (8 * BATCH) == 0) {
            rp_status_free(rp_cache_prune(path, SMALL_LIMIT, UINT64_MAX));
        }
    }
}

Test(upkeep, a_sigkill_at_any_moment_leaves_a_sound_cache_within_its_limit) {
    uint64_t most_entries = 0;
    for (int round = 0; round < 120; round++) {
        if (round < 40) {
            unlink(path);
            unlink(scratch_path("cache.db-wal"));
            unlink(scratch_path("cache.db-shm"));
        }
        pid_t child = fork();
        cr_assert_geq(child, 0);
        if (child == 0) {
            churn(round * 32 * BATCH);
        }
        usleep((useconds_t)round * 125);
        cr_assert(kill(child, SIGKILL) == 0 && waitpid(child, NULL, 0) == child);
        CHECK_OK(rp_cache_verify(path));
        rp_cache_summary left = summary();
        cr_assert_leq(left.content_bytes, SMALL_LIMIT);
        /* Before the first eviction, a batch is there whole or not at all. */
        cr_assert(left.entries % BATCH == 0 || left.entries > 40, "%d entries", (int)left.entries);
        most_entries = left.entries > most_entries ? left.entries : most_entries;
    }
    cr_assert_gt(most_entries, 0);
    run_program(path, 3);
    cr_assert_eq(run_program(path, 3), 3);
    check_warning(NULL);
}
