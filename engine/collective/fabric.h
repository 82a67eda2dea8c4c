/* One rank's end of a transport: it carries letters, and runs the collectives that its library has.
 *
 * But for `create`, `release`, `mark` and `drop_mark`, only the rank's own thread calls it. A call
 * that waits does so with an rp_patience, and goes on carrying letters. After an error it is only
 * disconnected. */
#ifndef RP_ENGINE_COLLECTIVE_FABRIC_H
#define RP_ENGINE_COLLECTIVE_FABRIC_H

#include "engine/collective/mailbox.h"
#include "graph/collective.h"

struct rp_backend;

/* A collective that all ranks agree on. What a rank neither gives nor gets may be NULL. The two
 * buffers are apart, except that an all-gather may give its own piece of what it gets. */
typedef struct rp_transfer {
    rp_collective_kind kind;
    rp_reduction reduction;
    rp_dtype dtype;
    int root;
    int64_t count; /* of a piece */
    const char *sent;
    char *received;
    bool on_device;   /* the buffers are not the host's */
    bool may_be_late; /* the other ranks may still be computing */
} rp_transfer;

static inline size_t rp_piece_bytes(const rp_transfer *transfer) {
    return (size_t)transfer->count * rp_dtype_size(transfer->dtype);
}

typedef struct rp_fabric {
    const struct rp_fabric_api *api;
    rp_seat seat;
    rp_mailbox *mailbox; /* set before it connects */
    bool holds_buffers;  /* of a transfer that failed, and that its library may yet carry out */
    bool is_midway;      /* it has failed in an exchange that the ranks had agreed on */
} rp_fabric;

/* Of what this rank gives or gets. */
size_t rp_share_bytes(const rp_fabric *fabric, const rp_transfer *transfer, rp_share share);

typedef struct rp_fabric_api {
    int64_t most_elements; /* of a piece */
    bool needs_polling;    /* or else no letter would come */

    rp_status (*invite)(struct rp_backend *backend, rp_invitation *invitation);
    /* Checks what it can without the other ranks. */
    rp_status (*create)(struct rp_backend *backend, const rp_invitation *invitation, rp_seat seat,
                        rp_fabric **out_fabric);
    /* If set, it takes the place of those two in a split, which all ranks have come to. `seat`
     * counts only with a colour. */
    rp_status (*split)(rp_fabric *fabric, int colour, rp_seat seat, rp_fabric **out_fabric);
    void (*release)(rp_fabric *fabric);

    rp_status (*connect)(rp_fabric *fabric);
    /* Sends the last letters and tells the other ranks, as far as that is quickly done. */
    void (*disconnect)(rp_fabric *fabric);
    rp_status (*carry_letters)(rp_fabric *fabric);

    /* Every fabric has the kinds that only move bytes, but for messages and the barrier. */
    bool (*can_reduce)(const rp_transfer *transfer);
    rp_status (*transfer)(rp_fabric *fabric, const rp_transfer *transfer);

    /* For a device that has its own memory, and works behind the host's back. A mark stands for all
     * that the device has been asked to do so far. Copies are done when they return. */
    rp_status (*mark)(rp_fabric *fabric, void **out_mark);
    rp_status (*await_mark)(rp_fabric *fabric, void *mark);
    void (*drop_mark)(rp_fabric *fabric, void *mark);
    rp_status (*read)(rp_fabric *fabric, void *to_host, const char *from, size_t size);
    rp_status (*write)(rp_fabric *fabric, char *to, const void *from_host, size_t size);
} rp_fabric_api;

extern const rp_fabric_api rp_shared_fabric, rp_mpi_fabric, rp_nccl_fabric;

/* Whether this process is one of an MPI job. It starts nothing. */
bool rp_mpi_has_launched_us(void);
/* Starts MPI, unless that is done. */
RP_MUST_USE rp_status rp_mpi_world(int *out_rank, int *out_size);

/* Any kind but a message, made of what the fabric has (compose.c). */
RP_MUST_USE rp_status rp_fabric_run(rp_fabric *fabric, const rp_transfer *transfer);

/* For memory from malloc that has been a transfer's buffer. */
void rp_fabric_free(const rp_fabric *fabric, void *memory);

/* Fills an invitation with bytes that nobody can guess. */
RP_MUST_USE rp_status rp_invitation_randomise(uint8_t *bytes, size_t size);

#endif
