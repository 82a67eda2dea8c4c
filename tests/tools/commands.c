#include "base/arithmetic.h"
#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <fcntl.h>

TestSuite(commands, .init = enter_scratch_folder, .timeout = 600);

Test(commands, each_has_help_with_an_example_and_a_version) {
    const char *const commands[][2] = {
        {"reprise", "--help"},   {"reprise", "serve"},        {"reprise", "run"},
        {"reprise", "check"},    {"reprise", "inspect"},      {"reprise", "devices"},
        {"reprise", "compile"},  {"reprise", "cache"},        {"train-fashion", "--json"},
        {"train-gpt", "--json"}, {"reprise-bench", "--json"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(commands); i++) {
        RUN(commands[i][0], commands[i][1], "--help");
        CHECK_CONTAINS(last_output(), "example:\n");
        RUN(commands[i][0], "--version");
        CHECK_CONTAINS(last_output(), rp_version());
    }
}

Test(commands, wrong_usage_exits_with_2) {
    RUN_FAILS(2, "a command is missing", "reprise");
    RUN_FAILS(2, "\"walk\"", "reprise", "walk");
    RUN_FAILS(2, "GRAPH|ID is missing", "reprise", "run");
    RUN_FAILS(2, "\"b\" is one argument too many", "reprise", "run", "a", "b");
    RUN_FAILS(2, "no option --step", "reprise", "run", "a", "--step", "1");
    RUN_FAILS(2, "--steps needs a value", "reprise", "run", "a", "--steps");
    RUN_FAILS(2, "--outputs needs a value", "reprise", "run", "a", "--outputs", "--json");
    RUN_FAILS(2, "at least 1, not \"0\"", "reprise", "run", "a", "--steps", "0");
    RUN_FAILS(2, "not \"1x\"", "reprise", "run", "a", "--steps", "1x");
    RUN_FAILS(2, "whole number", "reprise", "run", "a", "--seed", "99999999999999999999");
    RUN_FAILS(2, "--json takes no value", "reprise", "run", "a", "--json=yes");
    RUN_FAILS(2, "NAME=FILE", "reprise", "run", "a", "--feed", "x.npy");
    RUN_FAILS(2, "NAME=NUMBER", "reprise", "run", "a", "--set", "lr=fast");
    RUN_FAILS(2, "both", "reprise", "run", "a", "--feed", "x=a", "--input", "x=b");
    RUN_FAILS(2, "--dot", "reprise", "inspect", "a", "--dot", "--plan");
    RUN_FAILS(2, "mlp or cnn", "train-fashion", "--model", "gpt");
    RUN_FAILS(2, "\"resnet\"", "reprise-bench", "resnet");
}

Test(commands, output_that_cannot_be_written_is_an_error) {
    overwrite_file("read-only", "", 0);
    int unwritable = open("read-only", O_RDONLY);
    check_failure(start_program(WORDS("reprise", "devices"), unwritable, -1), 1, "standard output");
}

Test(commands, devices_lists_the_local_ones) {
    RUN("reprise", "devices", "--json");
    cr_assert_str_eq(text_at("devices/0/name"), "cpu");
    cr_assert_eq(number_at("devices/0/live_bytes"), 0);
    RUN("reprise", "devices");
    CHECK_CONTAINS(last_output(), "reference");
}

Test(commands, inspect_shows_the_graph_and_its_slots) {
    rp_graph_id_text id = save_tally(RP_VARIES);
    RUN("reprise", "inspect", "tally.rpg");
    CHECK_CONTAINS(last_output(), id.text);
    CHECK_CONTAINS(last_output(), "gather");
    RUN("reprise", "inspect", "tally.rpg", "--dot");
    cr_assert_eq(strncmp(last_output(), "digraph", 7), 0);
    RUN("reprise", "inspect", "tally.rpg", "--json");
    cr_assert_str_eq(text_at("graph_id"), id.text);
    cr_assert_str_eq(text_at("inputs/0/type"), "i64[batch]");
    cr_assert(json_is_null(json_at("inputs/0/shape/0")));
    cr_assert_eq(number_at("state/0/shape/0"), 4);
    cr_assert(json_is_false(json_at("state/0/updated")) &&
              json_is_true(json_at("state/1/updated")));
    cr_assert_str_eq(text_at("outputs/1/name"), "picked");
    cr_assert_str_eq(text_at("scalars/0/name"), "scale");
    cr_assert_str_eq(text_at("dims/0/name"), "batch");
}

Test(commands, inspect_compiles_for_the_examples_dims_unless_they_are_set) {
    save_tally(RP_VARIES);
    RUN("reprise", "inspect", "tally.rpg", "--plan", "--kernels");
    copy_file("stdout", "example");
    RUN("reprise", "inspect", "tally.rpg", "--plan", "--kernels", "--set", "batch=2");
    cr_assert(files_equal("stdout", "example"));
    RUN("reprise", "inspect", "tally.rpg", "--plan", "--kernels", "--set", "batch=777");
    CHECK_CONTAINS(last_output(), "777");
    RUN("reprise", "inspect", "tally.rpg", "--passes", "--json");
    CHECK_CONTAINS(text_at("explanation"), "gather");
    RUN("reprise", "inspect", "tally.rpg", "--assembly", "--target", "aarch64");
    CHECK_CONTAINS(last_output(), "ldr");
    RUN_FAILS(1, "z80", "reprise", "inspect", "tally.rpg", "--target", "z80");
    RUN_FAILS(1, "\"rows\"", "reprise", "inspect", "tally.rpg", "--set", "rows=1");
}

Test(commands, every_benchmark_takes_a_step) {
    const char *const workloads[] = {"tiny",  "mlp",     "cnn",       "gpt",        "lstm",
                                     "chain", "softmax", "layernorm", "matmul1024", "matmul128"};
    for (size_t i = 0; i < RP_COUNT_OF(workloads); i++) {
        RUN("reprise-bench", workloads[i], "--first-step", "--json");
        cr_assert_gt(number_at("kernels_compiled"), 0);
    }
}

Test(commands, a_benchmark_is_timed_and_exported) {
    RUN("reprise-bench", "tiny", "--device=reference", "--duration=5", "--export=case", "--json");
    cr_assert_gt(number_at("median_step_ms"), 0);
    cr_assert_gt(number_at("peak_memory_bytes"), 0);
    cr_assert(file_exists("case/x.npy") && file_exists("case/p05.npy"));
    cr_assert_not(files_equal("case/result0.npy", "case/result2.npy"));
}

Test(commands, a_saved_step_is_timed_like_a_workload) {
    RUN("reprise-bench", "tiny", "--first-step", "--save=tiny.rpg");
    RUN("reprise-bench", "tiny.rpg", "--duration=1", "--json");
    cr_assert_gt(number_at("mean_step_ms"), 0);
    cr_assert_gt(number_at("resident_bytes"), 0);
    RUN_FAILS(1, "absent.rpg", "reprise-bench", "absent.rpg");
    RUN_FAILS(2, "graph file", "reprise-bench", "tiny.rpg", "--stream");
}

Test(commands, a_plan_gives_its_arena_only_if_no_size_varies) {
    save_tally(RP_VARIES);
    RUN("reprise", "inspect", "tally.rpg", "--plan");
    CHECK_CONTAINS(last_output(), "\narena: ");
    cr_assert_eq(remove("tally.inputs.safetensors"), 0);
    RUN("reprise", "inspect", "tally.rpg", "--plan");
    cr_assert_null(strstr(last_output(), "\narena: "));
}

Test(commands, the_roofline_and_the_workspace_of_attention_are_measured) {
    RUN("reprise-bench", "roofline", "--threads=2", "--duration=1", "--json");
    cr_assert_geq(number_at("gflops_per_s"), number_at("matmul_gflops_per_s"));
    cr_assert_gt(number_at("gb_per_s"), 0);
    RUN_FAILS(2, "--threads", "reprise-bench", "roofline");
    RUN("reprise-bench", "attention", "--json");
    cr_assert_eq(number_at("contexts/2/context"), 4096);
    cr_assert_gt(number_at("contexts/2/workspace_bytes"), 0);
}

Test(commands, the_matmul_sweep_takes_names_and_extents) {
    RUN("reprise-bench", "matmuls", "--shape=ragged-small", "--shape=2x3x4x5:tn", "--duration=1",
        "--export=case", "--json");
    cr_assert_str_eq(text_at("shapes/0/name"), "ragged-small");
    cr_assert_eq(number_at("shapes/1/flops"), 2 * (2 * 3 * 4 * 5));
    cr_assert(file_exists("case/ragged-small.result.npy"));
    RUN("reprise-bench", "matmuls", "--shape=3x4x5:nt", "--bf16", "--duration=1", "--save=m.rpg");
    RUN("reprise", "inspect", "m.rpg");
    CHECK_CONTAINS(last_output(), "bf16[5, 4]");
    RUN_FAILS(1, "\"3x4\"", "reprise-bench", "matmuls", "--shape=3x4");
    RUN_FAILS(1, "one shape", "reprise-bench", "matmuls", "--shape=square", "--save=m.rpg");
    RUN_FAILS(2, "for matmuls", "reprise-bench", "mlp", "--bf16");
}

Test(commands, three_hundred_lengths_build_at_most_eight_plans) {
    RUN("reprise-bench", "mlp", "--stream", "--duration=1", "--json");
    cr_assert_gt(number_at("median_step_ms"), 0);
    RUN("reprise-bench", "recording", "--duration=1", "--json");
    cr_assert_gt(number_at("ns_per_op"), 0);
    RUN("reprise-bench", "lengths", "--every=300", "--duration=1", "--json");
    cr_assert(number_at("plans_built") >= 1 && number_at("plans_built") <= 8, "%s", last_output());
}
