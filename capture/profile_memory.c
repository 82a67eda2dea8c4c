/* What a step holds on the device: its bound tensors throughout, and each intermediate value from
 * the stage that writes it to the last that reads it. */
#include "capture/profile.h"

#include "graph/print.h"

#include <stdlib.h>

/* At `time`, a value dies if that is even, and is born if it is odd. */
typedef struct change {
    uint64_t time;
    uint64_t bytes;
} change;

/* The value's place among the largest, which it is left to fill; NULL if it has none. */
static rp_live_value *rank_value(rp_memory_profile *memory, uint64_t bytes) {
    size_t at = memory->value_count;
    for (; at > 0 && memory->values[at - 1].bytes < bytes; at--) {
        if (at < RP_PROFILE_VALUES) {
            memory->values[at] = memory->values[at - 1];
        }
    }
    memory->value_count += memory->value_count < RP_PROFILE_VALUES;
    return at < RP_PROFILE_VALUES ? &memory->values[at] : NULL;
}

static uint64_t add_tensors(rp_full_profile *profile, const rp_replay *replay, rp_slot_kind kind) {
    uint64_t total = 0;
    for (uint32_t index = 0; index < rp_replay_slot_count(replay, kind); index++) {
        const rp_replay_slot *slot = &replay->slots[kind][index];
        const rp_tensor_type *type = &slot->type;
        uint64_t bytes = (uint64_t)rp_array_count(&(rp_array){.shape = type->shape}) *
                         rp_dtype_size(type->dtype);
        rp_live_value *value = rank_value(&profile->public.memory, bytes);
        if (value) {
            *value =
                (rp_live_value){rp_slot_kind_name(kind),
                                rp_arena_format(&profile->arena, "%s", slot->declared->name),
                                rp_arena_format(&profile->arena, "%s",
                                                rp_shape_format(type->dtype, &type->shape).text),
                                bytes, 1};
        }
        total += bytes;
    }
    return total;
}

/* RP_NONE if the timings have none of the profile's graph. */
static uint32_t largest_plan(const rp_full_profile *profile) {
    const rp_timed_plan *plans = profile->timings->plans;
    uint32_t largest = RP_NONE;
    for (uint32_t plan = 0; plan < profile->timings->plan_count; plan++) {
        if (rp_profile_has_plan(profile, plan) &&
            (largest == RP_NONE || plans[plan].workspace_bytes > plans[largest].workspace_bytes)) {
            largest = plan;
        }
    }
    return largest;
}

static int compare_changes(const void *first, const void *second) {
    const change *a = first;
    const change *b = second;
    return (a->time > b->time) - (a->time < b->time);
}

static uint64_t fullest_stage(rp_full_profile *profile, uint32_t plan) {
    const rp_timings *timings = profile->timings;
    change *changes = RP_NEW(&profile->arena, change, 2 * (size_t)timings->value_count);
    size_t count = 0;
    for (uint32_t i = 0; i < timings->value_count; i++) {
        const rp_timed_value *value = &timings->values[i];
        const rp_timed_launch *writer = &timings->launches[value->launch];
        if (writer->plan == plan) {
            changes[count++] = (change){2 * (uint64_t)writer->stage + 1, value->bytes};
            changes[count++] = (change){2 * (uint64_t)value->last_stage + 2, value->bytes};
        }
    }
    qsort(changes, count, sizeof *changes, compare_changes);
    change most = {0, 0};
    uint64_t live = 0;
    for (const change *at = changes; at < changes + count; at++) {
        live = at->time % 2 ? live + at->bytes : live - at->bytes;
        most = live > most.bytes ? (change){at->time, live} : most;
    }
    return most.time / 2;
}

/* A launch's name is known by its address. */
static void add_intermediate(rp_full_profile *profile, const rp_timed_value *value) {
    rp_memory_profile *memory = &profile->public.memory;
    const char *writer = profile->timings->launches[value->launch].name;
    for (size_t i = 0; i < memory->value_count; i++) {
        if (memory->values[i].name == writer && memory->values[i].bytes == value->bytes) {
            memory->values[i].count++;
            return;
        }
    }
    rp_live_value *ranked = rank_value(memory, value->bytes);
    if (ranked) {
        *ranked = (rp_live_value){"intermediate", writer, profile->launches[value->launch].chief_op,
                                  value->bytes, 1};
    }
}

static void add_intermediates(rp_full_profile *profile, uint32_t plan) {
    const rp_timings *timings = profile->timings;
    uint64_t stage = fullest_stage(profile, plan);
    for (uint32_t i = 0; i < timings->value_count; i++) {
        const rp_timed_value *value = &timings->values[i];
        const rp_timed_launch *writer = &timings->launches[value->launch];
        bool is_alive =
            writer->plan == plan && writer->stage <= stage && stage <= value->last_stage;
        if (is_alive) {
            add_intermediate(profile, value);
        }
    }
}

void rp_profile_memory(rp_full_profile *profile, const rp_replay *replay) {
    rp_memory_profile *memory = &profile->public.memory;
    memory->input_bytes = add_tensors(profile, replay, RP_SLOT_INPUT);
    memory->state_bytes = add_tensors(profile, replay, RP_SLOT_STATE);
    memory->output_bytes = add_tensors(profile, replay, RP_SLOT_OUTPUT);
    uint32_t plan = largest_plan(profile);
    if (plan != RP_NONE) {
        memory->workspace_bytes = profile->timings->plans[plan].workspace_bytes;
        add_intermediates(profile, plan);
    }
    memory->peak_bytes =
        memory->input_bytes + memory->state_bytes + memory->output_bytes + memory->workspace_bytes;
}
