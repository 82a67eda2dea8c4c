#include "base/arithmetic.h"
#include "base/dtype.h"
#include "reprise/tensor_file.h"
#include "tests/support/check.h"
#include "tests/support/files.h"

#include <jansson.h>
#include <stdio.h>

#define FIXTURE RP_TEST_DATA "/tensors/all.safetensors"

TestSuite(safetensors, .timeout = 300);

static void check_holds_the_fixture(const char *path) {
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_load(path, &archive));
    cr_assert_eq(rp_archive_count(archive), 15);
    for (rp_dtype dtype = RP_BOOL; dtype < RP_DTYPE_END; dtype++) {
        const rp_array *array = rp_archive_find(archive, rp_dtype_name(dtype));
        cr_assert(array && array->dtype == dtype && array->shape.rank == 2);
        cr_assert(array->shape.extents[0] == 2 && array->shape.extents[1] == 3);
        for (int i = 0; i < 6; i++) {
            cr_assert_eq(rp_array_get(array, i), dtype == RP_BOOL ? i != 0 : i);
        }
    }
    cr_assert_eq(rp_archive_find(archive, "scalar")->shape.rank, 0);
    cr_assert_eq(rp_array_get(rp_archive_find(archive, "scalar"), 0), -2.5);
    cr_assert_eq(rp_array_count(rp_archive_find(archive, "empty")), 0);
    cr_assert_str_eq(rp_archive_metadata(archive, "note"), "a \"café\"");
    cr_assert_null(rp_archive_find(archive, "absent"));
    cr_assert_null(rp_archive_metadata(archive, "absent"));
    cr_assert_null(rp_archive_name(archive, 15));
    rp_archive_release(archive);
}

/* In `header`, single quotes stand for double ones. */
static const char *file_with_header(const char *header, size_t data_size) {
    rp_writer file = {0};
    rp_write_u64(&file, strlen(header));
    for (; *header; header++) {
        rp_write_u8(&file, *header == '\'' ? '"' : *header);
    }
    for (size_t i = 0; i < data_size; i++) {
        rp_write_u8(&file, (uint8_t)i);
    }
    overwrite_file(scratch_path("made.safetensors"), file.data, file.size);
    rp_writer_release(&file);
    return scratch_path("made.safetensors");
}

Test(safetensors, the_reference_librarys_file_is_read_and_survives_saving) {
    check_holds_the_fixture(FIXTURE);
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_load(FIXTURE, &archive));
    CHECK_OK(rp_archive_save(archive, scratch_path("copy")));
    rp_archive_release(archive);
    check_holds_the_fixture(scratch_path("copy"));
}

Test(safetensors, saved_tensors_are_aligned) {
    double elements[3] = {0};
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_create(&archive));
    CHECK_OK(rp_archive_add(archive, "narrow", &(rp_array){RP_U8, RP_SHAPE(3), elements}));
    CHECK_OK(rp_archive_add(archive, "wide", &(rp_array){RP_F64, RP_SHAPE(3), elements}));
    CHECK_OK(rp_archive_save(archive, scratch_path("mixed")));
    rp_archive_release(archive);

    rp_writer file = content_of(scratch_path("mixed"));
    rp_reader reader = rp_reader_of(file.data, file.size);
    size_t header_size = rp_read_u64(&reader);
    json_t *header = json_loadb((const char *)reader.next, header_size, 0, NULL);
    int begin = -1;
    cr_assert_eq(json_unpack(header, "{s:{s:[i]}}", "wide", "data_offsets", &begin), 0);
    cr_assert_eq((header_size + (size_t)begin) % 8, 0);
    json_decref(header);
    rp_writer_release(&file);
}

#define BYTES(name, shape, offsets)                                                                \
    "'" name "':{'data_offsets':[" offsets "],'shape':[" shape "],'dtype':'U8'}"

Test(safetensors, keys_may_come_in_any_order) {
    const char *header = "{" BYTES("b", "1", "3,4") ",'__metadata__':{'k':'v'}," BYTES(
        "a", "3", "0,3") "," BYTES("none", "0", "3,3") "}  ";
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_load(file_with_header(header, 4), &archive));
    cr_assert_str_eq(rp_archive_name(archive, 0), "b");
    cr_assert_eq(rp_array_get(rp_archive_find(archive, "b"), 0), 3);
    cr_assert_eq(rp_array_get(rp_archive_find(archive, "a"), 2), 2);
    cr_assert_str_eq(rp_archive_metadata(archive, "k"), "v");
    rp_archive_release(archive);
}

Test(safetensors, a_bad_header_is_an_error) {
    static const struct {
        const char *header;
        rp_code code;
        const char *cause;
    } cases[] = {
        {"[]", RP_CORRUPT, "not an object"},
        {"{", RP_CORRUPT, "bad safetensors header"},
        {"{}", RP_CORRUPT, "but 4 are there"},
        {"{'a':1}", RP_CORRUPT, "tensor \"a\""},
        {"{'__metadata__':{'k':1}}", RP_CORRUPT, "\"k\" is not a string"},
        {"{'__metadata__':[]}", RP_CORRUPT, "metadata"},
        {"{'a':{'dtype':'F8_E5M2','shape':[4],'data_offsets':[0,4]}}", RP_UNSUPPORTED, "F8_E5M2"},
        {"{'a':{'dtype':'F32','shape':1,'data_offsets':[0,4]}}", RP_CORRUPT, "not a list"},
        {"{" BYTES("a", "3", "0,4") "}", RP_CORRUPT, "u8[3] takes 3 bytes"},
        {"{" BYTES("a", "4", "-2,2") "}", RP_CORRUPT, "offsets"},
        {"{" BYTES("a", "4", "4,0") "}", RP_CORRUPT, "offsets"},
        {"{" BYTES("a", "4", "0,4,4") "}", RP_CORRUPT, "two data_offsets"},
        {"{" BYTES("a", "-4", "0,4") "}", RP_CORRUPT, "whole number"},
        {"{" BYTES("a", "4.0", "0,4") "}", RP_CORRUPT, "whole number"},
        {"{" BYTES("a", "1,1,1,1,1,1,1,1,4", "0,4") "}", RP_UNSUPPORTED, "rank 9"},
        {"{" BYTES("a", "4294967296,4294967296", "0,0") "}", RP_LIMIT_EXCEEDED, "2^48"},
        {"{" BYTES("a", "1099511627776", "0,1099511627776") "}", RP_CORRUPT, "truncated"},
        {"{" BYTES("a", "3", "1,4") "}", RP_CORRUPT, "gap"},
        {"{" BYTES("a", "1", "0,1") "," BYTES("b", "2", "2,4") "}", RP_CORRUPT, "gap"},
        {"{" BYTES("a", "3", "0,3") "," BYTES("b", "2", "2,4") "}", RP_CORRUPT, "overlap"},
        {"{" BYTES("a", "2", "0,2") "," BYTES("a", "2", "2,4") "}", RP_CORRUPT, "duplicate"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        rp_archive *archive = NULL;
        CHECK_FAILS(rp_archive_load(file_with_header(cases[i].header, 4), &archive), cases[i].code,
                    "made.safetensors", cases[i].cause);
    }
}

Test(safetensors, every_truncation_is_an_error) {
    const char *path = scratch_path("cut");
    rp_writer whole = content_of(FIXTURE);
    for (size_t size = 0; size < whole.size; size++) {
        rp_archive *archive = NULL;
        overwrite_file(path, whole.data, size);
        CHECK_FAILS(rp_archive_load(path, &archive), RP_CORRUPT, path, "truncated");
    }
    rp_writer_release(&whole);
}

Test(safetensors, none_or_thousands_of_tensors_keep_their_order) {
    const int counts[] = {0, 20000};
    for (size_t c = 0; c < RP_COUNT_OF(counts); c++) {
        rp_archive *archive = NULL;
        char name[32];
        CHECK_OK(rp_archive_create(&archive));
        for (int i = 0; i < counts[c]; i++) {
            snprintf(name, sizeof name, "layer%d", i);
            CHECK_OK(rp_archive_add(archive, name, &(rp_array){RP_I32, RP_SHAPE(), &i}));
        }
        CHECK_OK(rp_archive_save(archive, scratch_path("many")));
        rp_archive_release(archive);
        CHECK_OK(rp_archive_load(scratch_path("many"), &archive));
        cr_assert_eq(rp_archive_count(archive), (size_t)counts[c]);
        for (int i = 0; i < counts[c]; i++) {
            cr_assert_eq(rp_array_get(rp_archive_find(archive, rp_archive_name(archive, i)), 0), i);
        }
        rp_archive_release(archive);
    }
}

Test(safetensors, an_error_quotes_a_file_without_its_control_characters) {
    rp_archive *archive = NULL;
    CHECK_FAILS(rp_archive_load(file_with_header("{'é\\n\\u001b[2J':0}", 0), &archive), RP_CORRUPT,
                "tensor \"é??[2J\"");
    CHECK_FAILS(rp_archive_load("no\nsuch\xff", &archive), RP_NOT_FOUND, "no?such?");
}

Test(safetensors, what_cannot_be_saved_is_refused_when_added) {
    float element = 1;
    rp_array array = {RP_F32, RP_SHAPE(), &element};
    rp_archive *archive = NULL;
    CHECK_OK(rp_archive_create(&archive));
    CHECK_OK(rp_archive_add(archive, "a", &array));
    CHECK_FAILS(rp_archive_add(archive, "a", &array), RP_INVALID_ARGUMENT, "already", "\"a\"");
    CHECK_FAILS(rp_archive_add(archive, "__metadata__", &array), RP_INVALID_ARGUMENT, "reserves");
    CHECK_FAILS(rp_archive_add(archive, "\xff", &array), RP_INVALID_ARGUMENT, "UTF-8");
    CHECK_FAILS(rp_archive_set_metadata(archive, "k", "\xff"), RP_INVALID_ARGUMENT, "UTF-8");
    CHECK_FAILS(rp_archive_add(archive, "b", &(rp_array){0}), RP_INVALID_ARGUMENT, "dtype");
    CHECK_FAILS(rp_archive_add(archive, "b", &(rp_array){.dtype = RP_F32}), RP_INVALID_ARGUMENT,
                "data");
    CHECK_FAILS(rp_archive_add(NULL, "b", &array), RP_INVALID_ARGUMENT, "archive");
    cr_assert_eq(rp_archive_count(archive), 1);
    rp_archive_release(archive);
}
