/* Measuring a replay. After a first step and a warm-up, rounds without and with the timing of
 * kernels take turns, so that both meet the same machine; of each kind the median round counts. */
#include "capture/profile.h"

#include "base/arithmetic.h"
#include "base/clock.h"
#include "base/text.h"
#include "capture/communicator.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUNDS = 3,
    WARM_UP_NS = 30000000,
    ROUND_NS = 100000000,
    LEAST_STEPS = 3,
    MOST_STEPS = 200,
};

typedef struct round_of_steps {
    int64_t ns;
    rp_timings *timings;
} round_of_steps;

typedef struct bench {
    rp_profile_options options;
    rp_device *device;
    rp_replay *copy;
    rp_array *inputs; /* by slot; without a dtype if there is none to upload */
    uint64_t steps_taken;
    round_of_steps first;
    round_of_steps rounds[2][ROUNDS]; /* by detail */
    rp_status no_roofline;
    rp_full_profile *profile;
} bench;

/* The copy */

/* An alias would do, but the first step would then pay for the copy. */
static rp_status copy_state(bench *b, const rp_replay_slot *slot) {
    rp_client *client = b->device->client;
    rp_content content;
    rp_tensor *copy = NULL;
    RP_TRY(rp_tensor_content(slot->tensor, &content));
    RP_TRY(rp_tensor_fill(b->device, &content.type, 0, &copy));
    rp_status status = client->api->copy(client, copy->id, content.id);
    status = status ? status : rp_replay_bind(b->copy, slot->declared->name, copy);
    rp_tensor_release(copy);
    return status;
}

static rp_status copy_slot(bench *b, rp_replay *replay, rp_replay_slot *slot) {
    rp_replay_slot *twin = &b->copy->slots[slot->kind][slot->index];
    if (slot->is_set) {
        rp_replay_set_slot(b->copy, twin, slot->value);
    }
    if (slot->communicator) {
        return rp_replay_bind_communicator(b->copy, slot->declared->name, slot->communicator);
    }
    if (!slot->tensor) {
        return RP_OK;
    }
    if (slot->kind == RP_SLOT_INPUT) {
        return rp_replay_read_slot(replay, slot, &b->inputs[slot->index]);
    }
    return slot->declared->update == RP_NONE
               ? rp_replay_bind(b->copy, slot->declared->name, slot->tensor)
               : copy_state(b, slot);
}

static rp_status copy_replay(bench *b, rp_replay *replay) {
    RP_TRY(rp_replay_create(replay->device, replay->graph, &b->copy));
    b->inputs = calloc((size_t)rp_replay_slot_count(replay, RP_SLOT_INPUT) + 1, sizeof *b->inputs);
    if (!b->inputs) {
        return rp_out_of_memory();
    }
    for (rp_slot_kind kind = 0; kind < RP_SLOT_KINDS; kind++) {
        for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
            RP_TRY(copy_slot(b, replay, &replay->slots[kind][index]));
        }
    }
    return rp_device_sync(b->device);
}

/* Steps */

/* An input that the first step finds bound has been fed, and is left to the feed from then on. */
static rp_status upload_inputs(bench *b) {
    for (uint32_t index = 0; index < rp_replay_slot_count(b->copy, RP_SLOT_INPUT); index++) {
        const rp_replay_slot *slot = &b->copy->slots[RP_SLOT_INPUT][index];
        rp_array *input = &b->inputs[index];
        if (b->steps_taken == 0 && slot->tensor) {
            rp_array_release(input);
            *input = (rp_array){0};
        }
        RP_TRY(input->dtype ? rp_replay_write(b->copy, slot->declared->name, input) : RP_OK);
    }
    return RP_OK;
}

static rp_status take_step(bench *b) {
    const rp_profile_options *options = &b->options;
    RP_TRY(options->feed ? options->feed(options->context, b->copy, b->steps_taken) : RP_OK);
    RP_TRY(b->steps_taken == 0 || options->upload_inputs ? upload_inputs(b) : RP_OK);
    b->steps_taken++;
    RP_TRY(rp_replay_run(b->copy));
    return rp_device_sync(b->device);
}

static rp_status time_round(bench *b, rp_window_detail detail, uint64_t steps,
                            round_of_steps *out_round) {
    rp_window_id window = 0;
    int64_t start_ns = rp_now_ns();
    RP_TRY(rp_profile_start(b->device, detail, &window));
    rp_status status = RP_OK;
    for (uint64_t step = 0; window && step < steps && !status; step++) {
        status = take_step(b);
    }
    out_round->ns = rp_now_ns() - start_ns;
    if (status) {
        rp_status_free(rp_profile_abandon(b->device, window));
        return status;
    }
    RP_TRY(rp_profile_end(b->device, window, false, &out_round->timings));
    return out_round->timings->plans_are_missing
               ? rp_fail(RP_LIMIT_EXCEEDED, "the steps have more launches than a profile can hold")
               : RP_OK;
}

/* Decides the steps of a round, if the caller has not. Ranks must all take as many. */
static rp_status warm_up(bench *b) {
    if (rp_replay_slot_count(b->copy, RP_SLOT_COMMUNICATOR) > 0) {
        b->options.steps = b->options.steps ? b->options.steps : LEAST_STEPS;
        return take_step(b);
    }
    int64_t start_ns = rp_now_ns();
    int64_t steps = 0;
    int64_t ns = 0;
    for (; ns < WARM_UP_NS && steps < MOST_STEPS; steps++) {
        RP_TRY(take_step(b));
        ns = rp_now_ns() - start_ns;
    }
    if (b->options.steps == 0) {
        b->options.steps =
            (uint64_t)rp_clamp_i64(ROUND_NS * steps / (ns + 1), LEAST_STEPS, MOST_STEPS);
    }
    return RP_OK;
}

static rp_status time_steps(bench *b) {
    RP_TRY(time_round(b, RP_WINDOW_TOTALS, 1, &b->first));
    RP_TRY(warm_up(b));
    for (int round = 0; round < ROUNDS; round++) {
        for (rp_window_detail detail = RP_WINDOW_TOTALS; detail <= RP_WINDOW_KERNELS; detail++) {
            RP_TRY(time_round(b, detail, b->options.steps, &b->rounds[detail][round]));
        }
    }
    return RP_OK;
}

static rp_status time_steps_and_rewind(bench *b) {
    rp_client *client = b->device->client;
    rp_random_state random;
    RP_TRY(client->api->random_state(client, &random));
    rp_status status = time_steps(b);
    rp_status rewound = client->api->seed(client, random);
    if (status) {
        rp_status_free(rewound);
    }
    return status ? status : rewound;
}

/* Figures */

static const char *printable_copy(rp_arena *arena, const char *text) {
    size_t size = strlen(text);
    char *copy = rp_arena_copy(arena, text, size + 1, 1);
    rp_make_printable(copy, size);
    return copy;
}

static int compare_rounds(const void *first, const void *second) {
    const round_of_steps *a = first;
    const round_of_steps *b = second;
    return (a->ns > b->ns) - (a->ns < b->ns);
}

static round_of_steps *median_of(round_of_steps *rounds) {
    qsort(rounds, ROUNDS, sizeof *rounds, compare_rounds);
    return &rounds[ROUNDS / 2];
}

/* A server may still count for an instant after its last reply has left, so its queue time yields
 * to the caller's clock. */
static rp_step_split split_of(const bench *b, const round_of_steps *round, uint64_t steps) {
    const rp_timings *timings = round->timings;
    double scale = 1e-6 / (double)steps;
    rp_step_split split = {.compile_ms = scale * (double)timings->compile_ns,
                           .upload_ms = scale * (double)timings->upload_ns,
                           .compute_ms = scale * (double)timings->device_ns};
    double work_ms = split.compile_ms + split.upload_ms + split.compute_ms;
    double rest_ms = fmax(scale * (double)round->ns - work_ms, 0);
    bool is_remote = b->device->kind == RP_DEVICE_REMOTE;
    split.queue_ms = is_remote ? fmin(scale * (double)timings->queue_ns, rest_ms) : rest_ms;
    split.network_ms = rest_ms - split.queue_ms;
    split.total_ms = work_ms + rest_ms;
    return split;
}

static rp_status analyse(void *context) {
    bench *b = context;
    rp_full_profile *profile = b->profile;
    rp_arena *arena = &profile->arena;
    round_of_steps *timed = median_of(b->rounds[RP_WINDOW_KERNELS]);
    profile->timings = timed->timings;
    timed->timings = NULL;
    profile->public = (rp_profile){
        .graph = b->copy->graph->id,
        .device = printable_copy(arena, b->device->name),
        .steps = b->options.steps,
        .first_step = split_of(b, &b->first, 1),
        .step = split_of(b, median_of(b->rounds[RP_WINDOW_TOTALS]), b->options.steps),
        .roofline = b->options.roofline,
    };
    if (b->options.roofline.gb_per_s == 0) {
        profile->public.no_roofline = printable_copy(
            arena, b->no_roofline ? rp_status_message(b->no_roofline) : "it was not asked for");
    }
    RP_TRY(rp_profile_kernels(profile, b->copy->graph));
    rp_profile_memory(profile, b->copy);
    return RP_OK;
}

/* A device that may not compile, or has little memory to spare, still gets a profile. */
static rp_status measure(bench *b, rp_replay *replay) {
    RP_TRY(copy_replay(b, replay));
    RP_TRY(time_steps_and_rewind(b));
    if (!b->options.skip_roofline && b->options.roofline.gb_per_s == 0) {
        b->no_roofline = rp_device_measure_roofline(b->device, &b->options.roofline);
    }
    b->profile = calloc(1, sizeof *b->profile);
    return b->profile ? rp_arena_guard(&b->profile->arena, analyse, b) : rp_out_of_memory();
}

static void release_bench(bench *b) {
    for (uint32_t i = 0; b->inputs && i < rp_replay_slot_count(b->copy, RP_SLOT_INPUT); i++) {
        rp_array_release(&b->inputs[i]);
    }
    free(b->inputs);
    rp_replay_release(b->copy);
    rp_free(b->first.timings);
    for (int round = 0; round < ROUNDS; round++) {
        rp_free(b->rounds[RP_WINDOW_TOTALS][round].timings);
        rp_free(b->rounds[RP_WINDOW_KERNELS][round].timings);
    }
    rp_status_free(b->no_roofline);
}

static rp_status check_options(const rp_profile_options *options) {
    if (options->size != sizeof *options) {
        return rp_fail(RP_INVALID_ARGUMENT, "rp_profile_options has a size of %zu, not %zu",
                       options->size, sizeof *options);
    }
    rp_roofline given = options->roofline;
    bool is_absent = given.gflops_per_s == 0 && given.gb_per_s == 0;
    if (!is_absent && !(given.gflops_per_s >= 1e-9 && given.gflops_per_s <= 1e18 &&
                        given.gb_per_s >= 1e-9 && given.gb_per_s <= 1e18)) {
        return rp_fail(RP_INVALID_ARGUMENT, "%g GFLOP/s and %g GB/s are no roofline",
                       given.gflops_per_s, given.gb_per_s);
    }
    return RP_OK;
}

rp_status rp_replay_profile(rp_replay *replay, const rp_profile_options *options,
                            rp_profile **out_profile) {
    RP_REQUIRE(replay);
    RP_REQUIRE(out_profile);
    bench b = {.device = replay->device};
    if (options) {
        RP_TRY(check_options(options));
        b.options = *options;
    }
    rp_status status = measure(&b, replay);
    release_bench(&b);
    if (status) {
        rp_profile_release((rp_profile *)b.profile);
        return status;
    }
    *out_profile = &b.profile->public;
    return RP_OK;
}

void rp_profile_release(rp_profile *profile) {
    rp_full_profile *full = (rp_full_profile *)profile;
    if (full) {
        rp_free(full->timings);
        rp_arena_release(&full->arena);
        free(full);
    }
}
