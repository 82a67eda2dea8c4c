#include "tests/cuda/simulator/tests/nccl/ranks.h"

TestSuite(operations, .init = set_up_ranks, .timeout = 60);

Test(operations, each_collective_puts_its_result_in_place_or_apart) {
    EACH(ncclAllGather(r->in, r->out, 2, ncclInt32, ON(r)));
    EACH(GIVES(cell(i, r->out + 2), 100); GIVES(cell(i, r->out + 5), 201));
    EACH(ncclReduce(r->in, i == 1 ? r->out : NULL, 2, ncclInt32, ncclSum, 1, ON(r)));
    GIVES(cell(1, ranks[1].out + 1), 303);
    EACH(ncclBroadcast(i == 2 ? r->in : NULL, r->out, 2, ncclInt32, 2, ON(r)));
    EACH(GIVES(cell(i, r->out + 1), 201));
    EACH(ncclReduceScatter(r->in, r->in + 2 * i, 2, ncclInt32, ncclSum, ON(r)));
    EACH(GIVES(cell(i, r->in + 2 * i + 1), 303 + 6 * i));
    EACH(ncclAllGather(r->in + 2 * i, r->in, 2, ncclInt32, ON(r)));
    EACH(ncclAllReduce(r->in, r->in, 7, ncclInt32, ncclMax, ON(r)));
    EACH(GIVES(cell(i, r->in + 5), 315); GIVES(cell(i, r->in + 6), 206));
    sim_counters count = reprise_simulator.counters();
    GIVES(count.nccl_calls[SIM_NCCL_ALL_GATHER], 2 * RANKS);
    GIVES(count.nccl_sent_bytes[SIM_NCCL_BROADCAST], 8);
    GIVES(count.nccl_sent_bytes[SIM_NCCL_REDUCE_SCATTER], RANKS * 24);
}

Test(operations, a_collective_waits_for_every_stream_and_reads_late) {
    OK(sum(as(0)));
    OK(sum(as(1)));
    GIVES(query(0), CUDA_ERROR_NOT_READY);
    rank *r = as(2);
    OK(cuMemsetD8Async((uintptr_t)r->in, 7, 1, r->stream));
    OK(sum(r));
    OK(query(0));
    GIVES(cell(0, ranks[0].out), 107);
}

Test(operations, an_empty_collective_waits_for_nobody) {
    rank *r = as(0);
    OK(ncclAllReduce(NULL, NULL, 0, ncclInt32, ncclSum, ON(r)));
    OK(query(0));
}

static void pass_on(rank *r, int i) {
    ncclSend(r->in, 1, ncclInt32, (i + 1) % RANKS, ON(r));
    ncclSend(r->in + 1, 1, ncclInt32, (i + 1) % RANKS, ON(r));
    ncclRecv(r->out, 1, ncclInt32, (i + RANKS - 1) % RANKS, ON(r));
    ncclRecv(r->out + 1, 1, ncclInt32, (i + RANKS - 1) % RANKS, ON(r));
}

Test(operations, sends_match_in_order_and_block_outside_a_group) {
    EACH(ncclGroupStart(); pass_on(r, i); ncclGroupEnd());
    GIVES(cell(0, ranks[0].out), 200);
    GIVES(cell(2, ranks[2].out + 1), 101);
    EACH(pass_on(r, i));
    EACH((void)r; GIVES(query(i), CUDA_ERROR_NOT_READY));
}

Test(operations, a_send_to_oneself_needs_a_group) {
    rank *r = as(1);
    OK(ncclGroupStart());
    OK(ncclRecv(r->out, 1, ncclInt32, 1, ON(r)));
    OK(ncclSend(r->in, 1, ncclInt32, 1, ON(r)));
    GIVES(ncclGroupEnd(), ncclInProgress);
    settle();
    GIVES(cell(1, r->out), 100);
    GIVES(ncclSend(r->in, 1, ncclInt32, 1, ON(r)), ncclInvalidUsage);
}

Test(operations, a_bad_argument_spoils_its_group_and_communicator) {
    rank *r = as(0);
    OK(ncclGroupStart());
    OK(sum(r));
    GIVES(ncclSend(r->in, 1, ncclInt32, RANKS, ON(r)), ncclInvalidArgument);
    GIVES(ncclGroupEnd(), ncclInvalidArgument);
    GIVES(state_of(r->communicator), ncclInvalidArgument);
    OK(query(0));
    r = as(1);
    GIVES(ncclAllReduce(r->in, r->out, 1, ncclNumTypes, ncclSum, ON(r)), ncclInvalidArgument);
}

/* Waits for the device, which needs no stream. */
static void run_all(void) {
    CUdeviceptr spare;
    cuMemAlloc(&spare, 4);
    cuMemFree(spare);
}

/* Each rank makes the call, as `r` and `i`. */
#define DISAGREE(call, what)                                                                       \
    VIOLATES(                                                                                      \
        for (int i = 0; i < RANKS; i++) {                                                          \
            rank *r = as(i);                                                                       \
            call;                                                                                  \
        } run_all(),                                                                               \
        "disagree on the " what)

Test(operations, ranks_must_agree) {
    DISAGREE(i ? sum(r) : ncclAllGather(r->in, r->out, 1, ncclInt32, ON(r)), "operation");
    DISAGREE(ncclAllGather(r->in, r->out, 1 + i, ncclInt32, ON(r)), "count");
    DISAGREE(ncclAllGather(r->in, r->out, 1, i ? ncclInt32 : ncclUint32, ON(r)), "type");
    DISAGREE(ncclAllReduce(r->in, r->out, 1, ncclInt32, i ? ncclSum : ncclMax, ON(r)), "reduction");
    DISAGREE(ncclBroadcast(r->in, r->out, 1, ncclInt32, i, ON(r)), "root");
    DISAGREE(i ? ncclRecv(r->out, 2, ncclInt32, 0, ON(r)) : ncclSend(r->in, 1, ncclInt32, 1, ON(r)),
             "count");
}

Test(operations, buffers_are_the_ranks_own_whole_and_apart) {
    rank *r = as(1);
    int pageable = 0;
    void *host;
    OK(cuMemHostAlloc(&host, 4, 0));
    VIOLATES(ncclSend(&pageable, 1, ncclInt32, 0, ON(r)), "rank's own device");
    VIOLATES(ncclSend(host, 1, ncclInt32, 0, ON(r)), "rank's own device");
    VIOLATES(ncclSend(ranks[0].in, 1, ncclInt32, 0, ON(r)), "rank's own device");
    VIOLATES(ncclSend(r->in, 1, ncclInt32, 0, r->communicator, ranks[0].stream), "another context");
    VIOLATES(ncclSend(r->in + 1, 1, ncclInt64, 0, ON(r)), "misaligned");
    VIOLATES(ncclAllGather(r->in, r->out, CELLS / 2, ncclInt32, ON(r)), "beyond its allocation");
    VIOLATES(ncclAllGather(r->in, r->in, 1, ncclInt32, ON(r)), "buffers overlap");
    VIOLATES(ncclReduceScatter(r->in, r->in, 1, ncclInt32, ncclSum, ON(r)), "buffers overlap");
    VIOLATES(ncclAllReduce(r->in, r->in + 1, 2, ncclInt32, ncclSum, ON(r)), "buffers overlap");
    VIOLATES((ncclGroupStart(), sum(r), ncclSend(r->out, 1, ncclInt32, 0, ON(r)), ncclGroupEnd()),
             "another call in its group");
    VIOLATES((sum(as(0)), sum(as(2)), sum(as(1)), cuMemFree((uintptr_t)r->in)), "was freed while");
}

/* Of one element, in the order of the ranks. Returns the low 32 bits, which are zero beyond it. */
static uint32_t reduced(ncclDataType_t type, ncclRedOp_t reduction, uint32_t a, uint32_t b,
                        uint32_t c) {
    uint32_t values[] = {a, b, c};
    EACH(OK(cuMemcpyHtoDAsync((uintptr_t)r->in, &values[i], sizeof *values, r->stream));
         OK(cuMemsetD8Async((uintptr_t)r->out, 0, sizeof *values, r->stream));
         ncclAllReduce(r->in, r->out, 1, type, reduction, ON(r)));
    int result = cell(0, ranks[0].out);
    EACH(GIVES(cell(i, r->out), result));
    return result;
}

Test(operations, arithmetic_is_in_the_element_type) {
    /* 2048 + 1 + 1 and 256 + 1 + 1 lose both ones. */
    GIVES(reduced(ncclFloat16, ncclSum, 0x6800, 0x3c00, 0x3c00), 0x6800);
    GIVES(reduced(ncclBfloat16, ncclSum, 0x4380, 0x3f80, 0x3f80), 0x4380);
    /* The mean of 32768s does not overflow, and a third of the least number is zero. */
    GIVES(reduced(ncclFloat16, ncclAvg, 0x7800, 0x7800, 0x7800), 0x7800);
    GIVES(reduced(ncclFloat32, ncclAvg, 1, 1, 1), 0);
    GIVES(reduced(ncclInt32, ncclAvg, -2, -2, -1), -1);
    GIVES(reduced(ncclUint8, ncclAvg, 100, 100, 100), (300 - 256) / 3);
    GIVES(reduced(ncclInt8, ncclMin, 1, 0xff, 2), 0xff);
    GIVES(reduced(ncclUint8, ncclMax, 1, 0xff, 2), 0xff);
    GIVES(reduced(ncclInt32, ncclProd, -2, 3, 4), -24);
    const uint32_t nan = 0x7fc00000, one = 0x3f800000;
    GIVES(reduced(ncclFloat32, ncclMin, nan, one, nan), one);
    GIVES(reduced(ncclFloat32, ncclMax, nan, one, nan), one);
}
