/* Running a case on back ends, and comparing what they give with what was predicted. */
#ifndef RP_TESTS_FUZZ_JUDGE_H
#define RP_TESTS_FUZZ_JUDGE_H

#include "tests/fuzz/predict.h"

/* A kind of back end, for one target. */
typedef struct subject {
    const char *target;
    rp_backend_opener *open;
} subject;

/* Elements of outputs and of updated state, by how closely they were checked. */
typedef struct tally {
    uint64_t graphs;
    uint64_t ops;
    uint64_t trials;
    uint64_t faulting_trials;
    uint64_t exact;
    uint64_t bounded;
    uint64_t loose;
} tally;

/* What is being done. It is kept up to date, so that it tells the place of a crash too. */
typedef struct progress {
    int subject; /* -1 before any back end has been called */
    bool generic;
    int trial;
    int threads;
} progress;

/* The predictions for one trial. */
typedef struct forecast {
    const rp_ir *ir;
    const trial *trial;
    rp_sizes sizes;
    rp_prediction *values;
} forecast;

typedef struct judge {
    const fuzz_case *c;
    forecast forecasts[MAX_TRIALS];
    progress *progress;
} judge;

/* Predicts every trial. */
void judge_begin(judge *j, const fuzz_case *c, progress *p);
void judge_end(judge *j);
void judge_tally(const judge *j, tally *t);

/* The rest return what was wrong as an error. */
RP_MUST_USE rp_status judge_encoding(const judge *j);

/* Builds a program on each of two back ends, of one thread and of two, and runs every trial that it
 * suits. A CPU program is also audited kernel by kernel. The second of two GPUs runs its warps in
 * reverse, gets unaligned tensors, and may answer with a ticket. */
RP_MUST_USE rp_status judge_program(const judge *j, rp_backend *const backends[2], bool generic);

#endif
