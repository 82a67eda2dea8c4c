/* Copying a contraction's operands into the scratch, computing whatever was fused into them. */
#include "compiler/llvm/contraction.h"

#include "base/arithmetic.h"

enum {
    MOST_SIDE_BY_SIDE = 8, /* tiles that are packed in one pass along the depth */
    SHARED_LINES = 16, /* of the first operand, which stay cached while each tile takes its rows */
};

ref copy_at(const contraction *c, int which, ref index) {
    builder *b = c->b;
    ref start = with(b, LLVMMul, c->turn, c->blocking->spacings[which]);
    start = scratch_at(b, with(b, LLVMAdd, start, c->blocking->offsets[which]));
    return element_at(b, c->element, start, index);
}

ref packed_left_at(const contraction *c, ref first_row, ref row, ref depth) {
    builder *b = c->b;
    int64_t stride = c->blocking->left_stride;
    if (c->blocking->feeds[0] == RP_FEED_ALONG) {
        ref line = with(b, LLVMMul, plus(b, first_row, row), stride);
        return element_at(b, c->element, copy_at(c, 0, line), depth);
    }
    ref tiles = with(b, LLVMUDiv, first_row, c->blocking->tile_rows);
    ref tile = copy_at(c, 0, with(b, LLVMMul, tiles, c->blocking->depth * stride));
    return element_at(b, c->element, tile, plus(b, with(b, LLVMMul, depth, stride), row));
}

ref packed_right_at(const contraction *c, ref panel_column, ref depth) {
    ref panel = copy_at(c, 1, with(c->b, LLVMMul, panel_column, c->blocking->depth));
    return element_at(c->b, c->element, panel, with(c->b, LLVMMul, depth, c->width));
}

/* A byte after the number of the packed rows. */
static ref verdict_at(const contraction *c, int operand) {
    builder *b = c->b;
    ref pair = with(b, LLVMMul, c->turn, c->siblings.copies[operand] > 1 ? 2 : 0);
    return scratch_at(
        b, with(b, LLVMAdd, pair, RP_SCRATCH_HEADER + (int64_t)sizeof(int64_t) + operand));
}

void set_verdict(const contraction *c, int operand, ref is_fit) {
    builder *b = c->b;
    store(b, convert(b, LLVMZExt, is_fit, integer_type(b, 8)), verdict_at(c, operand), NULL);
}

ref verdict_of(const contraction *c, int operand) {
    ref byte = load(c->b, integer_type(c->b, 8), 1, verdict_at(c, operand), NULL);
    return compare(c->b, LLVMIntNE, byte, integer_like(byte, 0));
}

static ref operand_at(const contraction *c, int operand, const site *s) {
    return vector_at(c->b, s, operand_of(c, operand));
}

static void pack_left_along(const contraction *c) {
    builder *b = c->b;
    WALK(b, line, &c->operands[0], c->left_rows, SCALAR) {
        WALK(b, strip, &line.site, c->depth, ((rp_lanes){c->lanes, c->lanes})) {
            ref address = packed_left_at(c, minus(b, line.position, c->left_rows.begin),
                                         number(b, 0), minus(b, strip.position, c->depth.begin));
            store(b, operand_at(c, 0, &strip.site), address, strip.site.tail);
        }
    }
}

static void pack_left_run(const contraction *c, ref first_row, const walk *run, span depth,
                          ref mask) {
    builder *b = c->b;
    WALK(b, line, &run->site, depth, SCALAR) {
        ref address = packed_left_at(c, minus(b, first_row, c->left_rows.begin),
                                     minus(b, run->position, first_row),
                                     minus(b, line.position, c->depth.begin));
        store(b, operand_at(c, 0, &line.site), address, mask);
    }
}

/* Whether the rows of each tile differ only on their innermost axis. */
static bool is_one_run(const contraction *c) {
    uint32_t innermost = 1U << rp_highest_bit(c->rows.axes);
    return c->rows.axes == innermost ||
           whole_span(c->b, innermost).grain % c->blocking->tile_rows == 0;
}

/* A line has room for whole vectors from its start. Only a later run of the tile's rows needs a
 * masked store, which some machines take a long time over. */
static void pack_left_tile(const contraction *c, ref first_row, span depth) {
    builder *b = c->b;
    int height = c->blocking->tile_rows;
    int lanes = (int)rp_min_i64(c->lanes, c->blocking->left_stride);
    span rows = piece_of(b, c->left_rows, first_row, height);
    WALK(b, run, &c->operands[0], rows, ((rp_lanes){lanes, lanes})) {
        if (is_one_run(c) || !run.site.tail) {
            pack_left_run(c, first_row, &run, depth, NULL);
            continue;
        }
        block test = begin_if(b, compare(b, LLVMIntEQ, run.position, first_row));
        pack_left_run(c, first_row, &run, depth, NULL);
        begin_else(b, &test);
        pack_left_run(c, first_row, &run, depth, run.site.tail);
        end_block(b, &test);
    }
}

/* One vector for each tile and step. The last tile stands in for those past the end. */
static void pack_left_side_by_side(const contraction *c) {
    builder *b = c->b;
    int height = c->blocking->tile_rows;
    span rows = c->left_rows;
    ref last = with(b, LLVMMul, with(b, LLVMSub, count_pieces(b, rows, height), 1), height);
    WALK(b, line, &c->operands[0], c->depth, SCALAR) {
        for (int64_t row = 0; row < c->blocking->left_rows; row += height) {
            ref first = rows.grain % c->blocking->left_rows ? least(b, number(b, row), last)
                                                            : number(b, row);
            span tile = piece_of(b, rows, plus(b, rows.begin, first), height);
            site s = inner_site(b, &line.site);
            place(b, &s, rows.axes, tile.begin);
            widen(b, &s, rows.axes, (int)c->blocking->left_stride,
                  tile.grain == c->blocking->left_stride ? NULL : minus(b, tile.end, tile.begin));
            evaluate(b, &s);
            store(b, operand_at(c, 0, &s),
                  packed_left_at(c, first, number(b, 0), minus(b, line.position, c->depth.begin)),
                  NULL);
        }
    }
}

static void pack_left_across(const contraction *c) {
    builder *b = c->b;
    if (is_one_run(c) && c->blocking->left_stride <= c->lanes &&
        c->blocking->left_rows <= MOST_SIDE_BY_SIDE * c->blocking->tile_rows) {
        pack_left_side_by_side(c);
        return;
    }
    FOR(b, start, c->depth.begin, c->depth.end, SHARED_LINES) {
        FOR(b, first, c->left_rows.begin, c->left_rows.end, c->blocking->tile_rows) {
            pack_left_tile(c, first.index, piece_of(b, c->depth, start.index, SHARED_LINES));
        }
    }
}

static void pack_right_across(const contraction *c) {
    builder *b = c->b;
    rp_lanes lanes = {c->width & (c->width - 1) ? c->lanes : c->width, c->lanes};
    WALK(b, line, &c->operands[1], c->depth, SCALAR) {
        FOR(b, panel, c->columns.begin, c->columns.end, c->width) {
            span columns = piece_of(b, c->columns, panel.index, c->width);
            site at = inner_site(b, &line.site);
            ref start = packed_right_at(c, minus(b, panel.index, c->columns.begin),
                                        minus(b, line.position, c->depth.begin));
            /* Columns past the end are multiplied too, and stale subnormals there would be slow. */
            if (columns.grain % c->width != 0) {
                IF(b, compare(b, LLVMIntSLT, minus(b, columns.end, panel.index),
                              number(b, c->width))) {
                    store(b, LLVMConstNull(vector_of(c->element, c->width)), start, NULL);
                }
            }
            span run = narrow_to_run(b, &at, columns);
            WALK(b, strip, &at, run, lanes) {
                ref address = element_at(b, c->element, start, minus(b, strip.position, run.begin));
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

void pack_operand(const contraction *c, int operand) {
    bool is_across = c->blocking->feeds[operand] == RP_FEED_ACROSS;
    if (operand == 0) {
        (is_across ? pack_left_across : pack_left_along)(c);
    } else {
        (is_across ? pack_right_across : pack_right_along)(c);
    }
    if (c->b->tiling->has_pairs) {
        pair_up(c, operand);
    } else if (operand == 1 && may_skip(c)) {
        check_finite(c);
    }
}
