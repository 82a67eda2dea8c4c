/* Random changes to a graph that leave it valid. */
#ifndef RP_TESTS_LIBFUZZER_GRAPH_EDITS_H
#define RP_TESTS_LIBFUZZER_GRAPH_EDITS_H

#include "tests/fuzz/common.h"

/* A copy of `ir` with one change, and without what the verifier refuses after that change. It
 * shares the extents of `ir`, and its slots have no names. Runs under the guard of their arena. */
rp_ir *edit_graph(dice *d, const rp_ir *ir);

#endif
