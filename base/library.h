/* Shared libraries that are loaded on first need, and called through a table. For a list
 *
 *     #define FUNCTIONS(X) X(first) X(second)
 *
 * `struct { FUNCTIONS(RP_LIBRARY_FIELD) }` is such a table, and `{FUNCTIONS(RP_LIBRARY_NAME)}` has
 * its names. Both follow a header that renames a function by a macro. */
#ifndef RP_BASE_LIBRARY_H
#define RP_BASE_LIBRARY_H

#include "base/status.h"

#include <stdbool.h>

#define RP_QUOTE(text) #text
#define RP_QUOTE_EXPANDED(text) RP_QUOTE(text)
#define RP_LIBRARY_FIELD(function) __typeof__(function) *(function);
#define RP_LIBRARY_NAME(function) RP_QUOTE_EXPANDED(function),

typedef struct rp_library {
    const char *file;
    const char *folder; /* where to look if the system does not find it; may be NULL */
    const char *const *names;
    size_t count;
    void *table;
    bool loaded;
} rp_library;

/* Fills the table, unless an earlier call has. The library is never unloaded. Any thread may call
 * it.
 */
RP_MUST_USE rp_status rp_library_load(rp_library *library);

#endif
