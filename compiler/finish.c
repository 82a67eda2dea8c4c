#include "compiler/lower.h"

#include "compiler/attention.h"

typedef struct finisher {
    rp_arena *arena;
    rp_extents *extents;
    rp_kernel *kernel; /* as it was built */
    bool *live;
    bool merged[RP_MAX_AXES]; /* the axis is now part of a later one, or gone */
    rp_lowered *result;
} finisher;

static rp_extent coefficient_of(const rp_kernel *kernel, const rp_instruction *affine, int axis) {
    for (uint32_t i = 0; i < affine->term_count; i++) {
        const rp_instruction *atom = rp_kernel_at(kernel, affine->terms[i].instruction);
        if (atom->kind == RP_DO_AXIS && atom->immediate == axis) {
            return affine->terms[i].coefficient;
        }
    }
    return 0;
}

/* Whether every index sees only outer * (inner's extent) + inner. */
static bool walked_as_one(const finisher *f, int outer, int inner) {
    const rp_kernel *kernel = f->kernel;
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *affine = rp_kernel_at(kernel, i);
        if (f->live[i] && coefficient_of(kernel, affine, outer) !=
                              rp_extent_mul(f->extents, coefficient_of(kernel, affine, inner),
                                            kernel->axes[inner].extent)) {
            return false;
        }
    }
    return true;
}

/* Lowering may show that nothing needs the product, as when a patch covers it. */
static void drop_unused_depth(finisher *f) {
    rp_kernel *kernel = f->kernel;
    bool multiplies = false;
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        multiplies |= f->live[i] && rp_kernel_at(kernel, i)->kind == RP_DO_PRODUCT;
    }
    if (kernel->kind != RP_KERNEL_CONTRACTION || multiplies) {
        return;
    }
    kernel->kind = RP_KERNEL_MAP;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        f->merged[axis] = kernel->axes[axis].role == RP_AXIS_REDUCED;
        kernel->axes[axis].role = f->merged[axis] ? RP_AXIS_REDUCED : RP_AXIS_PARALLEL;
    }
}

static void merge_axes(finisher *f) {
    rp_axis *axes = f->kernel->axes;
    for (int outer = 0; outer < f->kernel->axis_count; outer++) {
        int inner = outer + 1;
        while (inner < f->kernel->axis_count && axes[inner].role != axes[outer].role) {
            inner++;
        }
        if (inner < f->kernel->axis_count && walked_as_one(f, outer, inner)) {
            axes[inner].extent = rp_extent_mul(f->extents, axes[outer].extent, axes[inner].extent);
            f->merged[outer] = true;
        }
    }
}

static rp_extent parameter(finisher *f, rp_extent extent) {
    rp_extent_list *parameters = &f->result->parameters;
    uint32_t at = 0;
    while (at < parameters->count && parameters->items[at] != extent) {
        at++;
    }
    if (at == parameters->count) {
        RP_PUSH(f->arena, parameters, extent);
    }
    return rp_extent_handle(at);
}

static rp_extent own_extent(finisher *f, rp_extent extent) {
    return rp_extent_is_constant(extent) ? extent : parameter(f, extent);
}

static uint32_t axes_of_part(const rp_kernel *kernel, const rp_part_info *part) {
    return rp_kernel_axes(kernel, RP_AXIS_PARALLEL) | rp_kernel_axes(kernel, part->rows) |
           rp_kernel_axes(kernel, part->columns);
}

static uint32_t axes_of(const rp_kernel *kernel, const rp_instruction *instruction) {
    uint32_t all = (1U << kernel->axis_count) - 1;
    switch (instruction->kind) {
    case RP_DO_AXIS:
        return 1U << instruction->immediate;
    case RP_DO_REDUCE:
    case RP_DO_PRODUCT:
        return all & ~rp_kernel_axes(kernel, RP_AXIS_REDUCED);
    case RP_DO_SCAN:
    case RP_DO_SORT:
        return all;
    case RP_DO_RESULT:
        return axes_of_part(kernel, rp_part_describe((rp_part)instruction->immediate));
    default:
        break;
    }
    uint32_t axes = instruction->kind == RP_DO_STORE && kernel->kind == RP_KERNEL_SCATTER ? all : 0;
    for (uint32_t i = 0; i < rp_input_count(instruction); i++) {
        axes |= rp_kernel_at(kernel, rp_input(instruction, i))->axes;
    }
    return axes;
}

/* `numbers` has RP_NONE for a merged axis, whose terms vanish. */
static rp_instruction renumbered(finisher *f, rp_instruction instruction, const uint32_t *numbers) {
    for (uint32_t i = 0; i < instruction.operand_count; i++) {
        instruction.operands[i] = numbers[instruction.operands[i]];
    }
    rp_term *terms = RP_NEW(f->arena, rp_term, instruction.term_count);
    uint32_t count = 0;
    for (uint32_t i = 0; i < instruction.term_count; i++) {
        rp_term term = instruction.terms[i];
        if (numbers[term.instruction] != RP_NONE) {
            terms[count++] = (rp_term){numbers[term.instruction], own_extent(f, term.coefficient)};
        }
    }
    instruction.terms = terms;
    instruction.term_count = count;
    if (instruction.kind == RP_DO_RANDOM) {
        /* Each dropout has a draw of its own, and need not have a kernel of its own. */
        instruction.immediate = parameter(f, instruction.immediate);
    } else if (rp_immediate_is_extent(instruction.kind)) {
        instruction.immediate = own_extent(f, instruction.immediate);
    }
    return instruction;
}

void rp_finish_kernel(rp_body_builder *b, const rp_accesses *accesses, rp_lowered *out_lowered) {
    const rp_kernel *built = &b->kernel;
    finisher f = {b->arena, b->extents, &b->kernel, RP_NEW(b->arena, bool, built->body.count),
                  {0},      out_lowered};
    for (uint32_t i = 0; i < built->body.count; i++) {
        rp_instruction_kind kind = rp_kernel_at(built, i)->kind;
        f.live[i] = kind == RP_DO_STORE || kind == RP_DO_OPERAND;
    }
    rp_kernel_mark_inputs(built, f.live);
    drop_unused_depth(&f);
    merge_axes(&f);

    rp_kernel *kernel = &out_lowered->kernel;
    *kernel = (rp_kernel){.kind = built->kind};
    int axis_numbers[RP_MAX_AXES];
    for (int axis = 0; axis < built->axis_count; axis++) {
        axis_numbers[axis] = kernel->axis_count;
        if (!f.merged[axis]) {
            kernel->axes[kernel->axis_count++] =
                (rp_axis){own_extent(&f, built->axes[axis].extent), built->axes[axis].role};
        }
    }
    uint32_t *numbers = RP_NEW(b->arena, uint32_t, built->body.count);
    uint32_t *arguments = RP_NEW(b->arena, uint32_t, accesses->count); /* counted from 1 */
    for (uint32_t i = 0; i < built->body.count; i++) {
        rp_instruction instruction = *rp_kernel_at(built, i);
        numbers[i] = RP_NONE;
        if (!f.live[i] || (instruction.kind == RP_DO_AXIS && f.merged[instruction.immediate])) {
            continue;
        }
        if (instruction.kind == RP_DO_AXIS) {
            instruction.immediate = axis_numbers[instruction.immediate];
        } else if (instruction.kind == RP_DO_LOAD || instruction.kind == RP_DO_STORE) {
            if (!arguments[instruction.immediate]) {
                RP_PUSH(b->arena, &out_lowered->accesses, accesses->items[instruction.immediate]);
                arguments[instruction.immediate] = out_lowered->accesses.count;
            }
            instruction.immediate = arguments[instruction.immediate] - 1;
        }
        instruction = renumbered(&f, instruction, numbers);
        instruction.axes = axes_of(kernel, &instruction);
        numbers[i] = kernel->body.count;
        RP_PUSH(b->arena, &kernel->body, instruction);
    }
    kernel->argument_count = out_lowered->accesses.count;
    kernel->parameter_count = out_lowered->parameters.count;
}
