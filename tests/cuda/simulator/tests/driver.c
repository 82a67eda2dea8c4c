#include "tests/cuda/simulator/tests/fixture.h"

#include <glob.h>
#include <nvrtc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(settings, .timeout = 60);

Test(settings, there_are_three_devices_that_say_what_they_are) {
    int count, major, minor;
    GIVES(cuDeviceGetCount(&count), CUDA_ERROR_NOT_INITIALIZED);
    OK(cuInit(0));
    OK(cuDeviceGetCount(&count));
    GIVES(count, 3);
    for (int i = 0; i < count; i++) {
        char name[64];
        OK(cuDeviceGetName(name, sizeof name, i));
        cr_assert(strstr(name, "simulated"));
        OK(cuDeviceGetAttribute(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, i));
        OK(cuDeviceGetAttribute(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, i));
        GIVES(major * 10 + minor, ((int[]){90, 86, 100})[i]);
    }
    GIVES(cuDeviceGet(&count, 3), CUDA_ERROR_INVALID_DEVICE);
}

Test(settings, there_may_be_no_device_and_an_old_driver) {
    setenv("REPRISE_SIMULATOR_DEVICES", "0", 1);
    setenv("REPRISE_SIMULATOR_DRIVER_VERSION", "11040", 1);
    GIVES(cuInit(0), CUDA_ERROR_NO_DEVICE);
    int version;
    OK(cuDriverGetVersion(&version));
    GIVES(version, 11040);
    const char *name;
    OK(cuGetErrorName(CUDA_ERROR_NO_DEVICE, &name));
    cr_assert_str_eq(name, "CUDA_ERROR_NO_DEVICE");
    setenv("REPRISE_SIMULATOR_ORDER", "sideways", 1);
    VIOLATES(cuInit(0), "not forward or reverse");
}

Test(settings, memory_runs_out) {
    setenv("REPRISE_SIMULATOR_MEMORY", "1000000", 1);
    set_up();
    CUdeviceptr first, second;
    OK(cuMemAlloc(&first, 600000));
    GIVES(cuMemAlloc(&second, 600000), CUDA_ERROR_OUT_OF_MEMORY);
    OK(cuMemFree(first));
    OK(cuMemAlloc(&second, 600000));
}

Test(settings, eager_work_needs_no_wait) {
    setenv("REPRISE_SIMULATOR_EAGER", "1", 1);
    set_up();
    OK(cuMemsetD8Async((uintptr_t)pinned, 1, 1, stream));
    GIVES(pinned[0], 1);
}

Test(settings, a_query_may_run_work) {
    setenv("REPRISE_SIMULATOR_QUERY_RUNS", "1", 1);
    set_up();
    OK(cuMemsetD8Async((uintptr_t)pinned, 1, 1, stream));
    OK(cuEventRecord(event, stream));
    OK(cuEventQuery(event));
    GIVES(pinned[0], 1);
}

Test(settings, optimized_kernels_are_checked_too) {
    setenv("REPRISE_SIMULATOR_OPTIMIZE", "1", 1);
    set_up();
    const char *body = "tile<int>()[t] = t; __syncthreads(); p[first + t] = tile<int>()[63 - t];";
    OK(run(body, 1, 64, 0));
    GIVES(pinned[1], 62);
    GIVES(run(body, 1, 64, CELLS - 63), CUDA_ERROR_ILLEGAL_ADDRESS);
}

/* Removes the files that match, and gives their number. Each must have that many hard links. */
static int take_files(const char *folder, const char *pattern, int links) {
    char path[256];
    snprintf(path, sizeof path, "%s/%s", folder, pattern);
    glob_t found;
    OK(glob(path, 0, NULL, &found));
    int count = found.gl_pathc;
    for (int i = 0; i < count; i++) {
        struct stat file;
        OK(stat(found.gl_pathv[i], &file));
        GIVES(file.st_nlink, links);
    }
    for (int i = 0; i < count; i++) {
        OK(unlink(found.gl_pathv[i]));
    }
    globfree(&found);
    return count;
}

Test(settings, one_compiler_run_serves_all_loaded_modules_and_sources_are_kept) {
    char folder[] = "/tmp/reprise-simulator-XXXXXX";
    cr_assert(mkdtemp(folder));
    setenv("REPRISE_SIMULATOR_CACHE", folder, 1);
    setenv("REPRISE_SIMULATOR_SOURCES", folder, 1);
    set_up();
    module_of("p[0] = 1;");
    OK(run("p[0] = 2;", 1, 32, 0));
    OK(run("p[0] = 1;", 1, 32, 0));
    GIVES(pinned[0], 1);
    GIVES(take_files(folder, "*.so", 2), 2);
    GIVES(take_files(folder, "*.cu", 1), 2);
    GIVES(take_files(folder, "test.cuh", 1), 1);
    OK(rmdir(folder));
}

Test(settings, nvrtc_refuses_unknown_options_and_headers) {
    nvrtcProgram program;
    OK(nvrtcCreateProgram(&program, "#include <stdint.h>\n", NULL, 0, NULL, NULL));
    GIVES(nvrtcCompileProgram(program, 1, (const char *[]){"--gpu-architecture=sm_70"}),
          NVRTC_ERROR_INVALID_OPTION);
    GIVES(nvrtcCompileProgram(program, 0, NULL), NVRTC_ERROR_COMPILATION);
    char log[256];
    OK(nvrtcGetProgramLog(program, log));
    cr_assert(strstr(log, "stdint.h"));
    OK(nvrtcDestroyProgram(&program));
}

TestSuite(driver, .init = set_up, .timeout = 60);

Test(driver, the_host_faults_on_device_memory) {
    GIVES(device_cell(0), 0);
    DIES((void)*(volatile int *)(uintptr_t)device, SIGSEGV, "");
}

Test(driver, fresh_memory_is_poisoned) {
    OK(cuMemAlloc(&device, 4));
    GIVES(device_cell(0), -1);
}

Test(driver, calls_need_their_context) {
    OK(cuCtxPopCurrent(NULL));
    GIVES(cuMemAlloc(&device, 4), CUDA_ERROR_INVALID_CONTEXT);
    GIVES(cuCtxPopCurrent(NULL), CUDA_ERROR_INVALID_CONTEXT);
    push_device(1);
    CUstream own;
    OK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
    GIVES(cuEventRecord(event, own), CUDA_ERROR_INVALID_HANDLE);
    OK(cuStreamWaitEvent(own, event, 0));
    VIOLATES(cuStreamSynchronize(stream), "a stream of another context");
    VIOLATES(cuMemsetD8Async(device, 0, 4, own), "memory of another context");
    VIOLATES(cuMemFree(device), "memory of another context");
    OK(cuDevicePrimaryCtxRelease(1));
    GIVES(cuMemAlloc(&device, 4), CUDA_ERROR_CONTEXT_IS_DESTROYED);
}

Test(driver, stale_and_null_handles_are_violations) {
    OK(cuEventDestroy(event));
    VIOLATES(cuEventRecord(event, stream), "an event that was destroyed");
    VIOLATES(cuStreamSynchronize(NULL), "null or default handle");
    OK(cuMemFree(device));
    GIVES(cuMemFree(device), CUDA_ERROR_INVALID_VALUE);
}

Test(driver, a_pinned_source_is_read_late_and_a_pageable_one_at_once) {
    int pageable = 1;
    pinned[0] = 1;
    sim_counters before = reprise_simulator.counters();
    OK(cuMemcpyHtoDAsync(device, pinned, 4, stream));
    GIVES(reprise_simulator.counters().synchronizations - before.synchronizations, 0);
    OK(cuMemcpyHtoDAsync(device + 4, &pageable, 4, stream));
    GIVES(reprise_simulator.counters().synchronizations - before.synchronizations, 1);
    GIVES(reprise_simulator.counters().copied_bytes[SIM_TO_DEVICE],
          before.copied_bytes[SIM_TO_DEVICE] + 8);
    pinned[0] = pageable = 2;
    GIVES(device_cell(0), 2);
    GIVES(device_cell(1), 1);
}

Test(driver, copies_stay_inside_their_allocations) {
    GIVES(cuMemcpyDtoHAsync(pinned, device + 4, 4 * CELLS, stream), CUDA_ERROR_INVALID_VALUE);
    GIVES(cuMemcpyDtoHAsync(pinned + 1, device, 4 * CELLS, stream), CUDA_ERROR_INVALID_VALUE);
    VIOLATES(cuMemcpyDtoDAsync(device + 4, device, 8, stream), "overlap");
    OK(cuMemcpyDtoHAsync(pinned, device, 4, stream));
    VIOLATES(cuMemFree(device), "memory that queued work still uses");
    VIOLATES(cuMemFreeHost(pinned), "memory that queued work still uses");
}

Test(driver, a_wait_runs_only_what_it_depends_on) {
    OK(cuMemsetD8Async((uintptr_t)&pinned[0], 1, 1, side));
    OK(cuEventRecord(event, side));
    OK(cuMemsetD8Async((uintptr_t)&pinned[1], 1, 1, side));
    GIVES(cuEventQuery(event), CUDA_ERROR_NOT_READY);
    OK(cuStreamSynchronize(stream));
    GIVES(pinned[0], 0);
    OK(cuStreamWaitEvent(stream, event, 0));
    OK(cuEventRecord(event, side));
    OK(cuStreamSynchronize(stream));
    GIVES(pinned[0], 1);
    GIVES(pinned[1], 0);
    OK(cuEventSynchronize(event));
    GIVES(pinned[1], 1);
    OK(cuEventQuery(event));
}

Test(driver, elapsed_time_needs_finished_events_with_timing) {
    float milliseconds;
    GIVES(cuEventElapsedTime(&milliseconds, event, other_event), CUDA_ERROR_INVALID_HANDLE);
    OK(cuEventRecord(event, stream));
    OK(cuMemsetD8Async(device, 1, 4 * CELLS, stream));
    OK(cuEventRecord(other_event, stream));
    GIVES(cuEventElapsedTime(&milliseconds, event, other_event), CUDA_ERROR_NOT_READY);
    OK(cuStreamSynchronize(stream));
    OK(cuEventElapsedTime(&milliseconds, event, other_event));
    cr_assert_gt(milliseconds, 0);
    OK(cuEventCreate(&other_event, CU_EVENT_DISABLE_TIMING));
    OK(cuEventRecord(other_event, stream));
    OK(cuStreamSynchronize(stream));
    GIVES(cuEventElapsedTime(&milliseconds, event, other_event), CUDA_ERROR_INVALID_HANDLE);
}

Test(driver, a_sticky_error_outlives_its_context) {
    reprise_simulator.inject_error(0, CUDA_ERROR_ECC_UNCORRECTABLE);
    GIVES(cuStreamSynchronize(stream), CUDA_ERROR_ECC_UNCORRECTABLE);
    GIVES(cuMemFree(device), CUDA_ERROR_ECC_UNCORRECTABLE);
    OK(cuDevicePrimaryCtxRelease(0));
    GIVES(reprise_simulator.counters().live_allocations, 0);
    GIVES(reprise_simulator.counters().live_objects, 0);
    CUcontext context;
    GIVES(cuDevicePrimaryCtxRetain(&context, 0), CUDA_ERROR_ECC_UNCORRECTABLE);
}

Test(driver, releasing_a_context_hides_no_leak) {
    OK(cuMemFree(device));
    OK(cuStreamDestroy(side));
    OK(cuDevicePrimaryCtxRelease(0));
    GIVES(reprise_simulator.counters().live_allocations, 2);
    GIVES(reprise_simulator.counters().live_objects, 3);
}

static void *count_to_fifty(void *module) {
    CUstream own;
    push_device(0);
    OK(cuStreamCreate(&own, CU_STREAM_NON_BLOCKING));
    for (int i = 0; i < 50; i++) {
        OK(launch(module, 1, 64, 0, own));
        OK(cuStreamSynchronize(own));
    }
    return NULL;
}

Test(driver, threads_and_forked_children_run_kernels) {
    CUmodule module = module_of("int old = p[0]; __syncthreads(); p[0] = old + 1;");
    pthread_t threads[3];
    for (int i = 0; i < 3; i++) {
        OK(pthread_create(&threads[i], NULL, count_to_fifty, module));
    }
    for (int i = 0; i < 3; i++) {
        OK(pthread_join(threads[i], NULL));
    }
    GIVES(pinned[0], 150);
    if (fork() == 0) {
        _exit(run("p[0]++;", 1, 32, 0) == CUDA_SUCCESS ? pinned[0] : 0);
    }
    int status;
    cr_assert_gt(wait(&status), 0);
    GIVES(WEXITSTATUS(status), 182);
}
