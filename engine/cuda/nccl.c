/* Ranks on NCCL, which has no tags, cannot probe, and keeps a GPU spinning for as long as a peer is
 * late. So the ranks' threads go in rounds, also while they are idle. In each they gather a small
 * bulletin of every rank, and then pass the letters that those announce. A transfer is queued only
 * after a round in which all were ready for it.
 *
 * So every rank queues the same operations in the same order, and none waits long unless a process
 * has stopped. Each is polled, and the communicator is aborted if one does not end. It also ends
 * for all ranks once any has left. */
#include "engine/cuda/device.h"
#include "engine/cuda/nccl_library.h"
#include "graph/collective.h"

#include <stdlib.h>
#include <string.h>

_Static_assert(sizeof(ncclUniqueId) <= sizeof(rp_invitation){0}.bytes, "an invitation holds an id");

enum {
    GRACE_NS = 2000000000, /* for what is under way when the rank breaks */
    LEAST_STAGING_BYTES = 1 << 20,
    MOST_STAGINGS = 48,
    STAGING_ALIGNMENT = 256,
};

typedef struct bulletin {
    uint32_t is_ready;
    uint32_t is_leaving;
    uint32_t addressee;
    uint32_t letter_bytes; /* 0 if it has none */
} bulletin;

typedef struct nccl {
    rp_fabric base;
    const rp_cuda_context *context;
    ncclUniqueId id;
    bool has_entered;
    ncclComm_t ranks;
    CUstream stream;
    CUevent done;
    bool is_in_step; /* with the others: nothing has failed half way */
    bool has_ended;

    /* For host data on its way through. Freeing would wait for the whole device, so a buffer that
     * is too small is kept, and the next is twice as large. */
    CUdeviceptr stagings[MOST_STAGINGS];
    int staging_count;
    size_t staging_bytes;

    bulletin bulletins[];
} nccl;

static rp_status invite(rp_backend *backend, rp_invitation *invitation) {
    (void)backend;
    ncclUniqueId id;
    RP_TRY(rp_nccl_start());
    RP_TRY(RP_NCCL(ncclGetUniqueId, &id));
    memcpy(invitation->bytes, &id, sizeof id);
    return RP_OK;
}

static rp_status create(rp_backend *backend, const rp_invitation *invitation, rp_seat seat,
                        rp_fabric **out_fabric) {
    RP_TRY(rp_nccl_start());
    nccl *n = calloc(1, sizeof *n + (size_t)seat.size * sizeof(bulletin));
    if (!n) {
        return rp_out_of_memory();
    }
    n->base = (rp_fabric){.api = &rp_nccl_fabric, .seat = seat};
    n->context = &((rp_cuda *)backend)->context;
    memcpy(&n->id, invitation->bytes, sizeof n->id);
    *out_fabric = &n->base;
    return RP_OK;
}

static void release(rp_fabric *fabric) {
    free(fabric);
}

/* Waiting */

static rp_status has_happened(CUevent event, bool *out_has) {
    CUresult result = rp_driver.cuEventQuery(event);
    *out_has = result == CUDA_SUCCESS;
    return result == CUDA_ERROR_NOT_READY ? RP_OK : rp_driver_status(result, "cuEventQuery");
}

/* Until NCCL has no call in progress, and the event has happened if there is one. */
static rp_status poll_until(const nccl *n, CUevent event, rp_patience *patience) {
    for (bool happened = true;;) {
        ncclResult_t state = ncclSuccess;
        RP_TRY(RP_NCCL(ncclCommGetAsyncError, n->ranks, &state));
        RP_TRY(rp_nccl_status(state, "NCCL"));
        RP_TRY(event ? has_happened(event, &happened) : RP_OK);
        if (state == ncclSuccess && happened) {
            return RP_OK;
        }
        RP_TRY(rp_patience_pause(patience, -1));
    }
}

static rp_patience gracious_patience(const nccl *n) {
    rp_patience patience = rp_patience_begin(n->base.mailbox);
    patience.grace_ns = GRACE_NS;
    return patience;
}

static rp_status run_on_device(const nccl *n, const rp_transfer *t) {
    rp_patience patience = gracious_patience(n);
    RP_TRY(rp_nccl_queue(t, n->base.seat, n->ranks, n->stream));
    RP_TRY(poll_until(n, NULL, &patience));
    RP_TRY(RP_CU(cuEventRecord, n->done, n->stream));
    return poll_until(n, n->done, &patience);
}

/* Host data. The stream is idle between operations, so these copies wait for no other rank. */

static rp_status read_bytes(rp_fabric *fabric, void *to_host, const char *from, size_t size) {
    CUstream stream = ((nccl *)fabric)->stream;
    RP_TRY(size ? RP_CU(cuMemcpyDtoHAsync, to_host, rp_device_pointer(from), size, stream) : RP_OK);
    return RP_CU(cuStreamSynchronize, stream);
}

static rp_status write_bytes(rp_fabric *fabric, char *to, const void *from_host, size_t size) {
    CUstream stream = ((nccl *)fabric)->stream;
    RP_TRY(size ? RP_CU(cuMemcpyHtoDAsync, rp_device_pointer(to), from_host, size, stream) : RP_OK);
    return RP_CU(cuStreamSynchronize, stream);
}

static rp_status stage(nccl *n, size_t size, char **out_address) {
    if (size > n->staging_bytes) {
        size_t room = n->staging_bytes ? n->staging_bytes : LEAST_STAGING_BYTES;
        while (room < size) {
            room *= 2;
        }
        RP_TRY(RP_CU(cuMemAlloc, &n->stagings[n->staging_count], room));
        n->staging_count++;
        n->staging_bytes = room;
    }
    *out_address = (char *)(uintptr_t)n->stagings[n->staging_count - 1];
    return RP_OK;
}

static rp_status run_on_host(nccl *n, const rp_transfer *t) {
    const rp_collective_info *info = rp_collective_describe(t->kind);
    size_t given = rp_share_bytes(&n->base, t, info->given);
    size_t gotten = rp_share_bytes(&n->base, t, info->gotten);
    size_t offset = (given / STAGING_ALIGNMENT + 1) * STAGING_ALIGNMENT;
    char *staging = NULL;
    RP_TRY(stage(n, offset + gotten, &staging));
    rp_transfer staged = *t;
    staged.sent = staging;
    staged.received = staging + offset;
    RP_TRY(write_bytes(&n->base, staging, t->sent, given));
    RP_TRY(run_on_device(n, &staged));
    return read_bytes(&n->base, t->received, staged.received, gotten);
}

/* Rounds */

static rp_status receive_letter(nccl *n, int sender) {
    rp_letter *letter = NULL;
    RP_TRY(rp_letter_create_incoming(sender, n->bulletins[sender].letter_bytes, &letter));
    rp_status status = run_on_host(n, &(rp_transfer){.kind = RP_RECEIVE,
                                                     .dtype = RP_U8,
                                                     .root = sender,
                                                     .count = n->bulletins[sender].letter_bytes,
                                                     .received = (char *)&letter->head});
    if (status) {
        free(letter);
        return status;
    }
    rp_mailbox_deliver(n->base.mailbox, letter);
    return RP_OK;
}

/* All ranks go through the senders in one order, so none waits in a circle. */
static rp_status exchange_bulletins(nccl *n, bulletin own, const rp_letter *letter) {
    rp_seat seat = n->base.seat;
    own.addressee = letter ? (uint32_t)letter->peer : 0;
    own.letter_bytes = letter ? (uint32_t)rp_letter_wire_size(letter) : 0;
    RP_TRY(run_on_host(n, &(rp_transfer){.kind = RP_ALL_GATHER,
                                         .dtype = RP_U8,
                                         .count = sizeof own,
                                         .sent = (const char *)&own,
                                         .received = (char *)n->bulletins}));
    for (int sender = 0; sender < seat.size; sender++) {
        const bulletin *b = &n->bulletins[sender];
        if (letter && sender == seat.rank) {
            RP_TRY(run_on_host(n, &(rp_transfer){.kind = RP_SEND,
                                                 .dtype = RP_U8,
                                                 .root = letter->peer,
                                                 .count = own.letter_bytes,
                                                 .sent = (const char *)&letter->head}));
        } else if (b->letter_bytes > 0 && b->addressee == (uint32_t)seat.rank) {
            RP_TRY(receive_letter(n, sender));
        }
    }
    return RP_OK;
}

typedef struct tally {
    bool has_letters;
    int unready; /* a rank, or -1 */
    int leaving; /* likewise */
} tally;

static rp_status hold_round(nccl *n, bulletin own, tally *out) {
    rp_letter *letter = rp_mailbox_take(n->base.mailbox);
    rp_status status = exchange_bulletins(n, own, letter);
    free(letter);
    n->is_in_step = !status;
    RP_TRY(status);
    *out = (tally){false, -1, -1};
    for (int rank = n->base.seat.size; rank-- > 0;) {
        out->has_letters |= n->bulletins[rank].letter_bytes > 0;
        out->unready = n->bulletins[rank].is_ready ? out->unready : rank;
        out->leaving = n->bulletins[rank].is_leaving ? rank : out->leaving;
    }
    n->has_ended = out->leaving >= 0 && !out->has_letters;
    return n->has_ended ? rp_rank_has_left(out->leaving) : RP_OK;
}

/* Letters seldom come alone, so the next round is not left until the thread's nap is over. */
static rp_status carry_letters(rp_fabric *fabric) {
    tally round;
    RP_TRY(hold_round((nccl *)fabric, (bulletin){0}, &round));
    if (round.has_letters) {
        rp_mailbox_ring(fabric->mailbox);
    }
    return RP_OK;
}

static rp_status await_all_ranks(nccl *n) {
    rp_patience patience = rp_patience_begin(n->base.mailbox);
    for (tally round;;) {
        RP_TRY(hold_round(n, (bulletin){.is_ready = true}, &round));
        if (round.unready < 0) {
            return RP_OK;
        }
        RP_TRY(rp_patience_pause(&patience, round.unready));
    }
}

static rp_status transfer(rp_fabric *fabric, const rp_transfer *t) {
    nccl *n = (nccl *)fabric;
    RP_TRY(t->may_be_late ? await_all_ranks(n) : RP_OK);
    rp_status status = t->on_device ? run_on_device(n, t) : run_on_host(n, t);
    n->is_in_step = !status;
    return status;
}

/* Marks */

static rp_status mark(rp_fabric *fabric, void **out_mark) {
    const rp_cuda_context *context = ((nccl *)fabric)->context;
    RP_TRY(rp_cuda_enter(context));
    rp_status status = RP_CU(cuEventCreate, (CUevent *)out_mark, CU_EVENT_DISABLE_TIMING);
    return rp_cuda_leave(status ? status : RP_CU(cuEventRecord, *out_mark, context->stream));
}

/* The rank's own work may take any time. */
static rp_status await_mark(rp_fabric *fabric, void *event) {
    rp_patience patience = rp_patience_begin(fabric->mailbox);
    patience.deadline_ns = INT64_MAX;
    for (bool happened = false;;) {
        RP_TRY(has_happened(event, &happened));
        if (happened) {
            return RP_OK;
        }
        RP_TRY(carry_letters(fabric));
        RP_TRY(rp_patience_pause(&patience, -1));
    }
}

static void drop_mark(rp_fabric *fabric, void *event) {
    if (rp_cuda_try_enter(((nccl *)fabric)->context)) {
        rp_cuda_destroy_event(event);
        rp_cuda_leave(RP_OK);
    }
}

/* Connecting. The context stays current on the rank's thread. */

static rp_status connect_ranks(rp_fabric *fabric) {
    nccl *n = (nccl *)fabric;
    RP_TRY(rp_cuda_enter(n->context));
    n->has_entered = true;
    RP_TRY(RP_CU(cuStreamCreate, &n->stream, CU_STREAM_NON_BLOCKING));
    RP_TRY(RP_CU(cuEventCreate, &n->done, CU_EVENT_DISABLE_TIMING));
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    RP_TRY(RP_NCCL(ncclCommInitRankConfig, &n->ranks, fabric->seat.size, n->id, fabric->seat.rank,
                   &config));
    rp_patience patience = rp_patience_begin(fabric->mailbox);
    RP_TRY(poll_until(n, NULL, &patience));
    n->is_in_step = true;
    return RP_OK;
}

/* All ranks see the same round end the communicator, and finalise together. */
static rp_status end_in_step(nccl *n) {
    rp_patience patience = gracious_patience(n);
    for (tally round; !n->has_ended;) {
        rp_status status = hold_round(n, (bulletin){.is_leaving = true}, &round);
        if (n->has_ended) {
            rp_status_free(status);
        } else {
            RP_TRY(status ? status : rp_patience_pause(&patience, -1));
        }
    }
    RP_TRY(RP_NCCL(ncclCommFinalize, n->ranks));
    RP_TRY(poll_until(n, NULL, &patience));
    return RP_NCCL(ncclCommDestroy, n->ranks);
}

static void disconnect(rp_fabric *fabric) {
    nccl *n = (nccl *)fabric;
    if (!n->has_entered) {
        return;
    }
    rp_status status = n->is_in_step && !fabric->is_midway ? end_in_step(n) : RP_OK;
    if (n->ranks && (status || !n->has_ended)) {
        rp_nccl.ncclCommAbort(n->ranks);
    }
    rp_status_free(status);
    if (n->stream) {
        rp_driver.cuStreamSynchronize(n->stream);
    }
    while (n->staging_count > 0) {
        rp_driver.cuMemFree(n->stagings[--n->staging_count]);
    }
    rp_cuda_destroy_event(n->done);
    rp_cuda_destroy_stream(n->stream);
    rp_cuda_leave(RP_OK);
}

const rp_fabric_api rp_nccl_fabric = {
    .most_elements = INT64_MAX,
    .needs_polling = true,
    .invite = invite,
    .create = create,
    .release = release,
    .connect = connect_ranks,
    .disconnect = disconnect,
    .carry_letters = carry_letters,
    .can_reduce = rp_nccl_can_reduce,
    .transfer = transfer,
    .mark = mark,
    .await_mark = await_mark,
    .drop_mark = drop_mark,
    .read = read_bytes,
    .write = write_bytes,
};
