/* Deep matmuls as a batch of shallower ones and their sum. */
#include "compiler/passes.h"

#include "compiler/rewrite.h"
#include "compiler/shape.h"
#include "compiler/split.h"

#include <math.h>
#include <string.h>

enum {
    SHALLOW = 2048,           /* a depth, up to which a core's cache holds a whole panel */
    LEAST_DEPTH = 512,        /* of one part, unless it is a half */
    SMALL_PRODUCT = 32768,    /* elements in a result, for which parts cost next to nothing, */
    CACHED_PRODUCT = 1 << 18, /* for which two cost little, */
    LARGE_PRODUCT = 1 << 22,  /* and which make enough tasks at any depth */
    MOST_PARTS = 64,
    MOST_BANDS = 16,
};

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
    a = rp_emit_swap(r, rp_emit_cut(r, a, last, parts), last - 1);
    rp_value partial = RP_APPLY(r, MATMUL, a, rp_emit_cut(r, b, last - 1, parts));
    return rp_emit_reshape(r, rp_emit_reduce(r, partial, RP_OP_ADD, 1U << (last - 1)), result);
}

/* Parts of a small result make more tasks. So do those of a larger one, since only a shallow
 * product can have small tasks without packing its operands over and over. */
static int64_t wanted_parts(double results, int64_t depth) {
    double shallow = fmin(ceil(2.0 * (double)depth / SHALLOW), ceil(LARGE_PRODUCT / results));
    if (results > SMALL_PRODUCT) {
        return depth <= SHALLOW ? 1 : (int64_t)shallow;
    }
    double enough = fmin(fmax(fmax(2.0 * SMALL_PRODUCT / results, 16), shallow), MOST_PARTS);
    return depth < SHALLOW ? 1 : rp_min_i64(depth / LEAST_DEPTH, (int64_t)enough);
}

/* A weight's gradient is small, and has both operands to pack. Each half of its depth is a half of
 * the batch, and needs no more of them than that. */
static bool gains_by_halves(const rp_rewriter *r, const rp_node *node, int64_t depth) {
    rp_node left = rp_node_of(r, node->operands[0]);
    double results = rp_nominal_count(&node->type);
    double read =
        rp_nominal_count(&left.type) + rp_nominal_count(rp_ir_type(r->to, node->operands[1]));
    return left.op == RP_OP_PERMUTE && depth >= LEAST_DEPTH && depth % 2 == 0 &&
           results <= CACHED_PRODUCT && read >= 4 * results;
}

/* A large matrix that few rows multiply is cut so that its tasks can take long runs of it. The
 * parts then hold one row for each RP_FOLLOWED_ROWS of the matrix. */
static int64_t count_product_bands(const rp_rewriter *r, const rp_node *node) {
    rp_node right = rp_node_of(r, node->operands[1]);
    int last = right.type.rank - 1;
    double columns = rp_nominal(right.type.shape[last]);
    double rows = rp_nominal_count(&node->type) / columns;
    bool is_matrix = rp_nominal_count(&right.type) == columns * (double)right.type.shape[last - 1];
    bool is_stored = right.op == RP_OP_INPUT || right.op == RP_OP_STATE;
    return is_matrix && is_stored && rows <= RP_FOLLOWED_ROWS && columns >= RP_LONG_ROW &&
                   rp_nominal_count(&right.type) >= RP_UNCACHED
               ? (int64_t)fmin((double)right.type.shape[last - 1] / rows / RP_FOLLOWED_ROWS,
                               MOST_BANDS)
               : 0;
}

/* The depth may run over a batch of images, or over a window. Parts that cut through those would
 * need a division for each element. */
static rp_value split_matmul(rp_rewriter *r, const rp_node *node) {
    rp_value a = node->operands[0];
    rp_value b = node->operands[1];
    int last = node->type.rank - 1;
    rp_extent depth = rp_type_of(r, a).shape[last];
    if (last + 1 == RP_MAX_RANK || !rp_extent_is_constant(depth) ||
        depth != rp_type_of(r, b).shape[last - 1]) {
        return rp_emit(r, node);
    }
    int64_t wanted = wanted_parts(rp_nominal_count(&node->type), depth);
    wanted = rp_max_i64(wanted, gains_by_halves(r, node, depth) ? 2 : 1);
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
    int64_t divisor = rp_largest_divisor(*factor, wanted / parts);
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
    return node->op == RP_OP_MATMUL ? split_matmul(r, node) : rp_emit(r, node);
}

rp_ir *rp_split_products(const rp_ir *ir, const rp_target *target) {
    (void)target;
    return rp_rewrite(ir, ir->extents, split_node, NULL);
}
