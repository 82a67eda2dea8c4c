#include "common/progress.h"

#include "common/timing.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    BAR_WIDTH = 24,
    REDRAW_MS = 100
};

static double next_draw_ms;
static bool is_drawn;

bool progress_due(void) {
    double now = now_ms();
    if (now < next_draw_ms) {
        return false;
    }
    next_draw_ms = now + REDRAW_MS;
    return isatty(STDERR_FILENO);
}

static int terminal_width(void) {
    struct winsize size = {0};
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void progress_draw(int64_t done, int64_t total, const char *note_format, ...) {
    static const char filled[BAR_WIDTH + 1] = "========================";
    char line[256];
    int length = snprintf(line, sizeof line, "[%-*.*s] %" PRId64 "/%" PRId64 "  ", BAR_WIDTH,
                          (int)(BAR_WIDTH * (double)done / (double)total), filled, done, total);
    va_list values;
    va_start(values, note_format);
    vsnprintf(line + length, sizeof line - (size_t)length, note_format, values);
    va_end(values);
    fprintf(stderr, "\r%.*s\033[K", terminal_width() - 1, line);
    is_drawn = true;
}

void progress_clear(void) {
    if (is_drawn) {
        fputs("\r\033[K", stderr);
        is_drawn = false;
        next_draw_ms = 0;
    }
}
