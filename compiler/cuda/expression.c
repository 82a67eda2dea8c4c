/* Instructions as C++ expressions, over the types and functions of prelude.cuh. */
#include "compiler/cuda/printer.h"

#include "base/arithmetic.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Any other op is the function of its name. So is arithmetic on integers, which must wrap. */
static const char *const operators[RP_OP_END] = {
    [RP_OP_ADD] = "+",  [RP_OP_SUB] = "-",        [RP_OP_MUL] = "*",         [RP_OP_DIV] = "/",
    [RP_OP_AND] = "&",  [RP_OP_OR] = "|",         [RP_OP_XOR] = "^",         [RP_OP_EQUAL] = "==",
    [RP_OP_LESS] = "<", [RP_OP_NOT_EQUAL] = "!=", [RP_OP_LESS_EQUAL] = "<=",
};

const char *rp_cuda_stored_type(rp_dtype dtype) {
    return rp_dtype_name(dtype == RP_BOOL ? RP_U8 : dtype);
}

const char *rp_cuda_extent(const rp_printer *p, rp_extent extent) {
    return rp_extent_is_constant(extent) ? RP_TEXT(p, "%" PRId64, extent)
                                         : RP_TEXT(p, "p%u", rp_extent_index(extent));
}

const char *rp_cuda_length(const rp_printer *p, uint32_t axes) {
    int64_t length = rp_kernel_length(p->kernel, axes);
    if (length >= 0) {
        return RP_TEXT(p, "%" PRId64, length);
    }
    const char *product = NULL;
    for (int axis = 0; axis < p->kernel->axis_count; axis++) {
        if (rp_has_bit(axes, axis)) {
            const char *extent = rp_cuda_extent(p, p->kernel->axes[axis].extent);
            product = product ? RP_TEXT(p, "(%s * i64(%s))", product, extent) : extent;
        }
    }
    return product;
}

/* The fewest digits that give a finite number back, with a point whatever the locale. */
static const char *decimal(const rp_printer *p, double x, bool is_single) {
    char digits[48];
    for (int count = 6; count <= 17; count++) {
        snprintf(digits, sizeof digits, "%.*g", count, x);
        if ((is_single ? strtof(digits, NULL) : strtod(digits, NULL)) == x) {
            break;
        }
    }
    size_t whole = strspn(digits, "-0123456789");
    const char *rest = digits + whole + strcspn(digits + whole, "0123456789e");
    bool has_fraction = *rest && *rest != 'e';
    return RP_TEXT(p, "%.*s.%s%s%s", (int)whole, digits, has_fraction ? "" : "0", rest,
                   is_single ? "f" : "");
}

static const char *real_constant(const rp_printer *p, rp_dtype dtype, uint64_t bits) {
    double x = rp_bits_to_double(dtype, bits);
    if (isfinite(x)) {
        return RP_TEXT(p, signbit(x) ? "(%s)" : "%s", decimal(p, x, dtype != RP_F64));
    }
    return dtype == RP_F64 ? RP_TEXT(p, "__longlong_as_double(0x%" PRIx64 ")", bits)
                           : RP_TEXT(p, "__uint_as_float(0x%" PRIx64 ")",
                                     dtype == RP_F32 ? bits : rp_bits_from_double(RP_F32, x));
}

const char *rp_cuda_constant(const rp_printer *p, rp_dtype dtype, uint64_t bits) {
    const char *type = rp_dtype_name(dtype);
    if (dtype == RP_BOOL) {
        return bits ? "true" : "false";
    }
    if (rp_dtype_is_float(dtype)) {
        const char *number = real_constant(p, dtype, bits);
        return rp_dtype_is_half(dtype) ? RP_TEXT(p, "%s(%s)", type, number) : number;
    }
    int64_t number = rp_bits_to_integer(dtype, bits);
    return number == (int32_t)number ? RP_TEXT(p, "%s(%" PRId64 ")", type, number)
                                     : RP_TEXT(p, "%s(0x%" PRIx64 ")", type, bits);
}

/* Indices */

/* An index from the data may be anything, so a sum that has one is unsigned, and wraps. */
static const char *add_term(const rp_printer *p, const char *sum, rp_term term) {
    bool is_axis = rp_kernel_at(p->kernel, term.instruction)->kind == RP_DO_AXIS;
    const char *atom = RP_TEXT(p, is_axis ? "%s" : "u64(%s)", rp_cuda_value(p, term.instruction));
    bool falls = rp_extent_is_constant(term.coefficient) && term.coefficient < 0;
    rp_extent factor = falls ? -term.coefficient : term.coefficient;
    if (factor != 1) {
        atom = RP_TEXT(p, "%s * %s", rp_cuda_extent(p, factor), atom);
    }
    return sum ? RP_TEXT(p, "%s %c %s", sum, falls ? '-' : '+', atom)
               : RP_TEXT(p, "%s%s", falls ? "-" : "", atom);
}

static const char *sum_of(const rp_printer *p, const rp_instruction *index) {
    const char *sum = index->immediate != 0 || index->term_count == 0
                          ? rp_cuda_extent(p, index->immediate)
                          : NULL;
    for (uint32_t i = 0; i < index->term_count; i++) {
        sum = add_term(p, sum, index->terms[i]);
    }
    return sum;
}

const char *rp_cuda_terms(const rp_printer *p, const rp_instruction *index, uint32_t axes) {
    const char *sum = NULL;
    const rp_term *only = NULL;
    for (const rp_term *term = index->terms; term < index->terms + index->term_count; term++) {
        if (rp_kernel_at(p->kernel, term->instruction)->axes & axes) {
            only = sum ? NULL : term;
            sum = add_term(p, sum, *term);
        }
    }
    return RP_TEXT(p, "u64(%s)", only ? rp_cuda_value(p, only->instruction) : sum ? sum : "0");
}

const char *rp_cuda_element(const rp_printer *p, const rp_instruction *access) {
    return RP_TEXT(p, "a%" PRId64 "[%s]", access->immediate,
                   sum_of(p, rp_kernel_at(p->kernel, access->operands[0])));
}

const char *rp_cuda_mask(const rp_printer *p, const rp_instruction *access) {
    uint32_t position = access->kind == RP_DO_LOAD ? 1 : 2;
    return access->operand_count > position ? rp_cuda_value(p, access->operands[position]) : NULL;
}

/* Values */

const char *rp_cuda_value(const rp_printer *p, uint32_t number) {
    const rp_instruction *instruction = rp_kernel_at(p->kernel, number);
    switch (instruction->kind) {
    case RP_DO_AXIS:
        return RP_TEXT(p, "x%" PRId64, instruction->immediate);
    case RP_DO_AFFINE:
        return RP_TEXT(p, "i64(%s)", sum_of(p, instruction));
    case RP_DO_CONSTANT:
        return rp_cuda_constant(p, instruction->dtype, (uint64_t)instruction->immediate);
    default:
        return RP_TEXT(p, "v%u", number);
    }
}

const char *rp_cuda_number(const rp_printer *p, uint32_t number) {
    bool is_half = rp_dtype_is_half(rp_kernel_at(p->kernel, number)->dtype);
    return RP_TEXT(p, is_half ? "f32(%s)" : "%s", rp_cuda_value(p, number));
}

static const char *rounded(const rp_printer *p, rp_dtype dtype, const char *number) {
    return rp_dtype_is_half(dtype) ? RP_TEXT(p, "%s(%s)", rp_dtype_name(dtype), number) : number;
}

const char *rp_cuda_apply(const rp_printer *p, rp_op op, rp_dtype dtype, const char *x,
                          const char *y) {
    bool compares = op >= RP_OP_EQUAL && op <= RP_OP_LESS_EQUAL;
    bool wraps = op <= RP_OP_MUL && !rp_dtype_is_float(dtype);
    const char *result = operators[op] && !wraps
                             ? RP_TEXT(p, "%s %s %s", x, operators[op], y)
                             : RP_TEXT(p, "op::%s(%s, %s)", rp_op_describe(op)->name, x, y);
    return compares ? result : rounded(p, dtype, result);
}

static const char *cast(const rp_printer *p, rp_dtype from, rp_dtype to, const char *x) {
    if (rp_dtype_is_float(from) && rp_dtype_in(to, RP_CLASS_INTEGER)) {
        return RP_TEXT(p, "op::saturate<%s>(%s)", rp_dtype_name(to), x);
    }
    rp_dtype wide = rp_dtype_is_half(to) ? RP_F32 : to;
    return rounded(p, to, from == wide ? x : RP_TEXT(p, "%s(%s)", rp_dtype_name(wide), x));
}

static const char *compute(const rp_printer *p, const rp_instruction *instruction) {
    const uint32_t *operands = instruction->operands;
    rp_dtype dtype = rp_kernel_at(p->kernel, operands[0])->dtype;
    rp_op op = instruction->op;
    const char *x = rp_cuda_number(p, operands[0]);
    if (op == RP_OP_WHERE) {
        return RP_TEXT(p, "%s ? %s : %s", x, rp_cuda_value(p, operands[1]),
                       rp_cuda_value(p, operands[2]));
    }
    if (instruction->operand_count == 2) {
        return rp_cuda_apply(p, op, dtype, x, rp_cuda_number(p, operands[1]));
    }
    if (op == RP_OP_CAST) {
        return cast(p, dtype, instruction->dtype, x);
    }
    if (op == RP_OP_NOT) {
        return RP_TEXT(p, "%c%s", dtype == RP_BOOL ? '!' : '~', x);
    }
    return rounded(p, dtype,
                   op == RP_OP_NEG && rp_dtype_is_float(dtype)
                       ? RP_TEXT(p, "-%s", x)
                       : RP_TEXT(p, "op::%s(%s)", rp_op_describe(op)->name, x));
}

static const char *divisor(const rp_printer *p, rp_extent extent) {
    return rp_extent_is_constant(extent)
               ? rp_cuda_extent(p, rp_max_i64(extent, 1))
               : RP_TEXT(p, "op::max<i64>(%s, 1)", rp_cuda_extent(p, extent));
}

const char *rp_cuda_formula(const rp_printer *p, const rp_instruction *instruction) {
    if (instruction->kind == RP_DO_COMPUTE) {
        return compute(p, instruction);
    }
    const uint32_t *operands = instruction->operands;
    const char *index = sum_of(p, rp_kernel_at(p->kernel, operands[0]));
    const char *extent = rp_cuda_extent(p, instruction->immediate);
    switch (instruction->kind) {
    case RP_DO_BELOW:
        return RP_TEXT(p, "u64(%s) < u64(%s)", index, extent);
    case RP_DO_RANDOM:
        return RP_TEXT(p, "philox(%s, %s, %s + %s)", index, rp_cuda_value(p, operands[1]),
                       rp_cuda_value(p, operands[2]), extent);
    default:
        return RP_TEXT(p, "u64(%s) %c %s", index, instruction->kind == RP_DO_QUOTIENT ? '/' : '%',
                       divisor(p, instruction->immediate));
    }
}
