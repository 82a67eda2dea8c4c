#include "engine/cpu/perf_map.h"

#include "base/log.h"
#include "engine/kernel_name.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The loader places kernels in order, so each reaches to the next. */
static void print_kernel(const rp_program *program, const rp_launch *launch, rp_writer *lines) {
    const rp_executable *executable = &program->executable;
    uintptr_t start = (uintptr_t)program->functions[launch->kernel];
    uintptr_t end = launch->kernel + 1 < executable->plan.kernels.count
                        ? (uintptr_t)program->functions[launch->kernel + 1]
                        : (uintptr_t)program->image.pages + program->image.size;
    rp_print(lines, "%" PRIxPTR " %" PRIxPTR " %s@%.8s\n", start, end - start,
             rp_launch_name(executable->graph->ir, &executable->plan, launch).text,
             rp_graph_id_format(executable->graph->id).text);
}

static void print_kernels(const rp_program *program, rp_writer *lines) {
    const rp_plan *plan = &program->executable.plan;
    bool *named = calloc((size_t)plan->kernels.count + 1, sizeof *named);
    lines->failed = !named;
    for (uint32_t i = 0; named && i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        if (!named[launch->kernel]) {
            named[launch->kernel] = true;
            print_kernel(program, launch, lines);
        }
    }
    free(named);
}

/* Anyone may have put something at the path, and addresses are for the user's eyes alone. Returns
 * why the lines were not written, or NULL. */
static const char *append_lines(int file, const rp_writer *lines) {
    struct stat facts;
    if (file < 0 || fstat(file, &facts) != 0) {
        return strerror(errno);
    }
    if (!S_ISREG(facts.st_mode) || facts.st_uid != geteuid() || facts.st_nlink != 1 ||
        (facts.st_mode & (S_IRWXG | S_IRWXO))) {
        return "it is not a private file of this user";
    }
    /* One write, so that lines from several threads do not mix. */
    ssize_t written = write(file, lines->data, lines->size);
    return written < 0                     ? strerror(errno)
           : (size_t)written < lines->size ? "the disk is full"
                                           : NULL;
}

void rp_perf_map_add(const rp_program *program) {
    const char *setting = secure_getenv("REPRISE_PERF_MAP");
    if (!setting || strcmp(setting, "1") != 0) {
        return;
    }
    rp_writer lines = {0};
    print_kernels(program, &lines);
    char path[40];
    snprintf(path, sizeof path, "/tmp/perf-%ld.map", (long)getpid());
    int file =
        open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC, 0600);
    const char *trouble = lines.failed ? "out of memory" : append_lines(file, &lines);
    if (trouble) {
        rp_log_line(RP_LOG_WARNING, "cannot name kernels for perf in %s: %s", path, trouble);
    }
    if (file >= 0) {
        close(file);
    }
    rp_writer_release(&lines);
}
