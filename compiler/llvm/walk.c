/* A whole span is a nest of loops. Part of one is a loop over runs of the innermost axis, which
 * recovers the other coordinates by division once for each run. */
#include "compiler/llvm/walk.h"

#include "base/arithmetic.h"

static int64_t common_divisor(int64_t x, int64_t y) {
    return y ? common_divisor(y, x % y) : x;
}

span whole_span(builder *b, uint32_t axes) {
    span all = {axes, number(b, 0), number(b, 1), 1, rp_kernel_length(b->kernel, axes), true};
    for (int axis = 0; axis < b->kernel->axis_count; axis++) {
        rp_extent length = b->kernel->axes[axis].extent;
        if (rp_has_bit(axes, axis)) {
            all.end = times(b, all.end, extent(b, length));
            all.grain =
                length > 0 && length <= INT64_MAX / all.grain ? all.grain * length : all.grain;
        }
    }
    all.longest = all.longest < 0 ? INT64_MAX : all.longest;
    return all;
}

span piece_of(builder *b, span outer, ref begin, int64_t chunk) {
    if (outer.longest <= chunk) {
        return outer;
    }
    ref end = with(b, LLVMAdd, begin, chunk);
    end = outer.grain % chunk == 0 ? end : least(b, end, outer.end);
    return (span){outer.axes, begin, end, common_divisor(outer.grain, chunk), chunk, false};
}

ref count_pieces(builder *b, span outer, int64_t chunk) {
    return with(b, LLVMUDiv, with(b, LLVMAdd, minus(b, outer.end, outer.begin), chunk - 1), chunk);
}

void place(builder *b, site *s, uint32_t axes, ref position) {
    while (axes) {
        int axis = rp_highest_bit(axes);
        ref length = at_least_one(b, extent(b, b->kernel->axes[axis].extent));
        axes &= ~(1U << axis);
        s->positions[axis] = axes ? binary(b, LLVMURem, position, length) : position;
        position = binary(b, LLVMUDiv, position, length);
    }
}

span narrow_to_run(builder *b, site *s, span piece) {
    span run = whole_span(b, piece.axes & (piece.axes - 1) ? 1U << rp_highest_bit(piece.axes)
                                                           : piece.axes);
    if (run.axes == piece.axes || piece.grain != piece.longest || run.grain % piece.grain != 0) {
        return piece;
    }
    place(b, s, piece.axes, piece.begin);
    ref begin = s->positions[rp_highest_bit(run.axes)];
    s->positions[rp_highest_bit(run.axes)] = NULL;
    return piece_of(b, run, begin, piece.longest);
}

void widen(builder *b, site *s, uint32_t axes, int lanes, ref count) {
    if (lanes > 1) {
        s->vector_axis = rp_highest_bit(axes);
        s->lanes = lanes;
        s->tail = count ? first_lanes(b, lanes, count) : NULL;
    }
}

block begin_steps(builder *b, ref begin, ref end, int64_t step, int64_t longest) {
    if (longest > step) {
        return begin_loop(b, begin, end, step);
    }
    block once = begin_if(b, compare(b, LLVMIntSLT, begin, end));
    once.index = begin;
    return once;
}

static void open_nest(builder *b, walk *w, uint32_t outer_axes) {
    w->origin = number(b, 0);
    for (int axis = 0; axis < b->kernel->axis_count; axis++) {
        if (rp_has_bit(outer_axes, axis)) {
            span all = whole_span(b, 1U << axis);
            block loop = w->loops[w->depth++] = begin_steps(b, all.begin, all.end, 1, all.longest);
            w->outer.positions[axis] = loop.index;
            w->origin = plus(b, times(b, w->origin, all.end), loop.index);
            evaluate(b, &w->outer);
        }
    }
    w->origin = times(b, w->origin, w->run.end);
}

static void open_runs(builder *b, walk *w, span over) {
    span all = w->run;
    ref length = at_least_one(b, all.end);
    ref end = binary(b, LLVMUDiv, plus(b, over.end, with(b, LLVMSub, length, 1)), length);
    block loop = w->loops[w->depth++] =
        begin_loop(b, binary(b, LLVMUDiv, over.begin, length), end, 1);
    place(b, &w->outer, over.axes & ~all.axes, loop.index);
    evaluate(b, &w->outer);
    w->origin = times(b, loop.index, length);
    if (all.longest != all.grain || over.grain % all.grain != 0) {
        w->run.begin = minus(b, over.begin, least(b, over.begin, w->origin));
        w->run.end = least(b, minus(b, over.end, w->origin), length);
        w->run.grain = common_divisor(all.grain, over.grain);
        w->run.longest = rp_min_i64(all.longest, over.longest);
    }
}

walk begin_walk(builder *b, const site *parent, span over, rp_lanes lanes) {
    walk w = {.lanes = lanes, .outer = inner_site(b, parent), .run = over, .origin = number(b, 0)};
    evaluate(b, &w.outer);
    if (over.axes & (over.axes - 1)) {
        w.run = whole_span(b, 1U << rp_highest_bit(over.axes));
        if (over.is_whole) {
            open_nest(b, &w, over.axes & ~w.run.axes);
        } else {
            open_runs(b, &w, over);
        }
    }
    return w;
}

/* Takes from the run as many steps of `lanes` as fit, or with `masked` all that is left. */
static void open_strip(builder *b, walk *w, int lanes, bool masked) {
    span *run = &w->run;
    bool finishes = masked || run->grain % lanes == 0;
    ref end = finishes
                  ? run->end
                  : minus(b, run->end, with(b, LLVMAnd, minus(b, run->end, run->begin), lanes - 1));
    w->strip = begin_steps(b, run->begin, end, lanes,
                           finishes ? run->longest : run->longest - run->longest % lanes);
    w->site = inner_site(b, &w->outer);
    w->position = plus(b, w->origin, w->strip.index);
    place(b, &w->site, run->axes, w->strip.index);
    widen(b, &w->site, run->axes, lanes, masked ? minus(b, end, w->strip.index) : NULL);
    evaluate(b, &w->site);
    run->begin = end;
    run->longest = finishes ? 0 : lanes - 1;
}

bool next_strip(builder *b, walk *w) {
    if (w->strip.open) {
        end_block(b, &w->strip);
    }
    if (w->run.longest == 0) {
        while (w->depth > 0) {
            end_block(b, &w->loops[--w->depth]);
        }
        return false;
    }
    bool wide = w->run.longest >= w->lanes.wide;
    open_strip(b, w, wide ? w->lanes.wide : w->lanes.narrow,
               !wide && w->run.grain % w->lanes.narrow != 0);
    return true;
}
