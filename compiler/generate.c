#include "compiler/generate.h"

#include "base/module.h"
#include "base/thread.h"
#include "compiler/compile.h"
#include "compiler/cuda/source.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MOST_THREADS = 32
};

#define CANNOT_LOAD "cannot load the code generator: "

/* Explains the dynamic linker's `error`, with what would cure it. */
static rp_status cannot_load(const char *error) {
    const rp_module_path path = rp_module_locate("llvm");
    if (*path.text && access(path.text, F_OK) != 0) {
        return rp_fail(
            RP_UNSUPPORTED,
            CANNOT_LOAD
            "this copy of Reprise is without LLVM (there is no %s). Use a "
            "server or a bundle, or build it again after sudo apt-get install llvm-19-dev",
            path.text);
    }
    /* It starts with the file at fault, such as libLLVM.so.19.1 or libLLVM-19.so. */
    char major[4];
    if (sscanf(error, "libLLVM%*[-.so]%3[0-9]", major) == 1) {
        return rp_fail(RP_UNSUPPORTED,
                       CANNOT_LOAD "%s. Use a server or a bundle, or install LLVM %s: on Debian, "
                                   "sudo apt-get install libllvm%s",
                       error, major, major);
    }
    return rp_fail(RP_UNSUPPORTED, CANNOT_LOAD "%s", error);
}

/* It is never unloaded: LLVM does not survive that. */
static rp_status load_generator(const rp_generator **out_generator) {
    const void *entries = NULL;
    rp_status error = rp_module_load("llvm", RP_GENERATOR_SYMBOL, &entries);
    if (error) {
        rp_status status = cannot_load(rp_status_message(error));
        rp_status_free(error);
        return status;
    }
    const rp_generator *generator = entries;
    if (strcmp(generator->compiler_hash, rp_compiler_hash) != 0) {
        return rp_fail(RP_UNSUPPORTED, "%s belongs to another build of Reprise",
                       rp_module_locate("llvm").text);
    }
    *out_generator = generator;
    return RP_OK;
}

typedef struct batch {
    const rp_generator *generator;
    const rp_generation *jobs;
    size_t count;
    const rp_target *target;
    rp_code_form form;
    atomic_size_t next;
    _Atomic(rp_status) first_error;
} batch;

static rp_status generate_one(const batch *b, const rp_generation *job) {
    rp_code outcome = b->generator->generate(job->kernel, b->target, b->form, job->code);
    RP_TRY(rp_writer_status(job->code));
    if (outcome != RP_CODE_OK) {
        return rp_fail(outcome, "generating a %s kernel: %s",
                       rp_kernel_kind_name(job->kernel->kind), (const char *)job->code->data);
    }
    return RP_OK;
}

static void *work(void *context) {
    batch *b = context;
    for (size_t i = b->next++; i < b->count && !b->first_error; i = b->next++) {
        rp_status status = generate_one(b, &b->jobs[i]);
        rp_status none = RP_OK;
        if (status && !atomic_compare_exchange_strong(&b->first_error, &none, status)) {
            rp_status_free(status);
        }
    }
    return NULL;
}

rp_status rp_generate(const rp_generation *jobs, size_t count, const rp_target *target,
                      rp_code_form form, int threads) {
    batch b = {.jobs = jobs, .count = count, .target = target, .form = form};
    if (count == 0) {
        return RP_OK;
    }
    RP_TRY((rp_target_is_gpu(target) ? rp_nvrtc_generator : load_generator)(&b.generator));
    pthread_t helpers[MOST_THREADS];
    int started = 0;
    while (started + 1 < threads && started < MOST_THREADS && (size_t)started + 1 < count &&
           rp_thread_start(&helpers[started], work, &b) == 0) {
        started++;
    }
    work(&b);
    while (started > 0) {
        pthread_join(helpers[--started], NULL);
    }
    return b.first_error;
}
