#include "tests/cuda/simulator/tests/fixture.h"

#include <stdlib.h>

TestSuite(kernels, .init = set_up, .timeout = 60);

static const char block_sum[] =
    "int sum = t + blockIdx.x;"
    "for (int step = 16; step; step /= 2)"
    "    sum += __shfl_xor_sync(~0u, sum, step);"
    "int *warps = tile<int>();"
    "if (t % 32 == 0) warps[t / 32] = sum;"
    "__syncthreads();"
    "if (t == 127) d[blockIdx.x] = warps[0] + warps[1] + warps[2] + sum;";

Test(kernels, a_reduction_is_right_in_both_orders) {
    for (int reverse = 0; reverse < 2; reverse++) {
        reprise_simulator.set_reverse(reverse);
        OK(cuMemsetD8Async(device, 0, 12, stream));
        OK(run(block_sum, 3, 128, 0));
        for (int block = 0; block < 3; block++) {
            GIVES(device_cell(block), 127 * 64 + 128 * block);
        }
    }
}

Test(kernels, a_missing_barrier_shows_in_one_order) {
    reprise_simulator.substitute("__syncthreads();", "");
    OK(run(block_sum, 1, 128, 0));
    GIVES(reprise_simulator.counters().substitutions, 1);
    GIVES(device_cell(0), 127 * 64);
    reprise_simulator.set_reverse(true);
    OK(run(block_sum, 1, 128, 0));
    cr_assert_neq(device_cell(0), 127 * 64);
}

Test(kernels, blocks_and_lanes_follow_the_order) {
    OK(run("p[0] = blockIdx.x * 64 + t;", 2, 64, 0));
    GIVES(pinned[0], 127);
    reprise_simulator.set_reverse(true);
    OK(run("p[0] = blockIdx.x * 64 + t;", 2, 64, 0));
    GIVES(pinned[0], 0);
}

Test(kernels, shuffles_read_the_right_lanes) {
    OK(run("p[t] = __shfl_up_sync(~0u, t, 3);"
           "p[64 + t] = __shfl_sync(~0u, t + 0.5, 37) * 2;"
           "p[128 + t] = __shfl_xor_sync(~0u, (i64)t << 40, 1) >> 40;",
           1, 64, 0));
    for (int t = 0; t < 64; t++) {
        GIVES(pinned[t], t % 32 < 3 ? t : t - 3);
        GIVES(pinned[64 + t], (t / 32 * 32 + 5) * 2 + 1);
        GIVES(pinned[128 + t], t ^ 1);
    }
}

Test(kernels, intrinsics_and_math_are_there) {
    OK(run("p[0] = float_to_half(1.0f + 1.0f / 2048 + first);"
           "p[1] = half_to_float(0x4900);"
           "p[2] = __float_as_uint(expf(first));"
           "p[3] = __umulhi(1u << 31, 6);"
           "p[4] = fmod(7.0 + first, 4.0);",
           1, 32, 0));
    cr_assert_arr_eq(pinned, ((int[]){0x3c00, 10, 0x3f800000, 3, 3}), 5 * sizeof(int));
}

Test(kernels, shared_memory_is_poisoned_for_each_block) {
    OK(run("p[blockIdx.x * 32 + t] = tile<int>()[t]; tile<int>()[t] = 7;", 2, 32, 0));
    GIVES(pinned[0], -1);
    GIVES(pinned[63], -1);
}

Test(kernels, threads_that_have_exited_hold_up_no_barrier) {
    OK(run("if (t % 3 == 0) return; __syncthreads(); p[t] = 1;", 1, 128, 0));
    for (int t = 0; t < 128; t++) {
        GIVES(pinned[t], t % 3 != 0);
    }
}

Test(kernels, divergent_barriers_and_shuffles_are_violations) {
    VIOLATES(run("if (t < 32) __syncthreads();\n else __syncthreads();", 1, 64, 0), "the barrier");
    VIOLATES(run("if (t < 5) __shfl_sync(~0u, t, 0);\n __syncthreads();", 1, 32, 0), "the shuffle");
    VIOLATES(run("__shfl_sync(1, t, 0);", 1, 32, 0), "whole warps");
}

Test(kernels, a_source_that_does_not_compile_is_a_violation) {
    VIOLATES(run("undeclared();", 1, 32, 0), "do not compile");
}

Test(kernels, a_misaligned_vector_is_a_sticky_error) {
    const char *body = "*(four *)d = *(four *)(d + first);";
    OK(run(body, 1, 32, 4));
    GIVES(run(body, 1, 32, 2), CUDA_ERROR_MISALIGNED_ADDRESS);
    GIVES(cuMemAlloc(&device, 4), CUDA_ERROR_MISALIGNED_ADDRESS);
}

Test(kernels, reading_one_element_too_far_is_a_sticky_error) {
    OK(run("p[0] = d[first];", 1, 32, CELLS - 1));
    GIVES(run("p[0] = d[first];", 1, 32, CELLS), CUDA_ERROR_ILLEGAL_ADDRESS);
}

Test(kernels, writing_before_an_allocation_is_a_sticky_error) {
    GIVES(run("__syncthreads(); d[t - 1] = 0;", 2, 64, 0), CUDA_ERROR_ILLEGAL_ADDRESS);
}

static const char write_through_first[] = "*(int *)first = 1;";

Test(kernels, pageable_memory_is_out_of_reach) {
    int local = 0;
    GIVES(run(write_through_first, 1, 32, (intptr_t)&local), CUDA_ERROR_ILLEGAL_ADDRESS);
    GIVES(local, 0);
}

Test(kernels, another_device_is_out_of_reach_and_unharmed) {
    CUdeviceptr foreign;
    push_device(1);
    OK(cuMemAlloc(&foreign, 4));
    OK(cuCtxPopCurrent(NULL));
    GIVES(run(write_through_first, 1, 32, foreign), CUDA_ERROR_ILLEGAL_ADDRESS);
    push_device(1);
    OK(cuMemFree(foreign));
}

Test(kernels, freed_memory_is_out_of_reach) {
    OK(cuMemFree(device));
    GIVES(run("d[0] = 1;", 1, 32, 0), CUDA_ERROR_ILLEGAL_ADDRESS);
}

Test(kernels, what_a_queued_kernel_uses_must_stay) {
    CUmodule module = module_of("d[0] = 1;");
    OK(launch(module, 1, 32, 0, stream));
    VIOLATES(cuModuleUnload(module), "a module that queued work still uses");
    VIOLATES((cuMemFree(device), cuStreamSynchronize(stream)), "freed while queued work");
    OK(cuStreamSynchronize(stream));
    OK(cuModuleUnload(module));
}

Test(kernels, launches_have_limits) {
    CUmodule module = module_of("");
    GIVES(launch(module, 0, 32, 0, stream), CUDA_ERROR_INVALID_VALUE);
    GIVES(launch(module, 1u << 31, 32, 0, stream), CUDA_ERROR_INVALID_VALUE);
    GIVES(launch(module, 1, 0, 0, stream), CUDA_ERROR_INVALID_VALUE);
    GIVES(launch(module, 1, 160, 0, stream), CUDA_ERROR_INVALID_VALUE);
    VIOLATES(launch(module, 1, 33, 0, stream), "whole warps");
    VIOLATES(launch(module, 1, 32, 0, NULL), "null or default handle");
    CUfunction function;
    GIVES(cuModuleGetFunction(&function, module, "other"), CUDA_ERROR_NOT_FOUND);
    OK(cuModuleGetFunction(&function, module, "kernel"));
    push_device(1);
    GIVES(cuLaunchKernel(function, 1, 1, 1, 32, 1, 1, 0, stream, NULL, NULL),
          CUDA_ERROR_INVALID_HANDLE);
}

Test(kernels, modules_compiled_together_stay_apart) {
    const char *bodies[] = {"\n#define VALUE 1\n p[first] = VALUE;",
                            "int VALUE = 2; p[first] = VALUE;",
                            "\n#define VALUE 1\n p[first] = VALUE;"};
    for (int i = 0; i < 3; i++) {
        OK(launch(module_of(bodies[i]), 1, 32, i, stream));
    }
    OK(cuStreamSynchronize(stream));
    cr_assert_arr_eq(pinned, ((int[]){1, 2, 1}), 3 * sizeof(int));
    GIVES(reprise_simulator.counters().kernel_launches, 3);
}

Test(kernels, a_cubin_needs_its_major_and_no_lower_minor) {
    push_device(1);
    const int architectures[] = {80, 86, 89, 90, 75};
    CUmodule module;
    for (int i = 0; i < 5; i++) {
        char *cubin = cubin_of("", architectures[i]);
        GIVES(cuModuleLoadData(&module, cubin),
              i < 2 ? CUDA_SUCCESS : CUDA_ERROR_NO_BINARY_FOR_GPU);
        free(cubin);
    }
    GIVES(cuModuleLoadData(&module, "\177ELF"), CUDA_ERROR_INVALID_IMAGE);
}
