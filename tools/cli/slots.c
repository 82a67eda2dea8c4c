#include "cli/slots.h"

#include <reprise/replay.h>

#include <errno.h>
#include <string.h>
#include <unistd.h>

assignment assignment_of(const char *text) {
    size_t length = strcspn(text, "=");
    assignment result = {.value = text + length + (text[length] == '=')};
    if (length < sizeof result.name) {
        memcpy(result.name, text, length);
    }
    return result;
}

void require_assignments(const char *command, const char *option_name, const text_list *texts,
                         bool numeric) {
    for (size_t i = 0; i < texts->count; i++) {
        assignment given = assignment_of(texts->items[i]);
        double number = 0;
        if (!*given.name || !*given.value || (numeric && !parse_real(given.value, &number))) {
            usage_error(command, "%s needs NAME=%s, not \"%s\"", option_name,
                        numeric ? "NUMBER" : "FILE", texts->items[i]);
        }
    }
}

/* Where the extent after this one starts in a type such as "f32[min(n, 4), batch]". */
static const char *next_extent(const char *text) {
    int depth = 0;
    for (; *text && (depth > 0 || *text != ','); text++) {
        depth += (*text == '(') - (*text == ')');
    }
    return text + strspn(text, ", ");
}

bool dim_of_axis(const rp_graph *graph, const rp_slot_info *slot, int axis, size_t *out_dim) {
    if (axis >= slot->shape.rank || slot->shape.extents[axis] != RP_VARIES) {
        return false;
    }
    const char *extent = slot->type + strcspn(slot->type, "[") + 1;
    for (int skipped = 0; skipped < axis; skipped++) {
        extent = next_extent(extent);
    }
    for (size_t dim = 0; dim < rp_graph_slot_count(graph, RP_SLOT_DIM); dim++) {
        const char *name = rp_graph_slot(graph, RP_SLOT_DIM, dim).name;
        size_t length = strlen(name);
        if (strncmp(extent, name, length) == 0 &&
            (extent[length] == ',' || extent[length] == ']')) {
            *out_dim = dim;
            return true;
        }
    }
    return false;
}

static int64_t dim_in_example(const rp_graph *graph, size_t dim, const rp_archive *example) {
    const rp_array *number = rp_archive_find(example, rp_graph_slot(graph, RP_SLOT_DIM, dim).name);
    if (number && number->dtype == RP_I64 && number->shape.rank == 0) {
        return *(const int64_t *)number->data;
    }
    for (size_t input = 0; input < rp_graph_slot_count(graph, RP_SLOT_INPUT); input++) {
        rp_slot_info slot = rp_graph_slot(graph, RP_SLOT_INPUT, input);
        const rp_array *array = rp_archive_find(example, slot.name);
        for (int axis = 0; array && axis < array->shape.rank; axis++) {
            size_t found = 0;
            if (dim_of_axis(graph, &slot, axis, &found) && found == dim) {
                return array->shape.extents[axis];
            }
        }
    }
    return RP_VARIES;
}

rp_status find_dim_value(const rp_graph *graph, size_t dim, const text_list *sets,
                         const rp_archive *example, int64_t *out_value) {
    const char *name = rp_graph_slot(graph, RP_SLOT_DIM, dim).name;
    *out_value = dim_in_example(graph, dim, example);
    for (size_t i = 0; i < sets->count; i++) {
        assignment set = assignment_of(sets->items[i]);
        if (strcmp(set.name, name) == 0 &&
            (!parse_integer(set.value, out_value) || *out_value < 0)) {
            return rp_fail(RP_INVALID_ARGUMENT, "dim \"%s\" needs a whole number from 0 up, not %s",
                           name, set.value);
        }
    }
    return RP_OK;
}

rp_status find_companion(const char *graph_path, const char *part, char **out_path) {
    RP_TRY(rp_companion_path(graph_path, part, out_path));
    if (access(*out_path, F_OK) != 0 && errno == ENOENT) {
        rp_free(*out_path);
        *out_path = NULL;
    }
    return RP_OK;
}

bool names_graph_id(const char *word, rp_graph_id *out_id) {
    return rp_graph_id_parse(word, out_id) && access(word, F_OK) != 0;
}

bool same_graph_id(rp_graph_id one, rp_graph_id other) {
    return memcmp(&one, &other, sizeof one) == 0;
}

static const char *const slot_keys[RP_SLOT_KINDS] = {
    [RP_SLOT_INPUT] = "inputs",
    [RP_SLOT_STATE] = "state",
    [RP_SLOT_OUTPUT] = "outputs",
    [RP_SLOT_SCALAR] = "scalars",
    [RP_SLOT_DIM] = "dims",
    [RP_SLOT_RANGE] = "ranges",
    [RP_SLOT_COMMUNICATOR] = "communicators",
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
    if (kind == RP_SLOT_DIM || kind == RP_SLOT_RANGE || kind == RP_SLOT_COMMUNICATOR) {
        return json_pack("{s:s}", "name", slot->name);
    }
    return json_pack("{s:s, s:s, s:s, s:o, s:o*}", "name", slot->name, "type", slot->type, "dtype",
                     rp_dtype_name(slot->dtype), "shape", describe_shape(&slot->shape), "updated",
                     kind == RP_SLOT_STATE ? json_boolean(slot->updated) : NULL);
}

json_t *describe_graph(const rp_graph *graph) {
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
    if (failed) {
        json_decref(result);
        return NULL;
    }
    return result;
}
