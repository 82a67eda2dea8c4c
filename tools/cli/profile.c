#include "cli/commands.h"
#include "cli/job.h"
#include "cli/plugins.h"
#include "common/report.h"

#include <reprise/profile.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct profile_options {
    binding_options bindings;
    text_list plugins;
    int64_t steps;
    const char *trace;
    const char *html;
    bool upload;
    bool no_roofline;
    bool json;
} profile_options;

static rp_status feed_step(void *work, rp_replay *replay, uint64_t step) {
    job fed = *(const job *)work;
    fed.replay = replay;
    return job_feed(&fed, (int64_t)step);
}

static rp_status report(const profile_options *options, const rp_profile *profile) {
    RP_TRY(options->trace ? rp_profile_save(profile, RP_PROFILE_TRACE, options->trace) : RP_OK);
    RP_TRY(options->html ? rp_profile_save(profile, RP_PROFILE_HTML, options->html) : RP_OK);
    char *text = NULL;
    RP_TRY(rp_profile_to_text(profile, options->json ? RP_PROFILE_JSON : RP_PROFILE_TABLE, &text));
    fputs(text, stdout);
    rp_free(text);
    return RP_OK;
}

static rp_status profile_job(const profile_options *options, job *work) {
    RP_TRY(check_can_save(options->trace));
    RP_TRY(check_can_save(options->html));
    RP_TRY(load_plugins(&options->plugins));
    RP_TRY(job_open(&options->bindings, work));
    const rp_profile_options how = {.size = sizeof how,
                                    .steps = (uint64_t)options->steps,
                                    .feed = feed_step,
                                    .context = work,
                                    .upload_inputs = options->upload,
                                    .skip_roofline = options->no_roofline};
    rp_profile *profile = NULL;
    RP_TRY(rp_replay_profile(work->replay, &how, &profile));
    rp_status status = work->rank == 0 ? report(options, profile) : RP_OK;
    rp_profile_release(profile);
    return status;
}

int profile_command(const char *command, int argc, char **argv) {
    profile_options chosen = {.bindings = BINDING_DEFAULTS};
    const option options[] = {
        BINDING_OPTIONS(chosen.bindings),
        {"--steps", "N", "steps in each round of timing (about 0.1 s of them)",
         .number = &chosen.steps, .least = 1},
        {"--upload", NULL, "upload every input in every step, not only those that are fed",
         .flag = &chosen.upload},
        {"--no-roofline", NULL, "do not measure the device's limits", .flag = &chosen.no_roofline},
        {"--trace", "F.json", "save a timeline that Perfetto opens", .text = &chosen.trace},
        {"--html", "F.html", "save the profile as one page", .text = &chosen.html},
        PLUGIN_OPTION(chosen.plugins),
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Shows where a step's time and memory go: kernel by kernel, and between "
                   "compiling, uploading,\nthe network, waiting and computing.",
        .example = "reprise profile step.rpg --html step.html",
        .options = options,
        .operand_name = "GRAPH|ID",
        .operand = &chosen.bindings.graph,
    };
    parse_options(command, &syntax, argc, argv);
    binding_options_require_valid(command, &chosen.bindings);
    if (chosen.plugins.count > 0 && strstr(chosen.bindings.device, "://")) {
        usage_error(command,
                    "a remote device's custom ops run there: give --plugin to reprise serve");
    }

    job work = {0};
    rp_status status = profile_job(&chosen, &work);
    job_close(&work);
    free((void *)chosen.plugins.items);
    binding_options_release(&chosen.bindings);
    return finish(command, status);
}
