/* Checks every access of a running kernel. compile.c has the compiler call these functions. */
#include "tests/cuda/simulator/kernel.h"

#include <stdio.h>
#include <string.h>

#define WINDOW_COUNT 64

static CUmodule module;
static sim_range stacks, indices;
static sim_range windows[WINDOW_COUNT]; /* allocations that this launch has opened */
static uintptr_t shared_low, shared_high;

void sim_begin_accesses(CUmodule launched, sim_range all_stacks, sim_range all_indices) {
    module = launched;
    stacks = all_stacks;
    indices = all_indices;
    memset(windows, 0, sizeof windows);
    shared_low = module->shared.start;
    shared_high = module->shared.start + module->shared.size;
    sim_end_block();
}

/* GCC does not report an access at a fixed place in a static variable, so a shared variable that
 * is only reached that way is poisoned between launches alone. */
void sim_end_block(void) {
    if (shared_low < shared_high) {
        memset(sim_pointer(shared_low), SIM_POISON, shared_high - shared_low);
    }
    shared_low = UINTPTR_MAX;
    shared_high = 0;
}

static _Noreturn void fail(void) {
    fprintf(stderr, "simulated GPU: in the kernel %s\n", module->label.text);
    sim_abandon_grid();
}

__attribute__((noinline)) static void check_slowly(sim_range access, sim_range *window) {
    if (sim_holds(module->shared, access)) {
        uintptr_t end = access.start + access.size;
        shared_low = access.start < shared_low ? access.start : shared_low;
        shared_high = end > shared_high ? end : shared_high;
    } else if (!sim_holds(module->image, access) && !sim_holds(indices, access)) {
        const sim_allocation *allocation = sim_open_memory(access);
        if (!allocation) {
            fail();
        }
        *window = allocation->range;
    }
}

static inline void check(uintptr_t address, size_t size) {
    sim_range access = {address, size}, *window = &windows[(address >> 16) % WINDOW_COUNT];
    if (address - stacks.start >= stacks.size && !sim_holds(*window, access)) {
        check_slowly(access, window);
    }
}

#define CHECKS(name, size, ...)                                                                    \
    void __wrap___asan_load##name##_noabort(__VA_ARGS__) {                                         \
        check(address, size);                                                                      \
    }                                                                                              \
    void __wrap___asan_store##name##_noabort(__VA_ARGS__) {                                        \
        check(address, size);                                                                      \
    }
CHECKS(1, 1, uintptr_t address)
CHECKS(2, 2, uintptr_t address)
CHECKS(4, 4, uintptr_t address)
CHECKS(8, 8, uintptr_t address)
CHECKS(16, 16, uintptr_t address)
CHECKS(N, size, uintptr_t address, size_t size)

void __wrap___asan_handle_no_return(void) {
}

void __wrap___ubsan_handle_type_mismatch_v1(const void *place, uintptr_t address) {
    (void)place;
    sim_fault(CUDA_ERROR_MISALIGNED_ADDRESS, "a misaligned access", address);
    fail();
}
