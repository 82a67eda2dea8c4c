/* The buffers of the chains that patch.c has chosen to do in place. */
#include "compiler/fusion.h"

#include <assert.h>

enum {
    MOST_BESIDE = 4 /* patches in one kernel, each of which is two more streams of memory */
};

/* What the patches of a chain have written, while they are slices that lie side by side. */
typedef struct coverage {
    bool is_tidy;
    rp_extent begin;
    rp_extent end;
    uint32_t earlier; /* patches */
} coverage;

/* `base` is the patch before, or NULL. */
static coverage cover(const rp_ir *ir, const rp_node *patch, const rp_node *base, coverage before) {
    if (patch->op != RP_OP_OVERWRITE || patch->attributes[RP_SLICE_STEP] != 1) {
        return (coverage){0};
    }
    int64_t axis = patch->attributes[RP_SLICE_AXIS];
    rp_extent begin = patch->attributes[RP_SLICE_START];
    rp_extent end =
        rp_extent_add(ir->extents, begin, rp_ir_type(ir, patch->operands[1])->shape[axis]);
    if (!base) {
        return (coverage){true, begin, end, 0};
    }
    bool is_tidy = before.is_tidy && base->attributes[RP_SLICE_AXIS] == axis;
    return begin == before.end
               ? (coverage){is_tidy, before.begin, end, before.earlier + 1}
               : (coverage){is_tidy && end == before.begin, begin, before.end, before.earlier + 1};
}

static bool covers_all(const rp_node *patch, coverage covered) {
    return covered.is_tidy && covered.begin == 0 &&
           covered.end == patch->type.shape[patch->attributes[RP_SLICE_AXIS]];
}

static void find_patch(rp_fusion *f, coverage *covered, rp_value value) {
    const rp_ir *ir = f->ir;
    const rp_node *node = rp_ir_node(ir, value);
    rp_placement *placed = &f->values[value];
    if ((placed->demand.uses == 0 && placed->role != RP_ROLE_ROOT) ||
        (node->op != RP_OP_OVERWRITE && node->op != RP_OP_SCATTER)) {
        return;
    }
    rp_value base = node->operands[0];
    const rp_node *before = f->values[base].role == RP_ROLE_PATCH ? rp_ir_node(ir, base) : NULL;
    bool writable = (before || rp_ir_node(ir, base)->op == RP_OP_COPY) &&
                    f->values[base].demand.uses == 1 && f->values[base].buffer == RP_NONE;
    assert(writable || node->op == RP_OP_OVERWRITE);
    if (writable) {
        placed->role = RP_ROLE_PATCH;
        covered[value] = cover(ir, node, before, covered[base]);
        placed->is_beside_base =
            before && covered[value].is_tidy && covered[value].earlier % MOST_BESIDE != 0 &&
            rp_type_equal(rp_ir_type(ir, before->operands[1]), rp_ir_type(ir, node->operands[1]));
    }
}

static rp_value piece_of(const rp_fusion *f, rp_value patch) {
    return rp_without_reshapes(f->ir, rp_ir_node(f->ir, patch)->operands[1]);
}

/* Whether the pieces lie one after the other, and each would get a buffer of its own. A GPU's
 * kernels count on the alignment of whole buffers. `owners` is for finding one that comes twice. */
static bool can_lodge(const rp_fusion *f, rp_value top, rp_value *owners) {
    const rp_node *node = rp_ir_node(f->ir, top);
    bool can = !rp_target_is_gpu(f->target) &&
               f->plan->buffers.items[f->values[top].buffer].place == RP_PLACE_WORKSPACE &&
               rp_extent_product(f->ir->extents, node->type.shape,
                                 (int)node->attributes[RP_SLICE_AXIS]) == 1;
    for (rp_value link = top; can && f->values[link].role == RP_ROLE_PATCH;
         link = rp_ir_node(f->ir, link)->operands[0]) {
        rp_value piece = piece_of(f, link);
        const rp_placement *placed = &f->values[piece];
        bool is_shared =
            placed->demand.uses > 1 &&
            rp_op_describe(rp_ir_node(f->ir, piece)->op)->op_class == RP_OP_CLASS_ELEMENTWISE;
        can = placed->buffer == RP_NONE && owners[piece] != top &&
              (is_shared || placed->role == RP_ROLE_PATCH);
        owners[piece] = top;
    }
    return can;
}

/* Has the piece computed in its place in the stack. */
static void lodge(rp_fusion *f, rp_value patch) {
    rp_extents *table = f->ir->extents;
    const rp_node *node = rp_ir_node(f->ir, patch);
    int next = (int)node->attributes[RP_SLICE_AXIS] + 1;
    rp_extent row = rp_extent_product(table, node->type.shape + next, node->type.rank - next);
    rp_extent start = rp_extent_mul(table, row, node->attributes[RP_SLICE_START]);
    rp_value piece = piece_of(f, patch);
    rp_add_part(f, f->values[patch].buffer,
                rp_extent_mul(table, start, (int64_t)rp_dtype_size(node->type.dtype)), piece);
    f->values[piece].role =
        f->values[piece].role == RP_ROLE_DEAD ? RP_ROLE_ROOT : f->values[piece].role;
    f->values[patch].is_done = f->values[patch].alone = true;
}

/* A chain shares the buffer of its last patch. Its first copy is left out where that buffer is the
 * state being copied, or is about to be overwritten whole. */
void rp_place_chains(rp_fusion *f) {
    const rp_ir *ir = f->ir;
    coverage *covered = RP_NEW(f->arena, coverage, ir->nodes.count);
    for (rp_value value = 0; value < ir->nodes.count; value++) {
        find_patch(f, covered, value);
    }
    rp_value *owners = RP_NEW(f->arena, rp_value, ir->nodes.count);
    bool *in_chain = RP_NEW(f->arena, bool, ir->nodes.count);
    for (rp_value top = ir->nodes.count; top-- > 0;) {
        if (f->values[top].role != RP_ROLE_PATCH || in_chain[top]) {
            continue;
        }
        uint32_t buffer = rp_buffer_for(f, top);
        bool is_stack = covers_all(rp_ir_node(ir, top), covered[top]);
        bool lodges = is_stack && can_lodge(f, top, owners);
        rp_value link = top;
        while (f->values[link].role == RP_ROLE_PATCH) {
            if (lodges) {
                lodge(f, link);
            }
            link = rp_ir_node(ir, link)->operands[0];
            f->values[link].buffer = buffer;
            in_chain[link] = true;
        }
        const rp_placement *copied = &f->values[rp_ir_node(ir, link)->operands[0]];
        bool needless = is_stack || (copied->role == RP_ROLE_GIVEN && copied->buffer == buffer);
        f->values[link].role = needless ? RP_ROLE_GIVEN : RP_ROLE_ROOT;
    }
}
