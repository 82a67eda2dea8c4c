/* A reduction that needs another's result takes a later sweep. What two sweeps both need is
 * computed twice if that is cheap, and else stashed: softmax takes three sweeps and one
 * exponential. */
#include "compiler/tiling.h"

#include <string.h>

enum {
    WORTH_STASHING = 12
};

static bool is_fold(const rp_instruction *instruction) {
    return instruction->kind == RP_DO_REDUCE || instruction->kind == RP_DO_SORT;
}

/* Whether it is a store that a sweep makes, as opposed to one for each row. */
static bool stores_elements(const rp_kernel *kernel, const rp_instruction *instruction) {
    return instruction->kind == RP_DO_STORE &&
           (instruction->axes & rp_kernel_axes(kernel, RP_AXIS_REDUCED));
}

static double own_cost(const rp_instruction *instruction) {
    return instruction->kind == RP_DO_COMPUTE ? rp_op_cost(instruction->op, instruction->dtype) : 0;
}

/* Also gives what each instruction costs at one position, with its inputs. */
static double *count_sweeps(const rp_kernel *kernel, rp_sweeps *sweeps, rp_arena *arena) {
    double *costs = RP_NEW(arena, double, kernel->body.count);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        uint32_t after = 0;
        double cost = own_cost(instruction);
        for (uint32_t j = 0; j < rp_input_count(instruction); j++) {
            uint32_t input = rp_input(instruction, j);
            after = after > sweeps->after[input] ? after : sweeps->after[input];
            cost += costs[input];
        }
        costs[i] = instruction->axes & rp_kernel_axes(kernel, RP_AXIS_REDUCED) ? cost : 0;
        sweeps->after[i] = after + is_fold(instruction);
        uint32_t count = sweeps->after[i] + stores_elements(kernel, instruction);
        sweeps->count = sweeps->count > count ? sweeps->count : count;
    }
    return costs;
}

rp_sweeps rp_plan_sweeps(const rp_kernel *kernel, bool may_stash, rp_arena *arena) {
    uint32_t size = kernel->body.count;
    rp_sweeps sweeps = {.after = RP_NEW(arena, uint32_t, size),
                        .stash = RP_NEW(arena, uint32_t, size)};
    memset(sweeps.stash, 0xff, size * sizeof *sweeps.stash);
    double *costs = count_sweeps(kernel, &sweeps, arena);
    bool *computed = RP_NEW(arena, bool, size);
    sweeps.needed = RP_NEW(arena, bool *, sweeps.count);
    double most_work = 0;
    for (uint32_t sweep = 0; sweep < sweeps.count; sweep++) {
        double work = 0;
        bool *needed = sweeps.needed[sweep] = RP_NEW(arena, bool, size);
        for (uint32_t i = size; i-- > 0;) {
            const rp_instruction *instruction = rp_kernel_at(kernel, i);
            bool folds_now = is_fold(instruction) && sweeps.after[i] == sweep + 1;
            /* Stores come last, since they may overwrite what a load reads. */
            needed[i] |=
                folds_now || (stores_elements(kernel, instruction) && sweep + 1 == sweeps.count);
            if (!needed[i] || (is_fold(instruction) && !folds_now)) {
                continue;
            }
            if (may_stash && computed[i] && costs[i] >= WORTH_STASHING &&
                rp_dtype_is_float(instruction->dtype)) {
                sweeps.stash[i] =
                    sweeps.stash[i] == RP_NONE ? sweeps.stash_count++ : sweeps.stash[i];
                continue;
            }
            computed[i] = true;
            work += own_cost(instruction);
            for (uint32_t j = 0; j < rp_input_count(instruction); j++) {
                needed[rp_input(instruction, j)] = true;
            }
        }
        sweeps.longest = work > most_work ? sweep : sweeps.longest;
        most_work = work > most_work ? work : most_work;
    }
    return sweeps;
}
