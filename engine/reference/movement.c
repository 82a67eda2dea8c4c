/* Ops that move elements: views, gather and scatter. */
#include "engine/reference/ops.h"

#include <assert.h>

/* Over the slice of `array` that the call's attributes describe, which has `shape`. */
static rp_walk walk_slice(const rp_call *call, const rp_array *array, const rp_shape *shape) {
    int64_t axis = call->attributes[RP_SLICE_AXIS];
    rp_walk walk = rp_walk_of(array);
    walk.shape = *shape;
    walk.offset = walk.strides[axis] * (uint64_t)call->attributes[RP_SLICE_START];
    walk.strides[axis] *= (uint64_t)call->attributes[RP_SLICE_STEP];
    return walk;
}

static rp_walk walk_permutation(const rp_call *call) {
    rp_walk dense = rp_walk_of(&call->operands[0]);
    rp_walk walk = {.shape = call->result->shape};
    for (int axis = 0; axis < walk.shape.rank; axis++) {
        walk.strides[axis] = dense.strides[call->attributes[axis]];
    }
    return walk;
}

static rp_walk walk_windows(const rp_call *call) {
    int64_t axis = call->attributes[RP_WINDOW_AXIS];
    rp_walk walk = rp_walk_of(&call->operands[0]);
    uint64_t stride = walk.strides[axis];
    walk.shape = call->result->shape;
    walk.strides[axis] = stride * (uint64_t)call->attributes[RP_WINDOW_STEP];
    walk.strides[walk.shape.rank - 1] = stride * (uint64_t)call->attributes[RP_WINDOW_DILATION];
    return walk;
}

static rp_walk walk_view(const rp_call *call) {
    switch (call->op) {
    case RP_OP_PERMUTE:
        return walk_permutation(call);
    case RP_OP_BROADCAST:
        return rp_walk_broadcast(&call->operands[0], &call->result->shape);
    case RP_OP_SLICE:
        return walk_slice(call, &call->operands[0], &call->result->shape);
    default:
        assert(call->op == RP_OP_WINDOW);
        return walk_windows(call);
    }
}

void rp_reference_view(const rp_call *call) {
    rp_walk source = walk_view(call);
    for (int64_t i = 0, count = rp_array_count(call->result); i < count; i++) {
        rp_move_element(call->result, i, &call->operands[0], rp_walk_next(&source));
    }
}

void rp_reference_overwrite(const rp_call *call) {
    const rp_array *base = &call->operands[0];
    const rp_array *patch = &call->operands[1];
    memcpy(call->result->data, base->data, rp_array_bytes(base));
    rp_walk target = walk_slice(call, base, &patch->shape);
    for (int64_t i = 0, count = rp_array_count(patch); i < count; i++) {
        rp_move_element(call->result, rp_walk_next(&target), patch, i);
    }
}

/* Turns the call's indices, one by one, into offsets in its first operand. */
typedef struct lookup {
    rp_walk others; /* the part of the offset that the other axes give */
    const int64_t *next_index;
    int64_t extent;
    int64_t stride;
    rp_outcome *outcome;
} lookup;

static lookup lookup_along(const rp_call *call, int64_t axis) {
    rp_walk walk = rp_walk_of(&call->operands[0]);
    lookup result = {walk, call->operands[1].data, walk.shape.extents[axis],
                     (int64_t)walk.strides[axis], call->outcome};
    result.others.shape = call->operands[1].shape;
    result.others.strides[axis] = 0;
    return result;
}

/* False for a bad index, which it notes. */
static bool lookup_next(lookup *state, int64_t *out_offset) {
    int64_t offset = rp_walk_next(&state->others);
    int64_t index = *state->next_index++;
    if (index >= 0 && index < state->extent) {
        *out_offset = offset + index * state->stride;
        return true;
    }
    state->outcome->faulted = true;
    if ((uint64_t)index > (uint64_t)state->outcome->bad_index) {
        state->outcome->bad_index = index;
    }
    return false;
}

void rp_reference_gather(const rp_call *call) {
    lookup sources = lookup_along(call, call->attributes[0]);
    for (int64_t i = 0, count = rp_array_count(call->result); i < count; i++) {
        int64_t offset = 0;
        if (lookup_next(&sources, &offset)) {
            rp_move_element(call->result, i, &call->operands[0], offset);
        }
    }
}

static void scatter_one(const rp_call *call, int64_t offset, int64_t update) {
    rp_op combiner = (rp_op)call->attributes[RP_COMBINER];
    const rp_array *updates = &call->operands[2];
    if (combiner == RP_OP_COPY) {
        rp_move_element(call->result, offset, updates, update);
        return;
    }
    rp_number combined =
        rp_number_apply(combiner, updates->dtype, rp_number_load(call->result, offset),
                        rp_number_load(updates, update));
    rp_number_store(call->result, offset, combined);
}

void rp_reference_scatter(const rp_call *call) {
    memcpy(call->result->data, call->operands[0].data, rp_array_bytes(call->result));
    lookup targets = lookup_along(call, call->attributes[RP_COMBINED_AXES]);
    for (int64_t i = 0, count = rp_array_count(&call->operands[1]); i < count; i++) {
        int64_t offset = 0;
        if (lookup_next(&targets, &offset)) {
            scatter_one(call, offset, i);
        }
    }
}
