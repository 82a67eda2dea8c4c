/* Memory for a back end to misuse: poisoned, between guard bands and inaccessible pages. */
#ifndef RP_TESTS_FUZZ_BUFFER_H
#define RP_TESTS_FUZZ_BUFFER_H

#include "tests/fuzz/common.h"

typedef struct buffer {
    uint8_t *data;
    size_t size;
    uint8_t *region; /* the accessible pages */
    size_t region_size;
    uint8_t poison;
} buffer;

/* At times it lies as close to one of the inaccessible pages as its alignment allows. */
buffer buffer_create(dice *d, size_t size, uint8_t poison);
void buffer_release(buffer *b);
void buffer_forbid_writes(const buffer *b);

/* Whether a byte of the bands has changed, and the first such byte's offset from the data. */
bool buffer_is_breached(const buffer *b, int64_t *out_offset);

#endif
