#include "cli/commands.h"
#include "common/options.h"
#include "common/report.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name;
    const char *summary;
    int (*run)(const char *command, int argc, char **argv);
} commands[] = {
    {"serve", "host devices for remote clients", serve_command},
    {"run", "replay a saved graph", run_command},
    {"compile", "precompile graphs into a bundle", compile_command},
    {"profile", "show where a step's time and memory go", profile_command},
    {"check", "compare a step with the reference, or find its first NaN", check_command},
    {"inspect", "show a graph or a bundle, and what the compiler makes of it", inspect_command},
    {"cache", "measure, verify, prune, clear, fill or export the cache", cache_command},
    {"devices", "list the devices of this machine or of a server", devices_command},
    {"keygen", "make a key for a server or a client", keygen_command},
};

static void print_help(void) {
    puts("usage: reprise COMMAND [OPTIONS]\n\n"
         "Compiles recorded tensor graphs and replays them, here or on a server.\n\n"
         "commands:");
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        printf("  %-9s %s\n", commands[i].name, commands[i].summary);
    }
    puts("\n\"reprise COMMAND --help\" gives a command's options; \"reprise --version\" the "
         "release.\n\n"
         "example:\n  reprise run step.rpg --steps 100");
}

int main(int argc, char **argv) {
    if (argc < 2) {
        usage_error("reprise", "a command is missing");
    }
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(argv[1], commands[i].name) == 0) {
            char command[32];
            snprintf(command, sizeof command, "reprise %s", commands[i].name);
            return commands[i].run(command, argc - 1, argv + 1);
        }
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0) {
        print_help();
    } else if (strcmp(argv[1], "--version") == 0) {
        printf("reprise %s\n", rp_version());
    } else {
        usage_error("reprise", "there is no command \"%s\"", argv[1]);
    }
    return finish("reprise", RP_OK);
}
