/* A graph is made by stream capture, which is the only way to get cuBLAS into one. The launches of
 * a stage are spread over a few streams that fork from the first and join it again, so the graph
 * has the plan's own order: stage after stage, and no order within one. */
#include "engine/cuda/graphs.h"

#include "base/arithmetic.h"

#include <stdlib.h>
#include <string.h>

rp_stage_range rp_range_before_call(const rp_plan *plan, uint32_t call) {
    uint32_t bounds[2];
    for (uint32_t i = 0; i < 2; i++) {
        uint32_t passed = call + i; /* calls, then the commit point, then the end */
        bounds[i] = passed == 0                       ? 0
                    : passed <= plan->calls.count     ? plan->calls.items[passed - 1].stage
                    : passed == plan->calls.count + 1 ? plan->commit
                                                      : plan->stage_count;
    }
    return (rp_stage_range){call, bounds[0], bounds[1]};
}

rp_stage_range rp_range_of_all(const rp_plan *plan) {
    return (rp_stage_range){plan->calls.count + 2, 0, plan->stage_count};
}

static size_t count_marks(const rp_cuda_instance *instance) {
    return 2 * ((size_t)instance->steps.count + 1);
}

void rp_graphs_prepare(rp_cuda_instance *instance) {
    const rp_plan *plan = instance->frame.plan;
    instance->key_words = 2 + 2 * (size_t)plan->products.count;
    instance->key = RP_NEW(&instance->arena, uint64_t, instance->key_words);
    instance->ranges = RP_NEW(&instance->arena, rp_stage_graphs, rp_range_of_all(plan).number + 1);
}

/* A graph that is in flight lasts until it has run. */
static void destroy(rp_stage_graph graph) {
    if (graph.graph) {
        rp_driver.cuGraphExecDestroy(graph.graph);
    }
    free(graph.key);
}

void rp_graphs_release(rp_cuda_instance *instance) {
    bool entered = rp_cuda_try_enter(&instance->program->cuda->context);
    for (uint32_t i = 0; instance->ranges && i <= rp_range_of_all(instance->frame.plan).number;
         i++) {
        for (int kept = 0; kept < RP_KEPT_GRAPHS; kept++) {
            destroy(instance->ranges[i].items[kept]);
        }
    }
    for (size_t i = 0; instance->marks && i < count_marks(instance); i++) {
        rp_cuda_destroy_event(instance->marks[i]);
    }
    free(instance->marks);
    if (entered) {
        rp_cuda_leave(RP_OK);
    }
}

/* Recording */

typedef struct take {
    const rp_cuda_instance *instance;
    rp_recorder *recorder;
    rp_stage_range range;
    char *workspace;
    rp_marking marking;
} take;

static rp_status mark(const take *t, rp_marking least, size_t number, int lane) {
    return t->marking < least ? RP_OK
                              : RP_CU(cuEventRecordWithFlags, t->instance->marks[number],
                                      t->recorder->lanes[lane], CU_EVENT_RECORD_EXTERNAL);
}

static rp_status record_work(const take *t, const rp_cuda_step *step) {
    const rp_launch *launch = step->launch;
    CUstream stream = t->recorder->lanes[step->lane];
    if (launch->kernel == RP_NONE) {
        return rp_blas_multiply(&t->recorder->blas, &t->instance->frame, launch, step->first,
                                step->end, step->lane, stream);
    }
    CUdeviceptr words = rp_device_pointer(t->workspace) + step->first_word * sizeof(uint64_t);
    int64_t tasks[] = {step->first, step->end};
    unsigned blocks = (unsigned)rp_ceil_div(step->end - step->first, launch->block_tasks);
    return RP_CU(cuLaunchKernel, t->instance->program->kernels[launch->kernel].function, blocks, 1,
                 1, launch->block_threads, 1, 1, 0, stream,
                 (void *[]){&words, &tasks[0], &tasks[1]}, NULL);
}

static rp_status order_lanes(const take *t, int first, int then) {
    const rp_recorder *recorder = t->recorder;
    RP_TRY(RP_CU(cuEventRecord, recorder->junction, recorder->lanes[first]));
    return RP_CU(cuStreamWaitEvent, recorder->lanes[then], recorder->junction, 0);
}

static rp_status record_stage(const take *t, size_t first, size_t end) {
    const rp_cuda_step *steps = t->instance->steps.items;
    int lanes = 1;
    for (size_t i = first; i < end; i++) {
        lanes = steps[i].lane < lanes ? lanes : steps[i].lane + 1;
    }
    for (int lane = 1; lane < lanes; lane++) {
        RP_TRY(order_lanes(t, 0, lane));
    }
    for (size_t i = first; i < end; i++) {
        RP_TRY(mark(t, RP_MARK_STEPS, 2 * i + 2, steps[i].lane));
        RP_TRY(record_work(t, &steps[i]));
        RP_TRY(mark(t, RP_MARK_STEPS, 2 * i + 3, steps[i].lane));
    }
    for (int lane = 1; lane < lanes; lane++) {
        RP_TRY(order_lanes(t, lane, 0));
    }
    return RP_OK;
}

static rp_status record_range(const take *t) {
    const rp_cuda_step *steps = t->instance->steps.items;
    size_t count = t->instance->steps.count;
    RP_TRY(mark(t, RP_MARK_ENDS, 0, 0));
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && steps[end].launch->stage == steps[first].launch->stage) {
            end++;
        }
        RP_TRY(rp_range_has(t->range, &steps[first]) ? record_stage(t, first, end) : RP_OK);
    }
    return mark(t, RP_MARK_ENDS, 1, 0);
}

/* A capture must be ended whatever has gone wrong in it, or its streams stay unusable. */
static rp_status capture(const take *t, CUgraph *out_graph) {
    CUstream origin = t->recorder->lanes[0];
    RP_TRY(t->instance->frame.plan->products.count > 0 ? rp_blas_start(&t->recorder->blas) : RP_OK);
    RP_TRY(RP_CU(cuStreamBeginCapture, origin, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    rp_status status = record_range(t);
    rp_status ended = RP_CU(cuStreamEndCapture, origin, out_graph);
    return rp_status_first(status, ended);
}

static rp_status record(const take *t, CUgraphExec *out_graph) {
    CUgraph graph = NULL;
    pthread_mutex_lock(&t->recorder->lock);
    rp_status status = capture(t, &graph);
    pthread_mutex_unlock(&t->recorder->lock);
    status = status ? status : RP_CU(cuGraphInstantiate, out_graph, graph, 0);
    if (graph) {
        rp_driver.cuGraphDestroy(graph);
    }
    return status;
}

/* Launching */

static rp_status create_marks(rp_cuda_instance *instance) {
    instance->marks =
        instance->marks ? instance->marks : calloc(count_marks(instance), sizeof(CUevent));
    if (!instance->marks) {
        return rp_out_of_memory();
    }
    for (size_t i = 0; i < count_marks(instance); i++) {
        RP_TRY(instance->marks[i] ? RP_OK
                                  : RP_CU(cuEventCreate, &instance->marks[i], CU_EVENT_DEFAULT));
    }
    return RP_OK;
}

/* All that a graph bakes in: where the block and the arena are, and what cuBLAS reads. */
static void make_key(rp_cuda_instance *instance, const take *t) {
    const rp_plan *plan = instance->frame.plan;
    uint64_t *key = instance->key;
    *key++ = (uintptr_t)t->workspace;
    *key++ = t->marking;
    for (uint32_t i = 0; i < plan->launches.count; i++) {
        const rp_launch *launch = &plan->launches.items[i];
        for (int side = 0; launch->kernel == RP_NONE && side < 2; side++) {
            key[2 * (size_t)launch->product + side] =
                (uintptr_t)rp_frame_address(&instance->frame, launch->arguments.items[side]);
        }
    }
}

/* Puts the graph for the instance's key first, in place of the oldest if it is new. */
static rp_status select_graph(rp_cuda_instance *instance, const take *t, rp_stage_graph *graphs) {
    size_t key_bytes = instance->key_words * sizeof(uint64_t);
    size_t at = 0;
    while (at < RP_KEPT_GRAPHS &&
           !(graphs[at].key && memcmp(graphs[at].key, instance->key, key_bytes) == 0)) {
        at++;
    }
    if (at == RP_KEPT_GRAPHS) {
        RP_TRY(t->marking == RP_MARK_NOTHING ? RP_OK : create_marks(instance));
        rp_stage_graph made = {.key = malloc(key_bytes)};
        rp_status status = made.key ? record(t, &made.graph) : rp_out_of_memory();
        if (status) {
            free(made.key);
            return status;
        }
        memcpy(made.key, instance->key, key_bytes);
        destroy(graphs[--at]);
        graphs[at] = made;
    }
    rp_stage_graph chosen = graphs[at];
    memmove(graphs + 1, graphs, at * sizeof *graphs);
    graphs[0] = chosen;
    return RP_OK;
}

rp_status rp_graphs_launch(rp_cuda_instance *instance, rp_stage_range range, char *workspace,
                           rp_marking marking) {
    rp_cuda *cuda = instance->program->cuda;
    const take t = {instance, &cuda->recorder, range, workspace, marking};
    rp_stage_graph *graphs = instance->ranges[range.number].items;
    make_key(instance, &t);
    RP_TRY(select_graph(instance, &t, graphs));
    return RP_CU(cuGraphLaunch, graphs[0].graph, cuda->context.stream);
}
