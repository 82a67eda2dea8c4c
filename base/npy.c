/* A .npy file is a magic string, a version, the size of a header, the header, and the elements. The
 * header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), } */
#include "base/arithmetic.h"
#include "base/dtype.h"
#include "base/file.h"
#include "reprise/tensor_file.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define MAGIC "\x93NUMPY"

enum {
    MAGIC_SIZE = sizeof MAGIC - 1,
    LARGEST_HEADER = 1 << 20,
    DATA_ALIGNMENT = 64,
};

static const char *const type_codes[RP_DTYPE_END] = {
    [RP_BOOL] = "b1", [RP_U8] = "u1",  [RP_U16] = "u2", [RP_U32] = "u4",
    [RP_U64] = "u8",  [RP_I8] = "i1",  [RP_I16] = "i2", [RP_I32] = "i4",
    [RP_I64] = "i8",  [RP_F16] = "f2", [RP_F32] = "f4", [RP_F64] = "f8",
};

typedef struct header {
    rp_dtype dtype;
    rp_shape shape;
    bool big_endian;
    bool fortran_order;
} header;

static void skip_space(const char **text) {
    *text += strspn(*text, " \t\r\n");
}

static bool take(const char **text, const char *token) {
    skip_space(text);
    bool found = strncmp(*text, token, strlen(token)) == 0;
    *text += found ? strlen(token) : 0;
    return found;
}

typedef struct word {
    char text[32];
} word;

static bool take_quoted(const char **text, word *out_word) {
    if (!take(text, "'") && !take(text, "\"")) {
        return false;
    }
    char quote = (*text)[-1];
    *out_word = (word){0};
    for (size_t length = 0; **text != quote; length++) {
        if (**text < ' ' || **text > '~' || length + 1 == sizeof out_word->text) {
            return false;
        }
        out_word->text[length] = *(*text)++;
    }
    ++*text;
    return true;
}

static bool take_number(const char **text, int64_t *out_number) {
    skip_space(text);
    const char *start = *text;
    for (*out_number = 0; **text >= '0' && **text <= '9'; ++*text) {
        if (!rp_checked_mul(*out_number, 10, out_number) ||
            !rp_checked_add(*out_number, **text - '0', out_number)) {
            return false;
        }
    }
    bool found = *text != start;
    take(text, "L"); /* Python 2's mark of a long integer */
    return found;
}

static rp_status malformed(const char *expected) {
    return rp_fail(RP_CORRUPT, "bad .npy header: expected %s", expected);
}

static rp_status parse_descr(const char **text, header *result) {
    word descr;
    if (take(text, "[")) {
        return rp_fail(RP_UNSUPPORTED, "structured dtypes are not supported");
    }
    if (!take_quoted(text, &descr)) {
        return malformed("a dtype after 'descr'");
    }
    const char *code = descr.text + (descr.text[0] && strchr("<>|=", descr.text[0]));
    result->big_endian = descr.text[0] == '>';
    for (rp_dtype dtype = RP_BOOL; dtype < RP_DTYPE_END; dtype++) {
        if (type_codes[dtype] && strcmp(code, type_codes[dtype]) == 0) {
            result->dtype = dtype;
            return RP_OK;
        }
    }
    return rp_fail(RP_UNSUPPORTED, "dtype '%s' is not supported", descr.text);
}

static rp_status parse_order(const char **text, header *result) {
    result->fortran_order = take(text, "True");
    bool valid = result->fortran_order || take(text, "False");
    return valid ? RP_OK : malformed("True or False after 'fortran_order'");
}

static rp_status parse_shape(const char **text, header *result) {
    if (!take(text, "(")) {
        return malformed("a tuple after 'shape'");
    }
    rp_shape *shape = &result->shape;
    for (bool more = true; !take(text, ")"); more = take(text, ",")) {
        int64_t extent = 0;
        if (!more || !take_number(text, &extent)) {
            return malformed("whole numbers in the shape");
        }
        if (shape->rank == RP_MAX_RANK) {
            return rp_fail(RP_UNSUPPORTED, "the rank is above the limit of %d", RP_MAX_RANK);
        }
        shape->extents[shape->rank++] = extent;
    }
    return RP_OK;
}

static const struct {
    const char *key;
    rp_status (*parse)(const char **text, header *result);
} fields[] = {{"descr", parse_descr}, {"fortran_order", parse_order}, {"shape", parse_shape}};

#define EVERY_FIELD "'descr', 'fortran_order' and 'shape', once each"

static rp_status parse_field(const char **text, unsigned *seen, header *result) {
    word key;
    if (!take_quoted(text, &key) || !take(text, ":")) {
        return malformed("a key and a colon");
    }
    for (int i = 0; i < (int)RP_COUNT_OF(fields); i++) {
        if (strcmp(key.text, fields[i].key) == 0 && !rp_has_bit(*seen, i)) {
            *seen |= 1U << i;
            return fields[i].parse(text, result);
        }
    }
    return malformed(EVERY_FIELD);
}

static rp_status parse_header(const char *text, size_t size, header *result) {
    const char *end = text + size;
    if (!take(&text, "{")) {
        return malformed("a dictionary");
    }
    unsigned seen = 0;
    for (bool more = true; !take(&text, "}"); more = take(&text, ",")) {
        RP_TRY(more ? parse_field(&text, &seen, result) : malformed("a comma or a closing brace"));
    }
    if (seen != (1U << RP_COUNT_OF(fields)) - 1) {
        return malformed(EVERY_FIELD);
    }
    skip_space(&text);
    return text == end ? RP_OK : malformed("nothing after the dictionary");
}

static rp_status find_header(const rp_file *file, uint64_t *out_start, size_t *out_size) {
    uint8_t prefix[MAGIC_SIZE + 6];
    size_t prefix_size = file->size < sizeof prefix ? file->size : sizeof prefix;
    RP_TRY(rp_file_read_at(file, 0, prefix, prefix_size));
    rp_reader reader = rp_reader_of(prefix, prefix_size);
    const uint8_t *magic = rp_read(&reader, MAGIC_SIZE);
    if (!magic || memcmp(magic, MAGIC, MAGIC_SIZE) != 0) {
        return rp_fail(RP_CORRUPT, "%s is not a .npy file", file->path);
    }
    int major = rp_read_u8(&reader);
    int minor = rp_read_u8(&reader);
    if (!reader.failed && (major < 1 || major > 3 || minor != 0)) {
        return rp_fail(RP_UNSUPPORTED, "%s: .npy version %d.%d is not 1.0, 2.0 or 3.0", file->path,
                       major, minor);
    }
    *out_size = major == 1 ? rp_read_u16(&reader) : rp_read_u32(&reader);
    *out_start = prefix_size - reader.left;
    if (reader.failed || *out_size > file->size - *out_start) {
        return rp_fail(RP_CORRUPT, "%s: truncated: it ends inside its header", file->path);
    }
    if (*out_size > LARGEST_HEADER) {
        return rp_fail(RP_LIMIT_EXCEEDED, "%s: its header of %zu bytes is above the limit of %d",
                       file->path, *out_size, LARGEST_HEADER);
    }
    return RP_OK;
}

static rp_status read_header(const rp_file *file, header *out_header, uint64_t *out_data_start) {
    uint64_t start = 0;
    size_t size = 0;
    RP_TRY(find_header(file, &start, &size));
    char *text = calloc(size + 1, 1);
    if (!text) {
        return rp_out_of_memory();
    }
    rp_status status = rp_file_read_at(file, start, text, size);
    if (!status) {
        status = rp_status_prefix(parse_header(text, size, out_header), "%s", file->path);
    }
    free(text);
    *out_data_start = start + size;
    return status;
}

static void swap_bytes(rp_array *array) {
    size_t unused_bits = 64 - 8 * rp_dtype_size(array->dtype);
    int64_t count = rp_array_count(array);
    for (int64_t i = 0; i < count; i++) {
        uint64_t bits = __builtin_bswap64(rp_bits_load(array->dtype, array->data, i));
        rp_bits_store(array->dtype, array->data, i, bits >> unused_bits);
    }
}

static rp_status to_row_major(rp_array *array) {
    rp_array rows = {0};
    RP_TRY(rp_array_create(array->dtype, array->shape, &rows));
    int64_t count = rp_array_count(array);
    for (int64_t target = 0; target < count; target++) {
        int64_t source = 0;
        int64_t rest = target;
        for (int axis = array->shape.rank - 1; axis >= 0; axis--) {
            int64_t extent = array->shape.extents[axis];
            source = source * extent + rest % extent;
            rest /= extent;
        }
        rp_bits_store(rows.dtype, rows.data, target, rp_bits_load(rows.dtype, array->data, source));
    }
    rp_array_release(array);
    *array = rows;
    return RP_OK;
}

static rp_status read_array(const rp_file *file, rp_array *array) {
    header form = {0};
    uint64_t start = 0;
    size_t bytes = 0;
    RP_TRY(read_header(file, &form, &start));
    RP_TRY(rp_status_prefix(rp_array_measure(form.dtype, form.shape, &bytes), "%s", file->path));
    uint64_t present = file->size - start;
    if (bytes != present) {
        return rp_fail(RP_CORRUPT, "%s: %s%s takes %zu bytes, but %" PRIu64 " are there",
                       file->path, bytes > present ? "truncated: " : "",
                       rp_shape_format(form.dtype, &form.shape).text, bytes, present);
    }
    RP_TRY(rp_array_create(form.dtype, form.shape, array));
    RP_TRY(rp_file_read_at(file, start, array->data, bytes));
    if (form.big_endian) {
        swap_bytes(array);
    }
    return form.fortran_order ? to_row_major(array) : RP_OK;
}

rp_status rp_npy_load(const char *path, rp_array *out_array) {
    RP_REQUIRE(path);
    RP_REQUIRE(out_array);
    rp_file file = {0};
    RP_TRY(rp_file_open(path, &file));
    rp_array array = {0};
    rp_status status = read_array(&file, &array);
    rp_file_close(&file);
    if (status) {
        rp_array_release(&array);
    } else {
        *out_array = array;
    }
    return status;
}

static void print_header(const rp_array *array, size_t prefix_size, rp_writer *text) {
    rp_print(text, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
             rp_dtype_size(array->dtype) == 1 ? '|' : '<', type_codes[array->dtype]);
    for (int axis = 0; axis < array->shape.rank; axis++) {
        rp_print(text, "%s%" PRId64, axis ? ", " : "", array->shape.extents[axis]);
    }
    rp_print(text, "%s), }", array->shape.rank == 1 ? "," : "");
    rp_print(text, "%*s\n", (int)(-(prefix_size + text->size + 1) % DATA_ALIGNMENT), "");
}

rp_status rp_npy_save(const char *path, const rp_array *array) {
    RP_REQUIRE(path);
    RP_REQUIRE(array);
    size_t bytes = 0;
    RP_TRY(rp_status_prefix(rp_array_measure(array->dtype, array->shape, &bytes), "%s", path));
    if (!type_codes[array->dtype]) {
        return rp_fail(RP_UNSUPPORTED, "%s: .npy has no %s; cast to f32, or use safetensors", path,
                       rp_dtype_name(array->dtype));
    }
    if (bytes > 0) {
        RP_REQUIRE(array->data);
    }
    uint8_t version_and_size[4] = {1, 0};
    rp_writer text = {0};
    print_header(array, MAGIC_SIZE + sizeof version_and_size, &text);
    version_and_size[2] = (uint8_t)text.size;
    version_and_size[3] = (uint8_t)(text.size >> 8);
    const rp_bytes pieces[] = {
        {(const uint8_t *)MAGIC, MAGIC_SIZE},
        {version_and_size, sizeof version_and_size},
        {text.data, text.size},
        {array->data, bytes},
    };
    rp_status status =
        text.failed ? rp_out_of_memory() : rp_file_write(path, pieces, RP_COUNT_OF(pieces));
    rp_writer_release(&text);
    return status;
}
