/* Long reductions as partial ones and their total. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"
#include "compiler/split.h"

#include <math.h>

typedef struct policy {
    int enough_tasks;
    int most_parts;
    int most_tasks;     /* that splitting a reduction should make */
    int least_elements; /* in one part of a reduction */
    int strip;          /* neighbouring results that one task sums at once */
    bool is_cpu;
} policy;

/* A GPU's task is a block. */
static const policy for_cpu = {64, 64, 256, 16384, 64, true};
static const policy for_gpu = {64, 512, 512, 32768, 32, false};

enum {
    FEW_TASKS = 16, /* which are enough for a brief sum */
    PAGE = 4096,    /* rows that are whole pages apart fall in one set of the first cache, */
    WAYS = 8,       /* which holds this many */
    MOST_BANDS = 256,
    GATHERED = 8, /* parts, that many are first brought down to */
};

static rp_value split_reduce(rp_rewriter *r, const rp_node *node, const policy *p);

/* An axis that is too short for enough parts leaves the rest to the next. */
static rp_value reduce_in_parts(rp_rewriter *r, rp_value x, const rp_node *node, int axis,
                                int64_t parts, const policy *p) {
    rp_op combiner = (rp_op)node->attributes[RP_COMBINER];
    unsigned axes = (unsigned)node->attributes[RP_COMBINED_AXES];
    unsigned before = axes & ((1U << axis) - 1);
    rp_value partial =
        rp_emit_reduce(r, rp_emit_cut(r, x, axis, parts), combiner, before | (axes ^ before) << 1);
    rp_node first = rp_node_of(r, partial);
    if (p->is_cpu && parts == rp_type_of(r, x).shape[axis] && first.op == RP_OP_REDUCE) {
        partial = split_reduce(r, &first, p);
    }
    /* Many long parts are first gathered by the threads that made them. */
    rp_type made = rp_type_of(r, partial);
    if (p->is_cpu && rp_nominal_count(&made) >= RP_UNCACHED / 16.0 && parts >= 4 * GATHERED &&
        parts % GATHERED == 0 && made.rank < RP_MAX_RANK) {
        partial = rp_emit_reduce(r, rp_emit_cut(r, partial, axis, GATHERED), combiner, 2U << axis);
    }
    return rp_emit_reshape(r, rp_emit_reduce(r, partial, combiner, 1U << axis), node->type);
}

/* A task that sums columns reads a little of each row, so those of a large matrix are summed in
 * bands. */
static int64_t count_bands(const rp_type *type, unsigned axes, int axis) {
    double row = 1;
    for (int i = type->rank - 1; i > axis && !rp_has_bit(axes, i); i--) {
        row *= rp_nominal(type->shape[i]);
    }
    double count = rp_nominal_count(type);
    bool is_matrix = count == row * rp_nominal(type->shape[axis]);
    bool share_sets = fmod(row * (double)rp_dtype_size(type->dtype), PAGE) == 0;
    return is_matrix && row >= RP_LONG_ROW && count >= RP_UNCACHED
               ? rp_min_i64(type->shape[axis] / (share_sets ? WAYS : RP_FOLLOWED_ROWS), MOST_BANDS)
               : 0;
}

static rp_value split_reduce(rp_rewriter *r, const rp_node *node, const policy *p) {
    rp_value x = node->operands[0];
    rp_type type = rp_type_of(r, x);
    unsigned axes = (unsigned)node->attributes[RP_COMBINED_AXES];
    int axis = -1;
    double tasks = rp_nominal_count(&node->type);
    for (int i = type.rank; i-- > 0;) {
        axis = rp_has_bit(axes, i) && type.shape[i] != 1 ? i : axis;
        tasks /= axis < 0 && i == type.rank - 1 && type.shape[i] != 1 ? p->strip : 1;
    }
    if (axis < 0 || type.rank == RP_MAX_RANK || !rp_extent_is_constant(type.shape[axis])) {
        return rp_emit(r, node);
    }
    int64_t wanted = (int64_t)fmin(rp_nominal_count(&type) / p->least_elements,
                                   fmin(p->most_parts, p->most_tasks / fmax(tasks, 1)));
    bool is_brief = p->is_cpu && rp_nominal_count(&type) < RP_UNCACHED / 2.0;
    wanted = tasks < (is_brief ? FEW_TASKS : p->enough_tasks) ? wanted : 0;
    wanted = rp_max_i64(wanted, p->is_cpu ? count_bands(&type, axes, axis) : 0);
    if (wanted < 4) {
        return rp_emit(r, node);
    }
    int64_t extent = type.shape[axis];
    wanted = rp_min_i64(wanted, extent);
    int64_t parts = rp_largest_divisor(extent, wanted);
    if (2 * parts > wanted) {
        return reduce_in_parts(r, x, node, axis, parts, p);
    }
    int64_t even = extent - extent % wanted;
    rp_value most =
        reduce_in_parts(r, rp_emit_slice(r, x, axis, 1, 0, even), node, axis, wanted, p);
    rp_value tail = rp_emit_slice(r, x, axis, 1, even, extent - even);
    rp_value rest = rp_emit_like(r, node, &tail);
    return rp_emit_op(r, (rp_op)node->attributes[RP_COMBINER], RP_OPERANDS(most, rest), NULL, 0);
}

static rp_value split_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    (void)value;
    return node->op == RP_OP_REDUCE ? split_reduce(r, node, r->context) : rp_emit(r, node);
}

rp_ir *rp_split_reductions(const rp_ir *ir, const rp_target *target) {
    policy chosen = rp_target_is_gpu(target) ? for_gpu : for_cpu;
    return rp_rewrite(ir, ir->extents, split_node, &chosen);
}
