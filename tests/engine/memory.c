#include "engine/memory.h"

#include "base/arithmetic.h"
#include "base/poison.h"
#include "engine/backend.h"
#include "tests/support/check.h"

#include <string.h>

static rp_memory memory;

static void set_up(void) {
    rp_memory_initialize(&memory, rp_host_medium(), 0);
}

static void tear_down(void) {
    rp_memory_release(&memory);
}

TestSuite(memory, .timeout = 300, .init = set_up, .fini = tear_down);

static rp_block *block_of(size_t size) {
    rp_block *block = NULL;
    CHECK_OK(rp_block_create(&memory, size, &block));
    return block;
}

Test(memory, blocks_of_every_size_are_aligned_writable_and_counted) {
    static const size_t sizes[] = {0, 1, 63, 4096, (2 << 20) - 1, 2 << 20, (5 << 20) + 3};
    for (size_t index = 0; index < RP_COUNT_OF(sizes); index++) {
        rp_block *block = block_of(sizes[index]);
        cr_assert_not_null(block->data);
        cr_assert_eq((uintptr_t)block->data % RP_TENSOR_ALIGNMENT, 0);
        memset(block->data, 1, sizes[index]);
        cr_assert_eq(memory.live_bytes, sizes[index]);
        rp_block_release(block);
        cr_assert_eq(memory.live_bytes, 0);
    }
    cr_assert_eq(memory.peak_bytes, (5 << 20) + 3);
}

Test(memory, a_reused_block_is_large_enough_and_wastes_at_most_an_eighth) {
    size_t misfits = 0;
    for (size_t size = 1; size < 70000; size++) {
        rp_block *block = block_of(size);
        misfits +=
            block->capacity < size || block->capacity > size + size / 8 + RP_TENSOR_ALIGNMENT;
        rp_block_release(block);
    }
    cr_assert_eq(misfits, 0);
    cr_assert_lt(memory.allocations, 100);
    cr_assert_eq(memory.allocations + memory.reuses, 69999);
    rp_memory_trim(&memory);
    cr_assert_eq(memory.pooled_bytes, 0);
}

Test(memory, the_pool_stays_bounded_when_no_size_comes_again) {
    for (size_t size = 1 << 20; size < 32 << 20; size += size / 7) {
        rp_block_release(block_of(size));
        cr_assert_leq(memory.pooled_bytes, RP_LEAST_POOL_BYTES);
    }
    cr_assert_eq(memory.reuses, 0);
}

Test(memory, the_limit_holds_for_all_blocks_together) {
    memory.limit = 100;
    rp_block *first = block_of(60);
    rp_block *second = NULL;
    CHECK_FAILS(rp_block_create(&memory, 41, &second), RP_OUT_OF_MEMORY, "41", "60", "100");
    CHECK_FAILS(rp_block_create(&memory, SIZE_MAX, &second), RP_OUT_OF_MEMORY, "out of memory");
    rp_block_release(block_of(40));
    rp_block_release(first);
    cr_assert_leq(memory.pooled_bytes, 100);
}

Test(memory, pooled_blocks_make_way_for_live_ones) {
    memory.limit = 10000;
    rp_block_release(block_of(8192));
    cr_assert_eq(memory.pooled_bytes, 8192);
    rp_block *block = block_of(4096);
    cr_assert_eq(memory.pooled_bytes, 0);
    rp_block_release(block);
}

Test(memory, what_the_system_refuses_empties_the_pool_and_is_not_counted) {
    memory.limit = UINT64_MAX;
    rp_block_release(block_of(100));
    rp_block *block = NULL;
    CHECK_FAILS(rp_block_create(&memory, (size_t)1 << 60, &block), RP_OUT_OF_MEMORY, "refused");
    cr_assert_eq(memory.live_bytes, 0);
    cr_assert_eq(memory.pooled_bytes, 0);
}

#if RP_ADDRESS_SANITIZER
Test(memory, the_sanitizer_sees_overruns_and_stale_use_of_pooled_blocks) {
    rp_block_release(block_of(1024));
    rp_block *block = block_of(1001);
    char *data = block->data;
    cr_assert_eq(memory.reuses, 1);
    cr_assert_eq(__asan_region_is_poisoned(data, 1024), data + 1001);
    rp_block_release(block);
    cr_assert(__asan_address_is_poisoned(data));
}
#endif
