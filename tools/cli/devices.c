#include "cli/commands.h"
#include "common/options.h"
#include "common/report.h"

#include <reprise/device.h>

#include <inttypes.h>
#include <stdio.h>

static rp_status print_as_json(const rp_device_info *devices, size_t count) {
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++) {
        if (json_array_append_new(list,
                                  json_pack("{s:s, s:I}", "name", devices[i].name, "live_bytes",
                                            (json_int_t)devices[i].live_bytes)) != 0) {
            json_decref(list);
            return print_json(NULL);
        }
    }
    return print_json(json_pack("{s:o}", "devices", list));
}

static rp_status list_devices(const char *url, bool json) {
    rp_device_info *devices = NULL;
    size_t count = 0;
    RP_TRY(rp_device_list(url, NULL, &devices, &count));
    rp_status status = json ? print_as_json(devices, count) : RP_OK;
    for (size_t i = 0; i < count && !json; i++) {
        if (url) {
            printf("/%-2zu ", i);
        }
        printf("%-12s %" PRIu64 " live bytes\n", devices[i].name, devices[i].live_bytes);
    }
    rp_free(devices);
    return status;
}

int devices_command(const char *command, int argc, char **argv) {
    const char *url = NULL;
    bool json = false;
    const option options[] = {{"--json", NULL, "print the list as JSON", .flag = &json}, {0}};
    const usage syntax = {
        .summary = "Lists the devices of this machine, or of the server at URL.",
        .example = "reprise devices ws://127.0.0.1:7411",
        .options = options,
        .operand_name = "[URL]",
        .operand = &url,
    };
    parse_options(command, &syntax, argc, argv);
    return finish(command, list_devices(url, json));
}
