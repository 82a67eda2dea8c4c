/* The verifier: checks the form of a node, applies its type rule, and words the error. Private to
 * graph/. */
#ifndef RP_GRAPH_VERIFY_H
#define RP_GRAPH_VERIFY_H

#include "graph/ir.h"

/* Sets the type of a node that is about to be appended, and adds its constraints. After an error,
 * the caller drops the constraints that were added. */
RP_MUST_USE rp_status rp_verify_node(rp_ir *ir, rp_node *node);

/* Checks that `value` has the type of the state that it updates, likewise. */
RP_MUST_USE rp_status rp_verify_update(rp_ir *ir, rp_value state, rp_value value);

#endif
