/* The server as a part of another program. */
#include "tests/server/peers.h"

#include <libwebsockets.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>

TestSuite(embedding, .timeout = 120);

typedef struct application {
    rp_server *server;
    struct lws_context *context;
} application;

static int answer_as_teapot(struct lws *socket, enum lws_callback_reasons reason, void *user,
                            void *data, size_t size) {
    if (reason == LWS_CALLBACK_RAW_RX_FILE) {
        lws_adopt_socket_vhost(lws_get_vhost(socket),
                               accept4(lws_get_socket_fd(socket), NULL, NULL, SOCK_NONBLOCK));
        return 0;
    }
    if (reason != LWS_CALLBACK_HTTP) {
        return lws_callback_http_dummy(socket, reason, user, data, size);
    }
    lws_return_http_status(socket, 418, NULL);
    return -1;
}

static void *run_application(void *argument) {
    application *own = argument;
    while (!rp_server_has_stopped(own->server) && lws_service(own->context, 0) >= 0) {
    }
    return NULL;
}

Test(embedding, it_is_one_protocol_on_the_context_of_an_application) {
    rp_server_options options = test_options(NULL);
    options.embedded = true;
    options.token_file = write_text("tokens", "sesame\n");
    application own = {0};
    CHECK_OK(rp_server_create(&options, &own.server));
    CHECK_FAILS(rp_server_run(own.server), RP_INVALID_ARGUMENT, "embedded");
    const struct lws_protocols protocols[] = {
        {.name = "http", .callback = answer_as_teapot}, *rp_server_protocol(own.server), {0}};
    lws_set_log_level(0, NULL);
    own.context = lws_create_context(&(struct lws_context_creation_info){
        .port = CONTEXT_PORT_NO_LISTEN_SERVER, .protocols = protocols, .gid = -1, .uid = -1});
    cr_assert(own.context);
    char url[32];
    int listener = bind_loopback(url);
    cr_assert_eq(listen(listener, 8), 0);
    cr_assert(lws_adopt_descriptor_vhost(
        lws_get_vhost_by_name(own.context, "default"), LWS_ADOPT_RAW_FILE_DESC,
        (lws_sock_file_fd_type){.filefd = listener}, "http", NULL));
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, run_application, &own), 0);

    CHECK_OK(try_serving(url, WITHIN(PATIENT_MS, .token = "sesame")));
    CHECK_FAILS(try_serving(url, WITHIN(PATIENT_MS)), RP_ACCESS_DENIED, "token");
    CHECK_RESPONSE(url, "GET /healthz HTTP/1.1\r\n\r\n", "418");
    CHECK_RESPONSE(url, "GET /" UPGRADE_HEADERS "Sec-WebSocket-Protocol: reprise\r\n\r\n", " 101 ");
    cr_assert_null(
        strstr(http_exchange(url, "GET /" UPGRADE_HEADERS
                                  "Sec-WebSocket-Protocol: reprise\r\nOrigin: null\r\n\r\n"),
               " 101 "));
    rp_server_stop(own.server);
    pthread_join(thread, NULL);
    lws_context_destroy(own.context);
    rp_server_release(own.server);
}

static void terminate(const rp_server *server) {
    cr_assert_not(rp_server_has_stopped(server));
    raise(SIGTERM);
}

Test(embedding, it_runs_until_a_signal_and_puts_the_handlers_back) {
    signal(SIGINT, SIG_IGN);
    rp_server *server = NULL;
    CHECK_OK(rp_server_create(
        &(rp_server_options){sizeof(rp_server_options), .listen = "127.0.0.1:0"}, &server));
    cr_assert_null(rp_server_protocol(server));
    CHECK_OK(rp_server_run_until_signal(server, terminate));
    cr_assert(rp_server_has_stopped(server));
    cr_assert_eq(signal(SIGINT, SIG_DFL), SIG_IGN);
    rp_server_release(server);
}
