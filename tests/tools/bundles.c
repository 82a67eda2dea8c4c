/* reprise compile and reprise cache, and the commands that take their bundles. */
#include "base/arithmetic.h"
#include "reprise/bundle.h"
#include "reprise/explain.h"
#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

TestSuite(bundles, .init = enter_scratch_folder, .timeout = 600);

/* Batches of 2, 2 and 1 rows, whose total is 1112. */
static rp_graph_id_text save_tally_and_rows(void) {
    SAVE_NPY("i.npy", RP_I64, RP_SHAPE(5), 0, 1, 2, 3, 0);
    return save_tally(RP_VARIES);
}

#define RUN_TALLY(...)                                                                             \
    check_tally(WORDS("reprise", "run", "--feed", "i=i.npy", "--json", __VA_ARGS__))

static void check_tally(const char *const *words) {
    run_program(words);
    cr_assert_eq(number_at("outputs/total"), 1112);
    cr_assert_eq(number_at("kernels_compiled"), 0);
}

Test(bundles, one_holds_several_targets_and_dims_and_is_the_same_every_time) {
    static const char *const targets[] = {"aarch64",
#ifdef RP_CUDA_MAJOR
                                          "sm_90",
#endif
                                          "x86-64-v3", "x86-64-v4"};
    rp_graph_id_text id = save_tally_and_rows();
    for (int round = 0; round < 2; round++) {
        setenv("REPRISE_THREADS", round ? "3" : "1", 1);
        RUN("reprise", "compile", "tally.rpg", "--target=x86-64-v3", "--target=x86-64-v4",
            "--target=aarch64", "--target", targets[1], "--set", "batch=2,any", "-o",
            round ? "again.rpb" : "tally.rpb");
    }
    cr_assert(files_equal("tally.rpb", "again.rpb"));
    CHECK_CONTAINS(last_output(), "code for batch = 2: aarch64");
    CHECK_CONTAINS(last_output(), "code for any batch: aarch64");

    RUN("reprise", "inspect", "tally.rpb", "--json");
    cr_assert_str_eq(text_at("graph_id"), id.text);
    cr_assert_str_eq(text_at("dims/0/name"), "batch");
    cr_assert_eq(json_array_size(json_at("targets")), RP_COUNT_OF(targets));
    for (size_t i = 0; i < RP_COUNT_OF(targets); i++) {
        cr_assert_str_eq(json_string_value(json_array_get(json_at("targets"), i)), targets[i]);
    }
    cr_assert_eq(json_array_size(json_at("graphs/0/plans")), 2 * RP_COUNT_OF(targets));
    cr_assert_eq(number_at("graphs/0/plans/0/dims/batch"), 2);
    if (rp_target_runs_here("x86-64-v3") || rp_target_runs_here("aarch64")) {
        RUN_TALLY("tally.rpg", "--bundle", "tally.rpb", "--no-jit");
    }
    cr_assert_not(file_exists("cache.db"));
}

/* Runs the command with which the latest error ends. */
static void follow_advice(void) {
    CHECK_CONTAINS(last_errors(), "add it with: reprise compile");
    char *advice = strdup(strstr(last_errors(), "reprise compile"));
    const char *words[16] = {strtok(advice, " \n")};
    for (size_t i = 1; i + 1 < RP_COUNT_OF(words); i++) {
        words[i] = strtok(NULL, " \n");
    }
    run_program(words);
    free(advice);
}

Test(bundles, the_command_that_a_miss_gives_adds_what_was_missing) {
    save_tally_and_rows();
    const char *other_graph = RP_TEST_DATA "/graph-version-1.rpg";
    RUN("reprise", "compile", other_graph, "-o", "all.rpb");
    for (int step = 1; step <= 3; step += 2) {
        RUN_FAILS(1, step == 1 ? "with batch = 2 has no code" : "with batch = 1 has no code",
                  "reprise", "run", "tally.rpg", "--feed=i=i.npy", "--bundle=all.rpb", "--no-jit");
        follow_advice();
        setenv("REPRISE_CACHE", "off", 1);
    }
    RUN_TALLY("tally.rpg", "--bundle", "all.rpb", "--no-jit");
    RUN("reprise", "inspect", "all.rpb", "--json");
    cr_assert_eq(json_array_size(json_at("graphs")), 2);
    RUN_FAILS(1, "--graph", "reprise", "inspect", "all.rpb", "--plan");
}

Test(bundles, a_bundle_carries_its_graphs_to_be_run_shown_and_compiled_again) {
    rp_graph_id_text id = save_tally_and_rows();
    RUN("reprise", "compile", "tally.rpg", "--set", "batch=777,1", "--set", "batch=2", "-o",
        "a.rpb");
    RUN_TALLY(id.text, "--bundle=a.rpb", "--no-jit", "--state=tally.state.safetensors",
              "--inputs=tally.inputs.safetensors");
    RUN("reprise", "check", "tally.rpg", "--bundle", "a.rpb", "--no-jit");
    RUN("reprise", "inspect", "a.rpb", "--graph", id.text);
    CHECK_CONTAINS(last_output(), "gather");
    RUN("reprise", "inspect", "a.rpb", "--plan");
    CHECK_CONTAINS(last_output(), "8 bytes, input i");
    RUN("reprise", "compile", "a.rpb", "-o", "b.rpb");
    cr_assert(files_equal("a.rpb", "b.rpb"));
    RUN("reprise", "compile", "a.rpb", "--set", "batch=any", "-o", "b.rpb", "--json");
    cr_assert(json_is_null(json_at("graphs/0/plans/3/dims/batch")), "%s", last_output());
}

Test(bundles, a_server_runs_its_bundles_and_tells_a_client_of_a_miss) {
    save_tally_and_rows();
    RUN("reprise", "compile", "tally.rpg", "--set", "batch=1,2", "-o", "a.rpb");
    server running = start_server_with(
        WORDS("reprise", "serve", "--listen", "127.0.0.1:0", "--bundle", "a.rpb", "--no-jit"));
    RUN_FAILS(1, "--set batch=3 -o a.rpb", "reprise", "run", "tally.rpg", "--device", running.url,
              "--feed", "i=i.npy", "--set", "batch=3");
    RUN_TALLY("tally.rpg", "--device", running.url);
    RUN_FAILS(2, "give --bundle to reprise serve", "reprise", "run", "tally.rpg", "--device",
              running.url, "--bundle", "a.rpb");
    stop_server(&running, SIGTERM);
}

Test(bundles, mistakes_are_named) {
    save_tally(RP_VARIES);
    RUN_FAILS(2, "GRAPH... is missing", "reprise", "compile", "-o", "a.rpb");
    RUN_FAILS(2, "-o BUNDLE is missing", "reprise", "compile", "tally.rpg");
    const char *const settings[] = {"batch", "batch=", "batch=1,", "batch=-1", "batch=1.5", "=1"};
    for (size_t i = 0; i < RP_COUNT_OF(settings); i++) {
        RUN_FAILS(2, "DIM=V1,V2", "reprise", "compile", "tally.rpg", "-o=a.rpb", "--set",
                  settings[i]);
    }
    RUN_FAILS(1, "dim named \"scale\"", "reprise", "compile", "tally.rpg", "-o=a.rpb",
              "--set=scale=1");
    RUN_FAILS(1, "batch cannot be", "reprise", "compile", "tally.rpg", "-o=a.rpb",
              "--set=batch=9223372036854775807");
    RUN_FAILS(1, "z80", "reprise", "compile", "tally.rpg", "-o=a.rpb", "--target=z80");
    RUN_FAILS(1, "absent.rpg", "reprise", "compile", "absent.rpg", "-o=a.rpb");
    RUN_FAILS(1, "absent/a.rpb", "reprise", "compile", "tally.rpg", "-o=absent/a.rpb");
    cr_assert_not(file_exists("a.rpb"));
    RUN_FAILS(1, "not a Reprise bundle", "reprise", "run", "tally.rpg", "--bundle=tally.rpg");
    RUN_FAILS(1, "not a Reprise bundle", "reprise", "serve", "--listen=127.0.0.1:0",
              "--bundle=tally.rpg");
    RUN_FAILS(2, "no action \"wash\"", "reprise", "cache", "wash");
    RUN_FAILS(2, "needs a BUNDLE", "reprise", "cache", "import");
    RUN_FAILS(2, "too many", "reprise", "cache", "clear", "other.db");
    RUN_FAILS(2, "go with prune", "reprise", "cache", "clear", "--max-bytes=1");
    RUN_FAILS(1, "has no graph", "reprise", "cache", "export", "a.rpb", "--json");
    setenv("REPRISE_CACHE", "off", 1);
    RUN_FAILS(1, "the cache is off", "reprise", "cache", "stats");
}

Test(bundles, compiling_draws_a_bar_on_a_terminal) {
    save_tally(RP_VARIES);
    int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
    int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY | O_CLOEXEC);
    const char *const *words = WORDS("reprise", "compile", "tally.rpg", "-o", "a.rpb");
    cr_assert_eq(finish_program(start_program(words, -1, screen)), 0);
    char shown[4096] = "";
    close(screen);
    cr_assert_gt(read(terminal, shown, sizeof shown - 1), 0);
    CHECK_CONTAINS(shown, "] 0/1  plans");
}

/* Runs a program, and asks its dynamic loader. */
static bool mapped_llvm(const char *const *words) {
    setenv("LD_DEBUG", "files", 1);
    cr_assert_eq(finish_program(start_program(words, -1, -1)), 0, "%s", last_errors());
    unsetenv("LD_DEBUG");
    return strstr(last_errors(), "libLLVM");
}

Test(bundles, a_first_step_from_a_bundle_maps_no_llvm_and_gives_the_same_bits) {
    setenv("REPRISE_CACHE", "off", 1);
    RUN("reprise-bench", "tiny", "--device=reference", "--first-step", "--save=tiny.rpg");
    RUN("reprise", "compile", "tiny.rpg", "-o", "tiny.rpb");
    cr_assert(mapped_llvm(WORDS("reprise", "run", "tiny.rpg", "--save-state=compiled")));
    setenv("REPRISE_CACHE", "empty.db", 1);
    cr_assert_not(mapped_llvm(
        WORDS("reprise", "run", "tiny.rpg", "--save-state=loaded", "--bundle=tiny.rpb")));
    cr_assert(files_equal("compiled", "loaded"));
    cr_assert_not(mapped_llvm(WORDS("reprise-bench", "tiny", "--first-step", "--bundle=tiny.rpb")));
}

/* From now on, programs use a copy of the library that has no module beside it, which is all that
 * REPRISE_LLVM=OFF changes. */
static void remove_the_code_generator(void) {
    cr_assert_eq(mkdir("lib", 0700), 0);
    copy_file(RP_TEST_PROGRAMS "/../lib/libreprise.so.0", "lib/libreprise.so.0");
    setenv("LD_LIBRARY_PATH", scratch_path("lib"), 1);
}

Test(bundles, they_run_where_there_is_no_code_generator) {
    save_tally_and_rows();
    RUN("reprise", "compile", "tally.rpg", "--set", "batch=1,2", "-o", "a.rpb");
    remove_the_code_generator();
    RUN_TALLY("tally.rpg", "--bundle", "a.rpb");
    RUN_FAILS(1, "cannot load the code generator", "reprise", "run", "tally.rpg", "--bundle=a.rpb",
              "--feed=i=i.npy", "--set=batch=3");
    CHECK_CONTAINS(last_errors(), "--set batch=3 -o a.rpb");
    RUN_FAILS(1, "cannot load the code generator", "reprise", "compile", "tally.rpg", "-o=b.rpb");
    CHECK_CONTAINS(last_errors(), "without LLVM");
    RUN("reprise", "cache", "import", "a.rpb");
    RUN_TALLY("tally.rpg");
}

Test(bundles, a_streams_graphs_are_exported_and_precompiled) {
    RUN("reprise-bench", "tiny", "--stream", "--duration=1", "--json");
    cr_assert_gt(number_at("kernels_compiled"), 0);
    RUN("reprise", "cache", "export", "used.rpb", "--json");
    double graph_count = number_at("graphs");
    double plan_count = number_at("plans");
    RUN("reprise", "inspect", "used.rpb", "--json");
    cr_assert(json_array_size(json_at("targets")) == 0 && number_at("kernels") == 0);
    RUN("reprise", "compile", "used.rpb", "-o", "app.rpb", "--json");
    cr_assert_eq((double)json_array_size(json_at("graphs")), graph_count);

    /* Each plan that it used is there, not only the generic ones. */
    size_t index = 0;
    const json_t *graph = NULL;
    json_array_foreach (json_at("graphs"), index, graph) {
        bool has_dims = json_array_size(json_object_get(graph, "dims")) > 0;
        plan_count -= (double)json_array_size(json_object_get(graph, "plans")) - has_dims;
    }
    cr_assert_eq(plan_count, 0);
    setenv("REPRISE_CACHE", "off", 1);
    RUN("reprise-bench", "tiny", "--stream", "--duration=1", "--bundle=app.rpb", "--no-jit");
}

Test(bundles, the_cache_is_measured_verified_pruned_and_cleared) {
    save_tally_and_rows();
    RUN("reprise", "run", "tally.rpg", "--feed", "i=i.npy", "--json");
    double kernels = number_at("kernels_compiled");
    const char *const actions[] = {"stats", "verify", "prune"};
    for (size_t i = 0; i < RP_COUNT_OF(actions); i++) {
        RUN("reprise", "cache", actions[i], "--json");
        cr_assert(number_at("graphs") == 1 && number_at("plans") == 2, "%s", last_output());
        cr_assert_eq(number_at("kernels"), kernels);
    }
    RUN_TALLY("tally.rpg", "--no-jit");
    RUN("reprise", "cache", "prune", "--max-bytes", "2000", "--json");
    cr_assert(number_at("content_bytes") > 0 && number_at("content_bytes") <= 2000);
    RUN("reprise", "cache", "clear");
    CHECK_CONTAINS(last_output(), "plans    0\n");
}

/* It has code for x86-64-v2 and aarch64. Under a later plan ABI it must still be compiled anew. */
Test(bundles, a_file_of_version_1_is_read) {
    const char *sample = RP_TEST_DATA "/bundle-version-1.rpb";
    RUN("reprise", "inspect", sample, "--json");
    char *id = strdup(text_at("graph_id"));
    bool runs = number_at("plan_abi") == rp_plan_abi();
    RUN("reprise", "compile", sample, "-o", "renewed.rpb");
    save_tally_and_rows();
    setenv("REPRISE_CACHE", "off", 1);
#define FROM_SAMPLE                                                                                \
    id, "--no-jit", "--state=tally.state.safetensors", "--inputs=tally.inputs.safetensors"
    RUN_TALLY(FROM_SAMPLE, "--bundle", "renewed.rpb");
    if (runs) {
        RUN_TALLY(FROM_SAMPLE, "--bundle", sample);
    } else {
        RUN_FAILS(1, "has code of plan ABI 1", "reprise", "run", FROM_SAMPLE, "--bundle", sample);
    }
    free(id);
}
