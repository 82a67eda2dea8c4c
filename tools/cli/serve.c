#include "cli/commands.h"
#include "cli/plugins.h"
#include "common/code_options.h"
#include "common/report.h"

#include <reprise/server.h>

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static rp_server *running_server;

static void stop_server(int number) {
    (void)number;
    rp_server_stop(running_server);
}

/* The handler runs once, so a second signal ends a shutdown that takes too long. */
static void on_stop_signals(void (*handler)(int)) {
    struct sigaction action = {.sa_handler = handler, .sa_flags = (int)SA_RESETHAND};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

static rp_status serve(const rp_server_options *options) {
    RP_TRY(rp_server_create(options, &running_server));
    /* A script may close our output once it has read the address. */
    signal(SIGPIPE, SIG_IGN);
    on_stop_signals(stop_server);
    printf("listening on %s\n", rp_server_url(running_server));
    fflush(stdout);
    rp_status status = rp_server_run(running_server);
    on_stop_signals(SIG_DFL);
    rp_server_release(running_server);
    return status;
}

int serve_command(const char *command, int argc, char **argv) {
    rp_server_options server = {.size = sizeof server};
    text_list devices = {0};
    text_list plugins = {0};
    code_options code = {0};
    int64_t memory_limit = 0;
    const option options[] = {
        {"--listen", "HOST:PORT", "a loopback address (127.0.0.1:7411); port 0 picks a free one",
         .text = &server.listen},
        {"--device", "D", "a device to host (cpu)", .list = &devices},
        PLUGIN_OPTION(plugins),
        CODE_OPTIONS(code),
        {"--memory-limit", "BYTES", "for each device (the machine's memory)",
         .number = &memory_limit, .least = 1},
        {0},
    };
    const usage syntax = {
        .summary = "Hosts devices for remote clients, until SIGINT or SIGTERM. The first line of "
                   "output is\n\"listening on ws://HOST:PORT\". Clients reach the second device "
                   "at ws://HOST:PORT/1.",
        .example = "reprise serve --listen 127.0.0.1:0 --device cpu",
        .options = options,
    };
    parse_options(command, &syntax, argc, argv);
    rp_device_options device = device_options_of(&code);
    device.memory_limit = (uint64_t)memory_limit;
    server.device_options = &device;
    server.devices = devices.items;
    server.device_count = devices.count;
    rp_status status = load_plugins(&plugins);
    status = status ? status : serve(&server);
    free((void *)plugins.items);
    free((void *)devices.items);
    code_options_release(&code);
    return finish(command, status);
}
