/* A kernel's tasks divide its results, so a long sum with few results would run on few threads. The
 * cuts depend on the shape alone, which keeps results the same for any number of threads. */
#include "compiler/passes.h"

#include "base/arithmetic.h"
#include "compiler/rewrite.h"
#include "compiler/shape.h"

#include <math.h>
#include <string.h>

typedef struct policy {
    int enough_tasks;
    int most_parts;
    int most_tasks;     /* that splitting a reduction should make */
    int least_elements; /* in one part of a reduction */
    int strip;          /* neighbouring results that one task sums at once */
    bool is_cpu;
} policy;

/* A GPU's task is a block, and its library splits products by itself. */
static const policy for_cpu = {64, 64, 256, 16384, 64, true};
static const policy for_gpu = {64, 512, 512, 32768, 32, false};

enum {
    SHALLOW = 2048,          /* a matmul's depth, up to which a core's cache holds a whole panel */
    LEAST_DEPTH = 512,       /* of one part */
    SMALL_PRODUCT = 32768,   /* elements in a result, for which parts cost next to nothing */
    LARGE_PRODUCT = 1 << 22, /* and which make enough tasks at any depth */
    UNCACHED = 1 << 20,      /* elements */
    FEW_TASKS = 16,          /* which are enough for a brief sum */
    LONG_ROW = 512,
    FOLLOWED_ROWS = 32,
    PAGE = 4096, /* rows that are whole pages apart fall in one set of the first cache, */
    WAYS = 8,    /* which holds this many */
    MOST_BANDS = 256,
    GATHERED = 8, /* parts, that many are first brought down to */
};

/* `x` with the axis cut into [parts, the rest]. */
static rp_value cut_axis(rp_rewriter *r, rp_value x, int axis, int64_t parts) {
    rp_type type = rp_type_of(r, x);
    for (int later = type.rank++; later > axis; later--) {
        type.shape[later] = type.shape[later - 1];
    }
    type.shape[axis + 1] = type.shape[axis] / parts;
    type.shape[axis] = parts;
    return rp_emit_reshape(r, x, type);
}

static int64_t largest_divisor(int64_t number, int64_t at_most) {
    int64_t divisor = rp_clamp_i64(at_most, 1, number);
    while (number % divisor != 0) {
        divisor--;
    }
    return divisor;
}

static rp_value split_reduce(rp_rewriter *r, const rp_node *node, const policy *p);

/* An axis that is too short for enough parts leaves the rest to the next. */
static rp_value reduce_in_parts(rp_rewriter *r, rp_value x, const rp_node *node, int axis,
                                int64_t parts, const policy *p) {
    rp_op combiner = (rp_op)node->attributes[RP_COMBINER];
    unsigned axes = (unsigned)node->attributes[RP_COMBINED_AXES];
    unsigned before = axes & ((1U << axis) - 1);
    rp_value partial =
        rp_emit_reduce(r, cut_axis(r, x, axis, parts), combiner, before | (axes ^ before) << 1);
    rp_node first = rp_node_of(r, partial);
    if (p->is_cpu && parts == rp_type_of(r, x).shape[axis] && first.op == RP_OP_REDUCE) {
        partial = split_reduce(r, &first, p);
    }
    /* Many long parts are first gathered by the threads that made them. */
    rp_type made = rp_type_of(r, partial);
    if (p->is_cpu && rp_nominal_count(&made) >= UNCACHED / 16.0 && parts >= 4 * GATHERED &&
        parts % GATHERED == 0 && made.rank < RP_MAX_RANK) {
        partial = rp_emit_reduce(r, cut_axis(r, partial, axis, GATHERED), combiner, 2U << axis);
    }
    return rp_emit_reshape(r, rp_emit_reduce(r, partial, combiner, 1U << axis), node->type);
}

/* A task that sums columns reads a little of each row. The hardware follows only a few long rows at
 * a time, so those of a large matrix are summed in bands. */
static int64_t count_bands(const rp_type *type, unsigned axes, int axis) {
    double row = 1;
    for (int i = type->rank - 1; i > axis && !rp_has_bit(axes, i); i--) {
        row *= rp_nominal(type->shape[i]);
    }
    double count = rp_nominal_count(type);
    bool is_matrix = count == row * rp_nominal(type->shape[axis]);
    bool share_sets = fmod(row * (double)rp_dtype_size(type->dtype), PAGE) == 0;
    return is_matrix && row >= LONG_ROW && count >= UNCACHED
               ? rp_min_i64(type->shape[axis] / (share_sets ? WAYS : FOLLOWED_ROWS), MOST_BANDS)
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
    bool is_brief = p->is_cpu && rp_nominal_count(&type) < UNCACHED / 2.0;
    wanted = tasks < (is_brief ? FEW_TASKS : p->enough_tasks) ? wanted : 0;
    wanted = rp_max_i64(wanted, p->is_cpu ? count_bands(&type, axes, axis) : 0);
    if (wanted < 4) {
        return rp_emit(r, node);
    }
    int64_t extent = type.shape[axis];
    wanted = rp_min_i64(wanted, extent);
    int64_t parts = largest_divisor(extent, wanted);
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

/* The axes of the value behind a view that one axis of the view is made of, outermost first. */
static rp_type factors_of(const rp_rewriter *r, rp_value x, int axis) {
    rp_type factors = RP_EXTENTS(rp_type_of(r, x).shape[axis]);
    for (rp_node node = rp_node_of(r, x); factors.rank == 1;) {
        if (node.op == RP_OP_PERMUTE) {
            axis = (int)node.attributes[axis];
        } else if (node.op == RP_OP_RESHAPE) {
            rp_type from = rp_type_of(r, node.operands[0]);
            rp_reshape_pieces pieces = rp_cut_reshape(r->extents, &from, &node.type);
            int i = 0;
            while (pieces.to[i + 1] <= axis) {
                i++;
            }
            if (pieces.to[i + 1] - pieces.to[i] > 1) {
                break;
            }
            axis = pieces.from[i];
            factors.rank = pieces.from[i + 1] - axis;
            memcpy(factors.shape, from.shape + axis, (size_t)factors.rank * sizeof(rp_extent));
        } else if (node.op != RP_OP_CAST) {
            break;
        }
        node = rp_node_of(r, node.operands[0]);
    }
    return factors;
}

static rp_value multiply_in_parts(rp_rewriter *r, rp_value a, rp_value b, rp_type result,
                                  int64_t parts) {
    int last = result.rank - 1;
    int64_t axes[RP_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
    axes[last - 1] = last;
    axes[last] = last - 1;
    a = rp_emit_permute(r, cut_axis(r, a, last, parts), axes);
    rp_value partial = RP_APPLY(r, MATMUL, a, cut_axis(r, b, last - 1, parts));
    return rp_emit_reshape(r, rp_emit_reduce(r, partial, RP_OP_ADD, 1U << (last - 1)), result);
}

/* Parts of a small result make more tasks. So do those of a larger one, since only a shallow
 * product can have small tasks without packing its operands over and over. */
static int64_t wanted_parts(const policy *p, double results, int64_t depth) {
    double shallow = fmin(ceil(2.0 * (double)depth / SHALLOW), ceil(LARGE_PRODUCT / results));
    if (results > SMALL_PRODUCT) {
        return depth <= SHALLOW ? 1 : (int64_t)shallow;
    }
    double enough = fmin(fmax(fmax(2.0 * SMALL_PRODUCT / results, 16), shallow), p->most_parts);
    return depth < SHALLOW ? 1 : rp_min_i64(depth / LEAST_DEPTH, (int64_t)enough);
}

/* Likewise a large matrix that few rows multiply, so that its tasks can take long runs of it. The
 * parts then hold one row for each FOLLOWED_ROWS of the matrix. */
static int64_t count_product_bands(const rp_rewriter *r, const rp_node *node) {
    rp_node right = rp_node_of(r, node->operands[1]);
    int last = right.type.rank - 1;
    double columns = rp_nominal(right.type.shape[last]);
    double rows = rp_nominal_count(&node->type) / columns;
    bool is_matrix = rp_nominal_count(&right.type) == columns * (double)right.type.shape[last - 1];
    bool is_stored = right.op == RP_OP_INPUT || right.op == RP_OP_STATE;
    return is_matrix && is_stored && rows <= FOLLOWED_ROWS && columns >= LONG_ROW &&
                   rp_nominal_count(&right.type) >= UNCACHED
               ? (int64_t)fmin((double)right.type.shape[last - 1] / rows / FOLLOWED_ROWS, FEW_TASKS)
               : 0;
}

/* The depth may run over a batch of images, or over a window. Parts that cut through those would
 * need a division for each element. */
static rp_value split_matmul(rp_rewriter *r, const rp_node *node, const policy *p) {
    rp_value a = node->operands[0];
    rp_value b = node->operands[1];
    int last = node->type.rank - 1;
    rp_extent depth = rp_type_of(r, a).shape[last];
    if (last + 1 == RP_MAX_RANK || !rp_extent_is_constant(depth) ||
        depth != rp_type_of(r, b).shape[last - 1]) {
        return rp_emit(r, node);
    }
    int64_t wanted = wanted_parts(p, rp_nominal_count(&node->type), depth);
    wanted = rp_max_i64(wanted, count_product_bands(r, node));
    if (wanted <= 1) {
        return rp_emit(r, node);
    }
    rp_type factors = factors_of(r, a, last);
    int64_t parts = 1;
    const rp_extent *factor = factors.shape;
    for (; parts * *factor < wanted; factor++) {
        parts *= *factor;
    }
    int64_t divisor = largest_divisor(*factor, wanted / parts);
    if (parts > 1 || 2 * divisor > wanted) {
        return multiply_in_parts(r, a, b, node->type, parts * divisor);
    }
    int64_t rest = depth / *factor * (*factor % wanted);
    int64_t even = depth - rest;
    rp_value most =
        multiply_in_parts(r, rp_emit_slice(r, a, last, 1, 0, even),
                          rp_emit_slice(r, b, last - 1, 1, 0, even), node->type, wanted);
    return RP_APPLY(r, ADD, most,
                    RP_APPLY(r, MATMUL, rp_emit_slice(r, a, last, 1, even, rest),
                             rp_emit_slice(r, b, last - 1, 1, even, rest)));
}

static rp_value split_node(rp_rewriter *r, rp_value value, const rp_node *node) {
    (void)value;
    const policy *p = r->context;
    if (node->op == RP_OP_REDUCE) {
        return split_reduce(r, node, p);
    }
    return node->op == RP_OP_MATMUL && p->is_cpu ? split_matmul(r, node, p) : rp_emit(r, node);
}

rp_ir *rp_split_sums(const rp_ir *ir, const rp_target *target) {
    policy chosen = rp_target_is_gpu(target) ? for_gpu : for_cpu;
    return rp_rewrite(ir, ir->extents, split_node, &chosen);
}
