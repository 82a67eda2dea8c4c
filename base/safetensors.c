/* A safetensors file is the size of its header in 8 bytes, the header, and the tensors' bytes. The
 * header is a JSON object that gives each name a dtype, a shape and a range of those bytes, and the
 * ranges cover them exactly. */
#include "base/archive.h"
#include "base/dtype.h"
#include "base/file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    LARGEST_HEADER = 100000000, /* the format's own bound */
    LARGE_FILE = 16 << 20,
};

static const char *const dtype_names[RP_DTYPE_END] = {
    [RP_BOOL] = "BOOL", [RP_U8] = "U8",   [RP_U16] = "U16", [RP_U32] = "U32", [RP_U64] = "U64",
    [RP_I8] = "I8",     [RP_I16] = "I16", [RP_I32] = "I32", [RP_I64] = "I64", [RP_F16] = "F16",
    [RP_BF16] = "BF16", [RP_F32] = "F32", [RP_F64] = "F64",
};

/* What the header says of one tensor. */
typedef struct description {
    const char *name;
    rp_dtype dtype;
    rp_shape shape;
    uint64_t begin;
    uint64_t end;
} description;

static rp_status parse_dtype(const char *name, rp_dtype *out_dtype) {
    for (rp_dtype dtype = RP_BOOL; dtype < RP_DTYPE_END; dtype++) {
        if (strcmp(name, dtype_names[dtype]) == 0) {
            *out_dtype = dtype;
            return RP_OK;
        }
    }
    return rp_fail(RP_UNSUPPORTED, "dtype %s is not supported", name);
}

static rp_status parse_shape(const json_t *extents, rp_shape *out_shape) {
    if (!json_is_array(extents)) {
        return rp_fail(RP_CORRUPT, "its shape is not a list");
    }
    if (json_array_size(extents) > RP_MAX_RANK) {
        return rp_fail(RP_UNSUPPORTED, "rank %zu is above the limit of %d",
                       json_array_size(extents), RP_MAX_RANK);
    }
    out_shape->rank = (int)json_array_size(extents);
    for (int axis = 0; axis < out_shape->rank; axis++) {
        const json_t *extent = json_array_get(extents, (size_t)axis);
        if (!json_is_integer(extent) || json_integer_value(extent) < 0) {
            return rp_fail(RP_CORRUPT, "extent %d of its shape is not a whole number", axis);
        }
        out_shape->extents[axis] = json_integer_value(extent);
    }
    return RP_OK;
}

static rp_status parse_description(json_t *fields, description *tensor) {
    const char *dtype = NULL;
    json_t *shape = NULL;
    json_int_t begin = 0;
    json_int_t end = 0;
    json_error_t error;
    if (json_unpack_ex(fields, &error, 0, "{s:s, s:o, s:[II!]}", "dtype", &dtype, "shape", &shape,
                       "data_offsets", &begin, &end) != 0) {
        return rp_fail(RP_CORRUPT, "expected a dtype, a shape and two data_offsets: %s",
                       error.text);
    }
    RP_TRY(parse_dtype(dtype, &tensor->dtype));
    RP_TRY(parse_shape(shape, &tensor->shape));
    size_t bytes = 0;
    RP_TRY(rp_array_measure(tensor->dtype, tensor->shape, &bytes));
    if (begin < 0 || end < begin || (size_t)(end - begin) != bytes) {
        return rp_fail(RP_CORRUPT, "%s takes %zu bytes, but its offsets are %lld to %lld",
                       rp_shape_format(tensor->dtype, &tensor->shape).text, bytes, begin, end);
    }
    tensor->begin = (uint64_t)begin;
    tensor->end = (uint64_t)end;
    return RP_OK;
}

static rp_status parse_metadata(json_t *metadata, rp_archive *archive) {
    if (!json_is_object(metadata) && !json_is_null(metadata)) {
        return rp_fail(RP_CORRUPT, "the metadata is not an object");
    }
    const char *key = NULL;
    json_t *value = NULL;
    json_object_foreach (metadata, key, value) {
        if (!json_is_string(value)) {
            return rp_fail(RP_CORRUPT, "the metadata \"%s\" is not a string", key);
        }
        RP_TRY(rp_archive_set_metadata(archive, key, json_string_value(value)));
    }
    return RP_OK;
}

static int compare_ranges(const void *left, const void *right) {
    const description *a = left;
    const description *b = right;
    if (a->begin != b->begin) {
        return a->begin < b->begin ? -1 : 1;
    }
    return (a->end > b->end) - (a->end < b->end);
}

static rp_status check_sorted_ranges(const description *sorted, size_t count, uint64_t data_size) {
    uint64_t covered = 0;
    for (size_t i = 0; i < count; i++) {
        if (sorted[i].begin < covered) {
            return rp_fail(RP_CORRUPT, "tensors \"%s\" and \"%s\" overlap", sorted[i - 1].name,
                           sorted[i].name);
        }
        if (sorted[i].begin > covered) {
            return rp_fail(RP_CORRUPT, "there is a gap of %" PRIu64 " bytes before tensor \"%s\"",
                           sorted[i].begin - covered, sorted[i].name);
        }
        covered = sorted[i].end;
    }
    if (covered != data_size) {
        return rp_fail(RP_CORRUPT,
                       "%sthe tensors take %" PRIu64 " bytes, but %" PRIu64 " are there",
                       covered > data_size ? "truncated: " : "", covered, data_size);
    }
    return RP_OK;
}

/* Once this passes, the tensors need no more memory than the file is long. */
static rp_status check_ranges(const description *tensors, size_t count, uint64_t data_size) {
    description *sorted = calloc(count + 1, sizeof *sorted);
    if (!sorted) {
        return rp_out_of_memory();
    }
    memcpy(sorted, tensors, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, compare_ranges);
    rp_status status = check_sorted_ranges(sorted, count, data_size);
    free(sorted);
    return status;
}

typedef struct loader {
    rp_file file;
    uint64_t data_start;
    char *text;
    json_t *header;
    description *tensors;
    size_t count;
    rp_archive *archive;
} loader;

static rp_status read_header(loader *load) {
    const rp_file *file = &load->file;
    uint64_t size = 0;
    if (file->size < sizeof size) {
        return rp_fail(RP_CORRUPT, "%s: truncated, or not a safetensors file: it has no header",
                       file->path);
    }
    RP_TRY(rp_file_read_at(file, 0, &size, sizeof size));
    if (size > LARGEST_HEADER || size > file->size - sizeof size) {
        return rp_fail(RP_CORRUPT,
                       "%s: truncated, or not a safetensors file: it has %" PRIu64
                       " bytes and claims a header of %" PRIu64,
                       file->path, file->size, size);
    }
    load->data_start = sizeof size + size;
    load->text = malloc(size + 1);
    if (!load->text) {
        return rp_out_of_memory();
    }
    RP_TRY(rp_file_read_at(file, sizeof size, load->text, size));
    json_error_t error;
    load->header = json_loadb(load->text, size, JSON_REJECT_DUPLICATES, &error);
    if (!json_is_object(load->header)) {
        return rp_fail(RP_CORRUPT, "%s: bad safetensors header: %s", file->path,
                       load->header ? "it is not an object" : error.text);
    }
    return RP_OK;
}

static rp_status parse_header(loader *load) {
    load->tensors = calloc(json_object_size(load->header) + 1, sizeof *load->tensors);
    if (!load->tensors) {
        return rp_out_of_memory();
    }
    const char *name = NULL;
    json_t *fields = NULL;
    json_object_foreach (load->header, name, fields) {
        if (strcmp(name, RP_ARCHIVE_METADATA_KEY) == 0) {
            RP_TRY(parse_metadata(fields, load->archive));
            continue;
        }
        description *tensor = &load->tensors[load->count++];
        tensor->name = name;
        RP_TRY(rp_status_prefix(parse_description(fields, tensor), "tensor \"%s\"", name));
    }
    return check_ranges(load->tensors, load->count, load->file.size - load->data_start);
}

static rp_status read_archive(loader *load) {
    RP_TRY(rp_archive_create(&load->archive));
    RP_TRY(read_header(load));
    RP_TRY(rp_status_prefix(parse_header(load), "%s", load->file.path));
    uint64_t bytes = load->file.size - load->data_start;
    /* A small file is loaded sooner into the heap, whose memory is used again. */
    RP_TRY(bytes >= LARGE_FILE ? rp_archive_reserve(load->archive, load->count, bytes) : RP_OK);
    for (size_t i = 0; i < load->count; i++) {
        const description *tensor = &load->tensors[i];
        void *data = NULL;
        RP_TRY(rp_archive_append(load->archive, tensor->name, tensor->dtype, tensor->shape, &data));
        RP_TRY(rp_file_read_at(&load->file, load->data_start + tensor->begin, data,
                               tensor->end - tensor->begin));
    }
    return RP_OK;
}

rp_status rp_archive_load(const char *path, rp_archive **out_archive) {
    RP_REQUIRE(path);
    RP_REQUIRE(out_archive);
    loader load = {0};
    RP_TRY(rp_file_open(path, &load.file));
    rp_status status = read_archive(&load);
    if (status) {
        rp_archive_release(load.archive);
    } else {
        *out_archive = load.archive;
    }
    free(load.tensors);
    json_decref(load.header);
    free(load.text);
    rp_file_close(&load.file);
    return status;
}

/* Lists the tensors' bytes with the widest elements first. That aligns every tensor without the
 * padding that the format forbids, for readers that map the file. */
static void lay_out(const rp_archive *archive, rp_bytes *pieces, size_t *offsets) {
    size_t offset = 0;
    for (size_t width = 8; width > 0; width /= 2) {
        for (uint32_t i = 0; i < archive->entries.count; i++) {
            const rp_array *array = &archive->entries.items[i].array;
            if (rp_dtype_size(array->dtype) == width) {
                *pieces++ = (rp_bytes){array->data, rp_array_bytes(array)};
                offsets[i] = offset;
                offset += rp_array_bytes(array);
            }
        }
    }
}

/* NULL without memory. */
static json_t *describe(const rp_array *array, size_t offset) {
    json_t *shape = json_array();
    for (int axis = 0; axis < array->shape.rank; axis++) {
        if (json_array_append_new(shape, json_integer(array->shape.extents[axis])) != 0) {
            json_decref(shape);
            return NULL;
        }
    }
    size_t end = offset + rp_array_bytes(array);
    return json_pack("{s:s, s:o, s:[II]}", "dtype", dtype_names[array->dtype], "shape", shape,
                     "data_offsets", (json_int_t)offset, (json_int_t)end);
}

static int write_text(const char *text, size_t size, void *writer) {
    rp_write(writer, text, size);
    return 0;
}

static rp_status print_header(const rp_archive *archive, const size_t *offsets, rp_writer *text) {
    json_t *header = json_object();
    bool ok = json_object_size(archive->metadata) == 0 ||
              json_object_set_new(header, RP_ARCHIVE_METADATA_KEY,
                                  json_deep_copy(archive->metadata)) == 0;
    for (uint32_t i = 0; ok && i < archive->entries.count; i++) {
        const rp_archive_entry *entry = &archive->entries.items[i];
        ok = json_object_set_new(header, entry->name, describe(&entry->array, offsets[i])) == 0;
    }
    ok = ok && json_dump_callback(header, write_text, text, JSON_COMPACT) == 0;
    json_decref(header);
    rp_print(text, "%*s", (int)(-text->size % 8), "");
    if (text->size > LARGEST_HEADER) {
        return rp_fail(RP_LIMIT_EXCEEDED,
                       "names and metadata take %zu bytes; safetensors allows %d", text->size,
                       LARGEST_HEADER);
    }
    return ok ? rp_writer_status(text) : rp_out_of_memory();
}

static rp_status write_archive(const rp_archive *archive, const char *path, rp_bytes *pieces,
                               size_t *offsets) {
    lay_out(archive, pieces + 2, offsets);
    rp_writer header = {0};
    rp_status status = rp_status_prefix(print_header(archive, offsets, &header), "%s", path);
    if (!status) {
        uint64_t header_size = header.size;
        pieces[0] = (rp_bytes){(const uint8_t *)&header_size, sizeof header_size};
        pieces[1] = (rp_bytes){header.data, header.size};
        status = rp_file_write(path, pieces, rp_archive_count(archive) + 2);
    }
    rp_writer_release(&header);
    return status;
}

rp_status rp_archive_save(const rp_archive *archive, const char *path) {
    RP_REQUIRE(archive);
    RP_REQUIRE(path);
    rp_bytes *pieces = calloc(rp_archive_count(archive) + 2, sizeof *pieces);
    size_t *offsets = calloc(rp_archive_count(archive) + 1, sizeof *offsets);
    rp_status status =
        pieces && offsets ? write_archive(archive, path, pieces, offsets) : rp_out_of_memory();
    free(offsets);
    free(pieces);
    return status;
}
