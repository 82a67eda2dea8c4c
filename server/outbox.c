#include "server/outbox.h"

#include <inttypes.h>
#include <stdlib.h>

void rp_outbox_release(rp_outbox *outbox) {
    rp_packet_queue_clear(&outbox->waiting);
    rp_packet_queue_clear(&outbox->kept);
    rp_packet_free(outbox->current);
    *outbox = (rp_outbox){0};
}

void rp_outbox_add(rp_outbox *outbox, rp_packet *packet) {
    outbox->borrower = packet->borrowed ? packet : outbox->borrower;
    rp_packet_queue_push(&outbox->waiting, packet);
}

bool rp_outbox_is_empty(const rp_outbox *outbox) {
    return !outbox->current && !outbox->waiting.first;
}

static void forget_oldest(rp_outbox *outbox) {
    rp_packet *oldest = rp_packet_queue_pop(&outbox->kept);
    outbox->borrower = oldest == outbox->borrower ? NULL : outbox->borrower;
    outbox->forgotten++;
    rp_packet_free(oldest);
}

static void retire_current(rp_outbox *outbox) {
    rp_packet_queue *kept = &outbox->kept;
    rp_packet_queue_push(kept, outbox->current);
    outbox->current = NULL;
    outbox->offset = 0;
    outbox->sent++;
    while (kept->first &&
           (!outbox->keeps || kept->bytes - rp_packet_footprint(kept->first) > RP_KEPT_BYTES)) {
        forget_oldest(outbox);
    }
}

rp_fragment rp_outbox_take(rp_outbox *outbox, uint8_t *buffer, size_t capacity) {
    if (outbox->spoiled) {
        return (rp_fragment){.ends_connection = true};
    }
    outbox->current = outbox->current ? outbox->current : rp_packet_queue_pop(&outbox->waiting);
    if (!outbox->current) {
        return (rp_fragment){0};
    }
    size_t left = rp_packet_size(outbox->current) - outbox->offset;
    rp_fragment fragment = {.size = left < capacity ? left : capacity,
                            .starts_message = outbox->offset == 0,
                            .ends_message = left <= capacity,
                            .ends_connection = left <= capacity && outbox->current->last};
    rp_packet_copy(outbox->current, outbox->offset, fragment.size, buffer);
    outbox->offset += fragment.size;
    if (fragment.ends_message) {
        retire_current(outbox);
    }
    return fragment;
}

void rp_outbox_end_loan(rp_outbox *outbox, void *copy) {
    if (!outbox->borrower) {
        free(copy);
        return;
    }
    outbox->borrower->tail = copy;
    outbox->borrower->borrowed = false;
    outbox->borrower = NULL;
    outbox->spoiled |= !copy;
}

rp_status rp_outbox_acknowledge(rp_outbox *outbox, uint64_t received) {
    if (received > outbox->sent) {
        return rp_fail(RP_PROTOCOL_ERROR,
                       "the client claims %" PRIu64 " replies, but %" PRIu64 " were sent", received,
                       outbox->sent);
    }
    while (outbox->forgotten < received) {
        forget_oldest(outbox);
    }
    return RP_OK;
}

rp_status rp_outbox_rewind(rp_outbox *outbox, uint64_t received) {
    if (received < outbox->forgotten || outbox->spoiled) {
        return rp_fail(RP_UNAVAILABLE, "the server no longer has the replies that were lost");
    }
    RP_TRY(rp_outbox_acknowledge(outbox, received));
    if (outbox->current) {
        rp_packet_queue_push(&outbox->kept, outbox->current);
    }
    rp_packet_queue_prepend(&outbox->waiting, &outbox->kept);
    outbox->current = NULL;
    outbox->offset = 0;
    outbox->sent = received;
    return RP_OK;
}
