#include "tests/fuzz/buffer.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* BARRIER is a whole number of pages on every machine. */
enum {
    BAND = 256,
    BARRIER = 64 << 10
};

buffer buffer_create(dice *d, size_t size, uint8_t poison) {
    int64_t padded = rp_round_up(rp_max_i64((int64_t)size, 1), RP_TENSOR_ALIGNMENT);
    int64_t region = rp_round_up(padded + 2 * BAND, (int64_t)getpagesize());
    uint8_t *mapping =
        mmap(NULL, (size_t)region + 2 * BARRIER, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapping == MAP_FAILED ||
        mprotect(mapping + BARRIER, (size_t)region, PROT_READ | PROT_WRITE)) {
        must(rp_out_of_memory());
    }
    const int64_t offsets[] = {0, BAND, BAND + RP_TENSOR_ALIGNMENT, region - padded,
                               region - padded};
    buffer b = {
        .size = size, .region = mapping + BARRIER, .region_size = (size_t)region, .poison = poison};
    b.data = b.region + ONE_OF(d, offsets);
    memset(b.region, poison, b.region_size);
    return b;
}

void buffer_release(buffer *b) {
    if (b->region) {
        munmap(b->region - BARRIER, b->region_size + 2 * BARRIER);
    }
    *b = (buffer){0};
}

void buffer_forbid_writes(const buffer *b) {
    if (mprotect(b->region, b->region_size, PROT_READ)) {
        must(rp_out_of_memory());
    }
}

static bool find_change(const buffer *b, const uint8_t *from, const uint8_t *to,
                        int64_t *out_offset) {
    for (const uint8_t *byte = from; byte < to; byte++) {
        if (*byte != b->poison) {
            *out_offset = byte - b->data;
            return true;
        }
    }
    return false;
}

bool buffer_is_breached(const buffer *b, int64_t *out_offset) {
    return find_change(b, b->region, b->data, out_offset) ||
           find_change(b, b->data + b->size, b->region + b->region_size, out_offset);
}
