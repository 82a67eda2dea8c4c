/* Sends, receives, and calls between ranks. */
#include "tests/ranks/scene.h"

#include <stdio.h>
#include <stdlib.h>

static int next_of(const player *p) {
    return (p->rank + 1) % p->size;
}

static int previous_of(const player *p) {
    return (p->rank + p->size - 1) % p->size;
}

static rp_status send_to(const player *p, int peer, int64_t tag, rp_payload payload) {
    return rp_exchange(p->ranks, (rp_collective){RP_SEND, 0, peer, tag}, payload, (rp_payload){0},
                       NULL);
}

static rp_status receive_from(const player *p, int peer, int64_t tag, rp_payload payload,
                              rp_request **out_request) {
    return rp_exchange(p->ranks, (rp_collective){RP_RECEIVE, 0, peer, tag}, (rp_payload){0},
                       payload, out_request);
}

static void tags_match_in_any_order(player *p) {
    static const int64_t tags[] = {5, -1, 5, INT64_MAX};
    static const int order[] = {3, 0, 1, 2};
    enum {
        COUNT = 70000
    };
    rp_array array = new_array(RP_I32, RP_SHAPE(COUNT));
    rp_request *early = NULL;
    int32_t last = 0;
    EXPECT_OK(receive_from(p, previous_of(p), 9, rp_on_host(RP_I32, 1, &last), &early));
    for (int message = 0; message < 4; message++) {
        for (int i = 0; i < COUNT; i++) {
            rp_array_set(&array, i, 100 * i + 10 * message + p->rank);
        }
        EXPECT_OK(send_to(p, next_of(p), tags[message], payload_of(&array)));
    }
    for (const int *message = order; message < order + 4; message++) {
        EXPECT_OK(receive_from(p, previous_of(p), tags[*message], payload_of(&array), NULL));
        for (int i = 0; i < COUNT; i++) {
            EXPECT(rp_array_get(&array, i) == 100 * i + 10 * *message + previous_of(p),
                   "message %d is wrong", *message);
        }
    }
    EXPECT_OK(send_to(p, next_of(p), 9, rp_on_host(RP_I32, 1, &p->rank)));
    EXPECT_OK(rp_request_wait(early));
    EXPECT(last == previous_of(p), "the early receive has %d", last);

    EXPECT_OK(send_to(p, next_of(p), 0, rp_on_host(RP_I32, 2, array.data)));
    EXPECT_ERROR(receive_from(p, previous_of(p), 0, rp_on_host(RP_I32, 3, array.data), NULL),
                 RP_INVALID_ARGUMENT, "count", "sends 2");
    EXPECT_ERROR(send_to(p, p->size, 0, payload_of(&array)), RP_INVALID_ARGUMENT,
                 "there is no rank");
    rp_array_release(&array);
}

static rp_dim ring_peer(rp_capture *capture, rp_tensor *ranks, rp_dim step) {
    rp_dim size = rp_ranks_size(ranks);
    rp_dim ahead = rp_dim_add(capture, rp_ranks_own(ranks), step);
    return rp_dim_sub(capture, ahead, rp_dim_mul(capture, rp_dim_div(capture, ahead, size), size));
}

static void ring_in_a_graph(player *p) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    rp_tensor *x = rp_capture_scalar(capture, "x", RP_F32);
    rp_dim next = ring_peer(capture, ranks, 1);
    rp_dim previous = ring_peer(capture, ranks, rp_dim_sub(capture, rp_ranks_size(ranks), 1));
    rp_send(x, ranks, next, 1);
    rp_send(rp_neg(x), ranks, next, 2);
    rp_capture_output(capture, "second", rp_receive(ranks, previous, 2, RP_F32, RP_SHAPE()));
    rp_capture_output(capture, "first", rp_receive(ranks, previous, 1, RP_F32, RP_SHAPE()));
    rp_replay *replay = replay_on(p, capture);
    for (int step = 1; step <= 3; step++) {
        EXPECT_OK(rp_replay_set(replay, "x", 10 * step + p->rank));
        EXPECT_OK(run_step(p, replay));
        double wanted = 10 * step + previous_of(p);
        EXPECT(item_of(replay, "first") == wanted && item_of(replay, "second") == -wanted,
               "the ring is wrong");
    }
    rp_replay_release(replay);

    capture = rp_capture_begin();
    ranks = rp_capture_communicator(capture, "ranks");
    rp_send(rp_constant(capture, RP_F32, 1), ranks, 0, 3);
    replay = replay_on(p, capture);
    EXPECT_ERROR(run_step(p, replay), RP_INVALID_ARGUMENT, "no rank receives");
    rp_replay_release(replay);
}

static rp_status describe_call(const rp_rank_call *call, void **out_reply, size_t *out_size) {
    if (call->size == 0) {
        return rp_fail(RP_OUT_OF_RANGE, "nothing to say");
    }
    char *reply = NULL;
    *out_size = (size_t)asprintf(&reply, "%d>%d %.*s", call->caller, call->rank, (int)call->size,
                                 (const char *)call->data);
    *out_reply = reply;
    return RP_OK;
}

__attribute__((constructor)) static void register_handler(void) {
    EXPECT_OK(rp_rank_handler_register(7, describe_call, NULL));
}

/* The others are inside a step, which cannot end before rank 0 has its answers. */
static void busy_ranks_answer_calls(player *p) {
    rp_capture *capture = rp_capture_begin();
    rp_barrier(rp_capture_communicator(capture, "ranks"));
    rp_replay *replay = replay_on(p, capture);
    for (int peer = 0; p->rank == 0 && peer < p->size; peer++) {
        rp_array reply;
        char wanted[32];
        int length = snprintf(wanted, sizeof wanted, "0>%d hello", peer);
        EXPECT_OK(rp_communicator_call(p->ranks, peer, 7, "hello", 5, &reply));
        EXPECT(rp_array_count(&reply) == length && memcmp(reply.data, wanted, (size_t)length) == 0,
               "the reply is wrong");
        rp_array_release(&reply);
        EXPECT_ERROR(rp_communicator_call(p->ranks, peer, 7, NULL, 0, &reply), RP_OUT_OF_RANGE,
                     "nothing to say");
        EXPECT_ERROR(rp_communicator_call(p->ranks, peer, 8, NULL, 0, &reply), RP_NOT_FOUND,
                     "no handler");
    }
    EXPECT_OK(run_step(p, replay));
    rp_replay_release(replay);
}

const scene message_scenes[] = {
    {"tags", tags_match_in_any_order, 1, 0},
    {"ring", ring_in_a_graph, 1, 0},
    {"calls", busy_ranks_answer_calls, 1, 0},
    {0},
};
