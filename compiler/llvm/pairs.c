/* Products of bf16, two steps of the depth at a time.
 *
 * The instruction gives the bits of two multiply-adds, except that it takes subnormals for 0. So
 * the packed operands are copied once more, in pairs, and the tiles use those copies only if no
 * value in either is so small that a sum could be subnormal. Results are then the same with and
 * without the instruction, and one kernel serves machines of both kinds. */
#include "compiler/llvm/contraction.h"

#include "base/arithmetic.h"
#include "compiler/generator.h"

/* The bits of 2^-55. A bf16 of that size or more is a multiple of 2^-62, so any sum of products of
 * them is a multiple of 2^-124. */
#define LEAST_SAFE ((127 - 55) << 23)

typedef struct pairing {
    const contraction *from;
    contraction to;
    ref length;   /* of the depth, before pairing */
    ref smallest; /* a variable: of the magnitudes so far, less 1, which makes 0 the largest */
} pairing;

contraction in_pairs(const contraction *c) {
    builder *b = c->b;
    contraction paired = *c;
    paired.blocking = &b->tiling->pairs;
    paired.depth = (span){.axes = 1U << rp_highest_bit(c->depth.axes),
                          .begin = c->depth.begin,
                          .end = plus(b, c->depth.begin, count_pieces(b, c->depth, 2)),
                          .grain = c->depth.grain % 2 ? 1 : c->depth.grain / 2,
                          .longest = paired.blocking->depth};
    return paired;
}

/* Gives 0 where the value does not exist, whatever the scratch holds there. */
static ref take(const pairing *p, ref address, ref exists) {
    builder *b = p->from->b;
    ref bits = load(b, integer_type(b, 32), lanes_of(exists), address, NULL);
    bits = choose(b, exists, bits, integer_like(bits, 0));
    ref size = with(b, LLVMSub, with(b, LLVMAnd, bits, INT32_MAX), 1);
    ref smallest = get(b, p->smallest);
    set(b, p->smallest, choose(b, compare(b, LLVMIntULT, size, smallest), size, smallest));
    return bits;
}

/* The instruction adds the product of the upper halves first. */
static ref pair_of(builder *b, ref earlier, ref later) {
    return binary(b, LLVMOr, earlier, with(b, LLVMLShr, later, 16));
}

static ref line_at(const contraction *c, int operand, ref first, ref depth) {
    return operand == 0 ? packed_left_at(c, first, number(c->b, 0), depth)
                        : packed_right_at(c, first, depth);
}

/* A line has `lanes` lanes, and holds one step for `group` rows or columns. */
static void pair_lines(const pairing *p, int operand, span own, int group, int lanes) {
    builder *b = p->from->b;
    ref count = minus(b, own.end, own.begin);
    FOR(b, first, number(b, 0), count, group) {
        ref exists =
            first_lanes(b, lanes, least(b, minus(b, count, first.index), number(b, group)));
        FOR(b, step, number(b, 0), p->length, 2) {
            ref next = with(b, LLVMAdd, step.index, 1);
            ref has_next = binary(b, LLVMAnd, exists, compare(b, LLVMIntSLT, next, p->length));
            ref earlier = take(p, line_at(p->from, operand, first.index, step.index), exists);
            ref later = take(p, line_at(p->from, operand, first.index, next), has_next);
            ref place = line_at(&p->to, operand, first.index, with(b, LLVMLShr, step.index, 1));
            store(b, pair_of(b, earlier, later), place, NULL);
        }
    }
}

/* Of the first operand, when each of its rows lies along the depth. */
static void pair_neighbours(const pairing *p, span rows, int lanes) {
    builder *b = p->from->b;
    ref evens = with(b, LLVMMul, lane_numbers(integer_type(b, 32), 0, lanes / 2), 2);
    ref odds = with(b, LLVMAdd, evens, 1);
    FOR(b, row, number(b, 0), minus(b, rows.end, rows.begin), 1) {
        FOR(b, step, number(b, 0), p->length, lanes) {
            ref bits = take(p, line_at(p->from, 0, row.index, step.index),
                            first_lanes(b, lanes, minus(b, p->length, step.index)));
            ref pairs = pair_of(b, LLVMBuildShuffleVector(b->at, bits, bits, evens, ""),
                                LLVMBuildShuffleVector(b->at, bits, bits, odds, ""));
            store(b, pairs, line_at(&p->to, 0, row.index, with(b, LLVMLShr, step.index, 1)), NULL);
        }
    }
}

static ref machine_has_dots(builder *b) {
    LLVMTypeRef type = LLVMFunctionType(integer_type(b, 32), NULL, 0, false);
    ref function = LLVMGetNamedFunction(b->module, RP_HAS_DOTS_SYMBOL);
    function = function ? function : LLVMAddFunction(b->module, RP_HAS_DOTS_SYMBOL, type);
    ref answer = LLVMBuildCall2(b->at, type, function, NULL, 0, "");
    return compare(b, LLVMIntNE, answer, integer_like(answer, 0));
}

void pair_up(const contraction *c, int operand) {
    builder *b = c->b;
    bool is_along = operand == 0 && c->blocking->feeds[0] == RP_FEED_ALONG;
    int lanes = operand == 1 ? c->width : is_along ? c->lanes : (int)c->blocking->left_stride;
    set_verdict(c, operand, LLVMConstNull(integer_type(b, 1)));
    IF(b, machine_has_dots(b)) {
        pairing p = {c, in_pairs(c), minus(b, c->depth.end, c->depth.begin),
                     variable(b, LLVMConstAllOnes(vector_of(integer_type(b, 32), lanes)))};
        if (is_along) {
            pair_neighbours(&p, c->left_rows, lanes);
        } else if (operand == 0) {
            pair_lines(&p, 0, c->left_rows, c->blocking->tile_rows, lanes);
        } else {
            pair_lines(&p, 1, c->columns, c->width, lanes);
        }
        ref smallest = apply_intrinsic(b, "llvm.vector.reduce.umin", get(b, p.smallest));
        ref is_safe = compare(b, LLVMIntUGE, smallest, integer_like(smallest, LEAST_SAFE - 1));
        set_verdict(c, operand, is_safe);
    }
}

ref are_paired(const contraction *c) {
    return binary(c->b, LLVMAnd, verdict_of(c, 0), verdict_of(c, 1));
}

ref add_dots(builder *b, ref x, ref y, ref sums) {
    LLVMTypeRef halves = vector_of(LLVMBFloatTypeInContext(b->context), 2 * lanes_of(sums));
    ref arguments[] = {sums, LLVMBuildBitCast(b->at, y, halves, ""),
                       LLVMBuildBitCast(b->at, x, halves, "")};
    return call_intrinsic(b, "llvm.x86.avx512bf16.dpbf16ps.512", NULL, 0, arguments, 3);
}
