/* Making a failing case smaller. */
#ifndef RP_TESTS_FUZZ_SHRINK_H
#define RP_TESTS_FUZZ_SHRINK_H

#include "tests/fuzz/case.h"

/* Consumes `c`, and returns the smallest case for which `still_fails` was found to hold, or `c`. It
 * tries no further edit after `seconds`. */
fuzz_case *case_shrink(fuzz_case *c, bool (*still_fails)(void *context, const fuzz_case *c),
                       void *context, int seconds);

#endif
