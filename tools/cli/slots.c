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
