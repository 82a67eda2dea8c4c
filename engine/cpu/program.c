#include "engine/cpu/program.h"

#include <stdlib.h>

static rp_status load(rp_executable *executable, const rp_bytes *objects) {
    rp_program *program = (rp_program *)executable;
    for (uint32_t i = 0; i < executable->plan.launches.count; i++) {
        if (executable->plan.launches.items[i].kernel == RP_NONE) {
            return rp_fail(RP_INTERNAL_ERROR, "a plan for the CPU calls a GPU's library");
        }
    }
    uint32_t count = executable->plan.kernels.count;
    program->functions = RP_NEW(&executable->arena, rp_kernel_function *, count);
    return rp_image_load(objects, count, &program->image, program->functions);
}

rp_status rp_cpu_build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                       rp_build_counts *counts, rp_program **out_program) {
    const rp_cpu *cpu = (const rp_cpu *)backend;
    rp_program *program = malloc(sizeof *program);
    if (!program) {
        return rp_out_of_memory();
    }
    *program = (rp_program){.cpu = cpu};
    rp_status status =
        rp_executable_build(&program->executable, &cpu->supplier, graph, dims, load, counts);
    if (status) {
        rp_cpu_release_program(program);
        return status;
    }
    *out_program = program;
    return RP_OK;
}

void rp_cpu_release_program(rp_program *program) {
    if (program) {
        rp_image_release(&program->image);
        rp_executable_release(&program->executable);
        free(program);
    }
}
