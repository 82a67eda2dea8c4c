/* The commands on GPU targets, and on the simulated GPU. */
#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <signal.h>
#include <stdlib.h>

TestSuite(cuda, .init = enter_scratch_folder, .timeout = 600);

Test(cuda, inspect_prints_the_same_cuda_c_every_time_without_a_gpu) {
    save_tally(RP_VARIES);
    RUN("reprise", "inspect", "tally.rpg", "--kernels", "--target", "sm_90");
    CHECK_CONTAINS(last_output(), "extern \"C\" __global__ void");
    char *first = strdup(last_output());
    RUN("reprise", "inspect", "tally.rpg", "--kernels", "--target", "sm_90");
    cr_assert_str_eq(last_output(), first);
    free(first);
}

#ifdef RP_CUDA_MAJOR
Test(cuda, a_server_runs_a_bundle_on_its_gpu) {
    setenv("LD_LIBRARY_PATH", RP_TEST_PROGRAMS "/../tests/simulator", 1);
    save_tally(RP_VARIES);
    RUN("reprise", "compile", "tally.rpg", "--target", "sm_90", "-o", "tally.rpb");
    server running =
        start_server_with(WORDS("reprise", "serve", "--listen", "127.0.0.1:0", "--device", "cuda:0",
                                "--bundle", "tally.rpb", "--no-jit"));
    RUN("reprise", "run", "tally.rpg", "--device", running.url, "--steps", "3", "--json");
    cr_assert_eq(number_at("outputs/total"), 33);
    cr_assert_eq(number_at("kernels_compiled"), 0);
    RUN("reprise", "devices", running.url, "--json");
    cr_assert_str_eq(text_at("devices/0/name"), "cuda:0");
    stop_server(&running, SIGTERM);
}
#endif
