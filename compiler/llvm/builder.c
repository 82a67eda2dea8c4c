#include "compiler/llvm/builder.h"

#include "base/arithmetic.h"

#include <assert.h>
#include <string.h>

LLVMTypeRef integer_type(builder *b, int bits) {
    return LLVMIntTypeInContext(b->context, (unsigned)bits);
}

LLVMTypeRef register_type(builder *b, rp_dtype dtype) {
    if (rp_dtype_is_float(dtype)) {
        return dtype == RP_F64 ? LLVMDoubleTypeInContext(b->context)
                               : LLVMFloatTypeInContext(b->context);
    }
    return integer_type(b, dtype == RP_BOOL ? 1 : 8 * (int)rp_dtype_size(dtype));
}

LLVMTypeRef vector_of(LLVMTypeRef element, int lanes) {
    return lanes == 1 ? element : LLVMVectorType(element, (unsigned)lanes);
}

int lanes_of(ref x) {
    LLVMTypeRef type = LLVMTypeOf(x);
    return LLVMGetTypeKind(type) == LLVMVectorTypeKind ? (int)LLVMGetVectorSize(type) : 1;
}

LLVMTypeRef element_of(ref x) {
    return lanes_of(x) == 1 ? LLVMTypeOf(x) : LLVMGetElementType(LLVMTypeOf(x));
}

bool is_real(ref x) {
    return LLVMGetTypeKind(element_of(x)) != LLVMIntegerTypeKind;
}

ref number(builder *b, int64_t value) {
    return LLVMConstInt(integer_type(b, 64), (uint64_t)value, true);
}

ref extent(builder *b, rp_extent value) {
    return rp_extent_is_constant(value)
               ? number(b, value)
               : b->words[b->kernel->argument_count + rp_extent_index(value)];
}

ref real_like(ref x, double value) {
    return LLVMConstReal(element_of(x), value);
}

ref integer_like(ref x, int64_t value) {
    return LLVMConstInt(element_of(x), (uint64_t)value, value < 0);
}

ref lane_numbers(LLVMTypeRef element, int first, int lanes) {
    ref numbers[RP_MOST_LANES];
    assert(lanes <= RP_MOST_LANES);
    for (int lane = 0; lane < lanes; lane++) {
        numbers[lane] = LLVMConstInt(element, (unsigned)(first + lane), false);
    }
    return LLVMConstVector(numbers, (unsigned)lanes);
}

ref first_lanes(builder *b, int lanes, ref count) {
    LLVMTypeRef word = integer_type(b, 32);
    return compare(b, LLVMIntSLT, lane_numbers(word, 0, lanes), convert(b, LLVMTrunc, count, word));
}

ref splat(builder *b, ref x, int lanes) {
    if (lanes_of(x) >= lanes) {
        return x;
    }
    ref nothing = LLVMGetPoison(vector_of(LLVMTypeOf(x), lanes));
    ref first = LLVMBuildInsertElement(b->at, nothing, x, number(b, 0), "");
    return LLVMBuildShuffleVector(b->at, first, nothing,
                                  LLVMConstNull(vector_of(integer_type(b, 32), lanes)), "");
}

ref some_lanes(builder *b, ref x, int first, int lanes) {
    if (lanes == lanes_of(x)) {
        return x;
    }
    return lanes == 1 ? LLVMBuildExtractElement(b->at, x, number(b, first), "")
                      : LLVMBuildShuffleVector(b->at, x, x,
                                               lane_numbers(integer_type(b, 32), first, lanes), "");
}

ref joined(builder *b, ref low, ref high) {
    return LLVMBuildShuffleVector(b->at, low, high,
                                  lane_numbers(integer_type(b, 32), 0, 2 * lanes_of(low)), "");
}

/* Swaps the two off-diagonal quarters of each square of side 2, then of side 4, and so on. */
void transpose(builder *b, ref *vectors, int side) {
    for (int distance = 1; distance < side; distance *= 2) {
        ref picks[2][MOST_SQUARE];
        for (int lane = 0; lane < side; lane++) {
            int low = lane & distance ? side + lane - distance : lane;
            picks[0][lane] = LLVMConstInt(integer_type(b, 32), (unsigned)low, false);
            picks[1][lane] = LLVMConstInt(integer_type(b, 32), (unsigned)(low + distance), false);
        }
        for (int first = 0; first < side; first++) {
            if (!(first & distance)) {
                ref x = vectors[first];
                ref y = vectors[first + distance];
                for (int i = 0; i < 2; i++) {
                    vectors[first + i * distance] = LLVMBuildShuffleVector(
                        b->at, x, y, LLVMConstVector(picks[i], (unsigned)side), "");
                }
            }
        }
    }
}

static void match(builder *b, ref *x, ref *y) {
    *x = splat(b, *x, lanes_of(*y));
    *y = splat(b, *y, lanes_of(*x));
}

/* Where some lanes of a quotient are replaced by 0, LLVM 19 may instead replace those of both
 * operands, which gives NaN. It moves nothing past a fence. */
ref binary(builder *b, LLVMOpcode opcode, ref x, ref y) {
    match(b, &x, &y);
    ref result = LLVMBuildBinOp(b->at, opcode, x, y, "");
    return opcode == LLVMFDiv ? apply_intrinsic(b, "llvm.arithmetic.fence", result) : result;
}

ref plus(builder *b, ref x, ref y) {
    return binary(b, is_real(x) ? LLVMFAdd : LLVMAdd, x, y);
}

ref minus(builder *b, ref x, ref y) {
    return binary(b, is_real(x) ? LLVMFSub : LLVMSub, x, y);
}

ref times(builder *b, ref x, ref y) {
    return binary(b, is_real(x) ? LLVMFMul : LLVMMul, x, y);
}

ref with(builder *b, LLVMOpcode opcode, ref x, int64_t y) {
    return binary(b, opcode, x, integer_like(x, y));
}

ref multiply_add(builder *b, ref x, ref y, ref z) {
    if (!is_real(x) || !b->target->has_fma) {
        return plus(b, times(b, x, y), z);
    }
    match(b, &x, &y);
    match(b, &y, &z);
    match(b, &x, &y);
    return call_intrinsic(b, "llvm.fma", (LLVMTypeRef[]){LLVMTypeOf(x)}, 1, (ref[]){x, y, z}, 3);
}

ref compare(builder *b, LLVMIntPredicate predicate, ref x, ref y) {
    match(b, &x, &y);
    return LLVMBuildICmp(b->at, predicate, x, y, "");
}

ref compare_reals(builder *b, LLVMRealPredicate predicate, ref x, ref y) {
    match(b, &x, &y);
    return LLVMBuildFCmp(b->at, predicate, x, y, "");
}

ref choose(builder *b, ref condition, ref yes, ref no) {
    yes = splat(b, yes, lanes_of(condition));
    match(b, &yes, &no);
    return LLVMBuildSelect(b->at, condition, yes, no, "");
}

ref least(builder *b, ref x, ref y) {
    return choose(b, compare(b, LLVMIntSLT, x, y), x, y);
}

ref at_least_one(builder *b, ref x) {
    return choose(b, compare(b, LLVMIntEQ, x, number(b, 0)), number(b, 1), x);
}

ref convert(builder *b, LLVMOpcode opcode, ref x, LLVMTypeRef element) {
    return LLVMBuildCast(b->at, opcode, x, vector_of(element, lanes_of(x)), "");
}

ref bits_of(builder *b, ref x) {
    return convert(b, LLVMBitCast, x, integer_type(b, 32));
}

ref float_of(builder *b, ref bits) {
    return convert(b, LLVMBitCast, bits, register_type(b, RP_F32));
}

void add_attribute(builder *b, ref function, const char *name, uint64_t value) {
    unsigned kind = LLVMGetEnumAttributeKindForName(name, strlen(name));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(b->context, kind, value));
}

ref call_intrinsic(builder *b, const char *name, LLVMTypeRef *overloads, size_t overload_count,
                   ref *arguments, unsigned count) {
    unsigned id = LLVMLookupIntrinsicID(name, strlen(name));
    assert(id != 0);
    ref callee = LLVMGetIntrinsicDeclaration(b->module, id, overloads, overload_count);
    return LLVMBuildCall2(b->at, LLVMGlobalGetValueType(callee), callee, arguments, count, "");
}

ref apply_intrinsic(builder *b, const char *name, ref x) {
    return call_intrinsic(b, name, (LLVMTypeRef[]){LLVMTypeOf(x)}, 1, &x, 1);
}

ref element_at(builder *b, LLVMTypeRef element, ref base, ref index) {
    return LLVMBuildGEP2(b->at, element, base, &index, 1, "");
}

ref scratch_at(builder *b, ref byte_offset) {
    return element_at(b, integer_type(b, 8), b->scratch, byte_offset);
}

static unsigned alignment_of(LLVMTypeRef element) {
    LLVMTypeKind kind = LLVMGetTypeKind(element);
    return kind == LLVMIntegerTypeKind ? LLVMGetIntTypeWidth(element) / 8
           : kind == LLVMFloatTypeKind ? 4
                                       : 8;
}

/* Given a mask of which only some lanes are known, LLVM 19 may load a part that is known to be off,
 * and so cross into an unmapped page. A task's number is never negative, but LLVM cannot tell, so
 * after this it knows of no lane that it is off. */
static ref mask_or_all(builder *b, ref mask, int lanes) {
    if (!mask || LLVMIsConstant(mask)) {
        return mask ? mask : LLVMConstAllOnes(vector_of(integer_type(b, 1), lanes));
    }
    return binary(b, LLVMOr, mask, compare(b, LLVMIntSLT, b->first_task, number(b, 0)));
}

ref load(builder *b, LLVMTypeRef element, int lanes, ref address, ref mask) {
    LLVMTypeRef type = vector_of(element, lanes);
    if (!mask && lanes_of(address) == 1) {
        ref x = LLVMBuildLoad2(b->at, type, address, "");
        LLVMSetAlignment(x, alignment_of(element));
        return x;
    }
    ref alignment = LLVMConstInt(integer_type(b, 32), alignment_of(element), false);
    return call_intrinsic(
        b, lanes_of(address) == 1 ? "llvm.masked.load" : "llvm.masked.gather",
        (LLVMTypeRef[]){type, LLVMTypeOf(address)}, 2,
        (ref[]){address, alignment, mask_or_all(b, mask, lanes), LLVMConstNull(type)}, 4);
}

void store(builder *b, ref x, ref address, ref mask) {
    if (!mask && lanes_of(address) == 1) {
        LLVMSetAlignment(LLVMBuildStore(b->at, x, address), alignment_of(element_of(x)));
        return;
    }
    ref alignment = LLVMConstInt(integer_type(b, 32), alignment_of(element_of(x)), false);
    call_intrinsic(b, lanes_of(address) == 1 ? "llvm.masked.store" : "llvm.masked.scatter",
                   (LLVMTypeRef[]){LLVMTypeOf(x), LLVMTypeOf(address)}, 2,
                   (ref[]){x, address, alignment, mask_or_all(b, mask, lanes_of(x))}, 4);
}

ref reserve(builder *b, LLVMTypeRef type) {
    LLVMBasicBlockRef current = LLVMGetInsertBlock(b->at);
    LLVMBasicBlockRef entry = LLVMGetEntryBasicBlock(b->function);
    LLVMPositionBuilder(b->at, entry, LLVMGetFirstInstruction(entry));
    ref place = LLVMBuildAlloca(b->at, type, "");
    LLVMPositionBuilderAtEnd(b->at, current);
    return place;
}

ref variable(builder *b, ref initial) {
    ref place = reserve(b, LLVMTypeOf(initial));
    set(b, place, initial);
    return place;
}

ref get(builder *b, ref place) {
    return LLVMBuildLoad2(b->at, LLVMGetAllocatedType(place), place, "");
}

void set(builder *b, ref place, ref x) {
    LLVMBuildStore(b->at, x, place);
}

block begin_if(builder *b, ref condition) {
    LLVMBasicBlockRef body = LLVMAppendBasicBlockInContext(b->context, b->function, "");
    LLVMBasicBlockRef after = LLVMAppendBasicBlockInContext(b->context, b->function, "");
    LLVMBuildCondBr(b->at, condition, body, after);
    LLVMPositionBuilderAtEnd(b->at, body);
    return (block){.open = true, .after = after};
}

block begin_rare_if(builder *b, ref condition) {
    ref arguments[] = {condition, LLVMConstNull(LLVMTypeOf(condition))};
    return begin_if(b, call_intrinsic(b, "llvm.expect", (LLVMTypeRef[]){LLVMTypeOf(condition)}, 1,
                                      arguments, 2));
}

void begin_else(builder *b, block *test) {
    LLVMBasicBlockRef otherwise = test->after;
    test->after = LLVMAppendBasicBlockInContext(b->context, b->function, "");
    LLVMBuildBr(b->at, test->after);
    LLVMMoveBasicBlockAfter(otherwise, LLVMGetInsertBlock(b->at));
    LLVMPositionBuilderAtEnd(b->at, otherwise);
}

/* The test is at the bottom, and once more before the loop. */
block begin_loop(builder *b, ref begin, ref end, int64_t step) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b->at);
    block loop = begin_if(b, compare(b, LLVMIntSLT, begin, end));
    loop.index = LLVMBuildPhi(b->at, LLVMTypeOf(begin), "");
    loop.end = end;
    loop.step = step;
    LLVMAddIncoming(loop.index, &begin, &before, 1);
    return loop;
}

static void leave(builder *b, block *inner, LLVMBasicBlockRef last) {
    LLVMMoveBasicBlockAfter(inner->after, last);
    LLVMPositionBuilderAtEnd(b->at, inner->after);
    inner->open = false;
}

void end_block(builder *b, block *inner) {
    LLVMBasicBlockRef last = LLVMGetInsertBlock(b->at);
    if (inner->step) {
        ref next = LLVMBuildNSWAdd(b->at, inner->index, number(b, inner->step), "");
        LLVMBuildCondBr(b->at, compare(b, LLVMIntSLT, next, inner->end),
                        LLVMGetInstructionParent(inner->index), inner->after);
        LLVMAddIncoming(inner->index, &next, &last, 1);
    } else {
        LLVMBuildBr(b->at, inner->after);
    }
    leave(b, inner, last);
}

block begin_bits(builder *b, ref word) {
    LLVMBasicBlockRef before = LLVMGetInsertBlock(b->at);
    block loop = begin_if(b, compare(b, LLVMIntNE, word, number(b, 0)));
    ref remaining = loop.end = LLVMBuildPhi(b->at, LLVMTypeOf(word), "");
    LLVMAddIncoming(remaining, &word, &before, 1);
    ref is_never_zero = LLVMConstAllOnes(integer_type(b, 1));
    loop.index = call_intrinsic(b, "llvm.cttz", (LLVMTypeRef[]){LLVMTypeOf(word)}, 1,
                                (ref[]){remaining, is_never_zero}, 2);
    return loop;
}

void end_bits(builder *b, block *loop) {
    LLVMBasicBlockRef last = LLVMGetInsertBlock(b->at);
    ref next = binary(b, LLVMAnd, loop->end, with(b, LLVMSub, loop->end, 1));
    LLVMBuildCondBr(b->at, compare(b, LLVMIntNE, next, number(b, 0)),
                    LLVMGetInstructionParent(loop->end), loop->after);
    LLVMAddIncoming(loop->end, &next, &last, 1);
    leave(b, loop, last);
}
