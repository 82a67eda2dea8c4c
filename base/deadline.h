/* When a piece of work is to give up. The work looks for itself, now and then. */
#ifndef RP_BASE_DEADLINE_H
#define RP_BASE_DEADLINE_H

#include "base/clock.h"
#include "base/status.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdbool.h>

/* The functions take NULL for no deadline. */
typedef struct rp_deadline {
    const char *name; /* of the limit */
    uint64_t limit_ms;
    int64_t end_ns;
    const atomic_bool *abandoned; /* ends the time early */
} rp_deadline;

static inline rp_deadline rp_deadline_start(const char *name, uint64_t limit_ms,
                                            const atomic_bool *abandoned) {
    return (rp_deadline){name, limit_ms, rp_after_ms(limit_ms), abandoned};
}

/* Once it is true, it stays so. */
static inline bool rp_deadline_has_passed(const rp_deadline *deadline) {
    return deadline && (*deadline->abandoned || rp_now_ns() >= deadline->end_ns);
}

static inline RP_MUST_USE rp_status rp_deadline_error(const rp_deadline *deadline) {
    return *deadline->abandoned
               ? rp_fail(RP_UNAVAILABLE, "the session was abandoned")
               : rp_fail(RP_LIMIT_EXCEEDED, "it needs longer than the limit %s, %" PRIu64 " ms",
                         deadline->name, deadline->limit_ms);
}

static inline RP_MUST_USE rp_status rp_deadline_check(const rp_deadline *deadline) {
    return rp_deadline_has_passed(deadline) ? rp_deadline_error(deadline) : RP_OK;
}

#endif
