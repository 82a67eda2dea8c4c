#include "cache/cache.h"
#include "compiler/compile.h"
#include "tests/capture/steps.h"
#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

TestSuite(check, .init = enter_scratch_folder, .timeout = 600);

/* A finding is a result, so it goes to standard output. */
#define FINDS(...)                                                                                 \
    do {                                                                                           \
        pid_t program = start_program(WORDS("reprise", "check", __VA_ARGS__), -1, -1);             \
        cr_assert_eq(finish_program(program), 1, "%s", last_output());                             \
        cr_assert_str_empty(last_errors());                                                        \
    } while (0)

Test(check, a_healthy_step_passes_and_no_file_changes) {
    save_tally(RP_VARIES);
    copy_file("tally.state.safetensors", "before");
    SAVE_NPY("five.npy", RP_I64, RP_SHAPE(5), 0, 0, 1, 2, 3);
    RUN("reprise", "check", "tally.rpg", "--feed", "i=five.npy", "--set", "batch=3", "--json");
    cr_assert_str_eq(text_at("verdict"), "clean");
    cr_assert_gt(number_at("launches"), 0);
    cr_assert_eq(number_at("results/elements"), 7);
    RUN("reprise", "check", "tally.rpg", "--nan");
    CHECK_CONTAINS(last_output(), "no op makes a NaN");
    cr_assert(files_equal("tally.state.safetensors", "before"));
    RUN_FAILS(1, "missing.rpg", "reprise", "check", "missing.rpg");
}

Test(check, real_training_steps_raise_no_alarm) {
    RUN("reprise-bench", "mlp", "--first-step", "--save", "mlp.rpg");
    RUN("reprise", "check", "mlp.rpg", "--json");
    cr_assert_lt(number_at("stored/loose") * 20, number_at("stored/elements"));
    RUN("reprise-bench", "gpt", "--first-step", "--save", "gpt.rpg");
    RUN("reprise", "check", "gpt.rpg", "--nan");
}

Test(check, nan_names_a_scalar_that_holds_one_and_an_op_that_makes_one) {
    save_tally(2);
    FINDS("tally.rpg", "--nan", "--set", "scale=1e38", "--json");
    cr_assert_str_eq(text_at("verdict"), "not_finite");
    cr_assert_str_eq(text_at("op/function"), "mul");
    cr_assert_str_eq(text_at("element/value"), "inf");
    FINDS("tally.rpg", "--nan", "--set", "scale=nan");
    CHECK_CONTAINS(last_output(), "scalar \"scale\"");
}

static int subtraction_line;

/* Saves a graph of one kernel, runs it so that the cache has that, and gives the kernel's key. */
static rp_cache_key save_and_cache(const char *path, bool subtracts) {
    rp_capture *cap = rp_capture_begin();
    rp_tensor *a = rp_capture_input(cap, "a", RP_F32, RP_SHAPE(4));
    rp_tensor *b = rp_capture_input(cap, "b", RP_F32, RP_SHAPE(4));
    rp_capture_enter(cap, "head");
    subtraction_line = __LINE__ + 1;
    rp_capture_output(cap, "y", subtracts ? rp_sub(a, b) : rp_add(a, b));
    rp_capture_leave(cap);
    rp_compile_request request = {.graph = finished(cap), .compiler_hash = rp_compiler_hash};
    rp_arena arena = {0};
    rp_compiled compiled;
    CHECK_OK(rp_target_find(NULL, &request.target));
    CHECK_OK(rp_compile(&request, &arena, &compiled));
    cr_assert_eq(compiled.plan.kernels.count, 1);
    rp_cache_key key;
    memcpy(&key, compiled.plan.kernels.items, sizeof key);
    rp_arena_release(&arena);

    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    rp_replay *replay = replay_of(device, (rp_graph *)request.graph);
    WRITE(replay, "a", RP_F32, RP_SHAPE(4), 1, 2, 3, 4);
    WRITE(replay, "b", RP_F32, RP_SHAPE(4), 0, 0, 4, 0);
    CHECK_OK(rp_replay_save(replay, path));
    rp_replay_release(replay);
    rp_device_release(device);
    RUN("reprise", "check", path);
    return key;
}

/* Leaves a cache in which the kernel of sub.rpg adds. */
static void poison_cache(void) {
    setenv("REPRISE_CACHE", scratch_path("cache.db"), 1);
    rp_cache_key sum = save_and_cache("add.rpg", false);
    rp_cache_key difference = save_and_cache("sub.rpg", true);
    rp_cache *cache = rp_cache_open(NULL, RP_CACHE_DEFAULT_LIMIT);
    rp_writer object = {0};
    cr_assert(rp_cache_get(cache, RP_CACHE_KERNEL, sum, &object));
    rp_cache_put(cache, &(rp_cache_entry){RP_CACHE_KERNEL, difference, {object.data, object.size}},
                 1);
    rp_writer_release(&object);
    rp_cache_close(cache);
}

Test(check, a_wrong_kernel_in_the_cache_is_named_with_its_source_line) {
    poison_cache();
    FINDS("sub.rpg");
    CHECK_CONTAINS(last_output(), "kernel k0 (map, stage 0): sub at check.c:");
    CHECK_CONTAINS(last_output(), "(head): element [2] of f32[4] is 7, not -1");
    FINDS("sub.rpg", "--json");
    cr_assert_str_eq(text_at("verdict"), "wrong_kernel");
    cr_assert_str_eq(text_at("kernel"), "k0");
    cr_assert_eq(number_at("op/line"), subtraction_line);
    cr_assert_eq(number_at("element/index/0"), 2);
    cr_assert_str_eq(text_at("element/least"), "-1");
}

Test(check, on_a_server_the_result_is_named_and_the_kernel_is_not_known) {
    poison_cache();
    server running = start_server("cpu");
    RUN("reprise", "check", "add.rpg", "--device", running.url);
    CHECK_CONTAINS(last_output(), "not compared");
    FINDS("sub.rpg", "--device", running.url);
    CHECK_CONTAINS(last_output(), "output \"y\": sub at check.c:");
    CHECK_CONTAINS(last_output(), "the kernel is not known");
    stop_server(&running, SIGTERM);
}
