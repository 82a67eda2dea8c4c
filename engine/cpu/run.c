/* One replay: bind, run the stages before the commit point, look at the checks, run the rest. */
#include "engine/cpu/instance.h"

#include "compiler/tiling.h"
#include "engine/cpu/call.h"
#include "engine/cpu/machine.h"

#include <stdlib.h>
#include <string.h>

typedef struct runner {
    rp_instance *instance;
    const rp_plan *plan;
    const rp_run *run;
    rp_pool *pool; /* NULL if it runs alone */
} runner;

/* The start of a thread's scratch. */
typedef struct scratch_header {
    uint64_t kernels_own;
    const uint64_t *words; /* of the thread's last launch */
} scratch_header;

_Static_assert(sizeof(scratch_header) <= RP_SCRATCH_HEADER, "kernels use the rest of the scratch");

static void *scratch_of(const runner *r, int thread) {
    return (char *)r->run->workspace + thread * r->instance->scratch_bytes;
}

static char *address_of(const runner *r, uint32_t number) {
    const rp_plan_buffer *buffer = &r->plan->buffers.items[number];
    switch (buffer->place) {
    case RP_PLACE_INPUT:
        return r->run->inputs[buffer->slot];
    case RP_PLACE_STATE:
        return r->run->state[buffer->slot];
    case RP_PLACE_OUTPUT:
        return r->run->outputs[buffer->slot];
    case RP_PLACE_SCALAR:
        return (char *)&r->run->scalars[buffer->slot];
    case RP_PLACE_RANDOM:
        return (char *)r->instance->random;
    default:
        return (char *)scratch_of(r, r->instance->threads) + r->instance->offsets[number];
    }
}

/* A word that stays the same stays in the other cores' caches. */
static void set_word(uint64_t *word, uint64_t value) {
    if (*word != value) {
        *word = value;
    }
}

static void fill_words(const runner *r) {
    const rp_instance *instance = r->instance;
    uint64_t *word = instance->words;
    for (uint32_t i = 0; i < r->plan->launches.count; i++) {
        const rp_launch *launch = &r->plan->launches.items[i];
        for (uint32_t j = 0; j < launch->arguments.count; j++) {
            rp_argument argument = launch->arguments.items[j];
            set_word(word++, (uintptr_t)instance->addresses[argument.buffer] +
                                 (uint64_t)rp_extent_value(instance->values, argument.byte_offset));
        }
        for (uint32_t j = 0; j < launch->parameters.count; j++) {
            set_word(word++,
                     (uint64_t)rp_extent_value(instance->values, launch->parameters.items[j]));
        }
    }
}

static void bind(const runner *r) {
    rp_instance *instance = r->instance;
    const rp_sizes *sizes = r->run->sizes;
    size_t start_bytes = instance->program->graph->ir->slots[RP_SLOT_RANGE].count * sizeof(int64_t);
    if (start_bytes > 0 && memcmp(instance->starts, sizes->starts, start_bytes) != 0) {
        memcpy(instance->starts, sizes->starts, start_bytes);
        rp_expressions_evaluate(r->plan->expressions.items, r->plan->expressions.count, sizes->dims,
                                sizes->starts, instance->values);
    }
    instance->random[0] = r->run->random.seed;
    instance->random[1] = r->run->random.counter;
    for (uint32_t i = 0; i < r->plan->buffers.count; i++) {
        instance->addresses[i] = address_of(r, i);
    }
    fill_words(r);
    for (int thread = 0; thread < instance->threads && instance->items.count > 0; thread++) {
        *(scratch_header *)scratch_of(r, thread) = (scratch_header){0};
    }
}

static void run_item(void *context, uint32_t number, int thread) {
    const runner *r = context;
    const rp_item *item = &r->instance->items.items[number];
    scratch_header *scratch = scratch_of(r, thread);
    if (scratch->words != item->words) {
        *scratch = (scratch_header){0, item->words};
    }
    item->function(item->words, item->first_task, item->end_task, scratch);
}

static void run_stages(runner *r, uint32_t first, uint32_t end) {
    for (const rp_stage *stage = r->instance->stages + first; stage < r->instance->stages + end;
         stage++) {
        if (r->pool && stage->shares) {
            rp_pool_run(r->pool, (rp_job){run_item, r, stage->shares});
            continue;
        }
        for (uint32_t item = stage->first_item; item < stage->end_item; item++) {
            run_item(r, item, 0);
        }
    }
}

/* Returns whether no custom op failed. */
static bool run_up_to_commit(runner *r) {
    bool succeeded = true;
    uint32_t done = 0;
    for (uint32_t i = 0; i < r->plan->calls.count; i++) {
        const rp_call_step *call = &r->plan->calls.items[i];
        run_stages(r, done, call->stage);
        done = call->stage;
        succeeded &= rp_cpu_call(r->instance, r->run, call);
    }
    run_stages(r, done, r->plan->commit);
    return succeeded;
}

static bool checks_hold(const runner *r) {
    bool hold = true;
    for (uint32_t i = 0; i < r->plan->checks.count; i++) {
        rp_check check = r->plan->checks.items[i];
        uint64_t witness = *(const uint64_t *)r->instance->addresses[check.buffer];
        if (witness >= (uint64_t)rp_extent_value(r->instance->values, check.limit)) {
            r->run->report(r->run->context,
                           (rp_fault){.node = check.source, .index = (int64_t)witness});
            hold = false;
        }
    }
    return hold;
}

static bool is_used_after_commit(const runner *r, uint32_t number, rp_place place) {
    const rp_plan_buffer *buffer = &r->plan->buffers.items[number];
    return buffer->place == place && buffer->last_stage >= r->plan->commit;
}

/* After a fault, the outputs that come after the commit point are computed on copies of the state.
 */
static rp_status finish_on_copies(runner *r) {
    rp_instance *instance = r->instance;
    bool outputs_remain = false;
    for (uint32_t i = 0; i < r->plan->buffers.count; i++) {
        outputs_remain |= is_used_after_commit(r, i, RP_PLACE_OUTPUT);
    }
    if (!outputs_remain) {
        return RP_OK;
    }
    bool copied = true;
    for (uint32_t i = 0; i < r->plan->buffers.count; i++) {
        if (is_used_after_commit(r, i, RP_PLACE_STATE)) {
            size_t size =
                (size_t)rp_extent_value(instance->values, r->plan->buffers.items[i].bytes);
            char *copy = malloc(size + 1);
            instance->addresses[i] = copy ? memcpy(copy, instance->addresses[i], size) : NULL;
            copied &= copy != NULL;
        }
    }
    if (copied) {
        fill_words(r);
        run_stages(r, r->plan->commit, r->plan->stage_count);
    }
    for (uint32_t i = 0; i < r->plan->buffers.count; i++) {
        free(is_used_after_commit(r, i, RP_PLACE_STATE) ? instance->addresses[i] : NULL);
    }
    return copied ? RP_OK : rp_out_of_memory();
}

rp_status rp_cpu_run(rp_instance *instance, const rp_run *run) {
    rp_pool *pool = instance->program->cpu->pool;
    runner r = {instance, &instance->program->plan, run,
                instance->threads > 1 && rp_pool_try_borrow(pool) ? pool : NULL};
    rp_float_mode mode = rp_float_mode_reset();
    rp_status status = RP_OK;
    bind(&r);
    bool called = run_up_to_commit(&r);
    if ((checks_hold(&r) && called) || rp_run_commits_anyway(run)) {
        run_stages(&r, r.plan->commit, r.plan->stage_count);
    } else {
        status = finish_on_copies(&r);
    }
    rp_float_mode_restore(mode);
    if (r.pool) {
        rp_pool_give_back(pool);
    }
    return status;
}

static runner lone_runner(rp_instance *instance, const rp_run *run) {
    return (runner){instance, &instance->program->plan, run, NULL};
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
        words += launches[i].arguments.count + launches[i].parameters.count;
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
