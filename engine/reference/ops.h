/* What the implementations of the ops share. */
#ifndef RP_ENGINE_REFERENCE_OPS_H
#define RP_ENGINE_REFERENCE_OPS_H

#include "engine/reference/evaluate.h"
#include "engine/reference/number.h"

#include <string.h>

/* One node at work. Its results exist already, filled with zeros. */
typedef struct rp_call {
    rp_op op;
    int64_t attributes[RP_MAX_ATTRIBUTES]; /* extents among them have been evaluated */
    const rp_array *operands;
    rp_array *result; /* the first */
    rp_outcome *outcome;
    const rp_run *run;
    uint32_t slot;
    rp_arena *scratch; /* guarded; lasts for the call */
} rp_call;

void rp_reference_view(const rp_call *call);
void rp_reference_overwrite(const rp_call *call);
void rp_reference_gather(const rp_call *call);
void rp_reference_scatter(const rp_call *call);
void rp_reference_reduce(const rp_call *call);
void rp_reference_scan(const rp_call *call);
void rp_reference_argsort(const rp_call *call);
void rp_reference_matmul(const rp_call *call);
void rp_reference_convolution(const rp_call *call);
void rp_reference_attention(const rp_call *call);
void rp_reference_attention_gradient(const rp_call *call);

/* All elements of an array, widened, in the call's scratch memory; and the way back. */
rp_number *rp_load_numbers(const rp_call *call, const rp_array *array);
void rp_store_numbers(rp_array *array, const rp_number *numbers);

/* Visits the indices of a shape in row-major order, and keeps the offset that the strides give
 * each. Offsets wrap, so a stride may be negative, or anything along an axis of one element. */
typedef struct rp_walk {
    rp_shape shape;
    uint64_t strides[RP_MAX_RANK];
    uint64_t offset;
    int64_t index[RP_MAX_RANK];
} rp_walk;

/* Over every element of a dense array. */
static inline rp_walk rp_walk_of(const rp_array *array) {
    rp_walk walk = {.shape = array->shape};
    uint64_t stride = 1;
    for (int axis = walk.shape.rank - 1; axis >= 0; axis--) {
        walk.strides[axis] = stride;
        stride *= (uint64_t)walk.shape.extents[axis];
    }
    return walk;
}

/* Over `shape`, with an array repeated along its axes of one element. */
static inline rp_walk rp_walk_broadcast(const rp_array *array, const rp_shape *shape) {
    rp_walk walk = rp_walk_of(array);
    for (int axis = 0; axis < shape->rank; axis++) {
        walk.strides[axis] *= array->shape.extents[axis] != 1;
    }
    walk.shape = *shape;
    return walk;
}

/* Gives the present offset, and moves on. */
static inline int64_t rp_walk_next(rp_walk *walk) {
    uint64_t present = walk->offset;
    for (int axis = walk->shape.rank - 1; axis >= 0; axis--) {
        walk->offset += walk->strides[axis];
        if (++walk->index[axis] < walk->shape.extents[axis]) {
            break;
        }
        walk->offset -= walk->strides[axis] * (uint64_t)walk->index[axis];
        walk->index[axis] = 0;
    }
    return (int64_t)present;
}

/* Keeps every bit, the payload of a NaN too. */
static inline void rp_move_element(rp_array *to, int64_t to_index, const rp_array *from,
                                   int64_t from_index) {
    if (to->dtype == RP_F32) {
        memcpy((float *)to->data + to_index, (const float *)from->data + from_index, sizeof(float));
    } else {
        rp_bits_store(to->dtype, to->data, to_index,
                      rp_bits_load(from->dtype, from->data, from_index));
    }
}

#endif
