/* Requests that Reprise's own client would not send. */
#include "tests/server/peers.h"
#include "tests/support/files.h"

#include <stdlib.h>

enum {
    NEW = 50,
    FREED,
    FOREIGN
};

static test_server server;
static rp_client *bystander;

static void set_up(void) {
    server = start_server();
    bystander = connect_client(server.url, PATIENT_MS);
    start_step(bystander, 1);
    upload_floats(bystander, FOREIGN, (const float[]){7}, 1);
    CHECK_OK(bystander->api->sync(bystander));
}

/* Whatever the test has sent, another session must be unharmed. */
static void tear_down(void) {
    rp_execution execution = {.replay = STEP, .repeat = 1};
    CHECK_OK(CALL(bystander, execute, &execution));
    cr_assert_eq(read_float(bystander, W), 22);
    cr_assert_eq(read_float(bystander, FOREIGN), 7);
    CHECK_OK(bystander->api->sync(bystander));
    bystander->api->close(bystander);
    stop_server(&server);
}

TestSuite(bad_requests, .timeout = 120, .init = set_up);

static rp_status sync_error(raw_client *client) {
    raw_send(client, (rp_message){.type = RP_REQUEST_SYNC});
    return raw_next_error(client, RP_REPLY_ERROR);
}

static void check_no_error(raw_client *client) {
    raw_send(client, (rp_message){.type = RP_REQUEST_SYNC});
    raw_next_reply(client, RP_REPLY_DONE);
}

Test(bad_requests, bad_content_gives_one_error_and_changes_no_tensor) {
    const rp_binding foreign_state = {RP_SLOT_STATE, 0, FOREIGN};
    const rp_binding own_state = {RP_SLOT_STATE, 0, W};
    const rp_binding no_such_kind = {(rp_slot_kind)77, 0, 1};
    const rp_binding no_such_slot = {RP_SLOT_INPUT, UINT32_MAX, X};
    const struct {
        rp_message request;
        rp_code code;
        const char *text;
    } cases[] = {
        {{RP_REQUEST_UPLOAD, .id = NEW, .dtype = 99, .payload = BYTES("1234")},
         RP_INVALID_ARGUMENT,
         "99 is not a dtype"},
        {{RP_REQUEST_UPLOAD, .id = NEW, .dtype = RP_F32, .payload = BYTES("123")},
         RP_INVALID_ARGUMENT,
         "takes 4 bytes, but 3 came"},
        {{RP_REQUEST_UPLOAD, .id = NEW, .dtype = RP_F32, .payload = BYTES("12345")},
         RP_INVALID_ARGUMENT,
         "takes 4 bytes, but 5 came"},
        {{RP_REQUEST_UPLOAD, .id = NEW, .dtype = RP_U8, .shape = RP_SHAPE(INT64_C(1) << 47)},
         RP_INVALID_ARGUMENT,
         "but 0 came"},
        {{RP_REQUEST_UPLOAD, .id = NEW, .dtype = RP_F32, .shape = RP_SHAPE(INT64_C(1) << 62, 4)},
         RP_LIMIT_EXCEEDED,
         "2^48"},
        {{RP_REQUEST_UPLOAD, .id = 0, .dtype = RP_F32}, RP_INVALID_ARGUMENT, "0"},
        {{RP_REQUEST_FILL, .id = NEW, .dtype = RP_F32, .shape = RP_SHAPE(-1)},
         RP_INVALID_ARGUMENT,
         "negative"},
        {{RP_REQUEST_FILL, .id = NEW, .dtype = RP_F32, .shape = {.rank = 9}},
         RP_INVALID_ARGUMENT,
         "rank 9"},
        {{RP_REQUEST_ALIAS, .id = NEW, .source = FREED}, RP_NOT_FOUND, "51"},
        {{RP_REQUEST_ALIAS, .id = NEW, .source = FOREIGN}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_RELEASE, .id = FOREIGN}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_ALLOCATE, .id = NEW, .value = UINT64_MAX}, RP_LIMIT_EXCEEDED, "2^48"},
        {{RP_REQUEST_ALLOCATE, .id = NEW, .value = UINT64_C(1) << 48}, RP_OUT_OF_MEMORY, "in use"},
        {{RP_REQUEST_ALLOCATE, .id = 0, .value = 1}, RP_INVALID_ARGUMENT, "0 is not"},
        {{RP_REQUEST_VIEW, .id = NEW, .source = W, .dtype = RP_U8, .shape = RP_SHAPE(5)},
         RP_OUT_OF_RANGE,
         "[0, 5)"},
        {{RP_REQUEST_VIEW, .id = NEW, .source = W, .value = UINT64_MAX, .dtype = RP_U8,
          .shape = RP_SHAPE(2)},
         RP_OUT_OF_RANGE,
         "of 4"},
        {{RP_REQUEST_VIEW, .id = NEW, .source = W, .value = 1, .dtype = RP_U16},
         RP_INVALID_ARGUMENT,
         "not aligned"},
        {{RP_REQUEST_VIEW, .id = NEW, .source = W, .dtype = 99}, RP_INVALID_ARGUMENT, "99"},
        {{RP_REQUEST_VIEW, .id = NEW, .source = FOREIGN, .dtype = RP_U8}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_WRITE_REGION, .id = FOREIGN, .region = {.size = 1}, .payload = BYTES("1")},
         RP_NOT_FOUND,
         "52"},
        {{RP_REQUEST_WRITE_REGION, .id = FREED, .region = {.size = 1}},
         RP_INVALID_ARGUMENT,
         "but 0 came"},
        {{RP_REQUEST_WRITE_REGION, .id = X, .region = {.offset = 8, .size = 1},
          .payload = BYTES("1")},
         RP_OUT_OF_RANGE,
         "[8, 9)"},
        {{RP_REQUEST_WRITE_REGION, .id = X, .region = {0, 1, 1, {{2, UINT64_MAX}}}},
         RP_OUT_OF_RANGE,
         "of 8"},
        {{RP_REQUEST_WRITE_REGION, .id = X, .region = {0, 1, 1, {{UINT64_MAX, 0}}}},
         RP_INVALID_ARGUMENT,
         "stride of 0"},
        {{RP_REQUEST_WRITE_REGION, .id = X, .region = {.rank = -1}},
         RP_INVALID_ARGUMENT,
         "rank -1"},
        {{RP_REQUEST_COPY, .id = X, .source = W}, RP_INVALID_ARGUMENT, "4 bytes to a buffer of 8"},
        {{RP_REQUEST_COPY, .id = X, .source = FOREIGN}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_COPY, .id = FOREIGN, .source = W}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_WEAKEN, .id = 1, .source = FOREIGN}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_WEAKEN, .id = 0, .source = W}, RP_INVALID_ARGUMENT, "0 is not"},
        {{RP_REQUEST_RELEASE_WEAK, .id = W}, RP_NOT_FOUND, "weak reference 1"},
        {{RP_REQUEST_REGISTER_GRAPH, .payload = BYTES("no graph at all, this")},
         RP_CORRUPT,
         "not a Reprise graph"},
        {{RP_REQUEST_EXECUTE, .id = 9, .repeat = 1, .donated_states = UINT32_MAX, .has_graph = true,
          .bindings = &own_state, .binding_count = 1},
         RP_NOT_FOUND,
         "00000000"},
        {{RP_REQUEST_EXECUTE, .id = 9, .repeat = 1}, RP_NOT_FOUND, "9"},
        {{RP_REQUEST_EXECUTE, .id = 9, .repeat = 1, .has_graph = true}, RP_NOT_FOUND, "00000000"},
        {{RP_REQUEST_EXECUTE, .id = STEP, .repeat = 1, .bindings = &no_such_kind,
          .binding_count = 1},
         RP_INVALID_ARGUMENT,
         "77"},
        {{RP_REQUEST_EXECUTE, .id = STEP, .repeat = 1, .bindings = &no_such_slot,
          .binding_count = 1},
         RP_NOT_FOUND,
         "4294967295"},
        {{RP_REQUEST_EXECUTE, .id = STEP, .repeat = 1, .bindings = &foreign_state,
          .binding_count = 1},
         RP_NOT_FOUND,
         "52"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        raw_client *client = raw_greet(server.url);
        raw_start_step(client, 1);
        raw_send(client, (rp_message){RP_REQUEST_FILL, .id = FREED, .dtype = RP_F32});
        raw_send(client, (rp_message){RP_REQUEST_RELEASE, .id = FREED});
        raw_send(client, cases[i].request);
        CHECK_FAILS(sync_error(client), cases[i].code, cases[i].text);
        check_no_error(client);
        cr_assert_eq(raw_read_float(client, W), 11, "case %zu", i);
        raw_vanish(client);
    }
    tear_down();
}

Test(bad_requests, a_bad_query_gets_an_error_and_leaves_no_failure) {
    const rp_tensor_id with_foreign[] = {W, FOREIGN};
    static rp_tensor_id large[4096];
    for (size_t i = 0; i < RP_COUNT_OF(large); i++) {
        large[i] = NEW;
    }
    const struct {
        rp_message request;
        rp_code code;
        const char *text;
    } cases[] = {
        {{RP_REQUEST_UPGRADE, .id = W, .source = W}, RP_NOT_FOUND, "weak reference 1"},
        {{RP_REQUEST_UPGRADE, .id = 0, .source = 2}, RP_INVALID_ARGUMENT, "0 is not"},
        {{RP_REQUEST_IS_EXCLUSIVE, .id = FOREIGN}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_READ_REGION, .id = FOREIGN}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_READ_REGION, .id = W, .region = {.size = 5}}, RP_OUT_OF_RANGE, "[0, 5)"},
        {{RP_REQUEST_READ_REGION, .id = W, .region = {.size = UINT64_MAX}},
         RP_OUT_OF_RANGE,
         "of 4"},
        {{RP_REQUEST_READ_REGION, .id = W, .region = {.size = UINT64_MAX - 1}},
         RP_LIMIT_EXCEEDED,
         "2147483648"},
        {{RP_REQUEST_READ_REGION, .id = W, .region = {.rank = 9}}, RP_INVALID_ARGUMENT, "rank 9"},
        {{RP_REQUEST_READ_REGION, .id = NEW, .region = {.size = 9}},
         RP_INVALID_ARGUMENT,
         "never written"},
        {{RP_REQUEST_READ, .id = NEW}, RP_INVALID_ARGUMENT, "never written"},
        {{RP_REQUEST_READ_MANY, .ids = with_foreign, .count = 2}, RP_NOT_FOUND, "52"},
        {{RP_REQUEST_READ_MANY, .ids = large, .count = RP_COUNT_OF(large)},
         RP_LIMIT_EXCEEDED,
         "4294967296"},
        {{RP_REQUEST_DTYPE_SUPPORT, .dtype = 99}, RP_INVALID_ARGUMENT, "99 is not a dtype"},
    };
    raw_client *client = raw_greet(server.url);
    raw_start_step(client, 1);
    raw_send(client, (rp_message){RP_REQUEST_ALLOCATE, .id = NEW, .value = 1 << 20});
    raw_send(client, (rp_message){RP_REQUEST_WEAKEN, .id = 2, .source = W});
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        raw_send(client, cases[i].request);
        CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), cases[i].code, cases[i].text);
        check_no_error(client);
        cr_assert_eq(raw_read_float(client, W), 11, "case %zu", i);
    }
    raw_vanish(client);
    tear_down();
}

Test(bad_requests, a_write_that_is_a_byte_short_claims_only_its_region) {
    raw_client *client = raw_greet(server.url);
    raw_start_step(client, 1);
    const rp_region second = {.offset = 4, .size = 4};
    raw_send(client, (rp_message){RP_REQUEST_WRITE_REGION, .id = X, .region = second,
                                  .payload = BYTES("123")});
    raw_send(client, (rp_message){RP_REQUEST_READ_REGION, .id = X, .region = {.size = 4}});
    cr_assert_arr_eq(raw_next_reply(client, RP_REPLY_ARRAY).payload.data, &(float){1}, 4);
    raw_send(client, (rp_message){RP_REQUEST_READ_REGION, .id = X, .region = second});
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_INVALID_ARGUMENT, "4 bytes, but 3 came");
    raw_vanish(client);
    tear_down();
}

Test(bad_requests, a_step_never_runs_on_the_batch_before_a_bad_upload) {
    raw_client *client = raw_greet(server.url);
    raw_start_step(client, 1);
    raw_send(client, (rp_message){RP_REQUEST_UPLOAD, .id = X, .dtype = RP_F32, .shape = RP_SHAPE(2),
                                  .payload = BYTES("1234567")});
    raw_send(client, (rp_message){RP_REQUEST_EXECUTE, .id = STEP, .repeat = 1});
    raw_send(client, (rp_message){RP_REQUEST_READ, .id = SUM});
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_INVALID_ARGUMENT, "8 bytes, but 7 came");
    cr_assert_eq(raw_read_float(client, W), 11);
    check_no_error(client);
    raw_vanish(client);
    tear_down();
}

Test(bad_requests, a_replay_never_goes_on_with_the_graph_before_a_bad_one) {
    raw_client *client = raw_greet(server.url);
    raw_start_step(client, 1);
    rp_graph *graph = step_graph();
    rp_message request = {RP_REQUEST_REGISTER_AND_EXECUTE, .id = STEP, .repeat = 1,
                          .bindings = step_bindings, .binding_count = STEP_BINDING_COUNT};
    request.payload.data = rp_graph_bytes(graph, &request.payload.size);
    request.payload.size--;
    raw_send(client, request);
    rp_graph_release(graph);
    raw_send(client, (rp_message){RP_REQUEST_READ, .id = SUM});
    CHECK_FAILS(raw_next_error(client, RP_REPLY_ERROR), RP_CORRUPT, "truncated");
    check_no_error(client);
    raw_send(client, (rp_message){RP_REQUEST_EXECUTE, .id = STEP, .repeat = 1});
    cr_assert_eq(raw_read_float(client, W), 11);
    raw_vanish(client);
    tear_down();
}

/* In the encoding of docs/formats.md: a u8[4] state "w", and as the output "y" one op of it. */
#define GRAPH_WITH(op) BYTES("\0\0\0\2\2\0\2\4\0\x08" op "\1\1\0\0\1w\0\1\1y\0\2\0\2\2\0\0\0")

Test(bad_requests, a_graph_with_an_unknown_op_or_dtype_or_an_overlong_view_is_refused) {
    const struct {
        rp_bytes body;
        rp_code code;
        const char *text;
    } cases[] = {
        {GRAPH_WITH("\x7f\1\0\0"), RP_UNSUPPORTED, "the code 127"},
        {GRAPH_WITH("\x11\1\0\1\x7e"), RP_INVALID_ARGUMENT, "63 is not a dtype"},
        /* The slices [1, 5) and [0, 4). */
        {GRAPH_WITH("\x63\1\0\4\0\2\0\2\0\x08"), RP_INVALID_ARGUMENT, "5 is more than 4"},
        {GRAPH_WITH("\x63\1\0\4\0\2\0\0\0\x08"), RP_CODE_OK, NULL},
    };
    raw_client *client = raw_greet(server.url);
    raw_start_step(client, 1);
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        rp_writer file = graph_file_of(cases[i].body.data, cases[i].body.size);
        raw_send(client,
                 (rp_message){RP_REQUEST_REGISTER_GRAPH, .payload = {file.data, file.size}});
        rp_writer_release(&file);
        if (cases[i].code != RP_CODE_OK) {
            CHECK_FAILS(sync_error(client), cases[i].code, cases[i].text);
        }
        check_no_error(client);
        cr_assert_eq(raw_read_float(client, W), 11);
    }
    raw_vanish(client);
    tear_down();
}

Test(bad_requests, what_cannot_be_understood_ends_the_session_with_a_reason) {
    const struct {
        rp_bytes frame;
        rp_code code;
        const char *text;
    } cases[] = {
        {BYTES("\x82\x80\0\0\0\0"), RP_PROTOCOL_ERROR, "empty"},
        {BYTES("\x82\x81\0\0\0\0\x7f"), RP_PROTOCOL_ERROR, "type 0x7f"},
        {BYTES("\x82\x81\0\0\0\0\x10"), RP_PROTOCOL_ERROR, "malformed read"},
        {BYTES("\x82\x82\0\0\0\0\x0f\x00"), RP_PROTOCOL_ERROR, "2 bytes long, not 1"},
        {BYTES("\x82\x81\0\0\0\0\x83"), RP_PROTOCOL_ERROR, "\"done\" is not a request"},
        {BYTES("\x82\x84\0\0\0\0\x01\x01\0\0"), RP_PROTOCOL_ERROR, "\"hello\" is not a request"},
        {BYTES("\x81\x81\0\0\0\0\x0f"), RP_PROTOCOL_ERROR, "binary"},
        {BYTES("\x82\xff\0\0\0\0\x80\0\0\x01\0\0\0\0\x04"), RP_LIMIT_EXCEEDED, "2147483648"},
        {BYTES("\x82\xff\0\0\1\0\0\0\0\0\0\0\0\0\x04"), RP_LIMIT_EXCEEDED, "2147483648"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        raw_client *client = raw_greet(server.url);
        raw_start_step(client, 1);
        raw_send_frames(client, cases[i].frame);
        CHECK_FAILS(raw_next_error(client, RP_REPLY_FATAL), cases[i].code, cases[i].text);
        raw_vanish(client);
    }
    tear_down();
}

Test(bad_requests, a_session_starts_only_with_a_good_hello) {
    static const uint8_t long_hello[(64 << 10) + 1] = {RP_REQUEST_HELLO, 1};
    const struct {
        rp_bytes message;
        rp_code code;
        const char *text;
    } cases[] = {
        {BYTES("\x0f"), RP_PROTOCOL_ERROR, "must be \"hello\""},
        {BYTES("\x01\x01"), RP_PROTOCOL_ERROR, "malformed hello"},
        {BYTES("\x01\x00\x00\x00"), RP_UNSUPPORTED, "version 1, not 0"},
        {{long_hello, sizeof long_hello}, RP_LIMIT_EXCEEDED, "65536"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        raw_client *client = raw_connect(server.url);
        raw_send_bytes(client, cases[i].message);
        CHECK_FAILS(raw_next_error(client, RP_REPLY_FATAL), cases[i].code, cases[i].text);
        raw_vanish(client);
    }
    tear_down();
}

Test(bad_requests, a_later_client_is_offered_this_version) {
    raw_client *client = raw_connect(server.url);
    raw_send_bytes(client, BYTES("\x01\x09\x00\x00\x05\x02hi"));
    raw_send(client, (rp_message){.type = RP_REQUEST_SYNC});
    cr_assert_eq(raw_next_reply(client, RP_REPLY_WELCOME).version, 1);
    raw_next_reply(client, RP_REPLY_DONE);
    raw_vanish(client);
    tear_down();
}

Test(bad_requests, a_request_may_be_fragmented_in_any_way) {
    raw_client *client = raw_greet(server.url);
    raw_start_step(client, 1);
    /* An empty start, the type, a ping, the id, and an empty end. */
    raw_send_frames(client, BYTES("\x02\x80\0\0\0\0\x00\x81\0\0\0\0\x10\x89\x81\0\0\0\0?"
                                  "\x00\x81\0\0\0\0\x01\x80\x80\0\0\0\0"));
    cr_assert_eq(raw_next_reply(client, RP_REPLY_ARRAY).payload.size, sizeof(float));
    raw_vanish(client);
    tear_down();
}
