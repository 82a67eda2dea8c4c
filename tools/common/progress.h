/* A progress bar on standard error, drawn only if that is a terminal. */
#ifndef RP_TOOLS_COMMON_PROGRESS_H
#define RP_TOOLS_COMMON_PROGRESS_H

#include <reprise/status.h>

#include <stdbool.h>
#include <stdint.h>

/* Whether it is time to draw again. Ask first if the note costs something to make. */
bool progress_due(void);

RP_PRINTF(3) void progress_draw(int64_t done, int64_t total, const char *note_format, ...);

/* Erases the bar, so that other output starts on a clean line. */
void progress_clear(void);

#endif
