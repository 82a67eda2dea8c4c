#include "cli/commands.h"
#include "cli/plugins.h"
#include "common/code_options.h"
#include "common/report.h"

#include <reprise/communicator.h>
#include <reprise/server.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* clang-format off */
#define LIMITS(X)                                                                                  \
    X(sessions) X(message_bytes) X(queue_bytes) X(graph_ops) X(graph_bytes) X(session_bytes)       \
    X(handles) X(compile_ms) X(run_ms) X(handshake_ms) X(unread_ms) X(silence_ms) X(resume_ms)     \
    X(offer_ms) X(drain_ms)
/* clang-format on */
#define LIMIT_NAME(field) " " #field
#define LIMIT_ENTRY(field) {#field "=", &limits->field},

typedef struct serve_options {
    rp_server_options server;
    text_list devices;
    text_list plugins;
    text_list origins;
    text_list peers;
    text_list limits;
    code_options code;
    int64_t memory_limit;
} serve_options;

static void set_limit(const char *command, const char *text, rp_server_limits *limits) {
    const struct {
        const char *prefix;
        uint64_t *field;
    } known[] = {LIMITS(LIMIT_ENTRY)};
    for (size_t i = 0; i < COUNT_OF(known); i++) {
        size_t length = strlen(known[i].prefix);
        int64_t value = 0;
        if (strncmp(text, known[i].prefix, length) != 0) {
            continue;
        }
        if (!parse_integer(text + length, &value) || value < 1) {
            usage_error(command, "--limit %s: a limit is a whole number of at least 1", text);
        }
        *known[i].field = (uint64_t)value;
        return;
    }
    usage_error(command, "--limit %s is not NAME=N, with one of:" LIMITS(LIMIT_NAME), text);
}

static int world_rank, world_size;

/* Under mpirun, each rank listens on the port after that of the rank before it. */
static const char *listen_for_rank(const char *given, char *text, size_t capacity) {
    const char *listen = given ? given : "127.0.0.1:7411";
    const char *colon = strrchr(listen, ':');
    int64_t port = 0;
    if (world_rank == 0 || !colon || !parse_integer(colon + 1, &port) || port <= 0 ||
        port > UINT16_MAX) {
        return given;
    }
    snprintf(text, capacity, "%.*s:%d", (int)(colon - listen), listen, (int)port + world_rank);
    return text;
}

static void announce(const rp_server *server) {
    printf("listening on %s\n", rp_server_url(server));
    if (*rp_server_fingerprint(server)) {
        printf("fingerprint %s\n", rp_server_fingerprint(server));
    }
    if (world_size > 1) {
        printf("rank %d of %d is %s\n", world_rank, world_size, rp_server_url(server));
    }
    fflush(stdout);
}

static rp_status serve(const serve_options *chosen, const rp_server_limits *limits) {
    RP_TRY(load_plugins(&chosen->plugins));
    rp_device_options device = device_options_of(&chosen->code);
    device.memory_limit = (uint64_t)chosen->memory_limit;
    rp_server_options options = chosen->server;
    char listen[1024];
    RP_TRY(rp_world_rank(&world_rank, &world_size));
    options.listen = listen_for_rank(options.listen, listen, sizeof listen);
    options.device_options = &device;
    options.limits = limits;
    options.devices = chosen->devices.items;
    options.device_count = chosen->devices.count;
    options.origins = chosen->origins.items;
    options.origin_count = chosen->origins.count;
    options.peers = chosen->peers.items;
    options.peer_count = chosen->peers.count;
    rp_server *server = NULL;
    RP_TRY(rp_server_create(&options, &server));
    /* A script may close our output once it has read the address. */
    signal(SIGPIPE, SIG_IGN);
    rp_status status = rp_server_run_until_signal(server, announce);
    rp_server_release(server);
    return status;
}

static void parse(const char *command, int argc, char **argv, serve_options *chosen) {
    rp_server_options *server = &chosen->server;
    const option options[] = {
        {"--listen", "HOST:PORT", "where to listen (127.0.0.1:7411); port 0 picks a free one",
         .text = &server->listen},
        {"--device", "D", "a device to host (every CUDA device, else cpu)",
         .list = &chosen->devices},
        {"--tls-cert", "F", "serve wss:// with this chain of certificates",
         .text = &server->tls_cert},
        {"--tls-key", "F", "and this private key", .text = &server->tls_key},
        {"--key", "F", "serve wss:// with a key of reprise keygen, for clients to pin",
         .text = &server->key},
        {"--token-file", "F", "let in only the tokens on its lines", .text = &server->token_file},
        {"--allow-keys", "F", "let in only the fingerprints on its lines",
         .text = &server->allow_keys},
        {"--insecure", NULL, "listen beyond loopback without TLS or authentication",
         .flag = &server->insecure},
        {"--origin", "URL", "a web page's origin that may connect", .list = &chosen->origins},
        {"--peer", "URL[#KEY]", "a server to pull tensors from", .list = &chosen->peers},
        {"--nccl", NULL, "let clients join its CUDA devices to others with NCCL",
         .flag = &server->allow_nccl},
        {"--limit", "NAME=N", "one of the limits above", .list = &chosen->limits},
        {"--memory-limit", "BYTES", "for each device (all its memory)",
         .number = &chosen->memory_limit, .least = 1},
        PLUGIN_OPTION(chosen->plugins),
        CODE_OPTIONS(chosen->code),
        {0},
    };
    const usage syntax = {
        .summary = "Hosts devices for remote clients, until SIGINT or SIGTERM. The first line of "
                   "output is\n\"listening on ws://HOST:PORT\". Clients reach the second device "
                   "at ws://HOST:PORT/1.\nUnder mpirun, each rank adds its number to the "
                   "port.\n\nlimits:" LIMITS(LIMIT_NAME),
        .example = "reprise serve --listen 0.0.0.0:7411 --key server.key --token-file tokens",
        .options = options,
    };
    parse_options(command, &syntax, argc, argv);
}

int serve_command(const char *command, int argc, char **argv) {
    serve_options chosen = {.server.size = sizeof chosen.server};
    parse(command, argc, argv, &chosen);
    rp_server_limits limits = {.size = sizeof limits};
    for (size_t i = 0; i < chosen.limits.count; i++) {
        set_limit(command, chosen.limits.items[i], &limits);
    }
    rp_status status = serve(&chosen, &limits);
    const text_list *lists[] = {&chosen.devices, &chosen.plugins, &chosen.origins, &chosen.peers,
                                &chosen.limits};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        free((void *)lists[i]->items);
    }
    code_options_release(&chosen.code);
    return finish(command, status);
}
