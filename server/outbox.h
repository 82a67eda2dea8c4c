/* Messages on their way to a client, cut into fragments. It can keep those that have left until the
 * client acknowledges them, and send them again. All zero is an empty one that keeps nothing. */
#ifndef RP_SERVER_OUTBOX_H
#define RP_SERVER_OUTBOX_H

#include "server/packet.h"

/* A message is kept until this much has followed it, which is more than a network holds. Waiting
 * for its acknowledgement could be a deadlock, since that comes behind the client's requests. */
#define RP_KEPT_BYTES (32 << 20)

typedef struct rp_outbox {
    rp_packet_queue waiting;
    rp_packet *current;
    size_t offset; /* how much of that has left */

    bool keeps;
    rp_packet_queue kept;
    uint64_t sent;      /* how many messages have left whole */
    uint64_t forgotten; /* and how many of those are no longer kept */

    rp_packet *borrower; /* the one message, if any, whose tail is borrowed */
    bool spoiled;        /* it has lost that tail, so nothing more can be sent */
} rp_outbox;

typedef struct rp_fragment {
    size_t size; /* 0 if there was nothing to send */
    bool starts_message;
    bool ends_message;
    bool ends_connection;
} rp_fragment;

void rp_outbox_release(rp_outbox *outbox);

/* Takes over the packet. */
void rp_outbox_add(rp_outbox *outbox, rp_packet *packet);
bool rp_outbox_is_empty(const rp_outbox *outbox);
rp_fragment rp_outbox_take(rp_outbox *outbox, uint8_t *buffer, size_t capacity);

/* Gives the borrower, if there still is one, a copy of its tail from malloc. NULL spoils it. */
void rp_outbox_end_loan(rp_outbox *outbox, void *copy);

/* The client has so many of the messages. The second also starts again with the next one. After an
 * error nothing has changed. */
RP_MUST_USE rp_status rp_outbox_acknowledge(rp_outbox *outbox, uint64_t received);
RP_MUST_USE rp_status rp_outbox_rewind(rp_outbox *outbox, uint64_t received);

#endif
