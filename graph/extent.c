/* The normal form is a sum of terms, highest degree first; a term is a product of atoms times a
 * coefficient; an atom is a dim, a start, a quotient, a minimum or a maximum. It is stored as
 * left-leaning chains of ADD and MUL. A sum or product too large for that stays as it was written,
 * and counts as an atom. */
#include "graph/extent.h"

#include "base/arithmetic.h"

#include <xxhash.h>

enum {
    MAX_TERMS = 16,
    MAX_DEGREE = 8,
    MAX_DEPTH = 200
};

typedef struct term {
    int64_t coefficient;
    int degree;
    rp_extent atoms[MAX_DEGREE];
} term;

typedef struct polynomial {
    int count;
    term terms[MAX_TERMS];
} polynomial;

bool rp_extent_is_valid(const rp_extents *table, rp_extent extent) {
    return rp_extent_is_constant(extent) ||
           (extent >= rp_extent_handle(0) && extent < rp_extent_handle(table->expressions.count));
}

const rp_expression *rp_extent_expression(const rp_extents *table, rp_extent extent) {
    if (extent == RP_EXTENT_INVALID || rp_extent_is_constant(extent)) {
        return NULL;
    }
    return &table->expressions.items[rp_extent_index(extent)];
}

static int64_t apply(rp_expression_kind kind, int64_t a, int64_t b) {
    int64_t result = RP_EXTENT_INVALID;
    bool defined = rp_extent_is_constant(a) && rp_extent_is_constant(b);
    if (kind == RP_EXPRESSION_ADD) {
        defined &= rp_checked_add(a, b, &result);
    } else if (kind == RP_EXPRESSION_MUL) {
        defined &= rp_checked_mul(a, b, &result);
    } else if (kind == RP_EXPRESSION_MIN) {
        result = rp_min_i64(a, b);
    } else if (kind == RP_EXPRESSION_MAX) {
        result = rp_max_i64(a, b);
    } else if (defined && b != 0) {
        result = a / b - (a % b != 0 && (a < 0) != (b < 0));
    }
    return defined && rp_extent_is_constant(result) ? result : RP_EXTENT_INVALID;
}

void rp_expressions_evaluate(const rp_expression *expressions, uint32_t count, const int64_t *dims,
                             const int64_t *starts, int64_t *out_values) {
    for (uint32_t i = 0; i < count; i++) {
        const rp_expression *expression = &expressions[i];
        if (expression->kind > RP_EXPRESSION_START) {
            out_values[i] = apply(expression->kind, rp_extent_value(out_values, expression->left),
                                  rp_extent_value(out_values, expression->right));
            continue;
        }
        int64_t value = (expression->kind == RP_EXPRESSION_DIM ? dims : starts)[expression->left];
        out_values[i] = value >= 0 && value <= RP_EXTENT_LIMIT ? value : RP_EXTENT_INVALID;
    }
}

/* A constant, described as if it were an expression. */
static rp_expression facts_of(const rp_extents *table, rp_extent extent) {
    const rp_expression *expression = rp_extent_expression(table, extent);
    return expression ? *expression
                      : (rp_expression){.hash = ~(uint64_t)extent, .nonnegative = extent >= 0};
}

static rp_extent intern(rp_extents *table, rp_expression_kind kind, rp_extent left, rp_extent right,
                        bool is_atom) {
    if (left == RP_EXTENT_INVALID || right == RP_EXTENT_INVALID) {
        return RP_EXTENT_INVALID;
    }
    rp_expression a = facts_of(table, left);
    rp_expression b = facts_of(table, right);
    /* The depths tell a small negative constant from the dim that has its hash. */
    uint64_t structure[] = {kind, a.hash, a.depth, b.hash, b.depth};
    rp_expression made = {
        .kind = kind,
        .left = left,
        .right = right,
        /* Dims sort first and by slot, which reads best. */
        .hash =
            kind == RP_EXPRESSION_DIM ? (uint64_t)left : XXH3_64bits(structure, sizeof structure),
        .depth = (uint8_t)(rp_max_i64(a.depth, b.depth) + 1),
        .is_atom = is_atom,
        .uses_start = kind == RP_EXPRESSION_START || a.uses_start || b.uses_start,
        .nonnegative = kind == RP_EXPRESSION_MAX ? a.nonnegative || b.nonnegative
                                                 : a.nonnegative && b.nonnegative,
    };
    if (made.depth > MAX_DEPTH) {
        return RP_EXTENT_INVALID;
    }
    int64_t key[] = {kind, left, right};
    uint32_t next = table->expressions.count;
    uint32_t index = rp_intern(table->arena, &table->known, key, sizeof key, next);
    if (index == next) {
        RP_PUSH(table->arena, &table->expressions, made);
    }
    return rp_extent_handle(index);
}

static bool precedes(const rp_extents *table, rp_extent a, rp_extent b) {
    uint64_t hash_a = facts_of(table, a).hash;
    uint64_t hash_b = facts_of(table, b).hash;
    return hash_a != hash_b ? hash_a < hash_b : a < b;
}

/* Graded lexicographic order, which long division needs. Coefficients do not count. */
static int compare_terms(const rp_extents *table, const term *a, const term *b) {
    if (a->degree != b->degree) {
        return b->degree - a->degree;
    }
    for (int i = 0; i < a->degree; i++) {
        if (a->atoms[i] != b->atoms[i]) {
            return precedes(table, a->atoms[i], b->atoms[i]) ? -1 : 1;
        }
    }
    return 0;
}

/* These return false when the result does not fit. */
static bool add_term(const rp_extents *table, polynomial *sum, const term *addend) {
    int at = 0;
    while (at < sum->count && compare_terms(table, &sum->terms[at], addend) < 0) {
        at++;
    }
    if (at < sum->count && compare_terms(table, &sum->terms[at], addend) == 0) {
        int64_t total = apply(RP_EXPRESSION_ADD, sum->terms[at].coefficient, addend->coefficient);
        sum->terms[at].coefficient = total;
        sum->count -= total == 0;
        for (int i = at; total == 0 && i < sum->count; i++) {
            sum->terms[i] = sum->terms[i + 1];
        }
        return total != RP_EXTENT_INVALID;
    }
    if (sum->count == MAX_TERMS) {
        return false;
    }
    for (int i = sum->count++; i > at; i--) {
        sum->terms[i] = sum->terms[i - 1];
    }
    sum->terms[at] = *addend;
    return true;
}

static bool multiply_term(const rp_extents *table, term *product, const term *factor) {
    product->coefficient = apply(RP_EXPRESSION_MUL, product->coefficient, factor->coefficient);
    if (product->coefficient == RP_EXTENT_INVALID ||
        product->degree + factor->degree > MAX_DEGREE) {
        return false;
    }
    for (int i = 0; i < factor->degree; i++) {
        int at = product->degree++;
        for (; at > 0 && precedes(table, factor->atoms[i], product->atoms[at - 1]); at--) {
            product->atoms[at] = product->atoms[at - 1];
        }
        product->atoms[at] = factor->atoms[i];
    }
    return true;
}

/* sum += scale * addend */
static bool add_scaled(const rp_extents *table, polynomial *sum, const polynomial *addend,
                       const term *scale) {
    for (int i = 0; i < addend->count; i++) {
        term scaled = addend->terms[i];
        if (!multiply_term(table, &scaled, scale) || !add_term(table, sum, &scaled)) {
            return false;
        }
    }
    return true;
}

static bool is_chain(const rp_extents *table, rp_extent extent, rp_expression_kind kind) {
    const rp_expression *expression = rp_extent_expression(table, extent);
    return expression && expression->kind == kind && !expression->is_atom;
}

static void read_term(const rp_extents *table, rp_extent extent, term *into) {
    if (is_chain(table, extent, RP_EXPRESSION_MUL)) {
        read_term(table, facts_of(table, extent).left, into);
        extent = facts_of(table, extent).right;
    }
    if (rp_extent_is_constant(extent)) {
        into->coefficient = extent;
    } else {
        into->atoms[into->degree++] = extent;
    }
}

static void read_terms(const rp_extents *table, rp_extent extent, polynomial *into) {
    if (is_chain(table, extent, RP_EXPRESSION_ADD)) {
        read_terms(table, facts_of(table, extent).left, into);
        extent = facts_of(table, extent).right;
    }
    into->terms[into->count] = (term){.coefficient = 1};
    read_term(table, extent, &into->terms[into->count++]);
}

static polynomial expand(const rp_extents *table, rp_extent extent) {
    polynomial result = {0};
    if (extent != 0) {
        read_terms(table, extent, &result);
    }
    return result;
}

static rp_extent collect(rp_extents *table, const polynomial *sum) {
    rp_extent total = 0;
    for (int i = 0; i < sum->count; i++) {
        const term *next = &sum->terms[i];
        rp_extent product = next->degree ? next->atoms[0] : next->coefficient;
        for (int j = 1; j < next->degree; j++) {
            product = intern(table, RP_EXPRESSION_MUL, product, next->atoms[j], false);
        }
        if (next->degree && next->coefficient != 1) {
            product = intern(table, RP_EXPRESSION_MUL, product, next->coefficient, false);
        }
        total = i ? intern(table, RP_EXPRESSION_ADD, total, product, false) : product;
    }
    return total;
}

/* Whether `apply` gives the whole answer. */
static bool is_settled(rp_extent a, rp_extent b) {
    return a == RP_EXTENT_INVALID || b == RP_EXTENT_INVALID ||
           (rp_extent_is_constant(a) && rp_extent_is_constant(b));
}

rp_extent rp_extent_add(rp_extents *table, rp_extent a, rp_extent b) {
    if (is_settled(a, b)) {
        return apply(RP_EXPRESSION_ADD, a, b);
    }
    polynomial sum = expand(table, a);
    polynomial addend = expand(table, b);
    return add_scaled(table, &sum, &addend, &(term){.coefficient = 1})
               ? collect(table, &sum)
               : intern(table, RP_EXPRESSION_ADD, a, b, true);
}

rp_extent rp_extent_mul(rp_extents *table, rp_extent a, rp_extent b) {
    if (is_settled(a, b)) {
        return apply(RP_EXPRESSION_MUL, a, b);
    }
    polynomial left = expand(table, a);
    polynomial right = expand(table, b);
    polynomial product = {0};
    for (int i = 0; i < right.count; i++) {
        if (!add_scaled(table, &product, &left, &right.terms[i])) {
            return intern(table, RP_EXPRESSION_MUL, a, b, true);
        }
    }
    return collect(table, &product);
}

rp_extent rp_extent_sub(rp_extents *table, rp_extent a, rp_extent b) {
    return rp_extent_add(table, a, rp_extent_mul(table, b, -1));
}

rp_extent rp_extent_product(rp_extents *table, const rp_extent *factors, int count) {
    rp_extent product = 1;
    for (int i = 0; i < count; i++) {
        product = rp_extent_mul(table, product, factors[i]);
    }
    return product;
}

static bool divide_term(const term *dividend, const term *divisor, term *out_quotient) {
    *out_quotient = (term){.coefficient = dividend->coefficient / divisor->coefficient};
    int matched = 0;
    for (int i = 0; i < dividend->degree; i++) {
        if (matched < divisor->degree && dividend->atoms[i] == divisor->atoms[matched]) {
            matched++;
        } else {
            out_quotient->atoms[out_quotient->degree++] = dividend->atoms[i];
        }
    }
    return matched == divisor->degree && dividend->coefficient % divisor->coefficient == 0;
}

bool rp_extent_divides(rp_extents *table, rp_extent divisor, rp_extent dividend,
                       rp_extent *out_quotient) {
    if (divisor == 0 || is_settled(divisor, dividend)) {
        *out_quotient = apply(RP_EXPRESSION_DIV, dividend, divisor);
        return *out_quotient != RP_EXTENT_INVALID && dividend % divisor == 0;
    }
    polynomial rest = expand(table, dividend);
    polynomial by = expand(table, divisor);
    polynomial quotient = {0};
    while (rest.count > 0) {
        term next;
        if (!divide_term(&rest.terms[0], &by.terms[0], &next) ||
            !add_term(table, &quotient, &next)) {
            return false;
        }
        next.coefficient = -next.coefficient;
        if (!add_scaled(table, &rest, &by, &next)) {
            return false;
        }
    }
    *out_quotient = collect(table, &quotient);
    return *out_quotient != RP_EXTENT_INVALID;
}

/* (q * d + r) / d is q + r / d, so whole multiples of a constant leave the quotient. */
static rp_extent divide_by_constant(rp_extents *table, rp_extent dividend, int64_t divisor) {
    polynomial all = expand(table, dividend);
    polynomial whole = {0};
    polynomial rest = {0};
    for (int i = 0; i < all.count; i++) {
        term part = all.terms[i];
        bool splits = part.degree == 0 || part.coefficient % divisor == 0;
        int64_t multiples = splits ? apply(RP_EXPRESSION_DIV, part.coefficient, divisor) : 0;
        whole.terms[whole.count] = part;
        whole.terms[whole.count].coefficient = multiples;
        whole.count += multiples != 0;
        rest.terms[rest.count] = part;
        rest.terms[rest.count].coefficient -= multiples * divisor;
        rest.count += rest.terms[rest.count].coefficient != 0;
    }
    rp_extent remainder = collect(table, &rest);
    rp_extent fraction = rp_extent_is_constant(remainder)
                             ? 0
                             : intern(table, RP_EXPRESSION_DIV, remainder, divisor, true);
    return rp_extent_add(table, collect(table, &whole), fraction);
}

rp_extent rp_extent_div(rp_extents *table, rp_extent a, rp_extent b) {
    rp_extent quotient = 0;
    if (b == 0 || is_settled(a, b)) {
        return apply(RP_EXPRESSION_DIV, a, b);
    }
    if (rp_extent_divides(table, b, a, &quotient)) {
        return quotient;
    }
    return b > 0 ? divide_by_constant(table, a, b) : intern(table, RP_EXPRESSION_DIV, a, b, true);
}

bool rp_extent_at_most(rp_extents *table, rp_extent a, rp_extent b) {
    if (is_settled(a, b)) {
        return a != RP_EXTENT_INVALID && a <= b;
    }
    polynomial slack = expand(table, b);
    polynomial lower = expand(table, a);
    bool holds = add_scaled(table, &slack, &lower, &(term){.coefficient = -1});
    for (int i = 0; holds && i < slack.count; i++) {
        holds = slack.terms[i].coefficient > 0;
        for (int j = 0; j < slack.terms[i].degree; j++) {
            holds &= facts_of(table, slack.terms[i].atoms[j]).nonnegative;
        }
    }
    return holds;
}

static rp_extent choose(rp_extents *table, rp_expression_kind kind, rp_extent a, rp_extent b) {
    if (rp_extent_at_most(table, a, b)) {
        return kind == RP_EXPRESSION_MIN ? a : b;
    }
    if (rp_extent_at_most(table, b, a)) {
        return kind == RP_EXPRESSION_MIN ? b : a;
    }
    return precedes(table, a, b) ? intern(table, kind, a, b, true)
                                 : intern(table, kind, b, a, true);
}

rp_extent rp_extent_min(rp_extents *table, rp_extent a, rp_extent b) {
    return choose(table, RP_EXPRESSION_MIN, a, b);
}

rp_extent rp_extent_max(rp_extents *table, rp_extent a, rp_extent b) {
    return choose(table, RP_EXPRESSION_MAX, a, b);
}

rp_extent rp_extent_make(rp_extents *table, rp_expression_kind kind, rp_extent left,
                         rp_extent right) {
    switch (kind) {
    case RP_EXPRESSION_ADD:
        return rp_extent_add(table, left, right);
    case RP_EXPRESSION_MUL:
        return rp_extent_mul(table, left, right);
    case RP_EXPRESSION_DIV:
        return rp_extent_div(table, left, right);
    case RP_EXPRESSION_MIN:
    case RP_EXPRESSION_MAX:
        return choose(table, kind, left, right);
    default:
        return intern(table, kind, left, 0, true);
    }
}
