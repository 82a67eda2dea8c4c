#include "tests/libfuzzer/tensor_files.h"

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

const char *path_with(const uint8_t *data, size_t size) {
    static int descriptor = -1;
    static char path[32];
    if (descriptor < 0) {
        descriptor = memfd_create("input", MFD_CLOEXEC);
        snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    }
    CHECK(pwrite(descriptor, data, size, 0) == (ssize_t)size);
    CHECK(ftruncate(descriptor, (off_t)size) == 0);
    return path;
}

size_t mutate_tensor_file(size_field field, uint8_t *data, size_t size, size_t capacity,
                          unsigned seed) {
    dice d = {seed};
    size_t start = field.offset + field.width;
    uint64_t header = 0;
    if (size >= start) {
        memcpy(&header, data + field.offset, field.width);
    }
    if (header == 0 || header > size - start || size >= capacity || chance(&d, 15)) {
        return LLVMFuzzerMutate(data, size, capacity);
    }
    size_t end = start + header;
    size_t elements = size - end;
    if (chance(&d, 15)) {
        return end + LLVMFuzzerMutate(data + end, elements, capacity - end);
    }
    memmove(data + capacity - elements, data + end, elements);
    header = LLVMFuzzerMutate(data + start, header, capacity - elements - start);
    memmove(data + start + header, data + capacity - elements, elements);
    memcpy(data + field.offset, &header, field.width);
    return start + header + elements;
}

/* Under AddressSanitizer, the usable size is the size that was asked for. */
size_t check_array(const rp_array *array) {
    size_t bytes = 0;
    must(rp_array_measure(array->dtype, array->shape, &bytes));
    CHECK(malloc_usable_size(array->data) == (bytes ? bytes : 1));
    return bytes;
}

bool same_array(const rp_array *a, const rp_array *b) {
    return a->dtype == b->dtype && a->shape.rank == b->shape.rank &&
           memcmp(a->shape.extents, b->shape.extents, (size_t)a->shape.rank * sizeof(rp_dim)) ==
               0 &&
           memcmp(a->data, b->data, rp_array_bytes(a)) == 0;
}
