/* Binding and running a graph that came from the fuzzer. All chance comes from its GraphId, so a
 * file repeats its finding.
 *
 * A valid graph may ask for any amount of memory and work. It is run only within the bounds below,
 * and with no more slots than tests/fuzz/case.h has room for. */
#ifndef RP_TESTS_LIBFUZZER_GRAPH_TRIALS_H
#define RP_TESTS_LIBFUZZER_GRAPH_TRIALS_H

#include "tests/fuzz/case.h"
#include "tests/libfuzzer/harness.h"

enum {
    /* For is_affordable: a value has up to 8,192 elements, and an op up to 819,200 steps. An op
     * whose results are empty may have any extents. */
    TRIAL_ELEMENTS = 4096,
    LARGEST_WORKSPACE = 16 << 20,
};

dice dice_of(const rp_graph *graph);

/* Consumes what compiling or instantiating gave. Size is the only reason to refuse a graph that is
 * verified, under dims that it accepts. */
bool is_too_large(rp_status status);

/* Whether the graph has few enough slots for a trial. */
bool fits_a_trial(const rp_ir *ir);

/* Looks for dims and starts that the graph accepts: small ones, or if `extreme` of any size. */
bool draw_sizes(dice *d, const rp_ir *ir, bool extreme, trial *t);

/* The graph with up to two trials within the bounds, or NULL if none was found. */
fuzz_case *bind_case(dice *d, rp_graph *graph);

/* A program is generic in all dims, or specialised to those of the first trial. */
void dims_of_program(const fuzz_case *c, bool generic, int64_t out_dims[MAX_DIMS]);

/* Runs each trial that suits the program between guard bands, and looks only at those. False if
 * the graph or its workspace is too large. */
bool run_guarded(rp_backend *backend, const fuzz_case *c, bool generic);

#endif
