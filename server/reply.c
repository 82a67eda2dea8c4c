#include "server/reply.h"

#include <string.h>
#include <sys/mman.h>

#define HUGE_PAGE_BYTES ((size_t)2 << 20)

void rp_reply_release(rp_reply *reply) {
    rp_writer_release(&reply->bytes);
    rp_writer_release(&reply->lists);
}

/* Faults on small pages would take longer than receiving what fills them. */
static void ask_for_huge_pages(uint8_t *data, size_t size) {
    size_t skipped = -(uintptr_t)data % HUGE_PAGE_BYTES;
    if (size >= 2 * HUGE_PAGE_BYTES) {
        madvise(data + skipped, (size - skipped) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES,
                MADV_HUGEPAGE);
    }
}

void rp_reply_begin(rp_reply_assembly *assembly, rp_writer *bytes) {
    size_t head = 0;
    size_t elements = 0;
    if (!rp_message_measure_large((rp_bytes){bytes->data, bytes->size}, RP_REPLY_ARRAY, &head,
                                  &elements) ||
        head > sizeof assembly->head) {
        return;
    }
    assembly->head_size = head;
    memcpy(assembly->head, bytes->data, head);
    bytes->size -= head;
    memmove(bytes->data, bytes->data + head, bytes->size);
    rp_writer_reserve(bytes, elements - bytes->size);
    ask_for_huge_pages(bytes->data, bytes->capacity);
}

rp_status rp_reply_finish(rp_reply_assembly *assembly, rp_writer *bytes, rp_reply *out_reply) {
    const rp_bytes rest = {bytes->data, bytes->size};
    const rp_bytes head = {assembly->head, assembly->head_size};
    *out_reply = (rp_reply){.bytes = *bytes};
    *bytes = (rp_writer){0};
    assembly->head_size = 0;
    RP_TRY(rp_message_decode(head.size ? head : rest, &out_reply->lists, &out_reply->message));
    if (head.size) {
        out_reply->message.payload = rest;
    }
    return RP_OK;
}
