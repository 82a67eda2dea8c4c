#include "compiler/llvm/element.h"

LLVMTypeRef memory_type(builder *b, rp_dtype dtype) {
    bool as_bits = dtype == RP_BOOL || rp_dtype_is_half(dtype);
    return as_bits ? integer_type(b, 8 * (int)rp_dtype_size(dtype)) : register_type(b, dtype);
}

static ref below(builder *b, ref bits, int64_t limit) {
    return compare(b, LLVMIntULT, bits, integer_like(bits, limit));
}

/* An f16's exponent is biased by 112 less than an f32's, and its fraction is 13 bits shorter. */
enum {
    REBIAS = 112 << 23,
    DROPPED = 13
};

static ref widen_f16(builder *b, ref half) {
    ref magnitude = with(b, LLVMAnd, half, 0x7fff);
    ref normal = with(b, LLVMAdd, with(b, LLVMShl, magnitude, DROPPED), REBIAS);
    ref whole = convert(b, LLVMSIToFP, magnitude, register_type(b, RP_F32));
    ref subnormal = bits_of(b, times(b, whole, real_like(whole, 0x1p-24)));
    ref bits = choose(b, below(b, magnitude, 0x7c00), normal, with(b, LLVMAdd, normal, REBIAS));
    bits = choose(b, below(b, magnitude, 0x400), subnormal, bits);
    return float_of(b,
                    binary(b, LLVMOr, bits, with(b, LLVMShl, with(b, LLVMAnd, half, 0x8000), 16)));
}

static ref shift_to_even(builder *b, ref bits, int count) {
    ref odd = with(b, LLVMAnd, with(b, LLVMLShr, bits, count), 1);
    return with(b, LLVMLShr, plus(b, with(b, LLVMAdd, bits, (1 << (count - 1)) - 1), odd), count);
}

static ref narrow_to_f16(builder *b, ref x) {
    ref magnitude = with(b, LLVMAnd, bits_of(b, x), 0x7fffffff);
    ref normal = shift_to_even(b, with(b, LLVMSub, magnitude, REBIAS), DROPPED);
    /* The spacing of floats above 0.5 is that of the subnormal f16s, so adding it rounds. */
    ref subnormal = with(b, LLVMSub, bits_of(b, plus(b, float_of(b, magnitude), real_like(x, 0.5))),
                         0x3f000000);
    ref special = choose(b, below(b, magnitude, 0x7f800001), integer_like(normal, 0x7c00),
                         integer_like(normal, 0x7e00));
    ref half = choose(b, below(b, magnitude, 0x38800000), subnormal,
                      choose(b, below(b, magnitude, 0x47800000), normal, special));
    return binary(b, LLVMOr, half, with(b, LLVMAnd, with(b, LLVMLShr, bits_of(b, x), 16), 0x8000));
}

static ref narrow_to_bf16(builder *b, ref x) {
    ref quiet = with(b, LLVMOr, with(b, LLVMLShr, bits_of(b, x), 16), 0x40);
    return choose(b, compare_reals(b, LLVMRealUNO, x, x), quiet,
                  shift_to_even(b, bits_of(b, x), 16));
}

ref from_memory(builder *b, rp_dtype dtype, ref stored) {
    if (dtype == RP_BOOL) {
        return compare(b, LLVMIntNE, stored, integer_like(stored, 0));
    }
    if (dtype == RP_F16 && b->target->converts_f16) {
        return convert(b, LLVMFPExt,
                       convert(b, LLVMBitCast, stored, LLVMHalfTypeInContext(b->context)),
                       register_type(b, RP_F32));
    }
    if (!rp_dtype_is_half(dtype)) {
        return stored;
    }
    ref bits = convert(b, LLVMZExt, stored, integer_type(b, 32));
    return dtype == RP_F16 ? widen_f16(b, bits) : float_of(b, with(b, LLVMShl, bits, 16));
}

/* The fence keeps LLVM from doing the op before it in f16, or from merging two roundings. */
static ref narrow(builder *b, rp_dtype dtype, ref x) {
    if (dtype == RP_F16 && b->target->converts_f16) {
        ref half = convert(b, LLVMFPTrunc, apply_intrinsic(b, "llvm.arithmetic.fence", x),
                           LLVMHalfTypeInContext(b->context));
        return convert(b, LLVMBitCast, half, memory_type(b, dtype));
    }
    return convert(b, LLVMTrunc, dtype == RP_F16 ? narrow_to_f16(b, x) : narrow_to_bf16(b, x),
                   memory_type(b, dtype));
}

ref to_memory(builder *b, rp_dtype dtype, ref x) {
    if (dtype == RP_BF16) { /* it has been rounded */
        return convert(b, LLVMTrunc, with(b, LLVMLShr, bits_of(b, x), 16), memory_type(b, dtype));
    }
    return dtype == RP_F16    ? narrow(b, dtype, x)
           : dtype == RP_BOOL ? convert(b, LLVMZExt, x, memory_type(b, dtype))
                              : x;
}

ref rounded(builder *b, rp_dtype dtype, ref x) {
    return rp_dtype_is_half(dtype) ? from_memory(b, dtype, narrow(b, dtype, x)) : x;
}

ref constant_of(builder *b, rp_dtype dtype, uint64_t bits) {
    LLVMTypeRef type = register_type(b, dtype);
    return rp_dtype_is_float(dtype) ? LLVMConstReal(type, rp_bits_to_double(dtype, bits))
                                    : LLVMConstInt(type, bits, false);
}

ref cast(builder *b, rp_dtype from, rp_dtype to, ref x) {
    LLVMTypeRef type = vector_of(register_type(b, to), lanes_of(x));
    bool from_signed = rp_dtype_in(from, RP_CLASS_SIGNED);
    if (to == RP_BOOL) {
        return is_real(x) ? compare_reals(b, LLVMRealUNE, x, real_like(x, 0))
                          : compare(b, LLVMIntNE, x, integer_like(x, 0));
    }
    if (rp_dtype_is_float(to)) {
        x = is_real(x) ? LLVMBuildFPCast(b->at, x, type, "")
                       : LLVMBuildCast(b->at, from_signed ? LLVMSIToFP : LLVMUIToFP, x, type, "");
        return rounded(b, to, x);
    }
    if (!is_real(x)) {
        return LLVMBuildIntCast2(b->at, x, type, from_signed, "");
    }
    const char *name = rp_dtype_in(to, RP_CLASS_SIGNED) ? "llvm.fptosi.sat" : "llvm.fptoui.sat";
    return call_intrinsic(b, name, (LLVMTypeRef[]){type, LLVMTypeOf(x)}, 2, &x, 1);
}
