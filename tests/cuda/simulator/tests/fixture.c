#include "tests/cuda/simulator/tests/fixture.h"

#include <nvrtc.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

CUstream stream, side;
CUevent event, other_event;
CUdeviceptr device;
int *pinned;

static CUdeviceptr words;
static pid_t child;
static int child_errors[2];

bool in_child(void) {
    OK(pipe(child_errors));
    child = fork();
    cr_assert_geq(child, 0);
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0});
        signal(SIGSEGV, SIG_DFL);
        dup2(child_errors[1], STDERR_FILENO);
    }
    close(child_errors[1]);
    return child == 0;
}

void leave_child(void) {
    _exit(0);
}

void expect_death(int signal, const char *reason) {
    char printed[4096] = "";
    FILE *errors = fdopen(child_errors[0], "r");
    printed[fread(printed, 1, sizeof printed - 1, errors)] = '\0';
    fclose(errors);
    int status;
    GIVES(waitpid(child, &status, 0), child);
    cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == signal && strstr(printed, reason),
              "expected '%s', and got status %d with '%s'", reason, status, printed);
}

void push_device(int ordinal) {
    CUcontext context;
    OK(cuDevicePrimaryCtxRetain(&context, ordinal));
    OK(cuCtxPushCurrent(context));
}

void set_up(void) {
    OK(cuInit(0));
    push_device(0);
    OK(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    OK(cuStreamCreate(&side, CU_STREAM_NON_BLOCKING));
    OK(cuEventCreate(&event, CU_EVENT_DEFAULT));
    OK(cuEventCreate(&other_event, CU_EVENT_DEFAULT));
    OK(cuMemAlloc(&device, CELLS * sizeof(int)));
    OK(cuMemsetD8Async(device, 0, CELLS * sizeof(int), stream));
    OK(cuMemHostAlloc((void **)&pinned, CELLS * sizeof(int), CU_MEMHOSTALLOC_DEVICEMAP));
    memset(pinned, 0, CELLS * sizeof(int));
    uint64_t pointers[] = {device, (uintptr_t)pinned};
    OK(cuMemAlloc(&words, sizeof pointers));
    OK(cuMemcpyHtoDAsync(words, pointers, sizeof pointers, stream));
    OK(cuStreamSynchronize(stream));
}

int device_cell(int index) {
    int value;
    OK(cuMemcpyDtoHAsync(&value, device + index * sizeof value, sizeof value, stream));
    return value;
}

char *cubin_of(const char *body, int architecture) {
    const char *name = "test.cuh";
    const char *header = "typedef unsigned long long u64;\n"
                         "typedef long long i64;\n"
                         "struct alignas(16) four { int at[4]; };\n"
                         "template <class T> __device__ T *tile() {\n"
                         "    __shared__ T cells[128];\n"
                         "    return cells;\n"
                         "}\n";
    char source[2048], target[64];
    snprintf(source, sizeof source,
             "#include \"test.cuh\"\n"
             "extern \"C\" __global__ void __launch_bounds__(128)\n"
             "kernel(const u64 *__restrict__ words, i64 first, i64 end) {\n"
             "    int *d = (int *)words[0], *p = (int *)words[1], t = threadIdx.x;\n"
             "    %s\n"
             "}\n",
             body);
    snprintf(target, sizeof target, "--gpu-architecture=sm_%d", architecture);
    nvrtcProgram program;
    OK(nvrtcCreateProgram(&program, source, "test.cu", 1, &header, &name));
    OK(nvrtcCompileProgram(program, 3, (const char *[]){target, "--std=c++17", "--fmad=false"}));
    size_t size;
    OK(nvrtcGetCUBINSize(program, &size));
    char *cubin = malloc(size);
    OK(nvrtcGetCUBIN(program, cubin));
    OK(nvrtcDestroyProgram(&program));
    return cubin;
}

CUmodule module_of(const char *body) {
    char *cubin = cubin_of(body, 90);
    CUmodule module;
    OK(cuModuleLoadData(&module, cubin));
    free(cubin);
    return module;
}

CUresult launch(CUmodule module, unsigned blocks, unsigned threads, int64_t first, CUstream in) {
    CUfunction function;
    OK(cuModuleGetFunction(&function, module, "kernel"));
    int64_t end = 0;
    return cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, in,
                          (void *[]){&words, &first, &end}, NULL);
}

CUresult run(const char *body, unsigned blocks, unsigned threads, int64_t first) {
    OK(launch(module_of(body), blocks, threads, first, stream));
    return cuStreamSynchronize(stream);
}
