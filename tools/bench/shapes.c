#include "bench/shapes.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

const named_shape swept_shapes[SWEPT_SHAPES] = {
    {"square-128", "128x128x128"},
    {"square-256", "256x256x256"},
    {"square-512", "512x512x512"},
    {"square-1024", "1024x1024x1024"},
    {"square-1536", "1536x1536x1536"},
    {"few-rows-4", "4x4096x4096:nt"},     /* decoding a few sequences */
    {"few-rows-16", "16x768x3072"},       /* a short prompt */
    {"few-rows-32", "32x1024x1024:nt"},   /* a recurrent cell */
    {"few-columns-10", "4096x512x10:nt"}, /* a classifier */
    {"few-columns-16", "2048x1024x16"},   /* a low-rank adapter */
    {"few-columns-32", "12544x288x32"},   /* a narrow convolution */
    {"ragged-small", "35x700x250"},
    {"ragged-patches", "197x768x1000:nt"},
    {"ragged-large", "1023x1025x1021"},
    {"deep-64", "64x16384x64"},
    {"deep-256", "256x8192x256:nt"},
    {"deep-filters", "64x4096x576:tn"}, /* a convolution's weight gradient */
    {"shallow-16", "2048x16x1024"},
    {"shallow-27", "16384x27x64"},     /* a first convolution */
    {"shallow-64", "1024x64x1024:nt"}, /* one head's scores */
    {"transposed-right", "256x768x3072:nt"},
    {"transposed-left", "768x256x3072:tn"},
    {"transposed-both", "512x768x640:tt"},
    {"batched-small", "512x16x32x16"},
    {"batched-scores", "48x64x64x64:nt"},
    {"batched-values", "12x512x512x64"},
    {"batched-decoding", "32x1x128x1024:nt"},
    {"matrix-vector", "4096x1024x1"},
    {"vector-matrix", "1x1024x4096"},
    {"vector-transposed", "1x768x768:nt"},
};

static bool parse_layout(const char *text, bool out_transposed[2]) {
    if (text[0] != ':' || strlen(text) != 3 || strspn(text + 1, "nt") != 2) {
        return false;
    }
    out_transposed[0] = text[1] == 't';
    out_transposed[1] = text[2] == 't';
    return true;
}

bool matmul_shape_parse(const char *extents, matmul_shape *out_shape) {
    rp_dim found[4];
    int count = 0;
    char *end = NULL;
    do {
        const char *at = count ? end + 1 : extents;
        if (count == 4 || !isdigit((unsigned char)*at)) {
            return false;
        }
        found[count] = strtoll(at, &end, 10);
        if (found[count] < 1 || found[count] > INT32_MAX) {
            return false;
        }
        count++;
    } while (*end == 'x');
    if (count < 3) {
        return false;
    }
    const rp_dim *last = &found[count - 3];
    *out_shape = (matmul_shape){count == 4 ? found[0] : 0, last[0], last[1], last[2], {0}};
    return !*end || parse_layout(end, out_shape->transposed);
}

rp_shape matmul_shape_stored(const matmul_shape *shape, int operand) {
    const rp_dim extents[] = {shape->rows, shape->depth, shape->columns};
    rp_dim outer = extents[operand + shape->transposed[operand]];
    rp_dim inner = extents[operand + !shape->transposed[operand]];
    return shape->batch ? RP_SHAPE(shape->batch, outer, inner) : RP_SHAPE(outer, inner);
}

double matmul_shape_flops(const matmul_shape *shape) {
    double batch = shape->batch ? (double)shape->batch : 1;
    return 2 * batch * (double)shape->rows * (double)shape->depth * (double)shape->columns;
}
