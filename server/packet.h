/* The bytes of one message on its way between the service thread and a session's worker. */
#ifndef RP_SERVER_PACKET_H
#define RP_SERVER_PACKET_H

#include "server/protocol.h"

typedef struct rp_packet {
    struct rp_packet *next;
    rp_writer head;
    void *tail; /* from malloc; spares a tensor's elements a copy into `head` */
    size_t tail_size;
    int64_t arrival_ns; /* when a request had come whole */
    bool last;          /* the connection closes after this reply */
} rp_packet;

/* Both give NULL without memory. The second consumes `status`. */
rp_packet *rp_packet_encode(const rp_message *message);
rp_packet *rp_packet_of_status(rp_message_type type, rp_status status);
void rp_packet_free(rp_packet *packet);

size_t rp_packet_size(const rp_packet *packet);
void rp_packet_copy(const rp_packet *packet, size_t offset, size_t size, uint8_t *destination);

/* First in, first out. All zero is an empty queue. */
typedef struct rp_packet_queue {
    rp_packet *first;
    rp_packet *last;
    size_t bytes; /* with the bookkeeping, so that tiny messages fill a queue too */
} rp_packet_queue;

void rp_packet_queue_push(rp_packet_queue *queue, rp_packet *packet);
/* NULL if the queue is empty. */
rp_packet *rp_packet_queue_pop(rp_packet_queue *queue);
void rp_packet_queue_clear(rp_packet_queue *queue);

#endif
