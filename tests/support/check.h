/* Assertions on statuses, and a folder for a test's files. */
#ifndef RP_TESTS_SUPPORT_CHECK_H
#define RP_TESTS_SUPPORT_CHECK_H

#include "reprise/status.h"

#include <criterion/criterion.h>

#define CHECK_OK(call) check_ok(call, #call, __FILE__, __LINE__)

/* The call fails with `code`, and its message holds each of the pieces of text that follow. */
#define CHECK_FAILS(call, code, ...)                                                               \
    check_fails(call, code, (const char *const[]){__VA_ARGS__, NULL}, #call, __FILE__, __LINE__)

void check_ok(rp_status status, const char *call, const char *file, int line);
void check_fails(rp_status status, rp_code code, const char *const *pieces, const char *call,
                 const char *file, int line);

/* A path in a folder of this test's own, which is removed when the test's process exits. */
const char *scratch_path(const char *name);

#endif
