/* The library's only way to print: lines on standard error, filtered by REPRISE_LOG (off, error,
 * warning, info or debug; warning by default). */
#ifndef RP_BASE_LOG_H
#define RP_BASE_LOG_H

#include "reprise/status.h"

#include <stdbool.h>

typedef enum rp_log_level {
    RP_LOG_ERROR = 1,
    RP_LOG_WARNING,
    RP_LOG_INFO,
    RP_LOG_DEBUG,
} rp_log_level;

bool rp_log_enabled(rp_log_level level);
RP_PRINTF(2) void rp_log_line(rp_log_level level, const char *format, ...);

#endif
