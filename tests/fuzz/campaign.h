/* Many cases in a row, each judged in a child process, so that a crash or a hang is a finding like
 * any other. The caller's own process never opens a back end, and should have no other threads. */
#ifndef RP_TESTS_FUZZ_CAMPAIGN_H
#define RP_TESTS_FUZZ_CAMPAIGN_H

#include "tests/fuzz/judge.h"

#include <stdio.h>

enum {
    MAX_SUBJECTS = 8
};

/* The first subject builds a specialised and a generic program of each graph; the others, which
 * differ from it in code generation alone, build one of the two. */
typedef struct campaign {
    uint64_t seed; /* of the first case; the others count up from it */
    uint64_t count;
    subject subjects[MAX_SUBJECTS];
    int subject_count;
    const char *folder; /* for the files of a failure; made if it is missing */
    bool keeps_going;   /* after a failure */
    FILE *report;
} campaign;

/* Shrinks, saves and reports each failure, and returns how many there were. */
int campaign_run(const campaign *plan, tally *out_tally);

#endif
