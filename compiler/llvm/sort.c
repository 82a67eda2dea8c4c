/* A row is sorted in the scratch, as pairs of a key and a position, by a bottom-up merge sort. That
 * is stable, and its time does not depend on the data. */
#include "compiler/llvm/walk.h"

#include "compiler/llvm/element.h"

/* An i64 that orders as the element does. */
static ref key_of(builder *b, rp_dtype dtype, ref x) {
    if (!is_real(x)) {
        ref wide = cast(b, dtype, RP_I64, x);
        return dtype == RP_U64 ? with(b, LLVMXor, wide, INT64_MIN) : wide;
    }
    ref bits = convert(b, LLVMBitCast, cast(b, dtype, RP_F64, x), integer_type(b, 64));
    ref magnitude = with(b, LLVMAnd, bits, INT64_MAX);
    ref key = choose(b, compare(b, LLVMIntSLT, bits, number(b, 0)),
                     LLVMBuildNeg(b->at, magnitude, ""), magnitude);
    return choose(b, compare_reals(b, LLVMRealUNO, x, x), number(b, INT64_MAX), key);
}

static ref word_at(builder *b, ref pair, int word) {
    ref offset =
        with(b, LLVMMul, with(b, LLVMAdd, with(b, LLVMMul, pair, 2), word), sizeof(int64_t));
    return scratch_at(b, with(b, LLVMAdd, offset, RP_SCRATCH_HEADER));
}

static ref read_word(builder *b, ref pair, int word) {
    return load(b, integer_type(b, 64), 1, word_at(b, pair, word), NULL);
}

/* Merges neighbouring runs of `width` pairs. The scratch has room to read one pair too far. */
static void merge_runs(builder *b, ref from, ref to, ref width, ref length) {
    ref both_widths = plus(b, width, width);
    ref merges =
        binary(b, LLVMUDiv, plus(b, length, with(b, LLVMSub, both_widths, 1)), both_widths);
    FOR(b, merge, number(b, 0), merges, 1) {
        ref begin = times(b, merge.index, both_widths);
        ref middle = least(b, plus(b, begin, width), length);
        ref end = least(b, plus(b, middle, width), length);
        ref next_left = variable(b, begin);
        FOR(b, out, begin, end, 1) {
            ref left = get(b, next_left);
            ref right = plus(b, middle, minus(b, out.index, left));
            ref in_order = compare(b, LLVMIntSLE, read_word(b, plus(b, from, left), 0),
                                   read_word(b, plus(b, from, right), 0));
            ref takes_left =
                choose(b, compare(b, LLVMIntSLT, right, end),
                       binary(b, LLVMAnd, compare(b, LLVMIntSLT, left, middle), in_order),
                       LLVMConstAllOnes(integer_type(b, 1)));
            ref taken = word_at(b, plus(b, from, choose(b, takes_left, left, right)), 0);
            store(b, load(b, integer_type(b, 64), 2, taken, NULL),
                  word_at(b, plus(b, to, out.index), 0), NULL);
            set(b, next_left, plus(b, left, convert(b, LLVMZExt, takes_left, integer_type(b, 64))));
        }
    }
}

void emit_sort(builder *b, const site *row) {
    uint32_t sorted = rp_kernel_find(b->kernel, RP_DO_SORT);
    const rp_instruction *sort = rp_kernel_at(b->kernel, sorted);
    span all = whole_span(b, rp_kernel_axes(b->kernel, RP_AXIS_REDUCED));
    WALK(b, element, row, all, SCALAR) {
        ref key = key_of(b, rp_kernel_at(b->kernel, sort->operands[0])->dtype,
                         element.site.values[sort->operands[0]]);
        store(b, sort->immediate ? LLVMBuildNot(b->at, key, "") : key,
              word_at(b, element.position, 0), NULL);
        store(b, element.position, word_at(b, element.position, 1), NULL);
    }
    ref half = variable(b, number(b, 0)); /* of the scratch, that holds the pairs */
    FOR(b, level, number(b, 0), number(b, 62), 1) {
        ref width = binary(b, LLVMShl, number(b, 1), level.index);
        IF(b, compare(b, LLVMIntSLT, width, all.end)) {
            ref other = minus(b, all.end, get(b, half));
            merge_runs(b, get(b, half), other, width, all.end);
            set(b, half, other);
        }
    }
    WALK(b, rank, row, all, SCALAR) {
        rank.site.values[sorted] = read_word(b, plus(b, get(b, half), rank.position), 1);
        emit_stores(b, &rank.site, 0, false);
    }
}
