/* Copying a contraction's operands into the scratch, computing whatever was fused into them. */
#include "compiler/llvm/contraction.h"

#include "base/arithmetic.h"

static ref copy_at(const contraction *c, int operand, ref index) {
    return element_at(c->b, c->element,
                      scratch_at(c->b, number(c->b, c->blocking->offsets[operand])), index);
}

ref packed_left_at(const contraction *c, ref row, ref depth) {
    bool across = c->blocking->feeds[0] == RP_FEED_ACROSS;
    ref line = with(c->b, LLVMMul, across ? depth : row, c->blocking->left_stride);
    return element_at(c->b, c->element, copy_at(c, 0, line), across ? row : depth);
}

ref packed_right_at(const contraction *c, ref panel_column, ref depth) {
    ref panel = copy_at(c, 1, with(c->b, LLVMMul, panel_column, c->blocking->depth));
    return element_at(c->b, c->element, panel, with(c->b, LLVMMul, depth, c->width));
}

static ref operand_at(const contraction *c, int operand, const site *s) {
    return vector_at(c->b, s, rp_kernel_at(c->b->kernel, c->product)->operands[operand]);
}

void pack_left(const contraction *c) {
    builder *b = c->b;
    bool across = c->blocking->feeds[0] == RP_FEED_ACROSS;
    span rows = c->left_rows;
    WALK(b, line, &c->operands[0], across ? c->depth : rows, SCALAR) {
        WALK(b, strip, &line.site, across ? rows : c->depth, ((rp_lanes){c->lanes, c->lanes})) {
            ref row = minus(b, across ? strip.position : line.position, rows.begin);
            ref depth = minus(b, across ? line.position : strip.position, c->depth.begin);
            store(b, operand_at(c, 0, &strip.site), packed_left_at(c, row, depth), strip.site.tail);
        }
    }
}

static void pack_right_across(const contraction *c) {
    builder *b = c->b;
    rp_lanes lanes = {c->width & (c->width - 1) ? c->lanes : c->width, c->lanes};
    WALK(b, line, &c->operands[1], c->depth, SCALAR) {
        FOR(b, panel, c->columns.begin, c->columns.end, c->width) {
            span columns = piece_of(b, c->columns, panel.index, c->width);
            ref start = packed_right_at(c, minus(b, panel.index, c->columns.begin),
                                        minus(b, line.position, c->depth.begin));
            /* Columns past the end are multiplied too, and stale subnormals there would be slow. */
            if (columns.grain % c->width != 0) {
                IF(b, compare(b, LLVMIntSLT, minus(b, columns.end, panel.index),
                              number(b, c->width))) {
                    store(b, LLVMConstNull(vector_of(c->element, c->width)), start, NULL);
                }
            }
            WALK(b, strip, &line.site, columns, lanes) {
                ref address =
                    element_at(b, c->element, start, minus(b, strip.position, panel.index));
                store(b, operand_at(c, 1, &strip.site), address, strip.site.tail);
            }
        }
    }
}

/* The operand sees the reduced axes as one, so the innermost can stand for all. The last column is
 * repeated to fill its panel. */
static void pack_right_along(const contraction *c) {
    builder *b = c->b;
    span depth = c->depth;
    depth.axes = 1U << rp_highest_bit(depth.axes);
    site start = inner_site(b, &c->operands[1]);
    place(b, &start, c->depth.axes & ~depth.axes, number(b, 0));
    ref padded = with(b, LLVMMul, count_pieces(b, c->columns, c->width), c->width);
    FOR(b, first, number(b, 0), padded, c->lanes) {
        ref within = with(b, LLVMURem, first.index, c->width);
        WALK(b, strip, &start, depth, ((rp_lanes){c->lanes, c->lanes})) {
            ref vectors[MOST_SQUARE] = {0};
            for (int i = 0; i < c->lanes; i++) {
                site s = inner_site(b, &strip.site);
                ref column = with(b, LLVMAdd, plus(b, c->columns.begin, first.index), i);
                place(b, &s, c->columns.axes,
                      c->columns.grain % c->width
                          ? least(b, column, with(b, LLVMSub, c->columns.end, 1))
                          : column);
                evaluate(b, &s);
                vectors[i] = operand_at(c, 1, &s);
            }
            transpose(b, vectors, c->lanes);
            ref corner = packed_right_at(c, minus(b, first.index, within),
                                         minus(b, strip.position, depth.begin));
            corner = element_at(b, c->element, corner, within);
            for (int i = 0; i < c->lanes; i++) {
                store(b, vectors[i], element_at(b, c->element, corner, number(b, i * c->width)),
                      NULL);
            }
        }
    }
}

void pack_right(const contraction *c) {
    (c->blocking->feeds[1] == RP_FEED_ACROSS ? pack_right_across : pack_right_along)(c);
}
