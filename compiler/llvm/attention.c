/* A task of attention or of its gradient.
 *
 * Attention keeps for each query the greatest score so far, and the sums of the weights and of the
 * weighted values relative to that, which it scales down whenever a greater score turns up. The
 * gradient finds each weight again as exp(score - log-sum-exp).
 *
 * What causality hides is skipped: by blocks, then by panels of queries while scores are computed,
 * and by tiles while they are used. */
#include "compiler/llvm/attention.h"

#include "base/arithmetic.h"
#include "base/dtype.h"
#include "compiler/llvm/element.h"

#include <math.h>

static ref greatest(builder *b, ref x, ref y) {
    return choose(b, compare(b, LLVMIntSGT, x, y), x, y);
}

static ref is_number(builder *b, ref x, double value) {
    return compare_reals(b, LLVMRealOEQ, x, real_like(x, value));
}

/* x, but `replacement` where it is `value`. */
static ref replaced(builder *b, ref x, double value, double replacement) {
    return choose(b, is_number(b, x, value), real_like(x, replacement), x);
}

static ref scaled(const attention *a, ref x) {
    const rp_instruction *scale = rp_kernel_at(a->b->kernel, a->parts.operands[RP_PART_SCALE]);
    return times(a->b, x, real_like(x, rp_bits_to_double(RP_F64, (uint64_t)scale->immediate)));
}

/* Of an area that has one number for each query. */
static ref read_each(const attention *a, rp_area which, ref query, int count) {
    return read_at(a, area(a, which), query, number(a->b, 0), count);
}

static void write_each(const attention *a, rp_area which, ref query, ref x) {
    write_at(a, area(a, which), query, number(a->b, 0), x);
}

static void enter_keys(attention *a, ref first) {
    a->keys = piece_of(a->b, a->all[RP_AXIS_COLUMN], first, a->blocking->keys);
}

/* The end of the keys that the block of queries sees. */
static ref horizon(const attention *a) {
    ref end = a->all[RP_AXIS_COLUMN].end;
    return a->parts.is_causal ? least(a->b, end, a->queries.end) : end;
}

/* Here and below, queries and keys are counted from the starts of their blocks. */
static ref keys_seen_before(const attention *a, ref query) {
    builder *b = a->b;
    ref end =
        a->parts.is_causal ? least(b, a->keys.end, plus(b, a->queries.begin, query)) : a->keys.end;
    return minus(b, end, a->keys.begin);
}

static ref first_query_seeing(const attention *a, ref key) {
    builder *b = a->b;
    ref ahead = minus(b, plus(b, a->keys.begin, key), a->queries.begin);
    return a->parts.is_causal ? greatest(b, ahead, number(b, 0)) : number(b, 0);
}

/* A thread's next task often has the same head. The scratch's first word says which it holds. */
static void pack_keys_unless_packed(attention *a, span batch) {
    builder *b = a->b;
    span all = a->all[RP_AXIS_COLUMN];
    ref tag = with(b, LLVMAdd, batch.begin, 1);
    IF(b, compare(b, LLVMIntNE, load(b, integer_type(b, 64), 1, b->scratch, NULL), tag)) {
        store(b, tag, b->scratch, NULL);
        FOR(b, first, all.begin, all.end, a->blocking->keys) {
            enter_keys(a, first.index);
            pack(a, RP_PART_KEY, RP_AREA_KEYS);
            pack(a, RP_PART_VALUE, RP_AREA_VALUES);
        }
    }
}

static void pack_biases(const attention *a) {
    if (a->parts.operands[RP_PART_BIAS] != RP_NONE) {
        pack(a, RP_PART_BIAS, RP_AREA_BIASES);
        turn(a, RP_AREA_BIASES, RP_AREA_TURNED_BIASES);
    }
}

/* Some queries that fill a tile's columns, and the keys that the last of them sees. */
typedef struct panel {
    ref query;
    ref key_count;
} panel;

static panel panel_at(const attention *a, ref query) {
    return (panel){query, keys_seen_before(a, with(a->b, LLVMAdd, query, a->panel))};
}

/* The dot products of a row for each key and a column for each query, along an axis. */
static void multiply_panel(const attention *a, panel p, rp_area rows, rp_area columns,
                           rp_axis_role along, rp_area to) {
    builder *b = a->b;
    FOR(b, key, number(b, 0), p.key_count, a->blocking->tile_rows) {
        multiply_tile(a,
                      &(tile){area(a, rows), area(a, columns), area(a, to), .row = key.index,
                              .column = p.query, .columns = a->panel,
                              .depth_begin = a->all[along].begin, .depth_end = a->all[along].end});
    }
}

/* From the dot products. */
static ref scores_at(const attention *a, panel p, ref key) {
    builder *b = a->b;
    ref s = scaled(a, read_at(a, area(a, RP_AREA_SCORES), key, p.query, a->panel));
    if (a->parts.operands[RP_PART_BIAS] != RP_NONE) {
        s = plus(b, s, read_at(a, area(a, RP_AREA_TURNED_BIASES), key, p.query, a->panel));
    }
    if (!a->parts.is_causal) {
        return s;
    }
    ref blind = minus(b, first_query_seeing(a, key), p.query);
    return choose(b, first_lanes(b, a->panel, blind), real_like(s, -INFINITY), s);
}

/* Adds to the row of each query those of the keys, times what `turned` has for the pair. */
static void add_up_keys(const attention *a, rp_area turned, rp_area rows, rp_area to) {
    builder *b = a->b;
    int height = a->blocking->tile_rows;
    FOR(b, query, number(b, 0), length_of(b, a->queries), height) {
        ref seen = keys_seen_before(a, with(b, LLVMAdd, query.index, height));
        multiply_rows(a,
                      (tile){transposed(area(a, turned)), area(a, rows), area(a, to), .adds = true,
                             .row = query.index, .depth_begin = number(b, 0), .depth_end = seen});
    }
}

/* And the other way round. */
static void add_up_queries(const attention *a, rp_area turned, rp_area rows, rp_area to) {
    builder *b = a->b;
    ref queries = length_of(b, a->queries);
    FOR(b, key, number(b, 0), keys_seen_before(a, queries), a->blocking->tile_rows) {
        multiply_rows(a, (tile){area(a, turned), area(a, rows), area(a, to), .adds = true,
                                .row = key.index, .depth_begin = first_query_seeing(a, key.index),
                                .depth_end = queries});
    }
}

/* A NaN is passed over here, and reaches the sums by way of its weight. */
static ref find_peaks(const attention *a, panel p, ref earlier) {
    builder *b = a->b;
    ref peaks = variable(b, earlier);
    FOR(b, key, number(b, 0), p.key_count, 1) {
        ref s = scores_at(a, p, key.index);
        write_at(a, area(a, RP_AREA_SCORES), key.index, p.query, s);
        ref peak = get(b, peaks);
        set(b, peaks, choose(b, compare_reals(b, LLVMRealOGT, s, peak), s, peak));
    }
    return get(b, peaks);
}

static void weigh_panel(const attention *a, panel p) {
    builder *b = a->b;
    matrix scores = area(a, RP_AREA_SCORES);
    ref earlier = read_each(a, RP_AREA_LOG_SUMS, p.query, a->panel);
    ref peak = find_peaks(a, p, earlier);
    ref shift = replaced(b, peak, -INFINITY, 0);
    ref total = variable(b, LLVMConstNull(LLVMTypeOf(peak)));
    FOR(b, key, number(b, 0), p.key_count, 1) {
        ref s = read_at(a, scores, key.index, p.query, a->panel);
        ref weight = inline_math(b, RP_OP_EXP, minus(b, s, shift));
        write_at(a, scores, key.index, p.query, weight);
        set(b, total, plus(b, get(b, total), weight));
    }
    ref factor = inline_math(b, RP_OP_EXP, minus(b, earlier, shift));
    ref kept = times(b, read_each(a, RP_AREA_TOTALS, p.query, a->panel), factor);
    write_each(a, RP_AREA_TOTALS, p.query, plus(b, kept, get(b, total)));
    write_each(a, RP_AREA_FACTORS, p.query, factor);
    write_each(a, RP_AREA_LOG_SUMS, p.query, peak);
}

/* The last factor is 0 for a query that attends to nothing, whose output is 0 whatever the values.
 */
static void scale_outputs(const attention *a, bool is_last) {
    builder *b = a->b;
    matrix outputs = area(a, RP_AREA_OUTPUTS);
    int lanes = outputs.row_stride % a->panel ? a->lanes : a->panel;
    FOR(b, query, number(b, 0), length_of(b, a->queries), 1) {
        ref factor = read_each(a, RP_AREA_FACTORS, query.index, 1);
        FOR(b, column, number(b, 0), number(b, outputs.row_stride), lanes) {
            ref x = times(b, read_at(a, outputs, query.index, column.index, lanes), factor);
            ref is_blind = is_number(b, splat(b, factor, lanes), 0);
            write_at(a, outputs, query.index, column.index,
                     is_last ? choose(b, is_blind, real_like(x, 0), x) : x);
        }
    }
}

static void finish_outputs(const attention *a) {
    builder *b = a->b;
    FOR(b, query, number(b, 0), length_of(b, a->queries), a->lanes) {
        ref total = read_each(a, RP_AREA_TOTALS, query.index, a->lanes);
        ref peak = read_each(a, RP_AREA_LOG_SUMS, query.index, a->lanes);
        write_each(a, RP_AREA_FACTORS, query.index,
                   binary(b, LLVMFDiv, real_like(total, 1), replaced(b, total, 0, INFINITY)));
        write_each(a, RP_AREA_LOG_SUMS, query.index,
                   plus(b, peak, inline_math(b, RP_OP_LOG, total)));
    }
    scale_outputs(a, true);
    unpack(a, RP_AREA_OUTPUTS, RP_PART_OUTPUT);
    unpack(a, RP_AREA_LOG_SUMS, RP_PART_LOG_SUM);
}

static void emit_attention(attention *a) {
    builder *b = a->b;
    pack(a, RP_PART_QUERY, RP_AREA_QUERIES);
    turn(a, RP_AREA_QUERIES, RP_AREA_TURNED_QUERIES);
    fill(a, RP_AREA_OUTPUTS, 0);
    fill(a, RP_AREA_TOTALS, 0);
    fill(a, RP_AREA_LOG_SUMS, -INFINITY);
    FOR(b, first, number(b, 0), horizon(a), a->blocking->keys) {
        enter_keys(a, first.index);
        pack_biases(a);
        FOR(b, query, number(b, 0), length_of(b, a->queries), a->panel) {
            panel p = panel_at(a, query.index);
            multiply_panel(a, p, RP_AREA_KEYS, RP_AREA_TURNED_QUERIES, RP_AXIS_REDUCED,
                           RP_AREA_SCORES);
            weigh_panel(a, p);
        }
        IF(b, compare(b, LLVMIntSGT, a->keys.begin, number(b, 0))) {
            scale_outputs(a, false);
        }
        add_up_keys(a, RP_AREA_SCORES, RP_AREA_VALUES, RP_AREA_OUTPUTS);
    }
    finish_outputs(a);
}

/* The sum of a query's weights times their gradients is that of its outputs times theirs. */
static void find_totals(const attention *a) {
    builder *b = a->b;
    matrix outputs = area(a, RP_AREA_OUTPUTS);
    matrix gradients = area(a, RP_AREA_D_OUTPUTS);
    fill(a, RP_AREA_TOTALS, 0);
    FOR(b, query, number(b, 0), length_of(b, a->queries), 1) {
        ref sums = variable(b, LLVMConstNull(vector_of(a->element, a->lanes)));
        FOR(b, column, number(b, 0), number(b, outputs.row_stride), a->lanes) {
            ref x = read_at(a, outputs, query.index, column.index, a->lanes);
            ref y = read_at(a, gradients, query.index, column.index, a->lanes);
            set(b, sums, multiply_add(b, x, y, get(b, sums)));
        }
        ref sum = get(b, sums);
        for (int half = a->lanes / 2; half > 0; half /= 2) {
            sum = plus(b, some_lanes(b, sum, 0, half), some_lanes(b, sum, half, half));
        }
        write_each(a, RP_AREA_TOTALS, query.index, sum);
    }
}

static void pack_queries_for_gradient(const attention *a) {
    pack(a, RP_PART_QUERY, RP_AREA_QUERIES);
    pack(a, RP_PART_OUTPUT, RP_AREA_OUTPUTS);
    pack(a, RP_PART_OUTPUT_GRADIENT, RP_AREA_D_OUTPUTS);
    pack(a, RP_PART_LOG_SUM, RP_AREA_LOG_SUMS);
    turn(a, RP_AREA_QUERIES, RP_AREA_TURNED_QUERIES);
    turn(a, RP_AREA_D_OUTPUTS, RP_AREA_TURNED_D_OUTPUTS);
    find_totals(a);
}

/* Gives the weights, and the gradients of the dot products. */
static void differentiate_panel(const attention *a, panel p) {
    builder *b = a->b;
    multiply_panel(a, p, RP_AREA_KEYS, RP_AREA_TURNED_QUERIES, RP_AXIS_REDUCED, RP_AREA_SCORES);
    multiply_panel(a, p, RP_AREA_VALUES, RP_AREA_TURNED_D_OUTPUTS, RP_AXIS_CARRIED,
                   RP_AREA_D_SCORES);
    matrix gradients = area(a, RP_AREA_D_SCORES);
    ref shift = replaced(b, read_each(a, RP_AREA_LOG_SUMS, p.query, a->panel), -INFINITY, INFINITY);
    ref total = read_each(a, RP_AREA_TOTALS, p.query, a->panel);
    FOR(b, key, number(b, 0), p.key_count, 1) {
        ref weight = inline_math(b, RP_OP_EXP, minus(b, scores_at(a, p, key.index), shift));
        ref excess = minus(b, read_at(a, gradients, key.index, p.query, a->panel), total);
        write_at(a, area(a, RP_AREA_SCORES), key.index, p.query, weight);
        write_at(a, gradients, key.index, p.query, scaled(a, times(b, weight, excess)));
    }
}

static bool is_stored(const attention *a, rp_part result) {
    return a->parts.results[result] != RP_NONE;
}

static void differentiate_block(const attention *a, ref owns_queries, ref owns_keys) {
    builder *b = a->b;
    pack_biases(a);
    FOR(b, query, number(b, 0), length_of(b, a->queries), a->panel) {
        differentiate_panel(a, panel_at(a, query.index));
    }
    IF(b, owns_keys) {
        if (is_stored(a, RP_PART_VALUE)) {
            add_up_queries(a, RP_AREA_SCORES, RP_AREA_D_OUTPUTS, RP_AREA_D_VALUES);
        }
        if (is_stored(a, RP_PART_KEY)) {
            add_up_queries(a, RP_AREA_D_SCORES, RP_AREA_QUERIES, RP_AREA_D_KEYS);
        }
    }
    IF(b, owns_queries) {
        if (is_stored(a, RP_PART_QUERY)) {
            add_up_keys(a, RP_AREA_D_SCORES, RP_AREA_KEYS, RP_AREA_D_QUERIES);
        }
    }
}

/* The tasks of one call that have the same head are all done by the first, which saves computing
 * scores twice and changes no sum. */
static ref leads(builder *b, span piece) {
    return binary(b, LLVMOr, compare(b, LLVMIntEQ, b->task, b->first_task),
                  compare(b, LLVMIntEQ, piece.begin, number(b, 0)));
}

/* The positions whose gradients those tasks give. A head's last task takes all that are left. */
static span owned_range(builder *b, span piece, int64_t chunk) {
    ref length = whole_span(b, piece.axes).end;
    ref tasks =
        least(b, minus(b, b->end_task, b->task), count_pieces(b, whole_span(b, piece.axes), chunk));
    piece.end = plus(b, piece.begin, with(b, LLVMMul, tasks, chunk));
    piece.end =
        choose(b, compare(b, LLVMIntSGE, piece.end, length), number(b, INT64_MAX), piece.end);
    return piece;
}

static ref owns(builder *b, span own, ref position) {
    return binary(b, LLVMAnd, compare(b, LLVMIntSGE, position, own.begin),
                  compare(b, LLVMIntSLT, position, own.end));
}

static void emit_gradient(attention *a, span own) {
    builder *b = a->b;
    ref zero = number(b, 0);
    span all = a->all[RP_AXIS_ROW];
    ref own_keys_end = least(b, own.end, a->all[RP_AXIS_COLUMN].end);
    FOR(b, first, own.begin, own_keys_end, a->blocking->keys) {
        enter_keys(a, first.index);
        fill(a, RP_AREA_D_KEYS, 0);
        fill(a, RP_AREA_D_VALUES, 0);
    }
    FOR(b, query, a->parts.is_causal ? own.begin : zero, all.end, a->blocking->queries) {
        a->queries = piece_of(b, all, query.index, a->blocking->queries);
        ref owns_queries = owns(b, own, query.index);
        ref begin = choose(b, owns_queries, zero, own.begin);
        ref end = choose(b, owns_queries, horizon(a), least(b, horizon(a), own.end));
        IF(b, compare(b, LLVMIntSLT, begin, end)) {
            pack_queries_for_gradient(a);
        }
        fill(a, RP_AREA_D_QUERIES, 0);
        FOR(b, first, begin, end, a->blocking->keys) {
            enter_keys(a, first.index);
            differentiate_block(a, owns_queries, owns(b, own, first.index));
        }
        IF(b, owns_queries) {
            unpack(a, RP_AREA_D_QUERIES, RP_PART_QUERY);
        }
    }
    FOR(b, first, own.begin, own_keys_end, a->blocking->keys) {
        enter_keys(a, first.index);
        unpack(a, RP_AREA_D_KEYS, RP_PART_KEY);
        unpack(a, RP_AREA_D_VALUES, RP_PART_VALUE);
    }
}

void emit_attention_task(builder *b, const site *outer, const span *pieces) {
    attention a = {b,
                   &b->tiling->attention,
                   rp_find_parts(b->kernel),
                   register_type(b, RP_F32),
                   .lanes = b->tiling->lanes.narrow,
                   .panel = b->tiling->lanes.wide,
                   .head = inner_site(b, outer)};
    for (rp_axis_role role = 0; role <= RP_AXIS_ROLES; role++) {
        a.all[role] = whole_span(b, rp_kernel_axes(b->kernel, role));
    }
    place(b, &a.head, pieces[1].axes, pieces[1].begin);
    pack_keys_unless_packed(&a, pieces[1]);
    if (a.parts.is_gradient) {
        IF(b, leads(b, pieces[2])) {
            emit_gradient(&a, owned_range(b, pieces[2], b->tiling->cuts[2].chunk));
        }
    } else {
        a.queries = pieces[2];
        emit_attention(&a);
    }
}
