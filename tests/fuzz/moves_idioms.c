/* Short formulas in one value and a few special numbers. Optimisers have rules for just those, and
 * a wrong rule shows only at zeros, infinities, NaN and the ends of a range. */
#include "tests/fuzz/generator.h"

#include <math.h>

static rp_value pick_special(generator *g, rp_type type) {
    static const double whole[] = {0, 0, 0, 1, 1, 2, 8};
    static const double others[] = {-1, -0.0, 0.5, -2, INFINITY, -INFINITY, NAN};
    if (rp_dtype_is_float(type.dtype) && chance(g->dice, 45)) {
        return filled(g, type, ONE_OF(g->dice, others));
    }
    bool is_signed = rp_dtype_in(type.dtype, RP_CLASS_SIGNED);
    return filled(g, type, is_signed && chance(g->dice, 20) ? -1 : ONE_OF(g->dice, whole));
}

static rp_value pick_formula(generator *g, rp_value x, rp_dtype dtype, int depth);

static rp_value pick_choice(generator *g, rp_value x, rp_dtype dtype, int depth) {
    rp_dtype compared = chance(g->dice, 50) ? type_of(g, x).dtype : dtype;
    rp_value left = pick_formula(g, x, compared, depth - 1);
    rp_value right = pick_formula(g, x, compared, 0);
    rp_value test = binary(g, (rp_op)roll(g->dice, RP_OP_EQUAL, RP_OP_LESS_EQUAL), left, right);
    if (chance(g->dice, 20)) {
        rp_op op = (rp_op)roll(g->dice, RP_OP_EQUAL, RP_OP_LESS);
        test = with_number(g, op, positions(g, type_of(g, x), 0), (double)roll(g->dice, 0, 3));
    }
    test = chance(g->dice, 20) ? unary(g, RP_OP_NOT, test) : test;
    rp_value yes = pick_formula(g, x, dtype, depth);
    rp_value no = pick_formula(g, x, dtype, depth);
    return emit(g, RP_OP_WHERE, OPERANDS(test, yes, no), NULL, 0);
}

static rp_value pick_formula(generator *g, rp_value x, rp_dtype dtype, int depth) {
    static const rp_op ops[] = {RP_OP_WHERE, RP_OP_WHERE, RP_OP_CAST, RP_OP_NEG, RP_OP_ABS,
                                RP_OP_ADD,   RP_OP_SUB,   RP_OP_MUL,  RP_OP_DIV, RP_OP_MAX,
                                RP_OP_MIN,   RP_OP_TRUNC, RP_OP_SQRT};
    rp_op op = ONE_OF(g->dice, ops);
    if (depth <= 0 || !rp_dtype_in(dtype, rp_op_describe(op)->dtypes)) {
        return chance(g->dice, 55) ? cast(g, x, dtype)
                                   : pick_special(g, retyped(type_of(g, x), dtype));
    }
    depth = (int)roll(g->dice, 0, depth - 1);
    if (op == RP_OP_WHERE) {
        return pick_choice(g, x, dtype, depth);
    }
    if (op == RP_OP_CAST) {
        return cast(g, pick_formula(g, x, pick_dtype(g, RP_CLASS_NUMBER), depth), dtype);
    }
    rp_value first = pick_formula(g, x, dtype, depth);
    return rp_op_describe(op)->arity == 1 ? unary(g, op, first)
                                          : binary(g, op, first, pick_formula(g, x, dtype, depth));
}

rp_value move_idiom(generator *g) {
    rp_dtype dtype = pick_dtype(g, chance(g->dice, 80) ? RP_CLASS_FLOAT : RP_CLASS_NUMBER);
    rp_value x = fresh(g, pick_type(g, dtype, 1), WILD);
    return pick_formula(g, x, chance(g->dice, 60) ? dtype : pick_dtype(g, RP_CLASS_NUMBER), 3);
}
