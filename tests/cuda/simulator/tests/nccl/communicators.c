#include "tests/cuda/simulator/tests/nccl/ranks.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

TestSuite(joining, .init = set_up_devices, .timeout = 60);

Test(joining, it_is_in_progress_until_all_have_come) {
    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    int64_t before = reprise_simulator.counters().live_objects;
    for (int i = 0; i < RANKS; i++) {
        GIVES(join(&as(i)->communicator, RANKS, id, i), ncclInProgress);
        GIVES(state_of(ranks[0].communicator), i + 1 < RANKS ? ncclInProgress : ncclSuccess);
    }
    GIVES(sum(as(1)), ncclInvalidArgument);
    GIVES(state_of(ranks[1].communicator), ncclInvalidArgument);
    GIVES(reprise_simulator.counters().live_objects, before + RANKS);
    for (int i = 0; i < RANKS; i++) {
        OK(ncclCommAbort(ranks[i].communicator));
    }
    GIVES(reprise_simulator.counters().live_objects, before);
    GIVES(reprise_simulator.counters().nccl_aborts, RANKS);
    VIOLATES(ncclCommAbort(ranks[0].communicator), "a communicator that was destroyed");
}

Test(joining, ranks_need_their_own_devices_and_one_whole_id) {
    ncclUniqueId id;
    ncclComm_t first, second;
    OK(ncclGetUniqueId(&id));
    GIVES(join(&first, 2, id, 2), ncclInvalidArgument);
    GIVES(ncclCommInitRankConfig(&first, 2, id, 0, &(ncclConfig_t){0}), ncclInvalidArgument);
    VIOLATES(ncclCommInitRankConfig(&first, 2, id, 0, NULL), "blocking communicators");
    ncclUniqueId damaged = id;
    damaged.internal[sizeof id - 1] ^= 1;
    GIVES(join(&first, 2, damaged, 0), ncclSystemError);
    GIVES(join(&first, 2, id, 0), ncclInProgress);
    VIOLATES(join(&second, 3, id, 1), "disagree on their number");
    VIOLATES(join(&second, 2, id, 0), "initialized twice");
    GIVES(join(&second, 2, id, 1), ncclInProgress);
    GIVES(state_of(first), ncclInvalidUsage);
    GIVES(state_of(second), ncclInvalidUsage);
    cr_assert(strstr(ncclGetLastError(NULL), "Duplicate GPU"));
}

TestSuite(communicators, .init = set_up_ranks, .timeout = 60);

Test(communicators, a_call_in_progress_keeps_its_stream_and_communicator) {
    rank *r = as(0);
    GIVES(ncclSend(r->in, 1, ncclInt32, 1, ON(r)), ncclInProgress);
    GIVES(state_of(r->communicator), ncclInProgress);
    VIOLATES(cuEventRecord(r->event, r->stream), "an NCCL call on it is in progress");
    r = as(1);
    GIVES(ncclRecv(r->out, 1, ncclInt32, 0, ON(r)), ncclInProgress);
    GIVES(sum(r), ncclInvalidArgument);
    OK(state_of(ranks[0].communicator));
    GIVES(query(0), CUDA_ERROR_NOT_READY);
}

Test(communicators, any_call_may_be_in_progress) {
    int slow = 0;
    for (int round = 0; round < 14; round++) {
        EACH(slow += sum(r) == ncclInProgress);
    }
    GIVES(slow, 2 * RANKS);
    EACH(OK(ncclGroupStart()); OK(sum(r)); GIVES(ncclGroupEnd(), ncclInProgress));
    GIVES(ncclGroupEnd(), ncclInvalidUsage);
}

Test(communicators, finalizing_flushes_and_needs_every_rank) {
    int64_t before = reprise_simulator.counters().live_objects;
    EACH(OK(sum(r)); OK(cuEventRecord(r->event, r->stream)));
    for (int i = 0; i < RANKS; i++) {
        GIVES(ncclCommFinalize(ranks[i].communicator), ncclInProgress);
        GIVES(state_of(ranks[0].communicator), i + 1 < RANKS ? ncclInProgress : ncclSuccess);
    }
    GIVES(reprise_simulator.counters().nccl_aborts, 0);
    OK(ncclCommDestroy(ranks[0].communicator));
    GIVES(cell(0, ranks[0].out), 300);
    GIVES(ncclCommDestroy(ranks[1].communicator), ncclInvalidArgument);
    OK(state_of(ranks[2].communicator));
    GIVES(sum(as(2)), ncclInvalidArgument);
    GIVES(reprise_simulator.counters().live_objects, before - 1);
}

Test(communicators, a_frozen_rank_holds_up_all) {
    reprise_simulator.freeze_nccl(1, true);
    EACH(OK(sum(r)));
    EACH((void)r; GIVES(query(i), CUDA_ERROR_NOT_READY));
    reprise_simulator.freeze_nccl(1, false);
    EACH(OK(query(i)); GIVES(cell(i, r->out), 300));
}

Test(communicators, an_error_stays_with_its_rank_until_it_aborts) {
    EACH(OK(sum(r)));
    reprise_simulator.inject_nccl_error(1, ncclRemoteError);
    rank *r = as(1);
    GIVES(state_of(r->communicator), ncclRemoteError);
    GIVES(sum(r), ncclRemoteError);
    GIVES(ncclCommDestroy(r->communicator), ncclRemoteError);
    GIVES(query(1), CUDA_ERROR_NOT_READY);
    OK(ncclCommAbort(r->communicator));
    OK(query(1));
    GIVES(cell(1, r->out), 0);
    OK(state_of(ranks[0].communicator));
    GIVES(query(0), CUDA_ERROR_NOT_READY);

    ncclUniqueId id;
    OK(ncclGetUniqueId(&id));
    GIVES(join(&as(1)->communicator, 1, id, 0), ncclInProgress);
    OK(state_of(r->communicator));
}

typedef enum blocking_call {
    STREAM,
    EVENT,
    UPLOAD,
    DOWNLOAD,
    FREE,
    BLOCKING_CALLS
} blocking_call;

static pthread_t blocked;
static atomic_bool returned;
static CUresult outcome;

static void *make_call(void *call) {
    rank *r = as(0);
    int value = 0;
    CUdeviceptr spare;
    switch (*(blocking_call *)call) {
    case STREAM:
        outcome = cuStreamSynchronize(r->stream);
        break;
    case EVENT:
        outcome = cuEventSynchronize(r->event);
        break;
    case UPLOAD:
        outcome = cuMemcpyHtoDAsync((uintptr_t)r->in, &value, sizeof value, r->stream);
        break;
    case DOWNLOAD:
        outcome = cuMemcpyDtoHAsync(&value, (uintptr_t)r->out, sizeof value, r->stream);
        break;
    default:
        OK(cuMemAlloc(&spare, 4));
        outcome = cuMemFree(spare);
    }
    returned = true;
    return NULL;
}

/* Rank 0 starts a sum, and another thread is left waiting for it. */
static void block_in(blocking_call call) {
    sum(as(0));
    settle();
    GIVES(query(0), CUDA_ERROR_NOT_READY);
    int64_t before = reprise_simulator.counters().synchronizations;
    returned = false;
    OK(pthread_create(&blocked, NULL, make_call, &call));
    do {
        usleep(2000);
    } while (reprise_simulator.counters().synchronizations == before);
    cr_assert(!returned, "call %d did not block", call);
}

Test(communicators, blocking_calls_wait_for_the_peers) {
    for (blocking_call call = 0; call < BLOCKING_CALLS; call++) {
        block_in(call);
        sum(as(1));
        sum(as(2));
        OK(pthread_join(blocked, NULL));
        OK(outcome);
    }
}

Test(communicators, an_abort_frees_a_blocked_call) {
    block_in(FREE);
    OK(ncclCommAbort(ranks[0].communicator));
    OK(pthread_join(blocked, NULL));
    OK(outcome);
}

Test(communicators, a_sticky_error_frees_a_blocked_call) {
    block_in(STREAM);
    reprise_simulator.inject_error(0, CUDA_ERROR_ECC_UNCORRECTABLE);
    OK(pthread_join(blocked, NULL));
    GIVES(outcome, CUDA_ERROR_ECC_UNCORRECTABLE);
    GIVES(sum(as(0)), ncclUnhandledCudaError);
    OK(ncclCommAbort(ranks[0].communicator));
}

static void *gather_and_destroy(void *own) {
    rank *r = as((rank *)own - ranks);
    for (int round = 0; round < 200; round++) {
        int value = round + (r - ranks);
        OK(cuMemcpyHtoDAsync((uintptr_t)r->in, &value, sizeof value, r->stream));
        ncclResult_t state = ncclAllGather(r->in, r->out, 1, ncclInt32, ON(r));
        while (state == ncclInProgress) {
            state = state_of(r->communicator);
        }
        OK(state);
        GIVES(cell(r - ranks, r->out + 2), round + 2);
    }
    OK(ncclCommDestroy(r->communicator));
    return NULL;
}

Test(communicators, ranks_may_be_threads) {
    int64_t before = reprise_simulator.counters().live_objects;
    pthread_t threads[RANKS];
    for (int i = 0; i < RANKS; i++) {
        OK(pthread_create(&threads[i], NULL, gather_and_destroy, &ranks[i]));
    }
    for (int i = 0; i < RANKS; i++) {
        OK(pthread_join(threads[i], NULL));
    }
    GIVES(reprise_simulator.counters().live_objects, before - RANKS);
}
