/* Copies a step's tensors from the device, and hands them to the audit. */
#include "capture/replay.h"
#include "engine/audit/step.h"
#include "graph/print.h"

typedef struct inquiry {
    rp_replay *replay;
    rp_audit *audit;
    rp_arena arena;
    rp_array *bound[RP_SLOT_OUTPUT + 1]; /* inputs and state */
    rp_step step;
} inquiry;

/* A server may answer anything, and the audit indexes by the graph's types. */
static rp_status read_slot(rp_replay *replay, rp_replay_slot *slot, rp_array *out_array) {
    RP_TRY(rp_replay_read_slot(replay, slot, out_array));
    return rp_ir_check_tensor(replay->ir, &replay->sizes, slot->kind, slot->index, out_array->dtype,
                              &out_array->shape);
}

static rp_status read_slots(inquiry *q, rp_slot_kind kind, rp_array **out_arrays) {
    uint32_t count = rp_replay_slot_count(q->replay, kind);
    *out_arrays = RP_NEW(&q->arena, rp_array, count);
    for (uint32_t i = 0; i < count; i++) {
        RP_TRY(read_slot(q->replay, &q->replay->slots[kind][i], &(*out_arrays)[i]));
    }
    return RP_OK;
}

static void *const *addresses_of(inquiry *q, rp_slot_kind kind) {
    uint32_t count = rp_replay_slot_count(q->replay, kind);
    void **addresses = RP_NEW(&q->arena, void *, count);
    for (uint32_t i = 0; i < count; i++) {
        addresses[i] = q->bound[kind][i].data;
    }
    return addresses;
}

static rp_status read_bindings(inquiry *q) {
    rp_replay *replay = q->replay;
    RP_TRY(rp_replay_check(replay));
    /* An earlier failure must not pass for this step's. */
    RP_TRY(rp_device_sync(replay->device));
    RP_TRY(read_slots(q, RP_SLOT_INPUT, &q->bound[RP_SLOT_INPUT]));
    RP_TRY(read_slots(q, RP_SLOT_STATE, &q->bound[RP_SLOT_STATE]));
    uint64_t *scalars = RP_NEW(&q->arena, uint64_t, rp_replay_slot_count(replay, RP_SLOT_SCALAR));
    for (uint32_t i = 0; i < rp_replay_slot_count(replay, RP_SLOT_SCALAR); i++) {
        scalars[i] = replay->slots[RP_SLOT_SCALAR][i].value;
    }
    q->step.before = (rp_run){.sizes = &replay->sizes,
                              .inputs = addresses_of(q, RP_SLOT_INPUT),
                              .state = addresses_of(q, RP_SLOT_STATE),
                              .scalars = scalars};
    rp_client *client = replay->device->client;
    return client->api->random_state(client, &q->step.before.random);
}

/* A bad index or divisor is part of what is compared. Any other failure ends the audit. */
static rp_status take_step(inquiry *q) {
    RP_TRY(rp_replay_run(q->replay));
    rp_status status = rp_device_sync(q->replay->device);
    rp_code code = rp_status_code(status);
    if (code == RP_OUT_OF_RANGE || code == RP_DIVISION_BY_ZERO) {
        q->step.failure = status;
        return RP_OK;
    }
    RP_TRY(status);
    RP_TRY(read_slots(q, RP_SLOT_STATE, &q->step.after[RP_SLOT_STATE]));
    return read_slots(q, RP_SLOT_OUTPUT, &q->step.after[RP_SLOT_OUTPUT]);
}

static rp_status compare(void *context) {
    inquiry *q = context;
    const rp_device *device = q->replay->device;
    RP_TRY(read_bindings(q));
    RP_TRY(take_step(q));
    if (device->kind == RP_DEVICE_LOCAL) {
        RP_TRY(rp_audit_rerun(device->gate.session, &q->step, q->audit));
    }
    RP_TRY(q->audit->verdict ? RP_OK : rp_audit_results(&q->step, q->audit));
    return q->audit->verdict ? RP_OK : rp_audit_distance(&q->step, q->audit);
}

static rp_status find_nan(void *context) {
    inquiry *q = context;
    RP_TRY(read_bindings(q));
    return rp_audit_nan(&q->step, q->audit);
}

static void release_arrays(rp_array *arrays, uint32_t count) {
    for (uint32_t i = 0; arrays && i < count; i++) {
        rp_array_release(&arrays[i]);
    }
}

/* An audit evaluates each op several times, and knows only what the pure ones mean. */
static rp_status require_pure(const rp_ir *ir) {
    rp_value effect = rp_ir_first_effect(ir);
    if (effect != RP_NONE) {
        return rp_fail(RP_UNSUPPORTED, "%s has effects, so its graph cannot be audited",
                       rp_node_phrase(ir, effect).text);
    }
    return ir->slots[RP_SLOT_COMMUNICATOR].count == 0
               ? RP_OK
               : rp_fail(RP_UNSUPPORTED, "a graph with a communicator cannot be audited");
}

static rp_status inquire(rp_replay *replay, rp_status (*question)(void *), rp_audit *out_audit) {
    *out_audit = (rp_audit){0};
    RP_TRY(require_pure(replay->ir));
    inquiry q = {.replay = replay, .audit = out_audit, .step.graph = replay->graph};
    rp_status status = rp_arena_guard(&q.arena, question, &q);
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_OUTPUT; kind++) {
        release_arrays(q.bound[kind], rp_replay_slot_count(replay, kind));
        release_arrays(q.step.after[kind], rp_replay_slot_count(replay, kind));
    }
    rp_status_free(q.step.failure);
    rp_arena_release(&q.arena);
    return status;
}

rp_status rp_replay_audit(rp_replay *replay, rp_audit *out_audit) {
    RP_REQUIRE(replay);
    RP_REQUIRE(out_audit);
    return inquire(replay, compare, out_audit);
}

rp_status rp_replay_find_nan(rp_replay *replay, rp_audit *out_audit) {
    RP_REQUIRE(replay);
    RP_REQUIRE(out_audit);
    return inquire(replay, find_nan, out_audit);
}
