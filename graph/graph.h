/* A finished graph: verified structure, names and labels, with its GraphId and its .rpg bytes. */
#ifndef RP_GRAPH_GRAPH_H
#define RP_GRAPH_GRAPH_H

#include "base/bytes.h"
#include "graph/ir.h"

#include <stdatomic.h>

/* Every value is live, and every slot has a name. */
struct rp_graph {
    atomic_size_t references;
    rp_arena arena;
    const rp_ir *ir;
    rp_graph_id id;
    rp_bytes bytes;
    const char **slot_types[RP_SLOT_KINDS];
};

/* Makes a graph of the live part of `ir`, which it does not keep. */
RP_MUST_USE rp_status rp_graph_from_ir(const rp_ir *ir, rp_graph **out_graph);

#endif
