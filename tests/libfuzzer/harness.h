/* What the libFuzzer targets share. Each is a program that takes libFuzzer's flags, and also
 * --seeds=FOLDER, which it fills with valid inputs before it starts. */
#ifndef RP_TESTS_LIBFUZZER_HARNESS_H
#define RP_TESTS_LIBFUZZER_HARNESS_H

#include "tests/fuzz/common.h"

/* libFuzzer's interface, whose own header is not on the path of other compilers. */
int LLVMFuzzerInitialize(int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

/* Each target defines this, and calls the next two from it. */
void make_seeds(void);
void add_seed(const void *data, size_t size);
/* The files under tests/data that match a pattern, of which there must be one. */
void add_sample_seeds(const char *pattern);

/* A finding: libFuzzer saves the input when the process aborts. */
#define CHECK(condition) ((condition) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))
_Noreturn void check_failed(const char *condition, const char *file, int line);

/* Consumes `status`. An error must be one line of text, and must not blame Reprise itself. */
bool is_refusal(rp_status status);

/* Counts an input that got this far. The counts are printed at exit. */
void reach(const char *stage);

static inline bool same_bytes(rp_bytes a, rp_bytes b) {
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

static inline rp_bytes content_of(const rp_writer *writer) {
    return (rp_bytes){writer->data, writer->size};
}

/* The name of a file under TMPDIR that this process may replace. It is removed at exit. */
const char *scratch_file(void);

#endif
