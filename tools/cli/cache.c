#include "cli/commands.h"
#include "common/options.h"
#include "common/report.h"

#include <reprise/cache.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    SECONDS_IN_DAY = 86400,
    DEFAULT_UNUSED_DAYS = 30
};

typedef struct cache_options {
    const char *bundle;
    int64_t max_bytes; /* these two are negative unless given */
    int64_t unused_days;
    bool json;
} cache_options;

static rp_status stats(const cache_options *options) {
    (void)options;
    return RP_OK;
}

static rp_status verify(const cache_options *options) {
    (void)options;
    return rp_cache_verify(NULL);
}

static rp_status prune(const cache_options *options) {
    uint64_t days = options->unused_days < 0 ? DEFAULT_UNUSED_DAYS : (uint64_t)options->unused_days;
    return rp_cache_prune(NULL, options->max_bytes < 0 ? UINT64_MAX : (uint64_t)options->max_bytes,
                          days > UINT32_MAX ? UINT64_MAX : days * SECONDS_IN_DAY);
}

static rp_status clear(const cache_options *options) {
    (void)options;
    return rp_cache_clear(NULL);
}

static rp_status import_bundle(const cache_options *options) {
    return rp_cache_import(NULL, options->bundle);
}

static rp_status export_bundle(const cache_options *options) {
    return rp_cache_export(NULL, options->bundle);
}

typedef struct action {
    const char *name;
    rp_status (*perform)(const cache_options *options);
    bool takes_bundle;
    const char *outcome;
} action;

static const action actions[] = {
    {"stats", stats, false, NULL},
    {"verify", verify, false, "no damage was found"},
    {"prune", prune, false, "pruned"},
    {"clear", clear, false, "cleared"},
    {"import", import_bundle, true, "imported"},
    {"export", export_bundle, true, "exported"},
};

static rp_status print_summary(const action *done, bool json) {
    rp_cache_summary is;
    RP_TRY(rp_cache_summarise(NULL, &is));
    if (json) {
        return print_json(json_pack(
            "{s:o, s:I, s:I, s:I, s:I, s:I, s:I, s:I}", "path", json_from_path(is.path), "graphs",
            (json_int_t)is.graphs, "plans", (json_int_t)is.plans, "kernels", (json_int_t)is.kernels,
            "entries", (json_int_t)is.entries, "content_bytes", (json_int_t)is.content_bytes,
            "limit_bytes", (json_int_t)is.limit_bytes, "file_bytes", (json_int_t)is.file_bytes));
    }
    printf("cache    %s%s%s\n", is.path, done->outcome ? ": " : "",
           done->outcome ? done->outcome : "");
    printf("graphs   %" PRIu64 "\nplans    %" PRIu64 "\nkernels  %" PRIu64 "\n", is.graphs,
           is.plans, is.kernels);
    printf("content  %.1f of %.0f MiB\n", (double)is.content_bytes / (1 << 20),
           (double)is.limit_bytes / (1 << 20));
    printf("on disk  %.1f MiB\n", (double)is.file_bytes / (1 << 20));
    return RP_OK;
}

static const action *choose_action(const char *command, const text_list *words,
                                   cache_options *options) {
    const action *chosen = actions;
    while (strcmp(chosen->name, words->items[0]) != 0) {
        if (++chosen == actions + COUNT_OF(actions)) {
            usage_error(command, "there is no action \"%s\"", words->items[0]);
        }
    }
    size_t count = chosen->takes_bundle ? 2 : 1;
    if (words->count < count) {
        usage_error(command, "%s needs a BUNDLE", chosen->name);
    }
    if (words->count > count) {
        usage_error(command, "\"%s\" is one argument too many", words->items[count]);
    }
    if (chosen->perform != prune && (options->max_bytes >= 0 || options->unused_days >= 0)) {
        usage_error(command, "--max-bytes and --unused-days go with prune");
    }
    options->bundle = chosen->takes_bundle ? words->items[1] : NULL;
    return chosen;
}

int cache_command(const char *command, int argc, char **argv) {
    cache_options chosen = {.max_bytes = -1, .unused_days = -1};
    text_list words = {0};
    const option options[] = {
        {"--max-bytes", "N", "for prune: keep at most this much", .number = &chosen.max_bytes},
        {"--unused-days", "N", "for prune: drop what has not been used for so long (30)",
         .number = &chosen.unused_days},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Acts on the cache that REPRISE_CACHE names, and shows what that then holds.\n\n"
                   "actions:\n"
                   "  stats                only show it\n"
                   "  verify               check the file and every checksum\n"
                   "  prune                drop damaged and unused entries, and shrink the file\n"
                   "  clear                drop everything\n"
                   "  import BUNDLE        copy a bundle in, so that programs run its code\n"
                   "  export BUNDLE        save the graphs and the dims that programs used, for "
                   "reprise compile",
        .example = "reprise cache prune --max-bytes 100000000",
        .options = options,
        .operand_name = "ACTION",
        .operands = &words,
    };
    parse_options(command, &syntax, argc, argv);
    const action *task = choose_action(command, &words, &chosen);
    rp_status status = task->perform(&chosen);
    status = status ? status : print_summary(task, chosen.json);
    free((void *)words.items);
    return finish(command, status);
}
