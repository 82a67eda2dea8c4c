#include "base/archive.h"

#include "base/dtype.h"
#include "base/pages.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

enum {
    ALIGNMENT = alignof(max_align_t)
};

rp_status rp_archive_create(rp_archive **out_archive) {
    RP_REQUIRE(out_archive);
    rp_archive *archive = calloc(1, sizeof *archive);
    if (!archive) {
        return rp_out_of_memory();
    }
    archive->metadata = json_object();
    if (!archive->metadata) {
        free(archive);
        return rp_out_of_memory();
    }
    *out_archive = archive;
    return RP_OK;
}

rp_status rp_archive_reserve(rp_archive *archive, size_t count, size_t bytes) {
    size_t size = bytes + count * ALIGNMENT;
    archive->shelf = rp_pages_allocate(size, ALIGNMENT);
    archive->shelf_size = archive->shelf ? size : 0;
    return archive->shelf
               ? RP_OK
               : rp_fail(RP_OUT_OF_MEMORY, "out of memory for %zu bytes of tensors", bytes);
}

static void *allocate_elements(rp_archive *archive, size_t bytes) {
    size_t taken = bytes - bytes % ALIGNMENT + ALIGNMENT;
    if (taken > archive->shelf_size - archive->shelf_used) {
        return rp_pages_allocate(bytes, ALIGNMENT);
    }
    archive->shelf_used += taken;
    return archive->shelf + archive->shelf_used - taken;
}

/* Less than the shelf's size only for elements that lie there. */
static size_t place_on_shelf(const rp_archive *archive, const rp_array *array) {
    return (uintptr_t)array->data - (uintptr_t)archive->shelf;
}

/* Those on the shelf go with it. */
static void free_elements(const rp_archive *archive, rp_array *array) {
    if (place_on_shelf(archive, array) >= archive->shelf_size) {
        rp_pages_free(array->data, rp_array_bytes(array));
    }
    array->data = NULL;
}

void rp_archive_release(rp_archive *archive) {
    if (!archive) {
        return;
    }
    for (uint32_t i = 0; i < archive->entries.count; i++) {
        free_elements(archive, &archive->entries.items[i].array);
    }
    rp_pages_free(archive->shelf, archive->shelf_size);
    json_decref(archive->metadata);
    rp_arena_release(&archive->arena);
    free(archive);
}

typedef struct insertion {
    rp_archive *archive;
    rp_archive_entry entry;
} insertion;

/* The name is indexed last, so that a look-up never finds an entry that is not there. */
static rp_status insert(void *context) {
    rp_archive *archive = ((insertion *)context)->archive;
    rp_archive_entry entry = ((insertion *)context)->entry;
    size_t length = strlen(entry.name);
    entry.name = rp_arena_copy(&archive->arena, entry.name, length + 1, 1);
    RP_PUSH(&archive->arena, &archive->entries, entry);
    rp_intern(&archive->arena, &archive->positions, entry.name, length, archive->entries.count - 1);
    return RP_OK;
}

rp_status rp_archive_append(rp_archive *archive, const char *name, rp_dtype dtype, rp_shape shape,
                            void **out_data) {
    if (rp_archive_find(archive, name)) {
        return rp_fail(RP_INVALID_ARGUMENT, "the archive already has a tensor \"%s\"", name);
    }
    size_t bytes = 0;
    RP_TRY(rp_array_measure(dtype, shape, &bytes));
    insertion request = {archive, {name, {dtype, shape, allocate_elements(archive, bytes)}}};
    if (!request.entry.array.data) {
        return rp_fail(RP_OUT_OF_MEMORY, "out of memory for %s",
                       rp_shape_format(dtype, &shape).text);
    }
    uint32_t count = archive->entries.count;
    rp_status status = rp_arena_guard(&archive->arena, insert, &request);
    if (status) {
        archive->entries.count = count;
        free_elements(archive, &request.entry.array);
    }
    *out_data = request.entry.array.data;
    return status;
}

static rp_status require_utf8(const char *what, const char *text) {
    json_t *string = json_string(text);
    bool valid = string != NULL;
    json_decref(string);
    return valid ? RP_OK : rp_fail(RP_INVALID_ARGUMENT, "%s is not UTF-8", what);
}

rp_status rp_archive_add(rp_archive *archive, const char *name, const rp_array *array) {
    RP_REQUIRE(archive);
    RP_REQUIRE(name);
    RP_REQUIRE(array);
    RP_TRY(require_utf8("a tensor's name", name));
    if (strcmp(name, RP_ARCHIVE_METADATA_KEY) == 0) {
        return rp_fail(RP_INVALID_ARGUMENT, "safetensors reserves the name \"%s\"", name);
    }
    size_t bytes = 0;
    RP_TRY(rp_status_prefix(rp_array_measure(array->dtype, array->shape, &bytes), "tensor \"%s\"",
                            name));
    if (bytes > 0) {
        RP_REQUIRE(array->data);
    }
    const void *elements = array->data;
    void *copy = NULL;
    RP_TRY(rp_archive_append(archive, name, array->dtype, array->shape, &copy));
    if (bytes > 0 && copy) {
        memcpy(copy, elements, bytes);
    }
    return RP_OK;
}

rp_status rp_archive_set_metadata(rp_archive *archive, const char *key, const char *value) {
    RP_REQUIRE(archive);
    RP_REQUIRE(key);
    RP_REQUIRE(value);
    RP_TRY(require_utf8("a metadata key", key));
    RP_TRY(require_utf8("a metadata value", value));
    bool stored = json_object_set_new(archive->metadata, key, json_string(value)) == 0;
    return stored ? RP_OK : rp_out_of_memory();
}

size_t rp_archive_count(const rp_archive *archive) {
    return archive ? archive->entries.count : 0;
}

const char *rp_archive_name(const rp_archive *archive, size_t index) {
    return index < rp_archive_count(archive) ? archive->entries.items[index].name : NULL;
}

const rp_array *rp_archive_find(const rp_archive *archive, const char *name) {
    if (!archive || !name) {
        return NULL;
    }
    uint32_t position = rp_interner_find(&archive->positions, name, strlen(name));
    return position == RP_NONE ? NULL : &archive->entries.items[position].array;
}

void rp_archive_discard(rp_archive *archive, const char *name) {
    uint32_t position = rp_interner_find(&archive->positions, name, strlen(name));
    rp_array *array = &archive->entries.items[position].array;
    size_t place = place_on_shelf(archive, array);
    if (place < archive->shelf_size) {
        rp_pages_forget(archive->shelf, archive->shelf_size, place, rp_array_bytes(array));
    }
    free_elements(archive, array);
}

const char *rp_archive_metadata(const rp_archive *archive, const char *key) {
    return archive && key ? json_string_value(json_object_get(archive->metadata, key)) : NULL;
}
