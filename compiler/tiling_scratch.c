/* Where a contraction's task keeps its operands' copies, its sums and its masks. */
#include "compiler/tiling_contraction.h"

#include "base/arithmetic.h"

enum {
    LEAST_PAIRED = 32, /* rows, columns and steps, over which pairing pays */
};

/* An odd number of cache lines, so that neighbouring lines of a copy fall in different sets. */
static int64_t odd_stride(const rp_contraction *p, int64_t length) {
    return (rp_ceil_div(length * p->size, RP_CACHE_LINE) | 1) * RP_CACHE_LINE / p->size;
}

/* `which` is an operand, or 2 for the sums. */
static void set_aside(const rp_contraction *p, rp_blocking *b, int which, int64_t elements,
                      int64_t *scratch_bytes) {
    int copies = which < 2 ? p->siblings.copies[which] : p->siblings.count;
    int64_t bytes = rp_round_up(elements * p->size, RP_CACHE_LINE);
    b->offsets[which] = *scratch_bytes;
    b->spacings[which] = copies > 1 ? bytes : 0;
    *scratch_bytes += copies * bytes;
}

static void lay_out_copies(const rp_contraction *p, rp_blocking *b, int64_t *scratch_bytes) {
    bool across = b->feeds[0] == RP_FEED_ACROSS;
    int64_t line = 1;
    while (line < b->tile_rows) {
        line *= 2;
    }
    b->left_stride = across ? line : odd_stride(p, b->depth);
    int64_t left_lines = across ? b->left_rows / b->tile_rows * b->depth : b->left_rows;
    const int64_t counts[] = {b->left_stride * left_lines, b->depth * b->columns};
    for (int i = 0; i < 2; i++) {
        set_aside(p, b, i, b->feeds[i] == RP_FEED_DIRECT ? 0 : counts[i], scratch_bytes);
    }
}

static void lay_out_pairs(const rp_contraction *p, rp_tiling *tiling) {
    const rp_feed *feeds = tiling->blocking.feeds;
    tiling->has_pairs = p->may_pair && feeds[0] != RP_FEED_DIRECT && feeds[1] != RP_FEED_DIRECT &&
                        rp_min_i64(rp_min_i64(p->rows, p->columns), p->depth) >= LEAST_PAIRED;
    if (tiling->has_pairs) {
        tiling->pairs = tiling->blocking;
        tiling->pairs.depth /= 2;
        tiling->pairs.stretch /= 2;
        lay_out_copies(p, &tiling->pairs, &tiling->scratch_bytes);
    }
}

/* One line after the header says what the copies hold. */
void rp_lay_out_contraction(const rp_contraction *p, rp_tiling *tiling) {
    rp_blocking *b = &tiling->blocking;
    tiling->scratch_bytes = RP_SCRATCH_HEADER + RP_CACHE_LINE;
    lay_out_copies(p, b, &tiling->scratch_bytes);
    b->sum_stride = b->skipping.panels > 0 ? odd_stride(p, b->columns) : b->columns;
    set_aside(p, b, 2, (rp_keeps_all_sums(b) ? b->rows : b->tile_rows) * b->sum_stride,
              &tiling->scratch_bytes);
    if (b->skipping.panels > 0) {
        int64_t words = (rp_count_masks(&b->skipping, p->depth) + 1) * b->rows + RP_MOST_TILE_ROWS;
        b->skipping.offset = tiling->scratch_bytes;
        tiling->scratch_bytes += rp_round_up(words * (int64_t)sizeof(uint64_t), RP_CACHE_LINE);
    }
    lay_out_pairs(p, tiling);
}
