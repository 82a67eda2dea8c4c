/* Each group goes in the earliest stage that its dependences allow. Besides reading what others
 * computed, a group that writes state must follow the commit point, and all that read the old
 * value. Those two are wishes: where they close a cycle, the state is given up and goes by way of
 * the workspace, which costs a copy.
 *
 * The wait for a collective goes as late as it can: after all that can be done without it. */
#include "compiler/schedule.h"

#include "base/arithmetic.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

/* The commit point is one more step, which takes no time unless it launches a verdict. The waits
 * follow it. */
typedef struct step {
    rp_indices successors;
    rp_indices wishers; /* successors that only wish to be */
    uint32_t needs;     /* predecessors that have no stage yet */
    uint32_t wishes;
    uint32_t stage;
    uint32_t wait; /* the step after which its results are there; 0 if that is itself */
    bool queued;
} step;

typedef struct scheduler {
    const rp_fusion *fusion;
    rp_plan *plan;
    const rp_footprint *footprints;
    step *steps;
    uint32_t commit;
    uint32_t count;
    uint32_t next_wait;
    uint32_t stages;        /* so far */
    uint32_t *first_writer; /* by buffer */
    rp_indices queue;
} scheduler;

/* The slot, if the access is to state. */
static uint32_t state_of(const rp_fusion *f, const rp_access *access) {
    const rp_plan_buffer *buffer = &f->plan->buffers.items[access->buffer];
    return buffer->place == RP_PLACE_STATE ? buffer->slot : RP_NONE;
}

static bool reads_old_state(const rp_fusion *f, const rp_access *access) {
    return state_of(f, access) != RP_NONE && f->values[access->value].role == RP_ROLE_GIVEN;
}

rp_indices rp_find_races(const rp_fusion *f, const rp_lowered *lowered, rp_arena *arena) {
    const rp_kernel *kernel = &lowered->kernel;
    rp_indices races = {0};
    for (const rp_instruction *store = kernel->body.items;
         store < kernel->body.items + kernel->body.count; store++) {
        const rp_access *written =
            store->kind == RP_DO_STORE ? &lowered->accesses.items[store->immediate] : NULL;
        uint32_t state = written ? state_of(f, written) : RP_NONE;
        for (uint32_t i = 0; state != RP_NONE && i < kernel->body.count; i++) {
            const rp_instruction *load = rp_kernel_at(kernel, i);
            const rp_access *read =
                load->kind == RP_DO_LOAD ? &lowered->accesses.items[load->immediate] : NULL;
            if (read && state_of(f, read) == state &&
                (load->operands[0] != store->operands[0] ||
                 read->byte_offset != written->byte_offset || kernel->kind == RP_KERNEL_SCATTER ||
                 kernel->kind == RP_KERNEL_ATTENTION)) {
                RP_PUSH(arena, &races, state);
            }
        }
    }
    return races;
}

static void follow(scheduler *s, uint32_t first, uint32_t then) {
    RP_PUSH(s->fusion->arena, &s->steps[first].successors, then);
    s->steps[then].needs++;
}

static void need(scheduler *s, uint32_t first, uint32_t then) {
    if (first != RP_NONE && first != then) {
        follow(s, s->steps[first].wait ? s->steps[first].wait : first, then);
    }
}

static uint32_t step_of(const scheduler *s, const rp_call_step *call) {
    return call->kind == RP_CALL_WAIT ? s->commit + 1 + call->exchange : call->group;
}

/* Calls start in order, and a custom op only once all before it are over. */
static void connect_calls(scheduler *s) {
    uint32_t latest = RP_NONE;
    uint32_t last_wait = RP_NONE;
    for (uint32_t i = 0; i < s->plan->calls.count; i++) {
        const rp_call_step *call = &s->plan->calls.items[i];
        if (latest != RP_NONE) {
            follow(s, latest, step_of(s, call));
        }
        if (last_wait != RP_NONE && call->kind != RP_CALL_START) {
            follow(s, last_wait, step_of(s, call));
        }
        if (call->kind == RP_CALL_WAIT) {
            last_wait = s->steps[call->group].wait = step_of(s, call);
        }
        latest = call->group;
    }
}

static void wish(scheduler *s, uint32_t first, uint32_t then) {
    if (then != RP_NONE && first != then) {
        RP_PUSH(s->fusion->arena, &s->steps[first].wishers, then);
        s->steps[then].wishes++;
    }
}

/* Only the first patch of a chain needs these wishes: the others follow it anyway. */
static void connect_writers(scheduler *s) {
    const rp_fusion *f = s->fusion;
    bool *is_check = RP_NEW(f->arena, bool, s->plan->buffers.count);
    for (uint32_t i = 0; i < s->plan->checks.count; i++) {
        is_check[s->plan->checks.items[i].buffer] = true;
    }
    for (rp_value value = 0; value < f->ir->nodes.count; value++) {
        const rp_placement *placed = &f->values[value];
        if (placed->role < RP_ROLE_ROOT || placed->buffer == RP_NONE) {
            continue;
        }
        if (placed->role == RP_ROLE_PATCH) {
            need(s, f->values[rp_ir_node(f->ir, value)->operands[0]].group, placed->group);
        }
        if (placed->is_done) {
            rp_value piece = rp_without_reshapes(f->ir, rp_ir_node(f->ir, value)->operands[1]);
            need(s, f->values[piece].group, placed->group);
        }
        if (is_check[placed->buffer] || placed->role == RP_ROLE_CALL) {
            need(s, placed->group, s->commit);
        }
        if (s->plan->buffers.items[placed->buffer].place == RP_PLACE_STATE &&
            s->first_writer[placed->buffer] == RP_NONE) {
            s->first_writer[placed->buffer] = placed->group;
            wish(s, s->commit, placed->group);
        }
    }
}

static void connect_readers(scheduler *s, uint32_t group) {
    const rp_fusion *f = s->fusion;
    const rp_accesses *accesses = &s->footprints[group].accesses;
    for (uint32_t i = 0; i < accesses->count; i++) {
        const rp_access *access = &accesses->items[i];
        if (reads_old_state(f, access)) {
            wish(s, group, s->first_writer[access->buffer]);
        } else if (access->value != RP_NONE) {
            need(s, f->values[access->value].group, group);
        }
    }
}

static void enqueue_if_ready(scheduler *s, uint32_t number) {
    step *next = &s->steps[number];
    if (number <= s->commit && !next->queued && next->needs == 0 && next->wishes == 0) {
        next->queued = true;
        RP_PUSH(s->fusion->arena, &s->queue, number);
    }
}

static uint32_t stage_after(const scheduler *s, uint32_t number) {
    return s->steps[number].stage + (number != s->commit || s->plan->guard != RP_NONE);
}

static void release_successors(scheduler *s, uint32_t number) {
    const step *done = &s->steps[number];
    uint32_t end = stage_after(s, number);
    s->stages = (uint32_t)rp_max_i64(s->stages, end);
    for (uint32_t i = 0; i < done->successors.count + done->wishers.count; i++) {
        bool needed = i < done->successors.count;
        uint32_t then =
            needed ? done->successors.items[i] : done->wishers.items[i - done->successors.count];
        step *next = &s->steps[then];
        next->stage = next->stage > end ? next->stage : end;
        next->needs -= needed;
        next->wishes -= !needed && next->wishes > 0;
        enqueue_if_ready(s, then);
    }
}

static bool enqueue_wait(scheduler *s) {
    if (s->next_wait == s->count || s->steps[s->next_wait].needs > 0) {
        return false;
    }
    s->steps[s->next_wait].stage = s->stages;
    RP_PUSH(s->fusion->arena, &s->queue, s->next_wait++);
    return true;
}

/* Lets the first group go that only wishes hold back, and gives up its state. A copy from the
 * workspace is never on a cycle, so it is passed over. */
static void break_cycle(scheduler *s, bool *staged) {
    for (uint32_t group = 0; group < s->commit; group++) {
        step *held = &s->steps[group];
        if (held->queued || held->needs > 0 ||
            s->fusion->values[s->fusion->groups.items[group].anchor].alone) {
            continue;
        }
        const rp_accesses *accesses = &s->footprints[group].accesses;
        for (uint32_t i = 0; i < accesses->count; i++) {
            uint32_t state = state_of(s->fusion, &accesses->items[i]);
            if (state != RP_NONE && accesses->items[i].written) {
                staged[state] = true;
            }
        }
        held->wishes = 0;
        enqueue_if_ready(s, group);
        return;
    }
    assert(!"groups form a cycle");
}

static bool assign_stages(scheduler *s, bool *staged) {
    bool in_place = true;
    for (uint32_t group = 0; group < s->commit; group++) {
        const rp_indices *races = &s->footprints[group].races;
        for (uint32_t i = 0; i < races->count; i++) {
            staged[races->items[i]] = true;
            in_place = false;
        }
    }
    for (uint32_t number = 0; number <= s->commit; number++) {
        enqueue_if_ready(s, number);
    }
    for (uint32_t done = 0; done < s->count; done++) {
        if (done == s->queue.count && !enqueue_wait(s)) {
            break_cycle(s, staged);
            in_place = false;
        }
        release_successors(s, s->queue.items[done]);
    }
    return in_place;
}

static int compare_calls(const void *left, const void *right) {
    const rp_call_step *a = left;
    const rp_call_step *b = right;
    return a->stage != b->stage ? (a->stage > b->stage) - (a->stage < b->stage)
                                : (a->kind > b->kind) - (a->kind < b->kind);
}

static void sort_calls(scheduler *s) {
    rp_call_step *calls = s->plan->calls.items;
    for (uint32_t i = 0; i < s->plan->calls.count; i++) {
        calls[i].stage = s->steps[step_of(s, &calls[i])].stage;
    }
    if (calls) {
        qsort(calls, s->plan->calls.count, sizeof *calls, compare_calls);
    }
}

/* Those of one stage keep their order. */
static void sort_launches(scheduler *s) {
    rp_plan *plan = s->plan;
    rp_arena *arena = s->fusion->arena;
    plan->commit = stage_after(s, s->commit);
    plan->stage_count = s->stages;
    uint32_t *starts = RP_NEW(arena, uint32_t, plan->stage_count + 1);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        rp_launch *launch = &plan->launches.items[i];
        launch->stage = s->steps[launch->group].stage;
        starts[launch->stage + 1]++;
    }
    for (uint32_t stage = 0; stage < plan->stage_count; stage++) {
        starts[stage + 1] += starts[stage];
    }
    rp_launch *sorted = RP_NEW(arena, rp_launch, plan->launches.capacity);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        sorted[starts[plan->launches.items[i].stage]++] = plan->launches.items[i];
    }
    plan->launches.items = sorted;
}

static void keep_alive(rp_plan *plan, bool *seen, uint32_t number, uint32_t stage) {
    rp_plan_buffer *buffer = &plan->buffers.items[number];
    buffer->first_stage = seen[number] && buffer->first_stage < stage ? buffer->first_stage : stage;
    buffer->last_stage = buffer->last_stage > stage ? buffer->last_stage : stage;
    seen[number] = true;
    if (buffer->place == RP_PLACE_PART) {
        keep_alive(plan, seen, buffer->slot, stage);
    }
}

static void set_lifetimes(rp_plan *plan, rp_arena *arena) {
    bool *seen = RP_NEW(arena, bool, plan->buffers.count);
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        for (uint32_t j = 0; j < launch->arguments.count; j++) {
            keep_alive(plan, seen, launch->arguments.items[j].buffer, launch->stage);
        }
    }
    for (uint32_t i = 0; i < plan->calls.count; i++) {
        const rp_call_step *call = &plan->calls.items[i];
        for (uint32_t j = 0; j < call->buffers.count; j++) {
            keep_alive(plan, seen, call->buffers.items[j], call->stage);
        }
        keep_alive(plan, seen, call->skip, call->stage);
        keep_alive(plan, seen, call->failed, call->stage);
    }
    for (uint32_t i = 0; i < plan->checks.count; i++) {
        rp_plan_buffer *buffer = &plan->buffers.items[plan->checks.items[i].buffer];
        buffer->last_stage = buffer->last_stage > plan->commit ? buffer->last_stage : plan->commit;
    }
}

static bool outputs_read_state(const scheduler *s) {
    const rp_plan *plan = s->plan;
    bool *from_state = RP_NEW(s->fusion->arena, bool, plan->buffers.count);
    bool reached = false;
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        if (launch->stage < plan->commit) {
            continue;
        }
        const rp_accesses *accesses = &s->footprints[launch->group].accesses;
        bool reads = false;
        for (uint32_t j = 0; j < accesses->count; j++) {
            reads |= !accesses->items[j].written && from_state[accesses->items[j].buffer];
        }
        for (const rp_access *to = accesses->items; to < accesses->items + accesses->count; to++) {
            rp_place place = plan->buffers.items[to->buffer].place;
            from_state[to->buffer] |= to->written && (reads || place == RP_PLACE_STATE);
            reached |= from_state[to->buffer] && place == RP_PLACE_OUTPUT;
        }
    }
    return reached;
}

bool rp_schedule(const rp_fusion *fusion, const rp_footprint *footprints, bool *staged) {
    rp_plan *plan = fusion->plan;
    scheduler s = {
        .fusion = fusion, .plan = plan, .footprints = footprints, .commit = fusion->groups.count};
    s.next_wait = s.commit + 1;
    s.count = s.next_wait + fusion->exchange_count;
    s.steps = RP_NEW(fusion->arena, step, s.count);
    s.first_writer = RP_NEW(fusion->arena, uint32_t, plan->buffers.count);
    memset(s.first_writer, 0xff, plan->buffers.count * sizeof *s.first_writer);
    connect_calls(&s);
    connect_writers(&s);
    for (uint32_t group = 0; group < s.commit; group++) {
        connect_readers(&s, group);
    }
    if (!assign_stages(&s, staged)) {
        return false;
    }
    sort_calls(&s);
    sort_launches(&s);
    set_lifetimes(plan, fusion->arena);
    plan->outputs_read_state = outputs_read_state(&s);
    return true;
}
