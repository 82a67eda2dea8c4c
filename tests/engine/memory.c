#include "engine/memory.h"

#include "base/arithmetic.h"
#include "engine/backend.h"
#include "tests/support/check.h"

#include <string.h>

TestSuite(memory, .timeout = 60);

Test(memory, buffers_of_every_size_are_aligned_writable_and_counted) {
    static const size_t sizes[] = {0, 1, 63, 4096, (2 << 20) - 1, 2 << 20, (5 << 20) + 3};
    rp_memory memory;
    rp_memory_initialize(&memory, 0);
    for (size_t index = 0; index < RP_COUNT_OF(sizes); index++) {
        rp_buffer *buffer = NULL;
        CHECK_OK(rp_buffer_create(&memory, sizes[index], &buffer));
        cr_assert_not_null(buffer->data);
        cr_assert_eq((uintptr_t)buffer->data % RP_TENSOR_ALIGNMENT, 0);
        memset(buffer->data, 1, sizes[index]);
        rp_buffer_release(rp_buffer_retain(buffer));
        cr_assert_eq(memory.live_bytes, sizes[index]);
        rp_buffer_release(buffer);
        cr_assert_eq(memory.live_bytes, 0);
    }
}

Test(memory, the_limit_holds_for_all_buffers_together) {
    rp_memory memory = {.limit = 100};
    rp_buffer *first = NULL;
    rp_buffer *second = NULL;
    CHECK_OK(rp_buffer_create(&memory, 60, &first));
    CHECK_FAILS(rp_buffer_create(&memory, 41, &second), RP_OUT_OF_MEMORY, "41", "60", "100");
    CHECK_FAILS(rp_buffer_create(&memory, SIZE_MAX, &second), RP_OUT_OF_MEMORY, "out of memory");
    CHECK_OK(rp_buffer_create(&memory, 40, &second));
    rp_buffer_release(first);
    rp_buffer_release(second);
}

Test(memory, what_the_system_refuses_is_not_counted) {
    rp_memory memory = {.limit = UINT64_MAX};
    rp_buffer *buffer = NULL;
    CHECK_FAILS(rp_buffer_create(&memory, (size_t)1 << 60, &buffer), RP_OUT_OF_MEMORY, "refused");
    cr_assert_eq(memory.live_bytes, 0);
}
