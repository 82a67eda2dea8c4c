#include "tests/capture/buffer_support.h"

#include <string.h>

rp_buffer *allocated(rp_device *device, uint64_t size) {
    rp_buffer *buffer = NULL;
    CHECK_OK(rp_buffer_allocate(device, size, &buffer));
    return buffer;
}

rp_buffer *buffer_of(rp_device *device, const char *text) {
    rp_buffer *buffer = allocated(device, strlen(text));
    CHECK_OK(rp_buffer_write(buffer, 0, text, strlen(text)));
    return buffer;
}

rp_buffer *view_of(rp_buffer *buffer, uint64_t offset, uint64_t size) {
    rp_buffer *view = NULL;
    CHECK_OK(rp_buffer_view(buffer, offset, size, &view));
    return view;
}

bool is_exclusive(rp_buffer *buffer) {
    bool exclusive = false;
    CHECK_OK(rp_buffer_is_exclusive(buffer, &exclusive));
    return exclusive;
}

void check_bytes(rp_buffer *buffer, uint64_t offset, const char *text, int line) {
    char bytes[256] = "";
    check_ok(rp_buffer_read(buffer, offset, bytes, strlen(text)), text, "CHECK_BYTES", line);
    cr_assert_str_eq(bytes, text, "line %d: \"%s\", not \"%s\"", line, bytes, text);
}

rp_status try_bytes(rp_buffer *buffer, uint64_t offset, uint64_t size) {
    char bytes[256];
    return rp_buffer_read(buffer, offset, bytes, size);
}

rp_tensor *failed_tensor(rp_device *device, int64_t size, int index) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *at = rp_capture_input(capture, "at", RP_I64, RP_SHAPE(rp_capture_dim(capture, "n")));
    rp_capture_output(capture, "y", rp_gather(rp_ones(capture, RP_U8, RP_SHAPE(1)), 0, at));
    rp_replay *replay = replay_captured(device, capture);
    WRITE(replay, "at", RP_I64, RP_SHAPE(size), index);
    CHECK_OK(rp_replay_run(replay));
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_replay_get(replay, "y", &tensor));
    rp_replay_release(replay);
    return tensor;
}

void spoil(rp_buffer *buffer, uint64_t offset, uint64_t size, int index) {
    rp_tensor *tensor = failed_tensor(rp_buffer_device(buffer), (int64_t)size, index);
    rp_buffer *source = NULL;
    CHECK_OK(rp_buffer_from_tensor(tensor, &source));
    rp_buffer *range = view_of(buffer, offset, size);
    CHECK_OK(rp_buffer_copy(range, source));
    rp_buffer_release(range);
    rp_buffer_release(source);
    rp_tensor_release(tensor);
}

rp_replay *adding_replay(rp_device *device) {
    rp_capture *capture = rp_capture_begin();
    rp_shape shape = RP_SHAPE(rp_capture_dim(capture, "n"));
    rp_tensor *w = rp_capture_state(capture, "w", RP_F32, shape);
    rp_tensor *sum = rp_add(w, rp_capture_input(capture, "x", RP_F32, shape));
    rp_capture_update(capture, w, sum);
    rp_capture_output(capture, "y", sum);
    return replay_captured(device, capture);
}
