/* Collectives as ops. */
#include "capture/collective.h"

#include "capture/recording.h"
#include "graph/collective.h"

/* NULL if it is none. */
static const rp_node *communicator_of(const rp_tensor *ranks) {
    bool is_captured = ranks && ranks->capture && !ranks->device && ranks->value != RP_NONE;
    const rp_node *node = is_captured ? rp_ir_node(ranks->capture->ir, ranks->value) : NULL;
    return node && node->op == RP_OP_COMMUNICATOR ? node : NULL;
}

rp_tensor *rp_check_ranks(const char *function, rp_tensor *x, rp_tensor *ranks) {
    RP_RETURN_FAILED(rp_check_operands(function, RP_TENSORS(x, ranks)));
    return communicator_of(ranks)
               ? NULL
               : rp_mistake(rp_capture_of(x), function,
                            "`ranks` must come from rp_capture_communicator; a stream uses "
                            "rp_exchange");
}

static rp_dim seat_of(const char *function, rp_tensor *ranks, int attribute) {
    return rp_check_ranks(function, ranks, ranks)
               ? RP_FAILED_DIM
               : rp_dim_of_extent(ranks->capture, communicator_of(ranks)->attributes[attribute]);
}

rp_dim rp_ranks_size(rp_tensor *ranks) {
    return seat_of(__func__, ranks, RP_RANKS_SIZE);
}

rp_dim rp_ranks_own(rp_tensor *ranks) {
    return seat_of(__func__, ranks, RP_RANKS_OWN);
}

static rp_tensor *record(const char *function, rp_tensor *x, rp_tensor *ranks, rp_collective c) {
    RP_RETURN_FAILED(rp_check_ranks(function, x, ranks));
    return rp_record(RP_OP_COLLECTIVE, RP_TENSORS(x, ranks),
                     RP_ATTRIBUTES(c.kind, c.reduction, c.rank, c.tag));
}

#define RECORD(x, ...) record(__func__, x, ranks, (rp_collective){.kind = __VA_ARGS__})

rp_tensor *rp_all_reduce(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction) {
    return RECORD(x, RP_ALL_REDUCE, .reduction = reduction);
}

rp_tensor *rp_all_reduce_in_parts(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction) {
    return RECORD(x, RP_ALL_REDUCE_IN_PARTS, .reduction = reduction);
}

rp_tensor *rp_all_reduce_many(rp_tensor **xs, size_t count, rp_tensor *ranks,
                              rp_reduction reduction) {
    rp_tensor *failed = rp_check_ranks(__func__, ranks, ranks);
    failed = failed ? failed : rp_check_list(__func__, ranks, xs, count);
    for (size_t i = 0; !failed && i < count; i++) {
        xs[i] = RECORD(xs[i], RP_ALL_REDUCE, .reduction = reduction);
    }
    return rp_spread_failure(failed ? failed : rp_present(ranks), xs, count);
}

rp_tensor *rp_reduce_to(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction, rp_dim root) {
    return RECORD(x, RP_REDUCE, .reduction = reduction, .rank = root);
}

rp_tensor *rp_gather_to(rp_tensor *x, rp_tensor *ranks, rp_dim root) {
    return RECORD(x, RP_GATHER, .rank = root);
}

rp_tensor *rp_broadcast_from(rp_tensor *x, rp_tensor *ranks, rp_dim root) {
    return RECORD(x, RP_BROADCAST, .rank = root);
}

rp_tensor *rp_scatter_from(rp_tensor *stack, rp_tensor *ranks, rp_dim root) {
    return RECORD(stack, RP_SCATTER, .rank = root);
}

rp_tensor *rp_all_gather(rp_tensor *x, rp_tensor *ranks) {
    return RECORD(x, RP_ALL_GATHER);
}

rp_tensor *rp_reduce_scatter(rp_tensor *stack, rp_tensor *ranks, rp_reduction reduction) {
    return RECORD(stack, RP_REDUCE_SCATTER, .reduction = reduction);
}

rp_tensor *rp_all_to_all(rp_tensor *stack, rp_tensor *ranks) {
    return RECORD(stack, RP_ALL_TO_ALL);
}

rp_tensor *rp_scan_ranks(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction) {
    return RECORD(x, RP_SCAN, .reduction = reduction);
}

rp_tensor *rp_exclusive_scan_ranks(rp_tensor *x, rp_tensor *ranks, rp_reduction reduction) {
    return RECORD(x, RP_EXCLUSIVE_SCAN, .reduction = reduction);
}

rp_tensor *rp_send(rp_tensor *x, rp_tensor *ranks, rp_dim peer, int64_t tag) {
    return RECORD(x, RP_SEND, .rank = peer, .tag = tag);
}

rp_tensor *rp_receive(rp_tensor *ranks, rp_dim peer, int64_t tag, rp_dtype dtype, rp_shape shape) {
    RP_CHECK(ranks, ranks, ranks);
    return RECORD(rp_zeros(ranks->capture, dtype, shape), RP_RECEIVE, .rank = peer, .tag = tag);
}

rp_tensor *rp_barrier(rp_tensor *ranks) {
    return RECORD(ranks, RP_BARRIER);
}
