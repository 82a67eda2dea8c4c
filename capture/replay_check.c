/* Working out a replay's dims, and checking its bindings against each other. */
#include "capture/replay.h"

#include "capture/communicator.h"
#include "graph/collective.h"
#include "graph/print.h"

#include <inttypes.h>
#include <stdio.h>

static rp_status unbound(const rp_replay *replay, const rp_replay_slot *slot) {
    const char *kind = rp_slot_kind_name(slot->kind);
    if (slot->kind == RP_SLOT_COMMUNICATOR) {
        return rp_fail(RP_NOT_FOUND, "%s \"%s\" is not bound", kind, slot->declared->name);
    }
    if (!rp_replay_slot_takes_tensor(slot)) {
        return rp_fail(RP_NOT_FOUND, "%s \"%s\" is not set%s", kind, slot->declared->name,
                       slot->kind == RP_SLOT_DIM ? ", and is no extent of a bound tensor" : "");
    }
    return rp_fail(RP_NOT_FOUND, "%s \"%s\" is not bound: it needs a tensor of %s", kind,
                   slot->declared->name,
                   rp_type_phrase(replay->ir, rp_replay_slot_type(replay, slot)).text);
}

/* Says why a dim has the value that `source` gives it. */
static rp_phrase origin_phrase(const rp_replay_slot *source) {
    rp_phrase phrase = {"as it was set"};
    if (source->kind == RP_SLOT_COMMUNICATOR) {
        snprintf(phrase.text, sizeof phrase.text, "in communicator \"%.64s\"",
                 source->declared->name);
    } else if (source->kind != RP_SLOT_DIM) {
        snprintf(phrase.text, sizeof phrase.text, "in %s \"%.64s\" (%.160s)",
                 rp_slot_kind_name(source->kind), source->declared->name,
                 rp_shape_format(source->type.dtype, &source->type.shape).text);
    }
    return phrase;
}

static rp_status decide_dim(rp_replay *replay, rp_replay_slot *dim, int64_t value,
                            const rp_replay_slot *source) {
    int64_t *decided = &replay->sizes.dims[dim->index];
    if (!dim->decided_by) {
        replay->dims_hold &= *decided == value;
        dim->decided_by = source;
        *decided = value;
    }
    if (*decided != value) {
        return rp_fail(RP_INVALID_ARGUMENT, "dim \"%s\" is %" PRId64 " %s, but %" PRId64 " %s",
                       dim->declared->name, *decided, origin_phrase(dim->decided_by).text, value,
                       origin_phrase(source).text);
    }
    return RP_OK;
}

static rp_status decide_dims_of(rp_replay *replay, rp_replay_slot *slot) {
    slot->type = rp_tensor_get_type(slot->tensor);
    RP_TRY(rp_replay_check_type(replay, slot, slot->type.dtype, &slot->type.shape));
    const rp_type *declared = rp_replay_slot_type(replay, slot);
    for (int axis = 0; axis < declared->rank; axis++) {
        uint32_t dim = rp_ir_dim_of(replay->ir, declared->shape[axis]);
        if (dim != RP_NONE) {
            RP_TRY(decide_dim(replay, &replay->slots[RP_SLOT_DIM][dim],
                              slot->type.shape.extents[axis], slot));
        }
    }
    return RP_OK;
}

/* Where its size or rank is more than a bare dim or start, the device checks that. */
static rp_status take_seat(rp_replay *replay, const rp_replay_slot *slot) {
    const int64_t *extents = rp_ir_node(replay->ir, slot->declared->value)->attributes;
    const rp_expression *own = rp_extent_expression(replay->ir->extents, extents[RP_RANKS_OWN]);
    rp_seat seat = slot->communicator->seat;
    if (own && own->kind == RP_EXPRESSION_START &&
        !replay->slots[RP_SLOT_RANGE][own->left].is_set) {
        rp_replay_stage(replay, &replay->slots[RP_SLOT_RANGE][own->left], (uint64_t)seat.rank);
    }
    uint32_t dim = rp_ir_dim_of(replay->ir, extents[RP_RANKS_SIZE]);
    return dim == RP_NONE ? RP_OK
                          : decide_dim(replay, &replay->slots[RP_SLOT_DIM][dim], seat.size, slot);
}

/* Starts from nothing each time, so that no dim outlives the tensor that it came from. */
static rp_status decide_dims(rp_replay *replay) {
    rp_replay_slot *dims = replay->slots[RP_SLOT_DIM];
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_DIM); index++) {
        dims[index].decided_by = NULL;
        if (dims[index].is_set) {
            RP_TRY(decide_dim(replay, &dims[index], (int64_t)dims[index].value, &dims[index]));
        }
    }
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_COMMUNICATOR); index++) {
        const rp_replay_slot *slot = &replay->slots[RP_SLOT_COMMUNICATOR][index];
        RP_TRY(slot->communicator ? take_seat(replay, slot) : RP_OK);
    }
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_STATE; kind++) {
        for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
            rp_replay_slot *slot = &replay->slots[kind][index];
            RP_TRY(slot->tensor ? decide_dims_of(replay, slot) : RP_OK);
        }
    }
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_DIM); index++) {
        if (!dims[index].decided_by) {
            return unbound(replay, &dims[index]);
        }
        rp_replay_stage(replay, &dims[index], (uint64_t)replay->sizes.dims[index]);
    }
    return RP_OK;
}

static rp_status decide_sizes(rp_replay *replay) {
    replay->checked = false;
    RP_TRY(decide_dims(replay));
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_RANGE); index++) {
        const rp_replay_slot *range = &replay->slots[RP_SLOT_RANGE][index];
        if (!range->has_value) {
            return unbound(replay, range);
        }
        replay->starts_hold &= replay->sizes.starts[index] == (int64_t)range->value;
        replay->sizes.starts[index] = (int64_t)range->value;
    }
    if (!replay->dims_hold || !replay->starts_hold) {
        replay->outputs_typed &= replay->dims_hold;
        replay->starts_hold = false;
        RP_TRY(rp_sizes_check(replay->ir, &replay->sizes, !replay->dims_hold));
        replay->dims_hold = true;
        replay->starts_hold = true;
    }
    return RP_OK;
}

static bool has_constant_shape(const rp_type *type) {
    bool constant = true;
    for (int axis = 0; axis < type->rank; axis++) {
        constant &= rp_extent_is_constant(type->shape[axis]);
    }
    return constant;
}

/* The sizes are decided, unless the state's shape is constant. */
static rp_status fill_state(rp_replay *replay, rp_replay_slot *slot) {
    const rp_type *declared = rp_replay_slot_type(replay, slot);
    slot->type = (rp_tensor_type){declared->dtype, rp_sizes_shape(&replay->sizes, declared)};
    uint64_t element = rp_bits_from_double(declared->dtype, slot->declared->initial);
    rp_tensor *tensor = NULL;
    RP_TRY(rp_tensor_fill(replay->device, &slot->type, element, &tensor));
    rp_replay_attach(replay, slot, tensor, &slot->type);
    return RP_OK;
}

rp_status rp_replay_require_tensor(rp_replay *replay, rp_replay_slot *slot) {
    if (slot->tensor) {
        return RP_OK;
    }
    if (!slot->declared->has_initial) {
        return unbound(replay, slot);
    }
    if (!has_constant_shape(rp_replay_slot_type(replay, slot))) {
        RP_TRY(rp_replay_blame(slot, decide_sizes(replay)));
    }
    return fill_state(replay, slot);
}

static rp_status require_values(const rp_replay *replay, rp_slot_kind kind) {
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
        const rp_replay_slot *slot = &replay->slots[kind][index];
        if (!slot->has_value && !slot->declared->has_initial) {
            return unbound(replay, slot);
        }
    }
    return RP_OK;
}

/* An extent that is a longer expression decides no dim, so it is checked only here. */
static rp_status check_shapes(const rp_replay *replay, rp_slot_kind kind) {
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
        const rp_replay_slot *slot = &replay->slots[kind][index];
        if (slot->tensor) {
            RP_TRY(rp_ir_check_tensor(replay->ir, &replay->sizes, kind, index, slot->type.dtype,
                                      &slot->type.shape));
        }
    }
    return RP_OK;
}

rp_status rp_replay_check(rp_replay *replay) {
    uint64_t type_changes = atomic_load(&replay->device->type_changes);
    if (replay->checked && replay->type_changes == type_changes) {
        return RP_OK;
    }
    RP_TRY(require_values(replay, RP_SLOT_INPUT));
    RP_TRY(require_values(replay, RP_SLOT_STATE));
    RP_TRY(require_values(replay, RP_SLOT_SCALAR));
    RP_TRY(require_values(replay, RP_SLOT_COMMUNICATOR));
    RP_TRY(decide_sizes(replay));
    RP_TRY(check_shapes(replay, RP_SLOT_INPUT));
    RP_TRY(check_shapes(replay, RP_SLOT_STATE));
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_STATE); index++) {
        rp_replay_slot *slot = &replay->slots[RP_SLOT_STATE][index];
        RP_TRY(slot->tensor ? RP_OK : fill_state(replay, slot));
    }
    replay->checked = true;
    replay->type_changes = type_changes;
    return RP_OK;
}
