/* Memory that is freed all at once, and growable arrays in it.
 *
 * Allocation never returns NULL. It is legal only inside rp_arena_guard, and when memory runs out
 * it unwinds to the innermost guard, so guarded code must own nothing that is not in the arena. */
#ifndef RP_BASE_ARENA_H
#define RP_BASE_ARENA_H

#include "base/status.h"

#include <setjmp.h>
#include <stdint.h>

/* All zero is an empty arena. */
typedef struct rp_arena {
    struct rp_arena_block *blocks;
    char *next;
    size_t left;
    size_t total;
    struct rp_arena_block *kept_blocks; /* these two as they were at rp_arena_keep */
    size_t kept_bytes;
    jmp_buf *guard;
    rp_status thrown;
    const struct rp_deadline *deadline; /* if set, growing after it has passed unwinds too */
} rp_arena;

void rp_arena_release(rp_arena *arena);
/* Empties it, but keeps memory for about as much as it has held. */
void rp_arena_reset(rp_arena *arena);
/* Rewinding takes back only what has been allocated since the last of these calls. */
void rp_arena_keep(rp_arena *arena);
void rp_arena_rewind(rp_arena *arena);

/* Returns what `body` returns, or what is thrown while it runs. */
RP_MUST_USE rp_status rp_arena_guard(rp_arena *arena, rp_status (*body)(void *), void *context);

/* Unwinds to the innermost guard. For running out of a resource, not for ordinary errors. */
_Noreturn void rp_arena_throw(rp_arena *arena, rp_status status);

/* Zeroed, and aligned for any scalar. */
__attribute__((returns_nonnull)) void *rp_arena_allocate(rp_arena *arena, size_t count,
                                                         size_t size);
__attribute__((returns_nonnull)) void *rp_arena_copy(rp_arena *arena, const void *items,
                                                     size_t count, size_t size);
RP_PRINTF(2) char *rp_arena_format(rp_arena *arena, const char *format, ...);

#define RP_NEW(arena, type, count) ((type *)rp_arena_allocate(arena, count, sizeof(type)))

/* All zero is an empty vector. Pushing may move the items. */
#define RP_VECTOR(type)                                                                            \
    struct {                                                                                       \
        type *items;                                                                               \
        uint32_t count;                                                                            \
        uint32_t capacity;                                                                         \
    }

typedef RP_VECTOR(uint32_t) rp_indices;

/* The item is evaluated first, so it may read the vector or push onto it. */
#define RP_PUSH(arena, vector, ...)                                                                \
    do {                                                                                           \
        __typeof__(*(vector)->items) rp_pushed = __VA_ARGS__;                                      \
        if ((vector)->count == (vector)->capacity) {                                               \
            (vector)->items =                                                                      \
                rp_arena_grow(arena, (vector)->items, &(vector)->capacity, sizeof rp_pushed);      \
        }                                                                                          \
        (vector)->items[(vector)->count++] = rp_pushed;                                            \
    } while (0)

/* The address of a new last item, to be filled where it lies. It is zero unless the vector has
 * shrunk. */
#define RP_APPEND(arena, vector)                                                                   \
    ((vector)->items = (vector)->count < (vector)->capacity                                        \
                           ? (vector)->items                                                       \
                           : rp_arena_grow(arena, (vector)->items, &(vector)->capacity,            \
                                           sizeof *(vector)->items),                               \
     &(vector)->items[(vector)->count++])

/* For an empty vector. */
#define RP_RESERVE(arena, vector, room)                                                            \
    ((vector)->items =                                                                             \
         rp_arena_allocate(arena, (vector)->capacity = (room), sizeof *(vector)->items))

#define RP_COPY_VECTOR(arena, to, from)                                                            \
    do {                                                                                           \
        (to)->items = rp_arena_copy(arena, (from)->items, (from)->count, sizeof *(to)->items);     \
        (to)->capacity = (to)->count = (from)->count;                                              \
    } while (0)

__attribute__((returns_nonnull)) void *rp_arena_grow(rp_arena *arena, const void *items,
                                                     uint32_t *capacity, size_t size);

/* The absence of an index. */
#define RP_NONE UINT32_MAX

#endif
