/* Any bytes as a kernel's object, which is loaded and never run. The linker sends the loader's
 * calls of mmap, mprotect and munmap through this file, which watches them. */
#include "compiler/compile.h"
#include "compiler/generate.h"
#include "engine/cpu/loader.h"
#include "tests/fuzz/case.h"
#include "tests/libfuzzer/harness.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

enum {
    SEED_GRAPHS = 12,
    LARGEST_SEED = 4096,
    MARGIN = 64 << 10, /* a whole number of pages on every machine */
};

/* Of the mapping that the loader made last. */
static int protection;
static int live_mappings;

void *__real_mmap(void *address, size_t size, int rights, int flags, int file, off_t offset);
int __real_mprotect(void *address, size_t size, int rights);
int __real_munmap(void *address, size_t size);

static void note_protection(int rights) {
    CHECK(!((rights & PROT_WRITE) && (rights & PROT_EXEC)));
    protection = rights;
}

/* AddressSanitizer knows no bounds of a mapping, so each gets poisoned margins. */
void *__wrap_mmap(void *address, size_t size, int rights, int flags, int file, off_t offset) {
    note_protection(rights);
    char *pages = __real_mmap(address, size + 2 * MARGIN, rights, flags, file, offset);
    CHECK(pages != MAP_FAILED);
    ASAN_POISON_MEMORY_REGION(pages, MARGIN);
    ASAN_POISON_MEMORY_REGION(pages + MARGIN + size, MARGIN);
    live_mappings++;
    return pages + MARGIN;
}

int __wrap_mprotect(void *address, size_t size, int rights) {
    note_protection(rights);
    return __real_mprotect(address, size, rights);
}

int __wrap_munmap(void *address, size_t size) {
    char *pages = (char *)address - MARGIN;
    ASAN_UNPOISON_MEMORY_REGION(pages, size + 2 * MARGIN);
    live_mappings--;
    return __real_munmap(pages, size + 2 * MARGIN);
}

static void add_kernel_seeds(const fuzz_case *c) {
    rp_compile_request request = {c->graph, c->trials[0].dims, .compiler_hash = rp_compiler_hash};
    rp_arena arena = {0};
    rp_compiled compiled;
    must(rp_target_find(NULL, &request.target));
    must(rp_compile(&request, &arena, &compiled));
    for (uint32_t i = 0; i < compiled.kernels.count && i < 2; i++) {
        rp_writer code = {0};
        rp_generation job = {&compiled.kernels.items[i], &code};
        must(rp_generate(&job, 1, request.target, RP_CODE_OBJECT, 1));
        if (code.size <= LARGEST_SEED) {
            add_seed(code.data, code.size);
        }
        rp_writer_release(&code);
    }
    rp_arena_release(&arena);
}

void make_seeds(void) {
    for (uint64_t seed = 1; seed <= SEED_GRAPHS; seed++) {
        fuzz_case *c = case_generate_small(seed);
        add_kernel_seeds(c);
        case_release(c);
    }
}

/* Where the function lies in the image, or -1 if the objects are refused. The loader calls that an
 * internal error, since its objects come from Reprise. */
static ptrdiff_t load(const rp_bytes *objects, size_t count, rp_image *out_image) {
    rp_kernel_function *functions[2] = {0};
    rp_status status = rp_image_load(objects, count, out_image, functions);
    if (status) {
        CHECK(strstr(rp_status_message(status), "cannot be loaded"));
        rp_status_free(status);
        return -1;
    }
    CHECK(protection == (PROT_READ | PROT_EXEC));
    for (size_t i = 0; i < count; i++) {
        CHECK((uintptr_t)functions[i] - (uintptr_t)out_image->pages < out_image->size);
        CHECK(i == 0 || (uintptr_t)functions[i] > (uintptr_t)functions[i - 1]);
    }
    return (uint8_t *)functions[0] - out_image->pages;
}

/* An object's code must depend neither on the image's address nor on the objects that follow it. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    const rp_bytes objects[2] = {{data, size}, {data, size}};
    rp_image alone = {0};
    rp_image twice = {0};
    ptrdiff_t place = load(objects, 1, &alone);
    CHECK(load(objects, 2, &twice) == place);
    if (place >= 0) {
        reach("loaded");
        CHECK(twice.size > alone.size && memcmp(alone.pages, twice.pages, alone.size) == 0);
    }
    rp_image_release(&twice);
    rp_image_release(&alone);
    CHECK(live_mappings == 0);
    return 0;
}
