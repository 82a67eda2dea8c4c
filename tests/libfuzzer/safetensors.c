/* Any bytes as a safetensors file. The tensors of one that loads must fill it, and must survive
 * saving. */
#include "base/archive.h"
#include "tests/libfuzzer/tensor_files.h"

void make_seeds(void) {
    add_sample_seeds("*.safetensors");
    add_sample_seeds("tensors/*.safetensors");
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    return mutate_tensor_file((size_field){.width = 8}, data, size, capacity, seed);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    rp_archive *archive = NULL;
    if (is_refusal(rp_archive_load(path_with(data, size), &archive))) {
        return 0;
    }
    reach("loaded");
    rp_archive *again = NULL;
    must(rp_archive_save(archive, scratch_file()));
    must(rp_archive_load(scratch_file(), &again));
    CHECK(rp_archive_count(again) == rp_archive_count(archive));
    CHECK(json_equal(again->metadata, archive->metadata));

    uint64_t header = 0;
    memcpy(&header, data, sizeof header);
    size_t filled = sizeof header + header;
    for (size_t i = 0; i < rp_archive_count(archive); i++) {
        const char *name = rp_archive_name(archive, i);
        const rp_array *array = rp_archive_find(archive, name);
        const rp_array *saved = rp_archive_find(again, name);
        CHECK(array && saved);
        filled += check_array(array);
        CHECK(same_array(array, saved));
    }
    CHECK(filled == size);
    rp_archive_release(again);
    rp_archive_release(archive);
    return 0;
}
