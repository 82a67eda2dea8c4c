#include "cli/bundles.h"
#include "cli/commands.h"
#include "cli/slots.h"
#include "common/progress.h"
#include "common/report.h"

#include <reprise/device.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_VALUES = 4096,  /* of one dim */
    MOST_PLANS = 1 << 16 /* for one target */
};

typedef struct compile_options {
    text_list sources;
    text_list targets;
    text_list sets;
    const char *output;
    bool json;
} compile_options;

/* A graph at some dims, to be compiled for every target. It owns both. */
typedef struct subject {
    rp_graph *graph;
    int64_t *dims;
} subject;

typedef struct order {
    compile_options *options;
    rp_bundle **bundles; /* by source; NULL for a graph */
    size_t bundle_count; /* that are not NULL */
    bool *applied;       /* by --set */
    subject *subjects;
    size_t subject_count;
    rp_plan_request *requests;
} order;

/* Appends the values of "1,8,any". False if the text is not such a list, or they do not fit. */
static bool parse_values(const char *text, int64_t values[static MOST_VALUES], size_t *count) {
    do {
        int length = (int)strcspn(text, ",");
        char word[24];
        int64_t value = RP_VARIES;
        if (snprintf(word, sizeof word, "%.*s", length, text) >= (int)sizeof word ||
            *count == MOST_VALUES ||
            (strcmp(word, "any") != 0 && (!parse_integer(word, &value) || value < 0))) {
            return false;
        }
        values[(*count)++] = value;
        text += length;
    } while (*text++);
    return true;
}

static rp_status add_subject(order *o, rp_graph *graph, const int64_t *dims) {
    if (o->subject_count == MOST_PLANS) {
        return rp_fail(RP_LIMIT_EXCEEDED, "that would be over %d plans for each target",
                       MOST_PLANS);
    }
    size_t count = rp_graph_slot_count(graph, RP_SLOT_DIM);
    int64_t *copy = calloc(count + 1, sizeof *copy);
    if (!copy) {
        return out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        copy[i] = dims ? dims[i] : RP_VARIES;
    }
    o->subjects[o->subject_count++] = (subject){rp_graph_retain(graph), copy};
    return RP_OK;
}

/* Makes each subject from `first` on, all of one graph, into one for each value of the dim. */
static rp_status multiply(order *o, size_t first, size_t dim) {
    rp_graph *graph = o->subjects[first].graph;
    int64_t values[MOST_VALUES];
    size_t count = 0;
    for (size_t i = 0; i < o->options->sets.count; i++) {
        assignment set = assignment_of(o->options->sets.items[i]);
        if (strcmp(set.name, rp_graph_slot(graph, RP_SLOT_DIM, dim).name) != 0) {
            continue;
        }
        o->applied[i] = true;
        if (!parse_values(set.value, values, &count)) {
            return rp_fail(RP_LIMIT_EXCEEDED, "%s has over %d values", set.name, MOST_VALUES);
        }
    }
    for (size_t i = first, end = o->subject_count; i < end; i++) {
        for (size_t k = 0; k < count; k++) {
            o->subjects[i].dims[dim] = values[k];
            RP_TRY(k + 1 < count ? add_subject(o, graph, o->subjects[i].dims) : RP_OK);
        }
    }
    return RP_OK;
}

static rp_status add_combinations(order *o, rp_graph *graph) {
    size_t first = o->subject_count;
    RP_TRY(add_subject(o, graph, NULL));
    for (size_t dim = 0; dim < rp_graph_slot_count(graph, RP_SLOT_DIM); dim++) {
        RP_TRY(multiply(o, first, dim));
    }
    return RP_OK;
}

/* If no graph is named, --set is for those of the bundles that have such a dim. */
static bool takes_sets(const order *o, const rp_graph *graph) {
    bool has_dim = false;
    for (size_t i = 0; i < o->options->sets.count; i++) {
        assignment set = assignment_of(o->options->sets.items[i]);
        has_dim |= rp_graph_find_slot(graph, RP_SLOT_DIM, set.name, &(size_t){0});
    }
    return has_dim && o->bundle_count == o->options->sources.count;
}

static rp_status add_target(order *o, const char *target) {
    text_list *targets = &o->options->targets;
    for (size_t i = 0; i < targets->count; i++) {
        if (strcmp(targets->items[i], target) == 0) {
            return RP_OK;
        }
    }
    return text_list_add(targets, target);
}

static rp_status add_plans_of(order *o, const rp_bundle *bundle, size_t first, rp_graph *graph) {
    for (size_t i = first, end = bundle_next_graph(bundle, first); i < end; i++) {
        rp_plan_info plan = rp_bundle_plan(bundle, i);
        RP_TRY(plan.target ? add_target(o, plan.target) : RP_OK);
        if (i == first || memcmp(plan.dims, rp_bundle_plan(bundle, i - 1).dims,
                                 plan.dim_count * sizeof *plan.dims) != 0) {
            RP_TRY(add_subject(o, graph, plan.dims));
        }
    }
    return takes_sets(o, graph) ? add_combinations(o, graph) : RP_OK;
}

static rp_status add_bundle(order *o, const rp_bundle *bundle) {
    for (size_t i = 0; i < rp_bundle_plan_count(bundle); i = bundle_next_graph(bundle, i)) {
        rp_graph *graph = NULL;
        RP_TRY(rp_bundle_graph(bundle, rp_bundle_plan(bundle, i).graph, &graph));
        rp_status status = add_plans_of(o, bundle, i, graph);
        rp_graph_release(graph);
        RP_TRY(status);
    }
    return RP_OK;
}

/* Any local device recalls the cache's graphs, and this one opens on every machine. */
static rp_status recall_graph(rp_graph_id id, rp_graph **out_graph) {
    rp_device *device = NULL;
    RP_TRY(rp_device_open("reference", NULL, &device));
    rp_client *client = rp_device_client(device);
    rp_status status = client->api->describe_graph(client, id, out_graph);
    rp_device_release(device);
    return status;
}

static rp_status find_graph(const order *o, const char *source, rp_graph **out_graph) {
    rp_graph_id id;
    if (!names_graph_id(source, &id)) {
        return rp_graph_load(source, out_graph);
    }
    for (size_t i = 0; i < o->subject_count; i++) {
        if (same_graph_id(rp_graph_get_id(o->subjects[i].graph), id)) {
            *out_graph = rp_graph_retain(o->subjects[i].graph);
            return RP_OK;
        }
    }
    return recall_graph(id, out_graph);
}

static rp_status add_graph(order *o, const char *source) {
    rp_graph *graph = NULL;
    RP_TRY(find_graph(o, source, &graph));
    rp_status status = add_combinations(o, graph);
    rp_graph_release(graph);
    return status;
}

/* Bundles come first, so that a GraphId may name one of their graphs. */
static rp_status gather_subjects(order *o) {
    const text_list *sources = &o->options->sources;
    for (size_t i = 0; i < sources->count; i++) {
        if (rp_file_is_bundle(sources->items[i])) {
            RP_TRY(rp_bundle_load(sources->items[i], &o->bundles[i]));
            o->bundle_count++;
        }
    }
    for (size_t i = 0; i < sources->count; i++) {
        RP_TRY(o->bundles[i] ? add_bundle(o, o->bundles[i]) : RP_OK);
    }
    for (size_t i = 0; i < sources->count; i++) {
        RP_TRY(o->bundles[i] ? RP_OK : add_graph(o, sources->items[i]));
    }
    for (size_t i = 0; i < o->options->sets.count; i++) {
        if (!o->applied[i]) {
            return rp_fail(RP_NOT_FOUND, "--set %s: no graph has a dim named \"%s\"",
                           o->options->sets.items[i],
                           assignment_of(o->options->sets.items[i]).name);
        }
    }
    return o->options->targets.count > 0 ? RP_OK : add_target(o, "native");
}

static void draw_progress(void *context, const char *things, size_t done, size_t total) {
    (void)context;
    if (progress_due()) {
        progress_draw((int64_t)done, (int64_t)total, "%s", things);
    }
}

static rp_status compile_subjects(order *o) {
    const text_list *targets = &o->options->targets;
    size_t count = o->subject_count * targets->count;
    o->requests = calloc(count + 1, sizeof *o->requests);
    if (!o->requests) {
        return out_of_memory();
    }
    for (size_t i = 0; i < count; i++) {
        const subject *s = &o->subjects[i / targets->count];
        o->requests[i] = (rp_plan_request){s->graph, targets->items[i % targets->count], s->dims};
    }
    const rp_bundle_options options = {.size = sizeof options, .progress = draw_progress};
    rp_status status = rp_bundle_compile(o->requests, count, &options, o->options->output);
    progress_clear();
    return status;
}

static rp_status print_result(const compile_options *options) {
    rp_bundle *bundle = NULL;
    RP_TRY(rp_bundle_load(options->output, &bundle));
    json_t *description = NULL;
    rp_status status = options->json ? describe_bundle(bundle, &description)
                                     : print_bundle(options->output, bundle);
    if (options->json && !status) {
        status = print_json(json_incref(description));
    }
    json_decref(description);
    rp_bundle_release(bundle);
    return status;
}

static rp_status compile(order *o) {
    RP_TRY(check_can_save(o->options->output));
    o->bundles = (rp_bundle **)calloc(o->options->sources.count, sizeof(rp_bundle *));
    o->applied = calloc(o->options->sets.count + 1, sizeof *o->applied);
    o->subjects = calloc(MOST_PLANS, sizeof *o->subjects);
    if (!o->bundles || !o->applied || !o->subjects) {
        return out_of_memory();
    }
    RP_TRY(gather_subjects(o));
    RP_TRY(compile_subjects(o));
    return print_result(o->options);
}

static void release(order *o) {
    for (size_t i = 0; i < o->subject_count; i++) {
        rp_graph_release(o->subjects[i].graph);
        free(o->subjects[i].dims);
    }
    for (size_t i = 0; o->bundles && i < o->options->sources.count; i++) {
        rp_bundle_release(o->bundles[i]);
    }
    free((void *)o->bundles);
    free(o->applied);
    free(o->subjects);
    free(o->requests);
    free((void *)o->options->sources.items);
    free((void *)o->options->targets.items);
    free((void *)o->options->sets.items);
}

static void require_valid(const char *command, const compile_options *options) {
    if (!options->output) {
        usage_error(command, "-o BUNDLE is missing");
    }
    for (size_t i = 0; i < options->sets.count; i++) {
        assignment set = assignment_of(options->sets.items[i]);
        if (!*set.name || !parse_values(set.value, (int64_t[MOST_VALUES]){0}, &(size_t){0})) {
            usage_error(command,
                        "--set needs DIM=V1,V2,... with whole numbers or \"any\", not \"%s\"",
                        options->sets.items[i]);
        }
    }
}

int compile_command(const char *command, int argc, char **argv) {
    compile_options chosen = {0};
    const option options[] = {
        {"--target", "T", "native (the default), x86-64-v3, aarch64, sm_90...",
         .list = &chosen.targets},
        {"--set", "DIM=V1,V2,...", "extents to specialise to; \"any\" is code for all others",
         .list = &chosen.sets},
        {"-o", "BUNDLE", "the file to write", .text = &chosen.output},
        {"--json", NULL, "print what the bundle holds as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Compiles graphs into one bundle, for each target and each combination of the "
                   "dims' values. A dim\nwithout values gets code for any extent. A GRAPH is a "
                   "graph file; a GraphId; or a bundle, whose\ngraphs, dims and targets are kept.",
        .example = "reprise compile step.rpg --target x86-64-v3 --target aarch64 "
                   "--set batch=32,any -o step.rpb",
        .options = options,
        .operand_name = "GRAPH...",
        .operands = &chosen.sources,
    };
    parse_options(command, &syntax, argc, argv);
    require_valid(command, &chosen);
    order work = {.options = &chosen};
    rp_status status = compile(&work);
    release(&work);
    return finish(command, status);
}
