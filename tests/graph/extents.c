/* The algebra of extents, against plain arithmetic. */
#include "graph/bindings.h"
#include "graph/print.h"
#include "tests/graph/support.h"

#include <math.h>

TestSuite(extents, .init = begin_graph, .fini = end_graph, .timeout = 60);

static bool at_most(rp_extent a, rp_extent b) {
    return rp_extent_at_most(ir->extents, a, b);
}

/* RP_EXTENT_INVALID unless the division is known to be exact. */
static rp_extent exact_quotient(rp_extent dividend, rp_extent divisor) {
    rp_extent quotient = 0;
    bool divides = false;
    GUARDED(ir->extents->arena,
            divides = rp_extent_divides(ir->extents, divisor, dividend, &quotient));
    return divides ? quotient : RP_EXTENT_INVALID;
}

Test(extents, what_algebra_makes_equal_has_one_handle) {
    cr_assert_eq(ADD(n, m), ADD(m, n));
    cr_assert_eq(MUL(MUL(n, m), k), MUL(k, MUL(m, n)));
    cr_assert_eq(MUL(ADD(n, m), SUB(n, m)), SUB(MUL(n, n), MUL(m, m)));
    cr_assert_eq(ADD(n, n), MUL(2, n));
    cr_assert_eq(SUB(ADD(n, 7), n), 7);
    cr_assert_eq(MUL(n, 0), 0);
    cr_assert_eq(DIV(MUL(MUL(n, m), 6), MUL(m, 2)), MUL(n, 3));
    cr_assert_eq(DIV(ADD(MUL(n, 4), 7), 4), ADD(n, 1));
    cr_assert_eq(DIV(SUB(n, 3), 2), SUB(DIV(ADD(n, 1), 2), 2));
    cr_assert_eq(LEAST(n, m), LEAST(m, n));
    cr_assert_eq(LEAST(n, ADD(n, m)), n);
    cr_assert_eq(MOST(n, 0), n);
    cr_assert_neq(MUL(DIV(n, 2), 2), n);
    cr_assert_neq(n, start);
}

Test(extents, division_rounds_down) {
    cr_assert(DIV(7, 2) == 3 && DIV(-7, 2) == -4 && DIV(7, -2) == -4 && DIV(-7, -2) == 3);
}

Test(extents, overflow_and_division_by_zero_spread_like_nan) {
    cr_assert_eq(ADD(RP_EXTENT_LIMIT - 1, 1), RP_EXTENT_LIMIT);
    cr_assert_eq(ADD(RP_EXTENT_LIMIT, 1), RP_EXTENT_INVALID);
    cr_assert_eq(MUL(RP_EXTENT_LIMIT, -RP_EXTENT_LIMIT), RP_EXTENT_INVALID);
    cr_assert_eq(DIV(n, 0), RP_EXTENT_INVALID);
    const rp_extent others[] = {0, 5, n, RP_EXTENT_INVALID};
    for (size_t i = 0; i < RP_COUNT_OF(others); i++) {
        for (rp_expression_kind kind = RP_EXPRESSION_ADD; kind < RP_EXPRESSION_KINDS; kind++) {
            cr_assert_eq(ir_extent(ir, kind, others[i], RP_EXTENT_INVALID), RP_EXTENT_INVALID);
            cr_assert_eq(ir_extent(ir, kind, RP_EXTENT_INVALID, others[i]), RP_EXTENT_INVALID);
        }
        cr_assert(!at_most(others[i], RP_EXTENT_INVALID) && !at_most(RP_EXTENT_INVALID, others[i]));
    }
}

Test(extents, only_constants_and_handles_of_the_table_are_valid) {
    cr_assert(rp_extent_is_valid(ir->extents, start) && rp_extent_is_valid(ir->extents, -3));
    cr_assert_not(rp_extent_is_valid(ir->extents, start + 1));
    cr_assert_not(rp_extent_is_valid(ir->extents, RP_EXTENT_LIMIT + 1));
    cr_assert_not(rp_extent_is_valid(ir->extents, RP_EXTENT_INVALID));
}

Test(extents, evident_bounds_and_factors_are_found) {
    cr_assert(at_most(0, MUL(n, m)) && at_most(n, ADD(n, DIV(m, 2))) && at_most(SUB(n, 1), n));
    cr_assert(at_most(0, MOST(SUB(n, m), k)));
    cr_assert(!at_most(1, n) && !at_most(n, MUL(n, m)) && !at_most(0, LEAST(SUB(n, m), k)));
    cr_assert_eq(exact_quotient(SUB(MUL(n, n), 1), ADD(n, 1)), SUB(n, 1));
    cr_assert_eq(exact_quotient(MUL(n, 6), 4), RP_EXTENT_INVALID);
    cr_assert_eq(exact_quotient(0, 0), RP_EXTENT_INVALID);
}

enum {
    BINDINGS = 8,
    POOL = 40,
    LARGEST = 1 << 24, /* so that a double holds every product exactly */
};

/* An extent, and what its expression as written gives at each binding; NaN where that is large or
 * undefined. */
typedef struct sample {
    rp_extent extent;
    double values[BINDINGS];
} sample;

static double plainly(rp_expression_kind kind, double a, double b) {
    const double results[] = {
        [RP_EXPRESSION_ADD] = a + b,        [RP_EXPRESSION_MUL] = a * b,
        [RP_EXPRESSION_DIV] = floor(a / b), [RP_EXPRESSION_MIN] = fmin(a, b),
        [RP_EXPRESSION_MAX] = fmax(a, b),
    };
    return isnan(a + b) || !(fabs(results[kind]) <= LARGEST) ? NAN : results[kind];
}

/* Begins a new graph. The pool starts with its three dims and its start. */
static void fill_pool(sample pool[POOL]) {
    end_graph();
    begin_graph();
    for (int i = 0; i < POOL; i++) {
        const sample *a = &pool[random_between(0, rp_max_i64(i - 1, 0))];
        const sample *b = &pool[random_between(0, rp_max_i64(i - 1, 0))];
        rp_expression_kind kind = random_between(RP_EXPRESSION_ADD, RP_EXPRESSION_MAX);
        kind = i % 2 ? kind : RP_EXPRESSION_ADD + kind % 2;
        pool[i].extent = i < 4   ? (rp_extent[]){n, m, k, start}[i]
                         : i < 8 ? random_between(-4, 6)
                                 : ir_extent(ir, kind, a->extent, b->extent);
        for (int at = 0; at < BINDINGS; at++) {
            pool[i].values[at] = i < 4   ? (double)random_between(0, at + 1)
                                 : i < 8 ? (double)pool[i].extent
                                         : plainly(kind, a->values[at], b->values[at]);
        }
    }
}

/* The caller releases the result. */
static rp_sizes evaluate_at(const sample pool[POOL], int at) {
    rp_sizes sizes = {0};
    CHECK_OK(rp_sizes_create(ir, &sizes));
    const int64_t bound[] = {(int64_t)pool[0].values[at], (int64_t)pool[1].values[at],
                             (int64_t)pool[2].values[at], (int64_t)pool[3].values[at]};
    rp_expressions_evaluate(ir->extents->expressions.items, ir->extents->expressions.count, bound,
                            bound + 3, sizes.values);
    return sizes;
}

/* The loops below are hot, and a Criterion assertion is slow even when it holds. */
#define REQUIRE(holds, a, b)                                                                       \
    if (!(holds)) {                                                                                \
        cr_assert_fail("not %s for %s and %s", #holds, rp_extent_phrase(ir, a).text,               \
                       rp_extent_phrase(ir, b).text);                                              \
    }

Test(extents, simplifying_never_changes_a_value) {
    int compared = 0;
    for (int round = 0; round < 500; round++) {
        sample pool[POOL];
        fill_pool(pool);
        for (int at = 0; at < BINDINGS; at++) {
            rp_sizes sizes = evaluate_at(pool, at);
            for (const sample *s = pool; s < pool + POOL; s++) {
                if (!isnan(s->values[at])) {
                    int64_t plain = (int64_t)s->values[at];
                    REQUIRE(rp_extent_value(sizes.values, s->extent) == plain, s->extent, plain);
                    compared++;
                }
            }
            rp_sizes_release(&sizes);
        }
    }
    cr_assert_gt(compared, 100000);
}

Test(extents, a_proven_bound_holds_at_every_binding) {
    int proven = 0;
    for (int round = 0; round < 100; round++) {
        sample pool[POOL];
        fill_pool(pool);
        for (int pair = 0; pair < POOL * POOL; pair++) {
            const sample *a = &pool[pair / POOL];
            const sample *b = &pool[pair % POOL];
            bool claimed = at_most(a->extent, b->extent);
            for (int at = 0; claimed && at < BINDINGS; at++) {
                REQUIRE(!(a->values[at] > b->values[at]), a->extent, b->extent);
            }
            proven += claimed && a->extent != b->extent && !rp_extent_is_constant(a->extent);
        }
    }
    cr_assert_gt(proven, 1000);
}

Test(extents, a_proven_quotient_is_exact_at_every_binding) {
    int proven = 0;
    for (int round = 0; round < 100; round++) {
        sample pool[POOL];
        rp_extent quotients[POOL * POOL];
        fill_pool(pool);
        for (int pair = 0; pair < POOL * POOL; pair++) {
            quotients[pair] = exact_quotient(pool[pair / POOL].extent, pool[pair % POOL].extent);
            proven += rp_extent_expression(ir->extents, quotients[pair]) != NULL;
        }
        for (int at = 0; at < BINDINGS; at++) {
            rp_sizes sizes = evaluate_at(pool, at);
            for (int pair = 0; pair < POOL * POOL; pair++) {
                const sample *a = &pool[pair / POOL];
                const sample *b = &pool[pair % POOL];
                if (quotients[pair] != RP_EXTENT_INVALID && !isnan(a->values[at] + b->values[at])) {
                    double quotient = (double)rp_extent_value(sizes.values, quotients[pair]);
                    REQUIRE(quotient * b->values[at] == a->values[at], a->extent, b->extent);
                }
            }
            rp_sizes_release(&sizes);
        }
    }
    cr_assert_gt(proven, 1000);
}

Test(extents, the_normal_form_survives_a_file_that_numbers_it_otherwise) {
    for (int round = 0; round < 300; round++) {
        sample pool[POOL];
        fill_pool(pool);
        rp_graph *graph = NULL;
        for (int i = POOL - 1; i >= 0; i--) {
            rp_extent extent = pool[i].extent == RP_EXTENT_INVALID ? 0 : pool[i].extent;
            ir_output(ir, (char[]){(char)('0' + i), 0},
                      ir_op(ir, RP_OP_EXTENT, LIST(), LIST(extent)));
        }
        CHECK_OK(rp_graph_from_ir(ir, &graph));
        for (rp_value value = 0; value < POOL; value++) {
            rp_phrase built = rp_extent_phrase(ir, rp_ir_node(ir, value)->attributes[0]);
            rp_phrase read =
                rp_extent_phrase(graph->ir, rp_ir_node(graph->ir, value)->attributes[0]);
            cr_assert_str_eq(read.text, built.text);
        }
        rp_graph_release(graph);
    }
}

Test(extents, the_order_of_terms_does_not_depend_on_which_was_made_first) {
    for (int64_t constant = -4; constant <= 4; constant++) {
        rp_phrase sums[2];
        for (int first = 0; first < 2; first++) {
            end_graph();
            begin_graph();
            const rp_extent addends[] = {m, constant};
            rp_extent early = MOST(ADD(n, addends[first]), k);
            rp_extent late = MOST(ADD(n, addends[!first]), k);
            sums[first] = rp_extent_phrase(ir, ADD(early, late));
        }
        cr_assert_str_eq(sums[0].text, sums[1].text);
    }
}
