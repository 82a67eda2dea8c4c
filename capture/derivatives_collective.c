/* The gradients of collectives, which are those of the sum of all ranks' losses. */
#include "capture/collective.h"
#include "capture/derivatives.h"
#include "graph/collective.h"

#include <math.h>

typedef struct use {
    rp_collective_kind kind;
    rp_reduction reduction;
    rp_dim root;
    rp_tensor *ranks;
    rp_capture *capture;
} use;

/* For a kind that moves pieces, or adds them. */
static rp_tensor *adjoint(use u, rp_collective_kind kind, rp_tensor *g) {
    switch (kind) {
    case RP_ALL_REDUCE:
        return rp_all_reduce(g, u.ranks, RP_SUM);
    case RP_ALL_REDUCE_IN_PARTS:
        return rp_all_reduce_in_parts(g, u.ranks, RP_SUM);
    case RP_REDUCE:
        return rp_broadcast_from(g, u.ranks, u.root);
    case RP_BROADCAST:
        return rp_reduce_to(g, u.ranks, RP_SUM, u.root);
    case RP_ALL_GATHER:
        return rp_reduce_scatter(g, u.ranks, RP_SUM);
    case RP_REDUCE_SCATTER:
        return rp_all_gather(g, u.ranks);
    case RP_ALL_TO_ALL:
        return rp_all_to_all(g, u.ranks);
    case RP_GATHER:
        return rp_scatter_from(g, u.ranks, u.root);
    case RP_SCATTER:
        return rp_gather_to(g, u.ranks, u.root);
    default:
        return rp_zeros_like(g); /* of a receive's template */
    }
}

static rp_tensor *divide(rp_tensor *x, rp_dim count) {
    rp_tensor *wide = rp_widen(x);
    return rp_cast(rp_div(wide, rp_dim_value(x->capture, wide->dtype, count)), x->dtype);
}

/* The reduction of the first so many pieces. */
static rp_tensor *reduce_stack(use u, rp_tensor *stack, rp_dim pieces) {
    static const struct {
        rp_op combiner;
        double identity;
    } reductions[] = {
        [RP_SUM] = {RP_OP_ADD, 0},        [RP_PRODUCT] = {RP_OP_MUL, 1},
        [RP_MIN] = {RP_OP_MIN, INFINITY}, [RP_MAX] = {RP_OP_MAX, -INFINITY},
        [RP_MEAN] = {RP_OP_ADD, 0},
    };
    rp_tensor *positions = rp_positions(u.capture, RP_I64, stack->shape, 1);
    rp_tensor *counts = rp_lt(positions, rp_dim_value(u.capture, RP_I64, pieces));
    rp_tensor *counted =
        rp_where(counts, stack, rp_literal_like(stack, reductions[u.reduction].identity));
    rp_tensor *result =
        rp_drop_axes(rp_reduce_kept(counted, reductions[u.reduction].combiner, 1), 1);
    return u.reduction == RP_MEAN ? divide(result, rp_dim_max(u.capture, pieces, 1)) : result;
}

/* The op once more, as a move of the pieces and a reduction on this rank. */
static rp_tensor *through_stack(use u, rp_tensor *x, rp_tensor *g) {
    rp_collective_kind move = u.kind == RP_REDUCE           ? RP_GATHER
                              : u.kind == RP_REDUCE_SCATTER ? RP_ALL_TO_ALL
                                                            : RP_ALL_GATHER;
    rp_tensor *stack = rp_detach(
        rp_record(RP_OP_COLLECTIVE, RP_TENSORS(x, u.ranks), RP_ATTRIBUTES(move, 0, u.root, 0)));
    rp_dim pieces = u.kind == RP_SCAN || u.kind == RP_EXCLUSIVE_SCAN
                        ? rp_dim_add(u.capture, rp_ranks_own(u.ranks), u.kind == RP_SCAN)
                        : rp_ranks_size(u.ranks);
    rp_tensor *gradient = NULL;
    rp_backpropagate(reduce_stack(u, stack, pieces), g, &stack, 1, &gradient);
    return adjoint(u, move, gradient);
}

rp_tensor *rp_collective_derivative(const rp_edge *edge) {
    const int64_t *attributes = edge->attributes.items;
    const use u = {attributes[RP_COLLECTIVE_KIND], attributes[RP_COLLECTIVE_REDUCTION],
                   attributes[RP_COLLECTIVE_RANK], edge->operands[1], edge->result->capture};
    bool is_scan = u.kind == RP_SCAN || u.kind == RP_EXCLUSIVE_SCAN;
    if (is_scan || (u.reduction != RP_SUM && u.reduction != RP_MEAN)) {
        return through_stack(u, edge->operands[0], edge->gradient);
    }
    return adjoint(u, u.kind,
                   u.reduction == RP_MEAN ? divide(edge->gradient, rp_ranks_size(u.ranks))
                                          : edge->gradient);
}
