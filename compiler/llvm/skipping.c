/* A task that skips the zeros of its first operand (see compiler/skipping.h).
 *
 * It adds the same terms in the same order as the tiles do, less those that are 0. That holds only
 * while the second operand is finite, so that is checked, as is whether enough can be skipped. */
#include "compiler/llvm/contraction.h"

#include "base/arithmetic.h"

enum {
    WORD = sizeof(uint64_t),
    BITS_LENT = 3, /* to each row, since its first masks may have more than their share */
    HALF = 32,     /* bits of a mask that one lane collects */
};

static const rp_skipping *form_of(const contraction *c) {
    return &c->blocking->skipping;
}

static int64_t masks_of_run(const contraction *c) {
    return rp_count_masks(form_of(c), form_of(c)->run);
}

static int64_t masks_of_row(const contraction *c) {
    return rp_count_masks(form_of(c), c->depth.longest);
}

static ref count_rows(const contraction *c) {
    return minus(c->b, c->rows.end, c->rows.begin);
}

/* The scratch has a line of words for each mask, with one for each of the task's rows. Before those
 * comes a line of the rows' addresses, which counts as mask -1. */
static ref word_at(const contraction *c, ref mask, ref row) {
    builder *b = c->b;
    ref index = plus(b, with(b, LLVMMul, with(b, LLVMAdd, mask, 1), c->blocking->rows), row);
    return scratch_at(b, with(b, LLVMAdd, with(b, LLVMMul, index, WORD), form_of(c)->offset));
}

static ref start_of_row(const contraction *c, ref row) {
    builder *b = c->b;
    return load(b, LLVMTypeOf(b->scratch), 1, word_at(c, number(b, -1), row), NULL);
}

static ref mask_at(const contraction *c, ref mask, ref row) {
    return load(c->b, integer_type(c->b, 64), 1, word_at(c, mask, row), NULL);
}

static void find_rows(const contraction *c) {
    builder *b = c->b;
    FOR(b, first, c->rows.begin, c->rows.end, c->blocking->tile_rows) {
        WALK(b, row, &c->operands[0], piece_of(b, c->rows, first.index, c->blocking->tile_rows),
             SCALAR) {
            store(b, operand_start(c, 0, first.index, row.position),
                  word_at(c, number(b, -1), minus(b, row.position, c->rows.begin)), NULL);
        }
    }
}

/* The steps of one mask. */
typedef struct stage {
    ref in_run; /* where they begin */
    ref in_depth;
    ref offset; /* from the start of a row of the first operand */
} stage;

static stage stage_at(const contraction *c, ref mask) {
    builder *b = c->b;
    stage s = {.in_run =
                   with(b, LLVMMul, with(b, LLVMURem, mask, masks_of_run(c)), form_of(c)->steps)};
    s.in_depth = plus(
        b, with(b, LLVMMul, with(b, LLVMUDiv, mask, masks_of_run(c)), form_of(c)->run), s.in_run);
    site at = inner_site(b, &c->outer);
    place(b, &at, c->depth.axes, s.in_depth);
    s.offset = operand_offset(c, 0, &at, s.in_depth);
    return s;
}

/* NaN is kept. */
static ref are_kept(const contraction *c, ref start, ref offset, int lanes) {
    builder *b = c->b;
    ref x = load(b, c->element, lanes, element_at(b, c->element, start, offset), NULL);
    return compare_reals(b, LLVMRealUNE, x, real_like(x, 0));
}

/* A vector that would pass the end of the run is moved back, and its bits forward again. */
static void mask_rows(const contraction *c, ref mask, stage s) {
    builder *b = c->b;
    const rp_skipping *form = form_of(c);
    ref last = minus(b, number(b, form->run - c->lanes), s.in_run);
    FOR(b, row, number(b, 0), count_rows(c), 1) {
        ref start = element_at(b, c->element, start_of_row(c, row.index), s.offset);
        ref word = number(b, 0);
        for (int step = 0; step < form->steps; step += c->lanes) {
            ref from = form->run % form->steps ? least(b, number(b, step), last) : number(b, step);
            ref bits = LLVMBuildBitCast(b->at, are_kept(c, start, from, c->lanes),
                                        integer_type(b, c->lanes), "");
            bits = binary(b, LLVMLShr, convert(b, LLVMZExt, bits, LLVMTypeOf(word)),
                          minus(b, number(b, step), from));
            word = binary(b, LLVMOr, word, with(b, LLVMShl, bits, step));
        }
        store(b, word, word_at(c, mask, row.index), NULL);
    }
}

/* Where a vector holds one step of a tile's rows, each lane collects the bits of its own. */
static ref collect_half(const contraction *c, ref start, ref begin, ref end) {
    builder *b = c->b;
    int lanes = (int)c->blocking->left_stride;
    ref none = LLVMConstNull(vector_of(integer_type(b, HALF), lanes));
    ref bits = variable(b, none);
    ref bit = variable(b, with(b, LLVMAdd, none, 1));
    FOR(b, step, begin, end, 1) {
        ref kept = are_kept(c, start, with(b, LLVMMul, step.index, lanes), lanes);
        set(b, bits, binary(b, LLVMOr, get(b, bits), choose(b, kept, get(b, bit), none)));
        set(b, bit, plus(b, get(b, bit), get(b, bit)));
    }
    return convert(b, LLVMZExt, get(b, bits), integer_type(b, 64));
}

/* The words of lanes beyond a tile's rows are overwritten by the next tile or mask. */
static void mask_tiles(const contraction *c, ref mask, stage s) {
    builder *b = c->b;
    ref end = least(b, number(b, form_of(c)->steps), minus(b, c->depth.end, s.in_depth));
    FOR(b, row, number(b, 0), count_rows(c), c->blocking->tile_rows) {
        ref start = element_at(b, c->element, start_of_row(c, row.index), s.offset);
        ref low = collect_half(c, start, number(b, 0), least(b, end, number(b, HALF)));
        ref high = collect_half(c, start, number(b, HALF), end);
        store(b, binary(b, LLVMOr, low, with(b, LLVMShl, high, HALF)), word_at(c, mask, row.index),
              NULL);
    }
}

/* Gives whether they have few enough bits, and stops as soon as those so far have too many. */
static ref make_masks(const contraction *c) {
    builder *b = c->b;
    ref rows = count_rows(c);
    ref spare = variable(b, with(b, LLVMMul, rows, BITS_LENT));
    find_rows(c);
    FOR(b, mask, number(b, 0), number(b, masks_of_row(c)), 1) {
        IF(b, compare(b, LLVMIntSGE, get(b, spare), number(b, 0))) {
            (c->blocking->feeds[0] == RP_FEED_ACROSS ? mask_tiles : mask_rows)(
                c, mask.index, stage_at(c, mask.index));
            FOR(b, row, number(b, 0), rows, 1) {
                ref bits = apply_intrinsic(b, "llvm.ctpop", mask_at(c, mask.index, row.index));
                set(b, spare,
                    plus(b, get(b, spare), minus(b, number(b, form_of(c)->most_kept), bits)));
            }
        }
    }
    return compare(b, LLVMIntSGE, get(b, spare), number(b, 0));
}

/* Some panels, at the steps of one mask. */
typedef struct strip {
    ref column;
    int vectors;
    ref mask;
    stage stage;
} strip;

static void multiply_row(const contraction *c, const strip *s, ref row) {
    builder *b = c->b;
    ref place = sum_at(c, c->rows.begin, plus(b, c->rows.begin, row), s->column);
    ref sums[RP_MOST_STRIP_VECTORS];
    for (int v = 0; v < s->vectors; v++) {
        sums[v] = variable(b, LLVMConstNull(vector_of(c->element, c->lanes)));
    }
    IF(b, compare(b, LLVMIntNE, s->mask, number(b, 0))) {
        for (int v = 0; v < s->vectors; v++) {
            ref address = element_at(b, c->element, place, number(b, v * c->lanes));
            set(b, sums[v], load(b, c->element, c->lanes, address, NULL));
        }
    }
    ref lefts = element_at(b, c->element, start_of_row(c, row), s->stage.offset);
    int64_t spacing = c->blocking->feeds[0] == RP_FEED_ACROSS ? c->blocking->left_stride : 1;
    ref rights = packed_right_at(c, minus(b, s->column, c->columns.begin), s->stage.in_depth);
    FOR_BITS(b, step, mask_at(c, s->mask, row)) {
        ref left = element_at(b, c->element, lefts, with(b, LLVMMul, step.index, spacing));
        left = splat(b, load(b, c->element, 1, left, NULL), c->lanes);
        ref line = element_at(b, c->element, rights, with(b, LLVMMul, step.index, c->width));
        for (int v = 0; v < s->vectors; v++) {
            int within = v * c->lanes % c->width;
            ref offset = number(b, (v * c->lanes - within) * c->blocking->depth + within);
            ref right =
                load(b, c->element, c->lanes, element_at(b, c->element, line, offset), NULL);
            set(b, sums[v], multiply_add(b, left, right, get(b, sums[v])));
        }
    }
    for (int v = 0; v < s->vectors; v++) {
        store(b, get(b, sums[v]), element_at(b, c->element, place, number(b, v * c->lanes)), NULL);
    }
}

static void multiply_strip(const contraction *c, ref column, int64_t panels) {
    builder *b = c->b;
    int height = c->blocking->tile_rows;
    FOR(b, mask, number(b, 0), number(b, masks_of_row(c)), 1) {
        strip s = {column, (int)panels * c->blocking->tile_vectors, mask.index,
                   stage_at(c, mask.index)};
        FOR(b, first, number(b, 0), count_rows(c), height) {
            run_errands(c);
            FOR(b, row, first.index, least(b, with(b, LLVMAdd, first.index, height), count_rows(c)),
                1) {
                multiply_row(c, &s, row.index);
            }
        }
    }
}

/* Only the last strip of all may be narrower. */
static void multiply_strips(const contraction *c) {
    builder *b = c->b;
    int panels = form_of(c)->panels;
    int64_t all = rp_ceil_div(rp_kernel_length(b->kernel, c->columns.axes), c->width);
    int64_t rest = all % panels;
    FOR(b, column, c->columns.begin, c->columns.end, panels * c->width) {
        if (rest == 0) {
            multiply_strip(c, column.index, panels);
            continue;
        }
        block test =
            begin_if(b, compare(b, LLVMIntSLT, column.index, number(b, (all - rest) * c->width)));
        multiply_strip(c, column.index, panels);
        begin_else(b, &test);
        multiply_strip(c, column.index, rest);
        end_block(b, &test);
    }
}

/* x - x is NaN unless x is finite, and else has no bit. */
void check_finite(const contraction *c) {
    builder *b = c->b;
    LLVMTypeRef word = integer_type(b, 8 * (int)(b->target->vector_bytes / c->lanes));
    ref seen = variable(b, LLVMConstNull(vector_of(word, c->width)));
    FOR(b, panel, number(b, 0), minus(b, c->columns.end, c->columns.begin), c->width) {
        FOR(b, step, c->depth.begin, c->depth.end, 1) {
            ref x =
                load(b, c->element, c->width, packed_right_at(c, panel.index, step.index), NULL);
            set(b, seen,
                binary(b, LLVMOr, get(b, seen), convert(b, LLVMBitCast, minus(b, x, x), word)));
        }
    }
    ref any = apply_intrinsic(b, "llvm.vector.reduce.or", get(b, seen));
    set_verdict(c, 1, compare(b, LLVMIntEQ, any, integer_like(any, 0)));
}

ref multiply_skipping(const contraction *c) {
    builder *b = c->b;
    ref skips = binary(b, LLVMAnd, verdict_of(c, 1), make_masks(c));
    IF(b, skips) {
        multiply_strips(c);
    }
    return skips;
}
