/* The client's WebSocket layer against Python's websockets package. */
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
static pid_t start_python(const char *first, const char *second, int stream) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, stream, STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, stream, STDOUT_FILENO);
    char *arguments[] = {PYTHON, (char *)first, (char *)second, NULL};
    pid_t id = 0;
    int error = posix_spawn(&id, PYTHON, &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error ? 0 : id;
}

static bool succeeds(pid_t id) {
    int status = 0;
    return id > 0 && waitpid(id, &status, 0) == id && status == 0;
}

Test(websocket, works_with_an_independent_server_that_fragments_and_pings) {
    int streams[2];
    cr_assert_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, streams), 0);
    if (!succeeds(start_python("-c", "import websockets", streams[1]))) {
        cr_skip_test("python3-websockets is not installed");
    }
    pid_t python = start_python(RP_TEST_DATA "/websocket_peer.py", NULL, streams[1]);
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
