#include "base/log.h"

#include "base/arithmetic.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char *const level_names[] = {"off", "error", "warning", "info", "debug"};
static size_t threshold = RP_LOG_WARNING;

static void read_threshold(void) {
    const char *setting = getenv("REPRISE_LOG");
    if (!setting || !*setting) {
        return;
    }
    for (size_t level = 0; level < RP_COUNT_OF(level_names); level++) {
        if (strcmp(setting, level_names[level]) == 0) {
            threshold = level;
            return;
        }
    }
    fprintf(stderr, "reprise: warning: REPRISE_LOG=%s is not off, error, warning, info or debug\n",
            setting);
}

bool rp_log_enabled(rp_log_level level) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_threshold);
    return level <= threshold;
}

void rp_log_line(rp_log_level level, const char *format, ...) {
    if (!rp_log_enabled(level)) {
        return;
    }
    char line[1024];
    va_list values;
    va_start(values, format);
    vsnprintf(line, sizeof line, format, values);
    va_end(values);
    fprintf(stderr, "reprise: %s: %s\n", level_names[level], line);
}
