#include "cli/bundles.h"
#include "cli/commands.h"
#include "cli/slots.h"
#include "common/report.h"

#include <reprise/explain.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct inspect_options {
    const char *path;
    const char *graph_id; /* of a bundle's graph */
    const char *target;
    text_list sets;
    unsigned parts; /* a sum of rp_explain_part */
    bool dot;
    bool json;
} inspect_options;

typedef struct inspection {
    rp_bundle *bundle; /* NULL for a graph file */
    rp_plan_info plan; /* the first that it has of the graph */
    rp_graph *graph;
    rp_archive *example;
    int64_t *dims;
    char *text;
    json_t *description;
} inspection;

static rp_status choose_dims(const inspect_options *options, inspection *work) {
    for (size_t i = 0; i < options->sets.count; i++) {
        assignment set = assignment_of(options->sets.items[i]);
        size_t dim = 0;
        if (!rp_graph_find_slot(work->graph, RP_SLOT_DIM, set.name, &dim)) {
            return rp_fail(RP_NOT_FOUND, "the graph has no dim named \"%s\"", set.name);
        }
    }
    char *path = NULL;
    RP_TRY(work->bundle ? RP_OK : find_companion(options->path, "inputs", &path));
    rp_status status = path ? rp_archive_load(path, &work->example) : RP_OK;
    rp_free(path);
    RP_TRY(status);
    size_t count = rp_graph_slot_count(work->graph, RP_SLOT_DIM);
    work->dims = calloc(count + 1, sizeof *work->dims);
    if (!work->dims) {
        return out_of_memory();
    }
    for (size_t dim = 0; dim < count; dim++) {
        RP_TRY(find_dim_value(work->graph, dim, &options->sets, work->example, &work->dims[dim]));
        if (work->bundle && work->dims[dim] == RP_VARIES) {
            work->dims[dim] = work->plan.dims[dim];
        }
    }
    return RP_OK;
}

static rp_status choose_graph(const inspect_options *options, inspection *work) {
    size_t count = rp_bundle_plan_count(work->bundle);
    rp_graph_id id = rp_bundle_plan(work->bundle, 0).graph;
    if (options->graph_id) {
        rp_graph_id_parse(options->graph_id, &id);
    } else if ((options->parts || options->dot) && bundle_next_graph(work->bundle, 0) < count) {
        return rp_fail(RP_INVALID_ARGUMENT, "%s has several graphs: choose one with --graph",
                       options->path);
    }
    for (size_t i = 0; i < count; i = bundle_next_graph(work->bundle, i)) {
        if (same_graph_id(rp_bundle_plan(work->bundle, i).graph, id)) {
            work->plan = rp_bundle_plan(work->bundle, i);
        }
    }
    return rp_bundle_graph(work->bundle, id, &work->graph);
}

static rp_status load(const inspect_options *options, inspection *work) {
    if (!options->graph_id && !rp_file_is_bundle(options->path)) {
        return rp_graph_load(options->path, &work->graph);
    }
    RP_TRY(rp_bundle_load(options->path, &work->bundle));
    return choose_graph(options, work);
}

static rp_status print_description(const inspect_options *options, inspection *work) {
    RP_TRY(work->bundle ? describe_bundle(work->bundle, &work->description) : RP_OK);
    json_t *result = describe_graph(work->graph);
    const char *text_key = options->dot ? "dot" : "explanation";
    if ((work->bundle && json_object_update(result, work->description) != 0) ||
        (work->text && json_object_set_new(result, text_key, json_string(work->text)) != 0)) {
        json_decref(result);
        return out_of_memory();
    }
    return print_json(result);
}

static rp_status inspect(const inspect_options *options, inspection *work) {
    RP_TRY(load(options, work));
    if (work->bundle && !options->graph_id && !options->parts && !options->dot && !options->json) {
        return print_bundle(options->path, work->bundle);
    }
    if (options->parts) {
        RP_TRY(choose_dims(options, work));
        char *text = NULL;
        RP_TRY(rp_graph_explain(work->graph, options->target, work->dims, options->parts, &text));
        work->text = text;
    } else if (options->dot) {
        RP_TRY(rp_graph_to_dot(work->graph, &work->text));
    } else if (!options->json) {
        RP_TRY(rp_graph_to_text(work->graph, &work->text));
    }
    if (options->json) {
        return print_description(options, work);
    }
    if (!options->dot) {
        printf("graph %s\n", rp_graph_id_format(rp_graph_get_id(work->graph)).text);
    }
    fputs(work->text, stdout);
    return RP_OK;
}

static void parse(const char *command, int argc, char **argv, inspect_options *chosen) {
    bool plan = false;
    bool kernels = false;
    bool passes = false;
    bool assembly = false;
    const option options[] = {
        {"--plan", NULL, "show buffers, stages and launches", .flag = &plan},
        {"--kernels", NULL, "show each kernel's description and tiling", .flag = &kernels},
        {"--passes", NULL, "show the graph after each pass that rewrites it", .flag = &passes},
        {"--assembly", NULL, "show each kernel's machine code", .flag = &assembly},
        {"--target", "T", "compile for this target (native)", .text = &chosen->target},
        {"--set", "DIM=N", "compile for this extent (the example's)", .list = &chosen->sets},
        {"--graph", "ID", "show this graph of a bundle", .text = &chosen->graph_id},
        {"--dot", NULL, "show the graph in Graphviz's language", .flag = &chosen->dot},
        {"--json", NULL, "print the GraphId and the slots as JSON", .flag = &chosen->json},
        {0},
    };
    const usage syntax = {
        .summary = "Lists a graph or a bundle, or shows what the compiler makes of a graph. "
                   "Nothing is run.",
        .example = "reprise inspect step.rpg --plan --target x86-64-v3 --set batch=64",
        .options = options,
        .operand_name = "GRAPH|BUNDLE",
        .operand = &chosen->path,
    };
    parse_options(command, &syntax, argc, argv);
    require_assignments(command, "--set", &chosen->sets, true);
    if (chosen->graph_id && !rp_graph_id_parse(chosen->graph_id, &(rp_graph_id){0})) {
        usage_error(command, "--graph needs 32 hexadecimal digits, not \"%s\"", chosen->graph_id);
    }
    chosen->parts = (plan ? RP_EXPLAIN_PLAN : 0) | (kernels ? RP_EXPLAIN_KERNELS : 0) |
                    (passes ? RP_EXPLAIN_PASSES : 0) | (assembly ? RP_EXPLAIN_ASSEMBLY : 0);
    if (!chosen->parts && (chosen->target || chosen->sets.count > 0)) {
        chosen->parts = RP_EXPLAIN_PLAN;
    }
    if (chosen->parts && chosen->dot) {
        usage_error(command, "--dot draws the graph as recorded, and takes no compiler options");
    }
}

int inspect_command(const char *command, int argc, char **argv) {
    inspect_options options = {0};
    parse(command, argc, argv, &options);
    inspection work = {0};
    rp_status status = inspect(&options, &work);
    json_decref(work.description);
    rp_bundle_release(work.bundle);
    rp_free(work.text);
    free(work.dims);
    rp_archive_release(work.example);
    rp_graph_release(work.graph);
    free((void *)options.sets.items);
    return finish(command, status);
}
