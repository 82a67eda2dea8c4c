#include "compiler/kernel.h"

#include "base/arithmetic.h"
#include "compiler/attention.h"
#include "compiler/shape.h"
#include "graph/print.h"

#include <inttypes.h>

bool rp_immediate_is_extent(rp_instruction_kind kind) {
    return (kind >= RP_DO_AFFINE && kind <= RP_DO_BELOW) || kind == RP_DO_RANDOM;
}

uint32_t rp_kernel_axes(const rp_kernel *kernel, rp_axis_role role) {
    uint32_t axes = 0;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        axes |= (uint32_t)(kernel->axes[axis].role == role) << axis;
    }
    return axes;
}

int64_t rp_kernel_length(const rp_kernel *kernel, uint32_t axes) {
    int64_t length = 1;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        rp_extent extent = rp_has_bit(axes, axis) ? kernel->axes[axis].extent : 1;
        if (!rp_extent_is_constant(extent) || !rp_checked_mul(length, extent, &length)) {
            return -1;
        }
    }
    return length;
}

double rp_kernel_nominal(const rp_kernel *kernel, uint32_t axes) {
    double length = 1;
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        length *= rp_has_bit(axes, axis) ? rp_nominal(kernel->axes[axis].extent) : 1;
    }
    return length;
}

uint32_t rp_kernel_find(const rp_kernel *kernel, rp_instruction_kind kind) {
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        if (rp_kernel_at(kernel, i)->kind == kind) {
            return i;
        }
    }
    return RP_NONE;
}

rp_siblings rp_kernel_siblings(const rp_kernel *kernel) {
    rp_siblings found = {0};
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        if (rp_kernel_at(kernel, i)->kind == RP_DO_PRODUCT) {
            found.products[found.count++] = i;
        }
    }
    for (int side = 0; side < 2; side++) {
        bool is_shared = true;
        for (int i = 0; i < found.count; i++) {
            found.operands[side][i] = rp_kernel_at(kernel, found.products[i])->operands[side];
            is_shared &= found.operands[side][i] == found.operands[side][0];
        }
        found.copies[side] = is_shared ? 1 : found.count;
    }
    return found;
}

void rp_kernel_mark_inputs(const rp_kernel *kernel, bool *marked) {
    for (uint32_t i = kernel->body.count; i-- > 0;) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        for (uint32_t j = 0; marked[i] && j < rp_input_count(instruction); j++) {
            marked[rp_input(instruction, j)] = true;
        }
    }
}

rp_extent rp_kernel_stride(const rp_kernel *kernel, uint32_t index, int axis) {
    const rp_instruction *affine = rp_kernel_at(kernel, index);
    rp_extent stride = 0;
    for (uint32_t i = 0; i < affine->term_count; i++) {
        const rp_instruction *atom = rp_kernel_at(kernel, affine->terms[i].instruction);
        if (rp_has_bit(atom->axes, axis)) {
            if (atom->kind != RP_DO_AXIS) {
                return RP_EXTENT_INVALID;
            }
            stride = affine->terms[i].coefficient;
        }
    }
    return stride;
}

bool *rp_kernel_needs(const rp_kernel *kernel, uint32_t root, rp_arena *arena) {
    bool *needed = RP_NEW(arena, bool, kernel->body.count);
    needed[root] = true;
    rp_kernel_mark_inputs(kernel, needed);
    return needed;
}

bool rp_kernel_walks_as_one(const rp_kernel *kernel, const bool *marked, uint32_t axes) {
    int innermost = rp_highest_bit(axes);
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        rp_extent unit = rp_kernel_stride(kernel, i, innermost);
        for (int axis = 0; marked[i] && axis < innermost; axis++) {
            int64_t inside = rp_kernel_length(kernel, axes & ~((2U << axis) - 1));
            int64_t stride = 0;
            if (rp_has_bit(axes, axis) && (inside < 0 || !rp_extent_is_constant(unit) ||
                                           !rp_checked_mul(unit, inside, &stride) ||
                                           rp_kernel_stride(kernel, i, axis) != stride)) {
                return false;
            }
        }
    }
    return true;
}

static bool is_inline_math(rp_op op) {
    return op >= RP_OP_EXP && op <= RP_OP_COS;
}

bool rp_op_calls_library(rp_op op, rp_dtype dtype) {
    bool always = (op > RP_OP_COS && op <= RP_OP_ATANH) || op == RP_OP_POW || op == RP_OP_ATAN2 ||
                  op == RP_OP_TRUNC_MOD;
    return rp_dtype_is_float(dtype) && (always || (dtype == RP_F64 && is_inline_math(op)));
}

uint32_t rp_op_cost(rp_op op, rp_dtype dtype) {
    if (rp_op_calls_library(op, dtype) || rp_op_checks_divisor(op, dtype) || op == RP_OP_RANDOM ||
        op == RP_OP_POW) {
        return 40;
    }
    return is_inline_math(op) ? 16 : op == RP_OP_DIV || op == RP_OP_SQRT ? 8 : 1;
}

void rp_kernel_write(const rp_kernel *kernel, rp_writer *bytes) {
    rp_write_varint(bytes, kernel->kind);
    rp_write_varint(bytes, kernel->argument_count);
    rp_write_varint(bytes, (uint64_t)kernel->axis_count);
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        rp_write_varint(bytes, kernel->axes[axis].role);
        rp_write_signed(bytes, kernel->axes[axis].extent);
    }
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *instruction = rp_kernel_at(kernel, i);
        uint8_t head[] = {instruction->kind, instruction->op, instruction->dtype};
        rp_write(bytes, head, sizeof head);
        rp_write_signed(bytes, instruction->immediate);
        rp_write_varint(bytes, rp_input_count(instruction));
        for (uint32_t j = 0; j < rp_input_count(instruction); j++) {
            rp_write_varint(bytes, rp_input(instruction, j));
        }
        for (uint32_t j = 0; j < instruction->term_count; j++) {
            rp_write_signed(bytes, instruction->terms[j].coefficient);
        }
    }
}

const char *rp_kernel_kind_name(rp_kernel_kind kind) {
    static const char *const names[] = {"map",     "reduce", "contraction", "scan",
                                        "scatter", "sort",   "verdict",     "attention"};
    return names[kind];
}

static void print_extent(rp_writer *text, rp_extent extent) {
    if (rp_extent_is_constant(extent)) {
        rp_print(text, "%" PRId64, extent);
    } else {
        rp_print(text, "p%u", rp_extent_index(extent));
    }
}

/* Axes, affines and constants are shown where they are used. */
static bool is_shown_in_place(const rp_instruction *instruction) {
    return instruction->kind <= RP_DO_AFFINE || instruction->kind == RP_DO_CONSTANT;
}

static void print_use(const rp_kernel *kernel, uint32_t index, rp_writer *text) {
    const rp_instruction *instruction = rp_kernel_at(kernel, index);
    if (!is_shown_in_place(instruction)) {
        rp_print(text, "v%u", index);
    } else if (instruction->kind == RP_DO_AXIS) {
        rp_print(text, "i%" PRId64, instruction->immediate);
    } else if (instruction->kind == RP_DO_CONSTANT) {
        rp_print_element(text, instruction->dtype, (uint64_t)instruction->immediate);
    }
    for (uint32_t i = 0; i < instruction->term_count; i++) {
        rp_print(text, "%s", i ? " + " : "");
        if (instruction->terms[i].coefficient != 1) {
            print_extent(text, instruction->terms[i].coefficient);
            rp_print(text, "*");
        }
        print_use(kernel, instruction->terms[i].instruction, text);
    }
    if (instruction->kind == RP_DO_AFFINE && (instruction->immediate || !instruction->term_count)) {
        rp_print(text, "%s", instruction->term_count ? " + " : "");
        print_extent(text, instruction->immediate);
    }
}

static void print_instruction(const rp_kernel *kernel, uint32_t index, rp_writer *text) {
    static const char *const names[] = {
        [RP_DO_QUOTIENT] = "quotient", [RP_DO_REMAINDER] = "remainder",
        [RP_DO_BELOW] = "below",       [RP_DO_LOAD] = "load",
        [RP_DO_COMPUTE] = "",          [RP_DO_RANDOM] = "random",
        [RP_DO_REDUCE] = "reduce.",    [RP_DO_SCAN] = "scan.",
        [RP_DO_PRODUCT] = "product",   [RP_DO_SORT] = "sort",
        [RP_DO_STORE] = "store.",      [RP_DO_OPERAND] = "operand.",
        [RP_DO_RESULT] = "result.",
    };
    const rp_instruction *instruction = rp_kernel_at(kernel, index);
    bool accesses = instruction->kind == RP_DO_LOAD || instruction->kind == RP_DO_STORE;
    bool names_part = instruction->kind == RP_DO_OPERAND || instruction->kind == RP_DO_RESULT;
    const char *detail = names_part        ? rp_part_describe((rp_part)instruction->immediate)->name
                         : instruction->op ? rp_op_describe(instruction->op)->name
                                           : "";
    rp_print(text, "    ");
    if (instruction->kind != RP_DO_STORE && instruction->kind != RP_DO_OPERAND) {
        rp_print(text, "v%u: %s = ", index, rp_dtype_name(instruction->dtype));
    }
    rp_print(text, "%s%s ", names[instruction->kind], detail);
    if (accesses) {
        rp_print(text, "a%" PRId64 "[", instruction->immediate);
    }
    for (uint32_t i = 0; i < instruction->operand_count; i++) {
        rp_print(text, "%s", i ? ", " : "");
        print_use(kernel, instruction->operands[i], text);
        rp_print(text, "%s", accesses && i == 0 ? "]" : "");
    }
    if (rp_immediate_is_extent(instruction->kind) || instruction->kind == RP_DO_SORT) {
        rp_print(text, ", ");
        print_extent(text, instruction->immediate);
    }
    rp_print(text, "\n");
}

void rp_kernel_print(const rp_kernel *kernel, rp_writer *text) {
    static const char *const roles[] = {"parallel", "row", "column", "reduced", "carried"};
    rp_print(text, "%s", rp_kernel_kind_name(kernel->kind));
    for (int axis = 0; axis < kernel->axis_count; axis++) {
        rp_print(text, "%s %s i%d < ", axis ? "," : " over", roles[kernel->axes[axis].role], axis);
        print_extent(text, kernel->axes[axis].extent);
    }
    rp_print(text, "\n");
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        if (!is_shown_in_place(rp_kernel_at(kernel, i))) {
            print_instruction(kernel, i, text);
        }
    }
}
