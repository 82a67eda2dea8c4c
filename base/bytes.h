/* Writing and reading little-endian bytes. Both remember their first failure, so a run of calls
 * needs one check at its end. */
#ifndef RP_BASE_BYTES_H
#define RP_BASE_BYTES_H

#include "base/status.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct rp_bytes {
    const uint8_t *data;
    size_t size;
} rp_bytes;

/* All zero is an empty writer. `data` comes from malloc, and a zero byte follows its content. */
typedef struct rp_writer {
    uint8_t *data;
    size_t size;
    size_t capacity;
    bool failed; /* memory ran out */
} rp_writer;

void rp_writer_release(rp_writer *writer);
RP_MUST_USE rp_status rp_writer_status(const rp_writer *writer);
/* Hands the content to the caller as a string to free, and leaves the writer empty. */
RP_MUST_USE rp_status rp_writer_take_text(rp_writer *writer, char **out_text);

/* Makes room for `size` more bytes, so that appending them moves nothing. */
void rp_writer_reserve(rp_writer *writer, size_t size);
/* Appends `size` bytes for the caller to fill. NULL once the writer has failed. */
uint8_t *rp_writer_extend(rp_writer *writer, size_t size);
void rp_write(rp_writer *writer, const void *data, size_t size);
void rp_write_u8(rp_writer *writer, uint8_t value);
void rp_write_u16(rp_writer *writer, uint16_t value);
void rp_write_u32(rp_writer *writer, uint32_t value);
void rp_write_u64(rp_writer *writer, uint64_t value);
/* LEB128; signed values are zigzag-encoded first. */
void rp_write_varint(rp_writer *writer, uint64_t value);
void rp_write_signed(rp_writer *writer, int64_t value);
/* A varint size, then the bytes. */
void rp_write_sized(rp_writer *writer, const void *data, size_t size);
RP_PRINTF(2) void rp_print(rp_writer *writer, const char *format, ...);
void rp_print_list(rp_writer *writer, const char *format, va_list values);

/* Past the end, every read gives zero or nothing. */
typedef struct rp_reader {
    const uint8_t *next;
    size_t left;
    bool failed;
} rp_reader;

rp_reader rp_reader_of(const void *data, size_t size);

/* The next `size` bytes where they lie, or NULL. */
const uint8_t *rp_read(rp_reader *reader, size_t size);
uint8_t rp_read_u8(rp_reader *reader);
uint16_t rp_read_u16(rp_reader *reader);
uint32_t rp_read_u32(rp_reader *reader);
uint64_t rp_read_u64(rp_reader *reader);
uint64_t rp_read_varint(rp_reader *reader);
int64_t rp_read_signed(rp_reader *reader);
rp_bytes rp_read_sized(rp_reader *reader);
/* A varint below `limit`. */
uint32_t rp_read_index(rp_reader *reader, uint64_t limit);
/* A varint that counts items of at least a byte each, so it is safe to allocate by. */
uint32_t rp_read_count(rp_reader *reader);

#endif
