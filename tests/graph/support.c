#include "tests/graph/support.h"

#include <stdio.h>

rp_ir *ir;
rp_extent n, m, k, start;

void begin_graph(void) {
    ir = ir_begin();
    n = ir_dim(ir, "n");
    m = ir_dim(ir, "m");
    k = ir_dim(ir, "k");
    start = ir_range(ir, "start");
}

void end_graph(void) {
    ir_discard(ir);
}

rp_value input_of(rp_dtype dtype, rp_shape shape) {
    char name[16];
    snprintf(name, sizeof name, "x%u", ir->nodes.count);
    return ir_input(ir, name, dtype, shape);
}

rp_extent deepest_extent(void) {
    rp_extent extent = n;
    while (DIV(extent, 2) != RP_EXTENT_INVALID) {
        extent = DIV(extent, 2);
    }
    return extent;
}

int64_t random_between(int64_t low, int64_t high) {
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return low + (int64_t)(state >> 33) % (high - low + 1);
}
