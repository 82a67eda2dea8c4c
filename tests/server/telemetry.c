/* What the application, the log and Prometheus are told. */
#include "tests/server/peers.h"
#include "tests/support/files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

TestSuite(telemetry, .timeout = 120);

typedef struct diary {
    pthread_mutex_t lock;
    rp_writer text;
} diary;

static void note(void *context, const rp_server_event *event) {
    diary *own = context;
    pthread_mutex_lock(&own->lock);
    rp_print(&own->text, "%s %" PRIu64 " %s runs=%" PRIu64 " code=%d timed=%d %.4s",
             rp_server_event_name(event->kind), event->session, event->name, event->runs,
             event->code, event->duration_ns > 0, rp_graph_id_format(event->graph).text);
    bool is_exact = event->kind == RP_SERVER_UPLOAD || event->kind == RP_SERVER_READ;
    rp_print(&own->text, " bytes=%" PRIu64 "\n", is_exact ? event->bytes : event->bytes > 0);
    pthread_mutex_unlock(&own->lock);
}

Test(telemetry, the_observer_follows_a_session_from_start_to_end) {
    diary seen = {.lock = PTHREAD_MUTEX_INITIALIZER};
    rp_server_options options = test_options("127.0.0.1:0");
    options.token_file = write_text("tokens", "sesame # Ada\n");
    options.observe = note;
    options.context = &seen;
    test_server server = start_server_with(options, test_limits());
    rp_client *client = NULL;
    CHECK_OK(rp_remote_connect(server.url, WITHIN(PATIENT_MS, .token = "sesame"), &client));
    start_step(client, 3);
    CHECK_OK(client->api->sync(client));
    cr_assert_eq(read_float(client, W), 33);
    rp_array array;
    CHECK_FAILS(CALL(client, read, 99, &array), RP_NOT_FOUND, "99");
    cr_assert_eq(metric_of(&server, "reprise_sessions"), 1);
    client->api->close(client);
    CHECK_RESPONSE(server.url, "GET /metrics HTTP/1.1\r\n\r\n", "\nreprise_sessions 0\n");
    CHECK_RESPONSE(server.url, "GET /metrics HTTP/1.1\r\n\r\n",
                   "# TYPE reprise_runs_total counter\nreprise_runs_total 3\n");
    stop_server(&server);

    rp_graph *graph = step_graph();
    rp_graph_id_text id = rp_graph_id_format(rp_graph_get_id(graph));
    rp_writer expected = {0};
    rp_print(&expected,
             "session_opened 1 Ada runs=0 code=0 timed=0 0000 bytes=0\n"
             "upload 1 Ada runs=0 code=0 timed=1 0000 bytes=8\n"
             "upload 1 Ada runs=0 code=0 timed=1 0000 bytes=8\n"
             "graph_registered 1 Ada runs=0 code=0 timed=1 %.4s bytes=1\n"
             "graph_executed 1 Ada runs=3 code=0 timed=1 %.4s bytes=0\n"
             "sync 1 Ada runs=0 code=0 timed=1 0000 bytes=0\n"
             "read 1 Ada runs=0 code=0 timed=1 0000 bytes=4\n"
             "failure 1 Ada runs=0 code=2 timed=0 0000 bytes=0\n"
             "session_closed 1 Ada runs=0 code=0 timed=1 0000 bytes=1\n",
             id.text, id.text);
    cr_assert_str_eq((const char *)seen.text.data, (const char *)expected.data);
    rp_writer_release(&expected);
    rp_writer_release(&seen.text);
    rp_graph_release(graph);
}

static rp_status refuse_in_two_lines(void *context, const rp_visitor *visitor) {
    (void)context;
    return visitor->device ? rp_fail(RP_ACCESS_DENIED, "no\" \nevent=forged") : RP_OK;
}

Test(telemetry, the_log_has_a_line_for_each_event_and_no_token) {
    setenv("REPRISE_LOG", "debug", 1);
    int usual = dup(STDERR_FILENO);
    int file = open(scratch_path("log"), O_WRONLY | O_CREAT, 0600);
    cr_assert_eq(dup2(file, STDERR_FILENO), STDERR_FILENO);
    rp_server_options options = test_options("127.0.0.1:0");
    options.token_file = write_text("tokens", "sesame # Ada\n");
    options.authorize = refuse_in_two_lines;
    test_server server = start_server_with(options, test_limits());
    CHECK_OK(try_serving(server.url, WITHIN(PATIENT_MS, .token = "sesame")));
    CHECK_FAILS(try_serving(server.url, WITHIN(PATIENT_MS, .token = "sesame2")), RP_ACCESS_DENIED,
                "token");
    raw_client *client = raw_say(server.url, (rp_message){.token = BYTES("sesame"), .device = 1});
    raw_next_reply(client, RP_REPLY_FATAL);
    raw_vanish(client);
    stop_server(&server);
    dup2(usual, STDERR_FILENO);

    rp_writer content = content_of(scratch_path("log"));
    const char *log = (const char *)content.data;
    cr_assert(
        strstr(log, "reprise: info: event=session_opened session=1 device=0 address=127.0.0.1:"),
        "%s", log);
    cr_assert(strstr(log, " name=\"Ada\" bytes=4 "), "%s", log);
    cr_assert(strstr(log, "message=\"no\\\" ") && !strstr(log, "\nevent="), "%s", log);
    cr_assert_null(strstr(log, "sesame"));
    rp_writer_release(&content);
}
