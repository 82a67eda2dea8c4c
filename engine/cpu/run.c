/* One replay: bind, run the stages before the commit point, look at the checks, run the rest. */
#include "engine/cpu/instance.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "compiler/tiling.h"
#include "engine/cpu/call.h"
#include "engine/cpu/machine.h"

typedef struct runner {
    rp_instance *instance;
    const rp_plan *plan;
    const rp_run *run;
    rp_pool *pool; /* NULL if it runs alone */
    bool adds_spans;
    int64_t start_ns; /* if it does */
    const rp_deadline
        *deadline; /* NULL while nothing may stop it, or if it is too short to need that */
    atomic_bool stopped;
} runner;

/* The start of a thread's scratch. */
typedef struct scratch_header {
    uint64_t kernels_own;
    const uint64_t *words; /* of the thread's last launch */
    rp_busy_span *span;    /* of that launch, if the run adds spans */
} scratch_header;

_Static_assert(sizeof(scratch_header) <= RP_SCRATCH_HEADER, "kernels use the rest of the scratch");

static void *scratch_of(const runner *r, int thread) {
    return (char *)r->run->workspace + thread * r->instance->scratch_bytes;
}

static void fill_words(const runner *r) {
    uint64_t *words = r->instance->words;
    for (uint32_t i = 0; i < r->plan->launches.count; i++) {
        rp_frame_fill_words(&r->instance->frame, &r->plan->launches.items[i], words);
        words += rp_launch_word_count(&r->plan->launches.items[i]);
    }
}

static void bind(const runner *r) {
    rp_instance *instance = r->instance;
    instance->random[0] = r->run->random.seed;
    instance->random[1] = r->run->random.counter;
    rp_frame_bind(&instance->frame, r->run,
                  (rp_frame_places){.scalars = (char *)r->run->scalars,
                                    .random = (char *)instance->random,
                                    .intermediates = scratch_of(r, instance->threads)});
    fill_words(r);
    for (int thread = 0; thread < instance->threads && instance->items.count > 0; thread++) {
        *(scratch_header *)scratch_of(r, thread) = (scratch_header){0};
    }
}

static void run_in_slices(runner *r, const rp_item *item, void *scratch) {
    for (int64_t first = item->first_task, end = 0; first < item->end_task; first = end) {
        if (rp_deadline_has_passed(r->deadline)) {
            r->stopped = true;
            return;
        }
        end = first + rp_min_i64(item->tasks_per_slice, item->end_task - first);
        item->function(item->words, first, end, scratch);
    }
}

static void run_item(void *context, uint32_t number, int thread) {
    runner *r = context;
    const rp_item *item = &r->instance->items.items[number];
    scratch_header *scratch = scratch_of(r, thread);
    if (scratch->words != item->words) {
        *scratch = (scratch_header){.words = item->words};
    }
    if (r->deadline) {
        run_in_slices(r, item, scratch);
    } else {
        item->function(item->words, item->first_task, item->end_task, scratch);
    }
}

static rp_busy_span *start_span(const runner *r, uint32_t step, int thread) {
    return rp_spans_add(r->run->timing,
                        (rp_busy_span){step, (uint32_t)thread, rp_now_ns() - r->start_ns, 0});
}

/* The items of one launch that a thread runs in a row make one span. */
static void time_item(void *context, uint32_t number, int thread) {
    const runner *r = context;
    const rp_item *item = &r->instance->items.items[number];
    scratch_header *scratch = scratch_of(r, thread);
    if (scratch->words != item->words) {
        *scratch = (scratch_header){0, item->words, start_span(r, item->launch, thread)};
    }
    run_item(context, number, thread);
    scratch->span->end_ns = rp_now_ns() - r->start_ns;
}

static inline __attribute__((always_inline)) void
run_stages_with(runner *r, uint32_t first, uint32_t end, void (*run)(void *, uint32_t, int)) {
    for (const rp_stage *stage = r->instance->stages + first; stage < r->instance->stages + end;
         stage++) {
        if (r->pool && stage->shares) {
            rp_pool_run(r->pool, (rp_job){run, r, stage->shares});
            continue;
        }
        for (uint32_t item = stage->first_item; item < stage->end_item; item++) {
            run(r, item, 0);
        }
    }
}

static void run_stages(runner *r, uint32_t first, uint32_t end) {
    if (r->adds_spans) {
        run_stages_with(r, first, end, time_item);
    } else {
        run_stages_with(r, first, end, run_item);
    }
}

static bool run_call(const runner *r, uint32_t number) {
    rp_busy_span *span = r->adds_spans ? start_span(r, r->plan->launches.count + number, 0) : NULL;
    bool succeeded = rp_cpu_call(r->instance, r->run, &r->plan->calls.items[number]);
    if (span) {
        span->end_ns = rp_now_ns() - r->start_ns;
    }
    return succeeded;
}

/* Returns whether no call failed. */
static bool run_up_to_commit(runner *r) {
    bool succeeded = true;
    uint32_t done = 0;
    for (uint32_t i = 0; i < r->plan->calls.count; i++) {
        const rp_call_step *call = &r->plan->calls.items[i];
        run_stages(r, done, call->stage);
        done = call->stage;
        r->stopped |= rp_deadline_has_passed(r->deadline);
        succeeded &= !r->stopped && run_call(r, i);
    }
    run_stages(r, done, r->plan->commit);
    return succeeded;
}

static bool checks_hold(const runner *r) {
    const rp_frame *frame = &r->instance->frame;
    bool hold = true;
    for (uint32_t i = 0; i < r->plan->checks.count; i++) {
        rp_check check = r->plan->checks.items[i];
        rp_fault fault =
            rp_frame_fault(frame, check, *(const uint64_t *)frame->addresses[check.buffer]);
        if (rp_check_has_failed(fault)) {
            r->run->report(r->run->context, fault);
            hold = false;
        }
    }
    return hold;
}

static rp_status finish(void *context) {
    runner *r = context;
    run_stages(r, r->plan->commit, r->plan->stage_count);
    return r->stopped ? rp_deadline_check(r->deadline) : RP_OK;
}

static rp_status finish_elsewhere(void *context) {
    fill_words(context);
    return finish(context);
}

/* A guess takes a cycle for a nanosecond. */
static double cycles_allowed(const rp_deadline *deadline) {
    return (double)deadline->limit_ms * 1e6;
}

/* State must not stay half written. Stages that write it go on to their end if that is near, and
 * else are worth a copy of it. */
static rp_status commit(runner *r) {
    rp_frame *frame = &r->instance->frame;
    if (!r->deadline || !rp_frame_commits_state(frame)) {
        return finish(r);
    }
    if (!r->run->joint && r->instance->cycles_after_commit > cycles_allowed(r->deadline) / 8) {
        return rp_frame_finish_or_undo(frame, rp_host_medium(), finish, r);
    }
    rp_deadline until_abandoned = {.end_ns = INT64_MAX, .abandoned = r->deadline->abandoned};
    r->deadline = &until_abandoned;
    rp_status status = finish(r);
    r->deadline = NULL;
    return status;
}

static rp_status run_bound(runner *r) {
    bool called = run_up_to_commit(r);
    RP_TRY(r->stopped ? rp_deadline_check(r->deadline) : RP_OK);
    return rp_run_commits(r->run, !checks_hold(r) || !called)
               ? commit(r)
               : rp_frame_finish_on_copies(&r->instance->frame, rp_host_medium(), finish_elsewhere,
                                           r);
}

static runner lone_runner(rp_instance *instance, const rp_run *run) {
    return (runner){.instance = instance, .plan = instance->frame.plan, .run = run};
}

rp_status rp_cpu_run(rp_instance *instance, const rp_run *run) {
    rp_pool *pool = instance->program->cpu->pool;
    runner r = lone_runner(instance, run);
    if (run->deadline && (instance->cycles > RP_SLICE_CYCLES || r.plan->calls.count > 0)) {
        r.deadline = run->deadline;
    }
    /* Nothing can stop a task that has started, or a commit that the ranks have agreed on. */
    double allowed = r.deadline ? cycles_allowed(r.deadline) : 0;
    if (r.deadline && (instance->longest_task_cycles > allowed ||
                       (run->joint && instance->cycles_after_commit > allowed))) {
        return rp_deadline_error(r.deadline);
    }
    if (run->timing) {
        r.start_ns = rp_now_ns();
        r.adds_spans = rp_spans_begin(run->timing, &instance->frame,
                                      (size_t)instance->items.count + r.plan->calls.count);
    }
    r.pool = instance->threads > 1 && rp_pool_try_borrow(pool) ? pool : NULL;
    rp_float_mode mode = rp_float_mode_reset();
    bind(&r);
    rp_status status = run_bound(&r);
    rp_float_mode_restore(mode);
    if (r.pool) {
        rp_pool_give_back(pool);
    }
    return status;
}

void rp_cpu_step_bind(rp_instance *instance, const rp_run *run) {
    runner r = lone_runner(instance, run);
    bind(&r);
}

void rp_cpu_step_launch(rp_instance *instance, const rp_run *run, uint32_t number) {
    runner r = lone_runner(instance, run);
    const rp_launch *launches = r.plan->launches.items;
    const uint64_t *words = instance->words;
    for (uint32_t i = 0; i < number; i++) {
        words += rp_launch_word_count(&launches[i]);
    }
    const rp_stage *stage = &instance->stages[launches[number].stage];
    rp_float_mode mode = rp_float_mode_reset();
    for (uint32_t item = stage->first_item; item < stage->end_item; item++) {
        if (instance->items.items[item].words == words) {
            run_item(&r, item, 0);
        }
    }
    rp_float_mode_restore(mode);
}

bool rp_cpu_step_checks_hold(rp_instance *instance, const rp_run *run) {
    runner r = lone_runner(instance, run);
    return checks_hold(&r);
}
