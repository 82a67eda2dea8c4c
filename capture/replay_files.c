/* A replay's state, inputs and outputs in safetensors files. */
#include "capture/replay.h"

#include "base/archive.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 1
};

/* The metadata, as decimal numbers (docs/formats.md). A file from elsewhere has none. */
static const char version_key[] = "reprise.version";
static const char seed_key[] = "reprise.seed";
static const char counter_key[] = "reprise.counter";

/* Saving */

static rp_status add_tensor(rp_replay *replay, rp_replay_slot *slot, rp_archive *archive) {
    rp_array array = {0};
    RP_TRY(rp_replay_read_slot(replay, slot, &array));
    rp_status status = rp_archive_add(archive, slot->declared->name, &array);
    rp_array_release(&array);
    return status;
}

static rp_status add_tensors(rp_replay *replay, rp_slot_kind kind, rp_archive *archive) {
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
        RP_TRY(add_tensor(replay, &replay->slots[kind][index], archive));
    }
    return RP_OK;
}

static rp_status add_metadata(rp_archive *archive, const char *key, uint64_t value) {
    char text[24];
    snprintf(text, sizeof text, "%" PRIu64, value);
    return rp_archive_set_metadata(archive, key, text);
}

static rp_status collect_state(rp_replay *replay, rp_archive *archive) {
    rp_client *client = replay->device->client;
    rp_random_state random = {0};
    RP_TRY(add_tensors(replay, RP_SLOT_STATE, archive));
    RP_TRY(client->api->random_state(client, &random));
    RP_TRY(add_metadata(archive, seed_key, random.seed));
    return add_metadata(archive, counter_key, random.counter);
}

static rp_status collect_inputs(rp_replay *replay, rp_archive *archive) {
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
            rp_replay_slot *slot = &replay->slots[kind][index];
            if (kind == RP_SLOT_INPUT && slot->tensor) {
                RP_TRY(add_tensor(replay, slot, archive));
            } else if (slot->is_set) {
                const rp_array number = {.dtype = rp_replay_number_dtype(replay, slot),
                                         .data = &slot->value};
                RP_TRY(rp_archive_add(archive, slot->declared->name, &number));
            }
        }
    }
    return RP_OK;
}

static rp_status collect_outputs(rp_replay *replay, rp_archive *archive) {
    return add_tensors(replay, RP_SLOT_OUTPUT, archive);
}

typedef rp_status collector(rp_replay *replay, rp_archive *archive);

/* The caller releases the archive, whatever the outcome. */
static rp_status make_archive(rp_replay *replay, collector *collect, rp_archive **out_archive) {
    RP_TRY(rp_archive_create(out_archive));
    RP_TRY(add_metadata(*out_archive, version_key, FORMAT_VERSION));
    return collect(replay, *out_archive);
}

static rp_status save_archive(rp_replay *replay, collector *collect, const char *path) {
    rp_archive *archive = NULL;
    rp_status status = make_archive(replay, collect, &archive);
    status = status ? status : rp_archive_save(archive, path);
    rp_archive_release(archive);
    return status;
}

rp_status rp_replay_save_state(rp_replay *replay, const char *path) {
    RP_REQUIRE(replay);
    RP_REQUIRE(path);
    return save_archive(replay, collect_state, path);
}

rp_status rp_replay_save_inputs(rp_replay *replay, const char *path) {
    RP_REQUIRE(replay);
    RP_REQUIRE(path);
    return save_archive(replay, collect_inputs, path);
}

rp_status rp_replay_save_outputs(rp_replay *replay, const char *path) {
    RP_REQUIRE(replay);
    RP_REQUIRE(path);
    return save_archive(replay, collect_outputs, path);
}

rp_status rp_companion_path(const char *graph_path, const char *part, char **out_path) {
    RP_REQUIRE(graph_path);
    RP_REQUIRE(part);
    RP_REQUIRE(out_path);
    const char *extension = strrchr(graph_path, '.');
    bool drop_extension = extension && strcmp(extension, ".rpg") == 0;
    rp_writer path = {0};
    rp_write(&path, graph_path,
             drop_extension ? (size_t)(extension - graph_path) : strlen(graph_path));
    rp_print(&path, ".%s.safetensors", part);
    return rp_writer_take_text(&path, out_path);
}

static rp_status save_companion(const rp_archive *archive, const char *graph_path,
                                const char *part) {
    char *path = NULL;
    RP_TRY(rp_companion_path(graph_path, part, &path));
    rp_status status = rp_archive_save(archive, path);
    free(path);
    return status;
}

rp_status rp_replay_save(rp_replay *replay, const char *path) {
    RP_REQUIRE(replay);
    RP_REQUIRE(path);
    /* Everything is read before anything is written, so a failure on the device mixes no files. */
    rp_archive *state = NULL;
    rp_archive *inputs = NULL;
    rp_status status = make_archive(replay, collect_state, &state);
    status = status ? status : make_archive(replay, collect_inputs, &inputs);
    status = status ? status : save_companion(state, path, "state");
    status = status ? status : save_companion(inputs, path, "inputs");
    status = status ? status : rp_graph_save(replay->graph, path);
    rp_archive_release(state);
    rp_archive_release(inputs);
    return status;
}

/* Loading. Each loader goes over its file twice: to check all of it, and then to apply it. */

static rp_status load_slot(rp_replay *replay, rp_replay_slot *slot, const rp_array *array,
                           bool apply) {
    if (rp_replay_slot_takes_tensor(slot)) {
        rp_array converted = {0};
        rp_status status = apply ? rp_replay_write(replay, slot->declared->name, array)
                                 : rp_replay_adapt(replay, slot, array, &converted);
        rp_array_release(&converted);
        return status;
    }
    if (!rp_replay_slot_takes_number(slot)) {
        return rp_replay_blame(slot, rp_fail(RP_INVALID_ARGUMENT, "it cannot come from a file"));
    }
    if (array->shape.rank != 0) {
        return rp_replay_blame(slot, rp_fail(RP_INVALID_ARGUMENT, "expected one number, but got %s",
                                             rp_shape_format(array->dtype, &array->shape).text));
    }
    uint64_t bits = rp_bits_load(array->dtype, array->data, 0);
    uint64_t value = 0;
    RP_TRY(rp_replay_convert(replay, slot, array->dtype, bits, &value));
    if (apply) {
        rp_replay_set_slot(replay, slot, value);
    }
    return RP_OK;
}

static rp_status read_metadata(const rp_archive *archive, const char *key, uint64_t *out_value) {
    const char *text = rp_archive_metadata(archive, key);
    char *end = NULL;
    errno = 0;
    if (text && *text >= '0' && *text <= '9') {
        *out_value = strtoull(text, &end, 10);
    }
    if (!end || *end || errno) {
        return rp_fail(RP_CORRUPT, "the metadata has no 64-bit number under \"%s\"", key);
    }
    return RP_OK;
}

static rp_status check_version(const rp_archive *archive) {
    uint64_t version = FORMAT_VERSION;
    if (rp_archive_metadata(archive, version_key)) {
        RP_TRY(read_metadata(archive, version_key, &version));
    }
    if (version != FORMAT_VERSION) {
        return rp_fail(RP_UNSUPPORTED,
                       "the file has format version %" PRIu64 "; this release reads %d", version,
                       FORMAT_VERSION);
    }
    return RP_OK;
}

static rp_status load_random_state(rp_replay *replay, const rp_archive *archive, bool apply) {
    if (!rp_archive_metadata(archive, seed_key) && !rp_archive_metadata(archive, counter_key)) {
        return RP_OK;
    }
    rp_random_state random = {0};
    RP_TRY(read_metadata(archive, seed_key, &random.seed));
    RP_TRY(read_metadata(archive, counter_key, &random.counter));
    rp_client *client = replay->device->client;
    return apply ? client->api->seed(client, random) : RP_OK;
}

/* A large checkpoint is never in memory twice. */
static rp_status move_to_slot(rp_replay *replay, rp_replay_slot *slot, rp_archive *archive,
                              const char *name, bool apply) {
    RP_TRY(load_slot(replay, slot, rp_archive_find(archive, name), apply));
    if (apply) {
        rp_archive_discard(archive, name);
    }
    return RP_OK;
}

static rp_status load_state(rp_replay *replay, rp_archive *archive, bool apply) {
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_STATE); index++) {
        rp_replay_slot *slot = &replay->slots[RP_SLOT_STATE][index];
        if (!rp_archive_find(archive, slot->declared->name)) {
            return rp_fail(RP_NOT_FOUND, "state \"%s\" is missing", slot->declared->name);
        }
        RP_TRY(move_to_slot(replay, slot, archive, slot->declared->name, apply));
    }
    return load_random_state(replay, archive, apply);
}

static rp_status load_inputs(rp_replay *replay, rp_archive *archive, bool apply) {
    for (size_t index = 0; index < rp_archive_count(archive); index++) {
        const char *name = rp_archive_name(archive, index);
        rp_replay_slot *slot = rp_replay_find(replay, name);
        if (!slot) {
            return rp_replay_no_such_slot(replay, name, "input, state, scalar, dim or range");
        }
        RP_TRY(move_to_slot(replay, slot, archive, name, apply));
    }
    return RP_OK;
}

typedef rp_status loader(rp_replay *replay, rp_archive *archive, bool apply);

static rp_status load_archive(rp_replay *replay, loader *load, const char *path) {
    rp_archive *archive = NULL;
    RP_TRY(rp_archive_load(path, &archive));
    rp_status status = check_version(archive);
    status = status ? status : load(replay, archive, false);
    status = status ? status : load(replay, archive, true);
    rp_archive_release(archive);
    return rp_status_prefix(status, "%s", path);
}

rp_status rp_replay_load_state(rp_replay *replay, const char *path) {
    RP_REQUIRE(replay);
    RP_REQUIRE(path);
    return load_archive(replay, load_state, path);
}

rp_status rp_replay_load_inputs(rp_replay *replay, const char *path) {
    RP_REQUIRE(replay);
    RP_REQUIRE(path);
    return load_archive(replay, load_inputs, path);
}
