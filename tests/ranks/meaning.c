#include "tests/ranks/scene.h"

#include <math.h>

bool reduces(rp_collective_kind kind) {
    return kind <= RP_REDUCE || kind == RP_REDUCE_SCATTER || kind == RP_SCAN ||
           kind == RP_EXCLUSIVE_SCAN;
}

bool has_root(rp_collective_kind kind) {
    return kind == RP_REDUCE || kind == RP_BROADCAST || kind == RP_GATHER || kind == RP_SCATTER;
}

int pieces_given(rp_collective c, int rank, int size, bool as_op) {
    if (!as_op && rank != c.rank && (c.kind == RP_BROADCAST || c.kind == RP_SCATTER)) {
        return 0;
    }
    return c.kind == RP_REDUCE_SCATTER || c.kind == RP_ALL_TO_ALL || c.kind == RP_SCATTER ? size
                                                                                          : 1;
}

int pieces_gotten(rp_collective c, int rank, int size, bool as_op) {
    if (!as_op && rank != c.rank && (c.kind == RP_REDUCE || c.kind == RP_GATHER)) {
        return 0;
    }
    return c.kind == RP_ALL_GATHER || c.kind == RP_ALL_TO_ALL || c.kind == RP_GATHER ? size : 1;
}

static double reduce(rp_reduction reduction, int ranks, int64_t index, data_function *data,
                     const void *context) {
    double total = (double[]){0, 1, INFINITY, -INFINITY, 0}[reduction];
    for (int rank = 0; rank < ranks; rank++) {
        double next = data(context, rank, index);
        total = reduction == RP_PRODUCT ? total * next
                : reduction == RP_MIN   ? fmin(total, next)
                : reduction == RP_MAX   ? fmax(total, next)
                                        : total + next;
    }
    return reduction == RP_MEAN && ranks > 0 ? total / ranks : total;
}

double meaning_of(rp_collective c, int rank, int size, int64_t count, int64_t index,
                  data_function *data, const void *context) {
    int piece = (int)(index / count);
    switch (c.kind) {
    case RP_REDUCE:
        return rank == c.rank ? reduce(c.reduction, size, index, data, context) : 0;
    case RP_BROADCAST:
        return data(context, (int)c.rank, index);
    case RP_ALL_GATHER:
        return data(context, piece, index % count);
    case RP_GATHER:
        return rank == c.rank ? data(context, piece, index % count) : 0;
    case RP_REDUCE_SCATTER:
        return reduce(c.reduction, size, rank * count + index, data, context);
    case RP_ALL_TO_ALL:
        return data(context, piece, rank * count + index % count);
    case RP_SCATTER:
        return data(context, (int)c.rank, rank * count + index);
    case RP_SCAN:
        return reduce(c.reduction, rank + 1, index, data, context);
    case RP_EXCLUSIVE_SCAN:
        return reduce(c.reduction, rank, index, data, context);
    default:
        return reduce(c.reduction, size, index, data, context);
    }
}

rp_tensor *record_collective(rp_collective c, rp_tensor *x, rp_tensor *ranks) {
    switch (c.kind) {
    case RP_ALL_REDUCE:
        return rp_all_reduce(x, ranks, c.reduction);
    case RP_ALL_REDUCE_IN_PARTS:
        return rp_all_reduce_in_parts(x, ranks, c.reduction);
    case RP_REDUCE:
        return rp_reduce_to(x, ranks, c.reduction, c.rank);
    case RP_BROADCAST:
        return rp_broadcast_from(x, ranks, c.rank);
    case RP_ALL_GATHER:
        return rp_all_gather(x, ranks);
    case RP_REDUCE_SCATTER:
        return rp_reduce_scatter(x, ranks, c.reduction);
    case RP_ALL_TO_ALL:
        return rp_all_to_all(x, ranks);
    case RP_GATHER:
        return rp_gather_to(x, ranks, c.rank);
    case RP_SCATTER:
        return rp_scatter_from(x, ranks, c.rank);
    case RP_SCAN:
        return rp_scan_ranks(x, ranks, c.reduction);
    default:
        return rp_exclusive_scan_ranks(x, ranks, c.reduction);
    }
}

bool nth_collective(int number, int size, rp_collective *out_collective) {
    int left = number;
    for (rp_collective_kind kind = RP_ALL_REDUCE; kind <= RP_EXCLUSIVE_SCAN; kind++) {
        int forms = reduces(kind) ? RP_MEAN + 1 : 1;
        if (left < forms) {
            *out_collective = (rp_collective){kind, left, has_root(kind) ? number % size : 0, 0};
            return true;
        }
        left -= forms;
    }
    return false;
}
