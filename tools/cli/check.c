#include "cli/commands.h"
#include "cli/job.h"
#include "common/report.h"

#include <reprise/audit.h>

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

typedef struct check_options {
    binding_options bindings;
    bool nan;
    bool json;
} check_options;

static const char *const verdict_names[] = {
    [RP_VERDICT_CLEAN] = "clean",
    [RP_VERDICT_WRONG_KERNEL] = "wrong_kernel",
    [RP_VERDICT_OVERWRITTEN] = "overwritten",
    [RP_VERDICT_WRONG_RESULT] = "wrong_result",
    [RP_VERDICT_WRONG_FAULT] = "wrong_fault",
    [RP_VERDICT_NOT_FINITE] = "not_finite",
};

/* A message that was cut short may end inside a character. */
static json_t *json_from_text(const char *text) {
    if (!text || !*text) {
        return json_null();
    }
    size_t length = strlen(text);
    json_t *string = NULL;
    while (!(string = json_stringn(text, length)) && length > 0) {
        length--;
    }
    return string;
}

static json_t *json_from_op(const rp_audited_op *op) {
    if (!op->name) {
        return json_null();
    }
    return json_pack("{s:I, s:s, s:o, s:o, s:I, s:o, s:b}", "number", (json_int_t)op->number,
                     "name", op->name, "function", json_from_text(op->function), "file",
                     json_from_text(op->file), "line", (json_int_t)op->line, "scope",
                     json_from_text(op->scope), "backward", op->backward);
}

static json_t *json_from_element(const rp_audit *audit) {
    if (!*audit->value) {
        return json_null();
    }
    json_t *index = json_array();
    for (int axis = 0; axis < audit->rank; axis++) {
        if (json_array_append_new(index, json_integer(audit->index[axis])) != 0) {
            json_decref(index);
            return NULL;
        }
    }
    return json_pack("{s:o, s:s, s:o, s:o}", "index", index, "value", audit->value, "least",
                     json_from_text(audit->least), "greatest", json_from_text(audit->greatest));
}

static json_t *json_from_coverage(rp_coverage coverage) {
    return json_pack("{s:I, s:I}", "elements", (json_int_t)coverage.elements, "loose",
                     (json_int_t)coverage.loose);
}

static json_t *json_from_audit(const rp_audit *audit) {
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:o, s:f}", "verdict",
                     verdict_names[audit->verdict], "message", json_from_text(audit->message),
                     "kernel", json_from_text(audit->kernel), "slot", json_from_text(audit->slot),
                     "op", json_from_op(&audit->op), "element", json_from_element(audit),
                     "launches", audit->saw_kernels ? json_integer(audit->launches) : json_null(),
                     "stored", json_from_coverage(audit->stored), "results",
                     json_from_coverage(audit->results), "furthest",
                     json_from_text(audit->furthest), "distance", audit->distance);
}

static void print_coverage(rp_coverage coverage) {
    printf("%" PRIu64 " elements", coverage.elements);
    if (coverage.loose > 0) {
        printf(", of which rounding leaves %" PRIu64 " (%.1f%%) only loosely bounded",
               coverage.loose, 100 * (double)coverage.loose / (double)coverage.elements);
    }
    putchar('\n');
}

static void print_comparison(const rp_audit *audit, const char *device) {
    if (audit->verdict != RP_VERDICT_CLEAN) {
        printf("%s differs from the reference\n%s\n", device, audit->message);
        if (!*audit->kernel) {
            puts(audit->saw_kernels ? "no kernel is wrong on its own operands"
                                    : "the kernel is not known: only those of cpu can be watched");
        }
        return;
    }
    printf("%s agrees with the reference, as far as rounding lets one tell\nkernel by kernel  ",
           device);
    if (audit->saw_kernels) {
        printf("%" PRIu32 " launches stored ", audit->launches);
        print_coverage(audit->stored);
    } else {
        puts("not compared: only the kernels of cpu can be watched");
    }
    printf("end to end        ");
    print_coverage(audit->results);
    if (audit->furthest) {
        printf("furthest result   \"%s\", by %.2g of its norm\n", audit->furthest, audit->distance);
    }
}

static rp_status check(const check_options *options, job *work, rp_audit *audit) {
    RP_TRY(job_open(&options->bindings, work));
    RP_TRY(job_feed(work, 0));
    RP_TRY((options->nan ? rp_replay_find_nan : rp_replay_audit)(work->replay, audit));
    if (options->json) {
        return print_json(json_from_audit(audit));
    }
    if (options->nan) {
        puts(audit->verdict == RP_VERDICT_CLEAN ? "no op makes a NaN or an infinity"
                                                : audit->message);
    } else {
        print_comparison(audit, options->bindings.device);
    }
    return RP_OK;
}

int check_command(const char *command, int argc, char **argv) {
    check_options chosen = {.bindings = BINDING_DEFAULTS};
    const option options[] = {
        BINDING_OPTIONS(chosen.bindings),
        {"--nan", NULL, "instead, name the first op that makes a NaN or an infinity",
         .flag = &chosen.nan},
        {"--json", NULL, "print the result as JSON", .flag = &chosen.json},
        {0},
    };
    const usage syntax = {
        .summary = "Replays one step on a device and on the reference, and names the first kernel "
                   "and op that\ndiffer. Exits with 1 if it finds anything. No file is changed.",
        .example = "reprise check step.rpg --state diverged.safetensors --nan",
        .options = options,
        .operand_name = "GRAPH|ID",
        .operand = &chosen.bindings.graph,
    };
    parse_options(command, &syntax, argc, argv);
    binding_options_require_valid(command, &chosen.bindings);

    job work = {0};
    rp_audit audit = {0};
    rp_status status = check(&chosen, &work, &audit);
    job_close(&work);
    binding_options_release(&chosen.bindings);
    int code = finish(command, status);
    return code ? code : audit.verdict != RP_VERDICT_CLEAN;
}
