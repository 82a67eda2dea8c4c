#include "base/arena.h"
#include "tests/support/check.h"

TestSuite(arena_rewind, .timeout = 300);

typedef struct filling {
    rp_arena arena;
    int pieces;
    uint8_t byte;
    uint8_t *last;
} filling;

static rp_status fill(void *context) {
    static const uint8_t zeros[1000];
    filling *f = context;
    for (int i = 0; i < f->pieces; i++) {
        f->last = RP_NEW(&f->arena, uint8_t, sizeof zeros);
        cr_assert_eq(memcmp(f->last, zeros, sizeof zeros), 0);
        memset(f->last, f->byte, sizeof zeros);
    }
    return RP_OK;
}

Test(arena_rewind, what_is_kept_stays_and_the_rest_is_used_again) {
    for (int pieces = 0; pieces < 200; pieces = 3 * pieces + 1) {
        filling f = {.pieces = 20, .byte = 1};
        CHECK_OK(rp_arena_guard(&f.arena, fill, &f));
        const uint8_t *kept = f.last;
        rp_arena_keep(&f.arena);
        f.pieces = pieces;
        f.byte = 2;
        size_t total = 0;
        for (int round = 0; round < 5; round++) {
            CHECK_OK(rp_arena_guard(&f.arena, fill, &f));
            total = round == 0 ? f.arena.total : total;
            rp_arena_rewind(&f.arena);
            cr_assert_eq(f.arena.total, total);
            cr_assert(kept[0] == 1 && kept[999] == 1);
        }
        rp_arena_reset(&f.arena);
        cr_assert_eq(f.arena.left, total);
        CHECK_OK(rp_arena_guard(&f.arena, fill, &f));
        rp_arena_release(&f.arena);
    }
}
