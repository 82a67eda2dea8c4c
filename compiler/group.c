/* Roots are visited in order, and each joins the groups that it reads from where that is legal,
 * merging them if there are several. It is legal when the root reads their members only at the
 * element that the kernel is at (or at that element's row), and when no cycle comes of it.
 *
 * Cycles are ruled out without a search. Each group has a level above all groups that it reads, and
 * is open until another group reads it. Open groups can be merged and raised freely; a closed one
 * can only take a root whose other sources all lie below it. */
#include "compiler/fusion.h"

#include "base/arithmetic.h"
#include "compiler/fuse_attention.h"
#include "compiler/shape.h"
#include "graph/custom.h"

#include <string.h>

enum {
    MOST_COST = 400
}; /* of one group, which bounds a kernel's size and compile time */

typedef enum access {
    SAME_ELEMENT, /* in row-major order, whatever the two shapes are */
    SAME_ROW,     /* through one broadcast */
    ELSEWHERE,
} access;

/* A root that the root being placed reads. */
typedef struct leaf {
    rp_value value;
    access how;
    rp_value broadcast;
} leaf;

typedef struct cluster {
    uint32_t parent; /* itself until it is merged */
    rp_kernel_kind kind;
    rp_value anchor;
    uint32_t level;
    uint32_t cost;
    int products;
    bool closed;
} cluster;

/* A cluster that the root being placed reads. */
typedef struct source {
    uint32_t cluster;
    bool joinable;
    bool as_row;
    bool is_carried; /* it is attention, and the root only carries a result of it */
} source;

typedef struct grouper {
    rp_fusion *fusion;
    const rp_ir *ir;
    RP_VECTOR(cluster) clusters;
    RP_VECTOR(leaf) leaves;
    RP_VECTOR(source) sources;
    uint32_t scalars; /* the cluster that gathers work on single elements */
} grouper;

rp_space rp_space_of(const rp_fusion *f, rp_value root) {
    const rp_node *node = rp_ir_node(f->ir, root);
    switch (node->op) {
    case RP_OP_REDUCE:
        return (rp_space){*rp_ir_type(f->ir, node->operands[0]),
                          (unsigned)node->attributes[RP_COMBINED_AXES]};
    case RP_OP_SCAN:
        return (rp_space){node->type, 1U << node->attributes[RP_COMBINED_AXES]};
    case RP_OP_SCATTER:
        return (rp_space){*rp_ir_type(f->ir, node->operands[2]),
                          1U << node->attributes[RP_COMBINED_AXES]};
    case RP_OP_ARGSORT:
        return (rp_space){node->type, 1U << node->attributes[0]};
    default:
        return (rp_space){
            *rp_ir_type(f->ir, f->values[root].role == RP_ROLE_PATCH ? node->operands[1] : root),
            0};
    }
}

static rp_kernel_kind kind_of(rp_op op) {
    static const rp_kernel_kind kinds[RP_OP_END] = {
        [RP_OP_REDUCE] = RP_KERNEL_REDUCE, [RP_OP_MATMUL] = RP_KERNEL_CONTRACTION,
        [RP_OP_SCAN] = RP_KERNEL_SCAN,     [RP_OP_SCATTER] = RP_KERNEL_SCATTER,
        [RP_OP_ARGSORT] = RP_KERNEL_SORT,
    };
    return rp_op_is_attention(op) ? RP_KERNEL_ATTENTION : kinds[op];
}

static bool has_space_of(const grouper *g, rp_value anchor, rp_space space) {
    return rp_spaces_match(g->ir->extents, rp_space_of(g->fusion, anchor), space);
}

static access access_to_operand(const rp_node *node, uint32_t operand, access how, bool is_patch) {
    switch (node->op) {
    case RP_OP_RESHAPE:
    case RP_OP_REDUCE:
        return how;
    case RP_OP_BROADCAST:
        return how == SAME_ELEMENT ? SAME_ROW : ELSEWHERE;
    case RP_OP_OVERWRITE:
        return operand == is_patch ? how : ELSEWHERE;
    case RP_OP_GATHER:
        return operand == 1 ? how : ELSEWHERE;
    default:
        return rp_op_describe(node->op)->op_class == RP_OP_CLASS_ELEMENTWISE ? how : ELSEWHERE;
    }
}

/* The depth is bounded by the cost that one root may inline. */
static void find_leaves(grouper *g, leaf at) {
    const rp_node *node = rp_ir_node(g->ir, at.value);
    const rp_placement *values = g->fusion->values;
    for (uint32_t i = 0; i < rp_node_input_count(node); i++) {
        leaf next = {node->operands[i],
                     access_to_operand(node, i, at.how, values[at.value].role == RP_ROLE_PATCH),
                     node->op == RP_OP_BROADCAST ? at.value : at.broadcast};
        rp_role role = values[next.value].role;
        if (role == RP_ROLE_INLINE) {
            find_leaves(g, next);
        } else if (role != RP_ROLE_GIVEN) {
            next.how = i == 0 && values[at.value].is_beside_base ? SAME_ELEMENT
                       : role == RP_ROLE_ROOT                    ? next.how
                                                                 : ELSEWHERE;
            RP_PUSH(g->fusion->arena, &g->leaves, next);
        }
    }
}

static uint32_t find(grouper *g, uint32_t index) {
    cluster *clusters = g->clusters.items;
    while (clusters[index].parent != index) {
        index = clusters[index].parent = clusters[clusters[index].parent].parent;
    }
    return index;
}

/* Whether the cluster's kernel has the leaf in a register where the root needs it. */
static bool is_at_hand(const grouper *g, const cluster *c, leaf read) {
    if (read.how != SAME_ROW) {
        return read.how == SAME_ELEMENT;
    }
    const rp_node *broadcast = rp_ir_node(g->ir, read.broadcast);
    unsigned repeated =
        rp_repeated_axes(rp_ir_type(g->ir, broadcast->operands[0]), &broadcast->type);
    return g->fusion->values[read.value].is_row &&
           has_space_of(g, c->anchor, (rp_space){broadcast->type, repeated});
}

static void find_sources(grouper *g, rp_value root) {
    g->leaves.count = 0;
    g->sources.count = 0;
    find_leaves(g, (leaf){root, SAME_ELEMENT, RP_NONE});
    for (uint32_t i = 0; i < g->leaves.count; i++) {
        leaf read = g->leaves.items[i];
        uint32_t index = find(g, g->fusion->values[read.value].group);
        bool as_row = read.how == SAME_ELEMENT && g->fusion->values[read.value].is_row;
        uint32_t at = 0;
        while (at < g->sources.count && g->sources.items[at].cluster != index) {
            at++;
        }
        if (at == g->sources.count) {
            RP_PUSH(g->fusion->arena, &g->sources,
                    {index, !g->fusion->values[root].alone, .as_row = as_row});
        }
        source *from = &g->sources.items[at];
        from->joinable &= from->as_row == as_row && is_at_hand(g, &g->clusters.items[index], read);
    }
}

/* Only matmuls with an operand in common gain by sharing a kernel. */
static bool are_siblings(const grouper *g, const cluster *a, const cluster *b) {
    const rp_node *left = rp_ir_node(g->ir, a->anchor);
    const rp_node *right = rp_ir_node(g->ir, b->anchor);
    return a->products + b->products <= RP_MOST_SIBLINGS &&
           rp_type_equal(&left->type, &right->type) &&
           (left->operands[0] == right->operands[0] || left->operands[1] == right->operands[1]);
}

static bool can_merge(const grouper *g, const cluster *a, const cluster *b) {
    rp_kernel_kind last =
        rp_target_has_epilogues(g->fusion->target) ? RP_KERNEL_CONTRACTION : RP_KERNEL_REDUCE;
    if (a->cost + b->cost > MOST_COST || a->kind > last || b->kind > last) {
        return false;
    }
    if (a->kind == RP_KERNEL_MAP || b->kind == RP_KERNEL_MAP) {
        return true;
    }
    return a->kind == b->kind &&
           (a->kind == RP_KERNEL_REDUCE
                ? has_space_of(g, a->anchor, rp_space_of(g->fusion, b->anchor))
                : are_siblings(g, a, b));
}

/* The root's cluster, as it grows. */
typedef struct merger {
    uint32_t cluster;
    bool joined;
    bool as_row;
} merger;

static bool is_in(grouper *g, rp_value value, uint32_t index) {
    uint32_t group = g->fusion->values[value].group;
    return group != RP_NONE && find(g, group) == index;
}

/* Attention stores its results in no order, so its patches of one buffer must not overlap. */
static bool joins_attention(grouper *g, rp_value root, uint32_t index) {
    const cluster *c = &g->clusters.items[index];
    const rp_placement *values = g->fusion->values;
    if (c->kind != RP_KERNEL_ATTENTION || c->cost + values[root].cost > MOST_COST ||
        values[root].alone) {
        return false;
    }
    rp_value carried = rp_carried_by(g->fusion, root);
    bool joins = carried != RP_NONE && is_in(g, carried, index);
    const rp_node *node = rp_ir_node(g->ir, root);
    for (const rp_node *link = node;
         joins && link->op == RP_OP_OVERWRITE && is_in(g, link->operands[0], index);) {
        link = rp_ir_node(g->ir, link->operands[0]);
        joins = link->op == RP_OP_OVERWRITE && rp_patches_are_apart(g->ir, link, node);
    }
    return joins;
}

static bool try_merge(grouper *g, merger *m, source *from) {
    cluster *own = &g->clusters.items[m->cluster];
    cluster *other = &g->clusters.items[from->cluster];
    bool fits = m->joined ? m->as_row == from->as_row : !from->as_row || own->kind == RP_KERNEL_MAP;
    if (!(from->joinable && fits && can_merge(g, own, other)) && !from->is_carried) {
        return false;
    }
    if (other->kind != RP_KERNEL_MAP || own->kind == RP_KERNEL_MAP) {
        own->kind = other->kind;
        own->anchor = other->anchor;
    }
    own->cost += other->cost;
    own->products += other->products;
    own->closed |= other->closed;
    own->level = own->level > other->level ? own->level : other->level;
    other->parent = m->cluster;
    m->joined = true;
    m->as_row = from->as_row;
    return true;
}

static source *sole_highest_source(grouper *g) {
    source *highest = NULL;
    uint32_t level = 0;
    for (uint32_t i = 0; i < g->sources.count; i++) {
        uint32_t next = g->clusters.items[g->sources.items[i].cluster].level;
        highest = next > level ? &g->sources.items[i] : next == level ? NULL : highest;
        level = next > level ? next : level;
    }
    return highest;
}

static bool is_single_element(const grouper *g, rp_value root) {
    rp_space space = rp_space_of(g->fusion, root);
    return rp_type_count(g->ir->extents, &space.shape) == 1 && !g->fusion->values[root].alone &&
           g->fusion->values[root].role == RP_ROLE_ROOT;
}

static void place_root(grouper *g, rp_value root) {
    rp_placement *placed = &g->fusion->values[root];
    rp_op op = rp_ir_node(g->ir, root)->op;
    merger m = {.cluster = g->clusters.count};
    RP_PUSH(g->fusion->arena, &g->clusters,
            {m.cluster, kind_of(op), root, 1, placed->cost, op == RP_OP_MATMUL, false});
    find_sources(g, root);
    bool scalar_work =
        g->sources.count == 0 && kind_of(op) == RP_KERNEL_MAP && is_single_element(g, root);
    if (scalar_work && g->scalars != RP_NONE) {
        try_merge(g, &m, &(source){find(g, g->scalars), .joinable = true});
    }
    g->scalars = scalar_work ? m.cluster : g->scalars;

    source *highest = sole_highest_source(g);
    if (highest) {
        highest->is_carried = joins_attention(g, root, highest->cluster);
        try_merge(g, &m, highest);
    }
    for (uint32_t i = 0; i < g->sources.count; i++) {
        const cluster *other = &g->clusters.items[g->sources.items[i].cluster];
        if (other->parent != m.cluster && !other->closed) {
            try_merge(g, &m, &g->sources.items[i]);
        }
    }
    cluster *own = &g->clusters.items[m.cluster];
    for (uint32_t i = 0; i < g->sources.count; i++) {
        cluster *other = &g->clusters.items[g->sources.items[i].cluster];
        if (other->parent != m.cluster) {
            other->closed = true;
            own->level = own->level > other->level ? own->level : other->level + 1;
        }
    }
    for (uint32_t i = 0; i < g->leaves.count; i++) {
        rp_value read = g->leaves.items[i].value;
        if (find(g, g->fusion->values[read].group) != m.cluster) {
            rp_buffer_for(g->fusion, read);
        }
    }
    placed->group = m.cluster;
    placed->is_row = m.as_row || op == RP_OP_REDUCE;
}

void rp_form_groups(rp_fusion *f) {
    grouper g = {.fusion = f, .ir = f->ir, .scalars = RP_NONE};
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(f->ir, value);
        if (node->op == RP_OP_RESULT) {
            f->values[value].group = f->values[node->operands[0]].group;
        } else if (f->values[value].role >= RP_ROLE_ROOT) {
            place_root(&g, value);
        }
    }
    uint32_t *numbers = RP_NEW(f->arena, uint32_t, g.clusters.count);
    memset(numbers, 0xff, g.clusters.count * sizeof *numbers);
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        if (f->values[value].role < RP_ROLE_ROOT) {
            continue;
        }
        uint32_t index = find(&g, f->values[value].group);
        if (numbers[index] == RP_NONE) {
            numbers[index] = f->groups.count;
            RP_PUSH(
                f->arena, &f->groups,
                {.kind = g.clusters.items[index].kind, .anchor = g.clusters.items[index].anchor});
        }
        f->values[value].group = numbers[index];
        RP_PUSH(f->arena, &f->groups.items[numbers[index]].members, value);
    }
}
