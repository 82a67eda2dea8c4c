/* Where the server listens, whom it lets in, and what it leaves of the process alone. */
#include "tests/server/peers.h"

#include <arpa/inet.h>
#include <signal.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/socket.h>

TestSuite(hosting, .timeout = 120);

/* Counts this process's listening IP sockets; all must be bound to `host`. */
static int count_listeners(const char *host) {
    int count = 0;
    for (int descriptor = 0; descriptor < 256; descriptor++) {
        int listening = 0;
        struct sockaddr_in6 address = {0};
        getsockopt(descriptor, SOL_SOCKET, SO_ACCEPTCONN, &listening, &(socklen_t){sizeof(int)});
        getsockname(descriptor, (struct sockaddr *)&address, &(socklen_t){sizeof address});
        if (listening && address.sin6_family != AF_UNIX) {
            struct sockaddr_in v4;
            memcpy(&v4, &address, sizeof v4);
            char text[INET6_ADDRSTRLEN];
            inet_ntop(address.sin6_family,
                      v4.sin_family == AF_INET ? (void *)&v4.sin_addr : (void *)&address.sin6_addr,
                      text, sizeof text);
            cr_assert_str_eq(text, host);
            count++;
        }
    }
    return count;
}

static void check_listens(const char *listen, const char *host, const char *url_start) {
    test_server server = start_limited_server(listen, test_limits());
    cr_assert_gt(count_listeners(host), 0);
    cr_assert_eq(strncmp(server.url, url_start, strlen(url_start)), 0, "%s", server.url);
    check_serves(server.url);
    stop_server(&server);
    cr_assert_eq(count_listeners(host), 0);
}

Test(hosting, listens_on_ipv4_loopback_alone) {
    check_listens("127.0.0.1:0", "127.0.0.1", "ws://127.0.0.1:");
    check_listens("localhost:0", "127.0.0.1", "ws://127.0.0.1:");
}

Test(hosting, listens_on_ipv6_loopback_alone) {
    struct sockaddr_in6 address = {.sin6_family = AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};
    int probe = socket(AF_INET6, SOCK_STREAM, 0);
    if (bind(probe, (struct sockaddr *)&address, sizeof address) != 0) {
        cr_skip_test("this machine has no IPv6");
    }
    close(probe);
    check_listens("[::1]:0", "::1", "ws://[::1]:");
}

/* With no descriptor to be had, an attempt to make a socket would give another error. */
Test(hosting, refuses_any_other_address_before_it_makes_a_socket) {
    static const char *const addresses[] = {
        "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "0:0", "[::ffff:0.0.0.0]:0", "localhost.invalid:0"};
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    for (size_t i = 0; i < RP_COUNT_OF(addresses); i++) {
        cr_assert_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
        rp_status status = create_with(test_options(addresses[i]));
        setrlimit(RLIMIT_NOFILE, &usual);
        CHECK_FAILS(status, RP_INVALID_ARGUMENT, addresses[i], "authentication", "loopback");
    }
}

Test(hosting, a_port_in_use_is_an_error_and_is_free_again_after_a_restart) {
    test_server server = start_server();
    char address[64];
    snprintf(address, sizeof address, "%s", server.url + strlen("ws://"));
    CHECK_FAILS(create_with(test_options(address)), RP_IO_ERROR, address, "in use");
    check_serves(server.url);
    stop_server(&server);
    CHECK_OK(create_with(test_options(address)));
}

Test(hosting, bad_options_are_errors) {
    CHECK_FAILS(create_with(test_options("127.0.0.1:http")), RP_INVALID_ARGUMENT, "port");
    rp_server_options options = test_options("127.0.0.1:0");
    options.devices = (const char *const[]){"reference", "abacus"};
    CHECK_FAILS(create_with(options), RP_NOT_FOUND, "abacus");
    options.devices = (const char *const[]){"reference", "ws://server.invalid"};
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "not a local device");
    options.devices = (const char *const[]){"cpu", "cuda:0"};
    CHECK_FAILS(create_with(options), RP_UNSUPPORTED, "cuda:0 beside cpu");
    options.devices = NULL;
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "NULL");
    options.size = 0;
    CHECK_FAILS(create_with(options), RP_INVALID_ARGUMENT, "size");

    struct {
        rp_server_options known;
        const char *later;
    } newer = {test_options("127.0.0.1:0"), "secret"};
    newer.known.size = sizeof newer;
    rp_server *server = NULL;
    CHECK_FAILS(rp_server_create(&newer.known, &server), RP_UNSUPPORTED, "field");
    CHECK_FAILS(rp_server_create(&newer.known, NULL), RP_INVALID_ARGUMENT, "out_server");
    CHECK_FAILS(rp_server_run(NULL), RP_INVALID_ARGUMENT, "server");
}

Test(hosting, answers_health_checks_while_a_device_is_busy) {
    test_server server = start_server();
    raw_client *busy = raw_greet(server.url);
    raw_start_step(busy, FOREVER);
    cr_assert_eq(raw_next_bytes(busy).data[0], RP_REPLY_HEARTBEAT);
    CHECK_RESPONSE(server.url, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", "200 OK");
    CHECK_RESPONSE(server.url, "GET /other HTTP/1.1\r\nHost: localhost\r\n\r\n", "404");
    CHECK_RESPONSE(server.url, "POST /healthz HTTP/1.1\r\nContent-Length: 0\r\n\r\n", "404");
    stop_server(&server);
    raw_vanish(busy);
}

Test(hosting, refuses_browsers_and_other_paths) {
    test_server server = start_server();
    CHECK_RESPONSE(server.url, "GET /" UPGRADE_HEADERS "\r\n", "HTTP/1.1 101");
    CHECK_RESPONSE(server.url, "GET /" UPGRADE_HEADERS "Origin: http://localhost\r\n\r\n", "403");
    CHECK_RESPONSE(server.url, "GET /" UPGRADE_HEADERS "origin: null\r\n\r\n", "403");
    CHECK_RESPONSE(server.url, "GET /healthz HTTP/1.1\r\nOrigin: null\r\n\r\n", "403");
    CHECK_RESPONSE(server.url, "GET /1" UPGRADE_HEADERS "\r\n", "404");
    CHECK_RESPONSE(server.url, "GET / HTTP/1.1\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n\r\n",
                   "400");
    stop_server(&server);
}

Test(hosting, odd_requests_leave_the_server_serving) {
    static const char *const requests[] = {
        "\x16\x03\x01 not HTTP at all\r\n\r\n",
        "GET /" UPGRADE_HEADERS "Sec-WebSocket-Protocol: chat\r\n\r\n",
        "GET /" UPGRADE_HEADERS "Sec-WebSocket-Protocol: reprise-listener\r\n\r\n",
        "GET /" UPGRADE_HEADERS "Sec-WebSocket-Protocol: reprise-doorbell\r\n\r\n",
        "CONNECT / HTTP/1.1\r\n\r\n",
        "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
    };
    rp_server_limits limits = test_limits();
    limits.handshake_ms = 2000;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    for (size_t i = 0; i < RP_COUNT_OF(requests); i++) {
        cr_assert_null(strstr(http_exchange(server.url, requests[i]), " 101 "), "request %zu", i);
        check_serves(server.url);
    }
    stop_server(&server);
}

Test(hosting, drops_peers_that_do_not_finish_the_handshake) {
    rp_server_limits limits = test_limits();
    limits.handshake_ms = 1000;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    int silent = dial(server.url);
    int halting = dial(server.url);
    cr_assert_gt(dprintf(halting, "GET / HTTP/1.1\r\nHo"), 0);
    raw_client *without_hello = raw_connect(server.url);
    rp_client *idle = connect_client(server.url, PATIENT_MS);

    CHECK_FAILS(raw_next_error(without_hello, RP_REPLY_FATAL), RP_TIMED_OUT, "hello", "1000 ms");
    char byte = 0;
    cr_assert_leq(recv(silent, &byte, 1, 0), 0);
    cr_assert_leq(recv(halting, &byte, 1, 0), 0);
    usleep(500000);
    CHECK_OK(idle->api->sync(idle));
    idle->api->close(idle);
    raw_vanish(without_hello);
    stop_server(&server);
}

Test(hosting, sessions_are_bounded_and_a_place_can_be_taken_again) {
    rp_server_limits limits = test_limits();
    limits.sessions = 2;
    test_server server = start_limited_server("127.0.0.1:0", limits);
    rp_client *first = connect_client(server.url, PATIENT_MS);
    rp_client *second = connect_client(server.url, PATIENT_MS);
    rp_client *third = NULL;
    CHECK_FAILS(rp_remote_connect(server.url, WITHIN(PATIENT_MS), &third), RP_LIMIT_EXCEEDED,
                server.url, "2 sessions");
    for (int i = 0; i < 20; i++) {
        first->api->close(first);
        first = connect_client(server.url, PATIENT_MS);
    }
    first->api->close(first);
    second->api->close(second);
    stop_server(&server);
}

Test(hosting, accepts_again_after_running_out_of_descriptors) {
    test_server server = start_server();
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    int last_free = dup(0);
    close(last_free);
    struct rlimit scarce = {(rlim_t)last_free + 1, usual.rlim_max};
    cr_assert_eq(setrlimit(RLIMIT_NOFILE, &scarce), 0);
    int waiting = dial(server.url);
    cr_assert_gt(dprintf(waiting, "GET /healthz HTTP/1.1\r\n\r\n"), 0);
    usleep(300000);
    setrlimit(RLIMIT_NOFILE, &usual);
    char response[16] = "";
    cr_assert_gt(recv(waiting, response, sizeof response - 1, MSG_WAITALL), 0);
    cr_assert_str_eq(response, "HTTP/1.1 200 OK");
    stop_server(&server);
}

static rp_server *signalled_server;

static void stop_on_signal(int signal) {
    (void)signal;
    /* NOLINTNEXTLINE(bugprone-signal-handler,cert-sig30-c): that it is safe is what is tested. */
    rp_server_stop(signalled_server);
}

Test(hosting, keeps_the_signal_handlers_and_stops_from_one) {
    signal(SIGPIPE, SIG_DFL);
    rp_server_options options = test_options("127.0.0.1:0");
    CHECK_OK(rp_server_create(&options, &signalled_server));
    signal(SIGALRM, stop_on_signal);
    ualarm(50000, 0);
    CHECK_OK(rp_server_run(signalled_server));
    /* A stop that comes before the run is not lost. */
    rp_server_stop(signalled_server);
    CHECK_OK(rp_server_run(signalled_server));
    rp_server_release(signalled_server);
    cr_assert_eq(signal(SIGPIPE, SIG_DFL), SIG_DFL);
}
