/* The kinds of collective, and the parts of their nodes. */
#ifndef RP_GRAPH_COLLECTIVE_H
#define RP_GRAPH_COLLECTIVE_H

#include "graph/ir.h"
#include "reprise/ranks.h"

/* Positions of attributes. */
enum {
    RP_RANKS_SIZE,
    RP_RANKS_OWN
};
enum {
    RP_COLLECTIVE_KIND,
    RP_COLLECTIVE_REDUCTION,
    RP_COLLECTIVE_RANK,
    RP_COLLECTIVE_TAG
};

/* What a rank gives or gets. */
typedef struct rp_share {
    enum {
        RP_NOTHING,
        RP_PIECE,
        RP_STACK
    } amount;
    bool only_at_root;
} rp_share;

/* How many pieces that is for the rank in this seat. */
static inline int64_t rp_share_pieces(rp_share share, rp_seat seat, int64_t root) {
    return share.only_at_root && seat.rank != root ? 0
           : share.amount == RP_STACK              ? seat.size
                                                   : share.amount == RP_PIECE;
}

typedef struct rp_collective_info {
    const char *name;
    rp_share given;
    rp_share gotten;
    bool reduces;
} rp_collective_info;

/* NULL for a number that is none. */
const rp_collective_info *rp_collective_describe(int64_t kind);
const char *rp_reduction_name(int64_t reduction);

static inline bool rp_collective_is_message(rp_collective_kind kind) {
    return kind == RP_SEND || kind == RP_RECEIVE;
}

/* Whether it has a root or a peer. */
bool rp_collective_names_rank(rp_collective_kind kind);

/* What is wrong with these numbers, or NULL. The range of the rank is the caller's to check. */
const char *rp_collective_problem(int64_t kind, int64_t reduction, int64_t rank, int64_t tag,
                                  rp_dtype dtype);

/* "all_reduce.sum" */
typedef struct rp_collective_name {
    char text[32];
} rp_collective_name;
rp_collective_name rp_collective_name_of(int64_t kind, int64_t reduction);

static inline rp_collective_kind rp_node_collective(const rp_node *node) {
    return (rp_collective_kind)node->attributes[RP_COLLECTIVE_KIND];
}

static inline rp_collective_name rp_node_collective_name(const rp_node *node) {
    return rp_collective_name_of(rp_node_collective(node),
                                 node->attributes[RP_COLLECTIVE_REDUCTION]);
}

/* The node that declares a collective's communicator. */
static inline const rp_node *rp_node_ranks(const rp_ir *ir, const rp_node *node) {
    return rp_ir_node(ir, node->operands[1]);
}

uint32_t rp_ir_count_collectives(const rp_ir *ir);

#endif
