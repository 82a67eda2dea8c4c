#include "tests/tools/programs.h"
#include "tests/tools/tally.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(serve, .init = enter_scratch_folder, .timeout = 600);

static struct sockaddr_in loopback(long port) {
    return (struct sockaddr_in){.sin_family = AF_INET,
                                .sin_port = htons((uint16_t)port),
                                .sin_addr = {htonl(INADDR_LOOPBACK)}};
}

/* Returns once it has printed its first step. */
static pid_t start_endless_run(const server *running) {
    int ends[2];
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    pid_t client = start_program(WORDS("reprise", "run", "tally.rpg", "--device", running->url,
                                       "--steps", "1000000000", "--save-state", "state"),
                                 ends[1], -1);
    close(ends[1]);
    cr_assert_eq(read(ends[0], &(char){0}, 1), 1);
    return client;
}

Test(serve, it_runs_graphs_and_lists_its_devices) {
    save_tally(RP_VARIES);
    server running = start_server("reference");
    RUN("reprise", "run", "tally.rpg", "--device", running.url, "--steps", "3", "--json");
    cr_assert_eq(number_at("outputs/total"), 33);
    RUN("reprise", "devices", running.url, "--json");
    cr_assert_eq(json_array_size(json_at("devices")), 1);
    cr_assert_str_eq(text_at("devices/0/name"), "reference");
    char second_device[80];
    snprintf(second_device, sizeof second_device, "%s/1", running.url);
    RUN_FAILS(1, "device 1", "reprise", "run", "tally.rpg", "--device", second_device);
    stop_server(&running, SIGINT);
}

Test(serve, a_memory_limit_fails_the_steps_that_need_more) {
    save_tally(RP_VARIES);
    server running = start_server_with(WORDS("reprise", "serve", "--listen", "127.0.0.1:0",
                                             "--device", "reference", "--memory-limit", "3"));
    RUN_FAILS(1, "of the device's 3", "reprise", "run", "tally.rpg", "--device", running.url);
    stop_server(&running, SIGINT);
}

Test(serve, it_refuses_a_taken_port_and_an_unknown_device) {
    server running = start_server("reference");
    const char *address = running.url + strlen("ws://");
    RUN_FAILS(1, address, "reprise", "serve", "--listen", address, "--device", "reference");
    RUN_FAILS(1, "abacus", "reprise", "serve", "--listen", "127.0.0.1:0", "--device", "abacus");
    stop_server(&running, SIGTERM);
}

Test(serve, nonsense_on_one_connection_does_not_stop_it) {
    save_tally(RP_VARIES);
    server running = start_server("reference");
    struct sockaddr_in address = loopback(strtol(strrchr(running.url, ':') + 1, NULL, 10));
    int stream = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(connect(stream, (struct sockaddr *)&address, sizeof address), 0);
    cr_assert_eq(write(stream, "\1\2\3\r\n\r\n", 7), 7);
    RUN("reprise", "run", "tally.rpg", "--device", running.url);
    close(stream);
    stop_server(&running, SIGTERM);
}

Test(serve, an_unreachable_server_is_named) {
    /* The port is ours, and nothing listens on it. */
    struct sockaddr_in address = loopback(0);
    socklen_t size = sizeof address;
    int holder = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    cr_assert_eq(bind(holder, (struct sockaddr *)&address, size), 0);
    cr_assert_eq(getsockname(holder, (struct sockaddr *)&address, &size), 0);
    char url[64];
    snprintf(url, sizeof url, "ws://127.0.0.1:%d", ntohs(address.sin_port));
    save_tally(RP_VARIES);
    RUN_FAILS(1, url, "reprise", "run", "tally.rpg", "--device", url);
    RUN_FAILS(1, url, "reprise", "devices", url);
    RUN_FAILS(1, url, "train-fashion", "--device", url);
    close(holder);
}

Test(serve, a_server_that_dies_fails_the_run) {
    save_tally(RP_VARIES);
    server running = start_server("reference");
    pid_t client = start_endless_run(&running);
    kill(running.process, SIGKILL);
    waitpid(running.process, NULL, 0);
    check_failure(client, 1, "cannot resume");
    CHECK_CONTAINS(last_errors(), running.url);
    cr_assert_not(file_exists("state"));
}

Test(serve, it_stops_cleanly_with_a_client_at_work) {
    save_tally(RP_VARIES);
    server running = start_server("reference");
    pid_t client = start_endless_run(&running);
    stop_server(&running, SIGTERM);
    check_failure(client, 1, running.url);
}

Test(serve, a_graph_outlives_its_session_and_a_restart) {
    setenv("REPRISE_CACHE", "server.db", 1);
    rp_graph_id_text id = save_tally(RP_VARIES);
    server running = start_server("reference");
    RUN("reprise", "run", "tally.rpg", "--device", running.url);
    stop_server(&running, SIGTERM);
    running = start_server("reference");
    setenv("REPRISE_CACHE", "off", 1);
    cr_assert_eq(unlink("tally.rpg"), 0);
    RUN("reprise", "run", id.text, "--device", running.url, "--state", "tally.state.safetensors",
        "--inputs", "tally.inputs.safetensors", "--steps", "3", "--json");
    cr_assert_eq(number_at("outputs/total"), 33);
    id.text[0] = id.text[0] == '0' ? '1' : '0';
    RUN_FAILS(1, id.text, "reprise", "run", id.text, "--device", running.url);
    stop_server(&running, SIGTERM);
}

Test(serve, keys_and_tokens_come_from_files_and_the_environment) {
    RUN("reprise", "keygen", "-o", "client.key");
    overwrite_file("keys", last_output(), strlen(last_output()));
    overwrite_file("tokens", "sesame\n", strlen("sesame\n"));
    RUN("reprise", "keygen", "-o", "server.key", "--json");
    char pin[80];
    snprintf(pin, sizeof pin, "%s", text_at("fingerprint"));
    setenv("REPRISE_SERVER_FINGERPRINT", pin, 1);
    RUN("reprise", "keygen", "--show", "server.key");
    CHECK_CONTAINS(last_output(), pin);
    RUN_FAILS(1, "exists", "reprise", "keygen", "-o", "server.key");
    RUN_FAILS(2, "-o", "reprise", "keygen");

    server running = start_server_with(WORDS("reprise", "serve", "--listen", "127.0.0.1:0",
                                             "--device", "reference", "--key", "server.key",
                                             "--allow-keys", "keys", "--token-file", "tokens"));
    CHECK_CONTAINS(running.url, "wss://");
    RUN_FAILS(1, "REPRISE_KEY", "reprise", "devices", running.url);
    setenv("REPRISE_KEY", "client.key", 1);
    RUN_FAILS(1, "REPRISE_TOKEN", "reprise", "devices", running.url);
    setenv("REPRISE_TOKEN", "sesame", 1);
    RUN("reprise", "devices", running.url);
    unsetenv("REPRISE_SERVER_FINGERPRINT");
    RUN_FAILS(1, "not trusted", "reprise", "devices", running.url);
    stop_server(&running, SIGTERM);
}

Test(serve, limits_are_set_by_name) {
    save_tally(RP_VARIES);
    server running = start_server_with(WORDS("reprise", "serve", "--listen", "127.0.0.1:0",
                                             "--device", "reference", "--limit", "graph_ops=2"));
    RUN_FAILS(1, "graph_ops is 2", "reprise", "run", "tally.rpg", "--device", running.url);
    stop_server(&running, SIGTERM);
    RUN_FAILS(2, "run_ms", "reprise", "serve", "--listen", "127.0.0.1:0", "--limit", "run=2");
    RUN_FAILS(2, "at least 1", "reprise", "serve", "--listen", "127.0.0.1:0", "--limit",
              "run_ms=0");
}

Test(serve, the_benchmark_times_a_server_and_its_yardsticks) {
    RUN("reprise-bench", "server", "--duration", "1", "--json");
    cr_assert_gt(number_at("waited_tiny_ms"), 0);
    cr_assert_gt(number_at("tcp_read_ms"), 0);
}
