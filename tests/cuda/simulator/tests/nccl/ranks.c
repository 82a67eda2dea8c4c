#include "tests/cuda/simulator/tests/nccl/ranks.h"

#include <stdlib.h>

rank ranks[RANKS];

rank *as(int number) {
    cuCtxPopCurrent(NULL);
    OK(cuCtxPushCurrent(ranks[number].context));
    return &ranks[number];
}

static int *upload(int first, int step, CUstream in) {
    int values[CELLS];
    for (int i = 0; i < CELLS; i++) {
        values[i] = first + i * step;
    }
    CUdeviceptr address;
    OK(cuMemAlloc(&address, sizeof values));
    OK(cuMemcpyHtoDAsync(address, values, sizeof values, in));
    OK(cuStreamSynchronize(in));
    return (int *)address;
}

void set_up_devices(void) {
    setenv("REPRISE_SIMULATOR_QUERY_RUNS", "1", 1);
    OK(cuInit(0));
    for (int i = 0; i < RANKS; i++) {
        OK(cuDevicePrimaryCtxRetain(&ranks[i].context, i));
        rank *r = as(i);
        OK(cuStreamCreate(&r->stream, CU_STREAM_NON_BLOCKING));
        OK(cuEventCreate(&r->event, CU_EVENT_DEFAULT));
        r->in = upload(100 * i, 1, r->stream);
        r->out = upload(0, 0, r->stream);
    }
}

ncclResult_t join(ncclComm_t *out_communicator, int size, ncclUniqueId id, int number) {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.blocking = 0;
    return ncclCommInitRankConfig(out_communicator, size, id, number, &config);
}

/* The first sum makes the connections, so that the next five are queued at once. */
void set_up_ranks(void) {
    set_up_devices();
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    EACH(GIVES(join(&r->communicator, RANKS, id, i), ncclInProgress));
    EACH(GIVES(sum(r), ncclInProgress));
    EACH(OK(cuMemsetD8Async((uintptr_t)r->out, 0, sizeof(int), r->stream)));
    EACH(OK(cuStreamSynchronize(r->stream)));
}

ncclResult_t state_of(ncclComm_t communicator) {
    ncclResult_t state = ncclInProgress;
    for (int i = 0; i < 5 && state == ncclInProgress; i++) {
        OK(ncclCommGetAsyncError(communicator, &state));
    }
    return state;
}

void settle(void) {
    for (int i = 0; i < RANKS; i++) {
        OK(state_of(ranks[i].communicator));
    }
}

CUresult query(int number) {
    rank *r = as(number);
    OK(cuEventRecord(r->event, r->stream));
    return cuEventQuery(r->event);
}

int cell(int number, const int *address) {
    int value;
    OK(cuMemcpyDtoHAsync(&value, (uintptr_t)address, sizeof value, as(number)->stream));
    return value;
}

ncclResult_t sum(rank *r) {
    return ncclAllReduce(r->in, r->out, 1, ncclInt32, ncclSum, ON(r));
}
