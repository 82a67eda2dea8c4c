/* Streams and events. Each is a reference to the last work that it stands for. */
#include "tests/cuda/simulator/driver.h"

static const sim_operation nothing;

static void release_stream(sim_object *object) {
    sim_hold(&((CUstream)object)->last, NULL);
}

static void release_event(sim_object *object) {
    sim_hold(&((CUevent)object)->work, NULL);
}

const sim_kind sim_stream_kind = {"a stream", sizeof(struct CUstream_st),
                                  .release = release_stream};
const sim_kind sim_event_kind = {"an event", sizeof(struct CUevent_st), .release = release_event};

void sim_advance(CUstream stream, sim_work *work) {
    sim_hold(&stream->last, work);
    if (sim_setting.eager) {
        sim_try(work);
    }
}

CUresult sim_submit(CUstream stream, const sim_operation *operation) {
    if (sim_is_capturing(stream)) {
        return sim_capture(stream, operation, NULL);
    }
    sim_advance(stream, sim_queue(operation, stream->last, NULL));
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *phStream, unsigned Flags) {
    SIM_ENTER();
    SIM_CHECK(phStream, CUDA_ERROR_INVALID_VALUE);
    if (Flags != CU_STREAM_NON_BLOCKING) {
        sim_violation("only non-blocking streams are simulated");
    }
    *phStream = sim_create(&sim_stream_kind);
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream hStream) {
    SIM_ENTER();
    sim_expect_own(hStream, &sim_stream_kind);
    if (sim_is_capturing(hStream)) {
        sim_violation("destroying a stream during its capture");
    }
    sim_destroy(&hStream->object);
    return CUDA_SUCCESS;
}

static CUresult synchronize(sim_work *work) {
    sim_count.synchronizations++;
    sim_wait(work);
    return sim_current()->error;
}

CUresult cuStreamSynchronize(CUstream hStream) {
    SIM_ENTER();
    sim_expect_own(hStream, &sim_stream_kind);
    if (sim_is_capturing(hStream)) {
        return sim_invalidate(hStream->captured.graph, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    }
    SIM_TRY(sim_check_not_capturing());
    return synchronize(hStream->last);
}

/* The event may be of any context. */
CUresult cuStreamWaitEvent(CUstream hStream, CUevent hEvent, unsigned Flags) {
    SIM_ENTER();
    sim_expect_own(hStream, &sim_stream_kind);
    sim_expect(hEvent, &sim_event_kind);
    if (Flags != CU_EVENT_WAIT_DEFAULT) {
        sim_violation("only default waits for events are simulated");
    }
    if (sim_is_capturing(hStream) || hEvent->captured.graph) {
        return sim_capture_wait(hStream, hEvent);
    }
    sim_advance(hStream, sim_queue(&nothing, hStream->last, hEvent->work));
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *phEvent, unsigned Flags) {
    SIM_ENTER();
    SIM_CHECK(phEvent && !(Flags & ~(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING)),
              CUDA_ERROR_INVALID_VALUE);
    *phEvent = sim_create(&sim_event_kind);
    (*phEvent)->timed = !(Flags & CU_EVENT_DISABLE_TIMING);
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent hEvent) {
    SIM_ENTER();
    sim_expect_own(hEvent, &sim_event_kind);
    sim_destroy(&hEvent->object);
    return CUDA_SUCCESS;
}

CUresult cuEventRecordWithFlags(CUevent hEvent, CUstream hStream, unsigned flags) {
    SIM_ENTER();
    sim_expect_own(hStream, &sim_stream_kind);
    sim_expect(hEvent, &sim_event_kind);
    SIM_CHECK(hEvent->object.context == hStream->object.context, CUDA_ERROR_INVALID_HANDLE);
    bool capturing = sim_is_capturing(hStream);
    if (capturing && flags == CU_EVENT_RECORD_EXTERNAL) {
        return sim_capture(hStream, &nothing, hEvent);
    }
    SIM_CHECK(flags == CU_EVENT_RECORD_DEFAULT, CUDA_ERROR_INVALID_VALUE);
    if (capturing) {
        return sim_capture_record(hStream, hEvent);
    }
    SIM_TRY(sim_submit(hStream, &nothing));
    sim_record(hEvent, hStream->last);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent hEvent, CUstream hStream) {
    return cuEventRecordWithFlags(hEvent, hStream, CU_EVENT_RECORD_DEFAULT);
}

void sim_record(CUevent event, sim_work *work) {
    sim_hold(&event->work, work);
    event->captured.graph = NULL;
}

static CUresult check_observable(CUevent event) {
    sim_expect_own(event, &sim_event_kind);
    if (event->captured.graph) {
        return sim_invalidate(event->captured.graph, CUDA_ERROR_CAPTURED_EVENT);
    }
    return sim_check_not_capturing();
}

CUresult cuEventQuery(CUevent hEvent) {
    SIM_ENTER();
    SIM_TRY(check_observable(hEvent));
    if (sim_setting.query_runs || sim_setting.eager) {
        sim_try(hEvent->work);
    }
    return hEvent->work && !hEvent->work->done ? CUDA_ERROR_NOT_READY : sim_current()->error;
}

CUresult cuEventSynchronize(CUevent hEvent) {
    SIM_ENTER();
    SIM_TRY(check_observable(hEvent));
    return synchronize(hEvent->work);
}

CUresult cuEventElapsedTime(float *pMilliseconds, CUevent hStart, CUevent hEnd) {
    SIM_ENTER();
    SIM_CHECK(pMilliseconds, CUDA_ERROR_INVALID_VALUE);
    SIM_TRY(check_observable(hStart));
    SIM_TRY(check_observable(hEnd));
    SIM_CHECK(hStart->timed && hEnd->timed && hStart->work && hEnd->work,
              CUDA_ERROR_INVALID_HANDLE);
    SIM_CHECK(hStart->work->done && hEnd->work->done, CUDA_ERROR_NOT_READY);
    *pMilliseconds = (float)(hEnd->work->done_at - hStart->work->done_at) * 1e-6f;
    return CUDA_SUCCESS;
}
