#include "compiler/target.h"

#include "base/arithmetic.h"
#include "base/bytes.h"
#include "reprise/explain.h"

#include <string.h>

#define X86 "x86_64-unknown-linux-gnu"

#define GPU(number)                                                                                \
    { .name = "sm_" #number, .capability = (number), .vector_bytes = 16, .panel_bytes = 32 << 20 }

static const rp_target targets[] = {
    {"x86-64-v4", 0, X86, "x86-64-v4", "-prefer-256-bit,+avx512bf16,+prfchw", 64, 32, 512 << 10,
     true, true, true, true},
    {"x86-64-v3", 0, X86, "x86-64-v3", "+prfchw", 32, 16, 192 << 10, true, true, false, false},
    {"x86-64-v2", 0, X86, "x86-64-v2", "", 16, 16, 128 << 10, false, false, false, false},
    {"aarch64", 0, "aarch64-unknown-linux-gnu", "generic", "+neon", 16, 32, 256 << 10, true, true,
     false, false},
    GPU(121),
    GPU(120),
    GPU(110),
    GPU(103),
    GPU(100),
    GPU(90),
    GPU(89),
    GPU(87),
    GPU(86),
    GPU(80),
    GPU(75),
};

const rp_target *rp_target_at(size_t index) {
    return index < RP_COUNT_OF(targets) ? &targets[index] : NULL;
}

bool rp_target_includes(const rp_target *machine, const rp_target *code) {
    if (rp_target_is_gpu(machine) || rp_target_is_gpu(code)) {
        return code->capability / 10 == machine->capability / 10 &&
               code->capability <= machine->capability;
    }
    return strcmp(code->triple, machine->triple) == 0 &&
           code->vector_bytes <= machine->vector_bytes;
}

const rp_target *rp_target_for_gpu(int capability) {
    const rp_target gpu = {.capability = capability};
    for (size_t i = 0; capability > 0 && i < RP_COUNT_OF(targets); i++) {
        if (rp_target_includes(&gpu, &targets[i])) {
            return &targets[i];
        }
    }
    return NULL;
}

/* The CPU's and the kernel's support, of all that each x86-64 level lets LLVM use. */
static bool runs_here(const rp_target *target) {
#if defined(__x86_64__)
#define HAS(feature) __builtin_cpu_supports(feature)
    bool v2 = HAS("sse4.2") && HAS("ssse3") && HAS("popcnt");
    bool v3 = v2 && HAS("avx2") && HAS("fma") && HAS("bmi") && HAS("bmi2");
    bool v4 = v3 && HAS("avx512f") && HAS("avx512bw") && HAS("avx512cd") && HAS("avx512dq") &&
              HAS("avx512vl");
#undef HAS
    bool level = target->vector_bytes == 64 ? v4 : target->vector_bytes == 32 ? v3 : v2;
    return level && !rp_target_is_gpu(target) && strcmp(target->triple, X86) == 0;
#elif defined(__aarch64__)
    return strcmp(target->name, "aarch64") == 0;
#else
    return false;
#endif
}

static rp_status missing_target(const char *name) {
    rp_writer names = {0};
    for (size_t i = RP_COUNT_OF(targets); i-- > 0;) {
        rp_print(&names, ", %s", targets[i].name);
    }
    rp_status status = names.failed
                           ? rp_out_of_memory()
                           : rp_fail(RP_NOT_FOUND, "there is no target \"%s\": use native%s", name,
                                     (const char *)names.data);
    rp_writer_release(&names);
    return status;
}

rp_status rp_target_find(const char *name, const rp_target **out_target) {
    bool native = !name || strcmp(name, "native") == 0;
    for (size_t i = 0; i < RP_COUNT_OF(targets); i++) {
        if (native ? runs_here(&targets[i]) : strcmp(name, targets[i].name) == 0) {
            *out_target = &targets[i];
            return RP_OK;
        }
    }
    if (native) {
        return rp_fail(RP_UNSUPPORTED, "this CPU is neither aarch64 nor at least x86-64-v2");
    }
    return missing_target(name);
}

const char *rp_target_name(size_t index) {
    return index < RP_COUNT_OF(targets) ? targets[index].name : NULL;
}

bool rp_target_runs_here(const char *name) {
    const rp_target *target = NULL;
    rp_status_free(rp_target_find(name, &target));
    return target && runs_here(target);
}
