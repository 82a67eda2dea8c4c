/* Ranks that disagree, fail, leave or fall silent. */
#include "base/clock.h"
#include "tests/ranks/scene.h"

#include <stdio.h>
#include <unistd.h>

enum {
    TIMEOUT_MS = 3000
};

static bool is_last(const player *p) {
    return p->rank == p->size - 1;
}

typedef struct plan {
    rp_collective collective;
    rp_dtype dtype;
    int count;
} plan;

static rp_status call(const player *p, plan what) {
    double elements[8] = {1};
    rp_payload payload = rp_on_host(what.dtype, (uint64_t)what.count, elements);
    rp_status status = rp_exchange(p->ranks, what.collective, payload, payload, NULL);
    EXPECT(!status || elements[0] == 1, "a failed call has written");
    return status;
}

/* It counts its steps in state. */
static rp_replay *replay_of(const player *p, plan what) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *x = rp_capture_state_filled(capture, "x", what.dtype, RP_SHAPE(what.count), 1);
    rp_tensor *steps = rp_capture_state_filled(capture, "steps", RP_I64, RP_SHAPE(), 0);
    rp_capture_update(capture, steps, rp_add_scalar(steps, 1));
    rp_capture_output(
        capture, "y",
        record_collective(what.collective, x, rp_capture_communicator(capture, "ranks")));
    return replay_on(p, capture);
}

static const plan usual = {{.kind = RP_REDUCE}, RP_F32, 4};

static void ranks_disagree(player *p) {
    static const struct {
        const char *field;
        plan odd;
    } cases[] = {
        {"the count", {{.kind = RP_REDUCE}, RP_F32, 5}},
        {"the dtype", {{.kind = RP_REDUCE}, RP_I32, 4}},
        {"the root", {{.kind = RP_REDUCE, .rank = 1}, RP_F32, 4}},
        {"the op", {{.kind = RP_ALL_REDUCE}, RP_F32, 4}},
        {"the op", {{.kind = RP_REDUCE, .reduction = RP_MEAN}, RP_F32, 4}},
    };
    char culprit[32];
    snprintf(culprit, sizeof culprit, "rank %d has", p->size - 1);
    for (size_t i = 0; i < RP_COUNT_OF(cases); i++) {
        plan own = is_last(p) ? cases[i].odd : usual;
        EXPECT_ERROR(call(p, own), RP_INVALID_ARGUMENT, cases[i].field, culprit);
        rp_replay *replay = replay_of(p, own);
        EXPECT_ERROR(run_step(p, replay), RP_INVALID_ARGUMENT, cases[i].field, culprit);
        EXPECT(item_of(replay, "steps") == 0, "a failed step has changed state");
        rp_replay_release(replay);
    }
    rp_replay *replay = replay_of(p, usual);
    EXPECT_ERROR(is_last(p) ? call(p, usual) : run_step(p, replay), RP_INVALID_ARGUMENT, "the op",
                 "as a call");
    EXPECT_OK(run_step(p, replay));
    rp_replay_release(replay);

    float elements[4] = {0};
    const rp_payload payloads[] = {rp_on_host(RP_F32, is_last(p) ? 1 : 2, elements),
                                   rp_on_host(RP_F32, is_last(p) ? 2 : 1, elements + 2)};
    EXPECT_ERROR(rp_exchange_many(p->ranks, RP_SUM, payloads, 2, NULL), RP_INVALID_ARGUMENT,
                 "the order", culprit);
}

static void one_rank_makes_a_mistake(player *p) {
    float elements[8] = {0};
    rp_payload piece = rp_on_host(RP_F32, 1, elements);
    rp_payload stack = rp_on_host(RP_F32, (uint64_t)p->size + is_last(p), elements);
    EXPECT_ERROR(rp_exchange(p->ranks, (rp_collective){.kind = RP_ALL_GATHER}, piece, stack, NULL),
                 RP_INVALID_ARGUMENT, "all_gather", "has room for");
    piece.host = is_last(p) ? NULL : elements;
    EXPECT_ERROR(rp_exchange(p->ranks, (rp_collective){0}, piece, piece, NULL), RP_INVALID_ARGUMENT,
                 "NULL");
    rp_communicator *part = NULL;
    EXPECT_ERROR(rp_communicator_split(p->ranks, is_last(p) ? -2 : 0, 0, &part),
                 RP_INVALID_ARGUMENT, "colour");

    rp_replay *replay = replay_of(p, usual);
    if (is_last(p)) {
        rp_buffer *unwritten = NULL;
        rp_tensor *x = NULL;
        EXPECT_OK(rp_buffer_allocate(p->device, 4 * sizeof(float), &unwritten));
        EXPECT_OK(rp_tensor_from_buffer(unwritten, RP_F32, RP_SHAPE(4), &x));
        EXPECT_OK(rp_replay_bind(replay, "x", x));
        rp_tensor_release(x);
        rp_buffer_release(unwritten);
    }
    rp_status status = run_step(p, replay);
    EXPECT(strstr(rp_status_message(status), "written"), "the step gives \"%s\"",
           rp_status_message(status));
    rp_status_free(status);
    EXPECT(item_of(replay, "steps") == 0, "a failed step has changed state");
    rp_replay_release(replay);
    EXPECT_OK(call(p, usual));
}

/* First the last rank's message never comes, and rank 0 trips over what stands in its place. Then
 * the failure comes after the step's last collective. */
static void a_failure_spoils_messages_and_late_work(player *p) {
    rp_capture *capture = rp_capture_begin();
    rp_tensor *ranks = rp_capture_communicator(capture, "ranks");
    rp_tensor *total = rp_capture_state_filled(capture, "total", RP_I64, RP_SHAPE(), 0);
    rp_dim mirror =
        rp_dim_sub(capture, rp_dim_sub(capture, rp_ranks_size(ranks), 1), rp_ranks_own(ranks));
    rp_tensor *early = rp_capture_scalar(capture, "early", RP_I64);
    rp_send(rp_floor_divide(early, early), ranks, mirror, 0);
    rp_tensor *sum = rp_all_reduce(rp_receive(ranks, mirror, 0, RP_I64, RP_SHAPE()), ranks, RP_SUM);
    rp_capture_update(
        capture, total,
        rp_add(total, rp_floor_divide(sum, rp_capture_scalar(capture, "late", RP_I64))));
    rp_replay *replay = replay_on(p, capture);
    char culprit[32];
    snprintf(culprit, sizeof culprit, "rank %d:", p->size - 1);
    for (int step = 0; step < 3; step++) {
        EXPECT_OK(rp_replay_set(replay, "early", step != 0 || !is_last(p)));
        EXPECT_OK(
            rp_replay_set(replay, "late", step == 0 ? p->rank > 0 : step != 1 || !is_last(p)));
        if (step < 2) {
            EXPECT_ERROR(run_step(p, replay), RP_DIVISION_BY_ZERO, "floor_divide", culprit);
        } else {
            EXPECT_OK(run_step(p, replay));
        }
        EXPECT(item_of(replay, "total") == (step < 2 ? 0 : p->size),
               "step %d leaves the wrong total", step);
    }
    rp_replay_release(replay);
}

static void release_in_either_order(player *p) {
    rp_replay *replay = replay_of(p, usual);
    if (p->rank % 2 == 0) {
        rp_communicator_release(p->ranks);
    }
    EXPECT_OK(run_step(p, replay));
    EXPECT(item_of(replay, "steps") == 1, "the step has not run");
    rp_replay_release(replay);
    if (p->rank % 2 != 0) {
        rp_communicator_release(p->ranks);
    }
    p->ranks = NULL;
}

static void a_rank_leaves(player *p) {
    rp_replay *replay = is_last(p) ? NULL : replay_of(p, usual);
    if (replay) {
        EXPECT_ERROR(run_step(p, replay), RP_UNAVAILABLE, "has left");
        EXPECT(item_of(replay, "steps") == 0, "a failed step has changed state");
        EXPECT_ERROR(call(p, usual), RP_UNAVAILABLE, "has left");
    }
    rp_replay_release(replay);
    rp_communicator_release(p->ranks);
    p->ranks = NULL;
}

/* A rank that has timed out leaves, which another may hear of first. */
static void a_rank_is_silent(player *p) {
    rp_replay *replay = replay_of(p, usual);
    EXPECT_OK(run_step(p, replay));
    int64_t start_ns = rp_now_ns();
    if (is_last(p)) {
        usleep(2000 * TIMEOUT_MS);
    }
    rp_status status = run_step(p, replay);
    int64_t ms = (rp_now_ns() - start_ns) / 1000000;
    if (is_last(p) || (p->size > 2 && rp_status_code(status) == RP_UNAVAILABLE)) {
        EXPECT_ERROR(status, RP_UNAVAILABLE, "has left");
    } else {
        EXPECT_ERROR(status, RP_TIMED_OUT, "did not answer within 3000 ms");
    }
    EXPECT(ms > TIMEOUT_MS / 2, "it gave up after %d ms", (int)ms);
    EXPECT(item_of(replay, "steps") == 1, "a failed step has changed state");
    rp_replay_release(replay);
    rp_communicator_release(p->ranks);
    p->ranks = NULL;
}

const scene fault_scenes[] = {
    {"disagree", ranks_disagree, 2, 0},
    {"mistake", one_rank_makes_a_mistake, 1, 0},
    {"spoiled", a_failure_spoils_messages_and_late_work, 1, 0},
    {"release", release_in_either_order, 1, 0},
    {"leave", a_rank_leaves, 2, 0},
    {"silent", a_rank_is_silent, 2, TIMEOUT_MS},
    {0},
};
