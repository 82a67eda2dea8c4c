/* The elementwise ops. Whatever LLVM leaves undefined, such as a zero divisor or a long shift, is
 * given its value here before LLVM sees it. */
#include "compiler/llvm/element.h"

static const struct {
    LLVMOpcode on_reals;
    LLVMOpcode on_integers;
    const char *intrinsic;
} plain_ops[RP_OP_END] = {
    [RP_OP_ADD] = {LLVMFAdd, LLVMAdd},           [RP_OP_SUB] = {LLVMFSub, LLVMSub},
    [RP_OP_MUL] = {LLVMFMul, LLVMMul},           [RP_OP_DIV] = {LLVMFDiv},
    [RP_OP_AND] = {.on_integers = LLVMAnd},      [RP_OP_OR] = {.on_integers = LLVMOr},
    [RP_OP_XOR] = {.on_integers = LLVMXor},      [RP_OP_ABS] = {.intrinsic = "llvm.fabs"},
    [RP_OP_FLOOR] = {.intrinsic = "llvm.floor"}, [RP_OP_CEIL] = {.intrinsic = "llvm.ceil"},
    [RP_OP_TRUNC] = {.intrinsic = "llvm.trunc"}, [RP_OP_ROUND] = {.intrinsic = "llvm.roundeven"},
    [RP_OP_SQRT] = {.intrinsic = "llvm.sqrt"},
};

static ref comparison(builder *b, rp_op op, rp_dtype dtype, ref x, ref y) {
    static const LLVMRealPredicate reals[] = {LLVMRealOEQ, LLVMRealUNE, LLVMRealOLT, LLVMRealOLE};
    static const LLVMIntPredicate signs[] = {LLVMIntEQ, LLVMIntNE, LLVMIntSLT, LLVMIntSLE};
    static const LLVMIntPredicate others[] = {LLVMIntEQ, LLVMIntNE, LLVMIntULT, LLVMIntULE};
    int which = (int)op - RP_OP_EQUAL;
    return is_real(x)
               ? compare_reals(b, reals[which], x, y)
               : compare(b, rp_dtype_in(dtype, RP_CLASS_SIGNED) ? signs[which] : others[which], x,
                         y);
}

/* The first choice is one instruction, and keeps a NaN in `x`. The second does not wait for `x`,
 * which in a reduction is the accumulator. */
static ref extreme(builder *b, rp_op op, rp_dtype dtype, ref x, ref y) {
    ref wins = op == RP_OP_MAX ? comparison(b, RP_OP_LESS, dtype, x, y)
                               : comparison(b, RP_OP_LESS, dtype, y, x);
    ref winner = choose(b, wins, y, x);
    return is_real(x) ? choose(b, compare_reals(b, LLVMRealUNO, y, y), y, winner) : winner;
}

static ref equals(builder *b, ref x, int64_t value) {
    return compare(b, LLVMIntEQ, x, integer_like(x, value));
}

static ref is_negative(builder *b, rp_dtype dtype, ref x) {
    return comparison(b, RP_OP_LESS, dtype, x, integer_like(x, 0));
}

static ref negated_if(builder *b, ref condition, ref x) {
    return choose(b, condition, LLVMBuildNeg(b->at, x, ""), x);
}

static ref divide(builder *b, rp_op op, rp_dtype dtype, ref x, ref y) {
    bool is_signed = rp_dtype_in(dtype, RP_CLASS_SIGNED);
    ref by_zero = equals(b, y, 0);
    ref by_minus_one = is_signed ? equals(b, y, -1) : LLVMConstNull(LLVMTypeOf(by_zero));
    ref safe = choose(b, binary(b, LLVMOr, by_zero, by_minus_one), integer_like(y, 1), y);
    ref quotient = negated_if(b, by_minus_one, binary(b, is_signed ? LLVMSDiv : LLVMUDiv, x, safe));
    if (op == RP_OP_FLOOR_DIV || op == RP_OP_FLOOR_MOD) {
        ref inexact = compare(b, LLVMIntNE, times(b, quotient, y), x);
        ref too_high = binary(b, LLVMAnd, inexact, is_negative(b, dtype, binary(b, LLVMXor, x, y)));
        quotient = minus(b, quotient, convert(b, LLVMZExt, too_high, element_of(x)));
    }
    ref result = op == RP_OP_TRUNC_DIV || op == RP_OP_FLOOR_DIV
                     ? quotient
                     : minus(b, x, times(b, quotient, y));
    return choose(b, by_zero, integer_like(x, 0), result);
}

static ref power(builder *b, rp_dtype dtype, ref x, ref y) {
    int lanes = lanes_of(x) > lanes_of(y) ? lanes_of(x) : lanes_of(y);
    ref result = variable(b, splat(b, integer_like(x, 1), lanes));
    ref square = variable(b, x);
    ref exponent = variable(b, y);
    FOR(b, bit, number(b, 0), number(b, 8 * (int64_t)rp_dtype_size(dtype)), 1) {
        ref odd = convert(b, LLVMTrunc, get(b, exponent), integer_type(b, 1));
        set(b, result, choose(b, odd, times(b, get(b, result), get(b, square)), get(b, result)));
        set(b, square, times(b, get(b, square), get(b, square)));
        set(b, exponent, with(b, LLVMLShr, get(b, exponent), 1));
    }
    ref is_unit = binary(b, LLVMOr, equals(b, x, 1), equals(b, x, -1));
    ref vanishes = binary(b, LLVMAnd, is_negative(b, dtype, y), LLVMBuildNot(b->at, is_unit, ""));
    return choose(b, vanishes, integer_like(x, 0), get(b, result));
}

static ref shift(builder *b, rp_op op, rp_dtype dtype, ref x, ref count) {
    ref longest = integer_like(x, 8 * (int64_t)rp_dtype_size(dtype) - 1);
    ref fits = compare(b, LLVMIntULE, count, longest);
    count = choose(b, fits, count, longest);
    if (op == RP_OP_SHIFT_RIGHT && rp_dtype_in(dtype, RP_CLASS_SIGNED)) {
        return binary(b, LLVMAShr, x, count);
    }
    return choose(b, fits, binary(b, op == RP_OP_SHIFT_LEFT ? LLVMShl : LLVMLShr, x, count),
                  integer_like(x, 0));
}

static ref apply_to_integers(builder *b, rp_op op, rp_dtype dtype, ref x, ref y) {
    switch (op) {
    case RP_OP_NEG:
        return LLVMBuildNeg(b->at, x, "");
    case RP_OP_ABS:
        return negated_if(b, is_negative(b, dtype, x), x);
    case RP_OP_NOT:
        return LLVMBuildNot(b->at, x, "");
    case RP_OP_POW:
        return power(b, dtype, x, y);
    case RP_OP_SHIFT_LEFT:
    case RP_OP_SHIFT_RIGHT:
        return shift(b, op, dtype, x, y);
    default:
        return rp_op_checks_divisor(op, dtype) ? divide(b, op, dtype, x, y)
                                               : binary(b, plain_ops[op].on_integers, x, y);
    }
}

static ref apply_to_reals(builder *b, rp_op op, rp_dtype dtype, ref x, ref y) {
    if (op == RP_OP_NEG) {
        return LLVMBuildFNeg(b->at, x, "");
    }
    if (plain_ops[op].on_reals) {
        return binary(b, plain_ops[op].on_reals, x, y);
    }
    if (plain_ops[op].intrinsic) {
        return apply_intrinsic(b, plain_ops[op].intrinsic, x);
    }
    return rp_op_calls_library(op, dtype) ? library_math(b, op, x, y) : inline_math(b, op, x);
}

ref apply_op(builder *b, rp_op op, rp_dtype dtype, ref x, ref y) {
    if (op >= RP_OP_EQUAL && op <= RP_OP_LESS_EQUAL) {
        return comparison(b, op, dtype, x, y);
    }
    if (op == RP_OP_MAX || op == RP_OP_MIN) {
        return extreme(b, op, dtype, x, y);
    }
    return is_real(x) ? rounded(b, dtype, apply_to_reals(b, op, dtype, x, y))
                      : apply_to_integers(b, op, dtype, x, y);
}

/* The 32-bit words are kept in 64-bit lanes, where one multiplication gives both halves. */
ref random_bits(builder *b, ref element, ref seed, ref counter) {
    static const int64_t multipliers[] = {0xD2511F53, 0xCD9E8D57};
    static const int64_t increments[] = {0x9E3779B9, 0xBB67AE85};
    ref words[] = {element, with(b, LLVMLShr, element, 32), counter,
                   with(b, LLVMLShr, counter, 32)};
    ref keys[] = {seed, with(b, LLVMLShr, seed, 32)};
    for (int round = 0; round < 10; round++) {
        ref products[2];
        for (int i = 0; i < 2; i++) {
            products[i] =
                with(b, LLVMMul, with(b, LLVMAnd, words[2 * i], UINT32_MAX), multipliers[i]);
        }
        for (int i = 0; i < 2; i++) {
            ref high = with(b, LLVMLShr, products[1 - i], 32);
            words[2 * i] = binary(b, LLVMXor, binary(b, LLVMXor, high, words[2 * i + 1]), keys[i]);
            words[2 * i + 1] = products[1 - i];
            keys[i] = with(b, LLVMAdd, keys[i], increments[i]);
        }
    }
    return convert(b, LLVMTrunc, words[0], integer_type(b, 32));
}
