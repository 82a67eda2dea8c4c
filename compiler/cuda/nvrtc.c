/* From CUDA C to cubins. NVRTC needs no driver and no GPU. */
#include "compiler/cuda/source.h"

#ifdef RP_CUDA_MAJOR

#include "base/arithmetic.h"
#include "base/library.h"
#include "compiler/compile.h"

#include <nvrtc.h>
#include <stdio.h>

/* clang-format off */
#define FUNCTIONS(X)                                                                               \
    X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) X(nvrtcGetErrorString)     \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)          \
    X(nvrtcGetPTXSize) X(nvrtcGetPTX)
/* clang-format on */

static struct { FUNCTIONS(RP_LIBRARY_FIELD) } nvrtc;

typedef struct job {
    const rp_kernel *kernel;
    rp_arena arena;
    rp_writer source;
} job;

static rp_status print_source(void *context) {
    job *j = context;
    rp_cuda_print(j->kernel, &j->arena, &j->source);
    return rp_writer_status(&j->source);
}

/* Text comes with a final zero, which is left out. */
static nvrtcResult fetch(nvrtcProgram program, __typeof__(nvrtcGetPTXSize) *measure,
                         __typeof__(nvrtcGetPTX) *get, bool is_text, rp_writer *output) {
    size_t size = 0;
    nvrtcResult result = measure(program, &size);
    char *bytes = result == NVRTC_SUCCESS ? (char *)rp_writer_extend(output, size) : NULL;
    if (!bytes) {
        return result;
    }
    output->size -= is_text && size > 0;
    return get(program, bytes);
}

/* No product is fused with a sum, as on a CPU. Division, roots and subnormals are exact by default.
 */
static nvrtcResult compile(nvrtcProgram program, const rp_target *target, rp_code_form form,
                           rp_writer *output) {
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target->name);
    const char *const options[] = {architecture, "--std=c++17", "--fmad=false"};
    nvrtcResult result = nvrtc.nvrtcCompileProgram(program, RP_COUNT_OF(options), options);
    if (result != NVRTC_SUCCESS) {
        fetch(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog, true, output);
        return result;
    }
    return form == RP_CODE_OBJECT
               ? fetch(program, nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN, false, output)
               : fetch(program, nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX, true, output);
}

/* A status has one line. */
static void join_lines(rp_writer *text) {
    for (size_t i = 0; i < text->size; i++) {
        text->data[i] = text->data[i] == '\n' ? ' ' : text->data[i];
    }
}

static rp_code generate(const rp_kernel *kernel, const rp_target *target, rp_code_form form,
                        rp_writer *output) {
    job j = {.kernel = kernel};
    rp_status printed = rp_arena_guard(&j.arena, print_source, &j);
    nvrtcProgram program = NULL;
    nvrtcResult result =
        printed ? NVRTC_ERROR_OUT_OF_MEMORY
                : nvrtc.nvrtcCreateProgram(&program, (const char *)j.source.data, "kernel.cu", 1,
                                           (const char *[]){rp_cuda_prelude},
                                           (const char *[]){RP_CUDA_PRELUDE_NAME});
    if (result == NVRTC_SUCCESS) {
        result = compile(program, target, form, output);
        nvrtc.nvrtcDestroyProgram(&program);
    }
    rp_status_free(printed);
    rp_writer_release(&j.source);
    rp_arena_release(&j.arena);
    if (result == NVRTC_SUCCESS) {
        return RP_CODE_OK;
    }
    rp_print(output, " (%s for %s)", nvrtc.nvrtcGetErrorString(result), target->name);
    join_lines(output);
    return result == NVRTC_ERROR_OUT_OF_MEMORY    ? RP_OUT_OF_MEMORY
           : result == NVRTC_ERROR_INVALID_OPTION ? RP_UNSUPPORTED
                                                  : RP_INTERNAL_ERROR;
}

rp_status rp_nvrtc_generator(const rp_generator **out_generator) {
    static const char *const names[] = {FUNCTIONS(RP_LIBRARY_NAME)};
    static rp_library library = {.file = "libnvrtc.so." RP_CUDA_MAJOR,
                                 .folder = RP_CUDA_LIBRARIES,
                                 .names = names,
                                 .count = RP_COUNT_OF(names),
                                 .table = &nvrtc};
    static const rp_generator generator = {rp_compiler_hash, generate};
    *out_generator = &generator;
    return rp_status_prefix(rp_library_load(&library),
                            "cannot load NVRTC, which comes with CUDA " RP_CUDA_MAJOR);
}

#else

rp_status rp_nvrtc_generator(const rp_generator **out_generator) {
    (void)out_generator;
    return rp_fail(RP_UNSUPPORTED, "this build of Reprise cannot compile for a GPU: build it where "
                                   "the CUDA toolkit's headers are installed");
}

#endif
