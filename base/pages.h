/* Memory for the elements of tensors. A large block lies on huge pages of its own, which go back to
 * the system when it is freed. */
#ifndef RP_BASE_PAGES_H
#define RP_BASE_PAGES_H

#include <stddef.h>

/* Not cleared; NULL if there is none. `alignment` is a power of two, at most a page. */
void *rp_pages_allocate(size_t size, size_t alignment);

/* For a new block of which only the start may ever be used: no huge page will reach past that. */
void rp_pages_expect_use(void *data, size_t size, size_t used);

/* Says that nothing will read `length` bytes of the block from `offset` on. */
void rp_pages_forget(void *data, size_t size, size_t offset, size_t length);

/* `size` is the one that it was allocated with. Accepts NULL. */
void rp_pages_free(void *data, size_t size);

#endif
