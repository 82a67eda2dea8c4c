/* The reductions that a transport's library lacks, or has without our rules for NaN and overflow.
 * The library moves the pieces, and the host combines them in the order of the ranks. */
#include "engine/collective/fabric.h"

#include "base/dtype.h"
#include "base/forever.h"
#include "engine/collective/combine.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

/* Below this size, moving whole pieces once is quicker than moving their parts twice. */
enum {
    SMALL_PIECE_BYTES = 4096
};

void rp_fabric_free(const rp_fabric *fabric, void *memory) {
    (fabric->holds_buffers ? rp_keep_forever : free)(memory);
}

rp_status rp_invitation_randomise(uint8_t *bytes, size_t size) {
    return getentropy(bytes, size) == 0
               ? RP_OK
               : rp_fail(RP_IO_ERROR, "cannot get random bytes: %s", strerror(errno));
}

size_t rp_share_bytes(const rp_fabric *fabric, const rp_transfer *t, rp_share share) {
    return rp_piece_bytes(t) * (size_t)rp_share_pieces(share, fabric->seat, t->root);
}

/* Gathers a stack by `kind`, and reduces the first so many of its pieces. */
static rp_status move_and_combine(rp_fabric *fabric, const rp_transfer *t, rp_collective_kind kind,
                                  int pieces) {
    rp_transfer move = *t;
    move.kind = kind;
    size_t size = rp_share_bytes(fabric, t, rp_collective_describe(kind)->gotten);
    move.received = malloc(size + 1);
    if (!move.received) {
        return rp_out_of_memory();
    }
    rp_status status = fabric->api->transfer(fabric, &move);
    if (!status && size > 0) {
        rp_combine_pieces(t->reduction, t->dtype, move.received, pieces, t->count, t->received);
    }
    rp_fabric_free(fabric, move.received);
    return status;
}

static rp_status reduce_whole(rp_fabric *fabric, rp_transfer t) {
    t.kind = RP_ALL_REDUCE;
    return fabric->api->can_reduce(&t)
               ? fabric->api->transfer(fabric, &t)
               : move_and_combine(fabric, &t, RP_ALL_GATHER, fabric->seat.size);
}

/* The elements that do not divide among the ranks go whole. */
static rp_status reduce_in_parts(rp_fabric *fabric, const rp_transfer *t) {
    rp_transfer part = *t;
    part.kind = RP_REDUCE_SCATTER;
    part.count = t->count / fabric->seat.size;
    part.received += rp_piece_bytes(&part) * (size_t)fabric->seat.rank;
    RP_TRY(rp_fabric_run(fabric, &part));
    part.kind = RP_ALL_GATHER;
    part.sent = part.received;
    part.received = t->received;
    RP_TRY(rp_fabric_run(fabric, &part));

    rp_transfer rest = *t;
    rest.count = t->count % fabric->seat.size;
    rest.sent += rp_piece_bytes(t) - rp_piece_bytes(&rest);
    rest.received += rp_piece_bytes(t) - rp_piece_bytes(&rest);
    return rest.count > 0 ? reduce_whole(fabric, rest) : RP_OK;
}

static rp_status run_on_host_copies(rp_fabric *fabric, const rp_transfer *t) {
    const rp_collective_info *info = rp_collective_describe(t->kind);
    size_t given = rp_share_bytes(fabric, t, info->given);
    size_t gotten = rp_share_bytes(fabric, t, info->gotten);
    char *copies = malloc(given + gotten + 1);
    if (!copies) {
        return rp_out_of_memory();
    }
    rp_transfer on_host = *t;
    on_host.sent = copies;
    on_host.received = copies + given;
    on_host.on_device = false;
    rp_status status = fabric->api->read(fabric, copies, t->sent, given);
    status = status ? status : rp_fabric_run(fabric, &on_host);
    status = status ? status : fabric->api->write(fabric, t->received, on_host.received, gotten);
    rp_fabric_free(fabric, copies);
    return status;
}

rp_status rp_fabric_run(rp_fabric *fabric, const rp_transfer *t) {
    if (t->count == 0) {
        return RP_OK;
    }
    if (!rp_collective_describe(t->kind)->reduces) {
        return fabric->api->transfer(fabric, t);
    }
    bool is_scan = t->kind == RP_SCAN || t->kind == RP_EXCLUSIVE_SCAN;
    if (!is_scan && fabric->api->can_reduce(t)) {
        return t->kind == RP_ALL_REDUCE_IN_PARTS ? reduce_in_parts(fabric, t)
                                                 : fabric->api->transfer(fabric, t);
    }
    rp_transfer sum = *t;
    sum.reduction = RP_SUM;
    if (!is_scan && t->reduction == RP_MEAN && !t->on_device && rp_dtype_is_float(t->dtype) &&
        fabric->api->can_reduce(&sum)) {
        RP_TRY(rp_fabric_run(fabric, &sum));
        size_t bytes = rp_share_bytes(fabric, t, rp_collective_describe(t->kind)->gotten);
        rp_divide_floats(t->dtype, t->received, bytes > 0 ? t->count : 0, fabric->seat.size);
        return RP_OK;
    }
    if (t->on_device) {
        return run_on_host_copies(fabric, t);
    }
    switch (t->kind) {
    case RP_REDUCE:
        return move_and_combine(fabric, t, RP_GATHER, fabric->seat.size);
    case RP_REDUCE_SCATTER:
        return move_and_combine(fabric, t, RP_ALL_TO_ALL, fabric->seat.size);
    case RP_SCAN:
    case RP_EXCLUSIVE_SCAN:
        return move_and_combine(fabric, t, RP_ALL_GATHER, fabric->seat.rank + (t->kind == RP_SCAN));
    default:
        return t->kind == RP_ALL_REDUCE && rp_piece_bytes(t) < SMALL_PIECE_BYTES
                   ? reduce_whole(fabric, *t)
                   : reduce_in_parts(fabric, t);
    }
}
