/* Any bytes as a .npy file. An array that loads must have the bytes that follow the header, in some
 * order, and must survive saving. */
#include "reprise/tensor_file.h"
#include "tests/libfuzzer/tensor_files.h"

void make_seeds(void) {
    add_sample_seeds("tensors/*.npy");
}

static size_field header_size_field(const uint8_t *data, size_t size) {
    return (size_field){.offset = 8, .width = size > 6 && data[6] == 1 ? 2 : 4};
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_tensor_file(header_size_field(data, size), data, size, capacity, seed);
}

/* Any byte but 0 is the same bool. */
static bool is_permutation(rp_dtype dtype, const uint8_t *a, const uint8_t *b, size_t size) {
    int64_t surplus[256] = {0};
    for (size_t i = 0; i < size; i++) {
        surplus[dtype == RP_BOOL ? a[i] != 0 : a[i]]++;
        surplus[dtype == RP_BOOL ? b[i] != 0 : b[i]]--;
    }
    return memcmp(surplus, (int64_t[256]){0}, sizeof surplus) == 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_array array;
    if (is_refusal(rp_npy_load(path_with(data, size), &array))) {
        return 0;
    }
    reach("loaded");
    size_t bytes = check_array(&array);
    size_field field = header_size_field(data, size);
    size_t header = 0;
    memcpy(&header, data + field.offset, field.width);
    CHECK(field.offset + field.width + header + bytes == size);
    CHECK(is_permutation(array.dtype, array.data, data + size - bytes, bytes));

    rp_array again;
    must(rp_npy_save(scratch_file(), &array));
    must(rp_npy_load(scratch_file(), &again));
    CHECK(same_array(&array, &again));
    rp_array_release(&again);
    rp_array_release(&array);
    return 0;
}
