/* Checking bindings against a graph. A verified graph with checked bindings is safe to run. */
#ifndef RP_GRAPH_BINDINGS_H
#define RP_GRAPH_BINDINGS_H

#include "graph/ir.h"

/* What a graph's extents come to under one choice of dims and range starts. */
typedef struct rp_sizes {
    int64_t *dims;
    int64_t *starts;
    int64_t *values; /* for rp_extent_value; filled by rp_sizes_check */
} rp_sizes;

/* All dims and starts are 0 at first. */
RP_MUST_USE rp_status rp_sizes_create(const rp_ir *ir, rp_sizes *out_sizes);
void rp_sizes_release(rp_sizes *sizes);

/* Evaluates the extents, and checks the constraints and, unless only starts changed since the last
 * success, the size of every value. The error names the op and the bindings. */
RP_MUST_USE rp_status rp_sizes_check(const rp_ir *ir, rp_sizes *sizes, bool dims_changed);

rp_shape rp_sizes_shape(const rp_sizes *sizes, const rp_type *type);

/* The dim that an extent is, or RP_NONE if it is a constant or a longer expression. */
uint32_t rp_ir_dim_of(const rp_ir *ir, rp_extent extent);

/* Checks a tensor for an input or a state. Without `sizes`, only its dtype, rank and constant
 * extents. The error names the slot, what was expected and what came. */
RP_MUST_USE rp_status rp_ir_check_tensor(const rp_ir *ir, const rp_sizes *sizes, rp_slot_kind kind,
                                         uint32_t index, rp_dtype dtype, const rp_shape *shape);

#endif
