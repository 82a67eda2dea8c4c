/* Making bundles, and refusing files that are no sound ones. */
#include "tests/bundle/support.h"

#include "base/arithmetic.h"
#include "cache/database.h"
#include "compiler/abi.h"

#include <pthread.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

TestSuite(files, .init = prepare_folder, .timeout = 300);

typedef struct progress {
    pthread_t caller;
    size_t done[2]; /* of plans and of kernels */
    size_t total[2];
} progress;

static void note_progress(void *context, const char *things, size_t done, size_t total) {
    progress *seen = context;
    int phase = strcmp(things, "kernels") == 0;
    cr_assert(pthread_equal(pthread_self(), seen->caller));
    cr_assert(done >= seen->done[phase] && done <= total);
    seen->done[phase] = done;
    seen->total[phase] = total;
}

/* A matmul of [rows, inner] by [other, 8], which holds only if `inner` is `other`. */
static rp_graph *product_graph(void) {
    rp_capture *capture = rp_capture_begin();
    rp_dim rows = rp_capture_dim(capture, "rows");
    rp_tensor *x =
        rp_capture_input(capture, "x", RP_F32, RP_SHAPE(rows, rp_capture_dim(capture, "inner")));
    rp_tensor *w =
        rp_capture_input(capture, "w", RP_F32, RP_SHAPE(rp_capture_dim(capture, "other"), 8));
    rp_capture_output(capture, "y", rp_softmax(rp_matmul(x, w), 1));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

Test(files, the_bytes_depend_on_neither_threads_nor_order_nor_repeats) {
    rp_graph *sum = summing_graph();
    rp_graph *product = product_graph();
    const int64_t dims[] = {5, 16, 16};
    const rp_plan_request requests[] = {
        {sum, "aarch64", NULL},     {product, "x86-64-v4", dims}, {sum, "x86-64-v3", dims},
        {product, "aarch64", dims}, {sum, "aarch64", NULL},
    };
    progress seen = {.caller = pthread_self()};
    rp_bundle_options options = {.size = sizeof options, .threads = 1};
    CHECK_OK(rp_bundle_compile(requests, 4, &options, "one.rpb"));
    options = (rp_bundle_options){sizeof options, 7, note_progress, &seen};
    CHECK_OK(rp_bundle_compile(requests + 1, 4, &options, "seven.rpb"));
    cr_assert(files_equal("one.rpb", "seven.rpb"));
    CHECK_OK(rp_bundle_compile(requests, 5, NULL, "repeated.rpb"));
    cr_assert(files_equal("one.rpb", "repeated.rpb"));

    rp_bundle *bundle = NULL;
    CHECK_OK(rp_bundle_load("one.rpb", &bundle));
    cr_assert(rp_bundle_plan_count(bundle) == 4 && seen.done[0] == 4 && seen.total[0] == 4);
    cr_assert(seen.done[1] == rp_bundle_kernel_count(bundle) && seen.total[1] == seen.done[1]);
    cr_assert_null(rp_bundle_plan(bundle, 4).dims);
    rp_bundle_release(bundle);
    rp_graph_release(sum);
    rp_graph_release(product);
}

Test(files, a_request_that_cannot_be_met_leaves_the_previous_file) {
    COMPILE_SUMS("a.rpb", NULL, 1);
    copy_file("a.rpb", "before");
    rp_graph *graph = product_graph();
#define COMPILE(...) rp_bundle_compile(&(rp_plan_request){__VA_ARGS__}, 1, NULL, "a.rpb")
    CHECK_FAILS(COMPILE(graph, "z80", NULL), RP_NOT_FOUND, "z80");
    CHECK_FAILS(COMPILE(NULL, NULL, NULL), RP_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(COMPILE(graph, NULL, (int64_t[]){-2, 1, 1}), RP_INVALID_ARGUMENT,
                "rows cannot be -2");
    CHECK_FAILS(COMPILE(graph, NULL, (int64_t[]){2, 3, 4}), RP_INVALID_ARGUMENT, "matmul", "inner");
    CHECK_FAILS(COMPILE(graph, NULL, (int64_t[]){RP_VARIES, 3, 4}), RP_INVALID_ARGUMENT, "matmul",
                "inner");
    CHECK_FAILS(rp_bundle_compile(&(rp_plan_request){0}, 0, NULL, "a.rpb"), RP_INVALID_ARGUMENT,
                "no request");
    cr_assert(files_equal("a.rpb", "before"));
    CHECK_OK(COMPILE(graph, NULL, (int64_t[]){0, RP_VARIES, 4}));
    rp_graph_release(graph);
}

static rp_status try_bytes(const void *data, size_t size) {
    overwrite_file("tried.rpb", data, size);
    rp_bundle *bundle = NULL;
    rp_status status = rp_bundle_load("tried.rpb", &bundle);
    rp_bundle_release(bundle);
    return status;
}

Test(files, any_changed_missing_or_extra_byte_is_refused) {
    COMPILE_SUMS("a.rpb", NULL, 3);
    rp_writer file = content_of("a.rpb");
    CHECK_OK(try_bytes(file.data, file.size));
    for (size_t i = 0; i < file.size; i += i < 100 || i + 50 > file.size ? 1 : 41) {
        bool is_version = i >= 60 && i < 64;
        file.data[i] ^= 1 << i % 8;
        CHECK_FAILS(try_bytes(file.data, file.size), is_version ? RP_UNSUPPORTED : RP_CORRUPT,
                    "tried.rpb is ");
        file.data[i] ^= 1 << i % 8;
    }
    for (size_t size = 0; size < file.size; size += 512) {
        CHECK_FAILS(try_bytes(file.data, size), RP_CORRUPT, size ? "should have" : "not a Reprise");
    }
    CHECK_FAILS(try_bytes(file.data, file.size + 1), RP_CORRUPT, "should have");
    rp_writer_release(&file);
}

static void run_sql(const char *path, const char *sql) {
    sqlite3 *database = NULL;
    cr_assert_eq(sqlite3_open(path, &database), SQLITE_OK);
    cr_assert_eq(rp_database_execute(database, sql), SQLITE_OK);
    sqlite3_close(database);
}

/* Changes a bundle with SQLite, and gives it the right checksum again. */
static rp_status try_after_sql(const char *sql) {
    rp_writer file = content_of("a.rpb");
    overwrite_file("edited", file.data, file.size - 8);
    rp_writer_release(&file);
    run_sql("edited", sql);
    file = content_of("edited");
    rp_write_u64(&file, XXH3_64bits(file.data, file.size));
    rp_status status = try_bytes(file.data, file.size);
    rp_writer_release(&file);
    return status;
}

Test(files, the_files_checksum_vouches_for_nothing_inside) {
    COMPILE_SUMS("a.rpb", NULL, 3);
    CHECK_OK(try_after_sql("VACUUM"));
    CHECK_FAILS(try_after_sql("UPDATE entries SET content = zeroblob(size) WHERE kind = 3"),
                RP_CORRUPT, "an entry's checksum");
    CHECK_FAILS(try_after_sql("DELETE FROM entries WHERE kind = 1"), RP_CORRUPT, "what it lists");
    CHECK_FAILS(try_after_sql("DELETE FROM entries WHERE kind = 2"), RP_CORRUPT, "what it lists");
    CHECK_FAILS(try_after_sql("DELETE FROM entries"), RP_CORRUPT, "no plan");
    CHECK_FAILS(
        try_after_sql("ALTER TABLE entries RENAME TO t; CREATE VIEW entries AS SELECT * FROM t"),
        RP_CORRUPT, "table of entries");
    CHECK_FAILS(try_after_sql("PRAGMA user_version = 2"), RP_UNSUPPORTED, "tried.rpb", "version 2",
                "reads version 1");
}

Test(files, a_foreign_file_is_refused_for_what_it_is_and_a_bundle_is_no_cache) {
    rp_bundle *bundle = NULL;
    COMPILE_SUMS("a.rpb", NULL, 3);
    CHECK_OK(rp_cache_import("cache.db", "a.rpb"));
    CHECK_FAILS(rp_bundle_load("cache.db", &bundle), RP_CORRUPT,
                "not a Reprise bundle, but a cache");
    run_sql("diary.db", "CREATE TABLE entries (day)");
    CHECK_FAILS(rp_bundle_load("diary.db", &bundle), RP_CORRUPT, "another SQLite database");
    CHECK_FAILS(rp_bundle_load(RP_TEST_DATA "/graph-version-1.rpg", &bundle), RP_CORRUPT,
                "not a Reprise bundle");
    CHECK_FAILS(rp_bundle_load(".", &bundle), RP_INVALID_ARGUMENT, "folder");

    copy_file("a.rpb", "before");
    CHECK_FAILS(rp_cache_clear("a.rpb"), RP_INVALID_ARGUMENT, "not a Reprise cache");
    cr_assert(files_equal("a.rpb", "before"));
}

static void shorten_plans(rp_cache_entry *entry, uint8_t *content) {
    (void)content;
    entry->content.size -= entry->kind == RP_CACHE_PLAN;
}

static void spoil_kernels(rp_cache_entry *entry, uint8_t *content) {
    content[0] ^= entry->kind == RP_CACHE_KERNEL;
}

static void misfile_kernels(rp_cache_entry *entry, uint8_t *content) {
    (void)content;
    entry->key.bytes[0] ^= entry->kind == RP_CACHE_KERNEL;
}

Test(files, content_that_cannot_be_loaded_is_an_error_even_with_jit) {
    const struct {
        void (*change)(rp_cache_entry *, uint8_t *);
        const char *reason;
    } faults[] = {{shorten_plans, "a plan does not fit"},
                  {spoil_kernels, "cannot be loaded"},
                  {misfile_kernels, "a kernel is missing"}};
    for (size_t i = 0; i < RP_COUNT_OF(faults); i++) {
        COMPILE_SUMS("a.rpb", NULL, 3);
        forge("a.rpb", faults[i].change);
        rp_device *device = open_cpu("a.rpb", "off", false);
        CHECK_FAILS(sum_ones(device, 3), RP_CORRUPT, "a.rpb is damaged", faults[i].reason);
        rp_device_release(device);
    }
}

/* Were such a plan read, it would not fit. */
static void pretend_another_abi(rp_cache_entry *entry, uint8_t *content) {
    shorten_plans(entry, content);
    if (entry->kind == RP_CACHE_LISTING) {
        content[offsetof(rp_listing, abi)] = RP_PLAN_ABI + 1;
    }
}

Test(files, code_of_another_abi_is_compiled_anew_or_named) {
    COMPILE_SUMS("a.rpb", NULL, 3);
    forge("a.rpb", pretend_another_abi);
    rp_device *device = open_cpu("a.rpb", "off", true);
    CHECK_FAILS(sum_ones(device, 3), RP_NOT_FOUND, "a.rpb has code of plan ABI",
                "reprise compile a.rpb -o a.rpb");
    rp_device_release(device);
    CHECK_FAILS(rp_cache_import("cache.db", "a.rpb"), RP_UNSUPPORTED, "plan ABI");
    device = open_cpu("a.rpb", "off", false);
    CHECK_OK(sum_ones(device, 3));
    cr_assert_eq(counter_of(device, RP_COUNTER_PLANS_BUILT), 1);
    rp_device_release(device);
    check_logged("plan ABI");
}

/* Permissions do not bind root, so the child gives that up. */
Test(files, a_read_only_folder_is_enough) {
    enum {
        NOBODY = 65534
    };
    COMPILE_SUMS("a.rpb", NULL, 3);
    cr_assert(chmod("a.rpb", 0444) == 0 && chmod(".", 0555) == 0);
    pid_t child = fork();
    if (child == 0) {
        bool is_bound = getuid() != 0 || setuid(NOBODY) == 0;
        _exit(is_bound && !sum_ones(open_cpu("a.rpb", "cache.db", true), 3) ? 0 : 1);
    }
    int status = -1;
    cr_assert(waitpid(child, &status, 0) == child && chmod(".", 0700) == 0);
    cr_assert_eq(status, 0);
    check_logged(NULL);
}
