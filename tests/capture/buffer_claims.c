/* Failures claim byte ranges, and writes clear them. */
#include "tests/capture/buffer_support.h"

#include <stdio.h>
#include <string.h>

TestSuite(buffer_claims, .timeout = 300);

DEVICE_TEST(buffer_claims,
            bytes_that_nothing_wrote_cannot_be_read_even_if_they_come_from_the_pool) {
    rp_buffer_release(buffer_of(device, "a secret"));
    rp_buffer *buffer = allocated(device, 8);
    cr_assert_eq(counter_of(device, RP_COUNTER_REUSES), 1);
    CHECK_OK(rp_buffer_write(buffer, 0, "my", 2));
    CHECK_BYTES(buffer, 0, "my");
    char bytes[9] = "";
    CHECK_FAILS(rp_buffer_read(buffer, 0, bytes, 8), RP_INVALID_ARGUMENT, "[2, 8)",
                "never written");
    cr_assert_str_eq(bytes, "");

    rp_buffer *copy = buffer_of(device, "12345678");
    CHECK_OK(rp_buffer_copy(copy, buffer));
    CHECK_FAILS(try_bytes(copy, 0, 1), RP_INVALID_ARGUMENT, "never written", "skipped a copy");

    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_buffer(buffer, RP_F32, RP_SHAPE(2), &tensor));
    CHECK_FAILS(rp_tensor_to_dlpack(tensor, &(struct DLManagedTensor *){NULL}), RP_INVALID_ARGUMENT,
                "never written");
    rp_replay *replay = summing_replay(device);
    CHECK_OK(rp_replay_bind(replay, "x", tensor));
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_replay_item(replay, "sum", &(double){0}), RP_INVALID_ARGUMENT, "never written",
                "input \"x\"");
    rp_replay_release(replay);
    rp_tensor_release(tensor);
    rp_buffer_release(copy);
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffer_claims, a_partial_write_splits_a_claim_and_the_rest_heals_the_tensor) {
    rp_tensor *tensor = failed_tensor(device, 6, 7);
    rp_buffer *buffer = NULL;
    CHECK_OK(rp_buffer_from_tensor(tensor, &buffer));
    CHECK_OK(rp_buffer_write(buffer, 2, "\3\4", 2));
    CHECK_BYTES(buffer, 2, "\3\4");
    CHECK_FAILS(try_bytes(buffer, 1, 1), RP_OUT_OF_RANGE, "gather", "index 7");
    CHECK_FAILS(try_bytes(buffer, 4, 1), RP_OUT_OF_RANGE, "index 7");
    rp_status status = try_bytes(buffer, 0, 6);
    cr_assert_null(strstr(rp_status_message(status), "also"));
    CHECK_FAILS(status, RP_OUT_OF_RANGE, "index 7");
    CHECK_OK(rp_buffer_write_region(buffer, &(rp_region){0, 2, 1, {{2, 4}}}, "\1\2\5\6"));
    CHECK_HOLDS(tensor, 1, 2, 3, 4, 5, 6);
    rp_buffer_release(buffer);
    rp_tensor_release(tensor);
}

DEVICE_TEST(buffer_claims, clearing_one_failures_claim_leaves_a_later_one) {
    rp_buffer *buffer = buffer_of(device, "abcdefgh");
    spoil(buffer, 0, 5, 11);
    spoil(buffer, 3, 4, 22);
    CHECK_OK(rp_buffer_write(buffer, 0, "ABC", 3));
    CHECK_BYTES(buffer, 0, "ABC");
    CHECK_BYTES(buffer, 7, "h");
    CHECK_FAILS(try_bytes(buffer, 3, 1), RP_OUT_OF_RANGE, "index 22", "skipped a copy of 4 bytes");
    rp_status status = rp_device_sync(device);
    cr_assert_null(strstr(rp_status_message(status), "index 22"));
    CHECK_FAILS(status, RP_OUT_OF_RANGE, "index 11");
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffer_claims, one_read_reports_every_root_in_its_range) {
    rp_buffer *buffer = buffer_of(device, "abcdefgh");
    spoil(buffer, 0, 2, 11);
    spoil(buffer, 4, 2, 22);
    CHECK_FAILS(try_bytes(buffer, 1, 4), RP_OUT_OF_RANGE, "index 11", "also", "index 22");
    rp_buffer_release(buffer);
}

DEVICE_TEST(buffer_claims, a_replay_runs_on_a_good_view_beside_a_claim) {
    rp_buffer *buffer = allocated(device, 12);
    CHECK_OK(rp_buffer_write(buffer, 4, (const float[]){3, 4}, 8));
    spoil(buffer, 0, 4, 11);
    rp_buffer *view = view_of(buffer, 4, 8);
    rp_tensor *tensor = NULL;
    CHECK_OK(rp_tensor_from_buffer(view, RP_F32, RP_SHAPE(2), &tensor));
    rp_replay *replay = summing_replay(device);
    CHECK_OK(rp_replay_bind(replay, "x", tensor));
    CHECK_OK(rp_replay_run(replay));
    CHECK_READS(replay, "sum", 7);
    spoil(buffer, 11, 1, 22);
    CHECK_OK(rp_replay_run(replay));
    CHECK_FAILS(rp_replay_item(replay, "sum", &(double){0}), RP_OUT_OF_RANGE, "index 22",
                "chain of 2");
    CHECK_FAILS(rp_device_sync(device), RP_OUT_OF_RANGE, "index 11");
    rp_replay_release(replay);
    rp_tensor_release(tensor);
    rp_buffer_release(view);
    rp_buffer_release(buffer);
}

enum {
    MODEL_BYTES = 48,
    UNWRITTEN = -1,
    FIRST_FAILURE = 1000
};

static uint64_t pick(uint64_t *random, uint64_t limit) {
    *random = *random * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*random >> 33) % limit;
}

/* The model has a number for each byte: its value, UNWRITTEN, or the index that failed. */
static void check_byte(rp_buffer *buffer, uint64_t offset, int expected) {
    uint8_t byte = 0;
    rp_status status = rp_buffer_read(buffer, offset, &byte, 1);
    char cause[32];
    snprintf(cause, sizeof cause, "index %d ", expected);
    if (expected == UNWRITTEN) {
        CHECK_FAILS(status, RP_INVALID_ARGUMENT, "never written");
    } else if (expected >= FIRST_FAILURE) {
        CHECK_FAILS(status, RP_OUT_OF_RANGE, cause);
    } else {
        CHECK_OK(status);
        cr_assert_eq(byte, expected);
    }
}

static void write_at_random(rp_buffer *buffer, int *model, uint64_t *random) {
    rp_region region = {.offset = pick(random, MODEL_BYTES - 20), .rank = 1};
    region.size = pick(random, 4);
    region.axes[0].count = pick(random, 5);
    region.axes[0].stride = region.size + pick(random, 4);
    uint8_t bytes[12];
    for (uint64_t at = 0; at < region.size * region.axes[0].count; at++) {
        bytes[at] = (uint8_t)pick(random, 256);
        model[region.offset + at / region.size * region.axes[0].stride + at % region.size] =
            bytes[at];
    }
    CHECK_OK(rp_buffer_write_region(buffer, &region, bytes));
}

DEVICE_TEST(buffer_claims, random_writes_and_failures_agree_with_a_model_of_each_byte) {
    rp_buffer *buffer = allocated(device, MODEL_BYTES);
    int model[MODEL_BYTES];
    memset(model, UNWRITTEN, sizeof model);
    uint64_t random = 1;
    for (int step = 0; step < 60; step++) {
        if (step % 3 == 2) {
            uint64_t size = 1 + pick(&random, 3);
            uint64_t offset = pick(&random, MODEL_BYTES - size + 1);
            spoil(buffer, offset, size, FIRST_FAILURE + step);
            for (uint64_t at = offset; at < offset + size; at++) {
                model[at] = FIRST_FAILURE + step;
            }
        } else {
            write_at_random(buffer, model, &random);
        }
        for (uint64_t at = 0; at < MODEL_BYTES; at++) {
            check_byte(buffer, at, model[at]);
        }
    }
    rp_buffer_release(buffer);
}

Test(buffer_claims, a_write_that_would_shred_a_buffer_is_a_failure) {
    rp_device *device = NULL;
    CHECK_OK(rp_device_open("reference", NULL, &device));
    static uint8_t zeros[10 << 20];
    rp_buffer *buffer = allocated(device, sizeof zeros);
    const rp_region every_other = {.size = 1, .rank = 1, .axes = {{sizeof zeros / 2, 2}}};
    CHECK_OK(rp_buffer_write_region(buffer, &every_other, zeros));
    CHECK_FAILS(try_bytes(buffer, 0, 1), RP_LIMIT_EXCEEDED, "write the whole buffer first");
    CHECK_OK(rp_buffer_write(buffer, 0, zeros, sizeof zeros));
    CHECK_OK(rp_buffer_write_region(buffer, &every_other, zeros));
    CHECK_OK(try_bytes(buffer, 0, 256));
    rp_buffer_release(buffer);
    rp_device_release(device);
}
