#include "tests/bundle/support.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

void prepare_folder(void) {
    cr_assert_eq(chdir(scratch_path("")), 0);
    unsetenv("REPRISE_LOG");
    int log = open("log", O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    cr_assert(log >= 0 && dup2(log, STDERR_FILENO) >= 0);
    close(log);
}

void check_logged(const char *text) {
    rp_writer log = content_of("log");
    const char *lines = (const char *)log.data;
    cr_assert(text ? strstr(lines, text) && strchr(lines, '\n') == lines + log.size - 1 : !*lines,
              "expected \"%s\" in the log, not \"%s\"", text ? text : "", lines);
    rp_writer_release(&log);
    cr_assert_eq(ftruncate(STDERR_FILENO, 0), 0);
}

rp_graph *summing_graph(void) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_input(capture, "x", RP_F32, RP_SHAPE(rp_capture_dim(capture, "n")));
    rp_capture_output(capture, "sum", rp_sum(x, RP_ALL_AXES, false));
    rp_graph *graph = NULL;
    CHECK_OK(rp_capture_end(capture, &graph));
    return graph;
}

void compile_sums(const char *path, const char *target, number_list lengths) {
    enum {
        MOST_PLANS = 16
    };
    rp_graph *graph = summing_graph();
    int64_t dims[MOST_PLANS];
    rp_plan_request requests[MOST_PLANS];
    cr_assert_leq(lengths.count, MOST_PLANS);
    for (int64_t i = 0; i < lengths.count; i++) {
        dims[i] = (int64_t)lengths.items[i];
        requests[i] = (rp_plan_request){graph, target, &dims[i]};
    }
    CHECK_OK(rp_bundle_compile(requests, (size_t)lengths.count, NULL, path));
    rp_graph_release(graph);
}

rp_device *open_cpu(const char *bundle, const char *cache, bool no_jit) {
    const rp_device_options options = {.size = sizeof options,
                                       .cache = cache,
                                       .separate = true,
                                       .bundles = &bundle,
                                       .bundle_count = bundle ? 1 : 0,
                                       .no_jit = no_jit};
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", &options, &device));
    return device;
}

rp_status sum_ones(rp_device *device, int64_t n) {
    rp_replay *replay = replay_of(device, summing_graph());
    WRITE(replay, "x", RP_F32, RP_SHAPE(n), 1);
    CHECK_OK(rp_replay_run(replay));
    double sum = -1;
    rp_status status = rp_replay_item(replay, "sum", &sum);
    cr_assert(status || sum == (double)n, "%g is not %g", sum, (double)n);
    rp_replay_release(replay);
    return status;
}

void forge(const char *path, void (*change)(rp_cache_entry *entry, uint8_t *content)) {
    rp_cache_entries entries = {0};
    CHECK_OK(rp_bundle_file_read(path, &entries));
    for (size_t i = 0; i < entries.count; i++) {
        change(&entries.items[i], (uint8_t *)entries.items[i].content.data);
    }
    CHECK_OK(rp_bundle_file_write(path, &entries));
    rp_cache_entries_release(&entries);
}
