#include "base/map.h"

#include "tests/support/check.h"

TestSuite(map, .timeout = 300);

static size_t released;

static void count_release(void *value) {
    (void)value;
    released++;
}

Test(map, an_empty_map_has_nothing) {
    rp_map map = {0};
    cr_assert_null(rp_map_find(&map, 1));
    cr_assert_null(rp_map_remove(&map, 1));
    rp_map_release(&map, count_release);
    cr_assert_eq(released, 0);
}

Test(map, agrees_with_an_array_through_random_insertions_and_removals) {
    enum {
        KEYS = 500
    };
    static bool present[KEYS];
    rp_map map = {0};
    size_t count = 0;
    uint64_t random = 1;
    for (int step = 0; step < 100000; step++) {
        random = random * UINT64_C(6364136223846793005) + 1;
        size_t index = (random >> 33) % KEYS;
        uint64_t key = (index + 1) << (index % 2 ? 40 : 0);
        cr_assert_eq(rp_map_find(&map, key), present[index] ? &present[index] : NULL);
        if (present[index]) {
            cr_assert_eq(rp_map_remove(&map, key), &present[index]);
            count--;
        } else {
            CHECK_OK(rp_map_insert(&map, key, &present[index]));
            count++;
        }
        present[index] = !present[index];
        cr_assert_eq(map.count, count);
        cr_assert_null(rp_map_find(&map, 0));
    }
    rp_map_release(&map, count_release);
    cr_assert_eq(released, count);
}
