/* fuzz-graphs: compares compiled code with the reference on random graphs. engine/audit/bounds.h
 * says what counts as a difference, and generator.h where the graphs come from. */
#include "reprise/explain.h"
#include "tests/fuzz/campaign.h"
#include "tests/fuzz/gpu.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: fuzz-graphs [--seed S] [--count N] [--target T]... [--out DIR] [--keep-going]\n"
    "\n"
    "Compiles random graphs and checks their results. A failure is shrunk, printed and saved.\n"
    "\n"
    "  --seed S      the first graph's seed; the others count up from it (default 1)\n"
    "  --count N     how many graphs (default 1000)\n"
    "  --target T    a CPU target, cuda:N or reference (default: every target of this CPU)\n"
    "  --out DIR     where the files of a failure go (default: the current folder)\n"
    "  --keep-going  do not stop at the first failure\n"
    "\n"
    "example: fuzz-graphs --seed 4711 --count 1 --target x86-64-v3\n";

static bool parse_number(const char *text, uint64_t *out_number) {
    char *end = NULL;
    errno = 0;
    *out_number = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || errno) {
        fprintf(stderr, "fuzz-graphs: \"%s\" is not a whole number from 0 to 2^64 - 1\n", text);
        return false;
    }
    return true;
}

static bool add_target(campaign *plan, const char *name) {
    bool is_reference = strcmp(name, "reference") == 0;
    bool is_gpu = strncmp(name, "cuda:", 5) == 0;
    if (!is_reference && !is_gpu && !rp_target_runs_here(name)) {
        fprintf(stderr, "fuzz-graphs: \"%s\" is no target that this machine runs\n", name);
        return false;
    }
    if (plan->subject_count == MAX_SUBJECTS) {
        fprintf(stderr, "fuzz-graphs: more than %d targets\n", MAX_SUBJECTS);
        return false;
    }
    plan->subjects[plan->subject_count++] = (subject){name, is_reference ? rp_reference_open
                                                            : is_gpu     ? open_gpu
                                                                         : rp_cpu_open};
    return true;
}

static bool add_every_target(campaign *plan) {
    for (size_t i = 0; rp_target_name(i); i++) {
        if (rp_target_runs_here(rp_target_name(i)) && !add_target(plan, rp_target_name(i))) {
            return false;
        }
    }
    return plan->subject_count > 0 || add_target(plan, "native");
}

static bool apply_option(campaign *plan, int option) {
    switch (option) {
    case 's':
        return parse_number(optarg, &plan->seed);
    case 'c':
        return parse_number(optarg, &plan->count);
    case 't':
        return add_target(plan, optarg);
    case 'o':
        plan->folder = optarg;
        return true;
    case 'k':
        plan->keeps_going = true;
        return true;
    case 'h':
        fputs(usage, stdout);
        exit(0);
    default:
        return false;
    }
}

static bool parse_arguments(int count, char **arguments, campaign *plan) {
    static const struct option options[] = {
        {"seed", required_argument, NULL, 's'},
        {"count", required_argument, NULL, 'c'},
        {"target", required_argument, NULL, 't'},
        {"out", required_argument, NULL, 'o'},
        {"keep-going", no_argument, NULL, 'k'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    for (int option = 0; (option = getopt_long(count, arguments, "h", options, NULL)) != -1;) {
        if (!apply_option(plan, option)) {
            return false;
        }
    }
    return optind == count && (plan->subject_count > 0 || add_every_target(plan));
}

static void print_tally(const campaign *plan, const tally *t, int failures) {
    double percent = 100 / fmax((double)(t->exact + t->bounded + t->loose), 1);
    printf("%d failed; %" PRIu64 " graphs with %" PRIu64 " ops passed on", failures, t->graphs,
           t->ops);
    for (int i = 0; i < plan->subject_count; i++) {
        printf("%s %s", i ? "," : "", plan->subjects[i].target);
    }
    printf("\n%" PRIu64 " sets of bindings, %" PRIu64 " with a fault\n", t->trials,
           t->faulting_trials);
    printf("elements: %.1f%% exact, %.1f%% within a tight bound, %.1f%% loose or unchecked\n",
           (double)t->exact * percent, (double)t->bounded * percent, (double)t->loose * percent);
}

int main(int count, char **arguments) {
    campaign plan = {.seed = 1, .count = 1000, .folder = ".", .report = stdout};
    if (!parse_arguments(count, arguments, &plan)) {
        fputs(usage, stderr);
        return 2;
    }
    tally total;
    int failures = campaign_run(&plan, &total);
    print_tally(&plan, &total, failures);
    return failures > 0;
}
