#include "reprise/tensor_file.h"
#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

static rp_graph_id_text tally_id;

static void set_up(void) {
    enter_scratch_folder();
    tally_id = save_tally(RP_VARIES);
    SAVE_NPY("five.npy", RP_I64, RP_SHAPE(5), 0, 0, 1, 2, 3);
}

TestSuite(run, .init = set_up, .timeout = 600);

#define TALLY "reprise", "run", "tally.rpg", "--device", "reference"

static void check_result(double steps, double rows, double total) {
    cr_assert(number_at("steps") == steps && number_at("outputs/rows") == rows &&
                  number_at("outputs/total") == total,
              "%s", last_output());
}

Test(run, a_graph_runs_with_its_companions) {
    RUN(TALLY, "--json");
    check_result(1, 2, 11);
    cr_assert_str_eq(text_at("graph_id"), tally_id.text);
    cr_assert_gt(number_at("median_step_ms"), 0);
    cr_assert(json_is_integer(json_at("outputs/rows")));
    cr_assert_null(json_at("outputs/picked"));
}

Test(run, outputs_are_shown_as_the_steps_go) {
    RUN(TALLY, "--steps=25");
    CHECK_CONTAINS(last_output(), "step 1  total 11  rows 2");
    CHECK_CONTAINS(last_output(), "step 12  total 132");
    CHECK_CONTAINS(last_output(), "step 25  total 275");
}

Test(run, a_terminal_gets_a_progress_bar) {
    int terminal = posix_openpt(O_RDWR | O_NOCTTY);
    cr_assert(terminal >= 0 && unlockpt(terminal) == 0);
    int screen = open(ptsname(terminal), O_WRONLY | O_NOCTTY);
    cr_assert_eq(finish_program(start_program(WORDS(TALLY, "--steps=2", "--json"), -1, screen)), 0);
    char shown[256] = "";
    cr_assert_gt(read(terminal, shown, sizeof shown - 1), 0);
    CHECK_CONTAINS(shown, "] 1/2");
    check_result(2, 2, 22);
}

Test(run, a_feed_takes_one_pass_in_the_examples_batches_and_wraps_round) {
    RUN(TALLY, "--json", "--feed", "i=five.npy");
    check_result(3, 1, 1112);
    RUN(TALLY, "--json", "--feed", "i=five.npy", "--steps", "4");
    check_result(4, 2, 1114);
    RUN(TALLY, "--json", "--feed", "i=five.npy", "--set", "batch=3", "--set", "scale=0.5");
    check_result(2, 2, 556);
    RUN(TALLY, "--json", "--feed", "i=five.npy", "--set", "batch=9");
    check_result(1, 5, 1112);
}

Test(run, a_fixed_extent_leaves_rows_out_and_says_so) {
    save_tally(2);
    RUN_FAILS(0, "the last 1 rows are left out", TALLY, "--json", "--feed", "i=five.npy");
    check_result(2, 2, 112);
    SAVE_NPY("one.npy", RP_I64, RP_SHAPE(1), 0);
    RUN_FAILS(1, "one.npy has 1 rows, but a batch of input \"i\" takes 2", TALLY, "--feed",
              "i=one.npy");
}

Test(run, integers_of_another_width_are_converted_if_all_of_them_fit) {
    SAVE_NPY("bytes.npy", RP_U8, RP_SHAPE(5), 0, 0, 1, 2, 3);
    RUN(TALLY, "--json", "--feed", "i=bytes.npy");
    check_result(3, 1, 1112);
    RUN(TALLY, "--json", "--input", "i=bytes.npy");
    check_result(1, 5, 1112);
    SAVE_NPY("huge.npy", RP_U64, RP_SHAPE(5), 0, 0, 1, 2, 0x1p63);
    RUN_FAILS(1, "huge.npy to input \"i\" (i64[batch]): element [4] is 9223372036854775808", TALLY,
              "--feed", "i=huge.npy");
    cr_assert_str_empty(last_output());
}

Test(run, an_input_replaces_the_example_and_its_dims) {
    RUN(TALLY, "--json", "--input", "i=five.npy", "--steps", "2");
    check_result(2, 5, 2224);
}

Test(run, state_and_outputs_are_saved_and_the_companions_stay) {
    RUN(TALLY, "--steps", "2", "--save-state", "state", "--outputs", "outputs");
    RUN(TALLY, "--json", "--state", "state");
    check_result(1, 2, 33);
    RUN(TALLY, "--json");
    check_result(1, 2, 11);
    rp_archive *outputs = NULL;
    CHECK_OK(rp_archive_load("outputs", &outputs));
    cr_assert_eq(rp_array_get(rp_archive_find(outputs, "picked"), 1), 10);
    rp_archive_release(outputs);
}

Test(run, a_seed_decides_the_random_numbers) {
    RUN(TALLY, "--json", "--seed", "7");
    double noise = number_at("outputs/noise");
    RUN(TALLY, "--json", "--seed", "8");
    cr_assert_neq(number_at("outputs/noise"), noise);
    RUN(TALLY, "--json", "--seed", "7");
    cr_assert_eq(number_at("outputs/noise"), noise);
}

Test(run, json_stays_json_when_an_output_is_not_finite) {
    RUN(TALLY, "--json", "--set", "scale=nan");
    cr_assert_str_eq(text_at("outputs/total"), "NaN");
    RUN(TALLY, "--json", "--set", "scale=-inf");
    cr_assert_str_eq(text_at("outputs/total"), "-Infinity");
}

Test(run, a_second_process_compiles_nothing_and_finds_the_graph_by_id) {
    RUN("reprise", "run", "tally.rpg", "--json");
    cr_assert_gt(number_at("kernels_compiled"), 0);
    RUN("reprise", "run", tally_id.text, "--json", "--state", "tally.state.safetensors", "--inputs",
        "tally.inputs.safetensors");
    check_result(1, 2, 11);
    cr_assert_eq(number_at("kernels_compiled"), 0);
    RUN_FAILS(1, "0123456789abcdef0123456789abcdef", "reprise", "run",
              "0123456789abcdef0123456789abcdef");
}

Test(run, a_failed_step_is_named_and_saves_nothing) {
    SAVE_NPY("bad.npy", RP_I64, RP_SHAPE(6), 0, 1, 2, 4, 0, 0);
    copy_file("tally.state.safetensors", "state");
    RUN_FAILS(1, "step 2: ", TALLY, "--json", "--feed", "i=bad.npy", "--save-state", "state");
    CHECK_CONTAINS(last_errors(), "gather at tally.c:");
    cr_assert_str_eq(last_output(), "");
    cr_assert(files_equal("state", "tally.state.safetensors"));
}

Test(run, a_wrong_binding_is_named) {
    SAVE_NPY("floats.npy", RP_F32, RP_SHAPE(2), 0);
    SAVE_NPY("square.npy", RP_I64, RP_SHAPE(2, 2), 0);
    SAVE_NPY("scalar.npy", RP_I64, RP_SHAPE(), 0);
    SAVE_NPY("empty.npy", RP_I64, RP_SHAPE(0), 0);
    RUN_FAILS(1, "f32[2]", TALLY, "--input", "i=floats.npy");
    CHECK_CONTAINS(last_errors(), "i64[batch]");
    CHECK_CONTAINS(last_errors(), "floats.npy");
    RUN_FAILS(1, "i64[2, 2]", TALLY, "--feed", "i=square.npy");
    RUN_FAILS(1, "the file has no rows", TALLY, "--feed", "i=scalar.npy");
    RUN_FAILS(1, "has 0 rows", TALLY, "--feed", "i=empty.npy");
    RUN_FAILS(1, "fed twice", TALLY, "--feed", "i=five.npy", "--feed", "i=five.npy");
    RUN_FAILS(1, "\"j\"", TALLY, "--feed", "j=five.npy");
    RUN_FAILS(1, "\"j\"", TALLY, "--input", "j=five.npy");
    RUN_FAILS(1, "\"rate\"", TALLY, "--set", "rate=1");
    RUN_FAILS(1, "dim \"batch\"", TALLY, "--set", "batch=1.5");
    RUN_FAILS(1, "dim \"batch\" is 3", TALLY, "--set", "batch=3");
    RUN_FAILS(1, "--set batch=N", TALLY, "--feed", "i=five.npy", "--set", "batch=0");
    RUN_FAILS(1, "state \"table\" is missing", TALLY, "--state", "tally.inputs.safetensors");
}

Test(run, a_missing_binding_is_named) {
    cr_assert_eq(unlink("tally.inputs.safetensors"), 0);
    RUN_FAILS(1, "input \"i\" is not bound", TALLY);
    RUN_FAILS(1, "--set batch=N", TALLY, "--feed", "i=five.npy");
    RUN_FAILS(1, "scalar \"scale\" is not set", TALLY, "--input", "i=five.npy");
    cr_assert_eq(unlink("tally.state.safetensors"), 0);
    RUN_FAILS(1, "state \"table\" is not bound", TALLY, "--input", "i=five.npy", "--set=scale=1");
}

Test(run, a_bad_file_is_named) {
    RUN_FAILS(1, "absent.rpg", "reprise", "run", "absent.rpg");
    RUN_FAILS(1, "absent.npy", TALLY, "--feed", "i=absent.npy");
    RUN_FAILS(1, "tally.rpg is not a .npy file", TALLY, "--feed", "i=tally.rpg");
    RUN_FAILS(1, "absent/state", TALLY, "--save-state", "absent/state");
    cr_assert_str_eq(last_output(), "", "it ran steps whose result it could not save");
    cr_assert_eq(truncate("tally.state.safetensors", 40), 0);
    RUN_FAILS(1, "tally.state.safetensors: truncated", TALLY);
    cr_assert_eq(truncate("tally.rpg", 100), 0);
    RUN_FAILS(1, "tally.rpg", TALLY);
}
