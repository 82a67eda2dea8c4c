/* Buffer handles: views, regions, sharing with tensors, and weak references. */
#include "tests/capture/buffer_support.h"

TestSuite(buffers, .timeout = 300);

DEVICE_TEST(buffers, views_nest_share_bytes_and_outlive_their_parent) {
    rp_buffer *whole = buffer_of(device, "abcdefgh");
    rp_buffer *outer = view_of(whole, 2, 5);
    rp_buffer *inner = view_of(outer, 1, 2);
    cr_assert_eq(rp_buffer_size(inner), 2);
    CHECK_OK(rp_buffer_write(inner, 1, "E", 1));
    CHECK_BYTES(whole, 0, "abcdEfgh");
    rp_buffer_release(whole);
    rp_buffer_release(outer);
    CHECK_BYTES(inner, 0, "dE");
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 8);
    rp_buffer_release(inner);
}

DEVICE_TEST(buffers, what_is_out_of_range_fails_at_once_and_changes_nothing) {
    rp_buffer *whole = buffer_of(device, "abcdefgh");
    rp_buffer *part = view_of(whole, 2, 4);
    rp_buffer *view = NULL;
    CHECK_FAILS(rp_buffer_view(part, 1, 4, &view), RP_OUT_OF_RANGE, "[1, 5)", "of 4");
    CHECK_FAILS(rp_buffer_view(part, 5, 0, &view), RP_OUT_OF_RANGE, "of 4");
    CHECK_FAILS(rp_buffer_view(part, UINT64_MAX, 2, &view), RP_OUT_OF_RANGE, "of 4");
    CHECK_FAILS(rp_buffer_write(part, 4, "x", 1), RP_OUT_OF_RANGE, "[4, 5)");
    CHECK_FAILS(try_bytes(part, 0, 5), RP_OUT_OF_RANGE, "[0, 5)");
    CHECK_FAILS(rp_buffer_write_region(part, &(rp_region){0, 2, 1, {{2, 1}}}, "wxyz"),
                RP_INVALID_ARGUMENT, "stride of 1", "2 bytes");
    CHECK_FAILS(rp_buffer_copy(part, whole), RP_INVALID_ARGUMENT, "8 bytes", "of 4");
    CHECK_FAILS(rp_buffer_write(part, 0, NULL, 1), RP_INVALID_ARGUMENT, "NULL");
    CHECK_FAILS(rp_buffer_allocate(device, UINT64_MAX, &view), RP_LIMIT_EXCEEDED, "2^48");
    CHECK_FAILS(rp_tensor_from_buffer(part, RP_F32, RP_SHAPE(2), &(rp_tensor *){NULL}),
                RP_INVALID_ARGUMENT, "f32[2]", "has 4");
    view = view_of(part, 4, 0);
    CHECK_OK(rp_buffer_write(view, 0, NULL, 0));
    CHECK_OK(rp_buffer_read(view, 0, NULL, 0));
    CHECK_BYTES(whole, 0, "abcdefgh");
    rp_buffer_release(view);
    rp_buffer_release(part);
    rp_buffer_release(whole);
}

DEVICE_TEST(buffers, a_region_takes_a_block_out_of_rows) {
    rp_buffer *buffer = buffer_of(device, "................");
    const rp_region block = {.offset = 1, .size = 1, .rank = 2, .axes = {{3, 5}, {2, 2}}};
    CHECK_OK(rp_buffer_write_region(buffer, &block, "abcdef"));
    CHECK_BYTES(buffer, 0, ".a.b..c.d..e.f..");
    char bytes[7] = "";
    const rp_region pairs = {.offset = 2, .size = 1, .rank = 2, .axes = {{3, 5}, {2, 1}}};
    CHECK_OK(rp_buffer_read_region(buffer, &pairs, bytes));
    cr_assert_str_eq(bytes, ".b.d.f");
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffers, a_copy_may_overlap_its_source) {
    rp_buffer *buffer = buffer_of(device, "abcdef");
    rp_buffer *front = view_of(buffer, 0, 4);
    rp_buffer *back = view_of(buffer, 2, 4);
    CHECK_OK(rp_buffer_copy(back, front));
    CHECK_BYTES(buffer, 0, "ababcd");
    rp_buffer_release(front);
    rp_buffer_release(back);
    rp_buffer_release(buffer);
}

static rp_tensor *floats_over(rp_buffer *buffer, uint64_t first, int64_t count) {
    rp_buffer *view = view_of(buffer, 4 * first, 4 * (uint64_t)count);
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_buffer(view, RP_F32, RP_SHAPE(count), &tensor));
    rp_buffer_release(view);
    return tensor;
}

static rp_buffer *counting_floats(rp_device *device, int count) {
    rp_buffer *buffer = allocated(device, 4 * (uint64_t)count);
    for (int index = 0; index < count; index++) {
        CHECK_OK(rp_buffer_write(buffer, 4 * (uint64_t)index, &(float){(float)index}, 4));
    }
    return buffer;
}

DEVICE_TEST(buffers, only_handles_make_a_buffer_shared) {
    rp_buffer *buffer = counting_floats(device, 2);
    rp_weak_buffer *weak = NULL;
    CHECK_OK(rp_buffer_weaken(buffer, &weak));
    cr_assert(is_exclusive(buffer));
    rp_tensor *tensor = floats_over(buffer, 0, 2);
    cr_assert_not(is_exclusive(buffer));

    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *doubled = rp_keep(rp_add(tensor, tensor));
    rp_tensor_release(tensor);
    CHECK_OK(rp_scope_end(scope));
    cr_assert(is_exclusive(buffer));
    CHECK_OK(rp_buffer_write(buffer, 4, &(float){9}, 4));
    CHECK_HOLDS(doubled, 0, 2);
    rp_tensor_release(doubled);
    rp_weak_buffer_release(weak);
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffers, ops_that_were_queued_before_a_write_see_the_old_bytes) {
    rp_buffer *buffer = counting_floats(device, 2);
    rp_tensor *tensor = floats_over(buffer, 0, 2);
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *before = rp_keep(rp_neg(tensor));
    CHECK_OK(rp_buffer_write(buffer, 4, &(float){9}, 4));
    rp_tensor *after = rp_keep(rp_neg(tensor));
    CHECK_OK(rp_scope_end(scope));
    CHECK_HOLDS(before, 0, -1);
    CHECK_HOLDS(after, 0, -9);
    rp_tensor_release(before);
    rp_tensor_release(after);
    rp_tensor_release(tensor);
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffers, a_weak_reference_keeps_nothing_alive) {
    rp_buffer *whole = buffer_of(device, "abcd");
    rp_buffer *view = view_of(whole, 1, 2);
    rp_weak_buffer *weak = NULL;
    CHECK_OK(rp_buffer_weaken(view, &weak));
    rp_buffer_release(view);
    CHECK_OK(rp_weak_buffer_upgrade(weak, &view));
    rp_buffer_release(whole);
    CHECK_BYTES(view, 0, "bc");
    rp_buffer_release(view);
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 0);
    whole = buffer_of(device, "next");
    CHECK_OK(rp_weak_buffer_upgrade(weak, &view));
    cr_assert_null(view);
    rp_weak_buffer_release(weak);
    rp_buffer_release(whole);
}

DEVICE_TEST(buffers, a_weak_reference_never_leads_to_a_tensors_later_content) {
    rp_tensor *tensor = TENSOR(device, RP_F32, RP_SHAPE(1), 1);
    rp_buffer *buffer = NULL;
    rp_weak_buffer *weak = NULL;
    CHECK_OK(rp_buffer_from_tensor(tensor, &buffer));
    CHECK_OK(rp_buffer_weaken(buffer, &weak));
    rp_buffer_release(buffer);
    CHECK_OK(rp_tensor_write(tensor, &(rp_array){RP_F32, RP_SHAPE(1), (float[]){2}}));
    CHECK_OK(rp_weak_buffer_upgrade(weak, &buffer));
    cr_assert_null(buffer);
    rp_weak_buffer_release(weak);
    rp_tensor_release(tensor);
}

DEVICE_TEST(buffers, overlapping_bindings_act_as_separate_copies) {
    rp_buffer *buffer = counting_floats(device, 4);
    rp_tensor *x = floats_over(buffer, 0, 3);
    rp_tensor *w = floats_over(buffer, 1, 3);
    rp_buffer_release(buffer);
    rp_replay *replay = adding_replay(device);
    CHECK_OK(rp_replay_bind(replay, "x", x));
    CHECK_OK(rp_replay_bind(replay, "w", w));
    CHECK_OK(rp_replay_repeat(replay, 2));
    CHECK_HOLDS(w, 1, 4, 7);
    CHECK_HOLDS(x, 0, 1, 2);
    rp_replay_release(replay);
    rp_tensor_release(x);
    rp_tensor_release(w);
}

DEVICE_TEST(buffers, a_sole_view_is_updated_in_place_whatever_its_alignment) {
    rp_buffer *buffer = counting_floats(device, 70);
    rp_tensor *w = floats_over(buffer, 1, 67);
    rp_buffer_release(buffer);
    rp_replay *replay = adding_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(67), 100);
    CHECK_OK(rp_replay_bind(replay, "w", w));
    CHECK_OK(rp_replay_run(replay));
    rp_replay_release(replay);
    cr_assert_eq(counter_of(device, RP_COUNTER_LIVE_BYTES), 4 * 70);
    rp_array array = {0};
    CHECK_OK(rp_tensor_read(w, &array));
    for (int index = 0; index < 67; index++) {
        cr_assert_eq(rp_array_get(&array, index), 101 + index);
    }
    rp_array_release(&array);
    rp_tensor_release(w);
}

DEVICE_TEST(buffers, a_write_reaches_a_tensor_but_a_replay_does_not_reach_the_buffer) {
    rp_tensor *w = TENSOR(device, RP_F32, RP_SHAPE(2), 1, 2);
    rp_buffer *buffer = NULL;
    CHECK_OK(rp_buffer_from_tensor(w, &buffer));
    CHECK_OK(rp_buffer_write(buffer, 4, &(float){5}, 4));
    rp_replay *replay = adding_replay(device);
    WRITE(replay, "x", RP_F32, RP_SHAPE(2), 10);
    CHECK_OK(rp_replay_bind(replay, "w", w));
    CHECK_OK(rp_replay_run(replay));
    CHECK_HOLDS(w, 11, 15);
    float held[2];
    CHECK_OK(rp_buffer_read(buffer, 0, held, sizeof held));
    cr_assert(held[0] == 1 && held[1] == 5);
    rp_replay_release(replay);
    rp_buffer_release(buffer);
    rp_tensor_release(w);
}

DEVICE_TEST(buffers, a_misaligned_tensor_is_claimed) {
    rp_buffer *buffer = buffer_of(device, "abcdefgh");
    rp_buffer *view = view_of(buffer, 2, 4);
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_buffer(view, RP_F32, RP_SHAPE(), &tensor));
    CHECK_FAILS(rp_tensor_item(tensor, &(double){0}), RP_INVALID_ARGUMENT, "not aligned", "f32");
    CHECK_BYTES(view, 0, "cdef");
    rp_tensor_release(tensor);
    rp_buffer_release(view);
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffers, a_handle_is_refused_on_another_device) {
    hosted_device *hosted = host_device("reference", NULL);
    rp_device *other = NULL;
    CHECK_OK(rp_device_open(hosted_url(hosted), NULL, &other));
    rp_buffer *here = buffer_of(device, "here");
    rp_buffer *there = buffer_of(other, "away");
    CHECK_FAILS(rp_buffer_copy(here, there), RP_INVALID_ARGUMENT, "another device",
                hosted_url(hosted));
    rp_tensor *tensor = floats_over(there, 0, 1);
    rp_replay *replay = adding_replay(device);
    CHECK_FAILS(rp_replay_bind(replay, "x", tensor), RP_INVALID_ARGUMENT, hosted_url(hosted));
    CHECK_BYTES(here, 0, "here");
    rp_replay_release(replay);
    rp_tensor_release(tensor);
    rp_buffer_release(here);
    rp_buffer_release(there);
    rp_device_release(other);
    stop_hosting(hosted);
}
