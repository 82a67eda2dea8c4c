#include "base/arena.h"

#include "base/arithmetic.h"
#include "base/deadline.h"

#include <assert.h>
#include <sanitizer/asan_interface.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = 16,
    SMALLEST_BLOCK = 8 << 10,
    LARGEST_BLOCK = 1 << 20,
    LARGEST_KEPT = 64 << 20,
};

struct rp_arena_block {
    _Alignas(ALIGNMENT) struct rp_arena_block *previous;
};

static void free_blocks_after(rp_arena *arena, const struct rp_arena_block *last) {
    while (arena->blocks != last) {
        struct rp_arena_block *block = arena->blocks;
        arena->blocks = block->previous;
        free(block);
    }
}

void rp_arena_release(rp_arena *arena) {
    free_blocks_after(arena, NULL);
    *arena = (rp_arena){0};
}

rp_status rp_arena_guard(rp_arena *arena, rp_status (*body)(void *), void *context) {
    jmp_buf *outer = arena->guard;
    jmp_buf here;
    arena->guard = &here;
    if (_setjmp(here) != 0) {
        arena->guard = outer;
        return arena->thrown;
    }
    rp_status status = body(context);
    arena->guard = outer;
    return status;
}

void rp_arena_throw(rp_arena *arena, rp_status status) {
    arena->thrown = status;
    _longjmp(*arena->guard, 1);
}

static bool add_block(rp_arena *arena, size_t size) {
    struct rp_arena_block *block = calloc(1, sizeof *block + size);
    if (!block) {
        return false;
    }
    block->previous = arena->blocks;
    arena->blocks = block;
    arena->next = (char *)(block + 1);
    arena->left = size;
    arena->total += size;
    ASAN_POISON_MEMORY_REGION(arena->next, size);
    return true;
}

void rp_arena_keep(rp_arena *arena) {
    arena->kept_blocks = arena->blocks;
    arena->kept_bytes = arena->total - arena->left;
}

/* If more blocks have been needed, one takes their place that would have been enough. */
void rp_arena_rewind(rp_arena *arena) {
    size_t room = arena->total - arena->kept_bytes;
    size_t used = room - arena->left;
    if (arena->blocks != arena->kept_blocks) {
        free_blocks_after(arena, arena->kept_blocks);
        arena->total = arena->kept_bytes;
        arena->left = 0;
        add_block(arena, room <= LARGEST_KEPT ? room : SMALLEST_BLOCK);
        rp_arena_keep(arena);
    } else if (used > 0) {
        arena->next -= used;
        arena->left = room;
        ASAN_UNPOISON_MEMORY_REGION(arena->next, used);
        memset(arena->next, 0, used);
        ASAN_POISON_MEMORY_REGION(arena->next, used);
    }
}

void rp_arena_reset(rp_arena *arena) {
    bool is_one_block = arena->blocks && !arena->blocks->previous && arena->total <= LARGEST_KEPT;
    arena->kept_blocks = is_one_block ? arena->blocks : NULL;
    arena->kept_bytes = 0;
    rp_arena_rewind(arena);
}

/* Blocks double in size, so that small arenas stay small and large ones call malloc rarely. */
static void grow(rp_arena *arena, size_t at_least) {
    if (rp_deadline_has_passed(arena->deadline)) {
        rp_arena_throw(arena, rp_deadline_error(arena->deadline));
    }
    size_t size = (size_t)rp_clamp_i64((int64_t)arena->total, SMALLEST_BLOCK, LARGEST_BLOCK);
    if (!add_block(arena, size < at_least ? at_least : size)) {
        rp_arena_throw(arena, rp_out_of_memory());
    }
}

void *rp_arena_allocate(rp_arena *arena, size_t count, size_t size) {
    assert(arena->guard);
    size_t bytes = 0;
    if (!rp_checked_mul(count, size, &bytes) || bytes > SIZE_MAX / 4) {
        rp_arena_throw(arena, rp_out_of_memory());
    }
    size_t padded = (bytes / ALIGNMENT + 1) * ALIGNMENT;
    if (padded > arena->left) {
        grow(arena, padded);
    }
    void *memory = arena->next;
    arena->next += padded;
    arena->left -= padded;
    ASAN_UNPOISON_MEMORY_REGION(memory, bytes);
    return memory;
}

void *rp_arena_copy(rp_arena *arena, const void *items, size_t count, size_t size) {
    void *copy = rp_arena_allocate(arena, count, size);
    return count ? memcpy(copy, items, count * size) : copy;
}

char *rp_arena_format(rp_arena *arena, const char *format, ...) {
    va_list values;
    va_start(values, format);
    size_t size = (size_t)rp_max_i64(vsnprintf(NULL, 0, format, values), 0) + 1;
    va_end(values);
    char *text = rp_arena_allocate(arena, size, 1);
    va_start(values, format);
    vsnprintf(text, size, format, values);
    va_end(values);
    return text;
}

void *rp_arena_grow(rp_arena *arena, const void *items, uint32_t *capacity, size_t size) {
    if (*capacity > UINT32_MAX / 4) {
        rp_arena_throw(arena, rp_out_of_memory());
    }
    uint32_t larger = *capacity ? 2 * *capacity : 4;
    void *grown = rp_arena_allocate(arena, larger, size);
    if (*capacity) {
        memcpy(grown, items, *capacity * size);
    }
    *capacity = larger;
    return grown;
}
