/* What the tests of graph/ share. */
#ifndef RP_TESTS_GRAPH_SUPPORT_H
#define RP_TESTS_GRAPH_SUPPORT_H

#include "base/arithmetic.h"
#include "tests/support/builder.h"
#include "tests/support/check.h"

#define VERSION_1_FILE RP_TEST_DATA "/graph-version-1.rpg"

/* Between begin_graph and end_graph: a graph with the dims n, m and k, and the range "start". */
extern rp_ir *ir;
extern rp_extent n, m, k, start;

void begin_graph(void);
void end_graph(void);

#define ADD(a, b) ir_extent(ir, RP_EXPRESSION_ADD, a, b)
#define MUL(a, b) ir_extent(ir, RP_EXPRESSION_MUL, a, b)
#define DIV(a, b) ir_extent(ir, RP_EXPRESSION_DIV, a, b)
#define LEAST(a, b) ir_extent(ir, RP_EXPRESSION_MIN, a, b)
#define MOST(a, b) ir_extent(ir, RP_EXPRESSION_MAX, a, b)
#define SUB(a, b) ADD(a, MUL(b, -1))

/* A new input of `ir`. */
rp_value input_of(rp_dtype dtype, rp_shape shape);
#define F32(...) input_of(RP_F32, RP_SHAPE(__VA_ARGS__))

/* An extent over n that can be nested no further. */
rp_extent deepest_extent(void);

/* From `low` to `high`. Every test starts the same sequence afresh. */
int64_t random_between(int64_t low, int64_t high);

#endif
