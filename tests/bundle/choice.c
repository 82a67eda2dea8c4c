/* Which code a device with bundles runs, and what it says when there is none. */
#include "tests/bundle/support.h"

#include "base/arithmetic.h"
#include "cache/database.h"
#include "engine/supplier.h"

#include <stdio.h>

TestSuite(choice, .init = prepare_folder, .timeout = 300);

/* "target n" of the plan that a machine of that target would run at `n`, or "none". */
static const char *offer_for(const char *machine, const char *const *bundles, size_t count,
                             int64_t n) {
    static char text[64];
    const rp_device_options options = {.bundles = bundles, .bundle_count = count, .no_jit = true};
    const rp_target *target = NULL;
    rp_supplier supplier;
    CHECK_OK(rp_target_find(machine, &target));
    CHECK_OK(rp_supplier_open(&options, NULL, target, 1, &supplier));
    rp_graph *graph = summing_graph();
    rp_offer offer = rp_supplier_offer(&supplier, graph, &n);
    snprintf(text, sizeof text, offer.listing ? "%s %d" : "none",
             offer.listing ? offer.target->name : "",
             offer.listing ? (int)*offer.listing->dims : 0);
    rp_offer_release(&offer);
    rp_graph_release(graph);
    rp_supplier_close(&supplier);
    return text;
}

Test(choice, exact_dims_come_first_and_then_the_best_target_that_the_machine_runs) {
    const char *const bundles[] = {"v2.rpb", "v4.rpb", "v3.rpb", "arm.rpb"};
    COMPILE_SUMS("v2.rpb", "x86-64-v2", RP_VARIES, 5, 6);
    COMPILE_SUMS("v3.rpb", "x86-64-v3", RP_VARIES, 5);
    COMPILE_SUMS("v4.rpb", "x86-64-v4", RP_VARIES, 5);
    COMPILE_SUMS("arm.rpb", "aarch64", 5);
    cr_assert_str_eq(offer_for("x86-64-v4", bundles, 4, 5), "x86-64-v4 5");
    cr_assert_str_eq(offer_for("x86-64-v3", bundles, 4, 5), "x86-64-v3 5");
    cr_assert_str_eq(offer_for("x86-64-v2", bundles, 4, 5), "x86-64-v2 5");
    cr_assert_str_eq(offer_for("x86-64-v4", bundles, 4, 6), "x86-64-v2 6");
    cr_assert_str_eq(offer_for("x86-64-v3", bundles, 4, 7), "x86-64-v3 -1");
    cr_assert_str_eq(offer_for("x86-64-v3", &bundles[1], 1, 5), "none");
    cr_assert_str_eq(offer_for("aarch64", bundles, 4, 5), "aarch64 5");
    cr_assert_str_eq(offer_for("aarch64", bundles, 4, 7), "none");
    cr_assert_str_eq(offer_for("sm_90", bundles, 4, 5), "none");
}

static void check_sums_without_compiling(rp_device *device, int64_t first, int64_t last) {
    for (int64_t n = first; n <= last; n++) {
        CHECK_OK(sum_ones(device, n));
    }
    cr_assert_eq(counter_of(device, RP_COUNTER_PLANS_BUILT), 0);
    rp_device_release(device);
}

Test(choice, a_generic_plan_serves_a_session_that_would_have_specialised) {
    COMPILE_SUMS("any.rpb", NULL, RP_VARIES);
    check_sums_without_compiling(open_cpu("any.rpb", "cache.db", true), 0, 40);
    check_sums_without_compiling(open_cpu("any.rpb", "cache.db", false), 0, 40);
    cr_assert_not(file_exists("cache.db"));
    check_logged(NULL);
}

Test(choice, exact_plans_serve_a_session_that_would_have_gone_generic) {
    COMPILE_SUMS("seven.rpb", NULL, 1, 2, 3, 4, 5, 6, 7);
    check_sums_without_compiling(open_cpu("seven.rpb", "off", true), 1, 7);
    check_sums_without_compiling(open_cpu("seven.rpb", "off", false), 1, 7);
}

Test(choice, other_dims_are_compiled_as_if_there_were_no_bundle) {
    COMPILE_SUMS("two.rpb", NULL, 1, 2);
    rp_device *device = open_cpu("two.rpb", "off", false);
    for (int64_t n = 1; n < 30; n++) {
        CHECK_OK(sum_ones(device, n));
        cr_assert_eq(counter_of(device, RP_COUNTER_PLANS_BUILT), rp_clamp_i64(n - 2, 0, 5));
    }
    rp_device_release(device);
}

Test(choice, a_miss_names_graph_dims_target_and_command_and_costs_one_step) {
    COMPILE_SUMS("it's.rpb", NULL, 1, 2, 3, 4, 5);
    const rp_target *native = NULL;
    CHECK_OK(rp_target_find(NULL, &native));
    rp_graph *graph = summing_graph();
    char command[200];
    snprintf(command, sizeof command,
             "reprise compile 'it'\\''s.rpb' %s --target %s --set n=9 -o 'it'\\''s.rpb'",
             rp_graph_id_format(graph->id).text, native->name);
    rp_graph_release(graph);
    rp_device *device = open_cpu("it's.rpb", "off", true);
    for (int64_t n = 1; n <= 5; n++) {
        CHECK_OK(sum_ones(device, n));
        CHECK_FAILS(sum_ones(device, 9), RP_NOT_FOUND, "with n = 9 has no code for", command);
    }
    rp_device_release(device);
}

static const char *other_architecture(void) {
    return rp_target_runs_here("aarch64") ? "x86-64-v2" : "aarch64";
}

Test(choice, a_bundle_for_another_machine_is_named_with_its_targets) {
    COMPILE_SUMS("other.rpb", other_architecture(), 3);
    rp_device *device = open_cpu("other.rpb", "off", true);
    CHECK_FAILS(sum_ones(device, 3), RP_NOT_FOUND, "other.rpb has no code that runs on",
                other_architecture());
    rp_device_release(device);
    device = open_cpu("other.rpb", "off", false);
    CHECK_OK(sum_ones(device, 3));
    rp_device_release(device);
    check_logged("other.rpb has no code that runs on");
}

Test(choice, without_jit_the_cache_still_serves_whatever_plan_covers_the_dims) {
    rp_device *device = open_cpu(NULL, "cache.db", true);
    CHECK_FAILS(sum_ones(device, 20), RP_NOT_FOUND, "n=20 -o BUNDLE.rpb");
    rp_device_release(device);
    device = open_cpu(NULL, "cache.db", false);
    for (int64_t n = 1; n <= 5; n++) {
        CHECK_OK(sum_ones(device, n));
    }
    rp_device_release(device);
    check_sums_without_compiling(open_cpu(NULL, "cache.db", true), 0, 20);
}

Test(choice, an_imported_bundle_serves_until_the_cache_drops_it) {
    COMPILE_SUMS("any.rpb", NULL, RP_VARIES);
    CHECK_OK(rp_cache_import("cache.db", "any.rpb"));
    check_sums_without_compiling(open_cpu(NULL, "cache.db", true), 0, 9);
    check_sums_without_compiling(open_cpu(NULL, "cache.db", false), 0, 9);

    sqlite3 *database = NULL;
    cr_assert_eq(sqlite3_open("cache.db", &database), SQLITE_OK);
    cr_assert_eq(rp_database_execute(database, "DELETE FROM entries WHERE kind = 3"), SQLITE_OK);
    sqlite3_close(database);
    rp_device *device = open_cpu(NULL, "cache.db", true);
    CHECK_FAILS(sum_ones(device, 3), RP_NOT_FOUND, "has no code");
    rp_device_release(device);
    device = open_cpu(NULL, "cache.db", false);
    CHECK_OK(sum_ones(device, 3));
    rp_device_release(device);
    check_logged(NULL);
}

static rp_status audit_sum(const char *bundle, rp_audit *out_audit) {
    rp_device *device = open_cpu(bundle, "off", true);
    rp_replay *replay = replay_of(device, summing_graph());
    WRITE(replay, "x", RP_F32, RP_SHAPE(77), 1);
    rp_status status = rp_replay_audit(replay, out_audit);
    rp_replay_release(replay);
    rp_device_release(device);
    return status;
}

/* Every key holds the compiler's hash. A plan names its kernels' keys, so those stay. */
static void pretend_another_compiler(rp_cache_entry *entry, uint8_t *content) {
    if (entry->kind == RP_CACHE_PLAN) {
        entry->key.bytes[0] ^= 1;
    } else if (entry->kind == RP_CACHE_LISTING) {
        content[offsetof(rp_listing, plan)] ^= 1;
    }
}

Test(choice, the_audit_follows_the_bundles_target_and_dims_but_not_another_compiler) {
    COMPILE_SUMS("least.rpb", rp_target_runs_here("aarch64") ? "aarch64" : "x86-64-v2", RP_VARIES);
    rp_audit audit = {0};
    CHECK_OK(audit_sum("least.rpb", &audit));
    cr_assert(audit.verdict == RP_VERDICT_CLEAN && audit.launches > 0, "%s", audit.message);

    forge("least.rpb", pretend_another_compiler);
    check_sums_without_compiling(open_cpu("least.rpb", "off", true), 3, 4);
    CHECK_FAILS(audit_sum("least.rpb", &audit), RP_UNSUPPORTED, "another build");
}

Test(choice, the_options_are_checked) {
    COMPILE_SUMS("a.rpb", NULL, 1);
    const char *const paths[] = {"a.rpb", "absent.rpb", NULL};
    rp_device_options options = {.size = sizeof options, .bundles = paths, .bundle_count = 3};
    rp_device *device = NULL;
    rp_device *again = NULL;
    CHECK_FAILS(rp_device_open("cpu", &options, &device), RP_INVALID_ARGUMENT, "index 2");
    options.bundle_count = 2;
    CHECK_FAILS(rp_device_open("cpu", &options, &device), RP_NOT_FOUND, "absent.rpb");
    options.bundle_count = 1;
    hosted_device *hosted = host_device("reference", NULL);
    CHECK_FAILS(rp_device_open(hosted_url(hosted), &options, &device), RP_INVALID_ARGUMENT,
                "only the server can set its bundles");
    stop_hosting(hosted);

    CHECK_OK(rp_device_open("cpu", &options, &device));
    CHECK_OK(rp_device_open("cpu", &options, &again));
    rp_device_release(again);
    options.no_jit = true;
    CHECK_FAILS(rp_device_open("cpu", &options, &again), RP_INVALID_ARGUMENT, "no_jit");
    options = (rp_device_options){.size = sizeof options, .bundles = &paths[1], .bundle_count = 1};
    CHECK_FAILS(rp_device_open("cpu", &options, &again), RP_INVALID_ARGUMENT, "lacks absent.rpb");
    rp_device_release(device);
}
