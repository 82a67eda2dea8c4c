/* Primary contexts, each thread's stack of them, and the objects that they own. */
#include "tests/cuda/simulator/driver.h"

#define MAX_DEPTH 64

static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;
static sim_object *newest;

CUcontext sim_current(void) {
    return depth ? stack[depth - 1] : NULL;
}

CUresult sim_check_context(void) {
    SIM_TRY(sim_check_initialized());
    SIM_CHECK(sim_current(), CUDA_ERROR_INVALID_CONTEXT);
    SIM_CHECK(sim_current()->references > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return sim_current()->error;
}

static int64_t *live_counter(const sim_kind *kind) {
    return kind->is_memory ? &sim_count.live_allocations : &sim_count.live_objects;
}

void *sim_create(const sim_kind *kind) {
    sim_object *object = sim_zeroed(kind->size);
    *object = (sim_object){.kind = kind, .context = sim_current(), .older = newest};
    newest = object;
    sim_count.allocations++;
    ++*live_counter(kind);
    return object;
}

static void release(sim_object *object) {
    object->destroyed = true;
    if (object->kind->release) {
        object->kind->release(object);
    }
}

void sim_destroy(sim_object *object) {
    if (sim_is_in_use(object)) {
        sim_violation("destroying %s that queued work still uses", object->kind->name);
    }
    release(object);
    --*live_counter(object->kind);
}

void sim_expect(const void *handle, const sim_kind *kind) {
    const sim_object *object = handle;
    if ((uintptr_t)handle <= (uintptr_t)CU_STREAM_PER_THREAD) {
        sim_violation("a null or default handle where %s is needed", kind->name);
    }
    if (object->kind != kind) {
        sim_violation("%p is not %s", handle, kind->name);
    }
    if (object->destroyed) {
        sim_violation("using %s that was destroyed", kind->name);
    }
    if (object->off_limits) {
        sim_violation("using %s %s", kind->name, object->off_limits);
    }
}

void sim_expect_own(const void *handle, const sim_kind *kind) {
    sim_expect(handle, kind);
    if (((const sim_object *)handle)->context != sim_current()) {
        sim_violation("using %s of another context", kind->name);
    }
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *pctx, CUdevice dev) {
    SIM_LOCK();
    SIM_TRY(sim_check_initialized());
    SIM_CHECK(pctx, CUDA_ERROR_INVALID_VALUE);
    CUcontext context = sim_context_of(dev);
    SIM_CHECK(context, CUDA_ERROR_INVALID_DEVICE);
    if (context->references == 0) {
        SIM_TRY(context->error); /* only a new process recovers */
    }
    context->references++;
    sim_count.live_objects++;
    *pctx = context;
    return CUDA_SUCCESS;
}

static void reset(CUcontext context) {
    sim_wait_for_context(context);
    for (sim_object *object = newest; object; object = object->older) {
        if (object->context == context && !object->destroyed && !object->kind->outlives_context) {
            release(object);
            *live_counter(object->kind) -= context->error != CUDA_SUCCESS;
        }
    }
}

CUresult cuDevicePrimaryCtxRelease(CUdevice dev) {
    SIM_LOCK();
    SIM_TRY(sim_check_initialized());
    CUcontext context = sim_context_of(dev);
    SIM_CHECK(context, CUDA_ERROR_INVALID_DEVICE);
    SIM_CHECK(context->references > 0, CUDA_ERROR_INVALID_CONTEXT);
    sim_count.live_objects--;
    if (--context->references == 0) {
        reset(context);
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext ctx) {
    SIM_LOCK();
    SIM_TRY(sim_check_initialized());
    SIM_CHECK(ctx, CUDA_ERROR_INVALID_CONTEXT);
    if (depth == MAX_DEPTH) {
        sim_violation("%d contexts were pushed and not popped", depth);
    }
    stack[depth++] = ctx;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *pctx) {
    SIM_LOCK();
    SIM_TRY(sim_check_initialized());
    SIM_CHECK(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    depth--;
    if (pctx) {
        *pctx = stack[depth];
    }
    return CUDA_SUCCESS;
}
