/* The programs under mpirun. These need Debian's dataset-fashion-mnist. */
#ifdef RP_TEST_MPIRUN

#include "tests/tools/programs.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

/* Open MPI leaks. */
static void set_up(void) {
    enter_scratch_folder();
    setenv("LSAN_OPTIONS", "detect_leaks=0", 1);
}

TestSuite(mpirun, .init = set_up, .timeout = 600);

static const char fashion[] = RP_TEST_PROGRAMS "/train-fashion";
static const char reprise[] = RP_TEST_PROGRAMS "/reprise";

#define TWICE RP_TEST_MPIRUN, "-n", "2"

Test(mpirun, train_fashion_passes_87_percent) {
    RUN(TWICE, fashion, "--epochs", "3", "--json");
    cr_assert_gt(number_at("test_accuracy"), 0.87);
    cr_assert_eq(number_at("ranks"), 2);
    cr_assert_eq(number_at("steps"), 3 * 469);
}

/* Nearly all of its time is in kernels, which are never sanitized. */
#ifndef __SANITIZE_ADDRESS__
Test(mpirun, with_top_k_at_1_percent_it_passes_85) {
    RUN(TWICE, fashion, "--epochs", "4", "--top-k", "0.01", "--json");
    cr_assert_gt(number_at("test_accuracy"), 0.85);
}
#endif

Test(mpirun, one_client_trains_through_a_server_on_each_rank) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    pid_t job =
        start_program(WORDS(TWICE, reprise, "serve", "--device", "cpu", "--listen", "127.0.0.1:0"),
                      ends[1], STDERR_FILENO);
    close(ends[1]);
    FILE *output = fdopen(ends[0], "r");
    char urls[2][64] = {"", ""};
    for (char line[128], url[64]; !*urls[0] || !*urls[1];) {
        cr_assert(fgets(line, sizeof line, output));
        if (sscanf(line, "rank %*[01] of 2 is %63s", url) == 1) {
            memcpy(urls[line[strlen("rank ")] - '0'], url, sizeof url);
        }
    }
    RUN_FAILS(1, "is rank 1 of 2 in its MPI job", "train-fashion", "--device", urls[1], "--device",
              urls[0]);
    RUN("train-fashion", "--device", urls[0], "--device", urls[1], "--epochs", "3", "--json");
    cr_assert_gt(number_at("test_accuracy"), 0.87);
    cr_assert_eq(number_at("ranks"), 2);
    kill(job, SIGTERM);
    waitpid(job, NULL, 0);
    fclose(output);
}

Test(mpirun, a_stream_learns_on_two_ranks_of_one_process) {
    RUN("train-fashion", "--device", "cpu", "--device", "cpu", "--stream", "--epochs", "1",
        "--json");
    cr_assert_gt(number_at("test_accuracy"), 0.83);
}

Test(mpirun, a_saved_step_resumes_from_each_ranks_checkpoint) {
    RUN(TWICE, fashion, "--epochs", "0", "--top-k", "0.5", "--save", "step.rpg", "--export", ".");
    RUN(TWICE, reprise, "run", "step.rpg", "--feed", "x=test-x.npy", "--feed", "y=test-y.npy",
        "--steps", "2", "--save-state", "early-{rank}");
    cr_assert(!files_equal("early-0", "early-1"), "the residuals are the ranks' own");
    RUN(TWICE, reprise, "run", "step.rpg", "--state", "early-{rank}", "--steps", "4",
        "--save-state", "whole-{rank}");
    RUN(TWICE, reprise, "run", "step.rpg", "--state", "early-{rank}", "--steps", "2",
        "--save-state", "half-{rank}");
    RUN(TWICE, reprise, "run", "step.rpg", "--state", "half-{rank}", "--steps", "2", "--save-state",
        "resumed-{rank}", "--json");
    cr_assert_eq(number_at("steps"), 2);
    cr_assert(files_equal("whole-0", "resumed-0") && files_equal("whole-1", "resumed-1"));
    RUN(TWICE, reprise, "profile", "step.rpg", "--no-roofline");
    CHECK_CONTAINS(last_output(), "wait");
}

#endif
