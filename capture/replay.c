/* Making a replay, and binding its slots by name. */
#include "capture/replay.h"

#include "capture/communicator.h"
#include "graph/print.h"

#include <math.h>
#include <stdlib.h>

static rp_status allocate_slots(void *context) {
    rp_replay *replay = context;
    size_t total = 0;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        uint32_t count = rp_replay_slot_count(replay, kind);
        replay->slots[kind] = RP_NEW(&replay->arena, rp_replay_slot, count);
        for (uint32_t index = 0; index < count; index++) {
            replay->slots[kind][index] = (rp_replay_slot){
                .kind = kind, .index = index, .declared = &replay->ir->slots[kind].items[index]};
        }
        total += count;
    }
    replay->changes = RP_NEW(&replay->arena, rp_replay_slot *, total);
    replay->bindings = RP_NEW(&replay->arena, rp_binding, total);
    return rp_sizes_create(replay->ir, &replay->sizes);
}

rp_status rp_replay_create(rp_device *device, rp_graph *graph, rp_replay **out_replay) {
    RP_REQUIRE(device);
    RP_REQUIRE(graph);
    RP_REQUIRE(out_replay);
    rp_replay *replay = malloc(sizeof *replay);
    if (!replay) {
        return rp_out_of_memory();
    }
    *replay = (rp_replay){.ir = graph->ir};
    rp_status status = rp_arena_guard(&replay->arena, allocate_slots, replay);
    if (status) {
        rp_arena_release(&replay->arena);
        free(replay);
        return status;
    }
    replay->device = rp_device_retain(device);
    replay->graph = rp_graph_retain(graph);
    replay->id = rp_device_take_id(device);
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        rp_replay_stage(replay, &replay->slots[RP_SLOT_OUTPUT][index], rp_device_take_id(device));
    }
    *out_replay = replay;
    return RP_OK;
}

/* A device that cannot be reached frees all this when the session ends. */
static void release_on_device(const rp_replay *replay) {
    rp_client *client = replay->device->client;
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        rp_status_free(client->api->release(client, replay->slots[RP_SLOT_OUTPUT][index].value));
    }
    rp_status_free(client->api->release_replay(client, replay->id));
    rp_status_free(client->api->release_graph(client, replay->graph->id));
}

void rp_replay_release(rp_replay *replay) {
    if (!replay) {
        return;
    }
    if (replay->started) {
        release_on_device(replay);
    }
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_STATE; kind++) {
        for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
            rp_tensor_release(replay->slots[kind][index].tensor);
        }
    }
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_COMMUNICATOR); index++) {
        rp_communicator_release(replay->slots[RP_SLOT_COMMUNICATOR][index].communicator);
    }
    rp_sizes_release(&replay->sizes);
    rp_arena_release(&replay->arena);
    rp_graph_release(replay->graph);
    rp_device_release(replay->device);
    free(replay);
}

rp_replay_slot *rp_replay_find(rp_replay *replay, const char *name) {
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        bool possible = kind != RP_SLOT_OUTPUT && rp_replay_slot_count(replay, kind) > 0;
        uint32_t index = possible ? rp_ir_find_slot(replay->ir, kind, name) : RP_NONE;
        if (index != RP_NONE) {
            return &replay->slots[kind][index];
        }
    }
    return NULL;
}

rp_status rp_replay_no_such_slot(const rp_replay *replay, const char *name, const char *wanted) {
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        if (rp_ir_find_slot(replay->ir, kind, name) != RP_NONE) {
            return rp_fail(RP_INVALID_ARGUMENT, "%s \"%s\" is no %s", rp_slot_kind_name(kind), name,
                           wanted);
        }
    }
    return rp_fail(RP_NOT_FOUND, "the graph has no %s named \"%s\"", wanted, name);
}

rp_status rp_replay_blame(const rp_replay_slot *slot, rp_status status) {
    return status ? rp_status_prefix(status, "%s \"%s\"", rp_slot_kind_name(slot->kind),
                                     slot->declared->name)
                  : RP_OK;
}

void rp_replay_stage(rp_replay *replay, rp_replay_slot *slot, uint64_t value) {
    if (!slot->unsent && (!slot->has_value || slot->value != value)) {
        slot->unsent = true;
        replay->changes[replay->change_count++] = slot;
    }
    slot->has_value = true;
    slot->value = value;
}

/* Tensors */

rp_status rp_replay_check_type(const rp_replay *replay, const rp_replay_slot *slot, rp_dtype dtype,
                               const rp_shape *shape) {
    if (slot->tensor && replay->checked && rp_tensor_type_equal(&slot->type, dtype, shape)) {
        return RP_OK;
    }
    size_t bytes = 0;
    RP_TRY(rp_replay_blame(slot, rp_array_measure(dtype, *shape, &bytes)));
    return rp_ir_check_tensor(replay->ir, NULL, slot->kind, slot->index, dtype, shape);
}

void rp_replay_attach(rp_replay *replay, rp_replay_slot *slot, rp_tensor *tensor,
                      const rp_tensor_type *type) {
    replay->checked &= rp_tensor_type_equal(&slot->type, type->dtype, &type->shape);
    rp_tensor_release(slot->tensor);
    slot->tensor = tensor;
    slot->tensor_is_own = false;
    rp_replay_stage(replay, slot, tensor->id);
}

static rp_status check_bindable(const rp_replay *replay, const rp_replay_slot *slot,
                                rp_tensor *tensor, rp_tensor_type *out_type) {
    RP_TRY(rp_replay_blame(slot, rp_tensor_require_handle(tensor)));
    if (tensor->device != replay->device) {
        return rp_replay_blame(slot,
                               rp_fail(RP_INVALID_ARGUMENT,
                                       "the tensor is on another device (%s) than the replay (%s)",
                                       tensor->device->name, replay->device->name));
    }
    rp_content content;
    RP_TRY(rp_replay_blame(slot, rp_tensor_content(tensor, &content)));
    *out_type = content.type;
    return rp_replay_check_type(replay, slot, out_type->dtype, &out_type->shape);
}

rp_status rp_replay_bind(rp_replay *replay, const char *name, rp_tensor *tensor) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    RP_REQUIRE(tensor);
    rp_replay_slot *slot = rp_replay_find(replay, name);
    if (!slot || !rp_replay_slot_takes_tensor(slot)) {
        return rp_replay_no_such_slot(replay, name, "input or state");
    }
    rp_tensor_type type = {0};
    RP_TRY(check_bindable(replay, slot, tensor, &type));
    rp_replay_attach(replay, slot, rp_tensor_retain(tensor), &type);
    return RP_OK;
}

rp_status rp_replay_adapt(const rp_replay *replay, const rp_replay_slot *slot,
                          const rp_array *array, rp_array *out_converted) {
    rp_dtype dtype = rp_replay_slot_type(replay, slot)->dtype;
    if (array->dtype == dtype) {
        return rp_replay_check_type(replay, slot, dtype, &array->shape);
    }
    rp_status wrong_shape = rp_replay_check_type(replay, slot, dtype, &array->shape);
    if (wrong_shape) {
        /* The message is to show the dtype that came. */
        rp_status_free(wrong_shape);
        return rp_replay_check_type(replay, slot, array->dtype, &array->shape);
    }
    rp_status status = rp_array_convert(array, dtype, out_converted);
    if (status) {
        status =
            rp_status_prefix(status, "expected %s, got %s",
                             rp_type_phrase(replay->ir, rp_replay_slot_type(replay, slot)).text,
                             rp_shape_format(array->dtype, &array->shape).text);
    }
    return rp_replay_blame(slot, status);
}

static rp_status write_slot(rp_replay *replay, rp_replay_slot *slot, const rp_array *array) {
    if (slot->tensor && (slot->tensor_is_own || slot->kind == RP_SLOT_STATE)) {
        return rp_replay_blame(slot, rp_tensor_write(slot->tensor, array));
    }
    rp_tensor *tensor = NULL;
    RP_TRY(rp_replay_blame(slot, rp_tensor_upload(replay->device, array, &tensor)));
    rp_replay_attach(replay, slot, tensor, &(rp_tensor_type){array->dtype, array->shape});
    slot->tensor_is_own = true;
    return RP_OK;
}

rp_status rp_replay_write(rp_replay *replay, const char *name, const rp_array *array) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    RP_REQUIRE(array);
    rp_replay_slot *slot = rp_replay_find(replay, name);
    if (!slot || !rp_replay_slot_takes_tensor(slot)) {
        return rp_replay_no_such_slot(replay, name, "input or state");
    }
    rp_array converted = {0};
    RP_TRY(rp_replay_adapt(replay, slot, array, &converted));
    rp_status status = write_slot(replay, slot, converted.data ? &converted : array);
    rp_array_release(&converted);
    return status;
}

/* The state of `source` with the name of `slot`, or NULL. */
static rp_replay_slot *namesake(rp_replay *source, const rp_replay_slot *slot) {
    uint32_t index = rp_ir_find_slot(source->ir, RP_SLOT_STATE, slot->declared->name);
    return index == RP_NONE ? NULL : &source->slots[RP_SLOT_STATE][index];
}

static rp_status check_shareable(rp_replay *replay, rp_replay *source) {
    bool any = false;
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_STATE); index++) {
        const rp_replay_slot *slot = &replay->slots[RP_SLOT_STATE][index];
        rp_replay_slot *shared = namesake(source, slot);
        if (shared) {
            rp_tensor_type type = {0};
            RP_TRY(rp_status_prefix(rp_replay_require_tensor(source, shared),
                                    "the replay to share state with"));
            RP_TRY(check_bindable(replay, slot, shared->tensor, &type));
            any = true;
        }
    }
    return any ? RP_OK : rp_fail(RP_NOT_FOUND, "the two graphs have no state in common");
}

rp_status rp_replay_share_state(rp_replay *replay, rp_replay *source) {
    RP_REQUIRE(replay);
    RP_REQUIRE(source);
    RP_TRY(check_shareable(replay, source));
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_STATE); index++) {
        rp_replay_slot *slot = &replay->slots[RP_SLOT_STATE][index];
        const rp_replay_slot *shared = namesake(source, slot);
        if (shared) {
            const rp_tensor_type type = rp_tensor_get_type(shared->tensor);
            rp_replay_attach(replay, slot, rp_tensor_retain(shared->tensor), &type);
        }
    }
    return RP_OK;
}

rp_status rp_replay_bind_communicator(rp_replay *replay, const char *name,
                                      rp_communicator *communicator) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    RP_REQUIRE(communicator);
    rp_replay_slot *slot = rp_replay_find(replay, name);
    if (!slot || slot->kind != RP_SLOT_COMMUNICATOR) {
        return rp_replay_no_such_slot(replay, name, "communicator");
    }
    if (communicator->device != replay->device) {
        return rp_replay_blame(slot, rp_fail(RP_INVALID_ARGUMENT,
                                             "it is of another session (%s) than the replay (%s)",
                                             communicator->device->name, replay->device->name));
    }
    rp_communicator_retain(communicator);
    rp_communicator_release(slot->communicator);
    slot->communicator = communicator;
    replay->checked = false;
    rp_replay_stage(replay, slot, communicator->id);
    return RP_OK;
}

/* Numbers */

rp_dtype rp_replay_number_dtype(const rp_replay *replay, const rp_replay_slot *slot) {
    return slot->kind == RP_SLOT_SCALAR ? rp_replay_slot_type(replay, slot)->dtype : RP_I64;
}

/* Holds every element of every dtype exactly, on x86-64 and on aarch64. */
static long double exact_value(rp_dtype dtype, uint64_t bits) {
    if (rp_dtype_is_float(dtype)) {
        return rp_bits_to_double(dtype, bits);
    }
    return dtype == RP_U64 ? (long double)bits : (long double)rp_bits_to_integer(dtype, bits);
}

rp_status rp_replay_convert(const rp_replay *replay, const rp_replay_slot *slot, rp_dtype dtype,
                            uint64_t bits, uint64_t *out_value) {
    rp_dtype target = rp_replay_number_dtype(replay, slot);
    if (rp_dtype_is_float(target)) {
        *out_value =
            dtype == target ? bits : rp_bits_from_double(target, rp_bits_to_double(dtype, bits));
        return RP_OK;
    }
    long double value = exact_value(dtype, bits);
    long double lowest =
        slot->kind == RP_SLOT_SCALAR ? exact_value(target, rp_bits_lowest(target)) : 0;
    long double highest = exact_value(target, rp_bits_highest(target));
    if (!(value >= lowest && value <= highest) || value != truncl(value)) {
        return rp_replay_blame(slot, rp_fail(RP_INVALID_ARGUMENT,
                                             "%.20Lg is not a whole number from %.0Lf to %.0Lf",
                                             value, lowest, highest));
    }
    *out_value = rp_bits_wrap(target, value < 0 ? (uint64_t)(int64_t)value : (uint64_t)value);
    return RP_OK;
}

void rp_replay_set_slot(rp_replay *replay, rp_replay_slot *slot, uint64_t value) {
    if (slot->kind != RP_SLOT_SCALAR && (!slot->is_set || slot->value != value)) {
        replay->checked = false;
    }
    slot->is_set = true;
    rp_replay_stage(replay, slot, value);
}

static rp_status set_number(rp_replay *replay, const char *name, rp_dtype dtype, uint64_t bits) {
    rp_replay_slot *slot = rp_replay_find(replay, name);
    if (!slot || !rp_replay_slot_takes_number(slot)) {
        return rp_replay_no_such_slot(replay, name, "scalar, dim or range");
    }
    uint64_t value = 0;
    RP_TRY(rp_replay_convert(replay, slot, dtype, bits, &value));
    rp_replay_set_slot(replay, slot, value);
    return RP_OK;
}

rp_status rp_replay_set(rp_replay *replay, const char *name, double value) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    return set_number(replay, name, RP_F64, rp_bits_from_double(RP_F64, value));
}

rp_status rp_replay_set_integer(rp_replay *replay, const char *name, int64_t value) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    return set_number(replay, name, RP_I64, (uint64_t)value);
}
