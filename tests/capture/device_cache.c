/* The same bits whatever the cache, the thread count or the distance to the device. */
#include "tests/capture/device_support.h"

#include "tests/support/files.h"

#include <signal.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(device_cache, .timeout = 300);

typedef struct setting {
    const char *name;
    const char *cache;
    const char *target;
    int threads;
    bool remote;
    int steps;
} setting;

/* Trains, saves the state as `path`, and gives the number of kernels that were compiled. */
static uint64_t train_and_save(setting how, const char *path) {
    const rp_device_options options = {
        .size = sizeof options, .threads = how.threads, .cache = how.cache, .target = how.target};
    hosted_device *hosted = how.remote ? host_device(how.name, &options) : NULL;
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(hosted ? hosted_url(hosted) : how.name, &options, &device));
    rp_replay *replay = classifier_replay(device);
    train_classifier(replay, 0, how.steps);
    CHECK_OK(rp_device_sync(device));
    CHECK_OK(rp_replay_save_state(replay, path));
    uint64_t compiled = counter_of(device, RP_COUNTER_KERNELS_COMPILED);
    rp_replay_release(replay);
    rp_device_release(device);
    stop_hosting(hosted);
    return compiled;
}

/* Gives the number of kernels that were compiled. */
static uint64_t train_and_compare(setting how, const char *expected) {
    const char *path = scratch_path("again");
    uint64_t compiled = train_and_save(how, path);
    cr_assert(files_equal(path, expected), "other bits with %d threads, %s, and the cache %s",
              how.threads, how.remote ? "remote" : "local", how.cache);
    return compiled;
}

/* Ten steps have six batch sizes, so they go through specialised and generic programs. */
static void check_same_bits_everywhere(const char *name) {
    const char *expected = scratch_path("expected");
    const char *cache = scratch_path("cache.db");
    train_and_save((setting){name, "off", .threads = 1, .steps = 10}, expected);
    train_and_compare((setting){name, cache, .threads = 2, .remote = true, .steps = 10}, expected);
    for (int choice = 0; choice < 4; choice++) {
        setting warm = {name, cache, .threads = 1 + choice % 2, .remote = choice / 2, .steps = 10};
        cr_assert_eq(train_and_compare(warm, expected), 0);
    }
}

Test(device_cache, training_gives_the_same_bits_everywhere_on_reference) {
    check_same_bits_everywhere("reference");
}

Test(device_cache, training_gives_the_same_bits_everywhere_on_cpu) {
    check_same_bits_everywhere("cpu");
}

DEVICE_TEST(device_cache, training_lowers_the_loss) {
    rp_replay *replay = classifier_replay(device);
    double first = 0;
    double last = 0;
    train_classifier(replay, 0, 1);
    CHECK_OK(rp_replay_item(replay, "loss", &first));
    train_classifier(replay, 1, 9);
    CHECK_OK(rp_replay_item(replay, "loss", &last));
    cr_assert_lt(last, first / 4, "from %g to %g", first, last);
    rp_replay_release(replay);
}

static bool maps_llvm(void) {
    FILE *maps = fopen("/proc/self/maps", "re");
    char line[1024];
    bool found = false;
    cr_assert_not_null(maps);
    while (!found && fgets(line, sizeof line, maps)) {
        found = strstr(line, "libLLVM") != NULL;
    }
    fclose(maps);
    return found;
}

static setting one_step_on_cpu(const char *cache) {
    return (setting){"cpu", cache, .steps = 1};
}

/* The child exits with 0 if it mapped LLVM exactly when it compiled something. */
static pid_t train_in_child(const char *cache, const char *path) {
    pid_t child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        bool compiled = train_and_save(one_step_on_cpu(cache), path) > 0;
        _exit(compiled == maps_llvm() ? 0 : 1);
    }
    return child;
}

static void check_exits_well(pid_t child) {
    int status = -1;
    cr_assert_eq(waitpid(child, &status, 0), child);
    cr_assert_eq(status, 0);
}

Test(device_cache, a_second_process_compiles_nothing_and_maps_no_llvm_on_cpu) {
    const char *expected = scratch_path("expected");
    const char *cache = scratch_path("cache.db");
    check_exits_well(train_in_child(cache, expected));
    cr_assert_eq(train_and_compare(one_step_on_cpu(cache), expected), 0);
    cr_assert_not(maps_llvm());
}

Test(device_cache, sixteen_cold_processes_at_once_all_succeed_on_cpu) {
    enum {
        PROCESSES = 16
    };
    const char *cache = scratch_path("cache.db");
    const char *paths[PROCESSES];
    pid_t children[PROCESSES];
    for (int index = 0; index < PROCESSES; index++) {
        paths[index] = scratch_path((char[]){(char)('a' + index), 0});
        children[index] = train_in_child(cache, paths[index]);
    }
    for (int index = 0; index < PROCESSES; index++) {
        check_exits_well(children[index]);
        cr_assert(files_equal(paths[index], paths[0]));
    }
    cr_assert_eq(train_and_compare(one_step_on_cpu(cache), paths[0]), 0);
}

static void run_sql(const char *cache, const char *statement) {
    sqlite3 *database = NULL;
    cr_assert_eq(sqlite3_open(cache, &database), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(database, statement, NULL, NULL, NULL), SQLITE_OK);
    sqlite3_close(database);
}

static void change_a_byte_of_each_kernel(const char *cache) {
    run_sql(cache,
            "UPDATE entries SET content = CAST(substr(content, 1, 99) || "
            "iif(substr(content, 100, 1) = x'41', 'B', 'A') || substr(content, 101) AS BLOB) "
            "WHERE kind = 3");
}

static void overwrite_pages(const char *cache) {
    rp_writer content = content_of(cache);
    memset(content.data + 4096, 0x5a, content.size - 4096);
    overwrite_file(cache, content.data, content.size);
    rp_writer_release(&content);
}

static void cut_the_file_short(const char *cache) {
    cr_assert_eq(truncate(cache, 6000), 0);
}

Test(device_cache, a_damaged_cache_gives_the_right_result_and_a_hit_next_time_on_cpu) {
    void (*const damages[])(const char *) = {change_a_byte_of_each_kernel, overwrite_pages,
                                             cut_the_file_short};
    const char *expected = scratch_path("expected");
    const char *cache = scratch_path("cache.db");
    setenv("REPRISE_LOG", "error", 1);
    cr_assert_gt(train_and_save(one_step_on_cpu(cache), expected), 0);
    for (size_t index = 0; index < sizeof damages / sizeof *damages; index++) {
        run_sql(cache, "PRAGMA wal_checkpoint(TRUNCATE)");
        damages[index](cache);
        cr_assert_gt(train_and_compare(one_step_on_cpu(cache), expected), 0, "damage %zu", index);
        cr_assert_eq(train_and_compare(one_step_on_cpu(cache), expected), 0, "damage %zu", index);
    }
}

static void check_sum(const char *name, const char *cache, int count) {
    const rp_device_options options = {.size = sizeof options, .cache = cache, .separate = true};
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(name, &options, &device));
    rp_replay *replay = summing_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(count), 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", count);
    rp_replay_release(replay);
    rp_device_release(device);
}

static void check_sums_with_troubled_caches(const char *name) {
    setenv("REPRISE_LOG", "error", 1);
    unsetenv("REPRISE_CACHE");
    unsetenv("XDG_CACHE_HOME");
    unsetenv("HOME");
    check_sum(name, NULL, 2);

    sqlite3 *holder = NULL;
    cr_assert_eq(sqlite3_open(scratch_path("locked.db"), &holder), SQLITE_OK);
    cr_assert_eq(sqlite3_exec(holder, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
    check_sum(name, scratch_path("locked.db"), 3);
    sqlite3_close(holder);

    signal(SIGXFSZ, SIG_IGN);
    cr_assert_eq(setrlimit(RLIMIT_FSIZE, &(struct rlimit){1000, 1000}), 0);
    check_sum(name, scratch_path("full.db"), 4);
}

Test(device_cache, no_home_a_held_lock_or_a_full_disk_does_not_change_the_result_on_reference) {
    check_sums_with_troubled_caches("reference");
}

Test(device_cache, no_home_a_held_lock_or_a_full_disk_does_not_change_the_result_on_cpu) {
    check_sums_with_troubled_caches("cpu");
}

Test(device_cache, a_cache_that_cannot_be_made_does_not_change_the_result_on_cpu) {
    const char *expected = scratch_path("expected");
    setenv("REPRISE_LOG", "error", 1);
    train_and_save(one_step_on_cpu("off"), expected);
    const char *beneath_a_file = scratch_path("expected/cache.db");
    cr_assert_gt(train_and_compare(one_step_on_cpu(beneath_a_file), expected), 0);
}

#ifdef __x86_64__
Test(device_cache, code_for_a_wider_target_is_a_miss_on_cpu) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) {
        cr_skip_test("this machine runs only one target");
    }
    setting how = one_step_on_cpu(scratch_path("cache.db"));
    how.target = "x86-64-v3";
    train_and_save(how, scratch_path("wide"));
    how.target = "x86-64-v2";
    cr_assert_gt(train_and_save(how, scratch_path("narrow")), 0);
}
#endif
