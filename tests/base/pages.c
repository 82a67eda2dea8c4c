#include "base/pages.h"

#include "base/archive.h"
#include "base/poison.h"
#include "tests/support/check.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(pages, .timeout = 300);

enum {
    MIB = 1 << 20
};

/* -1 if the page is not even mapped. */
static int is_resident(char *address) {
    unsigned char flags = 0;
    char *page = address - (uintptr_t)address % (uintptr_t)sysconf(_SC_PAGESIZE);
    return mincore(page, 1, &flags) == 0 ? flags & 1 : -1;
}

/* Under AddressSanitizer, every block comes from malloc. */
Test(pages, what_lies_beyond_the_expected_use_takes_no_memory, .disabled = RP_ADDRESS_SANITIZER) {
    char *block = rp_pages_allocate(6 * MIB, 64);
    cr_assert(block);
    rp_pages_expect_use(block, 6 * MIB, 3 * MIB);
    memset(block, 1, 3 * MIB);
    cr_assert_eq(is_resident(block + 3 * MIB - 1), 1);
    cr_assert_eq(is_resident(block + 4 * MIB - 1), 0);
    rp_pages_free(block, 6 * MIB);
}

Test(pages, a_discarded_array_goes_back_to_the_system, .disabled = RP_ADDRESS_SANITIZER) {
    rp_archive *archive = NULL;
    void *data = NULL;
    CHECK_OK(rp_archive_create(&archive));
    CHECK_OK(rp_archive_append(archive, "w", RP_U8, RP_SHAPE(3, MIB), &data));
    memset(data, 1, 3 * MIB);
    cr_assert_eq(is_resident(data), 1);
    rp_archive_discard(archive, "w");
    cr_assert_eq(is_resident(data), -1);
    rp_archive_release(archive);
}

Test(pages, so_does_one_of_many_small_arrays_from_a_file, .disabled = RP_ADDRESS_SANITIZER) {
    enum {
        COUNT = 9,
        BYTES = MIB / 4 + 1
    };
    rp_archive *archive = NULL;
    char *data[COUNT + 1];
    CHECK_OK(rp_archive_create(&archive));
    CHECK_OK(rp_archive_reserve(archive, COUNT, COUNT * BYTES));
    for (int i = 0; i <= COUNT; i++) { /* the last finds no room there */
        const char name[] = {(char)('a' + i), 0};
        CHECK_OK(rp_archive_append(archive, name, RP_U8, RP_SHAPE(BYTES), (void **)&data[i]));
        memset(data[i], i + 1, BYTES);
    }
    rp_archive_discard(archive, "b");
    cr_assert_eq(is_resident(data[1] + BYTES / 2), 0);
    cr_assert(data[0][BYTES - 1] == 1 && data[2][0] == 3);
    rp_archive_release(archive);
    cr_assert_eq(is_resident(data[0]), -1);
}
