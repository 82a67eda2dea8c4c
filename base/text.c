#include "base/text.h"

#include <stdbool.h>
#include <stdint.h>

/* The size of the printable character at `text`, or 0. */
static size_t character_size(const uint8_t *text, size_t left) {
    static const uint32_t least[] = {0, 0x20, 0xa0, 0x800, 0x10000};
    size_t size = text[0] < 0x80 ? 1 : (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
    if (size > 4 || size > left || (size == 1 && text[0] >= 0x7f)) {
        return 0;
    }
    uint32_t code = size == 1 ? text[0] : text[0] & (0x7fU >> size);
    for (size_t i = 1; i < size; i++) {
        if ((text[i] & 0xc0) != 0x80) {
            return 0;
        }
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[size] && code <= 0x10ffff && !surrogate ? size : 0;
}

size_t rp_printable_length(const char *text, size_t size) {
    size_t length = 0;
    for (size_t next = 1; next > 0 && length < size; length += next) {
        next = character_size((const uint8_t *)text + length, size - length);
    }
    return length;
}

void rp_make_printable(char *text, size_t size) {
    for (size_t at = 0; (at += rp_printable_length(text + at, size - at)) < size;) {
        text[at] = '?';
    }
}
