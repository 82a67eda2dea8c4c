/* Where a device's bytes lie, and how they get there and back. The engine does arithmetic on a
 * medium's addresses, but never follows one. Any thread may call these functions.
 *
 * A call may return before its work is done. All work takes effect in the order of the calls, runs
 * of the device's programs included, and host memory is the caller's again once a call returns. */
#ifndef RP_ENGINE_MEDIUM_H
#define RP_ENGINE_MEDIUM_H

#include "base/status.h"

#include <stdbool.h>
#include <stdint.h>

/* The workspace and the device's own allocations start at a multiple of this. A tensor may be a
 * view or host memory, so it is aligned only for its elements. Every address is valid, even if
 * empty. */
#define RP_TENSOR_ALIGNMENT 64

typedef struct rp_medium rp_medium;

struct rp_medium {
    bool is_host; /* its addresses are the host's own */
    uint64_t (*total_bytes)(rp_medium *medium);

    /* `size` is not 0. */
    rp_status (*allocate)(rp_medium *medium, size_t size, char **out_data);
    void (*free)(rp_medium *medium, char *data, size_t size);

    rp_status (*write)(rp_medium *medium, char *to, const void *from_host, size_t size);
    rp_status (*read)(rp_medium *medium, void *to_host, const char *from, size_t size);
    /* The two may overlap. */
    rp_status (*copy)(rp_medium *medium, char *to, const char *from, size_t size);
    rp_status (*clear)(rp_medium *medium, char *to, size_t size);

    /* Until all work so far is done. */
    rp_status (*wait)(rp_medium *medium);
};

rp_medium *rp_host_medium(void);

#endif
