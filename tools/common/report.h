/* How a program gives its result, and ends. */
#ifndef RP_TOOLS_COMMON_REPORT_H
#define RP_TOOLS_COMMON_REPORT_H

#include <reprise/status.h>

#include <jansson.h>

/* Consumes `status`, prints it if it is an error, and gives the exit code. Output that could not be
 * written is an error too. */
int finish(const char *command, rp_status status);

/* Prints `value` on one line and releases it. NULL, from a failed json_pack, is an error. */
RP_MUST_USE rp_status print_json(json_t *value);

/* A number; or "NaN", "Infinity" or "-Infinity", for which JSON has none. */
json_t *json_from_double(double value);

/* A string, with ? for each byte beyond ASCII if the path is not UTF-8. */
json_t *json_from_path(const char *path);

/* Fails now if saving to `path` is bound to fail later, when there is work to lose. Accepts NULL.
 */
RP_MUST_USE rp_status check_can_save(const char *path);

static inline rp_status out_of_memory(void) {
    return rp_fail(RP_OUT_OF_MEMORY, "out of memory");
}

#endif
