/* Command lines, described by a table that also gives --help. */
#ifndef RP_TOOLS_COMMON_OPTIONS_H
#define RP_TOOLS_COMMON_OPTIONS_H

#include <reprise/status.h>

#include <stdbool.h>
#include <stdint.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

enum {
    EXIT_USAGE = 2
};

/* All zero is empty. The texts are the command line's; the caller frees `items`. */
typedef struct text_list {
    const char **items;
    size_t count;
} text_list;

RP_MUST_USE rp_status text_list_add(text_list *list, const char *text);

/* Exactly one of the four destinations is set. What it holds beforehand is the default. */
typedef struct option {
    const char *name;
    const char *value_name; /* NULL for a flag */
    const char *help;
    bool *flag;
    const char **text;
    text_list *list; /* for an option that may be repeated */
    int64_t *number;
    int64_t least; /* the lowest number allowed */
} option;

typedef struct usage {
    const char *summary;
    const char *example;
    const option *options;    /* ends with an entry of zeros */
    const char *operand_name; /* "GRAPH", or "[URL]" if it may be left out; NULL for none */
    const char **operand;
    text_list *operands; /* in place of `operand`, for one or more */
} usage;

/* Takes "--name value" and "--name=value". Exits after --help, --version or wrong usage. `command`
 * is the name that messages give. */
void parse_options(const char *command, const usage *syntax, int argc, char **argv);

/* Prints the message, points to --help, and exits with EXIT_USAGE. */
_Noreturn RP_PRINTF(2) void usage_error(const char *command, const char *format, ...);

/* Whether all of `text` is such a number. */
bool parse_integer(const char *text, int64_t *out_value);
bool parse_real(const char *text, double *out_value);

#endif
