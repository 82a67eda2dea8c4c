/* Map, reduce, scan and scatter kernels: loops over the parallel axes, and for each row of results,
 * sweeps along the reduced ones. */
#include "compiler/llvm/walk.h"

#include "base/arithmetic.h"
#include "compiler/llvm/element.h"
#include "compiler/llvm/stream.h"
#include "compiler/shape.h"

/* An f32 sum of more steps than this is moved into an f64 that often, so that it never stalls. */
enum {
    LONG_SUM = 512
};

/* Where the vector axis is reduced, wide and narrow steps each have one of these. */
typedef struct accumulator {
    ref partial;
    ref total; /* NULL unless the sum is long */
    bool used;
} accumulator;

typedef struct sweep {
    builder *b;
    uint32_t number;
    const bool *needed;
    accumulator (*accumulators)[2]; /* by instruction */
    ref steps; /* since the long sums were last moved; NULL if there are none */
    ref stash_bytes;
    int rows; /* that a position has */
} sweep;

static bool accumulates(const sweep *s, uint32_t i) {
    rp_instruction_kind kind = rp_kernel_at(s->b->kernel, i)->kind;
    return kind == RP_DO_SCAN ||
           (kind == RP_DO_REDUCE && s->b->tiling->sweeps.after[i] == s->number + 1);
}

static bool is_f32_sum(const rp_instruction *fold) {
    return fold->op == RP_OP_ADD && fold->dtype == RP_F32;
}

static void begin_accumulators(sweep *s, const int lanes[2]) {
    builder *b = s->b;
    int64_t length = rp_kernel_length(b->kernel, rp_kernel_axes(b->kernel, RP_AXIS_REDUCED));
    bool is_long = length < 0 || length / (s->rows > 1 ? 1 : lanes[0]) > LONG_SUM;
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        const rp_instruction *fold = rp_kernel_at(b->kernel, i);
        for (int width = 0; accumulates(s, i) && width < 2; width++) {
            rp_dtype dtype = fold->kind == RP_DO_SCAN && is_f32_sum(fold) ? RP_F64 : fold->dtype;
            accumulator *a = &s->accumulators[i][width];
            a->partial =
                variable(b, splat(b, constant_of(b, dtype, rp_combiner_identity(fold->op, dtype)),
                                  lanes[width]));
            if (is_long && fold->kind == RP_DO_REDUCE && is_f32_sum(fold)) {
                a->total = variable(b, splat(b, constant_of(b, RP_F64, 0), lanes[width]));
                s->steps = s->steps ? s->steps : variable(b, number(b, 0));
            }
        }
    }
}

static ref grand_total(builder *b, const accumulator *a) {
    return plus(b, get(b, a->total), cast(b, RP_F32, RP_F64, get(b, a->partial)));
}

static void move_long_sums(const sweep *s) {
    builder *b = s->b;
    set(b, s->steps, with(b, LLVMAdd, get(b, s->steps), 1));
    IF(b, compare(b, LLVMIntEQ, get(b, s->steps), number(b, LONG_SUM))) {
        set(b, s->steps, number(b, 0));
        for (uint32_t i = 0; i < 2 * b->kernel->body.count; i++) {
            const accumulator *a = &s->accumulators[i / 2][i % 2];
            if (a->total) {
                set(b, a->total, grand_total(b, a));
                set(b, a->partial, LLVMConstNull(LLVMGetAllocatedType(a->partial)));
            }
        }
    }
}

static void accumulate(const sweep *s, site *at, uint32_t i) {
    builder *b = s->b;
    const rp_instruction *fold = rp_kernel_at(b->kernel, i);
    accumulator *a = &s->accumulators[i][at->lanes != b->tiling->lanes.wide];
    ref x = vector_at(b, at, fold->operands[0]);
    ref old = get(b, a->partial);
    rp_dtype dtype = element_of(old) == element_of(x) ? fold->dtype : RP_F64;
    ref sum = apply_op(b, fold->op, dtype, old,
                       dtype == fold->dtype ? x : cast(b, fold->dtype, dtype, x));
    set(b, a->partial, at->tail && s->rows == 1 ? choose(b, at->tail, sum, old) : sum);
    a->used = true;
    if (fold->kind == RP_DO_SCAN) {
        at->values[i] = dtype == fold->dtype ? sum : cast(b, dtype, fold->dtype, sum);
    }
}

static ref fold_lanes(builder *b, const rp_instruction *fold, ref x, int lanes) {
    while (lanes_of(x) > lanes) {
        int half = lanes_of(x) / 2;
        x = apply_op(b, fold->op, fold->dtype, some_lanes(b, x, 0, half),
                     some_lanes(b, x, half, half));
    }
    return x;
}

static ref finish_reduction(const sweep *s, uint32_t i) {
    builder *b = s->b;
    const rp_instruction *fold = rp_kernel_at(b->kernel, i);
    ref result = NULL;
    for (const accumulator *a = s->accumulators[i]; a < s->accumulators[i] + 2; a++) {
        if (a->used) {
            ref x = a->total ? cast(b, RP_F64, RP_F32, grand_total(b, a)) : get(b, a->partial);
            result = result ? apply_op(b, fold->op, fold->dtype,
                                       fold_lanes(b, fold, result, lanes_of(x)), x)
                            : x;
        }
    }
    result =
        result ? result : constant_of(b, fold->dtype, rp_combiner_identity(fold->op, fold->dtype));
    return splat(b, fold_lanes(b, fold, result, s->rows), s->rows);
}

static bool was_stashed(const sweep *s, uint32_t i) {
    const rp_sweeps *sweeps = &s->b->tiling->sweeps;
    bool earlier = false;
    for (uint32_t number = 0; number < s->number; number++) {
        earlier |= sweeps->needed[number][i];
    }
    return earlier && sweeps->stash[i] != RP_NONE;
}

/* Whole vectors are stashed. What a tail writes beyond its run, the next run overwrites. */
static void exchange_with_stash(const sweep *s, site *at, ref position, bool fetches) {
    builder *b = s->b;
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        uint32_t slot = b->tiling->sweeps.stash[i];
        if (slot == RP_NONE || !s->needed[i] || was_stashed(s, i) != fetches) {
            continue;
        }
        LLVMTypeRef element = register_type(b, rp_kernel_at(b->kernel, i)->dtype);
        ref start = scratch_at(
            b, with(b, LLVMAdd, with(b, LLVMMul, s->stash_bytes, slot), RP_SCRATCH_HEADER));
        ref address = element_at(b, element, start, with(b, LLVMMul, position, s->rows));
        if (fetches) {
            bool varies = at->vector_axis >= 0 &&
                          rp_has_bit(rp_kernel_at(b->kernel, i)->axes, at->vector_axis);
            at->values[i] = load(b, element, varies ? at->lanes : 1, address, NULL);
        } else {
            store(b, vector_at(b, at, i), address, NULL);
        }
    }
}

static void emit_step(const sweep *s, site *at, ref position) {
    builder *b = s->b;
    exchange_with_stash(s, at, position, true);
    evaluate(b, at);
    exchange_with_stash(s, at, position, false);
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        if (accumulates(s, i)) {
            accumulate(s, at, i);
        }
    }
    emit_stores(b, at, rp_kernel_axes(b->kernel, RP_AXIS_REDUCED), true);
    if (s->steps) {
        move_long_sums(s);
    }
}

/* All that the sweep needs, but for what it fetches. */
static const bool *computed_in(const sweep *s) {
    bool *computed = RP_NEW(s->b->arena, bool, s->b->kernel->body.count);
    for (uint32_t i = 0; i < s->b->kernel->body.count; i++) {
        computed[i] = s->needed[i] && !was_stashed(s, i);
    }
    return computed;
}

static void emit_sweep(builder *b, site *row, uint32_t number) {
    const rp_tiling *tiling = b->tiling;
    uint32_t reduced = rp_kernel_axes(b->kernel, RP_AXIS_REDUCED);
    uint32_t vector = tiling->vector_axis < 0 ? 0 : reduced & 1U << tiling->vector_axis;
    sweep s = {b, number, tiling->sweeps.needed[number], .rows = row->lanes};
    s.accumulators = rp_arena_allocate(b->arena, b->kernel->body.count, sizeof *s.accumulators);
    span all = whole_span(b, reduced);
    ref elements = with(b, LLVMAdd, with(b, LLVMMul, all.end, s.rows), tiling->lanes.wide);
    s.stash_bytes = with(
        b, LLVMMul,
        with(b, LLVMAnd, with(b, LLVMAdd, elements, tiling->lanes.wide - 1), -tiling->lanes.wide),
        sizeof(double));
    begin_accumulators(&s, vector ? (int[]){tiling->lanes.wide, tiling->lanes.narrow}
                                  : (int[]){s.rows, s.rows});

    site start = *row;
    start.wanted = computed_in(&s);
    /* Beside an empty axis, another may be far too long to walk. */
    IF(b, compare(b, LLVMIntSLT, all.begin, all.end)) {
        span along = whole_span(b, vector);
        WALK(b, outer, &start, whole_span(b, reduced & ~vector), SCALAR) {
            WALK(b, inner, &outer.site, along, vector ? tiling->lanes : SCALAR) {
                if (number == tiling->sweeps.longest) {
                    ask_ahead(b, &inner.site);
                }
                emit_step(&s, &inner.site,
                          plus(b, times(b, outer.position, along.end), inner.position));
            }
        }
    }
    for (uint32_t i = 0; i < b->kernel->body.count; i++) {
        if (accumulates(&s, i) && rp_kernel_at(b->kernel, i)->kind == RP_DO_REDUCE) {
            row->values[i] = finish_reduction(&s, i);
        }
    }
    evaluate(b, row);
}

void emit_loop_task(builder *b, const site *outer, const span *pieces) {
    WALK(b, rows, outer, pieces[1], SCALAR) {
        WALK(b, row, &rows.site, pieces[2], pieces[2].axes ? b->tiling->lanes : SCALAR) {
            if (b->kernel->kind == RP_KERNEL_SORT) {
                emit_sort(b, &row.site);
                continue;
            }
            if (b->tiling->sweeps.count == 0) {
                ask_ahead(b, &row.site);
            }
            for (uint32_t number = 0; number < b->tiling->sweeps.count; number++) {
                emit_sweep(b, &row.site, number);
            }
            emit_stores(b, &row.site, rp_kernel_axes(b->kernel, RP_AXIS_REDUCED), false);
        }
    }
}
