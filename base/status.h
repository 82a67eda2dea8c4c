#ifndef RP_BASE_STATUS_H
#define RP_BASE_STATUS_H

#include "reprise/status.h"

/* Allocates nothing. */
RP_MUST_USE __attribute__((returns_nonnull)) rp_status rp_out_of_memory(void);

RP_MUST_USE rp_status rp_status_copy(rp_status status);

/* The static analyzer ignores returns_nonnull, and would follow paths on which a failure is RP_OK.
 */
#if defined(__clang_analyzer__) && !defined(RP_DEFINES_STATUS)
static inline rp_status rp_not_ok(rp_status status) {
    __builtin_assume(status != RP_OK);
    return status;
}
#define rp_fail(...) rp_not_ok(rp_fail(__VA_ARGS__))
#define rp_out_of_memory() rp_not_ok(rp_out_of_memory())
#endif

/* Fails with "<function>: <argument> is NULL" in the public function that uses it. */
#define RP_REQUIRE(argument)                                                                       \
    do {                                                                                           \
        if (!(argument)) {                                                                         \
            return rp_fail(RP_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #argument);            \
        }                                                                                          \
    } while (0)

/* Consumes both, and gives the first that is an error. */
static inline RP_MUST_USE rp_status rp_status_first(rp_status first, rp_status second) {
    rp_status_free(first ? second : RP_OK);
    return first ? first : second;
}

#endif
