#include "graph/collective.h"

#include "base/arithmetic.h"

#include <stdio.h>

static const rp_collective_info kinds[] = {
    [RP_ALL_REDUCE] = {"all_reduce", {RP_PIECE, false}, {RP_PIECE, false}, true},
    [RP_ALL_REDUCE_IN_PARTS] = {"all_reduce_in_parts", {RP_PIECE, false}, {RP_PIECE, false}, true},
    [RP_REDUCE] = {"reduce_to", {RP_PIECE, false}, {RP_PIECE, true}, true},
    [RP_BROADCAST] = {"broadcast_from", {RP_PIECE, true}, {RP_PIECE, false}, false},
    [RP_ALL_GATHER] = {"all_gather", {RP_PIECE, false}, {RP_STACK, false}, false},
    [RP_REDUCE_SCATTER] = {"reduce_scatter", {RP_STACK, false}, {RP_PIECE, false}, true},
    [RP_ALL_TO_ALL] = {"all_to_all", {RP_STACK, false}, {RP_STACK, false}, false},
    [RP_GATHER] = {"gather_to", {RP_PIECE, false}, {RP_STACK, true}, false},
    [RP_SCATTER] = {"scatter_from", {RP_STACK, true}, {RP_PIECE, false}, false},
    [RP_SCAN] = {"scan_ranks", {RP_PIECE, false}, {RP_PIECE, false}, true},
    [RP_EXCLUSIVE_SCAN] = {"exclusive_scan_ranks", {RP_PIECE, false}, {RP_PIECE, false}, true},
    [RP_SEND] = {"send", {RP_PIECE, false}, {RP_NOTHING, false}, false},
    [RP_RECEIVE] = {"receive", {RP_NOTHING, false}, {RP_PIECE, false}, false},
    [RP_BARRIER] = {"barrier", {RP_NOTHING, false}, {RP_NOTHING, false}, false},
};

const rp_collective_info *rp_collective_describe(int64_t kind) {
    return (uint64_t)kind < RP_COUNT_OF(kinds) ? &kinds[kind] : NULL;
}

const char *rp_reduction_name(int64_t reduction) {
    static const char *const names[] = {"sum", "product", "min", "max", "mean"};
    return (uint64_t)reduction < RP_COUNT_OF(names) ? names[reduction] : NULL;
}

bool rp_collective_names_rank(rp_collective_kind kind) {
    return kinds[kind].given.only_at_root || kinds[kind].gotten.only_at_root ||
           rp_collective_is_message(kind);
}

const char *rp_collective_problem(int64_t kind, int64_t reduction, int64_t rank, int64_t tag,
                                  rp_dtype dtype) {
    const rp_collective_info *info = rp_collective_describe(kind);
    if (!info) {
        return "there is no such kind of collective";
    }
    if (info->reduces ? !rp_reduction_name(reduction) : reduction != 0) {
        return info->reduces ? "there is no such reduction" : "it takes no reduction";
    }
    if (rank != 0 && !rp_collective_names_rank(kind)) {
        return "it takes no root";
    }
    if (tag != 0 && !rp_collective_is_message(kind)) {
        return "it takes no tag";
    }
    if (kind != RP_BARRIER && !rp_dtype_in(dtype, info->reduces ? RP_CLASS_NUMBER : RP_CLASS_ANY)) {
        return dtype == RP_BOOL ? "it is not defined for bool" : "there is no such dtype";
    }
    return NULL;
}

rp_collective_name rp_collective_name_of(int64_t kind, int64_t reduction) {
    const rp_collective_info *info = rp_collective_describe(kind);
    const char *suffix = info && info->reduces ? rp_reduction_name(reduction) : NULL;
    rp_collective_name name;
    snprintf(name.text, sizeof name.text, "%s%s%s", info ? info->name : "collective",
             suffix ? "." : "", suffix ? suffix : "");
    return name;
}

uint32_t rp_ir_count_collectives(const rp_ir *ir) {
    uint32_t count = 0;
    for (rp_value value = 0; ir->slots[RP_SLOT_COMMUNICATOR].count && value < ir->nodes.count;
         value++) {
        count += rp_ir_node(ir, value)->op == RP_OP_COLLECTIVE;
    }
    return count;
}
