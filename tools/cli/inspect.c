#include "cli/commands.h"
#include "cli/slots.h"
#include "common/report.h"

#include <reprise/explain.h>

#include <stdio.h>
#include <stdlib.h>

typedef struct inspect_options {
    const char *path;
    const char *target;
    text_list sets;
    unsigned parts; /* a sum of rp_explain_part */
    bool dot;
    bool json;
} inspect_options;

typedef struct inspection {
    rp_graph *graph;
    rp_archive *example;
    int64_t *dims;
    char *text;
} inspection;

static const char *const slot_keys[RP_SLOT_KINDS] = {
    [RP_SLOT_INPUT] = "inputs",   [RP_SLOT_STATE] = "state", [RP_SLOT_OUTPUT] = "outputs",
    [RP_SLOT_SCALAR] = "scalars", [RP_SLOT_DIM] = "dims",    [RP_SLOT_RANGE] = "ranges",
};

/* These three give NULL if any part of their result cannot be made. */

static json_t *describe_shape(const rp_shape *shape) {
    json_t *extents = json_array();
    for (int axis = 0; axis < shape->rank; axis++) {
        rp_dim extent = shape->extents[axis];
        if (json_array_append_new(extents,
                                  extent == RP_VARIES ? json_null() : json_integer(extent)) != 0) {
            json_decref(extents);
            return NULL;
        }
    }
    return extents;
}

static json_t *describe_slot(rp_slot_kind kind, const rp_slot_info *slot) {
    if (kind == RP_SLOT_DIM || kind == RP_SLOT_RANGE) {
        return json_pack("{s:s}", "name", slot->name);
    }
    return json_pack("{s:s, s:s, s:s, s:o, s:o*}", "name", slot->name, "type", slot->type, "dtype",
                     rp_dtype_name(slot->dtype), "shape", describe_shape(&slot->shape), "updated",
                     kind == RP_SLOT_STATE ? json_boolean(slot->updated) : NULL);
}

static json_t *describe_graph(const rp_graph *graph, const char *text_key, const char *text) {
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(graph));
    json_t *result = json_pack("{s:s, s:I}", "graph_id", id.text, "op_count",
                               (json_int_t)rp_graph_op_count(graph));
    int failed = 0;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        json_t *slots = json_array();
        for (size_t i = 0; i < rp_graph_slot_count(graph, kind); i++) {
            rp_slot_info slot = rp_graph_slot(graph, kind, i);
            failed |= json_array_append_new(slots, describe_slot(kind, &slot));
        }
        failed |= json_object_set_new(result, slot_keys[kind], slots);
    }
    if (failed || (text && json_object_set_new(result, text_key, json_string(text)) != 0)) {
        json_decref(result);
        return NULL;
    }
    return result;
}

static rp_status choose_dims(const inspect_options *options, inspection *work) {
    for (size_t i = 0; i < options->sets.count; i++) {
        assignment set = assignment_of(options->sets.items[i]);
        size_t dim = 0;
        if (!rp_graph_find_slot(work->graph, RP_SLOT_DIM, set.name, &dim)) {
            return rp_fail(RP_NOT_FOUND, "the graph has no dim named \"%s\"", set.name);
        }
    }
    char *path = NULL;
    RP_TRY(find_companion(options->path, "inputs", &path));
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
    }
    return RP_OK;
}

static rp_status inspect(const inspect_options *options, inspection *work) {
    RP_TRY(rp_graph_load(options->path, &work->graph));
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
        const char *text_key = options->dot ? "dot" : "explanation";
        return print_json(describe_graph(work->graph, text_key, work->text));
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
        {"--dot", NULL, "show the graph in Graphviz's language", .flag = &chosen->dot},
        {"--json", NULL, "print the GraphId and the slots as JSON", .flag = &chosen->json},
        {0},
    };
    const usage syntax = {
        .summary = "Lists a graph, or shows what the compiler makes of it. Nothing is run.",
        .example = "reprise inspect step.rpg --plan --target x86-64-v3 --set batch=64",
        .options = options,
        .operand_name = "GRAPH",
        .operand = &chosen->path,
    };
    parse_options(command, &syntax, argc, argv);
    require_assignments(command, "--set", &chosen->sets, true);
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
    rp_free(work.text);
    free(work.dims);
    rp_archive_release(work.example);
    rp_graph_release(work.graph);
    free((void *)options.sets.items);
    return finish(command, status);
}
