/* Extents: integers that may depend on dims and range starts.
 *
 * A constant stands for itself, so code that only meets constants reads like plain arithmetic.
 * Anything else is a handle into a table. Expressions are kept as polynomials in a normal form, so
 * extents that algebra shows to be equal have the same handle. */
#ifndef RP_GRAPH_EXTENT_H
#define RP_GRAPH_EXTENT_H

#include "base/interner.h"

#include <stdbool.h>

typedef int64_t rp_extent;

/* Constants lie within this distance of 0; handles lie below them. */
#define RP_EXTENT_LIMIT (INT64_C(1) << 62)
/* The result of overflow, division by zero or too deep a nest. It spreads like NaN. */
#define RP_EXTENT_INVALID INT64_MIN

/* The numbers are stored in files. */
typedef enum rp_expression_kind {
    RP_EXPRESSION_DIM = 0,   /* `left` is the slot; never negative */
    RP_EXPRESSION_START = 1, /* `left` is the range's slot; never negative */
    RP_EXPRESSION_ADD = 2,
    RP_EXPRESSION_MUL = 3,
    RP_EXPRESSION_DIV = 4, /* rounds down */
    RP_EXPRESSION_MIN = 5,
    RP_EXPRESSION_MAX = 6,
    RP_EXPRESSION_KINDS
} rp_expression_kind;

typedef struct rp_expression {
    rp_expression_kind kind;
    rp_extent left;
    rp_extent right;
    uint64_t hash; /* of its structure, so that the normal form does not depend on numbering */
    uint8_t depth;
    bool is_atom; /* not a link in the normal form of a polynomial */
    bool uses_start;
    bool nonnegative;
} rp_expression;

/* Operands come before the expressions that use them. */
typedef struct rp_extents {
    rp_arena *arena;
    RP_VECTOR(rp_expression) expressions;
    rp_interner known;
} rp_extents;

static inline bool rp_extent_is_constant(rp_extent extent) {
    return extent >= -RP_EXTENT_LIMIT && extent <= RP_EXTENT_LIMIT;
}

static inline rp_extent rp_extent_handle(uint32_t index) {
    return INT64_MIN + 1 + index;
}

static inline uint32_t rp_extent_index(rp_extent handle) {
    return (uint32_t)((uint64_t)handle - 1);
}

/* Whether a number from outside is a constant or a handle of this table. */
bool rp_extent_is_valid(const rp_extents *table, rp_extent extent);

/* NULL for a constant or an invalid extent. */
const rp_expression *rp_extent_expression(const rp_extents *table, rp_extent extent);

/* Any kind; `right` is 0 for a dim or a start. */
rp_extent rp_extent_make(rp_extents *table, rp_expression_kind kind, rp_extent left,
                         rp_extent right);
rp_extent rp_extent_add(rp_extents *table, rp_extent a, rp_extent b);
rp_extent rp_extent_sub(rp_extents *table, rp_extent a, rp_extent b);
rp_extent rp_extent_mul(rp_extents *table, rp_extent a, rp_extent b);
rp_extent rp_extent_div(rp_extents *table, rp_extent a, rp_extent b);
rp_extent rp_extent_min(rp_extents *table, rp_extent a, rp_extent b);
rp_extent rp_extent_max(rp_extents *table, rp_extent a, rp_extent b);
rp_extent rp_extent_product(rp_extents *table, const rp_extent *factors, int count);

/* These two answer true only for what holds at every binding. */
bool rp_extent_at_most(rp_extents *table, rp_extent a, rp_extent b);
bool rp_extent_divides(rp_extents *table, rp_extent divisor, rp_extent dividend,
                       rp_extent *out_quotient);

/* Fills `out_values`, one for each expression; RP_EXTENT_INVALID where there is no value. */
void rp_expressions_evaluate(const rp_expression *expressions, uint32_t count, const int64_t *dims,
                             const int64_t *starts, int64_t *out_values);

static inline int64_t rp_extent_value(const int64_t *values, rp_extent extent) {
    bool is_handle = extent != RP_EXTENT_INVALID && !rp_extent_is_constant(extent);
    return is_handle ? values[rp_extent_index(extent)] : extent;
}

#endif
