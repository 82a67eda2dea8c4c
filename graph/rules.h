/* The type rules. Both functions add what they cannot prove to the graph's constraints, and return
 * false for what can never hold. Private to graph/. */
#ifndef RP_GRAPH_RULES_H
#define RP_GRAPH_RULES_H

#include "graph/ir.h"

/* "512 is not 256" */
typedef struct rp_problem {
    char text[640];
    rp_code code; /* if there is text */
} rp_problem;

/* Sets the type of a node that is about to be appended, and has the form that its op's row states.
 */
bool rp_rules_infer(rp_ir *ir, rp_node *node, rp_problem *out_problem);

/* Whether `value` can have the type of `state`. */
bool rp_rules_match(rp_ir *ir, rp_value state, rp_value value, rp_problem *out_problem);

#endif
