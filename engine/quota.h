/* How much of something one session may hold. */
#ifndef RP_ENGINE_QUOTA_H
#define RP_ENGINE_QUOTA_H

#include "base/status.h"

#include <inttypes.h>

/* All zero is no limit. */
typedef struct rp_quota {
    const char *name; /* of the limit */
    uint64_t limit;
    uint64_t used;
} rp_quota;

static inline RP_MUST_USE rp_status rp_quota_take(rp_quota *quota, uint64_t amount) {
    if (quota->limit && amount > quota->limit - quota->used) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "the session holds %" PRIu64 " and needs %" PRIu64
                       " more, but the limit %s is %" PRIu64,
                       quota->used, amount, quota->name, quota->limit);
    }
    quota->used += amount;
    return RP_OK;
}

static inline void rp_quota_give(rp_quota *quota, uint64_t amount) {
    quota->used -= amount;
}

#endif
