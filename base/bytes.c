#include "base/bytes.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "integers are copied as they lie");

void rp_writer_release(rp_writer *writer) {
    free(writer->data);
    *writer = (rp_writer){0};
}

rp_status rp_writer_status(const rp_writer *writer) {
    return writer->failed ? rp_out_of_memory() : RP_OK;
}

rp_status rp_writer_take_text(rp_writer *writer, char **out_text) {
    rp_write(writer, "", 0);
    rp_status status = rp_writer_status(writer);
    if (!status) {
        *out_text = (char *)writer->data;
        writer->data = NULL;
    }
    rp_writer_release(writer);
    return status;
}

void rp_writer_reserve(rp_writer *writer, size_t size) {
    writer->failed |= size > SIZE_MAX / 4 - writer->size;
    size_t needed = writer->size + size + 1;
    if (writer->failed || needed <= writer->capacity) {
        return;
    }
    size_t capacity = needed + writer->capacity + 64;
    uint8_t *data = realloc(writer->data, capacity);
    writer->failed = !data;
    if (data) {
        data[writer->size] = 0;
        writer->data = data;
        writer->capacity = capacity;
    }
}

uint8_t *rp_writer_extend(rp_writer *writer, size_t size) {
    rp_writer_reserve(writer, size);
    if (writer->failed) {
        return NULL;
    }
    writer->size += size;
    writer->data[writer->size] = 0;
    return writer->data + writer->size - size;
}

void rp_write(rp_writer *writer, const void *data, size_t size) {
    uint8_t *place = rp_writer_extend(writer, size);
    if (place && size) {
        memcpy(place, data, size);
    }
}

void rp_write_u8(rp_writer *writer, uint8_t value) {
    rp_write(writer, &value, sizeof value);
}

void rp_write_u16(rp_writer *writer, uint16_t value) {
    rp_write(writer, &value, sizeof value);
}

void rp_write_u32(rp_writer *writer, uint32_t value) {
    rp_write(writer, &value, sizeof value);
}

void rp_write_u64(rp_writer *writer, uint64_t value) {
    rp_write(writer, &value, sizeof value);
}

void rp_write_varint(rp_writer *writer, uint64_t value) {
    for (; value >= 0x80; value >>= 7) {
        rp_write_u8(writer, (uint8_t)(value | 0x80));
    }
    rp_write_u8(writer, (uint8_t)value);
}

void rp_write_signed(rp_writer *writer, int64_t value) {
    uint64_t doubled = (uint64_t)value << 1;
    rp_write_varint(writer, value < 0 ? ~doubled : doubled);
}

void rp_write_sized(rp_writer *writer, const void *data, size_t size) {
    rp_write_varint(writer, size);
    rp_write(writer, data, size);
}

void rp_print_list(rp_writer *writer, const char *format, va_list values) {
    va_list again;
    va_copy(again, values);
    int length = vsnprintf(NULL, 0, format, values);
    writer->failed |= length < 0;
    char *place = (char *)rp_writer_extend(writer, (size_t)length);
    if (place) {
        vsnprintf(place, (size_t)length + 1, format, again);
    }
    va_end(again);
}

void rp_print(rp_writer *writer, const char *format, ...) {
    va_list values;
    va_start(values, format);
    rp_print_list(writer, format, values);
    va_end(values);
}

rp_reader rp_reader_of(const void *data, size_t size) {
    return (rp_reader){data ? data : "", size, false};
}

const uint8_t *rp_read(rp_reader *reader, size_t size) {
    reader->failed |= size > reader->left;
    if (reader->failed) {
        return NULL;
    }
    reader->next += size;
    reader->left -= size;
    return reader->next - size;
}

static uint64_t read_fixed(rp_reader *reader, size_t size) {
    uint64_t value = 0;
    const uint8_t *data = rp_read(reader, size);
    if (data) {
        memcpy(&value, data, size);
    }
    return value;
}

uint8_t rp_read_u8(rp_reader *reader) {
    return (uint8_t)read_fixed(reader, 1);
}

uint16_t rp_read_u16(rp_reader *reader) {
    return (uint16_t)read_fixed(reader, 2);
}

uint32_t rp_read_u32(rp_reader *reader) {
    return (uint32_t)read_fixed(reader, 4);
}

uint64_t rp_read_u64(rp_reader *reader) {
    return read_fixed(reader, 8);
}

uint64_t rp_read_varint(rp_reader *reader) {
    uint64_t value = 0;
    for (int shift = 0; shift < 64; shift += 7) {
        uint8_t byte = rp_read_u8(reader);
        reader->failed |= shift == 63 && byte > 1;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return reader->failed ? 0 : value;
        }
    }
    reader->failed = true;
    return 0;
}

int64_t rp_read_signed(rp_reader *reader) {
    uint64_t value = rp_read_varint(reader);
    return (int64_t)(value & 1 ? ~(value >> 1) : value >> 1);
}

rp_bytes rp_read_sized(rp_reader *reader) {
    size_t size = rp_read_varint(reader);
    const uint8_t *data = rp_read(reader, size);
    return data ? (rp_bytes){data, size} : (rp_bytes){(const uint8_t *)"", 0};
}

uint32_t rp_read_index(rp_reader *reader, uint64_t limit) {
    uint64_t value = rp_read_varint(reader);
    reader->failed |= value >= limit || value >= UINT32_MAX;
    return reader->failed ? 0 : (uint32_t)value;
}

uint32_t rp_read_count(rp_reader *reader) {
    return rp_read_index(reader, reader->left);
}
