#include "server/packet.h"

#include "base/dtype.h"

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

rp_packet *rp_packet_of_array(rp_array *array) {
    rp_packet *packet = rp_packet_encode(
        &(rp_message){.type = RP_REPLY_ARRAY, .dtype = array->dtype, .shape = array->shape});
    if (packet) {
        packet->tail = array->data;
        packet->tail_size = rp_array_bytes(array);
        array->data = NULL;
    }
    rp_array_release(array);
    return packet;
}

void rp_packet_free(rp_packet *packet) {
    if (packet) {
        rp_writer_release(&packet->head);
        free(packet->borrowed ? NULL : packet->tail);
        rp_block_release(packet->block);
        free(packet);
    }
}

/* Bytes that do not fit the block are only counted, and their number gets the upload refused. */
rp_status rp_packet_append(rp_packet *packet, rp_bytes bytes) {
    rp_block *block = packet->block;
    if (!block) {
        rp_write(&packet->head, bytes.data, bytes.size);
    } else if (bytes.size > 0 && packet->tail_size + bytes.size <= block->size) {
        memcpy(block->data + packet->tail_size, bytes.data, bytes.size);
    }
    packet->tail_size += block ? bytes.size : 0;
    return rp_writer_status(&packet->head);
}

rp_status rp_packet_decode(const rp_packet *packet, rp_writer *lists, rp_message *out_message) {
    RP_TRY(rp_message_decode((rp_bytes){packet->head.data, packet->head.size}, lists, out_message));
    if (packet->block) {
        out_message->payload = (rp_bytes){(const uint8_t *)packet->block->data, packet->tail_size};
    }
    return RP_OK;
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

size_t rp_packet_footprint(const rp_packet *packet) {
    return sizeof *packet + packet->head.capacity + packet->tail_size;
}

void rp_packet_queue_push(rp_packet_queue *queue, rp_packet *packet) {
    packet->next = NULL;
    *(queue->first ? &queue->last->next : &queue->first) = packet;
    queue->last = packet;
    queue->bytes += rp_packet_footprint(packet);
}

rp_packet *rp_packet_queue_pop(rp_packet_queue *queue) {
    rp_packet *packet = queue->first;
    if (packet) {
        queue->first = packet->next;
        queue->bytes -= rp_packet_footprint(packet);
    }
    return packet;
}

void rp_packet_queue_prepend(rp_packet_queue *queue, rp_packet_queue *front) {
    if (front->first) {
        front->last->next = queue->first;
        *queue = (rp_packet_queue){front->first, queue->first ? queue->last : front->last,
                                   front->bytes + queue->bytes};
        *front = (rp_packet_queue){0};
    }
}

void rp_packet_queue_clear(rp_packet_queue *queue) {
    while (queue->first) {
        rp_packet_free(rp_packet_queue_pop(queue));
    }
}
