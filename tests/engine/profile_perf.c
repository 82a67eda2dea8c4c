/* Names for Linux perf. Each test is a process, and so has a map of its own. */
#include "tests/engine/client_support.h"

#include "tests/support/files.h"

#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char map_path[40];

static void set_up(void) {
    snprintf(map_path, sizeof map_path, "/tmp/perf-%ld.map", (long)getpid());
    if (access(map_path, F_OK) == 0) {
        *map_path = '\0';
        cr_skip_test("an earlier process with this id has left a map");
    }
    setenv("REPRISE_PERF_MAP", "1", 1);
    setenv("REPRISE_LOG", "error", 1);
}

static void tear_down(void) {
    unlink(map_path);
}

TestSuite(perf_map, .init = set_up, .fini = tear_down, .timeout = 300);

static bool is_executable(uintptr_t start, uintptr_t end) {
    FILE *maps = fopen("/proc/self/maps", "re");
    bool found = false;
    for (char line[512]; fgets(line, sizeof line, maps);) {
        char *rest = line;
        uintptr_t from = strtoull(rest, &rest, 16);
        uintptr_t to = strtoull(rest + 1, &rest, 16);
        found |= from <= start && end <= to && strncmp(rest, " r-x", 4) == 0;
    }
    fclose(maps);
    return found;
}

/* Calls `check`, if there is one, while the kernels are loaded. */
static void run_two_kernels(void (*check)(const char *graph)) {
    rp_ir *ir = ir_begin();
    ir_output(ir, "y", ir_op(ir, RP_OP_EXP, LIST(ir_input(ir, "a", RP_F32, RP_SHAPE(2))), LIST()));
    ir_output(ir, "z", ir_op(ir, RP_OP_NEG, LIST(ir_input(ir, "b", RP_F32, RP_SHAPE(3))), LIST()));
    rp_graph *graph = ir_end(ir);
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(graph));
    id.text[8] = '\0';
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("cpu", NULL, &device));
    rp_replay *replay = replay_of(device, graph);
    WRITE(replay, "a", RP_F32, RP_SHAPE(2), 0);
    WRITE(replay, "b", RP_F32, RP_SHAPE(3), 1);
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "z", -1, -1, -1);
    if (check) {
        check(id.text);
    }
    rp_replay_release(replay);
    rp_device_release(device);
}

static void check_map(const char *graph) {
    rp_writer map = content_of(map_path);
    char *rest = (char *)map.data;
    uintptr_t end = 0;
    for (int kernel = 0; kernel < 2; kernel++) {
        uintptr_t start = strtoull(rest, &rest, 16);
        cr_assert_geq(start, end);
        end = start + strtoull(rest, &rest, 16);
        cr_assert(start < end && is_executable(start, end));
        rest = strchr(rest, '@') + 1;
        cr_assert(strncmp(rest, graph, 8) == 0 && rest[8] == '\n');
        rest += 9;
    }
    cr_assert(!*rest && strstr((char *)map.data, " k0_") && strstr((char *)map.data, "_map_neg@"));
    rp_writer_release(&map);
}

Test(perf_map, each_kernel_has_a_line_in_a_private_file) {
    run_two_kernels(check_map);
    struct stat facts;
    cr_assert(stat(map_path, &facts) == 0 && (facts.st_mode & 0777) == 0600);
}

Test(perf_map, nothing_is_written_unasked) {
    unsetenv("REPRISE_PERF_MAP");
    run_two_kernels(NULL);
    cr_assert_not(file_exists(map_path));
}

Test(perf_map, a_link_a_pipe_or_a_readable_file_at_the_path_is_left_alone) {
    struct stat facts;
    const char *target = scratch_path("target");
    overwrite_file(target, "", 0);
    cr_assert(chmod(target, 0600) == 0 && symlink(target, map_path) == 0);
    run_two_kernels(NULL);
    cr_assert(stat(target, &facts) == 0 && facts.st_size == 0);

    cr_assert(unlink(map_path) == 0 && mkfifo(map_path, 0600) == 0);
    run_two_kernels(NULL);

    cr_assert_eq(unlink(map_path), 0);
    overwrite_file(map_path, "", 0);
    cr_assert_eq(chmod(map_path, 0644), 0);
    run_two_kernels(NULL);
    cr_assert(stat(map_path, &facts) == 0 && facts.st_size == 0);
}
