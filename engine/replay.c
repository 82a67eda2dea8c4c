/* A steady run looks at each slot once and calls no allocator.
 *
 * Overlapping bindings need no search. A run first takes a reference to every buffer that it only
 * reads, and it writes only to buffers that have a single reference. So state that is also an input
 * is copied, and an output that is also an input gets new memory, just as if an alias held them. */
#include "engine/replay.h"

#include "engine/fault.h"
#include "engine/variant.h"
#include "graph/print.h"

#include <assert.h>
#include <inttypes.h>
#include <stdlib.h>

struct rp_session_replay {
    rp_session *session;
    rp_known_graph *known;
    rp_graph *graph;
    const rp_ir *ir;
    rp_arena arena;

    /* By kind and slot number. */
    uint64_t *values[RP_SLOT_KINDS];
    bool *bound[RP_SLOT_KINDS];
    void **addresses[RP_TENSOR_SLOT_KINDS];
    size_t unbound_count;

    rp_variants variants;
    bool sizes_settled; /* the first variant has the bound dims and starts, and they hold */

    rp_buffer **held; /* what the present run only reads */
    size_t held_count;
};

static uint32_t slot_count(const rp_session_replay *replay, rp_slot_kind kind) {
    return replay->ir->slots[kind].count;
}

static const rp_slot *slot_at(const rp_session_replay *replay, rp_slot_kind kind, uint32_t index) {
    return &replay->ir->slots[kind].items[index];
}

static bool is_updated(const rp_session_replay *replay, uint32_t state) {
    return slot_at(replay, RP_SLOT_STATE, state)->update != RP_NONE;
}

static rp_stored_tensor *tensor_at(const rp_session_replay *replay, rp_slot_kind kind,
                                   uint32_t index) {
    return rp_tensor_table_find(&replay->session->tensors, replay->values[kind][index]);
}

static rp_status blame_slot(rp_status status, const rp_session_replay *replay, rp_slot_kind kind,
                            uint32_t index) {
    return status ? rp_status_prefix(status, "%s \"%s\"", rp_slot_kind_name(kind),
                                     slot_at(replay, kind, index)->name)
                  : RP_OK;
}

static rp_status allocate_slots(void *context) {
    rp_session_replay *replay = context;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        replay->values[kind] = RP_NEW(&replay->arena, uint64_t, slot_count(replay, kind));
        replay->bound[kind] = RP_NEW(&replay->arena, bool, slot_count(replay, kind));
        replay->unbound_count += slot_count(replay, kind);
    }
    for (rp_slot_kind kind = 0; kind < RP_TENSOR_SLOT_KINDS; kind++) {
        replay->addresses[kind] = RP_NEW(&replay->arena, void *, slot_count(replay, kind));
    }
    replay->held = RP_NEW(&replay->arena, rp_buffer *, replay->unbound_count);
    return RP_OK;
}

rp_status rp_session_replay_create(rp_session *session, rp_known_graph *known,
                                   rp_session_replay **out_replay) {
    rp_session_replay *replay = malloc(sizeof *replay);
    if (!replay) {
        return rp_out_of_memory();
    }
    *replay = (rp_session_replay){.session = session,
                                  .known = known,
                                  .graph = rp_graph_retain(known->graph),
                                  .ir = known->graph->ir};
    rp_graph_table_hold(&session->graphs, known);
    rp_status status = rp_arena_guard(&replay->arena, allocate_slots, replay);
    if (status) {
        rp_session_replay_release(replay);
        return status;
    }
    *out_replay = replay;
    return RP_OK;
}

void rp_session_replay_release(rp_session_replay *replay) {
    if (replay) {
        rp_variants_release(&replay->variants, replay->session->programs);
        rp_graph_table_let_go(&replay->session->graphs, replay->known);
        rp_graph_release(replay->graph);
        rp_arena_release(&replay->arena);
        free(replay);
    }
}

/* Bindings */

static rp_status bind_slot(rp_session_replay *replay, rp_binding binding) {
    rp_slot_kind kind = binding.kind;
    if ((unsigned)kind >= RP_SLOT_KINDS) {
        return rp_fail(RP_INVALID_ARGUMENT, "%u is not a kind of slot", (unsigned)kind);
    }
    if (binding.index >= slot_count(replay, kind)) {
        return rp_fail(RP_NOT_FOUND, "the graph has no %s number %" PRIu32 ": it has %" PRIu32,
                       rp_slot_kind_name(kind), binding.index, slot_count(replay, kind));
    }
    if (kind == RP_SLOT_SCALAR) {
        const rp_type *type = rp_ir_type(replay->ir, slot_at(replay, kind, binding.index)->value);
        binding.value = rp_bits_wrap(type->dtype, binding.value);
    } else if (kind == RP_SLOT_DIM || kind == RP_SLOT_RANGE) {
        replay->sizes_settled = false;
    }
    replay->unbound_count -= !replay->bound[kind][binding.index];
    replay->bound[kind][binding.index] = true;
    replay->values[kind][binding.index] = binding.value;
    return RP_OK;
}

/* The sender will not repeat the good bindings of a bad request, so they all take effect. */
static rp_status bind_slots(rp_session_replay *replay, const rp_execution *execution) {
    rp_status first = RP_OK;
    for (size_t index = 0; index < execution->binding_count; index++) {
        rp_status status = bind_slot(replay, execution->bindings[index]);
        if (first) {
            rp_status_free(status);
        } else {
            first = status;
        }
    }
    return first;
}

static rp_status check_all_bound(const rp_session_replay *replay) {
    for (rp_slot_kind kind = 0; replay->unbound_count > 0 && kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < slot_count(replay, kind); index++) {
            if (!replay->bound[kind][index]) {
                return rp_fail(RP_NOT_FOUND, "%s \"%s\" is not bound", rp_slot_kind_name(kind),
                               slot_at(replay, kind, index)->name);
            }
        }
    }
    return RP_OK;
}

static rp_status settle_sizes(rp_session_replay *replay) {
    if (!replay->sizes_settled) {
        RP_TRY(rp_variants_select(&replay->variants, replay->session->programs, replay->ir,
                                  (const int64_t *)replay->values[RP_SLOT_DIM],
                                  (const int64_t *)replay->values[RP_SLOT_RANGE]));
        replay->sizes_settled = true;
    }
    return RP_OK;
}

/* From ids to addresses */

static bool has_layout(const rp_stored_tensor *tensor, const rp_layout *layout) {
    bool same =
        tensor->layout.dtype == layout->dtype && tensor->layout.shape.rank == layout->shape.rank;
    for (int axis = 0; same && axis < layout->shape.rank; axis++) {
        same = tensor->layout.shape.extents[axis] == layout->shape.extents[axis];
    }
    return same;
}

/* The tensor of an input or a state, if it has content of the slot's type. */
static rp_stored_tensor *usable_tensor(const rp_session_replay *replay, rp_slot_kind kind,
                                       uint32_t index) {
    rp_stored_tensor *tensor = tensor_at(replay, kind, index);
    const rp_layout *layout = &replay->variants.items[0]->layouts[kind][index];
    return tensor && tensor->buffer && has_layout(tensor, layout) ? tensor : NULL;
}

static rp_status explain_unusable(const rp_session_replay *replay, rp_slot_kind kind,
                                  uint32_t index) {
    const rp_stored_tensor *tensor = tensor_at(replay, kind, index);
    if (!tensor) {
        return blame_slot(rp_tensor_missing(replay->values[kind][index]), replay, kind, index);
    }
    rp_status status = tensor->claim
                           ? rp_status_copy(tensor->claim->cause)
                           : rp_ir_check_tensor(replay->ir, &replay->variants.items[0]->sizes, kind,
                                                index, tensor->layout.dtype, &tensor->layout.shape);
    assert(status);
    return status;
}

static void mark_use(const rp_session_replay *replay, rp_stored_tensor *tensor, rp_slot_kind kind,
                     uint32_t index) {
    tensor->use = (rp_tensor_use){replay->session->tensors.stamp, kind, index};
}

static bool is_marked(const rp_session_replay *replay, const rp_stored_tensor *tensor) {
    return tensor && tensor->use.stamp == replay->session->tensors.stamp;
}

static rp_status explain_conflict(const rp_session_replay *replay, rp_tensor_use earlier,
                                  rp_slot_kind kind, uint32_t index) {
    return rp_fail(RP_INVALID_ARGUMENT,
                   "%s \"%s\" and %s \"%s\" are bound to one tensor, which cannot hold both",
                   rp_slot_kind_name(earlier.kind),
                   slot_at(replay, earlier.kind, earlier.index)->name, rp_slot_kind_name(kind),
                   slot_at(replay, kind, index)->name);
}

static rp_status attach_for_reading(rp_session_replay *replay, rp_slot_kind kind, uint32_t index) {
    rp_stored_tensor *tensor = usable_tensor(replay, kind, index);
    if (!tensor) {
        return explain_unusable(replay, kind, index);
    }
    if (kind == RP_SLOT_STATE) {
        mark_use(replay, tensor, kind, index);
    }
    replay->held[replay->held_count++] = rp_buffer_retain(tensor->buffer);
    replay->addresses[kind][index] = tensor->buffer->data;
    return RP_OK;
}

static rp_status attach_for_update(rp_session_replay *replay, uint32_t index) {
    const rp_slot_kind kind = RP_SLOT_STATE;
    rp_stored_tensor *tensor = usable_tensor(replay, kind, index);
    if (!tensor) {
        return explain_unusable(replay, kind, index);
    }
    if (is_marked(replay, tensor) && is_updated(replay, tensor->use.index)) {
        return explain_conflict(replay, tensor->use, kind, index);
    }
    mark_use(replay, tensor, kind, index);
    RP_TRY(blame_slot(rp_tensor_table_unshare(&replay->session->tensors, tensor), replay, kind,
                      index));
    replay->addresses[kind][index] = tensor->buffer->data;
    return RP_OK;
}

static rp_status attach_output(rp_session_replay *replay, uint32_t index) {
    const rp_slot_kind kind = RP_SLOT_OUTPUT;
    rp_stored_tensor *tensor = tensor_at(replay, kind, index);
    if (is_marked(replay, tensor)) {
        return explain_conflict(replay, tensor->use, kind, index);
    }
    rp_status status =
        rp_tensor_table_renew(&replay->session->tensors, replay->values[kind][index],
                              &replay->variants.items[0]->layouts[kind][index], &tensor);
    RP_TRY(blame_slot(status, replay, kind, index));
    mark_use(replay, tensor, kind, index);
    replay->addresses[kind][index] = tensor->buffer->data;
    return RP_OK;
}

static rp_status attach_tensors(rp_session_replay *replay) {
    replay->session->tensors.stamp++;
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_INPUT); index++) {
        RP_TRY(attach_for_reading(replay, RP_SLOT_INPUT, index));
    }
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_STATE); index++) {
        RP_TRY(is_updated(replay, index) ? RP_OK
                                         : attach_for_reading(replay, RP_SLOT_STATE, index));
    }
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_STATE); index++) {
        RP_TRY(is_updated(replay, index) ? attach_for_update(replay, index) : RP_OK);
    }
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_OUTPUT); index++) {
        RP_TRY(attach_output(replay, index));
    }
    return RP_OK;
}

static void detach_tensors(rp_session_replay *replay) {
    while (replay->held_count > 0) {
        rp_buffer_release(replay->held[--replay->held_count]);
    }
}

/* Failures */

/* Consumes the claim. An id that is also bound to state keeps its content. */
static void claim_outputs(rp_session_replay *replay, rp_claim *claim) {
    rp_tensor_table *tensors = &replay->session->tensors;
    tensors->stamp++;
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_STATE); index++) {
        rp_stored_tensor *tensor = tensor_at(replay, RP_SLOT_STATE, index);
        if (tensor) {
            mark_use(replay, tensor, RP_SLOT_STATE, index);
        }
    }
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_OUTPUT); index++) {
        if (!is_marked(replay, tensor_at(replay, RP_SLOT_OUTPUT, index))) {
            rp_tensor_table_claim(tensors, replay->values[RP_SLOT_OUTPUT][index], claim);
        }
    }
    rp_claim_release(claim);
}

/* What a run passes on if an input or a state of it is claimed; else NULL. */
static rp_claim *inherit_claim(const rp_session_replay *replay) {
    for (rp_slot_kind kind = RP_SLOT_INPUT; kind <= RP_SLOT_STATE; kind++) {
        for (uint32_t index = 0; index < slot_count(replay, kind); index++) {
            const rp_stored_tensor *tensor = tensor_at(replay, kind, index);
            if (tensor && tensor->claim) {
                return rp_claim_pass_on(tensor->claim, "graph %.8s (%s \"%.48s\")",
                                        rp_graph_id_format(replay->graph->id).text,
                                        rp_slot_kind_name(kind),
                                        slot_at(replay, kind, index)->name);
            }
        }
    }
    return NULL;
}

static bool updates_state(const rp_session_replay *replay) {
    bool updates = false;
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_STATE); index++) {
        updates |= is_updated(replay, index);
    }
    return updates;
}

/* Consumes `error`. A run that needs a claimed tensor is skipped, whatever else is amiss. */
static void fail_or_skip(rp_session_replay *replay, rp_status error) {
    rp_claim *claim = inherit_claim(replay);
    if (!claim) {
        claim_outputs(replay, rp_claim_create(&replay->session->failures, error));
        return;
    }
    rp_status_free(error);
    /* State carries no claim, so nothing else would tell of the update that did not happen. */
    if (updates_state(replay)) {
        rp_claim_reopen(claim);
    }
    claim_outputs(replay, claim);
}

/* One bad label fails both a gather and its gradient, so all faults of a run share one root. */
static void claim_spoiled_outputs(rp_session_replay *replay, const rp_faults *faults) {
    rp_session *session = replay->session;
    const rp_sizes *sizes = &replay->variants.items[0]->sizes;
    uint32_t *causes = rp_faults_spread(faults, replay->ir);
    if (!causes) {
        claim_outputs(replay, rp_claim_create(&session->failures, rp_out_of_memory()));
        return;
    }
    rp_claim *first =
        rp_claim_create(&session->failures, rp_fault_describe(replay->ir, sizes, faults->items[0]));
    for (uint32_t index = 0; index < slot_count(replay, RP_SLOT_OUTPUT); index++) {
        uint32_t cause = causes[slot_at(replay, RP_SLOT_OUTPUT, index)->value];
        if (cause != RP_NONE) {
            rp_claim *claim = rp_claim_with_cause(
                first, rp_fault_describe(replay->ir, sizes, faults->items[cause]));
            rp_tensor_table_claim(&session->tensors, replay->values[RP_SLOT_OUTPUT][index], claim);
            rp_claim_release(claim);
        }
    }
    rp_claim_release(first);
    free(causes);
}

/* Running */

static rp_status reserve_workspace(rp_session *session, size_t size) {
    if (session->workspace && session->workspace->size >= size) {
        return RP_OK;
    }
    rp_buffer_release(session->workspace);
    session->workspace = NULL;
    return rp_status_prefix(rp_buffer_create(session->tensors.memory, size, &session->workspace),
                            "the graph's intermediate values");
}

static rp_status attach_and_run(rp_session_replay *replay, rp_faults *faults) {
    rp_session *session = replay->session;
    if (atomic_load_explicit(&session->abandoned, memory_order_relaxed)) {
        return rp_fail(RP_UNAVAILABLE, "the session was abandoned before this run");
    }
    RP_TRY(check_all_bound(replay));
    RP_TRY(settle_sizes(replay));
    RP_TRY(attach_tensors(replay));
    rp_variant *variant = replay->variants.items[0];
    if (!variant->instance) {
        RP_TRY(rp_variant_build(variant, session->programs, replay->graph, replay->known,
                                &session->built));
    }
    RP_TRY(reserve_workspace(session, variant->workspace_bytes));

    const rp_run run = {
        .sizes = &variant->sizes,
        .inputs = replay->addresses[RP_SLOT_INPUT],
        .state = replay->addresses[RP_SLOT_STATE],
        .outputs = replay->addresses[RP_SLOT_OUTPUT],
        .scalars = replay->values[RP_SLOT_SCALAR],
        .random = session->random,
        .workspace = session->workspace->data,
        .report = rp_faults_add,
        .context = faults,
    };
    session->random.counter += replay->ir->draws;
    session->runs++;
    return session->programs->backend->api->run(variant->instance, &run);
}

/* Returns whether the run succeeded. */
static bool run_once(rp_session_replay *replay) {
    rp_faults faults = {0};
    rp_status status = attach_and_run(replay, &faults);
    detach_tensors(replay);
    if (status) {
        fail_or_skip(replay, status);
    } else if (faults.count > 0 || faults.incomplete) {
        claim_spoiled_outputs(replay, &faults);
    } else {
        return true;
    }
    rp_faults_release(&faults);
    return false;
}

void rp_session_replay_execute(rp_session_replay *replay, const rp_execution *execution) {
    rp_status status = bind_slots(replay, execution);
    if (status) {
        rp_claim *claim = rp_claim_create(&replay->session->failures, status);
        if (execution->repeat > 0) {
            claim_outputs(replay, claim);
        } else {
            rp_claim_release(claim);
        }
        return;
    }
    uint64_t left = execution->repeat;
    while (left > 0 && run_once(replay)) {
        left--;
    }
}
