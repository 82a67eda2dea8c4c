/* Shorthand for tests of buffers. Any mistake fails the test. */
#ifndef RP_TESTS_CAPTURE_BUFFER_SUPPORT_H
#define RP_TESTS_CAPTURE_BUFFER_SUPPORT_H

#include "tests/capture/device_support.h"

rp_buffer *allocated(rp_device *device, uint64_t size);
/* Holds the text, without its terminator. */
rp_buffer *buffer_of(rp_device *device, const char *text);
rp_buffer *view_of(rp_buffer *buffer, uint64_t offset, uint64_t size);
bool is_exclusive(rp_buffer *buffer);

/* The bytes from `offset` on start with the text. */
#define CHECK_BYTES(buffer, offset, text) check_bytes(buffer, offset, text, __LINE__)
void check_bytes(rp_buffer *buffer, uint64_t offset, const char *text, int line);
/* The outcome of a read of up to 256 bytes, without its data. */
RP_MUST_USE rp_status try_bytes(rp_buffer *buffer, uint64_t offset, uint64_t size);

/* The u8[size] output of a run that has failed with "index <index> is out of range". */
rp_tensor *failed_tensor(rp_device *device, int64_t size, int index);
/* Makes such a failure claim a range of the buffer. */
void spoil(rp_buffer *buffer, uint64_t offset, uint64_t size, int index);

/* The state "w" grows by the input "x". Both are f32[n], and the output "y" is the new "w". */
rp_replay *adding_replay(rp_device *device);

#endif
