/* A steady run looks at slots, never at ops, and calls no allocator. */
#include "engine/replay.h"

#include "base/clock.h"
#include "engine/attach.h"
#include "engine/collective/joint_run.h"
#include "engine/damage.h"
#include "engine/replay_ranks.h"
#include "graph/print.h"

#include <inttypes.h>
#include <stdlib.h>

static rp_status allocate_slots(void *context) {
    rp_session_replay *replay = context;
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        replay->values[kind] = RP_NEW(&replay->arena, uint64_t, rp_slot_count(replay, kind));
        replay->bound[kind] = RP_NEW(&replay->arena, bool, rp_slot_count(replay, kind));
        replay->unbound_count += rp_slot_count(replay, kind);
    }
    for (rp_slot_kind kind = 0; kind < RP_TENSOR_SLOT_KINDS; kind++) {
        replay->addresses[kind] = RP_NEW(&replay->arena, void *, rp_slot_count(replay, kind));
    }
    for (rp_slot_kind kind = 0; kind < RP_OPERAND_SLOT_KINDS; kind++) {
        replay->operands[kind] = RP_NEW(&replay->arena, rp_operand, rp_slot_count(replay, kind));
    }
    if (rp_slot_count(replay, RP_SLOT_COMMUNICATOR) > 0) {
        rp_session *session = replay->session;
        replay->joint = rp_joint_run_create(replay->ir, session->programs->backend->medium,
                                            &session->abandoned, &replay->arena);
    }
    return RP_OK;
}

static rp_status take_quotas(rp_session *session, const rp_graph *graph) {
    RP_TRY(rp_quota_take(&session->tensors.handles, 1));
    rp_status status = rp_quota_take(&session->graphs.bytes, rp_graph_footprint(graph));
    rp_quota_give(&session->tensors.handles, status != RP_OK);
    return status;
}

rp_status rp_session_replay_create(rp_session *session, rp_known_graph *known,
                                   uint32_t donated_states, rp_session_replay **out_replay) {
    uint32_t states = known->graph->ir->slots[RP_SLOT_STATE].count;
    if (donated_states > states) {
        return rp_fail(RP_INVALID_ARGUMENT,
                       "%" PRIu32 " states are donated, but the graph has %" PRIu32, donated_states,
                       states);
    }
    rp_session_replay *replay = malloc(sizeof *replay);
    rp_status status = replay ? take_quotas(session, known->graph) : rp_out_of_memory();
    if (status) {
        free(replay);
        return status;
    }
    *replay = (rp_session_replay){.session = session,
                                  .known = known,
                                  .graph = rp_graph_retain(known->graph),
                                  .ir = known->graph->ir,
                                  .first_donated = states - donated_states};
    rp_graph_table_hold(&session->graphs, known);
    status = rp_arena_guard(&replay->arena, allocate_slots, replay);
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
        rp_quota_give(&replay->session->tensors.handles, 1);
        rp_quota_give(&replay->session->graphs.bytes, rp_graph_footprint(replay->graph));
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
    if (binding.index >= rp_slot_count(replay, kind)) {
        return rp_fail(RP_NOT_FOUND, "the graph has no %s number %" PRIu32 ": it has %" PRIu32,
                       rp_slot_kind_name(kind), binding.index, rp_slot_count(replay, kind));
    }
    if (kind == RP_SLOT_SCALAR) {
        const rp_type *type =
            rp_ir_type(replay->ir, rp_slot_at(replay, kind, binding.index)->value);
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
        first = rp_status_first(first, bind_slot(replay, execution->bindings[index]));
    }
    return first;
}

static rp_status check_all_bound(const rp_session_replay *replay) {
    for (rp_slot_kind kind = 0; replay->unbound_count > 0 && kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_slot_count(replay, kind); index++) {
            if (!replay->bound[kind][index]) {
                return rp_fail(RP_NOT_FOUND, "%s \"%s\" is not bound", rp_slot_kind_name(kind),
                               rp_slot_at(replay, kind, index)->name);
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

/* Running */

static rp_status reserve_workspace(rp_session *session, size_t size) {
    if (session->workspace && session->workspace->size >= size) {
        return RP_OK;
    }
    rp_block_release(session->workspace);
    session->workspace = NULL;
    return rp_status_prefix(rp_heap_create_block(&session->tensors.heap, size, &session->workspace),
                            "the graph's intermediate values");
}

static rp_status prepare(rp_session_replay *replay) {
    if (atomic_load_explicit(&replay->session->abandoned, memory_order_relaxed)) {
        return rp_fail(RP_UNAVAILABLE, "the session was abandoned before this run");
    }
    RP_TRY(check_all_bound(replay));
    return settle_sizes(replay);
}

/* Whether a fault would do nothing but claim bytes of the outputs, which can be done later. */
static bool can_wait_for_faults(const rp_session_replay *replay, const rp_damage *damage) {
    bool can = !damage->by_claim && !replay->joint &&
               replay->first_donated == rp_slot_count(replay, RP_SLOT_STATE);
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        can &= rp_slot_layout(replay, RP_SLOT_OUTPUT, index)->bytes > 0;
    }
    return can;
}

static void leave_pending(rp_session_replay *replay, rp_ticket *ticket) {
    rp_pending_run *pending = rp_pending_add(&replay->session->pending, ticket, replay->graph);
    for (uint32_t index = 0; index < rp_slot_count(replay, RP_SLOT_OUTPUT); index++) {
        rp_pending_add_output(pending, rp_slot_tensor(replay, RP_SLOT_OUTPUT, index)->allocation,
                              rp_slot_at(replay, RP_SLOT_OUTPUT, index)->value);
    }
}

static rp_status build(rp_session_replay *replay, rp_variant *variant) {
    rp_session *session = replay->session;
    int64_t start_ns = rp_now_ns();
    rp_deadline deadline =
        rp_deadline_start("compile_ms", session->compile_ms, &session->abandoned);
    session->built.deadline = session->compile_ms ? &deadline : NULL;
    rp_status status =
        rp_variant_build(variant, session->programs, replay->graph, replay->known, &session->built);
    session->built.deadline = NULL;
    if (session->profiler) {
        rp_profiler_note_compile(session->profiler, start_ns);
    }
    return status;
}

static rp_status attach_and_run(rp_session_replay *replay, rp_damage *damage, bool is_last) {
    rp_session *session = replay->session;
    const rp_backend_api *api = session->programs->backend->api;
    rp_pending_make_room(&session->pending);
    RP_TRY(rp_tensors_attach(replay));
    rp_variant *variant = replay->variants.items[0];
    if (!variant->instance) {
        RP_TRY(build(replay, variant));
    }
    RP_TRY(reserve_workspace(session, variant->workspace_bytes));

    rp_ticket *ticket = NULL;
    bool may_defer = api->redeem && is_last && can_wait_for_faults(replay, damage);
    rp_run run = {
        .sizes = &variant->sizes,
        .inputs = replay->addresses[RP_SLOT_INPUT],
        .state = replay->addresses[RP_SLOT_STATE],
        .outputs = replay->addresses[RP_SLOT_OUTPUT],
        .scalars = replay->values[RP_SLOT_SCALAR],
        .random = session->random,
        .workspace = session->workspace->data,
        .out_ticket = may_defer ? &ticket : NULL,
        .joint = replay->joint,
        .memory = &session->tensors.heap.bytes,
    };
    run.random.seed += replay->joint ? rp_joint_run_salt(replay->joint) : 0;
    rp_deadline deadline;
    if (session->run_ms) {
        deadline = rp_deadline_start("run_ms", session->run_ms, &session->abandoned);
        run.deadline = &deadline;
    }
    RP_TRY(rp_damage_watch(damage, &run));
    session->random.counter += replay->ir->draws;
    session->runs++;
    RP_TRY(session->profiler ? rp_profiler_run(session->profiler, variant, &run)
                             : api->run(variant->instance, &run));
    if (ticket) {
        leave_pending(replay, ticket);
    }
    return RP_OK;
}

/* A run that claims leave nothing of is skipped, whatever else is amiss. */
static rp_status run_or_skip(rp_session_replay *replay, rp_damage *damage, bool is_last) {
    if (rp_operands_find(replay)) {
        RP_TRY(rp_damage_foresee(damage));
    }
    rp_status status = prepare(replay);
    if (damage->skipped) {
        rp_status_free(status);
        return RP_OK;
    }
    return status ? status : attach_and_run(replay, damage, is_last);
}

/* Consumes `status`, which keeps it from running. The other ranks must hear even of that. */
static rp_status run_jointly(rp_session_replay *replay, rp_damage *damage, rp_status status) {
    status = rp_status_first(status, rp_replay_join_ranks(replay));
    rp_operands_find(replay);
    status = status ? status : prepare(replay);
    status = status ? status : rp_replay_check_ranks(replay);
    status = status ? status : attach_and_run(replay, damage, false);
    return rp_replay_part_from_ranks(replay, status);
}

/* Consumes `status`, likewise. Returns whether every result is good. Of the last run of a request,
 * that need not be known yet. */
static bool run_once(rp_session_replay *replay, rp_status status, bool is_last) {
    rp_damage damage = {.replay = replay};
    status = replay->joint ? run_jointly(replay, &damage, status)
             : status      ? status
                           : run_or_skip(replay, &damage, is_last);
    bool good = rp_damage_settle(&damage, status);
    rp_operands_release(replay);
    return good;
}

void rp_session_replay_execute(rp_session_replay *replay, const rp_execution *execution) {
    rp_status status = bind_slots(replay, execution);
    if (status && execution->repeat == 0) {
        rp_claim_release(rp_claim_create(&replay->session->failures, status));
        return;
    }
    for (uint64_t left = execution->repeat; left > 0 && run_once(replay, status, left == 1);
         left--) {
    }
}
