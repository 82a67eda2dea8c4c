#include "engine/cuda/instance.h"

#include "base/arithmetic.h"
#include "engine/cuda/graphs.h"

#include <stdlib.h>

enum {
    MOST_PIECES = 1 << 20, /* of one product; at 32 MiB each, more than any run would finish */
    MOST_BLOCKS = INT32_MAX,
    ARENA_ALIGNMENT = 256,
};

typedef struct planner {
    rp_cuda_instance *instance;
    const rp_sizes *sizes;
} planner;

static int64_t value_of(const rp_cuda_instance *instance, rp_extent extent) {
    return rp_frame_value(&instance->frame, extent);
}

static rp_status add_step(rp_cuda_instance *instance, rp_cuda_step step) {
    const rp_launch *launch = step.launch;
    if (launch->kernel != RP_NONE) {
        if (rp_ceil_div(step.end - step.first, launch->block_tasks) > MOST_BLOCKS) {
            return rp_frame_too_large();
        }
        step.first_word = instance->block_words;
        instance->block_words += rp_launch_word_count(launch);
    }
    RP_PUSH(&instance->arena, &instance->steps, step);
    return RP_OK;
}

static rp_cuda_step whole(const rp_cuda_instance *instance, const rp_launch *launch) {
    return (rp_cuda_step){.launch = launch, .end = value_of(instance, launch->tasks)};
}

/* With the launches before it that pack its operands. */
static rp_status add_product(rp_cuda_instance *instance, const rp_launch *launch) {
    const rp_product *product = &instance->frame.plan->products.items[launch->product];
    int64_t length = value_of(instance, product->extents[rp_product_cut(product)]);
    if (product->packed == 0 || value_of(instance, product->extents[RP_AXIS_REDUCED]) == 0) {
        return add_step(instance, (rp_cuda_step){.launch = launch, .end = length});
    }
    int64_t piece = value_of(instance, product->piece);
    int64_t line = value_of(instance, product->operands[product->in_pieces].outer_stride);
    if (piece <= 0 || rp_ceil_div(length, piece) > MOST_PIECES) {
        return rp_frame_too_large();
    }
    if (product->packed == 2) {
        RP_TRY(add_step(instance, whole(instance, launch - 2)));
    }
    for (int64_t first = 0; first < length; first += piece) {
        int64_t end = rp_min_i64(first + piece, length);
        rp_cuda_step pack = {.launch = launch - 1,
                             .first = first * line,
                             .end = end * line,
                             .shift = first * line * (int64_t)rp_dtype_size(product->dtype)};
        RP_TRY(add_step(instance, pack));
        RP_TRY(add_step(instance, (rp_cuda_step){.launch = launch, .first = first, .end = end}));
    }
    return RP_OK;
}

static bool packs_an_operand(const rp_plan *plan, uint32_t number) {
    bool packs = false;
    for (uint32_t ahead = 1; ahead <= 2 && number + ahead < plan->launches.count; ahead++) {
        const rp_launch *later = &plan->launches.items[number + ahead];
        packs |= later->kernel == RP_NONE && plan->products.items[later->product].packed >= ahead;
    }
    return packs;
}

/* Each launch takes the next lane, with all the steps that it has become. */
static rp_status add_launch(rp_cuda_instance *instance, const rp_launch *launch) {
    uint32_t first = instance->steps.count;
    const rp_cuda_step *steps = instance->steps.items;
    bool follows = first > 0 && steps[first - 1].launch->stage == launch->stage;
    int lane = follows ? (steps[first - 1].lane + 1) % RP_LANES : 0;
    RP_TRY(launch->kernel == RP_NONE ? add_product(instance, launch)
                                     : add_step(instance, whole(instance, launch)));
    for (uint32_t i = first; i < instance->steps.count; i++) {
        instance->steps.items[i].lane = lane;
    }
    return RP_OK;
}

static rp_status instantiate(void *context) {
    const planner *p = context;
    rp_cuda_instance *instance = p->instance;
    rp_arena *arena = &instance->arena;
    const rp_executable *executable = &instance->program->executable;
    const rp_plan *plan = &executable->plan;
    RP_TRY(rp_frame_create(executable, p->sizes, arena, &instance->frame));
    instance->block_words = RP_BLOCK_SCALARS + executable->graph->ir->slots[RP_SLOT_SCALAR].count;
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        if (value_of(instance, launch->tasks) > 0 && !packs_an_operand(plan, i)) {
            RP_TRY(add_launch(instance, launch));
        }
    }
    instance->block = RP_NEW(arena, uint64_t, instance->block_words);
    instance->block_room =
        (size_t)rp_round_up((int64_t)(instance->block_words * sizeof(uint64_t)), ARENA_ALIGNMENT);
    rp_graphs_prepare(instance);
    return RP_OK;
}

rp_status rp_cuda_instantiate(rp_program *program, const rp_sizes *sizes,
                              rp_instance **out_instance, size_t *out_workspace_bytes) {
    rp_cuda_instance *instance = malloc(sizeof *instance);
    if (!instance) {
        return rp_out_of_memory();
    }
    *instance = (rp_cuda_instance){.program = (const rp_cuda_program *)program};
    rp_status status = rp_arena_guard(&instance->arena, instantiate, &(planner){instance, sizes});
    if (status) {
        rp_cuda_release_instance((rp_instance *)instance);
        return status;
    }
    *out_instance = (rp_instance *)instance;
    *out_workspace_bytes = instance->block_room + (size_t)instance->frame.buffer_bytes;
    return RP_OK;
}

void rp_cuda_release_instance(rp_instance *released) {
    rp_cuda_instance *instance = (rp_cuda_instance *)released;
    if (instance) {
        rp_graphs_release(instance);
        rp_arena_release(&instance->arena);
        free(instance);
    }
}
