#include "engine/threads.h"

#include "base/arithmetic.h"

#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* A container's share of the CPUs, which its affinity does not show. */
static int64_t cpus_by_quota(void) {
    char line[64] = "";
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (file) {
        line[fread(line, 1, sizeof line - 1, file)] = '\0';
        fclose(file);
    }
    char *rest = NULL;
    int64_t quota = strtoll(line, &rest, 10);
    int64_t period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? rp_ceil_div(quota, period) : RP_MOST_THREADS;
}

static int usable_cpus(void) {
    cpu_set_t allowed;
    int64_t count =
        sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : RP_MOST_THREADS;
    return (int)rp_min_i64(count, cpus_by_quota());
}

rp_status rp_choose_thread_count(int option, int *out_threads) {
    const char *setting = getenv("REPRISE_THREADS");
    if (option > RP_MOST_THREADS) {
        return rp_fail(RP_INVALID_ARGUMENT, "the option threads is %d, and may be at most %d",
                       option, RP_MOST_THREADS);
    }
    if (option > 0 || !setting || !*setting) {
        *out_threads = option > 0 ? option : usable_cpus();
        return RP_OK;
    }
    char *end = NULL;
    long count = strtol(setting, &end, 10);
    if (*end || count < 1 || count > RP_MOST_THREADS) {
        return rp_fail(RP_INVALID_ARGUMENT, "REPRISE_THREADS is \"%s\", not a number from 1 to %d",
                       setting, RP_MOST_THREADS);
    }
    *out_threads = (int)count;
    return RP_OK;
}
