#ifndef RP_BASE_TEXT_H
#define RP_BASE_TEXT_H

#include <stddef.h>

/* The length of the longest start of `text` that is UTF-8 without control characters, and so is
 * safe to put in a message, a terminal or JSON. */
size_t rp_printable_length(const char *text, size_t size);

/* Puts '?' in the place of every byte that is not part of such text. */
void rp_make_printable(char *text, size_t size);

#endif
