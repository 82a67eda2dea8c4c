/* A thin layer over LLVM's builder. A scalar that meets a vector is splatted, and arithmetic picks
 * the instruction by type, so one piece of generator code serves every width. */
#ifndef RP_COMPILER_LLVM_BUILDER_H
#define RP_COMPILER_LLVM_BUILDER_H

#include "compiler/tiling.h"

#include <llvm-c/Core.h>

#define MOST_SQUARE 16

typedef LLVMValueRef ref;

typedef struct builder {
    rp_arena *arena;
    const rp_target *target;
    const rp_kernel *kernel;
    const rp_tiling *tiling;
    LLVMContextRef context;
    LLVMModuleRef module;
    LLVMBuilderRef at;
    ref function;
    ref *words;
    ref scratch;
    ref first_task; /* of the call */
    ref task;
    ref end_task;
} builder;

/* In a register, a bool is an i1, and an f16 or a bf16 is the float that it equals. */
LLVMTypeRef register_type(builder *b, rp_dtype dtype);
LLVMTypeRef integer_type(builder *b, int bits);
/* One lane is the element itself. */
LLVMTypeRef vector_of(LLVMTypeRef element, int lanes);
LLVMTypeRef element_of(ref x);
int lanes_of(ref x);
bool is_real(ref x);

ref number(builder *b, int64_t value); /* an i64 */
ref extent(builder *b, rp_extent value);
/* A scalar of the element type of `x`. */
ref real_like(ref x, double value);
ref integer_like(ref x, int64_t value);
/* first, first + 1 and so on. */
ref lane_numbers(LLVMTypeRef element, int first, int lanes);
/* Which lanes come before the `count`-th. */
ref first_lanes(builder *b, int lanes, ref count);

ref splat(builder *b, ref x, int lanes);
ref some_lanes(builder *b, ref x, int first, int lanes);
ref joined(builder *b, ref low, ref high);
/* Of `side` vectors of as many lanes, in place. */
void transpose(builder *b, ref *vectors, int side);

ref binary(builder *b, LLVMOpcode opcode, ref x, ref y);
ref plus(builder *b, ref x, ref y);
ref minus(builder *b, ref x, ref y);
ref times(builder *b, ref x, ref y);
/* With an integer constant of the type of `x`. */
ref with(builder *b, LLVMOpcode opcode, ref x, int64_t y);
/* x * y + z, in one rounding where the target has that. */
ref multiply_add(builder *b, ref x, ref y, ref z);
ref compare(builder *b, LLVMIntPredicate predicate, ref x, ref y);
ref compare_reals(builder *b, LLVMRealPredicate predicate, ref x, ref y);
ref choose(builder *b, ref condition, ref yes, ref no);
ref least(builder *b, ref x, ref y); /* of signed integers */
/* Makes an i64 safe to divide by. */
ref at_least_one(builder *b, ref x);
/* Keeps the number of lanes. */
ref convert(builder *b, LLVMOpcode opcode, ref x, LLVMTypeRef element);

/* An f32 as an i32, and back. */
ref bits_of(builder *b, ref x);
ref float_of(builder *b, ref bits);

void add_attribute(builder *b, ref function, const char *name, uint64_t value);
/* `overloads` are the types that complete the intrinsic's name. */
ref call_intrinsic(builder *b, const char *name, LLVMTypeRef *overloads, size_t overload_count,
                   ref *arguments, unsigned count);
/* For one whose name the type of its only argument completes. */
ref apply_intrinsic(builder *b, const char *name, ref x);

/* The address of element `index`; with a vector of indices, a vector of addresses. */
ref element_at(builder *b, LLVMTypeRef element, ref base, ref index);
ref scratch_at(builder *b, ref byte_offset);
/* `address` is that of the first lane, or a vector. `mask` is NULL or has the same lanes. Lanes
 * that it leaves out are not touched, and read as 0. */
ref load(builder *b, LLVMTypeRef element, int lanes, ref address, ref mask);
void store(builder *b, ref x, ref address, ref mask);

/* Variables live on the stack until LLVM promotes them. */
ref reserve(builder *b, LLVMTypeRef type);
ref variable(builder *b, ref initial);
ref get(builder *b, ref place);
void set(builder *b, ref place, ref x);

/* The C statement after one of these macros runs once, and what it emits is the body. */
typedef struct block {
    bool open;
    ref index;
    ref end;
    int64_t step;
    LLVMBasicBlockRef after;
} block;

block begin_if(builder *b, ref condition);
block begin_rare_if(builder *b, ref condition);
void begin_else(builder *b, block *test);
block begin_loop(builder *b, ref begin, ref end, int64_t step);
void end_block(builder *b, block *inner);
/* The index is the number of each bit that an i64 has, the lowest first. */
block begin_bits(builder *b, ref word);
void end_bits(builder *b, block *loop);

#define IF(b, condition)                                                                           \
    for (block guard = begin_if(b, condition); guard.open; end_block(b, &guard))
#define FOR(b, name, begin, end, step)                                                             \
    for (block name = begin_loop(b, begin, end, step); (name).open; end_block(b, &(name)))
#define FOR_BITS(b, name, word)                                                                    \
    for (block name = begin_bits(b, word); (name).open; end_bits(b, &(name)))

#endif
