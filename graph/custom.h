/* The parts of a custom op's node.
 *
 * Its id is packed into its attributes, eight bytes to each, so that the id counts in the GraphId
 * and nothing that copies or stores nodes needs to know about strings. */
#ifndef RP_GRAPH_CUSTOM_H
#define RP_GRAPH_CUSTOM_H

#include "graph/ir.h"

#define RP_CUSTOM_ID_WORDS RP_MAX_RANK
#define RP_CUSTOM_ID_BYTES (8 * RP_CUSTOM_ID_WORDS)

/* Positions of attributes. */
enum {
    RP_CUSTOM_INPUTS,
    RP_CUSTOM_ID
};

typedef struct rp_custom_id {
    char text[RP_CUSTOM_ID_BYTES + 1];
} rp_custom_id;

/* Fails unless `id` is 1 to RP_CUSTOM_ID_BYTES bytes of printable UTF-8. */
RP_MUST_USE rp_status rp_custom_id_check(const char *id);

/* Packs an id that passes the check, and returns how many words it takes. */
uint32_t rp_custom_id_pack(const char *id, int64_t out_words[RP_CUSTOM_ID_WORDS]);

rp_custom_id rp_custom_id_of(const rp_node *node);

/* Whether the node's attributes end in what rp_custom_id_pack gives for some id. */
bool rp_custom_id_is_sound(const rp_node *node);

/* How many of its operands an op reads the elements of. A custom op's others are templates. */
static inline uint32_t rp_node_input_count(const rp_node *node) {
    return node->op == RP_OP_CUSTOM ? (uint32_t)node->attributes[RP_CUSTOM_INPUTS]
                                    : node->operand_count;
}

static inline uint32_t rp_custom_result_count(const rp_node *node) {
    return node->operand_count - rp_node_input_count(node);
}

#endif
