/* The bytes of one message that is waiting to be sent or to be served. */
#ifndef RP_SERVER_PACKET_H
#define RP_SERVER_PACKET_H

#include "engine/memory.h"
#include "server/protocol.h"

typedef struct rp_packet {
    struct rp_packet *next;
    rp_writer head;
    void *tail; /* from malloc; spares a tensor's elements a copy into `head` */
    size_t tail_size;
    bool borrowed;      /* the tail is somebody else's */
    rp_block *block;    /* holds the tail of an upload instead, as far as it fits */
    int64_t arrival_ns; /* when a request had come whole */
    bool last;          /* the connection closes after this reply */
} rp_packet;

/* Both give NULL without memory. The second consumes `status`. */
rp_packet *rp_packet_encode(const rp_message *message);
rp_packet *rp_packet_of_status(rp_message_type type, rp_status status);
/* Takes over the array's elements, which come from malloc. NULL without memory. */
rp_packet *rp_packet_of_array(rp_array *array);
void rp_packet_free(rp_packet *packet);

/* Adds to the block if it has one, and else to the head. */
RP_MUST_USE rp_status rp_packet_append(rp_packet *packet, rp_bytes bytes);
/* As rp_message_decode. */
RP_MUST_USE rp_status rp_packet_decode(const rp_packet *packet, rp_writer *lists,
                                       rp_message *out_message);

size_t rp_packet_size(const rp_packet *packet);
/* With the bookkeeping, so that tiny messages fill a queue too. */
size_t rp_packet_footprint(const rp_packet *packet);
void rp_packet_copy(const rp_packet *packet, size_t offset, size_t size, uint8_t *destination);

/* First in, first out. All zero is an empty queue. */
typedef struct rp_packet_queue {
    rp_packet *first;
    rp_packet *last;
    size_t bytes; /* their footprints */
} rp_packet_queue;

void rp_packet_queue_push(rp_packet_queue *queue, rp_packet *packet);
/* NULL if the queue is empty. */
rp_packet *rp_packet_queue_pop(rp_packet_queue *queue);
/* Moves all of `front` to the front of the queue. */
void rp_packet_queue_prepend(rp_packet_queue *queue, rp_packet_queue *front);
void rp_packet_queue_clear(rp_packet_queue *queue);

#endif
