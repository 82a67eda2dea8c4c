#include "base/bytes.h"
#include "base/arithmetic.h"
#include "tests/support/check.h"

TestSuite(bytes, .timeout = 300);

static const uint8_t encoded[] = {1, 3, 2, 7, 6, 5, 4, 0xac, 0x02, 5, 2, 'h', 'i'};

Test(bytes, the_encoding_is_little_endian_leb128_and_zigzag) {
    rp_writer writer = {0};
    rp_write_u8(&writer, 1);
    rp_write_u16(&writer, 0x0203);
    rp_write_u32(&writer, 0x04050607);
    rp_write_varint(&writer, 300);
    rp_write_signed(&writer, -3);
    rp_write_sized(&writer, "hi", 2);
    cr_assert_eq(writer.size, sizeof encoded);
    cr_assert_arr_eq(writer.data, encoded, sizeof encoded);
    rp_writer_release(&writer);
}

Test(bytes, reading_fails_exactly_when_the_input_is_short) {
    for (size_t size = 0; size <= sizeof encoded; size++) {
        rp_reader reader = rp_reader_of(encoded, size);
        cr_assert_eq(rp_read_u8(&reader), size >= 1 ? 1 : 0);
        cr_assert_eq(rp_read_u16(&reader), size >= 3 ? 0x0203 : 0);
        cr_assert_eq(rp_read_u32(&reader), size >= 7 ? 0x04050607 : 0);
        cr_assert_eq(rp_read_varint(&reader), size >= 9 ? 300 : 0);
        cr_assert_eq(rp_read_signed(&reader), size >= 10 ? -3 : 0);
        cr_assert_eq(rp_read_sized(&reader).size, size == sizeof encoded ? 2 : 0);
        cr_assert_eq(reader.failed, size < sizeof encoded);
    }
}

Test(bytes, extreme_values_come_back) {
    const int64_t values[] = {0, 63, 64, -64, -65, 127, 128, INT64_MAX, INT64_MIN, -1};
    for (size_t i = 0; i < RP_COUNT_OF(values); i++) {
        rp_writer writer = {0};
        rp_write_signed(&writer, values[i]);
        rp_write_varint(&writer, (uint64_t)values[i]);
        rp_write_u64(&writer, (uint64_t)values[i]);
        rp_reader reader = rp_reader_of(writer.data, writer.size);
        cr_assert_eq(rp_read_signed(&reader), values[i]);
        cr_assert_eq(rp_read_varint(&reader), (uint64_t)values[i]);
        cr_assert_eq(rp_read_u64(&reader), (uint64_t)values[i]);
        cr_assert(reader.left == 0 && !reader.failed);
        rp_writer_release(&writer);
    }
}

Test(bytes, endless_varints_and_impossible_counts_fail) {
    rp_reader reader = rp_reader_of("\x80\x80\x80\x80\x80\x80\x80\x80\x80\x80\x01", 11);
    cr_assert(rp_read_varint(&reader) == 0 && reader.failed);
    reader = rp_reader_of("\5", 1);
    cr_assert(rp_read_index(&reader, 5) == 0 && reader.failed);
    reader = rp_reader_of("\3xy", 3);
    cr_assert(rp_read_count(&reader) == 0 && reader.failed);
    reader = rp_reader_of("\2xy", 3);
    cr_assert_eq(rp_read_count(&reader), 2);
}

Test(bytes, a_writer_gives_its_text_or_its_first_failure) {
    rp_writer writer = {0};
    char *text = NULL;
    rp_print(&writer, "%d%s", 4, "th");
    CHECK_OK(rp_writer_take_text(&writer, &text));
    cr_assert_str_eq(text, "4th");
    rp_free(text);
    cr_assert_null(rp_writer_extend(&writer, SIZE_MAX));
    rp_write_u8(&writer, 1);
    CHECK_FAILS(rp_writer_take_text(&writer, &text), RP_OUT_OF_MEMORY, "memory");
}
