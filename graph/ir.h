/* The structure of a relative graph: SSA in a flat array, where node i defines value i.
 *
 * Nodes enter only through rp_ir_add, which verifies them, so capture, files, the network and the
 * compiler's passes all meet the same rules. Everything lives in the arena of the extent table, and
 * functions that add anything run under that arena's guard. */
#ifndef RP_GRAPH_IR_H
#define RP_GRAPH_IR_H

#include "graph/extent.h"
#include "graph/op.h"
#include "reprise/graph.h"

typedef uint32_t rp_value;

/* Unused extents are 0. No extent uses a range's start. */
typedef struct rp_type {
    rp_dtype dtype;
    int rank;
    rp_extent shape[RP_MAX_RANK];
} rp_type;

typedef struct rp_node {
    rp_op op;
    uint32_t operand_count;
    uint32_t attribute_count;
    uint32_t source; /* its label; inside the compiler, the number of the op that it came from */
    const rp_value *operands;
    const int64_t *attributes;
    uint32_t slot; /* that it declares, or RP_NONE; set by rp_ir_add */
    rp_type type;  /* set by rp_ir_add */
} rp_node;

/* Where the user asked for an op. Strings are empty, not NULL, where nothing is known. */
typedef struct rp_label {
    const char *function; /* "cross_entropy" */
    const char *file;
    const char *scope; /* "block2/up" */
    uint32_t line;
    bool backward; /* part of that function's gradient */
} rp_label;

typedef struct rp_slot {
    const char *name;
    rp_value value;  /* the declaring node, or what an output gives; RP_NONE for dims and ranges */
    rp_value update; /* what replaces a state, or RP_NONE */
    bool has_initial;
    double initial;
} rp_slot;

/* What the verifier could not prove: left == right, or left <= right. */
typedef struct rp_constraint {
    rp_value node;
    bool equal;
    rp_extent left;
    rp_extent right;
    rp_extent unless_zero; /* the constraint is waived when this is 0 */
} rp_constraint;

typedef struct rp_ir {
    rp_extents *extents;
    RP_VECTOR(rp_node) nodes;
    RP_VECTOR(rp_slot) slots[RP_SLOT_KINDS];
    RP_VECTOR(rp_constraint) constraints;
    RP_VECTOR(rp_label) labels; /* a source past their end has no label */
    rp_interner names[RP_SLOT_KINDS];
    uint64_t draws; /* one more than the greatest draw number */
} rp_ir;

/* An empty graph with an extent table of its own. */
rp_ir *rp_ir_create(rp_arena *arena);

static inline const rp_node *rp_ir_node(const rp_ir *ir, rp_value value) {
    return &ir->nodes.items[value];
}

static inline const rp_type *rp_ir_type(const rp_ir *ir, rp_value value) {
    return &ir->nodes.items[value].type;
}

/* Verifies and appends a copy of `node`, whose operands and attributes may be anything. A node that
 * declares a slot adds it, unnamed. An error says what is wrong, not where; the graph stays as it
 * was. Pointers to nodes stay readable, but do not follow later changes. */
RP_MUST_USE rp_status rp_ir_add(rp_ir *ir, const rp_node *node, rp_value *out_value);

/* The kind of slot that an op of the class SLOT declares. */
rp_slot_kind rp_op_slot_kind(rp_op op);

/* Add an unnamed slot. The first two give the extent that stands for it. */
rp_extent rp_ir_add_dim(rp_ir *ir);
rp_extent rp_ir_add_range(rp_ir *ir);
RP_MUST_USE rp_status rp_ir_add_output(rp_ir *ir, rp_value value);

/* Pairs a state with the value, of its type, that replaces it. Fails if it has one. */
RP_MUST_USE rp_status rp_ir_set_update(rp_ir *ir, uint32_t state, rp_value value);

/* Copies the name. Fails if it is taken, empty, not UTF-8, or holds a control character. */
RP_MUST_USE rp_status rp_ir_name_slot(rp_ir *ir, rp_slot_kind kind, uint32_t index,
                                      const char *name);
/* The slot's index, or RP_NONE. */
uint32_t rp_ir_find_slot(const rp_ir *ir, rp_slot_kind kind, const char *name);

/* The type of result `index` of a node; false if it has no such result. */
bool rp_ir_result_type(const rp_ir *ir, const rp_node *node, int64_t index, rp_type *out_type);

/* For each value, whether it declares a slot, has effects, or is needed by an output, an update or
 * an op with effects. */
bool *rp_ir_live_values(const rp_ir *ir, rp_arena *arena);

/* The first op with effects, or RP_NONE. */
rp_value rp_ir_first_effect(const rp_ir *ir);

static inline bool rp_type_equal(const rp_type *a, const rp_type *b) {
    bool equal = a->dtype == b->dtype && a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++) {
        equal = a->shape[axis] == b->shape[axis];
    }
    return equal;
}

rp_extent rp_type_count(rp_extents *table, const rp_type *type);

#endif
