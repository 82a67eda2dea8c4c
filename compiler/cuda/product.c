/* cuBLAS reads an operand where it lies if that is a strided batch of matrices at an address that a
 * CUDA graph can keep. Any other operand is packed first, by a map that does all the work that was
 * inlined into it. A convolution is such a product, whose matrix of windows is many times the size
 * of its image; so the larger packed operand goes through a buffer of bounded size, in pieces. */
#include "compiler/cuda/launch.h"

#include "base/arithmetic.h"
#include "compiler/cuda/grid.h"

#include <assert.h>

typedef struct multiplier {
    rp_fusion *fusion;
    rp_extents *table;
    const rp_lowered *lowered;
    const rp_kernel *kernel;
    uint32_t factors[2]; /* the instructions that give the operands, in the product's dtype */
    rp_product product;
    rp_argument arguments[3];
} multiplier;

static rp_axis_role own_role(int side) {
    return side == 0 ? RP_AXIS_ROW : RP_AXIS_COLUMN;
}

static uint32_t before_cast(const rp_kernel *kernel, uint32_t number) {
    const rp_instruction *cast = rp_kernel_at(kernel, number);
    return cast->kind == RP_DO_COMPUTE && cast->op == RP_OP_CAST ? cast->operands[0] : number;
}

/* Tensor cores multiply f16 and bf16 exactly and add in f32, which is what widening them means. */
static void find_factors(multiplier *m) {
    const rp_instruction *product =
        rp_kernel_at(m->kernel, rp_kernel_find(m->kernel, RP_DO_PRODUCT));
    uint32_t left = before_cast(m->kernel, product->operands[0]);
    uint32_t right = before_cast(m->kernel, product->operands[1]);
    rp_dtype dtype = rp_kernel_at(m->kernel, left)->dtype;
    bool has_tensor_cores = rp_target_has_tensor_cores(m->fusion->target, dtype);
    bool narrow = product->dtype == RP_F32 && has_tensor_cores &&
                  rp_kernel_at(m->kernel, right)->dtype == dtype;
    m->product.dtype = narrow ? dtype : product->dtype;
    m->factors[0] = narrow ? left : product->operands[0];
    m->factors[1] = narrow ? right : product->operands[1];
}

/* Operands that lie ready */

/* Of the axes with that role, taken as one; RP_EXTENT_INVALID if that is not one number. */
static rp_extent stride_of(const multiplier *m, uint32_t index, rp_axis_role role) {
    uint32_t axes = rp_kernel_axes(m->kernel, role);
    rp_extent unit = 0;
    for (int axis = m->kernel->axis_count; axis-- > 0;) {
        if (!rp_has_bit(axes, axis)) {
            continue;
        }
        rp_extent stride = rp_lowered_extent(m->lowered, rp_kernel_stride(m->kernel, index, axis));
        rp_extent inside = rp_lowered_length(m->fusion, m->lowered, axes & ~((2U << axis) - 1));
        unit = axis == rp_highest_bit(axes) ? stride : unit;
        if (stride != rp_extent_mul(m->table, unit, inside)) {
            return RP_EXTENT_INVALID;
        }
    }
    return unit;
}

static bool has_lasting_address(const multiplier *m, const rp_instruction *load) {
    rp_access access = m->lowered->accesses.items[load->immediate];
    rp_place place = m->fusion->plan->buffers.items[access.buffer].place;
    const rp_expression *offset = rp_extent_expression(m->table, access.byte_offset);
    const rp_instruction *index = rp_kernel_at(m->kernel, load->operands[0]);
    bool lasts =
        (place == RP_PLACE_WORKSPACE || place == RP_PLACE_STATE) && !(offset && offset->uses_start);
    for (uint32_t i = 0; i < index->term_count; i++) {
        lasts &= rp_kernel_at(m->kernel, index->terms[i].instruction)->kind == RP_DO_AXIS;
    }
    return lasts;
}

static bool take_in_place(multiplier *m, int side) {
    const rp_instruction *load = rp_kernel_at(m->kernel, m->factors[side]);
    if (load->kind != RP_DO_LOAD || load->operand_count > 1 || !has_lasting_address(m, load)) {
        return false;
    }
    uint32_t index = load->operands[0];
    bool along_depth = stride_of(m, index, RP_AXIS_REDUCED) == 1;
    rp_matrices *operand = &m->product.operands[side];
    operand->outer = along_depth ? own_role(side) : RP_AXIS_REDUCED;
    operand->inner = along_depth ? RP_AXIS_REDUCED : own_role(side);
    operand->outer_stride = stride_of(m, index, operand->outer);
    operand->batch_stride = stride_of(m, index, RP_AXIS_PARALLEL);
    rp_access access = m->lowered->accesses.items[load->immediate];
    m->arguments[side] = (rp_argument){access.buffer, access.byte_offset};
    return stride_of(m, index, operand->inner) == 1 &&
           rp_extent_at_most(m->table, m->product.extents[operand->inner], operand->outer_stride) &&
           rp_extent_at_most(m->table, 0, operand->batch_stride);
}

/* Operands that are packed */

/* The inner axis is the one that the loads run along, or else the shorter. */
static rp_axis_role choose_outer(const multiplier *m, int side, rp_arena *arena) {
    const rp_kernel *kernel = m->kernel;
    uint32_t own = rp_kernel_axes(kernel, own_role(side));
    uint32_t depth = rp_kernel_axes(kernel, RP_AXIS_REDUCED);
    const bool *needed = rp_kernel_needs(kernel, m->factors[side], arena);
    int votes = 0;
    for (uint32_t i = 0; i < kernel->body.count; i++) {
        const rp_instruction *load = rp_kernel_at(kernel, i);
        if (needed[i] && load->kind == RP_DO_LOAD) {
            votes += rp_kernel_stride(kernel, load->operands[0], rp_highest_bit(depth)) == 1;
            votes -= rp_kernel_stride(kernel, load->operands[0], rp_highest_bit(own)) == 1;
        }
    }
    bool along_depth =
        votes ? votes > 0 : rp_kernel_nominal(kernel, depth) <= rp_kernel_nominal(kernel, own);
    return along_depth ? own_role(side) : RP_AXIS_REDUCED;
}

static bool has_batch(const multiplier *m, int side) {
    return rp_kernel_at(m->kernel, m->factors[side])->axes &
           rp_kernel_axes(m->kernel, RP_AXIS_PARALLEL);
}

/* A whole number of packs, so that each piece starts as aligned as the first. */
static rp_extent choose_piece(const multiplier *m, rp_extent line_bytes) {
    rp_extent fitting = rp_extent_div(m->table, m->fusion->target->panel_bytes / RP_PACK_BYTES,
                                      rp_extent_max(m->table, line_bytes, 1));
    return rp_extent_mul(m->table, rp_extent_max(m->table, fitting, 1), RP_PACK_BYTES);
}

static rp_draft pack(multiplier *m, uint32_t group, int side, bool in_pieces, rp_arena *arena) {
    rp_product *product = &m->product;
    rp_packing packing = {side, choose_outer(m, side, arena), has_batch(m, side), product->dtype,
                          0};
    rp_matrices *operand = &product->operands[side];
    operand->outer = packing.outer;
    operand->inner = packing.outer == RP_AXIS_REDUCED ? own_role(side) : RP_AXIS_REDUCED;
    operand->batch_stride = packing.has_batch ? product->extents[operand->inner] : 0;
    operand->outer_stride =
        rp_extent_mul(m->table, product->extents[operand->inner],
                      packing.has_batch ? product->extents[RP_AXIS_PARALLEL] : 1);

    rp_extent line_bytes =
        rp_extent_mul(m->table, operand->outer_stride, (int64_t)rp_dtype_size(product->dtype));
    rp_extent lines = product->extents[operand->outer];
    if (in_pieces) {
        product->in_pieces = (uint32_t)side;
        product->piece = choose_piece(m, line_bytes);
        lines = rp_extent_min(m->table, lines, product->piece);
    }
    packing.buffer =
        rp_add_buffer(m->fusion, RP_PLACE_WORKSPACE, rp_extent_mul(m->table, lines, line_bytes));
    m->arguments[side] = (rp_argument){packing.buffer, 0};
    rp_lowered lowered = rp_lower_operand(m->fusion, group, &packing, arena);
    rp_draft draft = rp_draft_kernel(m->fusion, &lowered);
    /* Its buffer holds one piece, but it writes them all. */
    rp_extent left_out = rp_extent_sub(m->table, product->extents[operand->outer], lines);
    draft.launch.bytes =
        rp_extent_add(m->table, draft.launch.bytes, rp_extent_mul(m->table, left_out, line_bytes));
    return draft;
}

/* The call */

static rp_extent count_elements(const multiplier *m, rp_axis_role first, rp_axis_role second,
                                bool batched) {
    const rp_extent *extents = m->product.extents;
    rp_extent factors[] = {extents[first], extents[second],
                           batched ? extents[RP_AXIS_PARALLEL] : 1};
    return rp_extent_product(m->table, factors, 3);
}

static rp_extent operand_elements(const multiplier *m, int side) {
    return count_elements(m, own_role(side), RP_AXIS_REDUCED, has_batch(m, side));
}

static rp_draft call_library(multiplier *m, const rp_instruction *store, rp_extent results) {
    rp_fusion *f = m->fusion;
    rp_extent operands = rp_extent_add(m->table, operand_elements(m, 0), operand_elements(m, 1));
    rp_launch launch = {
        .kind = RP_KERNEL_CONTRACTION,
        .kernel = RP_NONE,
        .product = f->plan->products.count,
        .tasks = results,
        .flops = rp_extent_product(
            m->table, (rp_extent[]){2, results, m->product.extents[RP_AXIS_REDUCED]}, 3),
        .bytes = rp_extent_add(
            m->table, rp_extent_mul(m->table, operands, (int64_t)rp_dtype_size(m->product.dtype)),
            rp_extent_mul(m->table, results, (int64_t)rp_dtype_size(store->dtype))),
    };
    m->arguments[2] = (rp_argument){m->lowered->accesses.items[store->immediate].buffer, 0};
    for (int i = 0; i < 3; i++) {
        RP_PUSH(f->arena, &launch.arguments, m->arguments[i]);
    }
    RP_COPY_VECTOR(f->arena, &launch.sources, &m->lowered->sources);
    RP_PUSH(f->arena, &f->plan->products, m->product);
    return (rp_draft){.launch = launch};
}

static double nominal_size(const multiplier *m, int side) {
    return rp_kernel_nominal(m->kernel, rp_kernel_at(m->kernel, m->factors[side])->axes);
}

rp_drafts rp_draft_product(rp_fusion *f, uint32_t group, const rp_lowered *lowered,
                           rp_arena *arena) {
    assert(f->groups.items[group].members.count == 1);
    const rp_kernel *kernel = &lowered->kernel;
    multiplier m = {.fusion = f, .table = f->ir->extents, .lowered = lowered, .kernel = kernel};
    for (rp_axis_role role = 0; role < RP_PRODUCT_ROLES; role++) {
        m.product.extents[role] = rp_lowered_length(f, lowered, rp_kernel_axes(kernel, role));
    }
    rp_extent results = count_elements(&m, RP_AXIS_ROW, RP_AXIS_COLUMN, true);
    rp_drafts drafts = {0};
    if (results == 0) {
        return drafts;
    }
    find_factors(&m);
    int larger = nominal_size(&m, 1) > nominal_size(&m, 0);
    bool packs_larger = !take_in_place(&m, larger);
    if (!take_in_place(&m, !larger)) {
        drafts.items[drafts.count++] = pack(&m, group, !larger, !packs_larger, arena);
    }
    if (packs_larger) {
        drafts.items[drafts.count++] = pack(&m, group, larger, true, arena);
    }
    m.product.packed = (uint32_t)drafts.count;
    drafts.items[drafts.count++] =
        call_library(&m, rp_kernel_at(kernel, rp_kernel_find(kernel, RP_DO_STORE)), results);
    return drafts;
}
