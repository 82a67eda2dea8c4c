/* Servers that are missing, dying, busy or not to be trusted. */
#include "tests/server/peers.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

TestSuite(bad_servers, .timeout = 120);

#define SHORT_MS 1000

/* Consumes `first`, the error that broke the client, and closes the client. */
static void check_stays_broken(rp_client *client, rp_status first) {
    rp_code code = rp_status_code(first);
    const char *text = rp_status_message(first);
    rp_array array;
    uint64_t value = 0;
    CHECK_FAILS(CALL(client, release, X), code, text);
    CHECK_FAILS(client->api->flush(client), code, text);
    CHECK_FAILS(CALL(client, read, X, &array), code, text);
    CHECK_FAILS(CALL(client, counter, RP_COUNTER_BYTES_SENT, &value), code, text);
    rp_status_free(first);
    client->api->close(client);
}

static void check_broken_by(rp_client *client, rp_status status, rp_code code, const char *url,
                            const char *text) {
    CHECK_FAILS(rp_status_copy(status), code, url, text);
    check_stays_broken(client, status);
}

static rp_status upload_until_error(rp_client *client) {
    static uint8_t bytes[1 << 20];
    rp_array array = {RP_U8, RP_SHAPE(sizeof bytes), bytes};
    for (;;) {
        RP_TRY(CALL(client, upload, X, &array));
    }
}

static rp_status sync_client(rp_client *client) {
    return client->api->sync(client);
}

Test(bad_servers, an_unreachable_server_is_an_error_that_names_it) {
    char url[32];
    int bound = bind_loopback(url);
    rp_client *client = NULL;
    CHECK_FAILS(rp_remote_connect(url, WITHIN(PATIENT_MS), &client), RP_UNAVAILABLE, url,
                "refused");
    rp_device_info *devices = NULL;
    size_t count = 0;
    CHECK_FAILS(rp_remote_list_devices(url, WITHIN(0), &devices, &count), RP_UNAVAILABLE, url,
                "refused");
    CHECK_FAILS(rp_device_list(url, WITHIN(-1), &devices, &count), RP_INVALID_ARGUMENT,
                "timeout_ms");

    cr_assert_eq(listen(bound, 1), 0);
    CHECK_FAILS(rp_remote_connect(url, WITHIN(100), &client), RP_TIMED_OUT, url, "100 ms");
    close(bound);
}

Test(bad_servers, a_stopped_server_times_out) {
    child_server server = start_child_server();
    rp_client *asking = connect_client(server.url, SHORT_MS);
    rp_client *sending = connect_client(server.url, SHORT_MS);
    cr_assert_eq(kill(server.id, SIGSTOP), 0);
    cr_assert_eq(waitpid(server.id, NULL, WUNTRACED), server.id);
    check_broken_by(asking, sync_client(asking), RP_TIMED_OUT, server.url, "1000 ms");
    check_broken_by(sending, upload_until_error(sending), RP_TIMED_OUT, server.url, "1000 ms");
    kill_child_server(&server);
}

typedef struct waiter {
    rp_status (*wait)(rp_client *client);
    rp_client *client;
    pthread_t thread;
    rp_status status;
} waiter;

static void *run_waiter(void *argument) {
    waiter *self = argument;
    self->status = self->wait(self->client);
    return NULL;
}

/* Each client waits behind an endless replay for longer than its timeout, so it hears of the
 * server's death only if heartbeats have kept it waiting until then. */
Test(bad_servers, a_busy_server_is_waited_for_until_it_dies) {
    signal(SIGPIPE, SIG_DFL);
    child_server server = start_child_server();
    waiter waiters[] = {{.wait = sync_client}, {.wait = upload_until_error}};
    for (size_t i = 0; i < RP_COUNT_OF(waiters); i++) {
        waiters[i].client = connect_client(server.url, 2 * SHORT_MS);
        start_step(waiters[i].client, FOREVER);
        cr_assert_eq(pthread_create(&waiters[i].thread, NULL, run_waiter, &waiters[i]), 0);
    }
    rp_client *idle = connect_client(server.url, 2 * SHORT_MS);
    sleep(3 * SHORT_MS / 1000);
    kill_child_server(&server);
    for (size_t i = 0; i < RP_COUNT_OF(waiters); i++) {
        pthread_join(waiters[i].thread, NULL);
        check_broken_by(waiters[i].client, waiters[i].status, RP_UNAVAILABLE, server.url, "lost");
    }
    check_broken_by(idle, upload_until_error(idle), RP_UNAVAILABLE, server.url, "lost");
}

typedef struct script_case {
    rp_bytes script;
    rp_code code;
    const char *text;
} script_case;

static void check_connecting_fails(mock_stage stage, const script_case *cases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        mock_server mock;
        mock_start(&mock, stage, cases[i].script);
        rp_client *client = NULL;
        int timeout_ms = cases[i].code == RP_TIMED_OUT ? SHORT_MS : PATIENT_MS;
        CHECK_FAILS(rp_remote_connect(mock.url, WITHIN(timeout_ms), &client), cases[i].code,
                    mock.url, cases[i].text);
        mock_finish(&mock);
        rp_writer_release(&mock.types);
    }
}

Test(bad_servers, a_wrong_http_response_is_an_error) {
    static uint8_t endless[10000];
    memset(endless, 'x', sizeof endless);
    memcpy(endless, (const char[]){'H', 'T', 'T', 'P', '/'}, 5);
    const script_case cases[] = {
        {BYTES("SSH-2.0-mock\r\n"), RP_PROTOCOL_ERROR, "does not speak HTTP"},
        {BYTES("HTTP/1.0 404 Not here\r\n\r\n"), RP_PROTOCOL_ERROR, "404 Not here"},
        {BYTES("HTTP/1.1 101 Yes\r\n\r\n"), RP_PROTOCOL_ERROR, "Upgrade"},
        {BYTES("HTTP/1.1 101 Yes\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
               "Sec-WebSocket-Protocol: reprise\r\n"
               "Sec-WebSocket-Accept: AAAAAAAAAAAAAAAAAAAAAAAAAAA=\r\n\r\n"),
         RP_PROTOCOL_ERROR, "Sec-WebSocket-Accept"},
        {{endless, sizeof endless}, RP_PROTOCOL_ERROR, "8192"},
        {BYTES("HTTP/1.1 101"), RP_TIMED_OUT, "1000 ms"},
    };
    check_connecting_fails(AT_UPGRADE, cases, RP_COUNT_OF(cases));
}

Test(bad_servers, a_wrong_welcome_is_an_error) {
    const script_case cases[] = {
        {BYTES("\x82\x03\x84\x02\x7f"), RP_UNSUPPORTED, "version 2"},
        {BYTES("\x82\x01\x83"), RP_PROTOCOL_ERROR, "answered \"hello\" with \"done\""},
        {BYTES("\x82\x06\x81\x06"
               "full"),
         RP_LIMIT_EXCEEDED, "full"},
        {BYTES("\x82\x06\x82\x06"
               "full"),
         RP_LIMIT_EXCEEDED, "full"},
    };
    check_connecting_fails(AT_HELLO, cases, RP_COUNT_OF(cases));
}

Test(bad_servers, a_reply_that_cannot_be_true_breaks_the_client) {
    const script_case cases[] = {
        {BYTES("garbage"), RP_PROTOCOL_ERROR, "invalid WebSocket frame"},
        {BYTES("\x81\x01\x83"), RP_PROTOCOL_ERROR, "invalid WebSocket frame"},
        {BYTES("\x80\x01\x83"), RP_PROTOCOL_ERROR, "invalid WebSocket frame"},
        {BYTES("\x02\x01\x86\x82\x01\x83"), RP_PROTOCOL_ERROR, "invalid WebSocket frame"},
        {BYTES("\x82\x81\0\0\0\0\x83"), RP_PROTOCOL_ERROR, "invalid WebSocket frame"},
        {BYTES("\x89\x7e\x01\x00"), RP_PROTOCOL_ERROR, "invalid WebSocket frame"},
        {BYTES("\x82\x7f\xff\xff\xff\xff\xff\xff\xff\xff"), RP_PROTOCOL_ERROR, "over 2147483648"},
        {BYTES("\x82\x7f\0\0\0\0\x7f\0\0\0\x86"), RP_TIMED_OUT, "1000 ms"},
        {BYTES("\x82\x00"), RP_PROTOCOL_ERROR, "empty message"},
        {BYTES("\x82\x01\x83"), RP_PROTOCOL_ERROR, "answered \"read\" with \"done\""},
        {BYTES("\x82\x06\x86\x0c\x00xyz"), RP_PROTOCOL_ERROR, "takes 4 bytes, but 3 came"},
        {BYTES("\x82\x09\x86\x0c\x01\x80\x80\x80\x80\x80\x01"), RP_PROTOCOL_ERROR, "but 0 came"},
        {BYTES("\x82\x03\x86\x63\x00"), RP_PROTOCOL_ERROR, "99 is not a dtype"},
        {BYTES("\x82\x04\x86\x02\x00x\x82\x01\x83"), RP_PROTOCOL_ERROR, "\"done\" unasked"},
        {BYTES("\x82\x06\x81\x05gone"), RP_OUT_OF_MEMORY, "gone"},
        {BYTES("\x88\x05\x03\xe9"
               "bye"),
         RP_UNAVAILABLE, "code 1001, bye"},
        {BYTES("\x88\x00"), RP_UNAVAILABLE, "closed"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        mock_server mock;
        mock_start(&mock, AT_QUERY, cases[i].script);
        rp_client *client =
            connect_client(mock.url, cases[i].code == RP_TIMED_OUT ? SHORT_MS : PATIENT_MS);
        rp_array array;
        check_broken_by(client, CALL(client, read, X, &array), cases[i].code, mock.url,
                        cases[i].text);
        mock_finish(&mock);
        rp_writer_release(&mock.types);
    }
}

Test(bad_servers, arrays_must_be_those_that_were_asked_for) {
    const script_case cases[] = {
        {BYTES("\x82\x02\x8a\x00"), RP_PROTOCOL_ERROR, "0 arrays came for a read of 1"},
        {BYTES("\x82\x04\x8a\x01\x63\x00"), RP_PROTOCOL_ERROR, "99 is not a dtype"},
        {BYTES("\x82\x07\x8a\x01\x0c\x00xyz"), RP_PROTOCOL_ERROR, "the 3 bytes that came"},
        {BYTES("\x82\x07\x8a\x01\x02\x00xyz"), RP_PROTOCOL_ERROR, "the 3 bytes that came"},
        {BYTES("\x82\x01\x83"), RP_PROTOCOL_ERROR, "answered \"read_many\" with \"done\""},
        {BYTES("\x82\x01\x80"), RP_TIMED_OUT, "1000 ms"},
    };
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        mock_server mock;
        mock_start(&mock, AT_QUERY, cases[i].script);
        rp_client *client =
            connect_client(mock.url, cases[i].code == RP_TIMED_OUT ? SHORT_MS : PATIENT_MS);
        rp_pending_read *read = NULL;
        CHECK_OK(CALL(client, start_read, &(rp_tensor_id){X}, 1, &read));
        WAIT_UNTIL(CALL(client, poll_read, read));
        rp_array array;
        check_broken_by(client, CALL(client, finish_read, read, &array), cases[i].code, mock.url,
                        cases[i].text);
        mock_finish(&mock);
        rp_writer_release(&mock.types);
    }
}

Test(bad_servers, timings_must_not_name_a_launch_that_they_lack) {
    mock_server mock;
    mock_start(&mock, AT_QUERY, BYTES("\x82\x13\x8b\0\0\0\0\0\0\0\0\0\0\0\0\x01\x03\0\0\0\0"));
    rp_client *client = connect_client(mock.url, PATIENT_MS);
    rp_timings *timings = NULL;
    check_broken_by(client, CALL(client, profile_end, 1, &timings), RP_PROTOCOL_ERROR, mock.url,
                    "malformed");
    mock_finish(&mock);
    rp_writer_release(&mock.types);
}

Test(bad_servers, a_region_must_have_the_size_that_was_asked_for) {
    mock_server mock;
    mock_start(&mock, AT_QUERY, BYTES("\x82\x07\x86\x02\x01\x03xyz"));
    rp_client *client = connect_client(mock.url, PATIENT_MS);
    char bytes[2];
    check_broken_by(client, CALL(client, read_region, X, &(rp_region){.size = 2}, bytes),
                    RP_PROTOCOL_ERROR, mock.url, "2 bytes, but 3 came");
    mock_finish(&mock);
    rp_writer_release(&mock.types);
}

Test(bad_servers, a_read_behind_a_busy_server_stays_open_until_the_server_dies) {
    child_server server = start_child_server();
    rp_client *client = connect_client(server.url, 2 * SHORT_MS);
    start_step(client, FOREVER);
    rp_pending_read *read = NULL;
    CHECK_OK(CALL(client, start_read, &(rp_tensor_id){W}, 1, &read));
    for (int waited_ms = 0; waited_ms < 3 * SHORT_MS; waited_ms += 100) {
        cr_assert_not(CALL(client, poll_read, read));
        usleep(100000);
    }
    kill_child_server(&server);
    WAIT_UNTIL(CALL(client, poll_read, read));
    check_broken_by(client, CALL(client, finish_read, read, NULL), RP_UNAVAILABLE, server.url,
                    "lost");
}

Test(bad_servers, a_graph_must_have_the_id_that_was_asked_for) {
    rp_graph *graph = step_graph();
    size_t size = 0;
    const void *bytes = rp_graph_bytes(graph, &size);
    rp_writer script = {0};
    rp_write(&script, "\x82\x7e", 2);
    rp_write_u16(&script, __builtin_bswap16((uint16_t)(size + 1)));
    rp_write_u8(&script, RP_REPLY_GRAPH);
    rp_write(&script, bytes, size);
    rp_graph_release(graph);

    mock_server mock;
    mock_start(&mock, AT_QUERY, (rp_bytes){script.data, script.size});
    rp_client *client = connect_client(mock.url, PATIENT_MS);
    check_broken_by(client, CALL(client, describe_graph, (rp_graph_id){{1}}, &graph),
                    RP_PROTOCOL_ERROR, mock.url, "in place of 01000000");
    mock_finish(&mock);
    rp_writer_release(&mock.types);
    rp_writer_release(&script);
}

Test(bad_servers, closing_sends_what_is_held_back) {
    mock_server mock;
    mock_start(&mock, AT_QUERY, BYTES("\x82\x01\x83"));
    rp_client *client = connect_client(mock.url, PATIENT_MS);
    CHECK_OK(CALL(client, alias, X, Y));
    CHECK_OK(CALL(client, release, Y));
    client->api->close(client);
    mock_finish(&mock);
    cr_assert_str_eq((const char *)mock.types.data, "\x01\x06\x07\x02");
    rp_writer_release(&mock.types);
}
