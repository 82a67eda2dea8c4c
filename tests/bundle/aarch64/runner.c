/* Built for aarch64 with the engine's own loader: runs the launches of a script. */
#include "base/file.h"
#include "compiler/tiling.h"
#include "engine/cpu/loader.h"
#include "engine/cpu/machine.h"
#include "tests/bundle/aarch64/script.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MOST_KERNELS = 256,
    MOST_WORDS = 256
};

static rp_kernel_function *functions[MOST_KERNELS];

/* In two parts, as two threads would. */
static void run_launch(rp_reader *script, uint32_t kernel_count, char *memory, char *scratch) {
    rp_kernel_function *function = functions[rp_read_index(script, kernel_count)];
    int64_t tasks = (int64_t)rp_read_varint(script);
    uint64_t words[2 * MOST_WORDS];
    uint64_t *word = words;
    for (uint32_t left = rp_read_index(script, MOST_WORDS); left > 0; left--) {
        *word++ = (uintptr_t)memory + rp_read_varint(script);
    }
    for (uint32_t left = rp_read_index(script, MOST_WORDS); left > 0; left--) {
        *word++ = rp_read_varint(script);
    }
    const int64_t ends[] = {0, tasks / 2, tasks};
    for (int part = 0; part < 2 && !script->failed; part++) {
        memset(scratch, 0, RP_SCRATCH_HEADER);
        if (ends[part] < ends[part + 1]) {
            function(words, ends[part], ends[part + 1], scratch);
        }
    }
}

static rp_status run(rp_writer *bytes) {
    RP_TRY(rp_file_read(SCRIPT_FILE, bytes));
    rp_reader script = rp_reader_of(bytes->data, bytes->size);
    rp_bytes objects[MOST_KERNELS];
    uint32_t kernel_count = rp_read_index(&script, MOST_KERNELS);
    for (uint32_t i = 0; i < kernel_count; i++) {
        objects[i] = rp_read_sized(&script);
    }
    RP_TRY(rp_image_load(objects, kernel_count, &(rp_image){0}, functions));
    char *memory =
        mmap(NULL, MEMORY_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, open(MEMORY_FILE, O_RDWR), 0);
    if (memory == MAP_FAILED) {
        return rp_fail(RP_IO_ERROR, "cannot map the memory");
    }
    char *scratch = memory + rp_read_varint(&script);
    rp_float_mode_reset();
    for (uint32_t left = rp_read_count(&script); left > 0; left--) {
        run_launch(&script, kernel_count, memory, scratch);
    }
    return script.failed || script.left ? rp_fail(RP_CORRUPT, "the script is malformed") : RP_OK;
}

int main(void) {
    rp_writer script = {0};
    rp_status status = run(&script);
    if (status) {
        puts(rp_status_message(status));
    }
    rp_writer_release(&script);
    return status ? 1 : 0;
}
