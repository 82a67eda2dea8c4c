/* For the targets of the two tensor formats, both of which have a text header of a stated size. */
#ifndef RP_TESTS_LIBFUZZER_TENSOR_FILES_H
#define RP_TESTS_LIBFUZZER_TENSOR_FILES_H

#include "tests/libfuzzer/harness.h"

/* The name of a file in memory that has this content until the next call. */
const char *path_with(const uint8_t *data, size_t size);

/* Where a file states the size of its header, which follows. */
typedef struct size_field {
    size_t offset;
    size_t width;
} size_field;

/* Mostly mutates the header alone, or the elements alone, and keeps the stated size true. */
size_t mutate_tensor_file(size_field field, uint8_t *data, size_t size, size_t capacity,
                          unsigned seed);

/* Checks that a loaded array has memory for its shape and no more, and returns how much. */
size_t check_array(const rp_array *array);
bool same_array(const rp_array *a, const rp_array *b);

#endif
