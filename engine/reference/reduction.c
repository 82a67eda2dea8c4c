/* Ops that combine or order the elements along axes: reduce, scan and argsort. */
#include "engine/reference/ops.h"

#include <math.h>
#include <stdlib.h>

static rp_number identity_of(rp_op combiner, rp_dtype dtype) {
    switch (combiner) {
    case RP_OP_MUL:
        return rp_number_of_bits(dtype, rp_bits_from_double(dtype, 1));
    case RP_OP_MAX:
        return rp_number_of_bits(dtype, rp_bits_lowest(dtype));
    case RP_OP_MIN:
        return rp_number_of_bits(dtype, rp_bits_highest(dtype));
    case RP_OP_AND:
        return rp_number_of_bits(dtype, rp_bits_wrap(dtype, UINT64_MAX));
    default:
        return rp_number_of_bits(dtype, 0);
    }
}

void rp_reference_reduce(const rp_call *call) {
    const rp_array *x = &call->operands[0];
    rp_op combiner = (rp_op)call->attributes[RP_COMBINER];
    rp_number *totals = rp_load_numbers(call, call->result);
    for (int64_t i = 0, count = rp_array_count(call->result); i < count; i++) {
        totals[i] = identity_of(combiner, x->dtype);
    }
    rp_walk targets = rp_walk_broadcast(call->result, &x->shape);
    for (int64_t i = 0, count = rp_array_count(x); i < count; i++) {
        rp_number *total = &totals[rp_walk_next(&targets)];
        *total = rp_number_apply(combiner, x->dtype, *total, rp_number_load(x, i));
    }
    rp_store_numbers(call->result, totals);
}

/* The lines of an array, which is not empty, that run along one axis. */
typedef struct lanes {
    rp_walk starts;
    int64_t count;
    int64_t length;
    int64_t stride;
} lanes;

static lanes lanes_along(const rp_array *array, int64_t axis) {
    rp_walk starts = rp_walk_of(array);
    int64_t length = array->shape.extents[axis];
    starts.shape.extents[axis] = 1;
    return (lanes){starts, rp_array_count(array) / length, length, (int64_t)starts.strides[axis]};
}

void rp_reference_scan(const rp_call *call) {
    const rp_array *x = &call->operands[0];
    rp_op combiner = (rp_op)call->attributes[RP_COMBINER];
    lanes all = lanes_along(x, call->attributes[RP_COMBINED_AXES]);
    for (int64_t lane = 0; lane < all.count; lane++) {
        int64_t offset = rp_walk_next(&all.starts);
        rp_number total = identity_of(combiner, x->dtype);
        for (int64_t i = 0; i < all.length; i++, offset += all.stride) {
            total = rp_number_apply(combiner, x->dtype, total, rp_number_load(x, offset));
            rp_number_store(call->result, offset, total);
        }
    }
}

typedef struct sort_item {
    rp_number key;
    int64_t index;
    const rp_call *call;
} sort_item;

static bool sorts_below(rp_dtype dtype, rp_number a, rp_number b) {
    if (rp_dtype_is_float(dtype) && isnan(b.real)) {
        return !isnan(a.real);
    }
    return rp_number_apply(RP_OP_LESS, dtype, a, b).integer;
}

/* Ties go by index, which makes any sort a stable one. */
static int compare_items(const void *left, const void *right) {
    const sort_item *a = left;
    const sort_item *b = right;
    rp_dtype dtype = a->call->operands[0].dtype;
    bool descending = a->call->attributes[1];
    int order = sorts_below(dtype, b->key, a->key) - sorts_below(dtype, a->key, b->key);
    if (order == 0) {
        return (a->index > b->index) - (a->index < b->index);
    }
    return descending ? -order : order;
}

void rp_reference_argsort(const rp_call *call) {
    const rp_array *x = &call->operands[0];
    int64_t *indices = call->result->data;
    lanes all = lanes_along(x, call->attributes[0]);
    sort_item *items = RP_NEW(call->scratch, sort_item, (size_t)all.length);
    for (int64_t lane = 0; lane < all.count; lane++) {
        int64_t start = rp_walk_next(&all.starts);
        for (int64_t i = 0; i < all.length; i++) {
            items[i] = (sort_item){rp_number_load(x, start + i * all.stride), i, call};
        }
        qsort(items, (size_t)all.length, sizeof *items, compare_items);
        for (int64_t i = 0; i < all.length; i++) {
            indices[start + i * all.stride] = items[i].index;
        }
    }
}
