/* Transcendental functions. The polynomials are minimax fits to the relative error of the whole
 * function, by Lawson's iteration, with each coefficient rounded to f32 before the next is fitted.
 */
#include "compiler/llvm/element.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdio.h>

/* ln 2 in two parts, the first so short that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62ep-1
#define LN2_LOW (M_LN2 - LN2_HIGH)

/* Adding this rounds a small float to an integer, which is then the low bits of the sum. */
#define ROUNDER 0x1.8p23

enum {
    BIAS = 127,  /* of an f32's exponent */
    NORMAL = 87, /* up to which exp(x) and exp(-x) are */
    NEAR = 22,   /* up to which ln 2 as one f32 costs exp(x) less than 1 ULP */
};

typedef ref function(builder *b, ref x);

#define POLYNOMIAL(b, x, ...)                                                                      \
    horner(b, x, (const double[]){__VA_ARGS__}, RP_COUNT_OF(((const double[]){__VA_ARGS__})))

/* The constant term comes first. */
static ref horner(builder *b, ref x, const double *coefficients, size_t count) {
    ref sum = real_like(x, coefficients[--count]);
    while (count > 0) {
        sum = multiply_add(b, sum, x, real_like(x, coefficients[--count]));
    }
    return sum;
}

static ref is_below(builder *b, ref x, double limit) {
    return compare_reals(b, LLVMRealOLT, x, real_like(x, limit));
}

/* NaN stays. */
static ref at_most(builder *b, ref x, double limit) {
    return choose(b, compare_reals(b, LLVMRealOGT, x, real_like(x, limit)), real_like(x, limit), x);
}

static ref at_least(builder *b, ref x, double limit) {
    return choose(b, is_below(b, x, limit), real_like(x, limit), x);
}

static ref with_sign_of(builder *b, ref magnitude, ref x) {
    return call_intrinsic(b, "llvm.copysign", (LLVMTypeRef[]){LLVMTypeOf(x)}, 1,
                          (ref[]){magnitude, x}, 2);
}

/* x * 2^n, by AVX-512's instruction. */
static ref scale_natively(builder *b, ref x, ref n) {
    int half = lanes_of(x) / 2;
    if (half >= 16) {
        ref low = scale_natively(b, some_lanes(b, x, 0, half), some_lanes(b, n, 0, half));
        return joined(
            b, low, scale_natively(b, some_lanes(b, x, half, half), some_lanes(b, n, half, half)));
    }
    ref current_rounding = LLVMConstInt(integer_type(b, 32), 4, false);
    ref arguments[] = {x, n, x, LLVMConstAllOnes(integer_type(b, 16)), current_rounding};
    return call_intrinsic(b, "llvm.x86.avx512.mask.scalef.ps.512", NULL, 0, arguments, 5);
}

/* x as n ln 2 + r, with |r| at most ln(2) / 2, so that exp(x) is 2^n exp(r). For exp(-x), the sign
 * goes into the constants. */
typedef struct reduction {
    ref n;
    ref r;      /* times the sign */
    ref biased; /* n + bias, in the low bits of an i32 */
} reduction;

static double leading_ln2(const builder *b) {
    return b->target->has_fma ? (float)M_LN2 : LN2_HIGH;
}

/* Takes the rest of ln 2 from r that many times. */
static reduction refined(builder *b, double sign, reduction parts, ref count) {
    parts.r = multiply_add(b, count, real_like(count, -sign * (M_LN2 - leading_ln2(b))), parts.r);
    return parts;
}

/* Leaves out the rest of ln 2. */
static reduction reduce_roughly(builder *b, double sign, ref x, int bias) {
    ref rounder = real_like(x, ROUNDER + bias);
    ref shifted = multiply_add(b, x, real_like(x, sign * M_LOG2E), rounder);
    ref n = minus(b, shifted, rounder);
    return (reduction){n, multiply_add(b, n, real_like(x, -sign * leading_ln2(b)), x),
                       bits_of(b, shifted)};
}

static reduction reduce(builder *b, ref x, int bias) {
    reduction parts = reduce_roughly(b, 1, x, bias);
    return refined(b, 1, parts, parts.n);
}

/* For an x that is NEAR 0. A fused multiply-add is exact with a whole f32 for ln 2. */
static reduction reduce_near(builder *b, double sign, ref x, int bias) {
    reduction parts = reduce_roughly(b, sign, x, bias);
    return b->target->has_fma ? parts : refined(b, sign, parts, parts.n);
}

/* (exp(r) - 1) / r */
static ref exp_slope(builder *b, reduction x) {
    return POLYNOMIAL(b, x.r, 1, 0.49999994, 0.166665211, 0.0416682772, 0.00836868677,
                      0.00138198258);
}

static ref reduced_exp(builder *b, reduction x) {
    return multiply_add(b, exp_slope(b, x), x.r, real_like(x.r, 1));
}

static ref power_of_two(builder *b, ref biased_exponent) {
    return float_of(b, with(b, LLVMShl, biased_exponent, 23));
}

/* Whether a lane's magnitude is over the limit, or it is NaN. */
static ref any_exceeds(builder *b, ref x, double limit) {
    ref size = bits_of(b, apply_intrinsic(b, "llvm.fabs", x));
    while (lanes_of(size) * (int)sizeof(float) > b->target->vector_bytes) {
        int half = lanes_of(size) / 2;
        ref low = some_lanes(b, size, 0, half);
        ref high = some_lanes(b, size, half, half);
        size = choose(b, compare(b, LLVMIntSGT, low, high), low, high);
    }
    ref exceeds = compare(b, LLVMIntSGT, size, bits_of(b, real_like(x, limit)));
    exceeds = LLVMBuildBitCast(b->at, exceeds, integer_type(b, lanes_of(size)), "");
    return compare(b, LLVMIntNE, exceeds, integer_like(exceeds, 0));
}

/* Much of a function's work is for the ends of its range. Several vectors at once can afford a test
 * for those, and a form without that work, which must give the same bits. So their
 * biases must be both odd, or a tie in rounding n would go different ways. */
static ref by_range(builder *b, ref x, double limit, function *moderate, function *general) {
    if (lanes_of(x) * (int)sizeof(float) <= b->target->vector_bytes) {
        return general(b, x);
    }
    ref result = variable(b, x);
    block test = begin_rare_if(b, any_exceeds(b, x, limit));
    set(b, result, general(b, x));
    begin_else(b, &test);
    set(b, result, moderate(b, x));
    end_block(b, &test);
    return get(b, result);
}

static ref normal_exp(builder *b, reduction x) {
    return times(b, reduced_exp(b, x), power_of_two(b, x.biased));
}

static ref moderate_exp(builder *b, ref x) {
    return normal_exp(b, reduce(b, x, BIAS));
}

/* A zero is chosen and not computed, since underflow is slow and masked scores are common. Without
 * an instruction for it, 2^n is applied in two halves, since it may lie outside the normal range.
 */
static ref general_exp(builder *b, ref x) {
    ref vanishes = is_below(b, x, -104);
    reduction parts = reduce(b, choose(b, vanishes, real_like(x, 0), at_most(b, x, 89)), BIAS);
    ref power = reduced_exp(b, parts);
    if (b->target->scales && lanes_of(x) >= 16) {
        power = scale_natively(b, power, parts.n);
    } else {
        ref both = with(b, LLVMAdd, parts.biased, BIAS);
        ref half = with(b, LLVMLShr, both, 1);
        power =
            times(b, times(b, power, power_of_two(b, half)), power_of_two(b, minus(b, both, half)));
    }
    return choose(b, vanishes, real_like(x, 0), power);
}

static ref inline_exp(builder *b, ref x) {
    return by_range(b, x, NORMAL, moderate_exp, general_exp);
}

/* log(2^n (1 + f)) is n ln 2 + log(1 + f), with 1 + f between sqrt(1/2) and sqrt(2). */
static ref inline_log(builder *b, ref x) {
    ref subnormal = is_below(b, x, 0x1p-126);
    ref bits = bits_of(b, times(b, x, choose(b, subnormal, real_like(x, 0x1p23), real_like(x, 1))));
    ref exponent = with(b, LLVMAShr, minus(b, bits, bits_of(b, real_like(x, M_SQRT1_2))), 23);
    ref f = minus(b, float_of(b, minus(b, bits, with(b, LLVMShl, exponent, 23))), real_like(x, 1));
    ref n = convert(b, LLVMSIToFP, exponent, element_of(x));
    n = choose(b, subnormal, minus(b, n, real_like(x, 23)), n);
    ref tail = POLYNOMIAL(b, f, -0.499999911, 0.333339483, -0.250017822, 0.199621513, -0.165701091,
                          0.149169251, -0.143093601, 0.0873943046);
    tail = multiply_add(b, times(b, f, f), tail, times(b, n, real_like(x, LN2_LOW)));
    ref result = multiply_add(b, n, real_like(x, LN2_HIGH), plus(b, f, tail));
    result = choose(b, is_below(b, x, INFINITY), result, x);
    result = choose(b, compare_reals(b, LLVMRealOEQ, x, real_like(x, 0)), real_like(x, -INFINITY),
                    result);
    return choose(b, is_below(b, x, 0), real_like(x, NAN), result);
}

/* The second term makes up for the rounding of 1 + x. */
static ref inline_log1p(builder *b, ref x) {
    ref one = real_like(x, 1);
    ref sum = plus(b, x, one);
    ref lost = binary(b, LLVMFDiv, minus(b, x, minus(b, sum, one)), sum);
    ref is_exact = compare_reals(b, LLVMRealUEQ, lost, real_like(x, 0));
    return with_sign_of(b, plus(b, inline_log(b, sum), choose(b, is_exact, real_like(x, 0), lost)),
                        x);
}

/* 2^n exp(r) - `unit`, without cancellation where the bias makes 2^0 that unit. */
static ref exp_less(builder *b, reduction x, double unit) {
    ref scale = power_of_two(b, x.biased);
    return multiply_add(b, times(b, scale, x.r), exp_slope(b, x),
                        minus(b, scale, real_like(scale, unit)));
}

/* Half of it is found first, since 2^n may lie just beyond the range. That would lose the last bit
 * of a subnormal, which is its own result. */
static ref inline_expm1(builder *b, ref x) {
    ref half = exp_less(b, reduce(b, at_least(b, at_most(b, x, 89), -20), BIAS - 1), 0.5);
    return choose(b, is_below(b, apply_intrinsic(b, "llvm.fabs", x), 0x1p-30), x,
                  plus(b, half, half));
}

/* e / (e + 2), where e is exp(2 |x|) - 1. */
static ref inline_tanh(builder *b, ref x) {
    ref a = at_most(b, apply_intrinsic(b, "llvm.fabs", x), 10);
    ref e = exp_less(b, reduce_near(b, 1, plus(b, a, a), BIAS), 1);
    return with_sign_of(b, binary(b, LLVMFDiv, e, plus(b, e, real_like(x, 2))), x);
}

/* From 1 on, the fit is to the logarithm of 1 - erf. */
static ref inline_erf(builder *b, ref x) {
    ref a = at_most(b, apply_intrinsic(b, "llvm.fabs", x), 4);
    ref one = real_like(x, 1);
    ref near = POLYNOMIAL(b, times(b, a, a), 0.128379166, -0.37612626, 0.112835787, -0.0268533472,
                          0.0051871622, -0.00079978531, 7.80690316e-05);
    ref far = POLYNOMIAL(b, minus(b, a, one), -1.84960556, -2.63896275, -0.843172371, -0.0412621647,
                         0.00945243984, -0.00148067914, 8.99247971e-05);
    far = minus(b, one, normal_exp(b, reduce_near(b, 1, far, BIAS)));
    return with_sign_of(b, choose(b, is_below(b, a, 1), multiply_add(b, near, a, a), far), x);
}

/* exp(-r) is (a - r) / (a + r), where a = r coth(r / 2) needs only a short polynomial, and that
 * division becomes part of the one in 1 / (1 + exp(-x)). Both sides of the fraction are made
 * 2^shift times smaller. */
static ref sigmoid_fraction(builder *b, reduction parts, int shift) {
    ref a = POLYNOMIAL(b, times(b, parts.r, parts.r), 2, 0.16666618, -0.00276601058);
    ref top = times(b, plus(b, a, parts.r), real_like(a, ldexp(1, -shift)));
    return binary(b, LLVMFDiv, top,
                  multiply_add(b, minus(b, a, parts.r), power_of_two(b, parts.biased), top));
}

static ref moderate_sigmoid(builder *b, ref x) {
    return sigmoid_fraction(b, reduce_near(b, -1, x, BIAS), 0);
}

/* The divisor is still finite where the result is subnormal. */
static ref general_sigmoid(builder *b, ref x) {
    const int shift = 32;
    reduction parts = reduce_roughly(b, -1, at_least(b, at_most(b, x, 20), -105), BIAS - shift);
    ref count =
        b->target->has_fma ? choose(b, is_below(b, x, -NEAR), parts.n, real_like(x, 0)) : parts.n;
    return sigmoid_fraction(b, refined(b, -1, parts, count), shift);
}

static ref inline_sigmoid(builder *b, ref x) {
    return by_range(b, x, NEAR, moderate_sigmoid, general_sigmoid);
}

/* sin(x + phase pi), as the sine of a rest of at most pi / 2, in f64 and by Taylor's series. The
 * first part of pi is so short that its product with the turns is exact. */
static ref shifted_sine(builder *b, ref narrow, double phase) {
    ref x = cast(b, RP_F32, RP_F64, narrow);
    ref rounder = real_like(x, 0x1.8p52);
    ref shifted = plus(b, multiply_add(b, x, real_like(x, M_1_PI), real_like(x, phase)), rounder);
    ref turns = minus(b, minus(b, shifted, rounder), real_like(x, phase));
    ref r = multiply_add(b, turns, real_like(x, -0x1.921fb544p1), x);
    r = multiply_add(b, turns, real_like(x, -0x1.0b4611a626331p-33), r);
    ref sine = times(b, r,
                     POLYNOMIAL(b, times(b, r, r), 1, -1.0 / 6, 1.0 / 120, -1.0 / 5040,
                                1.0 / 362880, -1.0 / 39916800, 1.0 / 6227020800));
    LLVMTypeRef word = integer_type(b, 64);
    ref sign = with(b, LLVMShl, convert(b, LLVMBitCast, shifted, word), 63);
    sine = binary(b, LLVMXor, convert(b, LLVMBitCast, sine, word), sign);
    return cast(b, RP_F64, RP_F32, convert(b, LLVMBitCast, sine, element_of(x)));
}

/* Huge arguments are rare, and left to the library. */
static ref inline_circular(builder *b, rp_op op, ref x) {
    ref result = variable(b, shifted_sine(b, x, op == RP_OP_COS ? 0.5 : 0));
    ref is_huge =
        compare_reals(b, LLVMRealOGT, apply_intrinsic(b, "llvm.fabs", x), real_like(x, 0x1p20));
    IF(b, any_exceeds(b, x, 0x1p20)) {
        set(b, result, choose(b, is_huge, library_math(b, op, x, NULL), get(b, result)));
    }
    return get(b, result);
}

ref inline_math(builder *b, rp_op op, ref x) {
    static function *const functions[] = {
        [RP_OP_EXP] = inline_exp,         [RP_OP_LOG] = inline_log,
        [RP_OP_TANH] = inline_tanh,       [RP_OP_ERF] = inline_erf,
        [RP_OP_SIGMOID] = inline_sigmoid, [RP_OP_EXPM1] = inline_expm1,
        [RP_OP_LOG1P] = inline_log1p,
    };
    return op == RP_OP_SIN || op == RP_OP_COS ? inline_circular(b, op, x) : functions[op](b, x);
}

/* Not a builtin, so that LLVM does not turn it into a call of something that the loader lacks. */
static ref library_function(builder *b, rp_op op, LLVMTypeRef element, unsigned arity) {
    char name[16];
    snprintf(name, sizeof name, "%s%s", op == RP_OP_TRUNC_MOD ? "fmod" : rp_op_describe(op)->name,
             LLVMGetTypeKind(element) == LLVMFloatTypeKind ? "f" : "");
    ref callee = LLVMGetNamedFunction(b->module, name);
    if (!callee) {
        callee = LLVMAddFunction(
            b->module, name,
            LLVMFunctionType(element, (LLVMTypeRef[]){element, element}, arity, false));
        add_attribute(b, callee, "nobuiltin", 0);
    }
    return callee;
}

/* By way of exp(-|x|), which cannot overflow. */
static ref library_sigmoid(builder *b, ref x) {
    ref one = real_like(x, 1);
    ref small = library_math(b, RP_OP_EXP,
                             LLVMBuildFNeg(b->at, apply_intrinsic(b, "llvm.fabs", x), ""), NULL);
    return binary(b, LLVMFDiv, choose(b, is_below(b, x, 0), small, one), plus(b, small, one));
}

ref library_math(builder *b, rp_op op, ref x, ref y) {
    if (op == RP_OP_SIGMOID) {
        return library_sigmoid(b, x);
    }
    unsigned arity = y ? 2 : 1;
    int lanes = y && lanes_of(y) > 1 ? lanes_of(y) : lanes_of(x);
    LLVMTypeRef element = element_of(x);
    ref callee = library_function(b, op, element, arity);
    ref places[] = {variable(b, splat(b, x, lanes)), y ? variable(b, splat(b, y, lanes)) : NULL};
    FOR(b, lane, number(b, 0), number(b, lanes), 1) {
        ref arguments[2];
        for (unsigned i = 0; i < arity; i++) {
            arguments[i] = load(b, element, 1, element_at(b, element, places[i], lane.index), NULL);
        }
        ref result =
            LLVMBuildCall2(b->at, LLVMGlobalGetValueType(callee), callee, arguments, arity, "");
        store(b, result, element_at(b, element, places[0], lane.index), NULL);
    }
    return get(b, places[0]);
}
