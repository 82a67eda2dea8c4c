/* These need Debian's dataset-fashion-mnist. */
#include "tests/tools/programs.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(train_fashion, .init = enter_scratch_folder, .timeout = 600);

/* Uncompressed, which zlib reads too. An image is bright in the row that its label gives. */
static void write_idx(const char *path, bool images, uint32_t count, int classes) {
    rp_writer file = {0};
    const uint32_t header[] = {images ? 0x803 : 0x801, count, 28, 28};
    for (int word = 0; word < (images ? 4 : 2); word++) {
        rp_write_u32(&file, __builtin_bswap32(header[word]));
    }
    for (uint32_t example = 0; example < count; example++) {
        int label = (int)example % classes;
        for (int pixel = 0; pixel < (images ? 784 : 1); pixel++) {
            rp_write_u8(&file, (uint8_t)(images ? 255 * (pixel / 28 == 2 * label) : label));
        }
    }
    overwrite_file(path, file.data, file.size);
    rp_writer_release(&file);
}

static void write_small_dataset(void) {
    write_idx("train-images-idx3-ubyte.gz", true, 300, 10);
    write_idx("train-labels-idx1-ubyte.gz", false, 300, 10);
    write_idx("t10k-images-idx3-ubyte.gz", true, 20, 10);
    write_idx("t10k-labels-idx1-ubyte.gz", false, 20, 10);
}

Test(train_fashion, it_passes_87_percent_through_a_server) {
    server running = start_server("cpu");
    RUN("train-fashion", "--device", running.url, "--json");
    cr_assert_gt(number_at("test_accuracy"), 0.87);
    cr_assert_eq(number_at("steps"), 5 * 469);
    cr_assert_eq(number_at("ranks"), 1);
    cr_assert_gt(number_at("kernels_compiled"), 0);
    cr_assert_gt(number_at("overhead_bytes_per_step"), 0);
    cr_assert_leq(number_at("overhead_bytes_per_step"), 256);
    stop_server(&running, SIGTERM);
}

Test(train_fashion, a_stream_is_as_accurate_and_registers_one_graph) {
    server running = start_server("cpu");
    RUN("train-fashion", "--device", running.url, "--stream", "--json");
    cr_assert_gt(number_at("test_accuracy"), 0.87);
    cr_assert_eq(number_at("graphs_after_first_step"), 0);
    cr_assert_leq(number_at("overhead_bytes_per_step"), 256);
    stop_server(&running, SIGTERM);
}

/* Over one batch of test images, which training has not seen, and without changing a weight. */
static double loss_with_state(const char *url, const char *state) {
    RUN("reprise", "run", "step.rpg", "--device", url, "--state", state, "--feed", "x=test-x.npy",
        "--feed", "y=test-y.npy", "--set", "batch=2000", "--steps", "1", "--json");
    return number_at("outputs/loss");
}

Test(train_fashion, a_saved_step_trains_on_without_its_program) {
    RUN("train-fashion", "--epochs", "1", "--save", "step.rpg", "--export", ".", "--json");
    char id[40];
    snprintf(id, sizeof id, "%s", text_at("graph_id"));
    server running = start_server("cpu");
    RUN("reprise", "run", "step.rpg", "--device", running.url, "--feed", "x=train-x.npy", "--feed",
        "y=train-y.npy", "--save-state", "later", "--json");
    cr_assert_str_eq(text_at("graph_id"), id);
    cr_assert_eq(number_at("steps"), 469);
    double before = loss_with_state(running.url, "step.state.safetensors");
    cr_assert_lt(loss_with_state(running.url, "later"), before);
    RUN_FAILS(1, "differ in length", "reprise", "run", "step.rpg", "--feed", "x=train-x.npy",
              "--feed", "y=test-y.npy");
    stop_server(&running, SIGTERM);
}

static void train_and_save(const char *device, const char *path) {
    RUN("train-fashion", "--data", ".", "--device", device, "--save", path, "--json");
}

Test(train_fashion, weights_are_the_same_bits_however_it_runs) {
    write_small_dataset();
    setenv("REPRISE_THREADS", "1", 1);
    train_and_save("cpu", "cold.rpg");
    setenv("REPRISE_THREADS", "2", 1);
    train_and_save("cpu", "warm.rpg");
    cr_assert_eq(number_at("kernels_compiled"), 0);
    setenv("REPRISE_CACHE", "off", 1);
    server running = start_server("cpu");
    train_and_save(running.url, "remote.rpg");
    stop_server(&running, SIGTERM);
    cr_assert(files_equal("cold.state.safetensors", "warm.state.safetensors"));
    cr_assert(files_equal("cold.state.safetensors", "remote.state.safetensors"));
}

Test(train_fashion, the_cnn_learns) {
    write_small_dataset();
    RUN("train-fashion", "--data", ".", "--model", "cnn", "--json");
    cr_assert_eq(number_at("test_accuracy"), 1);
}

Test(train_fashion, bad_data_is_named) {
    RUN_FAILS(1, "dataset-fashion-mnist", "train-fashion", "--data", ".");
    write_small_dataset();
    write_idx("train-labels-idx1-ubyte.gz", false, 300, 11);
    RUN_FAILS(1, "cross_entropy at model.c:", "train-fashion", "--data", ".");
    write_idx("train-labels-idx1-ubyte.gz", false, 299, 10);
    RUN_FAILS(1, "300 images have 299 labels", "train-fashion", "--data", ".");
    write_idx("train-labels-idx1-ubyte.gz", true, 1, 10);
    RUN_FAILS(1, "not an IDX file of labels", "train-fashion", "--data", ".");
    cr_assert_eq(truncate("train-images-idx3-ubyte.gz", 1000), 0);
    RUN_FAILS(1, "train-images-idx3-ubyte.gz: truncated", "train-fashion", "--data", ".");
}
