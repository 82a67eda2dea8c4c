/* A contraction reads and writes large buffers in bursts, between which it only multiplies. So its
 * tiles pause now and then to ask for some lines of the next burst: of the rest of the kernel,
 * which follows this row of tiles, and of the operands' next blocks. */
#include "compiler/llvm/contraction.h"

#include "base/arithmetic.h"

enum {
    RUN = 64, /* elements of one access that are asked for together */
};

/* `candidates` are the instructions that may be part of it. `runs` is how many it has at most. */
static void add_errand(contraction *c, const site *at, const bool *candidates, span outer,
                       span inner, int64_t runs) {
    builder *b = c->b;
    errand e = {find_streams(b, candidates, outer.axes, rp_highest_bit(inner.axes)),
                inner_site(b, at), outer, .inner = inner};
    if (e.streams.accesses.count == 0 || inner.axes & (inner.axes - 1)) {
        return;
    }
    e.runs_per_pause = rp_ceil_div(runs, c->pauses);
    e.line = variable(b, outer.begin);
    e.position = variable(b, inner.begin);
    c->errands[c->errand_count++] = e;
}

static void add_epilogue(contraction *c, ref first_row, int64_t height) {
    builder *b = c->b;
    bool *after = RP_NEW(b->arena, bool, b->kernel->body.count);
    for (int i = 0; i < c->siblings.count; i++) {
        after[c->siblings.products[i]] = true;
    }
    rp_kernel_mark_inputs(b->kernel, after);
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        after[i] = !after[i];
    }
    span rows = piece_of(b, c->rows, first_row, height);
    ref is_last = compare(b, LLVMIntEQ, c->depth.end, whole_span(b, c->depth.axes).end);
    rows.end = choose(b, is_last, rows.end, rows.begin);
    add_errand(c, &c->outer, after, rows, c->columns,
               height * rp_ceil_div(c->blocking->columns, RUN));
}

/* The `length` positions after `current`, or as many as there are. */
static span next_piece(builder *b, span current, int64_t length) {
    span all = whole_span(b, current.axes);
    return (span){
        current.axes, current.end, least(b, with(b, LLVMAdd, current.end, length), all.end), 1,
        length,       false};
}

/* Each of the `turns` rows of tiles that use a block asks for a share of the next. */
static void add_operand(contraction *c, int operand, span own, int64_t length, ref turn,
                        int64_t turns) {
    builder *b = c->b;
    span depth = c->blocking->is_deep ? next_piece(b, c->depth, c->blocking->depth) : c->depth;
    own = c->blocking->is_deep ? own : next_piece(b, own, length);
    bool along = c->blocking->feeds[operand] == RP_FEED_ALONG;
    span outer = along ? own : depth;
    span inner = along ? depth : own;
    int64_t share = rp_ceil_div(along ? length : c->blocking->depth, turns);
    outer.begin = plus(b, outer.begin, with(b, LLVMMul, turn, share));
    outer.end = choose(b, compare(b, LLVMIntSLT, inner.begin, inner.end),
                       least(b, with(b, LLVMAdd, outer.begin, share), outer.end), outer.begin);
    for (int i = 0; i < c->siblings.copies[operand]; i++) {
        add_errand(c, &c->outer, sibling_of(c, i).operands[operand].wanted, outer, inner,
                   share * rp_ceil_div(along ? c->blocking->depth : length, RUN));
    }
}

void plan_errands(contraction *c, ref first_row, int64_t height, int64_t pauses) {
    builder *b = c->b;
    const rp_blocking *blocking = c->blocking;
    c->errand_count = 0;
    c->pauses = pauses;
    add_epilogue(c, first_row, height);
    ref turn = with(b, LLVMUDiv, minus(b, first_row, c->left_rows.begin), height);
    if (blocking->feeds[0] != RP_FEED_DIRECT) {
        add_operand(c, 0, c->left_rows, blocking->left_rows, turn, blocking->left_rows / height);
    }
    int64_t sharers =
        blocking->is_deep ? blocking->rows : (int64_t)rp_kernel_nominal(b->kernel, c->rows.axes);
    add_operand(c, 1, c->columns, blocking->columns,
                blocking->is_deep ? turn : with(b, LLVMUDiv, first_row, height),
                rp_max_i64(sharers / height, 1));
}

static void ask_for_run(builder *b, const errand *e) {
    site s = inner_site(b, &e->site);
    place(b, &s, e->outer.axes, get(b, e->line));
    place(b, &s, e->inner.axes, get(b, e->position));
    ask_for(b, &s, &e->streams, 0, rp_min_i64(RUN, e->inner.longest));
    ref next = with(b, LLVMAdd, get(b, e->position), RUN);
    ref wraps = compare(b, LLVMIntSGE, next, e->inner.end);
    set(b, e->position, choose(b, wraps, e->inner.begin, next));
    set(b, e->line, plus(b, get(b, e->line), convert(b, LLVMZExt, wraps, integer_type(b, 64))));
}

void run_errands(const contraction *c) {
    builder *b = c->b;
    for (const errand *e = c->errands; e < c->errands + c->errand_count; e++) {
        FOR(b, run, number(b, 0), number(b, e->runs_per_pause), 1) {
            IF(b, compare(b, LLVMIntSLT, get(b, e->line), e->outer.end)) {
                ask_for_run(b, e);
            }
        }
    }
}
