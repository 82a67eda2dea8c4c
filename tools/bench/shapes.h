/* The matrix products of the sweep. */
#ifndef RP_TOOLS_BENCH_SHAPES_H
#define RP_TOOLS_BENCH_SHAPES_H

#include <reprise/array.h>

enum {
    SWEPT_SHAPES = 30
};

/* `extents` is "[BATCHx]MxKxN[:LAYOUT]". The layout is nn, nt, tn or tt, where t marks an operand
 * that lies in memory transposed. */
typedef struct named_shape {
    const char *name;
    const char *extents;
} named_shape;

extern const named_shape swept_shapes[SWEPT_SHAPES];

typedef struct matmul_shape {
    rp_dim batch; /* 0 for none */
    rp_dim rows;
    rp_dim depth;
    rp_dim columns;
    bool transposed[2];
} matmul_shape;

/* Whether all of `extents` is such a text. */
bool matmul_shape_parse(const char *extents, matmul_shape *out_shape);

/* How the left operand (0) or the right one (1) lies in memory. */
rp_shape matmul_shape_stored(const matmul_shape *shape, int operand);

double matmul_shape_flops(const matmul_shape *shape);

#endif
