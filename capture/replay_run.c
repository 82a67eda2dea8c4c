/* Submitting a replay's runs, and getting at their results. */
#include "capture/replay.h"

#include "base/dtype.h"
#include "capture/handle.h"
#include "capture/streams.h"

#include <stdlib.h>
#include <string.h>

static rp_status submit(rp_replay *replay, uint64_t count) {
    for (size_t index = 0; index < replay->change_count; index++) {
        const rp_replay_slot *slot = replay->changes[index];
        replay->bindings[index] = (rp_binding){slot->kind, slot->index, slot->value};
    }
    rp_client *client = replay->device->client;
    const rp_execution execution = {.replay = replay->id,
                                    .graph = replay->started ? NULL : &replay->graph->id,
                                    .bindings = replay->bindings,
                                    .binding_count = replay->change_count,
                                    .repeat = count};
    RP_TRY(replay->started ? client->api->execute(client, &execution)
                           : client->api->register_and_execute(client, replay->graph, &execution));
    replay->started = true;
    while (replay->change_count > 0) {
        replay->changes[--replay->change_count]->unsent = false;
    }
    return RP_OK;
}

static void recall_updated_state(const rp_replay *replay) {
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_STATE); index++) {
        const rp_replay_slot *slot = &replay->slots[RP_SLOT_STATE][index];
        if (slot->declared->update != RP_NONE) {
            rp_handle_recall_loans(rp_handle_of(slot->tensor));
        }
    }
}

static void type_outputs(rp_replay *replay) {
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        rp_replay_slot *slot = &replay->slots[RP_SLOT_OUTPUT][index];
        const rp_type *declared = rp_replay_slot_type(replay, slot);
        slot->type = (rp_tensor_type){declared->dtype, rp_sizes_shape(&replay->sizes, declared)};
    }
    replay->outputs_typed = true;
}

rp_status rp_replay_repeat(rp_replay *replay, uint64_t count) {
    RP_REQUIRE(replay);
    RP_TRY(rp_device_submit(replay->device));
    RP_TRY(rp_replay_check(replay));
    if (count == 0) {
        return RP_OK;
    }
    rp_streams_lock(replay->device);
    recall_updated_state(replay);
    rp_status status = submit(replay, count);
    rp_streams_unlock(replay->device);
    RP_TRY(status);
    if (!replay->outputs_typed) {
        type_outputs(replay);
    }
    return RP_OK;
}

rp_status rp_replay_run(rp_replay *replay) {
    RP_REQUIRE(replay);
    return rp_replay_repeat(replay, 1);
}

static rp_status bind_in_order(rp_replay *replay, const rp_array *inputs, const double *scalars) {
    for (uint32_t i = 0; inputs && i < rp_replay_slot_count(replay, RP_SLOT_INPUT); i++) {
        const char *name = replay->slots[RP_SLOT_INPUT][i].declared->name;
        RP_TRY(rp_replay_write(replay, name, &inputs[i]));
    }
    for (uint32_t i = 0; scalars && i < rp_replay_slot_count(replay, RP_SLOT_SCALAR); i++) {
        rp_replay_slot *slot = &replay->slots[RP_SLOT_SCALAR][i];
        uint64_t bits = rp_bits_from_double(RP_F64, scalars[i]);
        RP_TRY(rp_replay_convert(replay, slot, RP_F64, bits, &bits));
        rp_replay_set_slot(replay, slot, bits);
    }
    return RP_OK;
}

static rp_status run_and_start_reading(rp_replay *replay, rp_reading **out_reading) {
    RP_TRY(rp_replay_run(replay));
    return rp_replay_slot_count(replay, RP_SLOT_OUTPUT) > 0
               ? rp_replay_read_outputs(replay, out_reading)
               : rp_device_flush(replay->device);
}

rp_status rp_replay_submit(rp_replay *replay, const rp_array *inputs, const double *scalars,
                           rp_reading **out_reading) {
    RP_REQUIRE(replay);
    RP_REQUIRE(out_reading);
    *out_reading = NULL;
    RP_TRY(bind_in_order(replay, inputs, scalars));
    return run_and_start_reading(replay, out_reading);
}

static rp_status check_room(rp_replay *replay, const rp_array *outputs) {
    RP_TRY(rp_replay_check(replay));
    for (uint32_t i = 0; i < rp_replay_slot_count(replay, RP_SLOT_OUTPUT); i++) {
        RP_REQUIRE(outputs);
        const rp_replay_slot *slot = &replay->slots[RP_SLOT_OUTPUT][i];
        const rp_type *type = rp_replay_slot_type(replay, slot);
        const rp_tensor_type wanted = {type->dtype, rp_sizes_shape(&replay->sizes, type)};
        if (!rp_tensor_type_equal(&wanted, outputs[i].dtype, &outputs[i].shape) ||
            (!outputs[i].data && rp_array_count(&outputs[i]) > 0)) {
            return rp_replay_blame(slot,
                                   rp_fail(RP_INVALID_ARGUMENT, "it needs room for %s",
                                           rp_shape_format(wanted.dtype, &wanted.shape).text));
        }
    }
    return RP_OK;
}

/* A server could answer with other types than the graph's. */
static rp_status deliver(rp_array *results, const rp_array *outputs, size_t count) {
    bool agree = true;
    for (size_t i = 0; i < count; i++) {
        const rp_tensor_type wanted = {outputs[i].dtype, outputs[i].shape};
        agree &= rp_tensor_type_equal(&wanted, results[i].dtype, &results[i].shape);
        size_t size = rp_array_bytes(&results[i]);
        if (agree && size > 0) {
            memcpy(outputs[i].data, results[i].data, size);
        }
        rp_array_release(&results[i]);
    }
    return agree ? RP_OK : rp_fail(RP_PROTOCOL_ERROR, "an output came with another type");
}

rp_status rp_replay_call(rp_replay *replay, const rp_array *inputs, const double *scalars,
                         const rp_array *outputs) {
    RP_REQUIRE(replay);
    RP_TRY(bind_in_order(replay, inputs, scalars));
    RP_TRY(check_room(replay, outputs));
    size_t count = rp_replay_slot_count(replay, RP_SLOT_OUTPUT);
    if (count == 0) {
        RP_TRY(rp_replay_run(replay));
        return rp_device_sync(replay->device);
    }
    rp_array *results = malloc(count * sizeof *results);
    rp_reading *reading = NULL;
    rp_status status = results ? run_and_start_reading(replay, &reading) : rp_out_of_memory();
    status = status ? status : rp_reading_finish(reading, results);
    status = status ? status : deliver(results, outputs, count);
    free(results);
    return status;
}

/* Makes sure that the slot's value is the id of a tensor. */
static rp_status require_content(rp_replay *replay, rp_replay_slot *slot) {
    if (slot->kind != RP_SLOT_OUTPUT) {
        RP_TRY(rp_replay_require_tensor(replay, slot));
        return rp_tensor_submit(slot->tensor);
    }
    return replay->started ? RP_OK
                           : rp_fail(RP_NOT_FOUND, "output \"%s\" has no content before a run",
                                     slot->declared->name);
}

/* NULL if the name is that of no tensor. */
static rp_replay_slot *find_tensor_slot(rp_replay *replay, const char *name) {
    uint32_t index = rp_ir_find_slot(replay->ir, RP_SLOT_OUTPUT, name);
    rp_replay_slot *output = index == RP_NONE ? NULL : &replay->slots[RP_SLOT_OUTPUT][index];
    if (output && replay->started) {
        return output;
    }
    rp_replay_slot *slot = rp_replay_find(replay, name);
    return slot && rp_replay_slot_takes_tensor(slot) ? slot : output;
}

static rp_status find_content(rp_replay *replay, const char *name, rp_tensor_id *out_id,
                              rp_tensor_type *out_type) {
    rp_replay_slot *slot = find_tensor_slot(replay, name);
    if (!slot) {
        return rp_replay_no_such_slot(replay, name, "output, state or input");
    }
    RP_TRY(require_content(replay, slot));
    *out_id = slot->value;
    *out_type = slot->tensor ? rp_tensor_get_type(slot->tensor) : slot->type;
    return RP_OK;
}

rp_status rp_replay_read_slot(rp_replay *replay, rp_replay_slot *slot, rp_array *out_array) {
    RP_TRY(require_content(replay, slot));
    rp_client *client = replay->device->client;
    return client->api->read(client, slot->value, out_array);
}

rp_status rp_replay_get(rp_replay *replay, const char *name, rp_tensor **out_tensor) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    RP_REQUIRE(out_tensor);
    rp_tensor_id id = 0;
    rp_tensor_type type = {0};
    RP_TRY(find_content(replay, name, &id, &type));
    return rp_content_alias((rp_content){replay->device, id, type}, out_tensor);
}

rp_status rp_replay_read(rp_replay *replay, const char *name, rp_array *out_array) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    RP_REQUIRE(out_array);
    rp_tensor_id id = 0;
    rp_tensor_type type = {0};
    RP_TRY(find_content(replay, name, &id, &type));
    rp_client *client = replay->device->client;
    return client->api->read(client, id, out_array);
}

rp_status rp_replay_item(rp_replay *replay, const char *name, double *out_value) {
    RP_REQUIRE(replay);
    RP_REQUIRE(name);
    RP_REQUIRE(out_value);
    rp_tensor_id id = 0;
    rp_tensor_type type = {0};
    RP_TRY(find_content(replay, name, &id, &type));
    return rp_device_read_item(replay->device, id, &type, out_value);
}
