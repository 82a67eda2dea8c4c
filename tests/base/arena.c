#include "base/arena.h"
#include "base/interner.h"
#include "tests/support/check.h"

TestSuite(arena, .timeout = 300);

static void run_guarded(rp_status (*body)(void *)) {
    rp_arena arena = {0};
    CHECK_OK(rp_arena_guard(&arena, body, &arena));
    rp_arena_release(&arena);
}

static rp_status allocate_many_sizes(void *arena) {
    for (size_t size = 0; size < 10000000; size = size * 3 + 1) {
        uint8_t *memory = RP_NEW(arena, uint8_t, size);
        cr_assert_eq((uintptr_t)memory % 16, 0);
        cr_assert(size == 0 || (memory[0] == 0 && memcmp(memory, memory + 1, size - 1) == 0));
        memset(memory, 0xff, size);
    }
    cr_assert_str_eq(rp_arena_format(arena, "%s %d", "op", 7), "op 7");
    return RP_OK;
}

Test(arena, memory_is_zeroed_and_aligned) {
    run_guarded(allocate_many_sizes);
}

static rp_status allocate_too_much(void *arena) {
    rp_arena_allocate(arena, SIZE_MAX / 2, 4);
    return RP_OK;
}

static rp_status catch_then_throw(void *arena) {
    CHECK_FAILS(rp_arena_guard(arena, allocate_too_much, arena), RP_OUT_OF_MEMORY, "memory");
    rp_arena_throw(arena, rp_fail(RP_LIMIT_EXCEEDED, "outer"));
}

Test(arena, a_throw_reaches_the_innermost_guard_and_the_arena_stays_usable) {
    rp_arena arena = {0};
    CHECK_FAILS(rp_arena_guard(&arena, catch_then_throw, &arena), RP_LIMIT_EXCEEDED, "outer");
    CHECK_OK(rp_arena_guard(&arena, allocate_many_sizes, &arena));
    rp_arena_release(&arena);
}

static rp_status push_from_itself(void *arena) {
    rp_indices vector = {0};
    RP_PUSH(arena, &vector, 0);
    while (vector.count < 1000) {
        RP_PUSH(arena, &vector, vector.items[vector.count - 1] + 2);
    }
    for (uint32_t i = 0; i < vector.count; i++) {
        cr_assert_eq(vector.items[i], 2 * i);
    }
    return RP_OK;
}

Test(arena, a_vector_keeps_its_items_as_it_grows) {
    run_guarded(push_from_itself);
}

static rp_status intern_many(void *arena) {
    rp_interner interner = {0};
    cr_assert_eq(rp_interner_find(&interner, "", 0), RP_NONE);
    for (uint32_t key = 0; key < 5000; key++) {
        cr_assert_eq(rp_intern(arena, &interner, &key, sizeof key, key + 1), key + 1);
    }
    for (uint32_t key = 0; key < 5000; key++) {
        cr_assert_eq(rp_intern(arena, &interner, &key, sizeof key, 0), key + 1);
        cr_assert_eq(rp_interner_find(&interner, &key, sizeof key), key + 1);
        cr_assert_eq(rp_interner_find(&interner, &key, sizeof key - 1), RP_NONE);
    }
    cr_assert_eq(rp_intern(arena, &interner, "", 0, 9), 9);
    cr_assert_eq(rp_interner_find(&interner, "", 0), 9);
    return RP_OK;
}

Test(arena, an_interner_keeps_the_first_number_of_each_key) {
    run_guarded(intern_many);
}
