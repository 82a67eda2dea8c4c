#include "compiler/density.h"

#include "compiler/shape.h"

#include <math.h>

#define POSITIVE 0.5  /* the chance that a number is */
#define MATCHING 0.25 /* that two are equal, as the place in a pool's window and its winner's */

typedef struct guesser {
    const rp_ir *ir;
    double *densities;
} guesser;

static double of_operand(const guesser *g, const rp_node *node, uint32_t index) {
    return g->densities[node->operands[index]];
}

static double of_either(double a, double b) {
    return a + b - a * b;
}

static double of_mixture(double share, double first, double second) {
    return isnan(share) ? fmax(first, second) : share * first + (1 - share) * second;
}

static double of_pair(rp_op op, double a, double b) {
    bool tests_sign = a == 0 || b == 0;
    switch (op) {
    case RP_OP_MAX:
    case RP_OP_MIN:
        return tests_sign ? POSITIVE * fmax(a, b) : op == RP_OP_MIN ? fmin(a, b) : of_either(a, b);
    case RP_OP_LESS:
    case RP_OP_LESS_EQUAL:
        return tests_sign ? POSITIVE : NAN;
    case RP_OP_MUL:
    case RP_OP_AND:
        return fmin(a, b);
    default:
        return of_either(a, b);
    }
}

static double of_overwrite(const guesser *g, const rp_node *node) {
    int64_t axis = node->attributes[RP_SLICE_AXIS];
    double share = rp_nominal(rp_ir_type(g->ir, node->operands[1])->shape[axis]) /
                   fmax(rp_nominal(node->type.shape[axis]), 1);
    /* The pieces of a concatenation go over zeros, and never over each other. */
    return fmin(of_operand(g, node, 0) + share * of_operand(g, node, 1), 1);
}

static double of_reduction(const guesser *g, const rp_node *node) {
    rp_type combined = rp_type_collapse(*rp_ir_type(g->ir, node->operands[0]),
                                        ~(unsigned)node->attributes[RP_COMBINED_AXES]);
    return 1 - pow(1 - of_operand(g, node, 0), rp_nominal_count(&combined));
}

static double of_node(const guesser *g, const rp_node *node) {
    switch (node->op) {
    case RP_OP_CONSTANT:
        return node->attributes[1] != 0;
    case RP_OP_COPY:
    case RP_OP_CAST:
    case RP_OP_NEG:
    case RP_OP_DIV:
    case RP_OP_GATHER:
        return of_operand(g, node, 0);
    case RP_OP_MAX:
    case RP_OP_MIN:
    case RP_OP_LESS:
    case RP_OP_LESS_EQUAL:
    case RP_OP_MUL:
    case RP_OP_AND:
    case RP_OP_OR:
    case RP_OP_ADD:
    case RP_OP_SUB:
        return of_pair(node->op, of_operand(g, node, 0), of_operand(g, node, 1));
    case RP_OP_EQUAL:
        return rp_dtype_is_float(rp_ir_type(g->ir, node->operands[0])->dtype) ? NAN : MATCHING;
    case RP_OP_WHERE:
        return of_mixture(of_operand(g, node, 0), of_operand(g, node, 1), of_operand(g, node, 2));
    case RP_OP_OVERWRITE:
        return of_overwrite(g, node);
    case RP_OP_REDUCE:
        return of_reduction(g, node);
    default:
        return rp_op_describe(node->op)->op_class == RP_OP_CLASS_VIEW ? of_operand(g, node, 0)
                                                                      : NAN;
    }
}

const double *rp_guess_densities(const rp_ir *ir, rp_arena *arena) {
    guesser g = {ir, RP_NEW(arena, double, ir->nodes.count)};
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(ir, value);
        double density = of_node(&g, node);
        g.densities[value] = isnan(density) && node->type.dtype != RP_BOOL ? 1 : density;
    }
    return g.densities;
}
