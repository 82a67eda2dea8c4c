#include "reprise/tensor_file.h"
#include "tests/tools/programs.h"

#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL "--layers=2", "--heads=2", "--width=16", "--context=8", "--batch=4"
#define TRAIN(...) RUN("train-gpt", "text", SMALL, "--json", __VA_ARGS__)
#define TRAIN_FAILS(code, cause, ...) RUN_FAILS(code, cause, "train-gpt", __VA_ARGS__)

static void write_repeated(const char *pattern, size_t size) {
    rp_writer text = {0};
    for (size_t i = 0; i < size; i++) {
        rp_write_u8(&text, (uint8_t)pattern[i % strlen(pattern)]);
    }
    overwrite_file("text", text.data, text.size);
    rp_writer_release(&text);
}

/* Either letter follows either as often, so a bigram can only guess. Two bytes decide the next. */
static void set_up(void) {
    enter_scratch_folder();
    write_repeated("aabb", 1000);
}

TestSuite(train_gpt, .init = set_up, .timeout = 600);

typedef struct sample {
    char text[256];
} sample;

static sample last_sample(void) {
    sample copy;
    snprintf(copy.text, sizeof copy.text, "%s", text_at("sample"));
    return copy;
}

Test(train_gpt, it_beats_the_bigram_and_writes_what_it_learned_beyond_its_context) {
    TRAIN("--steps=200", "--prompt=aabbaabbaab", "--length=21", "--temperature=0");
    cr_assert_float_eq(number_at("bigram_loss"), log(2), 0.01);
    cr_assert_lt(number_at("held_out_loss"), log(2) / 2);
    cr_assert_str_eq(text_at("sample"), "aabbaabbaabbaabbaabbaabbaabbaabb");
}

Test(train_gpt, neither_model_learns_from_the_held_out_bytes) {
    overwrite_file("text", "aaaaaaaaaaaaaaaaaabb", 20);
    TRAIN("--steps=50", "--length=0");
    double frequency = 1.0 / (17 + 256);
    cr_assert_float_eq(number_at("bigram_loss"), -(log(frequency / 18) + log(frequency)) / 2, 1e-9);
    cr_assert_gt(number_at("held_out_loss"), log(256));
}

Test(train_gpt, the_held_out_loss_does_not_depend_on_the_batch) {
    TRAIN("--steps=5", "--length=0", "--checkpoint=saved");
    double loss = number_at("held_out_loss");
    TRAIN("--steps=0", "--length=0", "--checkpoint=saved", "--batch=1");
    cr_assert_float_eq(number_at("held_out_loss"), loss, 1e-5);
}

Test(train_gpt, a_resumed_run_is_the_same_bits_as_an_unbroken_one) {
    TRAIN("--steps=9", "--length=0", "--seed=5", "--checkpoint=unbroken");
    TRAIN("--steps=4", "--length=0", "--seed=5", "--checkpoint=resumed");
    cr_assert_not(files_equal("unbroken", "resumed"));
    RUN("train-gpt", "text", "--steps=9", "--length=0", "--checkpoint=resumed", "--json");
    cr_assert_eq(number_at("resumed_steps"), 4);
    cr_assert_eq(number_at("steps"), 9);
    cr_assert(files_equal("unbroken", "resumed"));
}

Test(train_gpt, a_killed_run_leaves_its_latest_save) {
    pid_t program = start_program(WORDS("train-gpt", "text", SMALL, "--steps=1000000000",
                                        "--save-every=3", "--checkpoint=saved"),
                                  -1, -1);
    while (!file_exists("saved")) {
        cr_assert_eq(waitpid(program, NULL, WNOHANG), 0, "it ended without saving");
        usleep(1000);
    }
    kill(program, SIGKILL);
    waitpid(program, NULL, 0);
    TRAIN("--steps=0", "--length=0", "--checkpoint=saved");
    int steps = (int)number_at("steps");
    cr_assert(steps > 0 && steps % 3 == 0, "%d steps", steps);
}

Test(train_gpt, cached_logits_are_the_uncached_ones) {
    TRAIN("--steps=20", "--length=40", "--temperature=2", "--check-cache");
    cr_assert_lt(number_at("cache_difference"), 1e-4);
    TRAIN("--steps=0", "--length=5", "--context=1", "--prompt=abc", "--check-cache");
    cr_assert_lt(number_at("cache_difference"), 1e-4);
}

Test(train_gpt, only_the_first_sampled_byte_compiles) {
    setenv("REPRISE_CACHE", "off", 1);
    TRAIN("--steps=0", "--length=0");
    double without_sampling = number_at("kernels_compiled");
    TRAIN("--steps=0", "--length=1");
    double compiled = number_at("kernels_compiled");
    cr_assert_gt(compiled, without_sampling);
    TRAIN("--steps=0", "--length=200");
    cr_assert_eq(number_at("kernels_compiled"), compiled);
}

Test(train_gpt, a_server_gives_the_same_weights_and_sample) {
    TRAIN("--steps=10", "--length=30", "--checkpoint=local");
    double loss = number_at("held_out_loss");
    sample local = last_sample();
    server running = start_server("cpu");
    TRAIN("--steps=10", "--length=30", "--checkpoint=remote", "--device", running.url);
    stop_server(&running, SIGTERM);
    cr_assert(files_equal("local", "remote"));
    cr_assert_eq(number_at("held_out_loss"), loss);
    cr_assert_str_eq(text_at("sample"), local.text);
}

Test(train_gpt, the_seed_varies_the_sample_unless_the_temperature_is_zero) {
    TRAIN("--steps=1", "--length=30", "--checkpoint=saved");
    sample first = last_sample();
    TRAIN("--steps=1", "--length=30", "--checkpoint=saved", "--seed=2");
    cr_assert_str_neq(text_at("sample"), first.text);
    TRAIN("--steps=1", "--length=30", "--checkpoint=saved", "--temperature=0");
    first = last_sample();
    TRAIN("--steps=1", "--length=30", "--checkpoint=saved", "--temperature=0", "--seed=2");
    cr_assert_str_eq(text_at("sample"), first.text);
}

Test(train_gpt, binary_data_trains_and_is_sampled_as_printable_text) {
    overwrite_file("text", "\0\xff\x80\x1b\0\xc3\x01\x02\xfe\0", 10);
    TRAIN("--steps=2", "--length=200");
    cr_assert_eq(strlen(text_at("sample")), 201);
    RUN("train-gpt", "text", SMALL, "--steps=0", "--length=1", "--prompt=caf\xc3\xa9\n\x1b\xc3!");
    CHECK_CONTAINS(last_output(), "held-out loss");
    CHECK_CONTAINS(last_output(), "\ncaf\xc3\xa9\n?\?!");
}

Test(train_gpt, a_checkpoint_that_does_not_fit_is_named_and_kept) {
    TRAIN("--steps=1", "--length=0", "--checkpoint=saved");
    copy_file("saved", "before");
    TRAIN_FAILS(1, "saved: its model has --heads 2, not 4", "text", "--checkpoint=saved",
                "--heads=4");
    TRAIN_FAILS(1, "--layers 2, not 1", "text", "--checkpoint=saved", "--layers=1");
    TRAIN_FAILS(1, "--width 16, not 32", "text", "--checkpoint=saved", "--width=32");
    TRAIN_FAILS(1, "--context 8, not 9", "text", "--checkpoint=saved", "--context=9");
    cr_assert(files_equal("saved", "before"));
    cr_assert_eq(truncate("saved", 10000), 0);
    TRAIN_FAILS(1, "saved", "text", "--checkpoint=saved");
    overwrite_file("other", "\2\0\0\0\0\0\0\0{}", 10);
    TRAIN_FAILS(1, "other: not a checkpoint of train-gpt", "text", "--checkpoint=other");
    TRAIN_FAILS(1, "absent", "text", "--checkpoint=absent", "--steps=0");
    TRAIN_FAILS(1, "cannot write absent/saved", "text", "--checkpoint=absent/saved");
}

Test(train_gpt, a_model_that_is_not_finite_writes_nothing) {
    TRAIN("--steps=1", "--length=0", "--checkpoint=saved");
    rp_archive *archive = NULL;
    cr_assert_null(rp_archive_load("saved", &archive));
    *(float *)rp_archive_find(archive, "p01")->data = NAN;
    cr_assert_null(rp_archive_save(archive, "saved"));
    rp_archive_release(archive);
    TRAIN_FAILS(1, "not finite", "text", SMALL, "--steps=0", "--checkpoint=saved");
}

Test(train_gpt, bad_files_are_named) {
    TRAIN_FAILS(1, "cannot read absent: No such file", "absent");
    TRAIN_FAILS(1, "not a regular file", ".");
    overwrite_file("text", "", 0);
    TRAIN_FAILS(1, "text is too short: it has 0 bytes", "text");
    write_repeated("a", 72);
    TRAIN_FAILS(1, "it has 72 bytes, and a context of 64 needs 73", "text");
}

Test(train_gpt, wrong_usage_exits_with_2) {
    TRAIN_FAILS(2, "FILE is missing", "--json");
    TRAIN_FAILS(2, "--heads 3 does not divide --width 128", "text", "--heads=3");
    TRAIN_FAILS(2, "--layers is at most 64", "text", "--layers=65");
    TRAIN_FAILS(2, "--context needs a whole number of at least 1", "text", "--context=0");
    TRAIN_FAILS(2, "--length is at most", "text", "--length=9223372036854775807");
    TRAIN_FAILS(2, "--temperature needs a number", "text", "--temperature=-1");
    TRAIN_FAILS(2, "--temperature needs a number", "text", "--temperature=nan");
    TRAIN_FAILS(2, "--check-cache needs", "text", "--check-cache", "--length=0");
}
