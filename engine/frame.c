#include "engine/frame.h"

#include "base/arithmetic.h"
#include "engine/collective/joint_run.h"
#include "engine/custom.h"

#include <string.h>

rp_status rp_frame_too_large(void) {
    return rp_fail(RP_OUT_OF_MEMORY,
                   "at these dims, the graph's intermediate values are too large for any machine");
}

static bool has_all_values(const rp_frame *frame) {
    const rp_plan *plan = frame->plan;
    bool has = true;
    for (uint32_t i = 0; i < plan->buffers.count; i++) {
        has &= rp_frame_value(frame, plan->buffers.items[i].bytes) >= 0 &&
               rp_frame_value(frame, plan->buffers.items[i].offset) >= 0;
    }
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        has &= rp_frame_value(frame, plan->launches.items[i].tasks) >= 0 &&
               rp_frame_value(frame, plan->launches.items[i].scratch_bytes) >= 0;
    }
    return has;
}

static void evaluate(rp_frame *frame, const rp_sizes *sizes) {
    rp_expressions_evaluate(frame->plan->expressions.items, frame->plan->expressions.count,
                            sizes->dims, frame->starts, frame->values);
}

rp_status rp_frame_create(const rp_executable *executable, const rp_sizes *sizes, rp_arena *arena,
                          rp_frame *out_frame) {
    const rp_ir *ir = executable->graph->ir;
    const rp_plan *plan = &executable->plan;
    int64_t most_arrays = 0;
    for (uint32_t i = 0; i < plan->calls.count; i++) {
        most_arrays = rp_max_i64(most_arrays, plan->calls.items[i].buffers.count);
    }
    *out_frame = (rp_frame){
        .ir = ir,
        .plan = plan,
        .starts =
            rp_arena_copy(arena, sizes->starts, ir->slots[RP_SLOT_RANGE].count, sizeof(int64_t)),
        .values = RP_NEW(arena, int64_t, plan->expressions.count),
        .offsets = RP_NEW(arena, int64_t, plan->buffers.count),
        .addresses = RP_NEW(arena, char *, plan->buffers.count),
        .arrays = RP_NEW(arena, rp_array, (size_t)most_arrays),
    };
    evaluate(out_frame, sizes);
    if (!has_all_values(out_frame)) {
        return rp_frame_too_large();
    }
    out_frame->buffer_bytes = rp_plan_lay_out(plan, out_frame->values, arena, out_frame->offsets);
    return RP_OK;
}

static char *address_of(const rp_frame *frame, const rp_run *run, const rp_frame_places *places,
                        uint32_t number) {
    const rp_plan_buffer *buffer = &frame->plan->buffers.items[number];
    switch (buffer->place) {
    case RP_PLACE_INPUT:
        return run->inputs[buffer->slot];
    case RP_PLACE_STATE:
        return run->state[buffer->slot];
    case RP_PLACE_OUTPUT:
        return run->outputs[buffer->slot];
    case RP_PLACE_SCALAR:
        return places->scalars + buffer->slot * sizeof(uint64_t);
    case RP_PLACE_RANDOM:
        return places->random;
    case RP_PLACE_REPORT:
        return places->report;
    case RP_PLACE_PART:
        return frame->addresses[buffer->slot] + rp_frame_value(frame, buffer->offset);
    default:
        return places->intermediates + frame->offsets[number];
    }
}

void rp_frame_bind(rp_frame *frame, const rp_run *run, rp_frame_places places) {
    size_t start_bytes = frame->ir->slots[RP_SLOT_RANGE].count * sizeof(int64_t);
    if (start_bytes > 0 && memcmp(frame->starts, run->sizes->starts, start_bytes) != 0) {
        memcpy(frame->starts, run->sizes->starts, start_bytes);
        evaluate(frame, run->sizes);
    }
    for (uint32_t i = 0; i < frame->plan->buffers.count; i++) {
        frame->addresses[i] = address_of(frame, run, &places, i);
    }
}

static void set_word(uint64_t *word, uint64_t value) {
    if (*word != value) {
        *word = value;
    }
}

void rp_frame_fill_words(const rp_frame *frame, const rp_launch *launch, uint64_t *words) {
    for (uint32_t i = 0; i < launch->arguments.count; i++) {
        set_word(words++, (uintptr_t)rp_frame_address(frame, launch->arguments.items[i]));
    }
    for (uint32_t i = 0; i < launch->parameters.count; i++) {
        set_word(words++, (uint64_t)rp_frame_value(frame, launch->parameters.items[i]));
    }
}

rp_array *rp_frame_operands(const rp_frame *frame, const rp_run *run, const rp_call_step *call) {
    rp_custom_describe(frame->ir, run->sizes, rp_ir_node(frame->ir, call->source), frame->arrays);
    for (uint32_t i = 0; i < call->buffers.count; i++) {
        frame->arrays[i].data = frame->addresses[call->buffers.items[i]];
    }
    return frame->arrays;
}

bool rp_frame_exchange(const rp_frame *frame, const rp_run *run, const rp_call_step *call) {
    if (call->kind == RP_CALL_WAIT) {
        return rp_joint_run_wait(run->joint, call->exchange);
    }
    const uint32_t *buffers = call->buffers.items;
    const rp_plan_buffer *described = frame->plan->buffers.items;
    rp_joint_run_start(
        run->joint, call->exchange, run->sizes,
        (rp_joint_step){
            .node = call->source,
            .fingerprint = call->fingerprint,
            .sent = frame->addresses[buffers[0]],
            .sent_bytes = (size_t)rp_frame_value(frame, described[buffers[0]].bytes),
            .received = frame->addresses[buffers[1]],
            .received_bytes = (size_t)rp_frame_value(frame, described[buffers[1]].bytes),
            .spoiled = frame->addresses[call->skip],
        });
    return true;
}

rp_fault rp_frame_fault(const rp_frame *frame, rp_check check, uint64_t witness) {
    return (rp_fault){.node = check.source,
                      .index = (int64_t)witness,
                      .extent = rp_frame_value(frame, check.limit)};
}

static bool is_used_after_commit(const rp_plan *plan, uint32_t number, rp_place place) {
    const rp_plan_buffer *buffer = &plan->buffers.items[number];
    return buffer->place == place && buffer->last_stage >= plan->commit;
}

/* The room that the buffer takes among the copies. */
static size_t room_for_copy(const rp_frame *frame, uint32_t number) {
    int64_t size = rp_frame_value(frame, frame->plan->buffers.items[number].bytes);
    return is_used_after_commit(frame->plan, number, RP_PLACE_STATE)
               ? (size_t)rp_round_up(size, RP_TENSOR_ALIGNMENT)
               : 0;
}

static size_t room_for_copies(const rp_frame *frame) {
    size_t size = 0;
    for (uint32_t i = 0; i < frame->plan->buffers.count; i++) {
        size += room_for_copy(frame, i);
    }
    return size;
}

static rp_status move_to_copies(rp_frame *frame, rp_medium *medium, char *copies) {
    for (uint32_t i = 0; i < frame->plan->buffers.count; i++) {
        if (room_for_copy(frame, i) > 0) {
            size_t size = (size_t)rp_frame_value(frame, frame->plan->buffers.items[i].bytes);
            RP_TRY(medium->copy(medium, copies, frame->addresses[i], size));
            frame->addresses[i] = copies;
            copies += room_for_copy(frame, i);
        }
    }
    return RP_OK;
}

rp_status rp_frame_finish_on_copies(rp_frame *frame, rp_medium *medium,
                                    rp_status (*finish)(void *context), void *context) {
    bool outputs_remain = false;
    for (uint32_t i = 0; i < frame->plan->buffers.count; i++) {
        outputs_remain |= is_used_after_commit(frame->plan, i, RP_PLACE_OUTPUT);
    }
    if (!outputs_remain) {
        return RP_OK;
    }
    size_t size = room_for_copies(frame) + 1;
    char *copies = NULL;
    RP_TRY(medium->allocate(medium, size, &copies));
    rp_status status = move_to_copies(frame, medium, copies);
    status = status ? status : finish(context);
    medium->free(medium, copies, size);
    return status;
}

bool rp_frame_commits_state(const rp_frame *frame) {
    return room_for_copies(frame) > 0;
}

static rp_status copy_state(const rp_frame *frame, rp_medium *medium, char *copies, bool back) {
    for (uint32_t i = 0; i < frame->plan->buffers.count; i++) {
        if (room_for_copy(frame, i) > 0) {
            size_t size = (size_t)rp_frame_value(frame, frame->plan->buffers.items[i].bytes);
            char *state = frame->addresses[i];
            RP_TRY(medium->copy(medium, back ? state : copies, back ? copies : state, size));
            copies += room_for_copy(frame, i);
        }
    }
    return RP_OK;
}

rp_status rp_frame_finish_or_undo(rp_frame *frame, rp_medium *medium,
                                  rp_status (*finish)(void *context), void *context) {
    size_t size = room_for_copies(frame) + 1;
    char *copies = NULL;
    RP_TRY(medium->allocate(medium, size, &copies));
    rp_status status = copy_state(frame, medium, copies, false);
    if (!status) {
        status = finish(context);
        rp_status_free(status ? copy_state(frame, medium, copies, true) : RP_OK);
    }
    medium->free(medium, copies, size);
    return status;
}
