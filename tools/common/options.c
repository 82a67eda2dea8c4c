#include "common/options.h"

#include "common/report.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void usage_error(const char *command, const char *format, ...) {
    fprintf(stderr, "%s: ", command);
    va_list values;
    va_start(values, format);
    vfprintf(stderr, format, values);
    va_end(values);
    fprintf(stderr, " (see %s --help)\n", command);
    exit(EXIT_USAGE);
}

bool parse_integer(const char *text, int64_t *out_value) {
    char *end = NULL;
    errno = 0;
    *out_value = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0;
}

bool parse_real(const char *text, double *out_value) {
    char *end = NULL;
    errno = 0;
    *out_value = strtod(text, &end);
    return end != text && !*end && !(errno == ERANGE && isinf(*out_value));
}

static void print_help(const char *command, const usage *syntax) {
    printf("usage: %s%s%s [OPTIONS]\n\n%s\n\noptions:\n", command, syntax->operand_name ? " " : "",
           syntax->operand_name ? syntax->operand_name : "", syntax->summary);
    for (const option *entry = syntax->options; entry->name; entry++) {
        printf("  %s %-*s %s%s\n", entry->name, 19 - (int)strlen(entry->name),
               entry->value_name ? entry->value_name : "", entry->help,
               entry->list ? "; may be repeated" : "");
    }
    printf("\nexample:\n  %s\n", syntax->example);
}

rp_status text_list_add(text_list *list, const char *text) {
    const char **items = realloc((void *)list->items, (list->count + 1) * sizeof *items);
    if (!items) {
        return out_of_memory();
    }
    items[list->count++] = text;
    list->items = items;
    return RP_OK;
}

static void store(const char *command, const option *entry, const char *value) {
    if (entry->text) {
        *entry->text = value;
    } else if (entry->list) {
        rp_status status = text_list_add(entry->list, value);
        if (status) {
            exit(finish(command, status));
        }
    } else if (!parse_integer(value, entry->number) || *entry->number < entry->least) {
        usage_error(command, "%s needs a whole number of at least %" PRId64 ", not \"%s\"",
                    entry->name, entry->least, value);
    }
}

/* Takes the option that `words` starts with, and returns how many words that was. */
static int take_option(const char *command, const usage *syntax, char **words) {
    const char *word = words[0];
    size_t length = strcspn(word, "=");
    const option *entry = syntax->options;
    while (entry->name && (strncmp(entry->name, word, length) != 0 || entry->name[length])) {
        entry++;
    }
    if (!entry->name) {
        usage_error(command, "there is no option %.*s", (int)length, word);
    }
    bool joined = word[length] == '=';
    if (entry->flag && joined) {
        usage_error(command, "%s takes no value", entry->name);
    }
    if (entry->flag) {
        *entry->flag = true;
        return 1;
    }
    const char *value = joined ? word + length + 1 : words[1];
    if (!value || !*value || (!joined && strncmp(value, "--", 2) == 0)) {
        usage_error(command, "%s needs a value, %s", entry->name, entry->value_name);
    }
    store(command, entry, value);
    return joined ? 1 : 2;
}

void parse_options(const char *command, const usage *syntax, int argc, char **argv) {
    bool has_operand = false;
    bool options_ended = false;
    for (int i = 1; i < argc;) {
        const char *word = argv[i];
        if (options_ended || word[0] != '-') {
            if (!syntax->operands && (!syntax->operand || has_operand)) {
                usage_error(command, "\"%s\" is one argument too many", word);
            }
            store(command, &(option){.text = syntax->operand, .list = syntax->operands}, argv[i++]);
            has_operand = true;
        } else if (strcmp(word, "--") == 0) {
            options_ended = true;
            i++;
        } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
            print_help(command, syntax);
            exit(finish(command, RP_OK));
        } else if (strcmp(word, "--version") == 0) {
            printf("reprise %s\n", rp_version());
            exit(finish(command, RP_OK));
        } else {
            i += take_option(command, syntax, argv + i);
        }
    }
    if (syntax->operand_name && !has_operand && syntax->operand_name[0] != '[') {
        usage_error(command, "%s is missing", syntax->operand_name);
    }
}
