/* The gradient of each primitive. */
#ifndef RP_CAPTURE_DERIVATIVES_H
#define RP_CAPTURE_DERIVATIVES_H

#include "capture/compose.h"

/* One use of a float value, by an op whose result has a gradient. */
typedef struct rp_edge {
    rp_op op;
    rp_tensor *operands[8];
    rp_attributes attributes;
    uint32_t index; /* of the operand whose gradient is wanted */
    rp_tensor *result;
    rp_tensor *gradient; /* of the result */
    rp_tensor **shared;  /* NULL at first: for work that the op's edges have in common */
} rp_edge;

/* Records what the edge adds to its operand's gradient. */
typedef rp_tensor *(*rp_derivative)(const rp_edge *edge);

/* NULL for an op through which asking for a gradient is an error. */
rp_derivative rp_derivative_of(rp_op op);
rp_derivative rp_elementwise_derivative_of(rp_op op);
rp_tensor *rp_collective_derivative(const rp_edge *edge);

/* Whether the op's gradient is zero wherever it has one. */
bool rp_op_stops_gradient(rp_op op);

#endif
