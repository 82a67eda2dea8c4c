/* The products that cuBLAS lacks, which are those of integers. A block computes a square tile of
 * the result, a thread for each element, from tiles of the operands that it brings into shared
 * memory. */
#include "compiler/cuda/printer.h"

static uint32_t axes_of(const rp_printer *p, rp_axis_role role) {
    return rp_kernel_axes(p->kernel, role);
}

static const char *length_of(const rp_printer *p, rp_axis_role role) {
    return rp_cuda_length(p, axes_of(p, role));
}

/* What lies beyond the operand's edge counts as 0. */
static void fill_tile(rp_printer *p, const rp_instruction *product, int side) {
    const char *tile = side == 0 ? "left" : "right";
    const char *own = side == 0 ? "row" : "column";
    const char *depth = side == 0 ? "start + across" : "start + down";
    rp_axis_role role = side == 0 ? RP_AXIS_ROW : RP_AXIS_COLUMN;
    rp_cuda_line(p, "%s[down][across] = 0;", tile);
    rp_cuda_begin(p, "if (%s < %s && %s < %s)", own, length_of(p, role), depth,
                  length_of(p, RP_AXIS_REDUCED));
    rp_cuda_take_position(p, axes_of(p, role), own);
    rp_cuda_take_position(p, axes_of(p, RP_AXIS_REDUCED), depth);
    rp_cuda_evaluate(p, rp_kernel_needs(p->kernel, product->operands[side], p->arena));
    rp_cuda_line(p, "%s[down][across] = %s;", tile, rp_cuda_value(p, product->operands[side]));
    rp_cuda_end(p);
}

static void find_tile(rp_printer *p) {
    rp_cuda_line(p, "const int down = threadIdx.x / %d, across = threadIdx.x %% %d;", RP_TILE,
                 RP_TILE);
    rp_cuda_line(p, "const i64 tile = first + blockIdx.x;");
    rp_cuda_line(p, "const i64 high = (%s + %d) / %d, wide = (%s + %d) / %d;",
                 length_of(p, RP_AXIS_ROW), RP_TILE - 1, RP_TILE, length_of(p, RP_AXIS_COLUMN),
                 RP_TILE - 1, RP_TILE);
    rp_cuda_line(p, "const i64 row = tile / wide %% high * %d + down;", RP_TILE);
    rp_cuda_line(p, "const i64 column = tile %% wide * %d + across;", RP_TILE);
    rp_cuda_take_position(p, axes_of(p, RP_AXIS_PARALLEL), "tile / wide / high");
}

void rp_cuda_print_contraction(rp_printer *p) {
    uint32_t number = rp_kernel_find(p->kernel, RP_DO_PRODUCT);
    const rp_instruction *product = rp_kernel_at(p->kernel, number);
    const char *type = rp_dtype_name(product->dtype);
    rp_cuda_begin_kernel(p);
    rp_cuda_take_words(p);
    find_tile(p);
    rp_cuda_line(p, "__shared__ %s left[%d][%d], right[%d][%d];", type, RP_TILE, RP_TILE, RP_TILE,
                 RP_TILE);
    rp_cuda_line(p, "%s total = 0;", type);
    rp_cuda_begin(p, "for (i64 start = 0; start < %s; start += %d)", length_of(p, RP_AXIS_REDUCED),
                  RP_TILE);
    fill_tile(p, product, 0);
    fill_tile(p, product, 1);
    rp_cuda_line(p, "__syncthreads();");
    rp_cuda_begin(p, "for (int k = 0; k < %d; k++)", RP_TILE);
    rp_cuda_line(p, "total = op::add(total, op::mul(left[down][k], right[k][across]));");
    rp_cuda_end(p);
    rp_cuda_line(p, "__syncthreads();");
    rp_cuda_end(p);

    const rp_instruction *store = rp_kernel_at(p->kernel, rp_kernel_find(p->kernel, RP_DO_STORE));
    rp_cuda_line(p, "if (row >= %s || column >= %s) return;", length_of(p, RP_AXIS_ROW),
                 length_of(p, RP_AXIS_COLUMN));
    rp_cuda_take_position(p, axes_of(p, RP_AXIS_ROW), "row");
    rp_cuda_take_position(p, axes_of(p, RP_AXIS_COLUMN), "column");
    rp_cuda_define(p, number, "total");
    rp_cuda_store(p, store, NULL);
    rp_cuda_end(p);
}
