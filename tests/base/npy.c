#include "base/arithmetic.h"
#include "base/dtype.h"
#include "reprise/tensor_file.h"
#include "tests/support/check.h"
#include "tests/support/files.h"

#include <stdio.h>

TestSuite(npy, .timeout = 300);

static const char *fixture(const char *name) {
    static char path[4096];
    snprintf(path, sizeof path, RP_TEST_DATA "/tensors/%s.npy", name);
    return path;
}

/* The file holds 0, 1, 2 and so on in row-major order. */
static void check_counts_up(const char *path, rp_dtype dtype, rp_shape shape) {
    rp_array array;
    CHECK_OK(rp_npy_load(path, &array));
    rp_type_text found = rp_shape_format(array.dtype, &array.shape);
    rp_type_text expected = rp_shape_format(dtype, &shape);
    cr_assert_str_eq(found.text, expected.text);
    for (int64_t i = 0; i < rp_array_count(&array); i++) {
        cr_assert_eq(rp_array_get(&array, i), dtype == RP_BOOL ? i != 0 : i, "%s", path);
    }
    rp_array_release(&array);
}

static void check_saves_as_numpy_does(const char *name) {
    rp_array array;
    CHECK_OK(rp_npy_load(fixture(name), &array));
    CHECK_OK(rp_npy_save(scratch_path("copy.npy"), &array));
    cr_assert(files_equal(scratch_path("copy.npy"), fixture(name)), "%s", name);
    rp_array_release(&array);
}

static const char *file_with_header(const char *header, size_t data_size) {
    rp_writer file = {0};
    rp_write(&file, "\x93NUMPY\1\0", 8);
    rp_write_u16(&file, (uint16_t)strlen(header));
    rp_print(&file, "%s", header);
    for (size_t i = 0; i < data_size; i++) {
        rp_write_u8(&file, (uint8_t)i);
    }
    overwrite_file(scratch_path("made.npy"), file.data, file.size);
    rp_writer_release(&file);
    return scratch_path("made.npy");
}

Test(npy, every_dtype_reads_and_writes_as_in_numpy) {
    for (rp_dtype dtype = RP_BOOL; dtype < RP_DTYPE_END; dtype++) {
        if (dtype != RP_BF16) {
            check_counts_up(fixture(rp_dtype_name(dtype)), dtype, RP_SHAPE(2, 3));
            check_saves_as_numpy_does(rp_dtype_name(dtype));
        }
    }
}

Test(npy, scalars_vectors_and_empty_arrays_do_too) {
    check_counts_up(fixture("vector"), RP_U8, RP_SHAPE(5));
    check_counts_up(fixture("empty"), RP_I32, RP_SHAPE(2, 0));
    check_saves_as_numpy_does("vector");
    check_saves_as_numpy_does("empty");
    check_saves_as_numpy_does("scalar");
}

Test(npy, any_version_order_and_byte_order_gives_rows) {
    check_counts_up(fixture("version2"), RP_F32, RP_SHAPE(2, 3, 4));
    check_counts_up(fixture("version3"), RP_F32, RP_SHAPE(2, 3, 4));
    check_counts_up(fixture("fortran"), RP_I16, RP_SHAPE(2, 3, 4));
    check_counts_up(fixture("big_endian"), RP_F64, RP_SHAPE(2, 3, 4));
    check_counts_up(fixture("big_endian_fortran"), RP_I32, RP_SHAPE(2, 3, 4));
}

Test(npy, other_writers_headers_are_read) {
    const char *header = "{ \"shape\" : (2L,3L,),\"fortran_order\":False,\"descr\":\"u1\"}";
    check_counts_up(file_with_header(header, 6), RP_U8, RP_SHAPE(2, 3));
}

Test(npy, dtypes_that_one_side_lacks_are_named) {
    rp_array array;
    CHECK_FAILS(rp_npy_load(fixture("complex"), &array), RP_UNSUPPORTED, "complex.npy", "'<c8'");
    CHECK_FAILS(rp_npy_load(fixture("structured"), &array), RP_UNSUPPORTED, "structured dtypes");
    uint16_t element = 0;
    CHECK_FAILS(rp_npy_save(scratch_path("x.npy"), &(rp_array){RP_BF16, RP_SHAPE(), &element}),
                RP_UNSUPPORTED, "x.npy", "bf16", "safetensors");
    cr_assert_not(file_exists(scratch_path("x.npy")));
}

#define BYTES_OF_SHAPE "{'descr': '|u1', 'fortran_order': False, 'shape': "

Test(npy, a_bad_header_is_an_error) {
    static const struct {
        const char *header;
        rp_code code;
        const char *cause;
    } cases[] = {
        {"", RP_CORRUPT, "a dictionary"},
        {"{'descr", RP_CORRUPT, "a key"},
        {"{'descr': '|u1', 'shape': (2,)}", RP_CORRUPT, "once each"},
        {"{'descr': '|u1', 'fortran_order': 0}", RP_CORRUPT, "True or False"},
        {BYTES_OF_SHAPE "(2,), 'shape': (1,)}", RP_CORRUPT, "once each"},
        {BYTES_OF_SHAPE "(2,)", RP_CORRUPT, "closing brace"},
        {BYTES_OF_SHAPE "(2,)} x", RP_CORRUPT, "nothing after"},
        {BYTES_OF_SHAPE "(-2,)}", RP_CORRUPT, "whole numbers"},
        {BYTES_OF_SHAPE "(1 2)}", RP_CORRUPT, "whole numbers"},
        {BYTES_OF_SHAPE "(18446744073709551618,)}", RP_CORRUPT, "whole numbers"},
        {BYTES_OF_SHAPE "(4294967296, 4294967296)}", RP_LIMIT_EXCEEDED, "2^48"},
        {BYTES_OF_SHAPE "(1099511627776,)}", RP_CORRUPT, "truncated"},
        {BYTES_OF_SHAPE "(1,)}", RP_CORRUPT, "but 2 are there"},
        {BYTES_OF_SHAPE "(1,1,1,1,1,1,1,1,2)}", RP_UNSUPPORTED, "rank"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        rp_array array;
        CHECK_FAILS(rp_npy_load(file_with_header(cases[i].header, 2), &array), cases[i].code,
                    "made.npy", cases[i].cause);
    }
}

Test(npy, every_truncation_is_an_error) {
    const char *names[] = {"f32", "version2"};
    const char *path = scratch_path("cut.npy");
    for (size_t i = 0; i < RP_COUNT_OF(names); i++) {
        rp_writer whole = content_of(fixture(names[i]));
        for (size_t size = 0; size < whole.size; size++) {
            rp_array array;
            overwrite_file(path, whole.data, size);
            CHECK_FAILS(rp_npy_load(path, &array), RP_CORRUPT, path);
        }
        rp_writer_release(&whole);
    }
}

Test(npy, null_arguments_are_errors) {
    rp_array array = {RP_F32, RP_SHAPE(1), NULL};
    CHECK_FAILS(rp_npy_load(NULL, &array), RP_INVALID_ARGUMENT, "path");
    CHECK_FAILS(rp_npy_load(fixture("f32"), NULL), RP_INVALID_ARGUMENT, "out_array");
    CHECK_FAILS(rp_npy_save(scratch_path("x.npy"), NULL), RP_INVALID_ARGUMENT, "array");
    CHECK_FAILS(rp_npy_save(scratch_path("x.npy"), &array), RP_INVALID_ARGUMENT, "data");
}
