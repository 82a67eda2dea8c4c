#include "engine/cuda/device.h"

#include "compiler/generator.h"

#include <stdlib.h>

static void unload(const rp_cuda_kernel *kernels, uint32_t count) {
    for (uint32_t i = 0; i < count && kernels[i].module; i++) {
        rp_driver.cuModuleUnload(kernels[i].module);
    }
}

static rp_status load_kernel(rp_bytes cubin, rp_cuda_kernel *out_kernel) {
    CUmodule module = NULL;
    RP_TRY(RP_CU(cuModuleLoadData, &module, cubin.data));
    out_kernel->module = module;
    return RP_CU(cuModuleGetFunction, &out_kernel->function, module, RP_KERNEL_SYMBOL);
}

static rp_status load(rp_executable *executable, const rp_bytes *objects) {
    rp_cuda_program *program = (rp_cuda_program *)executable;
    uint32_t count = executable->plan.kernels.count;
    rp_cuda_kernel *kernels = RP_NEW(&executable->arena, rp_cuda_kernel, count);
    rp_status status = RP_OK;
    RP_TRY(rp_cuda_enter(&program->cuda->context));
    for (uint32_t i = 0; i < count && !status; i++) {
        status = load_kernel(objects[i], &kernels[i]);
    }
    if (status) {
        unload(kernels, count);
    } else {
        program->kernels = kernels;
    }
    return rp_cuda_leave(status);
}

rp_status rp_cuda_build(rp_backend *backend, rp_graph *graph, const int64_t *dims,
                        rp_build_counts *counts, rp_program **out_program) {
    rp_cuda *cuda = (rp_cuda *)backend;
    rp_cuda_program *program = malloc(sizeof *program);
    if (!program) {
        return rp_out_of_memory();
    }
    *program = (rp_cuda_program){.cuda = cuda};
    rp_status status =
        rp_executable_build(&program->executable, &cuda->supplier, graph, dims, load, counts);
    if (status) {
        rp_cuda_release_program((rp_program *)program);
        return status;
    }
    *out_program = (rp_program *)program;
    return RP_OK;
}

void rp_cuda_release_program(rp_program *released) {
    rp_cuda_program *program = (rp_cuda_program *)released;
    if (!program) {
        return;
    }
    if (program->kernels && rp_cuda_try_enter(&program->cuda->context)) {
        rp_driver.cuStreamSynchronize(program->cuda->context.stream);
        unload(program->kernels, program->executable.plan.kernels.count);
        rp_cuda_leave(RP_OK);
    }
    rp_executable_release(&program->executable);
    free(program);
}
