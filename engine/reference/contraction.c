/* Sums of products: matmul, and convolution with its gradients. */
#include "engine/reference/ops.h"

static void add_scaled_reals(rp_number *restrict sums, double factor, const rp_number *restrict row,
                             int64_t count) {
    for (int64_t j = 0; j < count; j++) {
        sums[j].real += factor * row[j].real;
    }
}

static void add_scaled_integers(rp_number *restrict sums, uint64_t factor,
                                const rp_number *restrict row, int64_t count) {
    for (int64_t j = 0; j < count; j++) {
        sums[j].integer += factor * row[j].integer;
    }
}

void rp_reference_matmul(const rp_call *call) {
    const rp_shape *shape = &call->operands[0].shape;
    int64_t m = shape->extents[shape->rank - 2];
    int64_t k = shape->extents[shape->rank - 1];
    int64_t n = call->result->shape.extents[shape->rank - 1];
    bool is_float = rp_dtype_is_float(call->result->dtype);
    const rp_number *a = rp_load_numbers(call, &call->operands[0]);
    const rp_number *b = rp_load_numbers(call, &call->operands[1]);
    rp_number *c = rp_load_numbers(call, call->result);
    for (int64_t row = 0, rows = rp_array_count(call->result) / n; row < rows; row++) {
        const rp_number *matrix = b + row / m * k * n;
        for (int64_t p = 0; p < k; p++) {
            if (is_float) {
                add_scaled_reals(c + row * n, a[row * k + p].real, matrix + p * n, n);
            } else {
                add_scaled_integers(c + row * n, a[row * k + p].integer, matrix + p * n, n);
            }
        }
    }
    rp_store_numbers(call->result, c);
}

/* A convolution ties x, w and y together in triples of elements. Each of the three ops visits the
 * same triples, and adds the product of two members to the third. */
typedef struct tensor {
    const rp_array *array;
    rp_number *numbers;
    int64_t space[3]; /* filled up with extents of 1 */
    int64_t volume;
} tensor;

typedef struct convolution {
    rp_op op;
    rp_convolution settings;
    tensor x;
    tensor w;
    tensor y;
} convolution;

static tensor tensor_of(const rp_call *call, const rp_array *array) {
    tensor result = {array, rp_load_numbers(call, array), {1, 1, 1}, 1};
    for (int axis = 2; axis < array->shape.rank; axis++) {
        result.space[axis - 2] = array->shape.extents[axis];
        result.volume *= array->shape.extents[axis];
    }
    return result;
}

static rp_number *plane_of(const tensor *of, int64_t first, int64_t second) {
    return of->numbers + (first * of->array->shape.extents[1] + second) * of->volume;
}

static rp_walk walk_plane(const tensor *of) {
    return (rp_walk){.shape = rp_shape_of(3, of->space)};
}

/* The offset in a plane of x that a position in y and one in the window meet; -1 in the padding. */
static int64_t offset_in_x(const convolution *c, const int64_t *output, const int64_t *window) {
    int64_t offset = 0;
    for (int axis = 0; axis < 3; axis++) {
        int64_t position = output[axis] * c->settings.stride[axis] +
                           window[axis] * c->settings.dilation[axis] - c->settings.before[axis];
        if (position < 0 || position >= c->x.space[axis]) {
            return -1;
        }
        offset = offset * c->x.space[axis] + position;
    }
    return offset;
}

static void convolve_planes(const convolution *c, rp_number *x, rp_number *w, rp_number *y) {
    rp_walk output = walk_plane(&c->y);
    rp_walk window = walk_plane(&c->w);
    for (int64_t i = 0; i < c->y.volume; i++, rp_walk_next(&output)) {
        for (int64_t j = 0; j < c->w.volume; j++, rp_walk_next(&window)) {
            int64_t offset = offset_in_x(c, output.index, window.index);
            rp_number padding = {.real = 0};
            rp_number *element = offset < 0 ? &padding : &x[offset];
            if (c->op == RP_OP_CONVOLUTION) {
                y[i].real += element->real * w[j].real;
            } else if (c->op == RP_OP_CONVOLUTION_DX) {
                element->real += y[i].real * w[j].real;
            } else {
                w[j].real += element->real * y[i].real;
            }
        }
    }
}

static void convolve(const convolution *c) {
    int64_t filters = c->w.array->shape.extents[0];
    int64_t channels_in_group = c->w.array->shape.extents[1];
    for (int64_t sample = 0; sample < c->x.array->shape.extents[0]; sample++) {
        for (int64_t filter = 0; filter < filters; filter++) {
            int64_t group = filter / (filters / c->settings.groups);
            for (int64_t channel = 0; channel < channels_in_group; channel++) {
                convolve_planes(c, plane_of(&c->x, sample, group * channels_in_group + channel),
                                plane_of(&c->w, filter, channel), plane_of(&c->y, sample, filter));
            }
        }
    }
}

void rp_reference_convolution(const rp_call *call) {
    if (rp_array_count(&call->operands[1]) == 0) {
        return;
    }
    tensor first = tensor_of(call, &call->operands[0]);
    tensor second = tensor_of(call, &call->operands[1]);
    tensor result = tensor_of(call, call->result);
    convolution c = {.op = call->op, .x = first, .w = second, .y = result};
    if (call->op == RP_OP_CONVOLUTION_DX) {
        c.x = result;
        c.y = first;
    } else if (call->op == RP_OP_CONVOLUTION_DW) {
        c.w = result;
        c.y = second;
    }
    memcpy(&c.settings, call->attributes, sizeof c.settings);
    convolve(&c);
    rp_store_numbers(call->result, result.numbers);
}
