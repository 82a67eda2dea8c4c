/* A graph, and the bindings to try it with. */
#ifndef RP_TESTS_FUZZ_CASE_H
#define RP_TESTS_FUZZ_CASE_H

#include "tests/fuzz/common.h"

enum {
    MAX_DIMS = 4,
    MAX_RANGES = 4,
    MAX_SLOTS = 96, /* of each other kind */
    MAX_TRIALS = 4,
};

/* The bindings of one run. It owns its arrays. */
typedef struct trial {
    int64_t dims[MAX_DIMS];
    int64_t starts[MAX_RANGES];
    rp_array inputs[MAX_SLOTS];
    rp_array state[MAX_SLOTS];
    uint64_t scalars[MAX_SLOTS];
    rp_random_state random;
    uint64_t placement; /* a seed for where its buffers lie */
} trial;

typedef struct fuzz_case {
    rp_graph *graph;
    unsigned varying; /* a mask of the dims that a generic program leaves open; trials agree on the
                         rest */
    int trial_count;
    trial trials[MAX_TRIALS];
} fuzz_case;

/* The same seed always gives the same case. */
fuzz_case *case_generate(uint64_t seed);
/* One whose tensors have a few hundred elements at most. */
fuzz_case *case_generate_small(uint64_t seed);
void case_release(fuzz_case *c);

/* Writes the graph to `path`, and a trial beside it as rp_replay_save would. */
RP_MUST_USE rp_status case_save(const fuzz_case *c, const trial *t, const char *path);

/* "input0", "dim1" and so on. */
void name_all_slots(rp_ir *ir);

/* False, with nothing to release, if the graph refuses the trial's dims and starts. */
bool trial_sizes(const rp_ir *ir, const trial *t, rp_sizes *out_sizes);
void trial_release(trial *t);

#endif
