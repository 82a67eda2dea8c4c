#include "examples/gpt/checkpoint.h"

#include "common/options.h"

#include <reprise/tensor_file.h>

#include <inttypes.h>
#include <stddef.h>
#include <stdio.h>

typedef struct field {
    const char *key;
    size_t offset;
    int64_t least;
    int64_t most;
    bool is_size; /* of the model, which training cannot change */
} field;

static const field fields[] = {
    {"layers", offsetof(course, size.layers), 1, GPT_MAX_LAYERS, true},
    {"heads", offsetof(course, size.heads), 1, GPT_MAX_EXTENT, true},
    {"width", offsetof(course, size.width), 1, GPT_MAX_EXTENT, true},
    {"context", offsetof(course, size.context), 1, GPT_MAX_EXTENT, true},
    {"batch", offsetof(course, batch), 1, GPT_MAX_EXTENT, false},
    {"steps", offsetof(course, steps), 0, INT64_MAX, false},
    {"generator", offsetof(course, generator), INT64_MIN, INT64_MAX, false},
};

static int64_t *value_of(course *plan, const field *entry) {
    return (int64_t *)((char *)plan + entry->offset);
}

static rp_status collect(const trainer *t, rp_archive *archive) {
    for (size_t i = 0; i < rp_graph_slot_count(t->graph, RP_SLOT_STATE); i++) {
        const char *name = rp_graph_slot(t->graph, RP_SLOT_STATE, i).name;
        rp_array array = {0};
        RP_TRY(rp_replay_read(t->step, name, &array));
        rp_status status = rp_archive_add(archive, name, &array);
        rp_array_release(&array);
        RP_TRY(status);
    }
    course plan = t->course;
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        char text[24];
        snprintf(text, sizeof text, "%" PRId64, *value_of(&plan, &fields[i]));
        RP_TRY(rp_archive_set_metadata(archive, fields[i].key, text));
    }
    return RP_OK;
}

rp_status checkpoint_save(const trainer *t, const char *path) {
    /* A step that failed has left the state behind the course. */
    RP_TRY(rp_device_sync(t->device));
    rp_archive *archive = NULL;
    RP_TRY(rp_archive_create(&archive));
    rp_status status = collect(t, archive);
    status = status ? status : rp_archive_save(archive, path);
    rp_archive_release(archive);
    return status;
}

static rp_status read_field(const rp_archive *archive, const field *entry, int64_t *value) {
    const char *text = rp_archive_metadata(archive, entry->key);
    int64_t asked = *value;
    if (!text || !parse_integer(text, value) || *value < entry->least || *value > entry->most) {
        return rp_fail(RP_CORRUPT,
                       "not a checkpoint of train-gpt: its metadata has no valid \"%s\"",
                       entry->key);
    }
    if (entry->is_size && asked && asked != *value) {
        return rp_fail(RP_INVALID_ARGUMENT, "its model has --%s %" PRId64 ", not %" PRId64,
                       entry->key, *value, asked);
    }
    return RP_OK;
}

rp_status checkpoint_read_course(const char *path, course *plan) {
    rp_archive *archive = NULL;
    RP_TRY(rp_archive_load(path, &archive));
    int64_t batch = plan->batch;
    rp_status status = RP_OK;
    for (size_t i = 0; i < COUNT_OF(fields) && !status; i++) {
        status = read_field(archive, &fields[i], value_of(plan, &fields[i]));
    }
    plan->batch = batch ? batch : plan->batch;
    rp_archive_release(archive);
    return rp_status_prefix(status, "%s", path);
}
