#include "server/packet.h"

#include <stdlib.h>
#include <string.h>

rp_packet *rp_packet_encode(const rp_message *message) {
    rp_packet *packet = calloc(1, sizeof *packet);
    if (!packet) {
        return NULL;
    }
    packet->last = message->type == RP_REPLY_FATAL;
    rp_message_encode_head(message, &packet->head);
    rp_write(&packet->head, message->payload.data, message->payload.size);
    if (packet->head.failed) {
        rp_packet_free(packet);
        return NULL;
    }
    return packet;
}

rp_packet *rp_packet_of_status(rp_message_type type, rp_status status) {
    rp_message message = rp_message_of_status(type, status);
    rp_packet *packet = rp_packet_encode(&message);
    rp_status_free(status);
    return packet;
}

void rp_packet_free(rp_packet *packet) {
    if (packet) {
        rp_writer_release(&packet->head);
        free(packet->tail);
        free(packet);
    }
}

size_t rp_packet_size(const rp_packet *packet) {
    return packet->head.size + packet->tail_size;
}

void rp_packet_copy(const rp_packet *packet, size_t offset, size_t size, uint8_t *destination) {
    size_t from_head = 0;
    if (offset < packet->head.size) {
        from_head = size < packet->head.size - offset ? size : packet->head.size - offset;
        memcpy(destination, packet->head.data + offset, from_head);
    }
    if (from_head < size) {
        const uint8_t *tail = packet->tail;
        memcpy(destination + from_head, tail + (offset + from_head - packet->head.size),
               size - from_head);
    }
}

static size_t footprint(const rp_packet *packet) {
    return sizeof *packet + packet->head.capacity + packet->tail_size;
}

void rp_packet_queue_push(rp_packet_queue *queue, rp_packet *packet) {
    packet->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = packet;
    queue->last = packet;
    queue->bytes += footprint(packet);
}

rp_packet *rp_packet_queue_pop(rp_packet_queue *queue) {
    rp_packet *packet = queue->first;
    if (packet) {
        queue->first = packet->next;
        queue->bytes -= footprint(packet);
    }
    return packet;
}

void rp_packet_queue_clear(rp_packet_queue *queue) {
    while (queue->first) {
        rp_packet_free(rp_packet_queue_pop(queue));
    }
}
