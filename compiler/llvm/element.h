/* Code for elements: a scalar or a vector of them, in their register type. */
#ifndef RP_COMPILER_LLVM_ELEMENT_H
#define RP_COMPILER_LLVM_ELEMENT_H

#include "compiler/llvm/builder.h"

/* convert.c: between dtypes, and between memory and registers. */
LLVMTypeRef memory_type(builder *b, rp_dtype dtype);
ref from_memory(builder *b, rp_dtype dtype, ref stored);
ref to_memory(builder *b, rp_dtype dtype, ref x);
ref constant_of(builder *b, rp_dtype dtype, uint64_t bits);
/* To the nearest f16 or bf16, if the dtype is one of those. */
ref rounded(builder *b, rp_dtype dtype, ref x);
ref cast(builder *b, rp_dtype from, rp_dtype to, ref x);

/* arithmetic.c: an op of one or two operands of `dtype`. `y` is NULL for the first kind. */
ref apply_op(builder *b, rp_op op, rp_dtype dtype, ref x, ref y);
/* Word 0 of Philox4x32-10. All three are i64. */
ref random_bits(builder *b, ref element, ref seed, ref counter);

/* math.c: exp, expm1, log, log1p, tanh, erf, sigmoid, sin or cos of f32, within 4 ULP; and any
 * float op by way of libm. */
ref inline_math(builder *b, rp_op op, ref x);
ref library_math(builder *b, rp_op op, ref x, ref y);

#endif
