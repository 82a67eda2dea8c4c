/* What the real NVRTC makes of generated sources. It needs no GPU. */
#include "base/arithmetic.h"
#include "base/file.h"
#include "bench/workloads.h"
#include "compiler/compile.h"
#include "compiler/cuda/source.h"
#include "compiler/generate.h"
#include "reprise/reprise.h"
#include "tests/support/check.h"

#include <criterion/parameterized.h>
#include <elf.h>
#include <glob.h>
#include <nvrtc.h>
#include <stdio.h>

TestSuite(nvrtc, .timeout = 900);

/* Many kernels in one source, which saves starting the compiler for each. */
typedef struct batch {
    rp_writer source;
    int count;
} batch;

static void add_source(batch *b, const char *source) {
    rp_print(&b->source, "%s#define kernel kernel%d\nnamespace k%d {\n%s}\n#undef kernel\n",
             b->count ? "" : "#include \"" RP_CUDA_PRELUDE_NAME "\"\n", b->count, b->count, source);
    b->count++;
}

/* Empties the batch, and returns the log for the caller to free. */
static char *compile(batch *b, const char *target) {
    char architecture[48];
    snprintf(architecture, sizeof architecture, "--gpu-architecture=%s", target);
    const char *options[] = {architecture, "--std=c++17", "--fmad=false", "--ptxas-options=-v"};
    nvrtcProgram program = NULL;
    size_t size = 0;
    CHECK_OK(rp_writer_status(&b->source));
    cr_assert_eq(nvrtcCreateProgram(&program, (const char *)b->source.data, "batch.cu", 1,
                                    (const char *[]){rp_cuda_prelude},
                                    (const char *[]){RP_CUDA_PRELUDE_NAME}),
                 NVRTC_SUCCESS);
    nvrtcResult result = nvrtcCompileProgram(program, RP_COUNT_OF(options), options);
    cr_assert_eq(nvrtcGetProgramLogSize(program, &size), NVRTC_SUCCESS);
    char *log = malloc(size);
    cr_assert_eq(nvrtcGetProgramLog(program, log), NVRTC_SUCCESS);
    cr_assert_eq(result, NVRTC_SUCCESS, "%.2000s",
                 strstr(log, "error") ? strstr(log, "error") : log);
    nvrtcDestroyProgram(&program);
    rp_writer_release(&b->source);
    b->count = 0;
    return log;
}

static int count_of(const char *text, const char *piece) {
    int count = 0;
    for (; (text = strstr(text, piece)); text++) {
        count++;
    }
    return count;
}

typedef struct compilation {
    rp_arena arena;
    rp_compiled compiled;
    batch *into;
} compilation;

static rp_status print_kernels(void *context) {
    compilation *c = context;
    for (uint32_t i = 0; i < c->compiled.kernels.count; i++) {
        rp_writer source = {0};
        rp_cuda_print(&c->compiled.kernels.items[i], &c->arena, &source);
        add_source(c->into, (const char *)source.data);
        rp_writer_release(&source);
    }
    return RP_OK;
}

static void compile_workload(const char *name, const char *target, compilation *c) {
    rp_graph *graph = NULL;
    CHECK_OK(workload_capture(find_workload(name), &graph));
    rp_compile_request request = {.graph = graph, .compiler_hash = rp_compiler_hash};
    CHECK_OK(rp_target_find(target, &request.target));
    CHECK_OK(rp_compile(&request, &c->arena, &c->compiled));
    rp_graph_release(graph);
}

typedef struct architecture {
    char name[8];
} architecture;

static struct criterion_test_params architectures(void) {
    static architecture all[] = {{"sm_80"}, {"sm_90"}, {"sm_100"}};
    return cr_make_param_array(architecture, all, RP_COUNT_OF(all));
}

ParameterizedTestParameters(nvrtc, no_kernel_of_a_workload_spills) {
    return architectures();
}

ParameterizedTest(architecture *target, nvrtc, no_kernel_of_a_workload_spills) {
    static const char *const names[] = {"tiny",  "mlp",     "cnn",       "gpt",        "lstm",
                                        "chain", "softmax", "layernorm", "matmul1024", "matmul128"};
    batch b = {0};
    for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
        compilation c = {.into = &b};
        compile_workload(names[i], target->name, &c);
        CHECK_OK(rp_arena_guard(&c.arena, print_kernels, &c));
        rp_arena_release(&c.arena);
    }
    int kernels = b.count;
    char *log = compile(&b, target->name);
    cr_assert_eq(count_of(log, "Compiling entry function"), kernels);
    int spilling =
        count_of(log, "spill stores") - count_of(log, " 0 bytes spill stores, 0 bytes spill loads");
    cr_assert_eq(spilling, 0, "%d kernels spill on %s", spilling, target->name);
    cr_assert_geq(count_of(log, "spill stores"), kernels);
    free(log);
}

ParameterizedTestParameters(nvrtc, the_kernels_of_the_op_tests_compile) {
    return architectures();
}

/* The simulated NVRTC has left them in that folder. */
ParameterizedTest(architecture *target, nvrtc, the_kernels_of_the_op_tests_compile) {
    glob_t files;
    cr_assert_eq(glob(RP_TEST_SOURCES "/*.cu", 0, NULL, &files), 0, "run the op tests first");
    batch b = {0};
    for (size_t i = 0; i < files.gl_pathc; i++) {
        rp_writer source = {0};
        CHECK_OK(rp_file_read(files.gl_pathv[i], &source));
        add_source(&b, (const char *)source.data);
        rp_writer_release(&source);
        if (b.count == 100 || i + 1 == files.gl_pathc) {
            int kernels = b.count;
            char *log = compile(&b, target->name);
            cr_assert_eq(count_of(log, "Compiling entry function"), kernels);
            free(log);
        }
    }
    globfree(&files);
}

Test(nvrtc, every_gpu_target_gets_a_cubin_whose_map_moves_16_bytes_at_a_time) {
    for (size_t i = 0; rp_target_at(i); i++) {
        const rp_target *target = rp_target_at(i);
        compilation c = {0};
        rp_writer code[2] = {0};
        if (!rp_target_is_gpu(target)) {
            continue;
        }
        compile_workload("chain", target->name, &c);
        for (rp_code_form form = RP_CODE_OBJECT; form <= RP_CODE_ASSEMBLY; form++) {
            CHECK_OK(rp_generate(&(rp_generation){c.compiled.kernels.items, &code[form]}, 1, target,
                                 form, 1));
        }
        const char *ptx = (const char *)code[RP_CODE_ASSEMBLY].data;
        cr_assert_eq(((const Elf64_Ehdr *)code[RP_CODE_OBJECT].data)->e_machine, EM_CUDA);
        cr_assert(strstr(ptx, ".v4.f32") || strstr(ptx, ".v4.b32") || strstr(ptx, ".v2.b64"), "%s",
                  ptx);
        rp_writer_release(&code[0]);
        rp_writer_release(&code[1]);
        rp_arena_release(&c.arena);
    }
}
