#ifndef RP_BASE_FOREVER_H
#define RP_BASE_FOREVER_H

/* For memory that must never be freed or used again. It stays reachable, so it is no leak. */
void rp_keep_forever(void *memory);

#endif
