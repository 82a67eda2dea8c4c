/* Stream capture and graphs. A launch queues every node as work of its own. */
#include "tests/cuda/simulator/driver.h"

#include <pthread.h>
#include <stdlib.h>

typedef struct node {
    sim_operation operation;
    int after[2]; /* earlier nodes, or -1 */
    CUevent external;
} node;

struct CUgraph_st {
    sim_object object;
    node *nodes;
    int node_count;
    int last;        /* the node that all others lead to, or -1 */
    CUstream origin; /* NULL once the capture has ended */
    pthread_t thread;
    bool invalidated;
    CUgraph next_capture;
};

struct CUgraphExec_st {
    struct CUgraph_st graph;
    sim_work *last_launch;
};

static CUgraph captures; /* those going on */
static const sim_operation nothing;

static void release_graph(sim_object *object) {
    free(((CUgraph)object)->nodes);
}

static void release_executable(sim_object *object) {
    release_graph(object);
    sim_hold(&((CUgraphExec)object)->last_launch, NULL);
}

static const sim_kind graph_kind = {"a graph", sizeof(struct CUgraph_st), .outlives_context = true,
                                    .release = release_graph};
static const sim_kind executable_kind = {"an executable graph", sizeof(struct CUgraphExec_st),
                                         .outlives_context = true, .release = release_executable};

bool sim_is_capturing(CUstream stream) {
    return stream->captured.graph && stream->captured.graph->origin;
}

CUresult sim_invalidate(CUgraph graph, CUresult error) {
    graph->invalidated = true;
    return error;
}

CUresult sim_check_not_capturing(void) {
    CUresult result = CUDA_SUCCESS;
    for (CUgraph graph = captures; graph; graph = graph->next_capture) {
        if (pthread_equal(graph->thread, pthread_self())) {
            result = sim_invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
        }
    }
    return result;
}

static CUresult add_node(CUstream stream, const sim_operation *operation, int also_after,
                         CUevent external) {
    CUgraph graph = stream->captured.graph;
    SIM_CHECK(!graph->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    int count = graph->node_count;
    if ((count & (count - 1)) == 0) {
        graph->nodes = sim_resize(graph->nodes, (2 * count + 1) * sizeof(node));
    }
    graph->nodes[count] = (node){*operation, {stream->captured.node, also_after}, external};
    stream->captured.node = graph->node_count++;
    return CUDA_SUCCESS;
}

CUresult sim_capture(CUstream stream, const sim_operation *operation, CUevent external) {
    return add_node(stream, operation, -1, external);
}

CUresult sim_capture_record(CUstream stream, CUevent event) {
    SIM_CHECK(!stream->captured.graph->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    event->captured = stream->captured;
    return CUDA_SUCCESS;
}

CUresult sim_capture_wait(CUstream stream, CUevent event) {
    CUgraph theirs = event->captured.graph;
    if (!sim_is_capturing(stream)) {
        SIM_CHECK(theirs->origin, CUDA_ERROR_INVALID_VALUE);
        sim_expect_own(event, &sim_event_kind);
        stream->captured = event->captured;
        return theirs->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED : CUDA_SUCCESS;
    }
    CUgraph ours = stream->captured.graph;
    if (theirs == ours) {
        return add_node(stream, &nothing, event->captured.node, NULL);
    }
    if (theirs && theirs->origin) {
        return sim_invalidate(ours, sim_invalidate(theirs, CUDA_ERROR_STREAM_CAPTURE_MERGE));
    }
    bool was_recorded = theirs || event->work;
    return was_recorded ? sim_invalidate(ours, CUDA_ERROR_STREAM_CAPTURE_ISOLATION) : CUDA_SUCCESS;
}

CUresult cuStreamBeginCapture(CUstream hStream, CUstreamCaptureMode mode) {
    SIM_ENTER();
    sim_expect_own(hStream, &sim_stream_kind);
    if (mode != CU_STREAM_CAPTURE_MODE_THREAD_LOCAL) {
        sim_violation("only thread-local capture is simulated");
    }
    SIM_CHECK(!sim_is_capturing(hStream), CUDA_ERROR_ILLEGAL_STATE);
    CUgraph graph = sim_create(&graph_kind);
    graph->origin = hStream;
    graph->thread = pthread_self();
    graph->next_capture = captures;
    captures = graph;
    hStream->captured = (sim_captured){graph, -1};
    return CUDA_SUCCESS;
}

static bool is_joined(const struct CUgraph_st *graph) {
    bool *reached = sim_zeroed(graph->node_count + 1); /* by node, counting from -1 */
    reached[graph->last + 1] = true;
    bool joined = true;
    for (int i = graph->node_count - 1; i >= 0; i--) {
        const node *n = &graph->nodes[i];
        if (reached[i + 1]) {
            reached[n->after[0] + 1] = reached[n->after[1] + 1] = true;
        } else if (n->operation.run || n->external) {
            joined = false;
        }
    }
    free(reached);
    return joined;
}

/* Ends the capture even in a context with a sticky error. */
CUresult cuStreamEndCapture(CUstream hStream, CUgraph *phGraph) {
    SIM_LOCK();
    CUresult result = sim_check_context();
    SIM_CHECK(sim_current() && result == sim_current()->error, result);
    sim_expect_own(hStream, &sim_stream_kind);
    SIM_CHECK(phGraph, CUDA_ERROR_INVALID_VALUE);
    *phGraph = NULL;
    SIM_CHECK(sim_is_capturing(hStream), CUDA_ERROR_ILLEGAL_STATE);
    CUgraph graph = hStream->captured.graph;
    if (graph->origin != hStream) {
        return sim_invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
    }
    if (!pthread_equal(graph->thread, pthread_self())) {
        return sim_invalidate(graph, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
    }
    CUgraph *link = &captures;
    while (*link != graph) {
        link = &(*link)->next_capture;
    }
    *link = graph->next_capture;
    graph->origin = NULL;
    graph->last = hStream->captured.node;
    if (result == CUDA_SUCCESS) {
        result = graph->invalidated ? CUDA_ERROR_STREAM_CAPTURE_INVALIDATED
                 : is_joined(graph) ? CUDA_SUCCESS
                                    : CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
    }
    if (result == CUDA_SUCCESS) {
        *phGraph = graph;
    } else {
        sim_destroy(&graph->object);
    }
    return result;
}

CUresult cuGraphInstantiate(CUgraphExec *phGraphExec, CUgraph hGraph, unsigned long long flags) {
    SIM_ENTER();
    SIM_CHECK(phGraphExec && hGraph, CUDA_ERROR_INVALID_VALUE);
    sim_expect_own(hGraph, &graph_kind);
    if (flags) {
        sim_violation("flags for instantiation are not simulated");
    }
    SIM_TRY(sim_check_not_capturing());
    *phGraphExec = sim_create(&executable_kind);
    CUgraph copy = &(*phGraphExec)->graph;
    copy->node_count = hGraph->node_count;
    copy->last = hGraph->last;
    copy->nodes = sim_zeroed(copy->node_count * sizeof(node));
    for (int i = 0; i < copy->node_count; i++) {
        copy->nodes[i] = hGraph->nodes[i];
        if (copy->nodes[i].operation.counts[0].counter == &sim_count.kernel_launches) {
            copy->nodes[i].operation.counts[0].counter = &sim_count.graph_kernels;
        }
    }
    sim_count.instantiations++;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec hGraphExec, CUstream hStream) {
    SIM_ENTER();
    SIM_CHECK(hGraphExec, CUDA_ERROR_INVALID_VALUE);
    sim_expect_own(hGraphExec, &executable_kind);
    sim_expect_own(hStream, &sim_stream_kind);
    if (sim_is_capturing(hStream)) {
        return sim_invalidate(hStream->captured.graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    const struct CUgraph_st *graph = &hGraphExec->graph;
    sim_work **queued = sim_zeroed((graph->node_count + 1) * sizeof *queued); /* from -1 */
    queued[0] = sim_queue(&nothing, hStream->last, hGraphExec->last_launch);
    for (int i = 0; i < graph->node_count; i++) {
        const node *n = &graph->nodes[i];
        queued[i + 1] = sim_queue(&n->operation, queued[n->after[0] + 1], queued[n->after[1] + 1]);
        if (n->external) {
            sim_expect(n->external, &sim_event_kind);
            sim_record(n->external, queued[i + 1]);
        }
    }
    sim_hold(&hGraphExec->last_launch, queued[graph->last + 1]);
    free(queued);
    sim_count.graph_launches++;
    sim_advance(hStream, hGraphExec->last_launch);
    return CUDA_SUCCESS;
}

static CUresult destroy(void *handle, const sim_kind *kind) {
    SIM_LOCK();
    SIM_CHECK(handle, CUDA_ERROR_INVALID_VALUE);
    sim_expect(handle, kind);
    sim_destroy(handle);
    return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph hGraph) {
    return destroy(hGraph, &graph_kind);
}

CUresult cuGraphExecDestroy(CUgraphExec hGraphExec) {
    return destroy(hGraphExec, &executable_kind);
}
