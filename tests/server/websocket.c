/* Both ends against Python's websockets package. */
#include "tests/server/peers.h"

#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>

TestSuite(websocket, .timeout = 120);

#define PYTHON "/usr/bin/python3"

/* Standard input and output are `stream`. Gives 0 if there is no Python. */
static pid_t start_python(const char *const *words, int stream) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
    pid_t id = 0;
    int error = posix_spawn(&id, PYTHON, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? 0 : id;
}

#define START_PYTHON(stream, ...)                                                                  \
    start_python((const char *const[]){PYTHON, __VA_ARGS__, NULL}, stream)

static bool succeeds(pid_t id) {
    int status = 0;
    return id > 0 && waitpid(id, &status, 0) == id && status == 0;
}

static void require_python(int streams[2]) {
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, streams), 0);
    if (!succeeds(START_PYTHON(streams[1], "-c", "import websockets"))) {
        cr_skip_test("python3-websockets is not installed");
    }
}

Test(websocket, a_python_client_replays_a_graph_that_it_knows_only_by_its_id) {
    int streams[2];
    require_python(streams);
    rp_server_options options = test_options("127.0.0.1:0");
    options.token_file = write_text("tokens", "sesame\n");
    options.device_options = WITHIN(0, .cache = scratch_path("cache.db"));
    test_server server = start_server_with(options, test_limits());
    setenv("REPRISE_TOKEN", "sesame", 1);
    rp_client *client = connect_client(server.url, PATIENT_MS);
    rp_graph *graph = step_graph();
    CHECK_OK(CALL(client, register_graph, graph));
    client->api->close(client);
    stop_server(&server);

    server = start_server_with(options, test_limits());
    const char *script = RP_TEST_DATA "/protocol_client.py";
    pid_t python = START_PYTHON(streams[1], script, server.url,
                                rp_graph_id_format(rp_graph_get_id(graph)).text);
    close(streams[1]);
    char output[512] = "";
    cr_assert_gt(recv(streams[0], output, sizeof output - 1, MSG_WAITALL), 0);
    cr_assert(succeeds(python));
    cr_assert_str_eq(output,
                     "x f32[batch], y f32[batch], w f32[], sum f32[], rate f32[], batch i64[]\n"
                     "sum 32.0 w 48.0\n"
                     "after resuming w 64.0\n"
                     "error 2\n");
    cr_assert_eq(EVENTS(&server, "session_resumed"), 1);
    rp_graph_release(graph);
    stop_server(&server);
}

Test(websocket, works_with_an_independent_server_that_fragments_and_pings) {
    int streams[2];
    require_python(streams);
    pid_t python = START_PYTHON(streams[1], RP_TEST_DATA "/websocket_peer.py");
    close(streams[1]);
    char url[32] = "ws://127.0.0.1:";
    for (size_t size = strlen(url); !strchr(url, '\n') && size + 1 < sizeof url; size++) {
        cr_assert_eq(read(streams[0], url + size, 1), 1);
    }
    url[strcspn(url, "\n")] = '\0';

    static uint8_t bytes[1000003];
    for (uint32_t i = 0; i < sizeof bytes; i++) {
        bytes[i] = (uint8_t)((i * 2654435761u) >> 24);
    }
    static const size_t sizes[] = {0, 1, 125, 126, 65535, 65536, 256 << 10, sizeof bytes};
    raw_client *client = raw_connect(url);
    for (size_t i = 0; i < RP_COUNT_OF(sizes); i++) {
        size_t head = sizes[i] / 3;
        CHECK_OK(rp_websocket_send(client->websocket, (rp_bytes){bytes, head},
                                   (rp_bytes){bytes + head, sizes[i] - head}));
        CHECK_OK(rp_websocket_flush(client->websocket));
        rp_bytes echo = raw_next_bytes(client);
        cr_assert(echo.size == sizes[i] && memcmp(echo.data, bytes, echo.size) == 0);
    }
    raw_send_bytes(client, BYTES("close"));
    rp_status status = RP_OK;
    while (!status) {
        status = rp_websocket_receive(client->websocket);
    }
    CHECK_FAILS(status, RP_UNAVAILABLE, "code 1011, asked to");
    raw_vanish(client);
    close(streams[0]);
    cr_assert(succeeds(python));
}
