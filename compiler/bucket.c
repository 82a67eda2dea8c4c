#include "compiler/bucket.h"

#include "base/arithmetic.h"
#include "graph/collective.h"
#include "graph/custom.h"

#include <stdlib.h>
#include <xxhash.h>

enum {
    CPU_BUCKET_BYTES = 1 << 20,
    GPU_BUCKET_BYTES = 16 << 20,
    CACHE_LINE = 64,
};

/* Values are sorted by the fields in turn. */
typedef struct place {
    uint32_t phase;  /* how many runs must come first; each effect outside one counts as a run */
    uint32_t rank;   /* 0 for a pure op; for an effect its depth, and later its bucket's number */
    uint32_t detail; /* within a bucket */
    rp_value value;
} place;

typedef struct chooser {
    const rp_ir *ir;
    rp_arena *arena;
    int64_t limit;
    place *places;
    uint32_t *ordinals; /* by value */
    const rp_bucket **buckets;
} chooser;

static bool is_all_reduce(const rp_node *node) {
    return node->op == RP_OP_COLLECTIVE && rp_node_collective(node) == RP_ALL_REDUCE;
}

static void find_runs(chooser *c) {
    uint32_t *depths = RP_NEW(c->arena, uint32_t, c->ir->nodes.count);
    uint32_t *counts = RP_NEW(c->arena, uint32_t, c->ir->slots[RP_SLOT_COMMUNICATOR].count);
    const rp_node *latest = NULL;
    uint32_t runs = 0;
    for (rp_value value = 0; value < c->ir->nodes.count; value++) {
        const rp_node *node = rp_ir_node(c->ir, value);
        place *own = &c->places[value];
        own->value = value;
        for (uint32_t i = 0; i < node->operand_count; i++) {
            const place *operand = &c->places[node->operands[i]];
            own->phase = (uint32_t)rp_max_i64(own->phase, operand->phase + (operand->rank > 0));
            depths[value] = (uint32_t)rp_max_i64(depths[value], depths[node->operands[i]] + 1);
        }
        if (!rp_op_has_effects(node->op)) {
            continue;
        }
        runs += !latest || !is_all_reduce(latest) || !is_all_reduce(node) ||
                latest->operands[1] != node->operands[1] || own->phase == runs;
        *own = (place){runs - 1, depths[value] + 1, 0, value};
        latest = node;
        if (node->op == RP_OP_COLLECTIVE && !rp_collective_is_message(rp_node_collective(node))) {
            c->ordinals[value] = counts[rp_node_ranks(c->ir, node)->slot]++;
        }
    }
}

static int compare_places(const void *left, const void *right) {
    const place *a = left;
    const place *b = right;
    const uint32_t keys[][2] = {
        {a->phase, b->phase}, {a->rank, b->rank}, {a->detail, b->detail}, {a->value, b->value}};
    size_t at = 0;
    while (at + 1 < RP_COUNT_OF(keys) && keys[at][0] == keys[at][1]) {
        at++;
    }
    return (keys[at][0] > keys[at][1]) - (keys[at][0] < keys[at][1]);
}

/* 0 if it must travel alone. */
static int64_t bytes_to_share(const chooser *c, const rp_node *node) {
    int64_t bytes = is_all_reduce(node) ? (int64_t)rp_dtype_size(node->type.dtype) : 0;
    for (int axis = 0; axis < node->type.rank; axis++) {
        bytes *= rp_extent_is_constant(node->type.shape[axis]) ? node->type.shape[axis] : 0;
    }
    return bytes < c->limit ? bytes : 0;
}

/* The latest bucket of some dtype and reduction. */
typedef struct open_bucket {
    uint32_t number;
    uint32_t phase;
    int64_t bytes;
} open_bucket;

/* Within a bucket, the sizes that keep the next member aligned come first. */
static void number_buckets(chooser *c) {
    open_bucket open[RP_DTYPE_END][RP_MEAN + 1] = {0};
    for (uint32_t at = 0; at < c->ir->nodes.count; at++) {
        place *own = &c->places[at];
        const rp_node *node = rp_ir_node(c->ir, own->value);
        int64_t bytes = bytes_to_share(c, node);
        own->rank = own->rank > 0 ? at + 1 : 0;
        if (bytes > 0) {
            open_bucket *to = &open[node->type.dtype][node->attributes[RP_COLLECTIVE_REDUCTION]];
            if (to->number == 0 || to->phase != own->phase || to->bytes >= c->limit) {
                *to = (open_bucket){own->rank, own->phase, 0};
            }
            to->bytes += bytes;
            own->rank = to->number;
            own->detail = bytes % CACHE_LINE != 0;
        }
    }
}

static void list_members(chooser *c) {
    rp_bucket *bucket = NULL;
    for (const place *at = c->places; at < c->places + c->ir->nodes.count; at++) {
        if (rp_ir_node(c->ir, at->value)->op != RP_OP_COLLECTIVE) {
            continue;
        }
        bucket = bucket && at->rank == at[-1].rank ? bucket : RP_NEW(c->arena, rp_bucket, 1);
        RP_PUSH(c->arena, &bucket->members, at->value);
        /* Where a member starts follows from the size of the one before it. */
        const rp_node *before = bucket->members.count > 1 ? rp_ir_node(c->ir, at[-1].value) : NULL;
        int64_t facts[] = {c->ordinals[at->value], before ? bytes_to_share(c, before) : 0};
        bucket->fingerprint = XXH32(facts, sizeof facts, bucket->fingerprint);
        c->buckets[at->value] = bucket;
    }
}

rp_buckets rp_choose_buckets(const rp_ir *ir, const rp_target *target, rp_arena *arena) {
    if (rp_ir_count_collectives(ir) == 0) {
        return (rp_buckets){0};
    }
    uint32_t count = ir->nodes.count;
    chooser c = {ir,
                 arena,
                 rp_target_is_gpu(target) ? GPU_BUCKET_BYTES : CPU_BUCKET_BYTES,
                 RP_NEW(arena, place, count),
                 RP_NEW(arena, uint32_t, count),
                 RP_NEW(arena, const rp_bucket *, count)};
    find_runs(&c);
    qsort(c.places, count, sizeof *c.places, compare_places);
    number_buckets(&c);
    qsort(c.places, count, sizeof *c.places, compare_places);
    list_members(&c);
    rp_value *order = RP_NEW(arena, rp_value, count);
    for (uint32_t at = 0; at < count; at++) {
        order[at] = c.places[at].value;
    }
    return (rp_buckets){c.buckets, order};
}

static rp_value emit_template(rp_rewriter *r, const rp_extent *extents, rp_value member) {
    rp_type type = *rp_ir_type(r->from, member);
    for (int axis = 0; axis < type.rank; axis++) {
        type.shape[axis] = rp_extent_value(extents, type.shape[axis]);
    }
    return rp_emit_filled(r, type, 0);
}

/* The operands of a shared bucket are copies, so that each can be given a place in it. A copy is
 * written by the kernel that computes its operand. */
static void emit_bucket(rp_rewriter *r, rp_guards *guards, const rp_bucket *bucket,
                        const rp_extent *extents) {
    const rp_value *members = bucket->members.items;
    uint32_t count = bucket->members.count;
    const rp_node *first = rp_ir_node(r->from, members[0]);
    bool gives = rp_collective_describe(rp_node_collective(first))->given.amount != RP_NOTHING;
    uint32_t inputs = gives ? count : 0;
    rp_value *operands = RP_NEW(r->arena, rp_value, inputs + count);
    for (uint32_t i = 0; i < count; i++) {
        rp_value operand = r->mapped[rp_ir_node(r->from, members[i])->operands[0]];
        r->source = members[i];
        operands[i] = count > 1 ? RP_APPLY(r, COPY, operand) : operand;
        operands[inputs + i] = emit_template(r, extents, members[i]);
    }
    r->source = members[0];
    rp_guard_inherit(r, guards, members, count);
    int64_t attributes[RP_CUSTOM_ID + RP_CUSTOM_ID_WORDS] = {inputs};
    rp_node node = {.op = RP_OP_CUSTOM,
                    .operands = operands,
                    .operand_count = inputs + count,
                    .attributes = attributes};
    node.attribute_count = RP_CUSTOM_ID + rp_custom_id_pack("ranks", attributes + RP_CUSTOM_ID);
    rp_value call = rp_emit_guarded(r, guards, members, count, &node);
    for (uint32_t k = 0; k < count; k++) {
        r->source = members[k];
        r->mapped[members[k]] =
            k == 0 ? call : rp_emit_op(r, RP_OP_RESULT, &call, 1, RP_ATTRIBUTES(k));
    }
}

rp_value rp_emit_collective(rp_rewriter *r, rp_guards *guards, const rp_bucket *bucket,
                            const rp_extent *extents, rp_value value) {
    if (value == bucket->members.items[0]) {
        emit_bucket(r, guards, bucket, extents);
    }
    return r->mapped[value];
}
