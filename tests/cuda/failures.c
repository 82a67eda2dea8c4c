/* A fault that is found after its run was submitted must look as if it had been found at once. */
#include "tests/cuda/support.h"

#include <stdio.h>

TestSuite(gpu_failures, .timeout = 900);

/* What a device says and holds, as text. */
typedef struct transcript {
    char text[4096];
    size_t length;
} transcript;

static void note_status(transcript *t, rp_status status) {
    t->length += (size_t)snprintf(t->text + t->length, sizeof t->text - t->length, "%d %s\n",
                                  rp_status_code(status), rp_status_message(status));
    cr_assert_lt(t->length, sizeof t->text);
    rp_status_free(status);
}

static void note_item(transcript *t, rp_tensor *tensor) {
    double value = 0;
    rp_status status = rp_tensor_item(tensor, &value);
    note_status(t, status ? status : rp_fail(RP_NOT_FOUND, "(the value %.4f)", value));
    rp_tensor_release(tensor);
}

static rp_tensor *step(rp_replay *replay, int64_t label, const char *output) {
    rp_tensor *tensor = NULL;
    bind_classifier(replay, label);
    CHECK_OK(rp_replay_run(replay));
    CHECK_OK(rp_replay_get(replay, output, &tensor));
    return tensor;
}

static void compare(void (*story)(rp_device *, rp_replay *, transcript *), const char *expected) {
    static transcript transcripts[2];
    for (int i = 0; i < 2; i++) {
        rp_device *device = open_named(i ? "reference" : "cuda:0", NULL);
        rp_replay *replay = replay_of(device, classifier_step());
        story(device, replay, &transcripts[i]);
        note_status(&transcripts[i], rp_device_sync(device));
        note_item(&transcripts[i], step(replay, 2, "loss"));
        rp_replay_release(replay);
        rp_device_release(device);
    }
    cr_assert_str_eq(transcripts[0].text, transcripts[1].text);
    cr_assert(strstr(transcripts[0].text, expected), "%s", transcripts[0].text);
}

static void read_afterwards(rp_device *device, rp_replay *replay, transcript *t) {
    (void)device;
    rp_tensor *results[] = {step(replay, 0, "loss"), step(replay, 9, "loss"),
                            step(replay, -3, "total"), step(replay, 3, "loss")};
    for (int i = 4; i-- > 0;) {
        note_item(t, results[i]);
    }
}

Test(gpu_failures, bad_steps_among_queued_ones_claim_their_own_outputs_and_change_no_state) {
    compare(read_afterwards, "index 9 is out of range for an axis of 4");
}

static void fail_in_three_ways(rp_device *device, rp_replay *replay, transcript *t) {
    rp_client *client = rp_device_client(device);
    (void)t;
    rp_tensor_release(step(replay, 7, "loss"));
    CHECK_OK(client->api->release(client, UINT64_MAX));
    rp_tensor_release(step(replay, 8, "loss"));
}

Test(gpu_failures, a_sync_lists_failures_in_the_order_of_their_requests) {
    compare(fail_in_three_ways, "axis of 4; also: this session has no tensor");
}

static void use_a_doubtful_result(rp_device *device, rp_replay *replay, transcript *t) {
    rp_tensor *loss = step(replay, 5, "loss");
    rp_capture *scope = rp_scope_begin(device);
    rp_tensor *doubled = rp_keep(rp_add(loss, loss));
    CHECK_OK(rp_scope_end(scope));
    note_item(t, doubled);
    note_item(t, loss);
}

Test(gpu_failures, work_that_needs_a_failed_output_is_skipped) {
    compare(use_a_doubtful_result, "this skipped graph");
}

static void overwrite_half(rp_device *device, rp_replay *replay, transcript *t) {
    (void)device;
    rp_tensor *loss = step(replay, 6, "loss");
    rp_buffer *bytes = NULL;
    uint16_t half = 0;
    CHECK_OK(rp_buffer_from_tensor(loss, &bytes));
    CHECK_OK(rp_buffer_write(bytes, 0, &half, 2));
    note_status(t, rp_buffer_read(bytes, 0, &half, 2));
    note_status(t, rp_buffer_read(bytes, 2, &half, 2));
    rp_buffer_release(bytes);
    rp_tensor_release(loss);
}

Test(gpu_failures, a_write_heals_exactly_its_bytes_of_a_failed_output) {
    compare(overwrite_half, "0 ok\n3 gather");
}

static void repeat_a_bad_step(rp_device *device, rp_replay *replay, transcript *t) {
    (void)t;
    bind_classifier(replay, 4);
    CHECK_OK(rp_replay_repeat(replay, 5));
    cr_assert_eq(counter_of(device, RP_COUNTER_RUNS), 1);
}

Test(gpu_failures, a_failure_ends_the_repeats) {
    compare(repeat_a_bad_step, "index 4 is out of range");
}
