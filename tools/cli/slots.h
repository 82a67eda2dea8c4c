/* What command lines and example inputs say about a graph's slots. */
#ifndef RP_TOOLS_CLI_SLOTS_H
#define RP_TOOLS_CLI_SLOTS_H

#include "common/options.h"

#include <reprise/graph.h>
#include <reprise/tensor_file.h>

#include <jansson.h>

/* NAME=VALUE, split at the first equals sign. */
typedef struct assignment {
    char name[1024];
    const char *value;
} assignment;

/* Exits unless each text is an assignment; with `numeric`, one of a number. */
void require_assignments(const char *command, const char *option_name, const text_list *texts,
                         bool numeric);
assignment assignment_of(const char *text);

/* Whether an axis of the slot is one dim by itself, and which. */
bool dim_of_axis(const rp_graph *graph, const rp_slot_info *slot, int axis, size_t *out_dim);

/* What --set gives the dim, or else the example inputs, which may be NULL; else RP_VARIES. */
RP_MUST_USE rp_status find_dim_value(const rp_graph *graph, size_t dim, const text_list *sets,
                                     const rp_archive *example, int64_t *out_value);

/* The "state" or "inputs" file beside a graph file, to free with rp_free; NULL if there is none. */
RP_MUST_USE rp_status find_companion(const char *graph_path, const char *part, char **out_path);

/* Whether the word is a GraphId, and no file's name. */
bool names_graph_id(const char *word, rp_graph_id *out_id);
bool same_graph_id(rp_graph_id one, rp_graph_id other);

/* The GraphId and the slots. NULL without memory. */
json_t *describe_graph(const rp_graph *graph);

#endif
