/* Modules and launches. Starting the host's compiler is slow, so the first kernel that runs has it
 * compile all that were loaded by then. */
#include "tests/cuda/simulator/kernel.h"

#include <ctype.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static CUmodule uncompiled; /* and those that were unloaded before they ran */
static char *replaced, *replacement;

static void drop_text(CUmodule module) {
    free(module->header);
    free(module->source);
    module->header = module->source = NULL;
}

static void release(sim_object *object) {
    CUmodule module = (CUmodule)object;
    drop_text(module);
    if (module->library) {
        dlclose(module->library);
    }
}

static const sim_kind module_kind = {"a module", sizeof(struct CUmod_st), .release = release};

void sim_substitute(const char *from, const char *to) {
    SIM_LOCK();
    free(replaced);
    free(replacement);
    replaced = from && *from ? sim_format("%s", from) : NULL;
    replacement = replaced ? sim_format("%s", to) : NULL;
}

static char *substituted(const char *text) {
    rp_writer result = {0};
    for (const char *hit; replaced && (hit = strstr(text, replaced));) {
        rp_print(&result, "%.*s%s", (int)(hit - text), text, replacement);
        text = hit + strlen(replaced);
        sim_count.substitutions++;
    }
    rp_print(&result, "%s", text);
    sim_must(rp_writer_status(&result));
    return (char *)result.data;
}

/* A launch is checked long before its kernel is compiled, so this reads the declaration. */
static void read_declaration(CUmodule module) {
    static const char start[] = "extern \"C\" __global__ void", bounds[] = "__launch_bounds__(";
    const char *text = strstr(module->source, start);
    module->max_threads = SIM_MAX_THREADS;
    if (!text) {
        return;
    }
    text += strlen(start);
    text += strspn(text, " \n");
    if (strncmp(text, bounds, strlen(bounds)) == 0) {
        char *end;
        module->max_threads = strtoul(text + strlen(bounds), &end, 10);
        if (!isdigit(end[-1]) || !strchr(end, ')')) {
            sim_violation("only launch bounds that are plain numbers are simulated");
        }
        text = strchr(end, ')') + 1;
    }
    sscanf(text, " %63[A-Za-z0-9_]", module->name);
}

CUresult cuModuleLoadData(CUmodule *module, const void *image) {
    SIM_ENTER();
    SIM_CHECK(module && image, CUDA_ERROR_INVALID_VALUE);
    SIM_CHECK(strncmp(image, SIM_CUBIN_MAGIC, strlen(SIM_CUBIN_MAGIC)) == 0,
              CUDA_ERROR_INVALID_IMAGE);
    const char *target = (const char *)image + strlen(SIM_CUBIN_MAGIC);
    const char *header = target + strlen(target) + 1;
    const char *source = header + strlen(header) + 1;
    long wanted = strtol(target, NULL, 10), actual = sim_current()->architecture;
    SIM_CHECK(wanted / 10 == actual / 10 && wanted <= actual, CUDA_ERROR_NO_BINARY_FOR_GPU);

    CUmodule loaded = sim_create(&module_kind);
    loaded->header = substituted(header);
    loaded->source = substituted(source);
    loaded->label = sim_hash_of(source);
    read_declaration(loaded);
    loaded->next_uncompiled = uncompiled;
    *module = uncompiled = loaded;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule hmod) {
    SIM_ENTER();
    sim_expect_own(hmod, &module_kind);
    SIM_TRY(sim_check_not_capturing());
    sim_destroy(&hmod->object);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *hfunc, CUmodule hmod, const char *name) {
    SIM_ENTER();
    SIM_CHECK(hfunc && name, CUDA_ERROR_INVALID_VALUE);
    sim_expect_own(hmod, &module_kind);
    SIM_CHECK(*name && strcmp(name, hmod->name) == 0, CUDA_ERROR_NOT_FOUND);
    *hfunc = (CUfunction)hmod;
    return CUDA_SUCCESS;
}

static void compile_with_its_like(CUmodule wanted) {
    CUmodule *batch = NULL;
    size_t count = 0;
    for (CUmodule *link = &uncompiled; *link;) {
        CUmodule module = *link;
        bool is_needed = !module->object.destroyed && *module->name;
        if (is_needed && strcmp(module->header, wanted->header) != 0) {
            link = &module->next_uncompiled;
            continue;
        }
        *link = module->next_uncompiled;
        if (is_needed) {
            batch = sim_resize(batch, (count + 1) * sizeof *batch);
            batch[count++] = module;
        }
    }
    sim_compile(batch, count);
    for (size_t i = 0; i < count; i++) {
        drop_text(batch[i]);
    }
    free(batch);
}

static void prepare_launch(const void *arguments) {
    const sim_launch *launch = arguments;
    if (!launch->module->entry) {
        compile_with_its_like(launch->module);
    }
}

static void run_launch(const void *arguments) {
    sim_run_grid(arguments);
}

CUresult cuLaunchKernel(CUfunction f, unsigned gridDimX, unsigned gridDimY, unsigned gridDimZ,
                        unsigned blockDimX, unsigned blockDimY, unsigned blockDimZ,
                        unsigned sharedMemBytes, CUstream hStream, void **kernelParams,
                        void **extra) {
    SIM_ENTER();
    CUmodule module = (CUmodule)f;
    sim_expect(module, &module_kind);
    sim_expect(hStream, &sim_stream_kind);
    SIM_CHECK(module->object.context == sim_current() && hStream->object.context == sim_current(),
              CUDA_ERROR_INVALID_HANDLE);
    SIM_CHECK(gridDimX > 0 && gridDimX <= INT32_MAX && gridDimY && gridDimZ && blockDimX > 0 &&
                  blockDimX <= SIM_MAX_THREADS && blockDimX <= module->max_threads && blockDimY &&
                  blockDimZ && kernelParams && !extra,
              CUDA_ERROR_INVALID_VALUE);
    if (gridDimY > 1 || gridDimZ > 1 || blockDimY > 1 || blockDimZ > 1 || blockDimX % 32 ||
        sharedMemBytes) {
        sim_violation("only whole warps in one dimension with static shared memory are simulated");
    }
    sim_launch launch = {.module = module, .blocks = gridDimX, .threads = blockDimX};
    memcpy(&launch.words, kernelParams[0], sizeof launch.words);
    memcpy(&launch.first, kernelParams[1], sizeof launch.first);
    memcpy(&launch.end, kernelParams[2], sizeof launch.end);
    sim_operation operation = {
        .prepare = prepare_launch,
        .run = run_launch,
        .uses = {&module->object, (sim_object *)sim_allocation_at((uintptr_t)launch.words)},
        .counts = {{&sim_count.kernel_launches, 1}},
    };
    SIM_SET_ARGUMENTS(&operation, launch);
    return sim_submit(hStream, &operation);
}
