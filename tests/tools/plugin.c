/* The example plugin, loaded by the programs as a user runs them. */
#include "reprise/reprise.h"
#include "tests/support/devices.h"
#include "tests/tools/programs.h"

#include <signal.h>
#include <stdlib.h>

static const char plugin[] = RP_TEST_PROGRAMS "/../lib/loader-plugin.so";

static void add_column(rp_archive *archive, const char *name, rp_array column) {
    CHECK_OK(rp_archive_add(archive, name, &column));
    rp_array_release(&column);
}

/* Sums the rows of x, each times its y, over the batches that it has been given. */
static rp_graph *weighing_graph(rp_dtype label_dtype) {
    rp_capture *capture = rp_capture_begin();
    const rp_custom_result types[] = {{RP_F32, RP_SHAPE(2, 2)}, {label_dtype, RP_SHAPE(2)}};
    rp_tensor *batch[2];
    rp_custom(capture, "loader.next", NULL, 0, types, 2, batch);
    rp_tensor *weights = rp_reshape(rp_cast(batch[1], RP_F32), RP_SHAPE(2, 1));
    rp_tensor *sum = rp_capture_state_filled(capture, "sum", RP_F32, RP_SHAPE(), 0);
    rp_tensor *total = rp_add(sum, rp_sum(rp_mul(batch[0], weights), RP_ALL_AXES, false));
    rp_capture_update(capture, sum, total);
    rp_capture_output(capture, "total", total);
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

/* The rows weigh 3, 70 and 1100. */
static void save_files(void) {
    enter_scratch_folder();
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_create(&archive));
    add_column(archive, "x", array_from(RP_F32, RP_SHAPE(3, 2), NUMBERS(1, 2, 3, 4, 5, 6)));
    add_column(archive, "y", array_from(RP_I64, RP_SHAPE(3), NUMBERS(1, 10, 100)));
    CHECK_OK(rp_archive_save(archive, "data.safetensors"));
    rp_archive_release(archive);
    setenv("LOADER_FILE", "data.safetensors", 1);
    rp_graph *graph = weighing_graph(RP_I64);
    CHECK_OK(rp_graph_save(graph, "weigh.rpg"));
    rp_graph_release(graph);
}

TestSuite(plugin, .init = save_files, .timeout = 600);

Test(plugin, a_server_loads_batches_for_a_client_without_the_plugin) {
    server running =
        start_server_with(WORDS("reprise", "serve", "--listen", "127.0.0.1:0", "--plugin", plugin));
    rp_device *device = NULL;
    CHECK_OK(rp_device_open(running.url, NULL, &device));
    rp_replay *mistyped = replay_of(device, weighing_graph(RP_I32));
    CHECK_OK(rp_replay_run(mistyped));
    CHECK_FAILS(rp_device_sync(device), RP_INVALID_ARGUMENT,
                "\"loader.next\" at plugin.c:", "result 1 is not a batch of the i64 rows");
    rp_replay_release(mistyped);
    rp_device_release(device);

    RUN("reprise", "run", "weigh.rpg", "--device", running.url, "--steps", "2", "--json");
    cr_assert_eq(number_at("outputs/total"), 3 + 70 + 1100 + 3);
    RUN("reprise", "run", "weigh.rpg", "--device", running.url, "--json");
    cr_assert_eq(number_at("outputs/total"), 70 + 1100);
    RUN_FAILS(2, "reprise serve", "reprise", "run", "weigh.rpg", "--device", running.url,
              "--plugin", plugin);
    stop_server(&running, SIGTERM);
}

Test(plugin, a_cached_plan_calls_whatever_handler_the_process_has) {
    setenv("REPRISE_CACHE", "cache.db", 1);
    RUN_FAILS(1, "\"loader.next\"", "reprise", "run", "weigh.rpg");
    RUN("reprise", "run", "weigh.rpg", "--plugin", plugin, "--steps", "3", "--json");
    cr_assert_eq(number_at("outputs/total"), 2 * (3 + 70 + 1100));
    cr_assert_eq(number_at("kernels_compiled"), 0);
}

Test(plugin, one_that_cannot_be_loaded_is_an_error_that_names_it) {
    RUN_FAILS(1, "plugin missing.so", "reprise", "serve", "--listen", "127.0.0.1:0", "--plugin",
              "missing.so");
    RUN_FAILS(1, "plugin weigh.rpg", "reprise", "run", "weigh.rpg", "--plugin", "weigh.rpg");
    static const char library[] = RP_TEST_PROGRAMS "/../lib/libreprise.so";
    RUN_FAILS(1, "rp_plugin_initialize", "reprise", "run", "weigh.rpg", "--plugin", library);
    RUN_FAILS(1, "already", "reprise", "run", "weigh.rpg", "--plugin", plugin, "--plugin", plugin);
    unsetenv("LOADER_FILE");
    RUN_FAILS(1, "LOADER_FILE", "reprise", "run", "weigh.rpg", "--plugin", plugin);
}

Test(plugin, a_custom_op_is_shown_in_the_plan_and_cannot_be_checked) {
    RUN("reprise", "inspect", "weigh.rpg", "--plan");
    CHECK_CONTAINS(last_output(), "custom \"loader.next\"() -> (b");
    RUN_FAILS(1, "\"loader.next\"", "reprise", "check", "weigh.rpg");
}
