#ifndef RP_BASE_STATUS_H
#define RP_BASE_STATUS_H

#include "reprise/status.h"

/* Allocates nothing. */
RP_MUST_USE __attribute__((returns_nonnull)) rp_status rp_out_of_memory(void);

RP_MUST_USE rp_status rp_status_copy(rp_status status);

/* Fails with "<function>: <argument> is NULL" in the public function that uses it. */
#define RP_REQUIRE(argument)                                                                       \
    do {                                                                                           \
        if (!(argument)) {                                                                         \
            return rp_fail(RP_INVALID_ARGUMENT, "%s: %s is NULL", __func__, #argument);            \
        }                                                                                          \
    } while (0)

#endif
