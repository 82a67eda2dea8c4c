/* A long launch is spread over all threads, in the same order as every other, so that a thread
 * tends to read what it wrote itself. A short one goes whole to the thread that has least to do.
 * How tasks are dealt out changes no result. */
#include "engine/cpu/instance.h"

#include "base/arithmetic.h"
#include "engine/cpu/perf_map.h"

#include <math.h>
#include <stdlib.h>

enum {
    SHARED_STAGE_CYCLES = 12000, /* below this, telling other threads costs more than they save */
    LEAST_ITEM_CYCLES = 4000,
    MOST_ITEMS = 16, /* of one launch for one thread: what is left to take from a slow one */
    PAGE = 4096,
    FLOPS_PER_CYCLE = 16,
};

typedef RP_VECTOR(rp_item) hand;

typedef struct dealer {
    rp_instance *instance;
    const rp_sizes *sizes;
    int threads;
    hand *hands;    /* by thread, for the stage at hand */
    double *cycles; /* likewise */
    int64_t workspace_bytes;
} dealer;

static int64_t value_of(const dealer *d, rp_extent extent) {
    return rp_frame_value(&d->instance->frame, extent);
}

static double cycles_of(const dealer *d, const rp_launch *launch) {
    return (double)value_of(d, launch->tasks) * launch->task_cycles;
}

static int idlest_thread(const dealer *d) {
    int idlest = 0;
    for (int thread = 1; thread < d->threads; thread++) {
        idlest = d->cycles[thread] < d->cycles[idlest] ? thread : idlest;
    }
    return idlest;
}

static int64_t part_of(int64_t whole, int64_t part, int64_t parts) {
    return whole / parts * part + whole % parts * part / parts;
}

/* Gives the tasks of a slice. The plan's own guess has a ceiling, and knows no dim that varies. */
static uint32_t add_to_guesses(const dealer *d, const rp_launch *launch, int64_t tasks) {
    rp_instance *instance = d->instance;
    int64_t flops = value_of(d, launch->flops);
    double cycles =
        fmax(cycles_of(d, launch), (flops < 0 ? 0x1p63 : (double)flops) / FLOPS_PER_CYCLE);
    double task_cycles = cycles / fmax((double)tasks, 1);
    instance->cycles += cycles;
    instance->cycles_after_commit += launch->stage >= instance->frame.plan->commit ? cycles : 0;
    instance->longest_task_cycles = fmax(instance->longest_task_cycles, task_cycles);
    return (uint32_t)(RP_SLICE_CYCLES / (task_cycles + 1)) + 1;
}

static void deal_launch(dealer *d, const rp_launch *launch, const uint64_t *words, int threads) {
    int64_t tasks = value_of(d, launch->tasks);
    uint32_t tasks_per_slice = tasks > 0 ? add_to_guesses(d, launch, tasks) : 0;
    double most = threads > 1 ? MOST_ITEMS * threads : 1;
    int64_t parts =
        rp_min_i64(tasks, (int64_t)fmin(cycles_of(d, launch) / LEAST_ITEM_CYCLES + 1, most));
    parts -= parts > threads ? parts % threads : 0;
    for (int64_t part = 0; part < parts; part++) {
        int thread = parts >= threads ? (int)(part * threads / parts) : idlest_thread(d);
        rp_item item = {d->instance->program->functions[launch->kernel],
                        words,
                        part_of(tasks, part, parts),
                        part_of(tasks, part + 1, parts),
                        (uint32_t)(launch - d->instance->frame.plan->launches.items),
                        tasks_per_slice};
        RP_PUSH(&d->instance->arena, &d->hands[thread], item);
        d->cycles[thread] += (double)(item.end_task - item.first_task) * launch->task_cycles;
    }
}

static rp_stage gather_hands(dealer *d, int threads) {
    rp_instance *instance = d->instance;
    uint32_t *shares = RP_NEW(&instance->arena, uint32_t, (size_t)threads + 1);
    shares[0] = instance->items.count;
    for (int thread = 0; thread < threads; thread++) {
        for (uint32_t i = 0; i < d->hands[thread].count; i++) {
            RP_PUSH(&instance->arena, &instance->items, d->hands[thread].items[i]);
        }
        shares[thread + 1] = instance->items.count;
        d->hands[thread].count = 0;
        d->cycles[thread] = 0;
    }
    bool shared = threads > 1 && shares[threads] - shares[0] > 1;
    instance->threads = shared ? threads : instance->threads;
    return (rp_stage){shares[0], shares[threads], shared ? shares : NULL};
}

static void deal_stages(dealer *d) {
    const rp_plan *plan = d->instance->frame.plan;
    const rp_launch *launch = plan->launches.items;
    const uint64_t *words = d->instance->words;
    for (uint32_t stage = 0; stage < plan->stage_count; stage++) {
        const rp_launch *end = launch;
        double cycles = 0;
        for (; end < plan->launches.items + plan->launches.count && end->stage == stage; end++) {
            cycles += cycles_of(d, end);
        }
        int threads = cycles < SHARED_STAGE_CYCLES ? 1 : d->threads;
        for (; launch < end; launch++) {
            deal_launch(d, launch, words, threads);
            words += rp_launch_word_count(launch);
        }
        d->instance->stages[stage] = gather_hands(d, threads);
    }
}

static rp_status instantiate(void *context) {
    dealer *d = context;
    rp_instance *instance = d->instance;
    rp_arena *arena = &instance->arena;
    const rp_plan *plan = &instance->program->executable.plan;
    RP_TRY(rp_frame_create(&instance->program->executable, d->sizes, arena, &instance->frame));
    size_t word_count = 0;
    for (const rp_launch *launch = plan->launches.items;
         launch < plan->launches.items + plan->launches.count; launch++) {
        word_count += rp_launch_word_count(launch);
        instance->scratch_bytes = rp_max_i64(instance->scratch_bytes,
                                             rp_round_up(value_of(d, launch->scratch_bytes), PAGE));
    }
    instance->words = RP_NEW(arena, uint64_t, word_count);
    instance->stages = RP_NEW(arena, rp_stage, plan->stage_count);
    d->hands = RP_NEW(arena, hand, (size_t)d->threads);
    d->cycles = RP_NEW(arena, double, (size_t)d->threads);
    deal_stages(d);
    bool fits =
        rp_checked_mul(instance->scratch_bytes, instance->threads, &d->workspace_bytes) &&
        rp_checked_add(d->workspace_bytes, instance->frame.buffer_bytes, &d->workspace_bytes);
    return fits ? RP_OK : rp_frame_too_large();
}

rp_status rp_cpu_instantiate(rp_program *program, const rp_sizes *sizes, rp_instance **out_instance,
                             size_t *out_workspace_bytes) {
    rp_instance *instance = malloc(sizeof *instance);
    if (!instance) {
        return rp_out_of_memory();
    }
    *instance = (rp_instance){.program = program, .threads = 1};
    dealer d = {.instance = instance, .sizes = sizes, .threads = program->cpu->threads};
    rp_status status = rp_arena_guard(&instance->arena, instantiate, &d);
    if (status) {
        rp_cpu_release_instance(instance);
        return status;
    }
    rp_perf_map_add(program);
    *out_instance = instance;
    *out_workspace_bytes = (size_t)d.workspace_bytes;
    return RP_OK;
}

void rp_cpu_release_instance(rp_instance *instance) {
    if (instance) {
        rp_arena_release(&instance->arena);
        free(instance);
    }
}
