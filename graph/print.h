/* Graphs and their parts as text. */
#ifndef RP_GRAPH_PRINT_H
#define RP_GRAPH_PRINT_H

#include "base/bytes.h"
#include "graph/ir.h"

/* For messages. What does not fit ends in "...". */
typedef struct rp_phrase {
    char text[256];
} rp_phrase;

/* "2*batch + 1" */
rp_phrase rp_extent_phrase(const rp_ir *ir, rp_extent extent);
/* "f32[batch, 784]" */
rp_phrase rp_type_phrase(const rp_ir *ir, const rp_type *type);
/* That of its op, or of its kind of collective. */
const char *rp_node_name(const rp_node *node);
/* "gather in cross_entropy at train.c:42 (head)"; "gather (op 17)" without a label. */
rp_phrase rp_node_phrase(const rp_ir *ir, rp_value node);
/* "cross_entropy at train.c:42 (head)" */
rp_phrase rp_label_phrase(const rp_label *label);

/* "input", "state" and so on. */
const char *rp_slot_kind_name(rp_slot_kind kind);

void rp_print_element(rp_writer *text, rp_dtype dtype, uint64_t bits);

/* One line for each node, then the updates, outputs and constraints. */
void rp_ir_print(const rp_ir *ir, rp_writer *text);

#endif
