/* One replay: write the block, and launch one graph.
 *
 * That graph guards the state by itself, so the host need not know whether the checks held until
 * someone asks. Where it must know, or has a custom op or a collective to call, the plan is
 * launched in parts instead, and the host decides at the commit point as it does for a CPU. */
#include "engine/cuda/instance.h"

#include "base/clock.h"
#include "engine/cuda/call.h"
#include "engine/cuda/graphs.h"

typedef struct runner {
    rp_cuda_instance *instance;
    const rp_plan *plan;
    const rp_run *run;
    rp_medium *medium;
    rp_ticket *ticket; /* NULL if there are no checks, or once it has been handed on */
    bool faulted;
    rp_marking marking;
    int64_t device_ns; /* so far, if there is any marking */
} runner;

/* Binding */

static rp_status write_block(const runner *r) {
    rp_cuda_instance *instance = r->instance;
    for (uint32_t i = 0; i < instance->steps.count; i++) {
        const rp_cuda_step *step = &instance->steps.items[i];
        if (step->launch->kernel != RP_NONE) {
            uint64_t *words = instance->block + step->first_word;
            rp_frame_fill_words(&instance->frame, step->launch, words);
            words[step->launch->arguments.count - 1] -= (uint64_t)step->shift;
        }
    }
    return r->medium->write(r->medium, r->run->workspace, instance->block,
                            instance->block_words * sizeof(uint64_t));
}

static rp_status bind(runner *r) {
    rp_cuda_instance *instance = r->instance;
    const rp_run *run = r->run;
    char *block = run->workspace;
    if (r->plan->checks.count > 0) {
        RP_TRY(rp_ticket_take(&instance->program->cuda->tickets, &instance->frame, &r->ticket));
    }
    instance->block[RP_BLOCK_RANDOM] = run->random.seed;
    instance->block[RP_BLOCK_RANDOM + 1] = run->random.counter;
    for (uint32_t i = 0; i < instance->frame.ir->slots[RP_SLOT_SCALAR].count; i++) {
        instance->block[RP_BLOCK_SCALARS + i] = run->scalars[i];
    }
    rp_frame_bind(&instance->frame, run,
                  (rp_frame_places){.scalars = block + RP_BLOCK_SCALARS * sizeof(uint64_t),
                                    .random = block + RP_BLOCK_RANDOM * sizeof(uint64_t),
                                    .report = r->ticket ? rp_ticket_report(r->ticket) : NULL,
                                    .intermediates = block + instance->block_room});
    return write_block(r);
}

/* Timing */

static rp_status time_of_mark(const runner *r, size_t number, int64_t *out_ns) {
    float ms = 0;
    RP_TRY(RP_CU(cuEventElapsedTime, &ms, r->instance->marks[0], r->instance->marks[number]));
    *out_ns = r->device_ns + (int64_t)(1e6 * ms);
    return RP_OK;
}

static rp_status read_marks(runner *r, rp_stage_range range) {
    const rp_cuda_instance *instance = r->instance;
    RP_TRY(r->medium->wait(r->medium));
    for (size_t i = 0; r->marking == RP_MARK_STEPS && i < instance->steps.count; i++) {
        const rp_cuda_step *step = &instance->steps.items[i];
        if (rp_range_has(range, step)) {
            rp_busy_span span = {.step = (uint32_t)(step->launch - r->plan->launches.items),
                                 .track = (uint32_t)step->lane};
            RP_TRY(time_of_mark(r, 2 * i + 2, &span.start_ns));
            RP_TRY(time_of_mark(r, 2 * i + 3, &span.end_ns));
            rp_spans_add(r->run->timing, span);
        }
    }
    return time_of_mark(r, 1, &r->device_ns);
}

static rp_marking choose_marking(const runner *r) {
    size_t most = (size_t)r->instance->steps.count + r->plan->calls.count;
    return !r->run->timing                                             ? RP_MARK_NOTHING
           : rp_spans_begin(r->run->timing, &r->instance->frame, most) ? RP_MARK_STEPS
                                                                       : RP_MARK_ENDS;
}

/* Running */

static rp_status launch(runner *r, rp_stage_range range) {
    bool has_work = false;
    for (uint32_t i = 0; i < r->instance->steps.count && !has_work; i++) {
        has_work = rp_range_has(range, &r->instance->steps.items[i]);
    }
    if (!has_work) {
        return RP_OK;
    }
    RP_TRY(rp_graphs_launch(r->instance, range, r->run->workspace, r->marking));
    return r->marking == RP_MARK_NOTHING ? RP_OK : read_marks(r, range);
}

static rp_status run_whole(runner *r) {
    RP_TRY(launch(r, rp_range_of_all(r->plan)));
    if (r->ticket) {
        RP_TRY(rp_ticket_stamp(r->ticket));
        *r->run->out_ticket = r->ticket;
        r->ticket = NULL;
    }
    return RP_OK;
}

/* A call is timed on the host, up to the end of whatever its handler has queued. */
static rp_status call(runner *r, uint32_t number) {
    int64_t start_ns = r->marking == RP_MARK_NOTHING ? 0 : rp_now_ns();
    RP_TRY(rp_cuda_call(r->instance, r->run, &r->plan->calls.items[number], &r->faulted));
    if (r->marking == RP_MARK_NOTHING) {
        return RP_OK;
    }
    RP_TRY(r->medium->wait(r->medium));
    rp_busy_span span = {r->plan->launches.count + number, 0, r->device_ns,
                         r->device_ns + rp_now_ns() - start_ns};
    if (r->marking == RP_MARK_STEPS) {
        rp_spans_add(r->run->timing, span);
    }
    r->device_ns = span.end_ns;
    return RP_OK;
}

static void note_fault(void *context, rp_fault fault) {
    runner *r = context;
    r->faulted = true;
    r->run->report(r->run->context, fault);
}

static rp_status await_verdict(runner *r) {
    RP_TRY(rp_ticket_stamp(r->ticket));
    rp_ticket *ticket = r->ticket;
    r->ticket = NULL;
    return rp_ticket_redeem(ticket, note_fault, r);
}

/* Whatever the verdict was. */
static rp_status commit(runner *r) {
    if (r->faulted && r->plan->guard != RP_NONE) {
        RP_TRY(r->medium->write(r->medium, r->instance->frame.addresses[r->plan->guard],
                                &(uint8_t){1}, 1));
    }
    return launch(r, rp_range_before_call(r->plan, r->plan->calls.count + 1));
}

static rp_status commit_elsewhere(void *context) {
    RP_TRY(write_block(context));
    return commit(context);
}

static rp_status run_in_parts(runner *r) {
    for (uint32_t i = 0; i < r->plan->calls.count; i++) {
        RP_TRY(launch(r, rp_range_before_call(r->plan, i)));
        RP_TRY(call(r, i));
    }
    RP_TRY(launch(r, rp_range_before_call(r->plan, r->plan->calls.count)));
    RP_TRY(r->ticket ? await_verdict(r) : RP_OK);
    return rp_run_commits(r->run, r->faulted)
               ? commit(r)
               : rp_frame_finish_on_copies(&r->instance->frame, r->medium, commit_elsewhere, r);
}

/* If the guard held the state back, an output that is read from there would be wrong. */
static bool needs_the_host(const runner *r) {
    return r->plan->calls.count > 0 || r->run->joint ||
           (r->ticket && (!r->run->out_ticket || r->plan->outputs_read_state));
}

rp_status rp_cuda_run(rp_instance *instance, const rp_run *run) {
    rp_cuda_instance *own = (rp_cuda_instance *)instance;
    const rp_cuda *cuda = own->program->cuda;
    runner r = {.instance = own, .plan = own->frame.plan, .run = run, .medium = cuda->base.medium};
    r.marking = choose_marking(&r);
    RP_TRY(rp_cuda_enter(&cuda->context));
    rp_status status = bind(&r);
    status = status ? status : needs_the_host(&r) ? run_in_parts(&r) : run_whole(&r);
    rp_ticket_give_back(r.ticket);
    if (run->timing) {
        run->timing->device_ns = r.device_ns;
    }
    return rp_cuda_leave(status);
}
