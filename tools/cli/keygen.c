#include "cli/commands.h"
#include "common/options.h"
#include "common/report.h"

#include <reprise/server.h>

#include <stdio.h>

static rp_status make_or_show(const char *output, const char *shown, bool json) {
    rp_fingerprint fingerprint;
    RP_TRY(output ? rp_key_generate(output, &fingerprint)
                  : rp_key_fingerprint(shown, &fingerprint));
    if (json) {
        return print_json(json_pack("{s:s}", "fingerprint", fingerprint.text));
    }
    puts(fingerprint.text);
    return RP_OK;
}

int keygen_command(const char *command, int argc, char **argv) {
    const char *output = NULL;
    const char *shown = NULL;
    bool json = false;
    const option options[] = {
        {"-o", "F", "the file for the private key, which must not exist", .text = &output},
        {"--show", "F", "make no key, and print the fingerprint of this one", .text = &shown},
        {"--json", NULL, "print the result as JSON", .flag = &json},
        {0},
    };
    const usage syntax = {
        .summary = "Makes a key for a server or a client, and prints its fingerprint.",
        .example = "reprise keygen -o server.key",
        .options = options,
    };
    parse_options(command, &syntax, argc, argv);
    if (!output == !shown) {
        usage_error(command, "give either -o or --show");
    }
    return finish(command, make_or_show(output, shown, json));
}
